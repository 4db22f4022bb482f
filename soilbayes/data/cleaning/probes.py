"""Choose the probes that give a record its temperature and its moisture."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from soilbayes.data.cleaning.screening import faults
from soilbayes.data.columns import DRIVERS, POSSIBLE
from soilbayes.data.meaning.sources import Sources
from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.notation.names import recognise
from soilbayes.data.notation.units import option
from soilbayes.data.spacing import HOUR, SHORT_GAP, typical_interval

#: A probe that gives one value in so many readings, and no other, is dead.
_DEAD = 12


def probes_of(parts: Sequence[Standardised], role: str) -> list[str]:
    """Return the headings of the probes for a `role`, temperature or moisture, best first."""
    return list(dict.fromkeys(heading for part in parts for heading in part.probes[role]))


def rename_probes(part: Standardised, names: Mapping[str, str]) -> None:
    """Give some of a table's columns new `names`, wherever it lists them."""
    part.rows = part.rows.rename(columns=names)
    part.probes = {role: [names.get(h, h) for h in found] for role, found in part.probes.items()}
    part.of_soil = {names.get(heading, heading) for heading in part.of_soil}


def depth_of(heading: str) -> float:
    """Return the depth or the layer that a probe's heading gives, or else 0."""
    return getattr(recognise(heading), "depth", 0.0)


def with_sound_probes(readings: pd.DataFrame, sources: Sources) -> pd.DataFrame:
    """Return for each reading and each driver whether any source has a working probe."""
    covered = pd.DataFrame(False, readings.index, list(DRIVERS))
    for role in DRIVERS:
        covered[role] = _working(readings, probes_of(sources.main, role), role)
        for part in sources.drivers:
            working = _working(part.rows, part.probes[role], role)
            if "collar" in part.rows and readings["collar"].isin(part.design.index).any():
                covered[role] |= readings["collar"].isin(part.rows["collar"][working].unique())
            else:
                covered[role] |= working.any()
    return covered


def usable_rows(readings: pd.DataFrame, covered: pd.DataFrame) -> pd.Series:
    """Mark the rows with an efflux and working probes.

    Moisture counts only if an Rs collar has it.
    """
    usable = readings["efflux"].notna() & covered["temperature"]
    moist = usable & covered["moisture"]
    whole_soil = readings["component"] == "Rs"
    return moist if (moist[whole_soil] if whole_soil.any() else moist).any() else usable


def explain_absence(role: str, collars_with_it: Sequence[str]) -> str:
    """Return the remedy for a driver that the chosen collar lacks, as the end of a sentence."""
    drivers = "give a file of drivers with --drivers (drivers=)"
    if not len(collars_with_it):
        return f"name its column with {option(role, 'NAME', 'column')}, or {drivers}."
    listed = ", ".join(map(str, collars_with_it[:8]))
    return f"choose a collar that has it, such as {listed}, with --port (port=), or {drivers}."


def choose_probe(
    record: pd.DataFrame, kept: pd.Series, role: str, sources: Sources, notes: list[str]
) -> tuple[pd.DataFrame, str | None]:
    """Choose the probe for a `role`; return the record with it so renamed, and its heading.

    The first probe whose sound readings cover at least 80 % as many hours as the best one's wins,
    with files of drivers before the record's own. If any probes are known to be in the soil, only
    they count, and after them a column headed as the role. Where the chosen probe is silent for
    days, a probe of the other source stands in. The heading is None if no probe was read.
    """
    loggers = sorted(sources.drivers, key=lambda part: [*map(depth_of, part.probes[role][:1])])
    probes = probes_of(loggers + sources.main, role)
    read = [probe for probe in probes if record.loc[kept, probe].notna().any()]
    if len(read) < 2:
        return record.rename(columns=dict.fromkeys(read, role)), next(iter(read), None)
    hours = (record["time"] - record["time"].iloc[0]) / HOUR
    sound = {probe: _sound(record[probe], hours, role) for probe in read}
    of_soil = {heading for part in sources.parts for heading in part.of_soil}
    if in_soil := [probe for probe in read if probe in of_soil and sound[probe].notna().any()]:
        named_as_role = [probe for probe in read if _as_headed(probe).partition(" in ")[0] == role]
        read = list(dict.fromkeys(in_soil + named_as_role))
    covered = {p: (hours[kept & sound[p].notna()] // 1).nunique() for p in read}
    probe = next(p for p in read if covered[p] >= 0.8 * max(covered.values()))
    notes.append(
        f"The {role} is {_as_headed(probe)!r}. Choose another with --column {role}=NAME (columns=)."
    )
    record = record.rename(columns={probe: role})
    same_source = probes_of(sources.drivers, role)
    same_source = same_source if probe in same_source else probes_of(sources.main, role)
    spare = next((p for p in read if p not in same_source and covered[p]), None)
    if spare is not None and len(extra := _stand_in(sound[probe], sound[spare], hours)):
        record.loc[extra.index, role] = extra.clip(*POSSIBLE[role])
        if count := kept[extra.index].sum():
            notes.append(f"Took {count:,} readings in its gaps from {_as_headed(spare)!r}.")
    return record, probe


def _as_headed(probe: str) -> str:
    return probe.replace(" (as read)", "")


def _working(rows: pd.DataFrame, probes: Sequence[str], role: str) -> pd.Series:
    """Mark the rows in which any probe gives a possible value and is not dead in its collar."""
    working = pd.Series(False, rows.index)
    for probe in probes:
        possible = rows[probe].between(*POSSIBLE[role])
        if "collar" in rows:
            values = rows[probe].where(possible).groupby(rows["collar"])
            summary = values.agg(["min", "max", "count"])
            dead = (summary["min"] == summary["max"]) & (summary["count"] >= _DEAD)
            if dead.any() and (summary["min"] < summary["max"]).any():
                possible &= ~rows["collar"].isin(summary.index[dead])
        working |= possible
    return working


def _sound(values: pd.Series, hours: pd.Series, role: str) -> pd.Series:
    """Return a probe's readings with the faulty ones blanked, or all if it never changes."""
    faulty = faults(values.dropna(), hours, role).index
    return values.mask(values.index.isin(faulty) | (values.nunique() < 2))


def _stand_in(probe: pd.Series, spare: pd.Series, hours: pd.Series) -> pd.Series:
    """Return the `spare` probe's readings in the `probe`'s long pauses, less their offset."""
    read, spare = hours[probe.notna()].to_numpy(), spare.dropna()
    times = hours[spare.index].to_numpy()
    later = np.searchsorted(read, times)
    pauses = np.diff(read, prepend=-np.inf, append=np.inf)[later]
    silent = (pauses > max(48, 2.5 * typical_interval(read))) & probe[spare.index].isna()
    near = pauses <= SHORT_GAP
    offsets = spare[near] - np.interp(times[near], read, probe.dropna())
    return spare[silent] - (offsets.mean() if len(offsets) >= 5 else 0.0)
