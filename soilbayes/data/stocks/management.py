"""Carry plots on beyond their record: as they were, and under another management or climate."""

from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from soilbayes.data import limits
from soilbayes.data.stocks.headings import AMOUNTS, LABELS
from soilbayes.data.stocks.identity import check_labels_match
from soilbayes.data.stocks.months import PlotDrivers
from soilbayes.data.stocks.plots import Plots, month_of
from soilbayes.data.stocks.sources import DRIVERS, Drivers, Reader, in_tonnes
from soilbayes.exceptions import InputError

#: A plot repeats so many of its last years: they hold whole rotations of 2, 3, 4 or 6.
_REPEATED_YEARS = 12
_USUAL_YEARS = 30
#: What a trial that was read without them is taken to have had.
_UNSTATED = {"manure": 0.0, "cover": 1.0, "input": np.nan}


class Change(NamedTuple):
    """Another management or climate; `TrialFit.project` explains the fields."""

    drivers: Drivers = None
    years: float | None = None
    start: float | None = None
    warming: float = 0.0
    rain: float = 1.0
    input: float = 1.0


class Futures(NamedTuple):
    """The same plots as they were and as changed, and the months in which that begins and ends."""

    baseline: Plots
    changed: Plots
    first: Int[np.ndarray, " plot"]
    last: Int[np.ndarray, " plot"]


def futures(plots: Plots, change: Change) -> Futures:
    """Lengthen the plots' drivers, and change them."""
    _check(plots, change)
    labels = plots.table.drop(columns="plot", errors="ignore").rename(columns={"label": "plot"})
    reader = Reader().knowing(labels.filter(LABELS))
    tables = [in_tonnes(table, plots.tonnes) for table in reader.drivers(change.drivers)]
    known = [row.dropna().to_dict() for _, row in labels.filter(LABELS).iterrows()]
    for table in tables:
        check_labels_match(table, known)
        for quantity in table.rows.columns.difference(
            ["time", *LABELS, *_UNSTATED, *plots.drivers]
        ):
            raise InputError(
                f"The {quantity} cannot change, since the trial has no series of it; leave it out, "
                "or read the trial with one."
            )
    before, after, spans = [], [], []
    for number, (name, rows) in enumerate(plots.drivers.groupby("plot", sort=False)):
        given = PlotDrivers(tables, str(name), known[number])
        if plots.without_input[number] and "input" in given and np.nanmax(given.usual("input")) > 0:
            raise InputError(
                f"The input of {name} was estimated, so another must be relative to it; give a "
                "factor, as in input=1.2."
            )
        began = plots.first_months[number]
        first, last = _span(change, given, began, int(month_of(plots.table["end"].iloc[number])))
        before.append(_lengthened(rows, last - began))
        after.append(_changed(before[-1], given, change, first, plots.without_input[number]))
        spans.append((first, last))
    baseline, changed = (pd.concat(each, ignore_index=True) for each in (before, after))
    first, last = np.array(spans).T
    return Futures(replace(plots, drivers=baseline), replace(plots, drivers=changed), first, last)


def _check(plots: Plots, change: Change) -> None:
    ranges = {"years": (1 / 12, limits.MAX_TRIAL_YEARS), "warming": (-20, 20), "start": (0, 3000)}
    for name, (low, high) in (ranges | {"rain": (0, 10), "input": (0, 10)}).items():
        value = getattr(change, name)
        if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
            raise InputError(f"{name} is {value!r}; give a number from {low:.2g} to {high:g}.")
    for name, driver, unchanged in (("warming", "temperature", 0), ("rain", "rain", 1)):
        if getattr(change, name) != unchanged and driver not in plots.drivers:
            raise InputError(f"The trial has no {driver} to change; read it with one (drivers=).")


def _span(change: Change, given: PlotDrivers, began: int, ended: int) -> tuple[int, int]:
    """The months in which one plot's change begins and ends."""
    dated = [series.index for series in given.series.values()]
    first = min((months[0] for months in dated), default=ended)
    first = max(began, first if change.start is None else int(month_of(change.start)))
    last = max((months[-1] + 1 for months in dated), default=first + 12 * _USUAL_YEARS)
    last = last if change.years is None else first + int(month_of(change.years))
    if not first < last <= ended + 12 * limits.MAX_TRIAL_YEARS:
        raise InputError(
            f"The change would end in the year {last // 12}, and {given.name} runs from "
            f"{began // 12} to {ended // 12}; give it the calendar of the stocks."
        )
    return first, last


def _lengthened(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    cycle = 12 * min(len(rows) // 12, _REPEATED_YEARS)
    more = len(rows) - cycle + np.arange(max(count - len(rows), 0)) % cycle
    longer = rows.iloc[np.append(np.arange(len(rows)), more)]
    return longer.assign(year=(month_of(rows["year"].iloc[0]) + np.arange(len(longer))) / 12)


def _changed(
    rows: pd.DataFrame, given: PlotDrivers, change: Change, first: int, estimated: bool
) -> pd.DataFrame:
    months = month_of(rows["year"])
    after, changed = months >= first, {}
    for quantity in (q for q in DRIVERS if q in rows or q in _UNSTATED):
        values = np.broadcast_to(rows.get(quantity, _UNSTATED.get(quantity)), len(rows)).astype(
            float
        )
        if quantity == "input" and estimated:  # The blank first month marks it as a mere factor.
            values[1:] = 1 / 12
        new = given.at(quantity, months)
        if quantity in given.yearly and quantity in AMOUNTS and values[-12:].sum() > 0:
            usual = pd.Series(values).groupby(months % 12).transform("mean").to_numpy()
            new *= usual / usual[:12].mean()  # A year's amount comes in the usual months.
        new = np.where(np.isnan(new), values, new) + change.warming * (quantity == "temperature")
        new *= {"rain": change.rain, "input": change.input}.get(quantity, 1)
        changed[quantity] = np.where(after & ~np.isnan(values), new, values)
    return rows.assign(**changed)
