"""Find driver readings that no soil gave."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from soilbayes.data.columns import DRIVERS, POSSIBLE
from soilbayes.data.notation.units import option
from soilbayes.data.spacing import HOUR, SHORT_GAP, Hours, runs
from soilbayes.exceptions import InputError

#: No soil changes by this many °C between two readings and then stays level for days.
_JUMP = 10.0
#: No soil changes by this much and straight back: between readings hours apart, and days apart.
_SPIKE = {"temperature": (12.0, 25.0), "moisture": (0.15, 0.4)}
#: Hours for which a working instrument may repeat one value.
_STILL = {"temperature": 72, "moisture": 240, "efflux": 24}
#: A probe that gives one value in so many readings, and no other, is dead.
_DEAD = 12


def screen_drivers(record: pd.DataFrame, kept: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the record with its faulty drivers blanked, and the table of the faulty readings.

    Faults are judged on the whole record. Each driver needs a sound reading in the `kept` rows.
    """
    hours = (record["time"] - record["time"].iloc[0]) / HOUR
    # A logger that is starting up, or has lost its probes, writes zero for both.
    blank = (record.reindex(columns=DRIVERS) == 0).all(axis=1)
    flagged = []
    for role in [name for name in DRIVERS if name in record]:
        reasons = faults(record[role].mask(blank, np.inf).dropna(), hours, role)
        flagged.append(listed(record, role, reasons))
        record = record.assign(**{role: record[role].drop(reasons.index)})
        if record[role][kept].isna().all():
            raise InputError(
                f"Every {role} reading in this period is faulty; choose another probe with "
                f"{option(role, 'NAME', 'column')}, another collar or another period."
            )
    return record, pd.concat(flagged)


