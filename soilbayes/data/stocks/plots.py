"""The tables behind a long-term trial, and the one record that a fit makes of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from soilbayes.data.kinds import DAY, DAY_ZERO, Kind
from soilbayes.data.site import Site

TRIAL = "long-term trial"
#: Times below this count the years since the start, and are not of the calendar.
ELAPSED = 1000
#: What stands in for a temperature, in °C, and for a depth, in cm, that was not given.
USUAL_TEMPERATURE, USUAL_DEPTH = 10.0, 23.0
_TABLES = ("table", "drivers", "spin_up")


def month_of(year: Any) -> Any:
    """The month that begins nearest to a time. Month m runs from m / 12 to (m + 1) / 12 years."""
    return np.floor(12 * np.asarray(year, float) + 0.5).astype(int)


@dataclass(frozen=True, eq=False, repr=False)
class Plots:
    """Long-term plots. Each begins at its first stock, and the later ones are its readings.

    Attributes:
        table: By plot, its labels and soil, the ``year`` of its first stock, that ``stock``, its
            ``se``, and the year in which its record has its ``end``.
        readings: The ``plot``, ``year``, ``stock``, ``se`` and ``n`` of the later stocks, in order
            of time.
        drivers: Each plot's months from its first stock on: the ``year`` at which each begins,
            °C, mm of rain and of potential evaporation, and t C ha-1 of input and manure.
        spin_up: Likewise, the twelve months with which each is in balance at its start.
        unit: The unit of the stocks.
        tonnes: The t C ha-1 in one of that unit.
        radiocarbon: The ``plot``, ``year``, ``delta14c`` and ``sd`` of any such measurements.
        atmosphere: The air's Δ14C by year.
    """

    table: pd.DataFrame
    readings: pd.DataFrame
    drivers: pd.DataFrame
    spin_up: pd.DataFrame
    unit: str
    tonnes: float
    radiocarbon: pd.DataFrame | None = None
    atmosphere: pd.Series | None = None

    @classmethod
    def of(cls, site: Site) -> "Plots":
        """Take them from their record, of which a fit may have cut off the end."""
        table, drivers, spin_up = (site.tables[name] for name in _TABLES)
        readings = site.record.rename(columns={"efflux": "stock"})
        about = site.kind.unit, 1 / site.kind.factor, site.tables.get("radiocarbon")
        return cls(table.set_index("plot"), readings, drivers, spin_up, *about, site.atmosphere)

    def as_site(self, name: str, **more: Any) -> Site:
        """Build the record. Its own grid, of yearly mean temperatures, drives no model."""
        elapsed = bool(self.table["year"].min() < ELAPSED)
        about = {"readings": len(self.readings)}
        kind = Kind(TRIAL, "stock", self.unit, 1 / self.tonnes, elapsed, 2, name, about=about)
        years = np.arange(self.drivers["year"].min() // 1, self.drivers["year"].max() // 1 + 2)
        warmth = self.drivers.get("temperature", pd.Series(USUAL_TEMPERATURE, self.drivers.index))
        means = warmth.groupby(self.drivers["year"] // 1).mean().reindex(years).ffill()
        middles = _as_times(years[:1] + 0.5, elapsed)[0] + 365.25 * DAY * np.arange(len(years))
        grid = pd.DataFrame({"temperature": means.to_numpy()}, middles)
        record = self.readings.rename(columns={"stock": "efflux"})
        record = record.assign(time=_as_times(record["year"].to_numpy(), elapsed))
        tables = {name: getattr(self, name) for name in _TABLES} | {
            "table": self.table.reset_index()
        }
        if self.radiocarbon is not None:
            tables["radiocarbon"] = self.radiocarbon
        more |= {"tables": tables, "atmosphere": self.atmosphere}
        return Site.of_kind(kind, name, record, grid, **more)

    @property
    def stocks(self) -> pd.DataFrame:
        """Every stock, the first ones included, by plot and year."""
        columns = ["plot", "year", "stock", "se"]
        rows = pd.concat([self.table.reset_index()[columns], self.readings[columns]])
        order = np.lexsort([rows["year"], self.numbers(rows["plot"])])
        return rows.iloc[order].reset_index(drop=True)

    @property
    def has_water_balance(self) -> bool:
        """Whether rain and evaporation are known by month."""
        return {"rain", "evaporation"} <= {*self.drivers}

    @cached_property
    def without_input(self) -> Bool[np.ndarray, " plot"]:
        """Which plots have no known input, so that a fit must estimate one."""
        return np.isnan(self.by_month("input", 1, np.nan)[:, 0])

    @cached_property
    def first_months(self) -> np.ndarray:
        """The month with which each plot's drivers begin."""
        return month_of(self.table["year"])

    @cached_property
    def n_months(self) -> np.ndarray:
        """How many months of drivers each plot has."""
        return np.bincount(self.numbers(self.drivers["plot"]))

    def numbers(self, names: Any) -> np.ndarray:
        """The place of each of some plots in the `table`."""
        return self.table.index.get_indexer(names)

    def steps(self, rows: pd.DataFrame) -> np.ndarray:
        """For rows with a ``plot`` and a ``year``, the months since that plot's start."""
        return month_of(rows["year"]) - self.first_months[self.numbers(rows["plot"])]

    def by_month(self, quantity: str, count: int, usual: float) -> Float[np.ndarray, "plot month"]:
        """A driver in each plot's first `count` months, with the `usual` value where it has none.

        A plot with fewer months repeats its last.
        """
        if quantity not in self.drivers:
            return np.full((len(self.table), count), usual)
        firsts = np.cumsum(self.n_months) - self.n_months
        rows = firsts[:, None] + np.minimum(np.arange(count), self.n_months[:, None] - 1)
        return self.drivers[quantity].fillna(usual).to_numpy(float)[rows]

    def only(self, names: Any) -> "Plots":
        """Some of the plots."""
        tables = {
            name: getattr(self, name) for name in ("readings", "drivers", "spin_up", "radiocarbon")
        }
        kept = {k: t[t["plot"].isin(names)] for k, t in tables.items() if t is not None}
        return replace(self, table=self.table[self.table.index.isin(names)], **kept)


def _as_times(years: np.ndarray, elapsed: bool) -> pd.DatetimeIndex:
    if elapsed:
        return pd.DatetimeIndex(DAY_ZERO.to_datetime64() + (years * 31_557_600).astype("m8[s]"))
    new_year = (years // 1 - 1970).astype(int).astype("M8[Y]").astype("M8[s]")
    return pd.DatetimeIndex(new_year + (years % 1 * 365).astype(int).astype("m8[D]"))
