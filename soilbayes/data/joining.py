"""Join tables that run on different clocks and at different rates."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from soilbayes.data import collars
from soilbayes.data.grid import HOUR, typical_interval
from soilbayes.data.standardise import Standardised
from soilbayes.data.times import describe_span, in_zone
from soilbayes.exceptions import InputError


def align_clocks(parts: list[Standardised]) -> None:
    """Put every source on the first one's clock."""
    zones = [part.rows["time"].dt.tz or part.table.zone for part in parts]
    zoned = [part for part in parts if part.rows["time"].dt.tz]
    if not zoned:
        return
    for part, zone in zip(parts, zones, strict=True):
        if zone is None:
            raise InputError(
                f"The times of {zoned[0].table.name} have a time zone and those of "
                f"{part.table.name} have none; give it with --timezone or --drivers-timezone "
                "(timezone=, drivers_timezone=)."
            )
        part.rows["time"] = in_zone(part.rows["time"], zone)
    for part in parts[1:]:
        part.rows["time"] = part.rows["time"].dt.tz_convert(zones[0])


def stack(parts: Sequence[Standardised]) -> pd.DataFrame:
    """The rows of several tables, one after another."""
    return pd.concat([part.rows for part in parts], ignore_index=True)


def probes_of(parts: Sequence[Standardised], role: str) -> list[str]:
    """The columns that could be the temperature, or the moisture, best first."""
    return list(dict.fromkeys(heading for part in parts for heading in part.probes[role]))


def join_drivers(
    record: pd.DataFrame, others: list[Standardised], period: pd.Series, notes: list[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """Add the drivers' own rows, and mark the rows in the period or needed to bracket it."""
    first, last = period.iloc[[0, -1]]
    record = record.assign(kept=record["time"].between(first, last))
    downloads = defaultdict(list)  # Tables with the same probes come from one logger.
    for part in others:
        downloads[str(part.probes) if any(part.probes.values()) else str(list(part.rows))].append(
            part
        )
    for parts in downloads.values():
        rows = collars.one_row_per_time(
            stack(parts).drop(columns="duration", errors="ignore"), notes
        )
        margin = typical_interval(((rows["time"] - rows["time"].iloc[0]) / HOUR).to_numpy()) * HOUR
        name, near = (
            parts[0].table.name,
            rows["time"].between(first - margin, last + margin, "neither"),
        )
        if not near.any():
            raise InputError(
                f"{name} runs {describe_span(rows['time'])}, and the efflux "
                f"{describe_span(period)}; give drivers for that period."
            )
        clashing = {
            heading: f"{heading} in {name}" for heading in rows.columns[1:] if heading in record
        }
        for part in parts:
            part.probes = {
                role: [clashing.get(h, h) for h in found] for role, found in part.probes.items()
            }
        record = record.merge(
            rows[near].rename(columns=clashing), "outer", on="time", indicator=True
        )
        record["kept"] = record["kept"].eq(True) | (record.pop("_merge") != "left_only")
    return record.drop(columns="kept").reset_index(drop=True), record["kept"].reset_index(drop=True)


def choose_probe(
    record: pd.DataFrame, kept: pd.Series, role: str, probes: list[str], notes: list[str]
) -> pd.DataFrame:
    """The first probe that covers at least 80 % as many hours as the fullest one."""
    hours = (record["time"] - record["time"].iloc[0]) // HOUR
    covered = {probe: hours[kept & record[probe].notna()].nunique() for probe in probes}
    if not any(covered.values()):
        raise InputError(
            f"There is no {role} for this collar and period; choose another, or give a file of "
            "drivers with --drivers (drivers=)."
        )
    probe = next(probe for probe in probes if covered[probe] >= 0.8 * max(covered.values()))
    if sum(map(bool, covered.values())) > 1:
        notes.append(
            f"The {role} is {probe!r}. Choose another with --column {role}=NAME (columns=)."
        )
    return record.rename(columns={probe: role})