def blank_faulty_probes(
    rows: pd.DataFrame, probes: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Blank each collar's faulty probes before any mean is taken, and list them by heading.

    `probes` has the role of each column that is a probe's.
    """
    hours = (rows["time"] - rows["time"].iloc[0]) / HOUR
    blank = pd.Series(True, rows.index)
    for role in DRIVERS:
        blank &= rows[[h for h in probes if probes[h] == role]].abs().max(axis=1) == 0
    flagged = {}
    for heading, role in probes.items():
        values = rows[heading].dropna().mask(blank, np.inf)
        dead = values.index[is_dead(rows, heading, role)[values.index]]
        reasons = pd.concat(
            [pd.Series("stuck", dead, str)]
            + [faults(one, hours, role) for _, one in values.drop(dead).groupby(rows["collar"])]
        )
        flagged[heading] = listed(rows.assign(**{role: rows[heading]}), role, reasons)
        rows = rows.assign(**{heading: rows[heading].drop(reasons.index)})
    return rows, flagged


def is_dead(rows: pd.DataFrame, probe: str, role: str) -> pd.Series:
    """Mark the rows of each collar whose probe never changes, while another collar's does."""
    values = rows[probe].where(rows[probe].between(*POSSIBLE[role]))
    summary = values.groupby(rows["collar"]).agg(["min", "max", "count"])
    dead = (summary["min"] == summary["max"]) & (summary["count"] >= _DEAD)
    return rows["collar"].isin(summary.index[dead & (summary["min"] < summary["max"]).any()])


def listed(rows: pd.DataFrame, role: str, reasons: pd.Series) -> pd.DataFrame:
    """Return the rows of `Site.flagged` for the readings of one quantity that have `reasons`."""
    chosen = rows.loc[reasons.index]
    return pd.DataFrame(
        {"time": chosen["time"], "driver": role, "reason": reasons, "value": chosen[role]}
    )


def faults(values: pd.Series, hours: pd.Series, role: str) -> pd.Series:
    """Return the reason for each faulty reading of a probe: impossible, spike or stuck."""
    possible = values.between(*POSSIBLE[role])
    impossible, values = values.index[~possible], values[possible]
    spiking = _spikes(values, hours[values.index], role)
    spikes, values = values.index[spiking], values[~spiking]
    stuck = repeating(values.to_numpy(), hours[values.index].to_numpy(), role)
    if role == "temperature":
        stuck |= _fallen_flat(values, hours[values.index])
    found = {"impossible": impossible, "spike": spikes, "stuck": values.index[stuck]}
    return pd.concat([pd.Series(reason, index, str) for reason, index in found.items()])


def repeating(readings: np.ndarray, hours: Hours, role: str) -> np.ndarray:
    """Mark days of one constant value, from an instrument that otherwise keeps changing."""
    steps = np.abs(np.diff(readings, prepend=np.inf))
    changed = steps != 0
    long = _lasting(hours, changed, _STILL[role])
    stuck = np.zeros(len(readings), bool)
    if not long.any():
        return stuck
    # A quiet probe flickers between neighbouring counts before it rests on one.
    flicker = 2.5 * steps[changed].min()
    numbers, extremes = changed.cumsum(), (readings.min(), readings.max())
    for run in np.unique(numbers[long]):
        first, stop = np.searchsorted(numbers, [run, run + 1])
        sides = slice(max(first - 24, 0), first), slice(stop + 1, stop + 25)
        lively = any(
            len(changed[side]) and changed[side].mean() >= 0.5 and np.ptp(readings[side]) > flicker
            for side in sides
        )
        level, before = readings[first], readings[max(first - 1, 0)]
        if role == "temperature":
            stuck[first:stop] = lively and abs(level) >= 1  # Freezing holds a soil at 0 °C.
        elif role == "efflux":  # It may dwindle to the least that the analyser reports.
            stuck[first:stop] = lively and max(abs(level), abs(before)) > 0.5
        else:
            # A soil can stay air-dry or saturated, but it cannot lose all its water at once.
            extreme = level in extremes
            stuck[first:stop] = (lively and not extreme) or (level == 0 and before > 0.03)
    return stuck


def _spikes(values: pd.Series, hours: pd.Series, role: str) -> np.ndarray:
    """Mark readings that jump far from their neighbours and back, as a loose contact's do."""
    readings = values.to_numpy()
    close, apart = _SPIKE[role]
    spikes = np.zeros(len(readings), bool)
    jumps = np.abs(np.diff(readings)) > np.where(np.diff(hours) > SHORT_GAP, apart, close)
    if len(readings) < 5 or not jumps.any():
        return spikes
    away = np.abs(readings - median_filter(readings, 25, mode="mirror"))
    # The sun moves a desert's topsoil by many degrees between readings, day after day.
    far = away > np.maximum(close, 4 * median_filter(away, 49, mode="mirror"))
    # The first and the last reading have one neighbour, and so need a wider departure.
    bounded = np.concatenate([away[:1] > apart, jumps, away[-1:] > apart])
    for first, stop in runs(far):
        spikes[first:stop] = bounded[first] and bounded[stop]
    return spikes


def _fallen_flat(values: pd.Series, hours: pd.Series) -> np.ndarray:
    """Mark days that begin or end with a jump and have no daily cycle, as after a cut cable."""
    jumps = (values.diff().abs() > _JUMP) & (hours.diff() < 6)
    if not jumps.any():
        return np.zeros(len(values), bool)
    flat = _range(values, jumps.cumsum()) < 3
    long = _lasting(hours.to_numpy(), jumps.to_numpy(), 48) & flat.to_numpy()
    return long & (_range(values[~long], hours[~long] // 24).median() > 3)


def _lasting(hours: Hours, begins: np.ndarray, least: float) -> np.ndarray:
    """Whether each reading is in a run of at least `least` hours and a dozen readings."""
    starts = np.flatnonzero(begins | (np.arange(len(begins)) == 0))
    sizes = np.diff(starts, append=len(hours))
    return np.repeat((hours[starts + sizes - 1] - hours[starts] >= least) & (sizes >= 12), sizes)


def _range(values: pd.Series, groups: pd.Series) -> pd.Series:
    grouped = values.groupby(groups)
    return grouped.transform("max") - grouped.transform("min")
