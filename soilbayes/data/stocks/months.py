"""Put each plot's weather and management on a grid of months."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from soilbayes.data.stocks.headings import AMOUNTS, WEATHER, names_carbon
from soilbayes.data.stocks.sources import DRIVERS
from soilbayes.data.stocks.tidy import Tidy
from soilbayes.exceptions import InputError

Months: TypeAlias = Int[np.ndarray, " month"]
Values: TypeAlias = Float[np.ndarray, " month"]

#: No field gets so many t C ha-1 year after year, but many get as much fresh manure.
_MOST_CARBON = 25
#: An amount outside these t C ha-1 is doubted, unless its unit says that it is carbon.
_USUAL_CARBON = 0.05, 12
_CLIMATE = 360  # Months.
#: A site without any known input has spun up with so many t C ha-1 in a year.
_USUAL_INPUT = 2.0


class PlotDrivers:
    """What some tables say of one plot. Of two that give the same month, the first holds."""

    def __init__(self, tables: Sequence[Tidy], name: str, labels: Mapping[str, str]) -> None:
        self.name = name
        self.series: dict[str, pd.Series] = {}
        self.cycles: dict[str, Values] = {}
        self.yearly: set[str] = set()
        for table in tables:
            rows = table.rows_of(labels)
            for quantity in (q for q in DRIVERS if q in rows and rows[q].notna().any()):
                self._add(table, quantity, rows)

    def __contains__(self, quantity: str) -> bool:
        return quantity in self.series or quantity in self.cycles

    def at(self, quantity: str, months: Months) -> Values:
        """A quantity in some months, with NaN where it is not given."""
        values = np.full(len(months), np.nan)
        if quantity in self.cycles:
            values = self.cycles[quantity][months % 12]
        if quantity in self.series:
            given = self.series[quantity].reindex(months).to_numpy()
            values = np.where(np.isnan(given), values, given)
        return values

    def usual(self, quantity: str, before: int | None = None) -> Values:
        """The mean of each calendar month: over the first thirty years, or those `before` one."""
        if quantity not in self.series:
            return self.cycles.get(quantity, np.full(12, np.nan))
        given = self.series[quantity]
        given = given.iloc[:_CLIMATE] if before is None else given.loc[: before - 1][-_CLIMATE:]
        return given.groupby(given.index % 12).mean().reindex(range(12)).to_numpy()

    def last_month(self) -> int | None:
        """The last month that all the dated series reach. No manure is given after the last."""
        ends = [s.index[-1] for q, s in self.series.items() if q != "manure"]
        return min(ends, default=None)

    def _add(self, table: Tidy, quantity: str, rows: pd.DataFrame) -> None:
        summed, period = quantity in AMOUNTS, table.period
        values = rows[quantity]
        beside_stocks = "stock" in rows and rows["stock"].notna().mean() > 0.5
        if period == "always" or (beside_stocks and values.nunique() == 1 and values.notna().all()):
            self._check_one_each(table, quantity, rows.assign(time=0.0))
            self.cycles.setdefault(quantity, np.full(12, values.mean() / (12 if summed else 1)))
            self.yearly.add(quantity)
            self._check_carbon(table, quantity, pd.Series([values.mean()]))
            return
        self._check_one_each(table, quantity, rows)
        values = values.groupby(rows["time"]).first()
        months = np.floor(12 * values.index.to_numpy() + 1e-6).astype(int)
        once_a_year = len({*months % 12}) == 1 and len({*months}) == len(months) > 1
        dated_years = period == "moment" and once_a_year and (quantity in WEATHER or not summed)
        dated_years |= period == "moment" and once_a_year and months[0] % 12 == 0
        if period == "year" or dated_years:
            every = (12 * (months // 12)[:, None] + np.arange(12)).ravel()
            series = pd.Series(np.repeat(values.to_numpy() / (12 if summed else 1), 12), every)
            self.yearly.add(quantity)
        else:
            grouped = values.groupby(months)
            series = grouped.sum(min_count=1) if summed else grouped.mean()
            if quantity in ("input", "manure"):
                series = _with_empty_months(series)
        series = series.dropna()
        self._check_carbon(table, quantity, series)
        if period == "every year":
            self.cycles.setdefault(quantity, series.reindex(range(12)).to_numpy())
        else:
            self.series[quantity] = self.series.get(quantity, series).combine_first(series)

    def _check_one_each(self, table: Tidy, quantity: str, rows: pd.DataFrame) -> None:
        given = rows[["time", quantity]].dropna().drop_duplicates()
        if (repeated := given["time"].duplicated()).any():
            when = f" in {given['time'][repeated].iloc[0] // 1:g}" * (table.period != "always")
            raise InputError(
                f"{table.name} gives {self.name} several values of {quantity} at once{when}; add "
                "them up, or add a column of plot, treatment or site as the stocks have it."
            )

    def _check_carbon(self, table: Tidy, quantity: str, series: pd.Series) -> None:
        years = series.groupby(series.index // 12).sum()
        if quantity not in ("input", "manure") or not years.any():
            return
        usual, (least, most) = years[years > 0].median(), _USUAL_CARBON
        if table.carbon_unit(quantity) and any(map(names_carbon, table.about[quantity])):
            usual, least, most = years.median(), 0, _MOST_CARBON
        if usual > most or years.max() < least:
            raise InputError(
                f"The {quantity} of {self.name} in {table.name} comes to {usual:.3g} t C ha-1 a "
                "year; give its carbon and not its fresh mass, in the stocks' unit or under a "
                f"heading such as '{quantity} (t C ha-1)'."
            )


def _with_empty_months(series: pd.Series) -> pd.Series:
    """Nothing was added in a blank month, nor in the rest of a year for which events are listed."""
    years = np.unique(series.index // 12)
    if len(series) > 6 * len(years) and len(series) == np.ptp(series.index) + 1 > 12:
        return series.fillna(0.0)
    return series.reindex((12 * years[:, None] + np.arange(12)).ravel()).fillna(0.0)


def filled(drivers: PlotDrivers, months: Months) -> tuple[pd.DataFrame, dict[str, int]]:
    """A plot's drivers in some months, and how many months of each took the usual value."""
    table, counts = pd.DataFrame({"year": months / 12}), {}
    for quantity in (quantity for quantity in DRIVERS if quantity in drivers):
        values = drivers.at(quantity, months)
        missing = np.isnan(values)
        usual = drivers.usual(quantity)
        if quantity == "manure":
            usual = np.zeros(12)
        elif quantity == "input" and missing[12:-12].any():
            raise InputError(
                f"{drivers.name} has no input in the year {months[12:][missing[12:]][0] // 12}; "
                "give one for every year from its first stock to its last, with 0 for a fallow."
            )
        elif missing.all():
            raise InputError(
                f"{drivers.name} has no {quantity} from the year {months[0] // 12} to "
                f"{months[-1] // 12}; give its stocks and its drivers the same calendar."
            )
        elif np.isnan(usual[months[missing] % 12]).any():
            raise InputError(
                f"{drivers.name} has no {quantity} in month {np.isnan(usual).argmax() + 1} of any "
                "year; give all twelve, or one value a year."
            )
        elif missing.any():
            counts[quantity] = int(missing.sum())
        table[quantity] = np.where(missing, usual[months % 12], values)
    return table, counts


