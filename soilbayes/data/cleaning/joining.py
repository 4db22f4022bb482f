"""Join tables that run on different clocks and at different rates."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from soilbayes.data.cleaning.collars import of_collars
from soilbayes.data.cleaning.duplicates import describe_repeats, drop_copies, one_row_per_time
from soilbayes.data.cleaning.screening import POSSIBLE, faults
from soilbayes.data.columns import DRIVERS
from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.notation.names import number_in, recognise
from soilbayes.data.notation.times import describe_span
from soilbayes.data.notation.zones import in_zone, noon_of
from soilbayes.data.period import Period
from soilbayes.data.spacing import HOUR, SEASON, SHORT_GAP, VISITS, typical_interval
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


def spread_over_days(
    main: list[Standardised], others: list[Standardised], notes: list[str]
) -> None:
    """Compare a flux that has only a date with that day's mean, not with the drivers' midnight."""
    if all(_dates_only(part) for part in others):
        return
    for part in filter(_dates_only, main):
        part.rows = part.rows.assign(time=noon_of(part.rows["time"]), duration=24.0)
        notes.append("The fluxes have no time of day, so each is set against its day's mean.")


def are_dated_visits(main: Sequence[Standardised]) -> bool:
    """Whether the fluxes have only dates, and are too scattered to be a logger's daily means."""
    if not all("efflux" in part.rows and _dates_only(part) for part in main):
        return False
    times = pd.concat([part.rows["time"][part.rows["efflux"].notna()] for part in main])
    days = times.dt.tz_localize(None).drop_duplicates().sort_values()
    spells = (days.diff() > VISITS * HOUR).cumsum()
    return bool(spells.groupby(spells).transform("size").median() < 7)


