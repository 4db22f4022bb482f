"""Find driver readings that no soil gave."""

import numpy as np
import pandas as pd

from soilbayes.data.grid import DRIVERS, HOUR
from soilbayes.data.times import describe_span
from soilbayes.exceptions import InputError

_POSSIBLE = {"temperature": (-60.0, 75.0), "moisture": (0.0, 1.0)}
#: No soil changes by this many °C between two readings and then stays level for days.
_JUMP = 10.0


def screen(
    record: pd.DataFrame, kept: pd.Series, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Blank the faulty drivers, judged on the whole record, and keep the period."""
    found = _faults(record)
    found = found[kept[found["row"]].to_numpy()]
    values = record[list(DRIVERS)].to_numpy()[
        found["row"], (found["driver"] == DRIVERS[1]).astype(int)
    ]
    flagged = found.assign(row=record["time"].array[found["row"]], value=values).rename(
        columns={"row": "time"}
    )
    for (role, reason), rows in found.groupby(["driver", "reason"]):
        record.loc[rows["row"], role] = np.nan
        when = describe_span(record["time"][rows["row"]])
        notes.append(f"Set aside {len(rows):,} {reason} {role} readings, {when}.")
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
    return record, flagged.reset_index(drop=True)


def _faults(record: pd.DataFrame) -> pd.DataFrame:
    """A row for each faulty reading of a time-ordered record: its ``row``, driver and reason."""
    drivers = [role for role in DRIVERS if role in record]
    # A logger that is starting up, or has lost its probes, writes zero for both.
    blank = (record[drivers] == 0).all(axis=1) & (len(drivers) == 2)
    found = []
    for role in drivers:
        values = record[role].dropna()
        impossible = values.index[~values.between(*_POSSIBLE[role]) | blank[values.index]]
        values = values.drop(impossible)
        hours = (record.loc[values.index, "time"] - record["time"].iloc[0]) / HOUR
        stuck = _repeating(values, hours, role)
        if role == "temperature":
            stuck |= _fallen_flat(values, hours)
        for reason, rows in (("impossible", impossible), ("stuck", values.index[stuck])):
            found.append(pd.DataFrame({"row": rows, "driver": role, "reason": reason}))
    return pd.concat(found, ignore_index=True)


def _repeating(values: pd.Series, hours: pd.Series, role: str) -> np.ndarray:
    """One value for days on end, from a probe that otherwise changes at most readings."""
    changes = values.diff() != 0
    long = _lasting(hours, changes, 72 if role == "temperature" else 240)
    if not long.any() or long.mean() > 0.5 or changes[~long].mean() < 0.5:
        return np.zeros(len(values), bool)
    # Freezing holds a soil at 0 °C, and a soil can stay air-dry or saturated.
    natural = (
        values.abs() < 1 if role == "temperature" else values.isin([values.min(), values.max()])
    )
    return long & ~natural.to_numpy()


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
    starts = np.union1d([0], np.flatnonzero(begins))[: len(hours)]
    sizes = np.diff(starts, append=len(hours))
    elapsed = hours.to_numpy()
    return np.repeat(
        (elapsed[starts + sizes - 1] - elapsed[starts] >= least) & (sizes >= 12), sizes
    )


def _range(values: pd.Series, groups: pd.Series) -> pd.Series:
    grouped = values.groupby(groups)
    return grouped.transform("max") - grouped.transform("min")
