"""Find driver readings that no soil gave."""

import numpy as np
import pandas as pd

from soilbayes.data.grid import DRIVERS, HOUR
from soilbayes.data.times import describe_span
from soilbayes.exceptions import InputError

POSSIBLE = {"temperature": (-60.0, 75.0), "moisture": (0.0, 1.0)}
#: No soil changes by this many °C between two readings and then stays level for days.
_JUMP = 10.0


def screen(
    record: pd.DataFrame, kept: pd.Series, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Blank the faulty drivers, judged on the whole record, and keep the period."""
    hours = (record["time"] - record["time"].iloc[0]) / HOUR
    # A logger that is starting up, or has lost its probes, writes zero for both.
    blank = (record[list(DRIVERS)] == 0).all(axis=1)
    flagged = []
    for role in DRIVERS:
        values = record[role].mask(blank, np.inf).dropna()
        reasons = faults(values, hours, role)
        reasons = reasons[kept[reasons.index]]
        rows = record.loc[reasons.index]
        flagged.append(
            pd.DataFrame(
                {"time": rows["time"], "driver": role, "reason": reasons, "value": rows[role]}
            )
        )
        record.loc[reasons.index, role] = np.nan
        for reason, times in rows["time"].groupby(reasons):
            notes.append(
                f"Set aside {len(times):,} {reason} {role} readings, {describe_span(times)}."
            )
    record = record[kept].reset_index(drop=True)
    for role in DRIVERS:
        if record[role].isna().all():
            raise InputError(
                f"Every {role} reading in this period is faulty; choose another probe or period."
            )
    first = ["time", "efflux", *DRIVERS]
    extras = [name for name in record if name not in first and record[name].notna().any()]
    record = record[first + extras]
    record.attrs = {}
    return record, pd.concat(flagged, ignore_index=True)


def faults(values: pd.Series, hours: pd.Series, role: str) -> pd.Series:
    """For each faulty one of a probe's readings, in time order: ``impossible`` or ``stuck``."""
    possible = values.between(*POSSIBLE[role])
    impossible, values = values.index[~possible], values[possible]
    stuck = _repeating(values, hours[values.index], role)
    if role == "temperature":
        stuck |= _fallen_flat(values, hours[values.index])
    return pd.concat(
        [pd.Series("impossible", impossible, str), pd.Series("stuck", values.index[stuck], str)]
    )


def _repeating(values: pd.Series, hours: pd.Series, role: str) -> np.ndarray:
    """One value for days on end, from a probe that changed at most readings before or after."""
    changes = values.diff() != 0
    long = _lasting(hours, changes, 72 if role == "temperature" else 240)
    stuck = np.zeros(len(values), bool)
    readings, changed, runs = values.to_numpy(), changes.to_numpy(), changes.cumsum().to_numpy()
    for run in np.unique(runs[long]):
        first, stop = np.searchsorted(runs, [run, run + 1])
        sides = changed[max(first - 24, 0) : first], changed[stop + 1 : stop + 25]
        lively = any(len(side) and side.mean() >= 0.5 for side in sides)
        level, before = readings[first], readings[max(first - 1, 0)]
        if role == "temperature":
            stuck[first:stop] = lively and abs(level) >= 1  # Freezing holds a soil at 0 °C.
        else:
            # A soil can stay air-dry or saturated, but it cannot lose all its water at once.
            extreme = level in (readings.min(), readings.max())
            stuck[first:stop] = (lively and not extreme) or (level == 0 and before > 0.03)
    return stuck


def _fallen_flat(values: pd.Series, hours: pd.Series) -> np.ndarray:
    """Days that begin or end with a jump and have lost the daily cycle, as when a cable is cut."""
    jumps = (values.diff().abs() > _JUMP) & (hours.diff() < 6)
    if not jumps.any():
        return np.zeros(len(values), bool)
    flat = _range(values, jumps.cumsum()) < 3
    long = _lasting(hours, jumps, 48) & flat.to_numpy()
    return long & (_range(values[~long], hours[~long] // 24).median() > 3)


def _lasting(hours: pd.Series, begins: pd.Series, least: float) -> np.ndarray:
    """Whether each reading is in a run of at least `least` hours and a dozen readings."""
    starts = np.flatnonzero(begins.to_numpy() | (np.arange(len(begins)) == 0))
    sizes = np.diff(starts, append=len(hours))
    elapsed = hours.to_numpy()
    return np.repeat(
        (elapsed[starts + sizes - 1] - elapsed[starts] >= least) & (sizes >= 12), sizes
    )


def _range(values: pd.Series, groups: pd.Series) -> pd.Series:
    grouped = values.groupby(groups)
    return grouped.transform("max") - grouped.transform("min")