def stack(parts: Sequence[Standardised]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Successive downloads as one table under the first one's names, and the copies among them."""
    for part in parts[1:]:
        _rename_like(part, parts[0])
    if len(parts) > 1:
        _check_overlaps(parts)
    return drop_copies(pd.concat([part.rows for part in parts], ignore_index=True))


def merge_times(
    rows: pd.DataFrame, parts: Sequence[Standardised]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stacked rows with one for each collar and time, and those that were merged."""
    probes = [heading for role in DRIVERS for heading in probes_of(parts, role)]
    return one_row_per_time(rows, ["efflux"] * ("efflux" in rows) + probes)


def probes_of(parts: Sequence[Standardised], role: str) -> list[str]:
    """The columns that could be the temperature, or the moisture, best first."""
    return list(dict.fromkeys(heading for part in parts for heading in part.probes[role]))


def join_drivers(
    record: pd.DataFrame,
    collars: list[str],
    others: list[Standardised],
    period: pd.Series,
    wanted: Period,
    notes: list[str],
) -> tuple[pd.DataFrame, pd.Series]:
    """Add the drivers' own rows, as far as they are `wanted`.

    Also mark the rows that lie among the times of the `period`, or are needed to bracket it.
    """
    first, last = period.iloc[[0, -1]]
    record = record.assign(kept=record["time"].between(first, last))
    downloads = defaultdict(list)  # Tables with the same probes come from one logger.
    for part in others:
        probes = [(role, _depth(h)) for role, found in part.probes.items() for h in found]
        downloads[str(probes or list(part.rows))].append(part)
    reach = record["duration"].fillna(0).max() / 2 * HOUR if "duration" in record else 0 * HOUR
    for parts in downloads.values():
        name = parts[0].table.name
        rows, dropped = stack(parts)
        rows, merged = merge_times(rows, parts)
        rows = rows.drop(columns="duration", errors="ignore")
        notes += [
            f"In {name}: {note}" for note in describe_repeats(dropped, merged, collars, wanted)
        ]
        if "collar" in rows:
            if not rows["collar"].isin(collars).any():
                raise InputError(
                    f"{name} has drivers for {', '.join(rows['collar'].unique()[:16])}, but not "
                    f"for the collar {', '.join(collars)}; give both files the same labels."
                )
            rows = of_collars(rows, collars)
        margin = typical_interval(((rows["time"] - rows["time"].iloc[0]) / HOUR).to_numpy()) * HOUR
        near = rows["time"].between(first - reach - margin, last + reach + margin, "neither")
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
        rows = rows.rename(columns=clashing).assign(_near=near)[near | wanted.holds(rows["time"])]
        record = record.merge(rows, "outer", on="time")
        record["kept"] = record["kept"].eq(True) | record.pop("_near").eq(True)
    return record.drop(columns="kept").reset_index(drop=True), record["kept"].reset_index(drop=True)


def logged_rows(record: pd.DataFrame, kept: pd.Series, wanted: Period) -> pd.Series:
    """The `kept` rows, and those around them for as long as both probes were logged.

    A pause of a whole season ends that, as does a clock that was reset to another year.
    """
    if kept.all():
        return kept
    first, last = record["time"][kept].iloc[[0, -1]]
    within, firsts, lasts = kept | wanted.holds(record["time"]), [], []
    for role in DRIVERS:
        times = record["time"][within & (kept | record[role].notna())]
        spell = (times.diff() > SEASON * 24 * HOUR).cumsum()
        times = times[spell.between(*spell[kept[times.index]].iloc[[0, -1]])]
        firsts.append(times.iloc[0])
        lasts.append(times.iloc[-1])
    return within & record["time"].between(min(max(firsts), first), max(min(lasts), last))


def choose_probe(
    record: pd.DataFrame,
    kept: pd.Series,
    role: str,
    sources: Sequence[Sequence[Standardised]],
    notes: list[str],
) -> pd.DataFrame:
    """The first probe whose sound readings cover at least 80 % as many hours as the best one's.

    The `sources` are the files of drivers, and the record's own. Where the probe is silent for
    days, one of the other source stands in.
    """
    probes = probes_of([part for parts in sources for part in parts], role)
    read = [probe for probe in probes if record.loc[kept, probe].notna().any()]
    if not read:
        raise InputError(
            f"There is no {role} for this collar and period; choose another, or give a file of "
            "drivers with --drivers (drivers=)."
        )
    if len(read) == 1:
        return record.rename(columns={read[0]: role})
    hours = (record["time"] - record["time"].iloc[0]) / HOUR
    sound = {probe: _sound(record[probe], hours, role) for probe in read}
    covered = {p: (hours[kept & values.notna()] // 1).nunique() for p, values in sound.items()}
    probe = next(p for p in read if covered[p] >= 0.8 * max(covered.values()))
    notes.append(
        f"The {role} is {_as_headed(probe)!r}. Choose another with --column {role}=NAME (columns=)."
    )
    record = record.rename(columns={probe: role})
    own = next(found for parts in sources if probe in (found := probes_of(parts, role)))
    spare = next((p for p in read if p not in own and covered[p]), None)
    if spare is not None and len(extra := _stand_in(sound[probe], sound[spare], hours)):
        record.loc[extra.index, role] = extra.clip(*POSSIBLE[role])
        notes.append(f"Took {len(extra):,} readings in its gaps from {_as_headed(spare)!r}.")
    return record


def _sound(values: pd.Series, hours: pd.Series, role: str) -> pd.Series:
    """A probe's readings with the faulty ones blanked. One that never changes has none."""
    faulty = faults(values.dropna(), hours, role).index
    return values.mask(values.index.isin(faulty) | (values.nunique() < 2))


def _stand_in(probe: pd.Series, spare: pd.Series, hours: pd.Series) -> pd.Series:
    """The spare probe's readings in the other's long pauses, less any offset between the two."""
    read, spare = hours[probe.notna()].to_numpy(), spare.dropna()
    times = hours[spare.index].to_numpy()
    later = np.searchsorted(read, times)
    pauses = np.diff(read, prepend=-np.inf, append=np.inf)[later]
    silent = (pauses > max(48, 2.5 * typical_interval(read))) & probe[spare.index].isna()
    near = pauses <= SHORT_GAP
    offsets = spare[near] - np.interp(times[near], read, probe.dropna())
    return spare[silent] - (offsets.mean() if len(offsets) >= 5 else 0.0)


def _as_headed(probe: str) -> str:
    return probe.replace(" (as read)", "")


def _dates_only(part: Standardised) -> bool:
    times = part.rows["time"]
    return "duration" not in part.rows and bool((times.dt.hour + times.dt.minute == 0).all())


def _depth(heading: str) -> float:
    return getattr(recognise(heading), "depth", 0.0)


def _rename_like(part: Standardised, first: Standardised) -> None:
    """A later download may spell the same probe, or its only efflux, another way."""
    for role in DRIVERS:
        theirs = {_depth(h): h for h in reversed(first.probes[role]) if h not in part.rows}
        renamed = {
            heading: theirs.pop(_depth(heading))
            for heading in part.probes[role]
            if heading not in first.rows and _depth(heading) in theirs
        }
        part.rows = part.rows.rename(columns=renamed)
        part.probes[role] = [renamed.get(heading, heading) for heading in part.probes[role]]
    if "efflux" in part.rows and not (part.labelled or first.labelled):
        ours, other = (p.rows[["collar", "component"]].iloc[0] for p in (part, first))
        same_number = number_in(ours["collar"]) == number_in(other["collar"])
        if same_number and ours["component"] == other["component"]:
            part.rows["collar"] = other["collar"]


def _check_overlaps(parts: Sequence[Standardised]) -> None:
    """Where downloads overlap they share times. Readings in between are another collar's."""
    series = defaultdict(list)
    for part in parts:
        for collar, times in part.rows["time"].groupby(part.rows.get("collar", lambda _: "")):
            series[collar].append((times.min(), times.max(), times, part.table.name))
    for found in series.values():
        for (a, b, ours, one), (c, d, theirs, other) in combinations(found, 2):
            if max(a, c) >= min(b, d):
                continue
            ours, theirs = ours[ours.between(c, d)], theirs[theirs.between(a, b)]
            if min(len(ours), len(theirs)) > 2 and not ours.isin(theirs).any():
                raise InputError(
                    f"{one} and {other} both run {describe_span(ours)}, at different times; "
                    "read one at a time, or add a column that names their collars."
                )
