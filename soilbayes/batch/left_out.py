"""Test a model on the sites of a long-term trial that it was fitted without."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from soilbayes.answers.forward import pools_at
from soilbayes.answers.projection import warned
from soilbayes.bayes.kinds.trial import Trials
from soilbayes.data.holdout import calibration_ends
from soilbayes.data.stocks.trial import Trial
from soilbayes.diagnostics.verdict import APPROXIMATE
from soilbayes.exceptions import InputError
from soilbayes.fitting.fit import job_of
from soilbayes.fitting.forecasts import Split, forecasts
from soilbayes.progress import Progress

_DIFFERENCES = [f"difference_{name}" for name in ("observed", "mean", "lower", "upper")]
ALL = "all"


@dataclass(frozen=True, eq=False, repr=False)
class LeftOut:
    """A trial's stocks, each predicted by a fit that did not see it; see `soilbayes.validate`.

    Attributes:
        title: The model, the trial and what was left out.
        rows: What `predict` gives.
        failures: Why some fits have no predictions, by what they left out.
        approximate: Whether any fit is Laplace's approximation.
    """

    title: str
    rows: pd.DataFrame
    failures: dict[str, str]
    approximate: bool

    def predict(self) -> pd.DataFrame:
        """Each stock with its 90 % interval, and what the ``uncalibrated`` model gives.

        ``difference_...`` is its change since the start, less that of its ``reference`` plot.
        """
        return warned(self.rows.copy(), APPROXIMATE * self.approximate)

    def scores(self, of: str = "stocks") -> pd.DataFrame:
        """The bias, the RMSE and the coverage of 90 % intervals, for each part and for ``all``.

        The bias is the prediction less the observation. That of ``all`` is the mean of the parts',
        as in Verra's VMD0053. Beside the RMSE stand that of the uncalibrated model, and that of
        assuming no change. ``pmu`` is the pooled measurement uncertainty, if errors were stated.

        Args:
            of: ``"stocks"``, or the ``"differences"`` of plots from their reference plots.
        """
        if of not in ("stocks", "differences"):
            raise InputError(f"of is {of!r}; give 'stocks' or 'differences'.")
        rows = self.rows
        if of == "differences":
            rows = rows.drop(columns=["observed", "mean", "lower", "upper", "uncalibrated"])
            rows = rows.rename(columns=lambda name: name.removeprefix("difference_"))
            rows = rows.dropna(subset="reference").assign(first=0.0, se=np.sqrt(2) * rows["se"])
        parts = {str(name): _scores(part) for name, part in rows.groupby("left_out", sort=False)}
        table = pd.DataFrame.from_dict(parts | {ALL: _scores(rows)}, orient="index")
        table.loc[ALL, "bias"] = table["bias"].iloc[:-1].mean(skipna=False)
        table = table.drop(columns=["pmu"] * bool(rows["se"].isna().all())).rename_axis("left_out")
        if self.failures:
            table["reason"] = [self.failures.get(name, "") for name in table.index]
        return warned(table, APPROXIMATE * self.approximate)

    def __repr__(self) -> str:
        parts = [self.title]
        headings = {"stocks": "Stocks", "differences": "Differences from a reference plot"}
        for of, heading in headings.items():
            if (table := self.scores(of))["n"].any():
                parts.append(f"{heading}:\n{table.to_string(float_format='{:.3g}'.format)}")
        return "\n\n".join(parts)


def validate_trial(
    trial: Trial, choices: Sequence[Any], by: str | None, options: dict[str, Any]
) -> LeftOut:
    """Fit a trial without each of its parts in turn; see `soilbayes.validate`."""
    job = job_of(trial, *choices, **{**options, "holdout": 0, "progress": False})
    sites, plots, strategy = job.problem.sites, trial.tables, Trials()
    by, ends = by or strategy.left_out(sites), calibration_ends(sites, 0)
    splits = [
        Split(ends, ends, hidden, name) for name, hidden in strategy.folds(sites, None, by).items()
    ]
    known = plots.readings[["plot", "year", "se", "n"]]
    default = pools_at(trial, job.problem.model, None, known)["total"]
    known = known.assign(first=known["plot"].map(plots.table["stock"]), uncalibrated=default)
    parts, failures, approximate = [], {}, False
    with closing(Progress(options.get("progress", True))) as progress:
        progress.stage(f"Leaving out each {by}", len(splits))
        for split, forecast in zip(splits, forecasts(job, splits), strict=True):
            forecast = forecast.by_nuts() if forecast.by_nuts else forecast
            [table] = forecast.tables.values()
            table = table.assign(lower=table["lower_90"], upper=table["upper_90"])
            if forecast.failure:
                failures[split.name] = forecast.failure
                table[["mean", "lower", "upper", *_DIFFERENCES[1:]]] = np.nan
            shown = table[["observed", "mean", "lower", "upper", "reference", *_DIFFERENCES]]
            parts.append(
                known.join(shown).assign(left_out=split.name)[table["period"] == "validation"]
            )
            approximate |= forecast.approximate
            progress.advance()
    rows = pd.concat(parts, ignore_index=True)
    of_reference = pd.MultiIndex.from_arrays([rows["reference"], rows["year"].round(1)])
    change = (rows["uncalibrated"] - rows["first"]).set_axis([rows["plot"], rows["year"].round(1)])
    against = change.groupby(level=[0, 1]).first().reindex(of_reference).to_numpy()
    rows["difference_uncalibrated"] = change.to_numpy() - against
    title = f"{job.problem.model.name} on {trial.name}, without each {by} in turn, in {plots.unit}"
    rows = rows[["left_out", *rows.columns.drop("left_out")]]
    return LeftOut(title + " (simulated data)" * trial.simulated, rows, failures, approximate)


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    observed = rows["observed"]

    def rmse(column: str) -> float:
        return float(np.sqrt(((rows[column] - observed) ** 2).mean(skipna=False)))

    inside = observed.between(rows["lower"], rows["upper"]).where(rows["mean"].notna())
    weights = (rows["n"].fillna(2) - 1).where(rows["se"].notna(), 0)
    return {
        "n": len(rows),
        "bias": (rows["mean"] - observed).mean(skipna=False),
        "rmse": rmse("mean"),
        "uncalibrated_rmse": rmse("uncalibrated"),
        "no_change_rmse": rmse("first"),
        "coverage_90": inside.astype(float).mean(skipna=False),
        "width_90": (rows["upper"] - rows["lower"]).mean(skipna=False),
        "pmu": np.sqrt((weights * rows["se"] ** 2).sum() / (weights.sum() or np.nan)),
    }
