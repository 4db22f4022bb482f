"""A long-term trial: plots whose stocks were measured, at one site or several."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from soilbayes.data.records import Records, counted
from soilbayes.data.stocks.plots import Plots
from soilbayes.drawing import SERIES, line_style, make_legible, panels

_MOST_SITES, _MOST_NAMED = 12, 12


class Trial(Records):
    """The stocks, weather and management of long-term plots. `soilbayes.read_stocks` makes one."""

    noun, member = "trial", "record"

    @cached_property
    def tables(self) -> Plots:
        """All that was read."""
        return Plots.of(self[self.name])

    @property
    def stocks(self) -> pd.DataFrame:
        """The ``plot``, ``year``, ``stock`` and any standard error ``se`` of each measurement."""
        return self.tables.stocks

    @property
    def drivers(self) -> pd.DataFrame:
        """Each plot's months: °C, mm of ``rain`` and ``pet``, and carbon in the stocks' unit."""
        months = self.tables.drivers.rename(columns={"evaporation": "pet"})
        return months.assign(**months.filter(["input", "manure"]) / self.tables.tonnes)

    @property
    def plots(self) -> pd.DataFrame:
        """Each plot's site, treatment and soil, its stocks, and its yearly input and manure."""
        tables, stocks = self.tables, self.stocks.groupby("plot")["year"]
        added = self.drivers.filter(["plot", "input", "manure"]).groupby("plot").mean()
        table = tables.table.filter(["site", "treatment", "clay", "depth"])
        table = table.assign(stocks=stocks.size(), first=stocks.min(), last=stocks.max())
        return table.join(12 * added)

    def plot(self, axes: Any = None) -> Any:
        """Draw each plot's stocks, on `axes` for each site or on a figure."""
        plots = self.tables.table
        sites = plots["site"].unique()[:_MOST_SITES]
        size = 10, 0.6 + 3 * len(sites)
        axes = panels(axes, len(sites), 1, size)[:, 0]
        for ax, site in zip(axes, sites, strict=True):
            treatments = plots["treatment"][plots["site"] == site]
            codes, names = pd.factorize(treatments)
            for plot, code, repeated in zip(
                treatments.index, codes, treatments.duplicated(), strict=True
            ):
                rows = self.stocks[self.stocks["plot"] == plot]
                style = line_style(code) | {"marker": "os^"[code // len(SERIES) % 3]}
                [line] = ax.plot(rows["year"], rows["stock"], markersize=4, linewidth=1, **style)
                line.set_label("" if repeated else f"\u200b{names[code]}")
            if 1 < len(names) <= _MOST_NAMED:
                place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
                make_legible(ax.legend(frameon=False, fontsize="small", **place))
            title = self._title if len(sites) == 1 else f"{self._title}: {site}"
            ax.set_title(title, loc="left", fontsize="medium", parse_math=False)
            ax.set_ylabel(f"Stock ({self.tables.unit})", parse_math=False)
        axes[-1].set_xlabel("Year")
        return axes

    def __repr__(self) -> str:
        plots, years = self.tables.table, self.stocks["year"]
        treatments = len(plots.drop_duplicates(["site", "treatment"]))
        heading = (
            f"{self._title}: {counted(len(years), 'stock')} in {self.tables.unit}, of "
            f"{counted(len(plots), 'plot')} under {counted(treatments, 'treatment')} at "
            f"{counted(plots['site'].nunique(), 'site')}, from the year {np.floor(years.min()):g} "
            f"to {np.floor(years.max()):g}"
        )
        shown = self.plots.round(2).assign(**(self.plots[["first", "last"]] // 1))
        idle = {"site": plots["site"] == self.name, "treatment": plots["treatment"] == plots.index}
        shown = shown.drop(columns=[name for name, repeats in idle.items() if repeats.all()])
        table = shown.to_string(float_format="{:g}".format, max_rows=30, na_rep="?")
        return "\n".join([heading, table, *(f"- {note}" for note in self.notes)])
