"""Predict the stocks of a trial, with the errors that its other readings reveal."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float, Int

from soilbayes.bayes.prediction import BAND, Predictor
from soilbayes.data.meaning.labels import is_control
from soilbayes.data.stocks.plots import Plots, month_of
from soilbayes.diagnostics.scores import log_sum_exp, pointwise
from soilbayes.errors.lasting import SAMPLING

#: The probability of the intervals by which a validation is judged (Verra's VMD0053).
VALIDATED = 0.9


class StockPredictor(Predictor):
    """Draws of the parameters, and the likelihood of a trial to run them through."""

    def forecast(
        self,
        split: pd.Timestamp,
        level: float = BAND,
        one_step: bool = False,
        positive: bool = False,
        advance: Callable[[int], Any] = lambda _: None,
    ) -> pd.DataFrame:
        """The table of `Predictor.forecast`, with more for a validation.

        A fitted reading is predicted from its plot's first stock alone. One that was left out is
        also given the fitted readings of its site. ``lower_90`` and ``upper_90`` bound a 90 % band,
        and ``difference_...`` compare a reading with its ``reference`` plot's of the same date.
        """
        if one_step:
            return super().forecast(split, level, one_step, positive, advance)
        about, members = self.readings(split), self.members
        observed, learnt = (
            about["observed"].to_numpy(),
            (about["period"] == "calibration").to_numpy(),
        )
        alone = self.simulated(members).astype(float)
        if not np.isfinite(alone).all():
            return super().forecast(split, level, False, positive, advance)
        means, sds, total = self._given(alone, observed, learnt, members)
        advance(len(members))
        logs = scipy.stats.norm.logpdf(observed, means, sds)
        table = pointwise(total.clip(0), observed, level).assign(
            mean=means.mean(axis=0), log_density=log_sum_exp(logs, axis=0) - np.log(len(members))
        )
        of_alone = pointwise(alone, observed, level)
        of_alone = of_alone.assign(log_density=of_alone["log_kernel"]).add_prefix("parameter_")
        inner = pointwise(total.clip(0), observed, VALIDATED)[["lower", "upper"]].add_suffix("_90")
        return pd.concat([about, table, of_alone, inner, self._differences(total, means)], axis=1)

    def readings(self, split: pd.Timestamp) -> pd.DataFrame:
        """Each reading's ``plot`` and ``year`` too."""
        return super().readings(split).join(self.site.observations[["plot", "year"]])

    def covariances(
        self, simulated: Float[np.ndarray, "member reading"], picks: Int[np.ndarray, " member"]
    ) -> Iterator[tuple[int, Int[np.ndarray, " own"], Float[np.ndarray, "own own"]]]:
        """For each member and site: the member, the site's readings, and their covariance."""
        places, every = self.likelihood.streams[0].spacing, np.ones(simulated.shape[1])
        counts = places.marked(every).sum(axis=1).astype(int)
        for member, (pick, centre) in enumerate(zip(picks, simulated, strict=True)):
            values = {**self.fixed, **{name: draws[pick] for name, draws in self.draws.items()}}
            sd = values["sigma0"] + values[SAMPLING] * centre
            blocks = places.covariance(centre, sd, values, every)
            for rows, count, block in zip(places.rows, counts, blocks, strict=True):
                yield member, rows[:count], block[:count, :count]

    def _given(
        self,
        alone: Float[np.ndarray, "member reading"],
        observed: Float[np.ndarray, " reading"],
        learnt: Bool[np.ndarray, " reading"],
        members: Int[np.ndarray, " member"],
    ) -> Float[np.ndarray, "3 member reading"]:
        """Each member's mean and sd of each reading, and a joint draw of them."""
        shocks = np.random.default_rng([self.seed, 7]).standard_normal(alone.shape)
        found = np.empty((3, *alone.shape))
        for member, rows, covariance in self.covariances(alone, members):
            order = np.argsort(~learnt[rows], kind="stable")
            rows, known = rows[order], learnt[rows].sum()
            root, mean = np.linalg.cholesky(covariance[np.ix_(order, order)]), alone[member, rows]
            if 0 < known < len(rows):
                misses = (observed[rows] - mean)[:known]
                white = scipy.linalg.solve_triangular(root[:known, :known], misses, lower=True)
                mean[known:] += root[known:, :known] @ white
                root[known:, :known] = 0
            drawn = mean + root @ shocks[member, rows]
            found[:, member, rows] = mean, np.linalg.norm(root, axis=1), drawn
        return found

    def _differences(self, total: np.ndarray, means: np.ndarray) -> pd.DataFrame:
        """Compare each plot's change since its start with that of its reference plot."""
        plots = Plots.of(self.site)
        rows, reference = plots.readings, references(plots)
        months, against = month_of(rows["year"]), rows["plot"].map(reference)
        dates = pd.MultiIndex.from_arrays([rows["plot"], months])
        other = dates.get_indexer(pd.MultiIndex.from_arrays([against, months]))
        first = rows["plot"].map(plots.table["stock"]).to_numpy()

        def difference(stocks: np.ndarray) -> np.ndarray:
            return (stocks - first) - (stocks - first)[..., other]

        observed = difference(rows["stock"].to_numpy())
        table = pointwise(difference(total), observed, VALIDATED)[["lower", "upper"]]
        table = table.assign(observed=observed, mean=difference(means.mean(axis=0)))
        table = table.add_prefix("difference_").assign(reference=against)
        return table.mask(pd.Series(other < 0), axis=0)


def references(plots: Plots) -> pd.Series:
    """For each plot, the baseline among those that began with it: NaN for the baseline's own.

    That is a control, or else the one that got the least carbon, or else the first.
    """
    count = plots.n_months.min()
    added = sum(plots.by_month(name, count, 0.0).sum(axis=1) for name in ("input", "manure"))
    table = plots.table[["site", "treatment"]].assign(
        began=plots.first_months, treated=~plots.table["treatment"].map(is_control), added=added
    )
    ordered = table.reset_index().sort_values(["treated", "added"], kind="stable")
    first = ordered.groupby(["site", "began"])[["plot", "treatment"]].transform("first")
    found = first["plot"].where(first["treatment"] != ordered["treatment"])
    return found.set_axis(ordered["plot"]).reindex(table.index)