def spin_up_year(drivers: PlotDrivers, given: PlotDrivers, start: int) -> pd.DataFrame:
    """The year, from January, with which a plot's pools are in balance at its `start`.

    It is what was `given` for it, or else the mean of the years before the start. Without those
    the weather is that of the first years, and the management stays NaN.
    """
    year = pd.DataFrame({"year": np.arange(12) / 12})
    for quantity in (q for q in DRIVERS if q in drivers or q in given):
        values = (
            drivers.usual(quantity, start) if quantity in drivers.series else np.full(12, np.nan)
        )
        if np.isnan(values).any():
            values = drivers.usual(quantity) if quantity in WEATHER else np.full(12, np.nan)
        if quantity not in WEATHER and "input" in given:
            values = np.full(12, np.nan)  # A management that is given is given whole.
        year[quantity] = given.usual(quantity) if quantity in given else values
    return year


def with_usual_input(spin_up: pd.DataFrame, months: pd.DataFrame, sites: pd.Series) -> pd.DataFrame:
    """Where no input before the start is known, take the site's mean, spread evenly."""
    known = months.get("input", pd.Series(np.nan, months.index))
    means = known.groupby(months["plot"].map(sites)).mean()
    usual = spin_up["plot"].map(sites).map(means.where(means > 0)).fillna(_USUAL_INPUT / 12)
    given = spin_up.get("input", pd.Series(np.nan, spin_up.index))
    fed = given.groupby(spin_up["plot"]).transform("sum") > 0
    return spin_up.assign(input=given.fillna(0).where(fed, usual))
