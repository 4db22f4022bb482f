"""Learners, schemes and groupings under protocols of validation."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid
from threadpoolctl import threadpool_limits

from soilbayes.exceptions import InputError, check_distinct, unknown
from soilbayes.learn.features import layer_of
from soilbayes.learn.learners import LEARNERS, Learner, learner
from soilbayes.learn.samples import Data, Samples, samples
from soilbayes.learn.splits import GROUPINGS, Mask, outer_folds
from soilbayes.learn.training import check_seed_and_cores, fitted
from soilbayes.progress import Progress

CASE = ["learner", "scheme", "grouping", "protocol"]
_SUMS = ["n", "observed", "squared", "squared_error", "absolute_error"]


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """The cross-validated predictions and scores of learners, from `benchmark`.

    Attributes:
        title: The names of the sites.
        predictions: Each left-out row's ``predicted`` value, in every case and repeat.
        sums: What the scores are made of, for the left-out and for the training rows.
    """

    title: str
    predictions: pd.DataFrame
    sums: pd.DataFrame

    def scores(self, by: str | Sequence[str] = "component") -> pd.DataFrame:
        """Return R², RMSE and MAE, pooled over the folds and averaged over any repeats.

        ``r2`` is ``1 - sum (observed - predicted)^2 / sum (observed - mean)^2``, and ``gap`` is
        ``train_r2 - r2``. Rows are the cases, for each ``component``, ``site``, both or neither.
        """
        keys = [*CASE, *listed(by)]
        for key in set(keys) - {*CASE, "site", "component"}:
            raise unknown("column to score by", key, ["site", "component"])
        totals = self.sums.groupby(["tested", *keys, "repeat"], sort=False)[_SUMS].sum()
        total_squares = totals["squared"] - totals["observed"] ** 2 / totals["n"]
        r2 = 1 - totals["squared_error"] / total_squares
        test = totals.loc[True]
        table = pd.DataFrame({
            "r2": r2.loc[True],
            "rmse": np.sqrt(test["squared_error"] / test["n"]),
            "mae": test["absolute_error"] / test["n"],
        }).assign(train_r2=r2.loc[False])  # fmt: skip
        return table.assign(gap=table["train_r2"] - table["r2"]).groupby(keys, sort=False).mean()

    def __repr__(self) -> str:
        return f"{self.title}\n{self.scores().to_string(float_format='{:.3f}'.format)}"

    def _repr_html_(self) -> str:
        return self.scores().rename_axis(columns=self.title).to_html(float_format="{:.3f}".format)


def benchmark(
    data: Data,
    learners: Any = LEARNERS,
    *,
    protocols: str | Sequence[str] = "months",
    schemes: str | Sequence[str] = "II",
    groupings: str | Sequence[str] = "D",
    tune: bool = True,
    select: bool = True,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
) -> Benchmark:
    """Validate every combination. Selection, scaling and tuning are redone inside each fold.

    Args:
        data: As for `samples`.
        learners: Names, or scikit-learn regressors.
        protocols: ``"months"`` leaves out one at a time; ``"forward"`` the last third; and
            ``"random"`` a fifth of each month, five times. That last one flatters.
        schemes: ``"I"`` has the temporal features, and ``"II"`` has not.
        groupings: One model for all (``"A"``), or one for each component (``"B"``), for each
            site (``"C"``), or for each of both (``"D"``).
        tune: Whether to search each learner's grid, which takes about twenty times as long.
        select: Whether to choose features by variance, correlation and VIF.
        seed: The random seed.
        cores: How many cores to use. By default, all.
        progress: Whether to show progress.
    """
    check_seed_and_cores(seed, cores)
    data = samples(data)
    chosen = [learner(name) for name in listed(learners)]
    check_distinct("learner", [candidate.name for candidate in chosen])
    for name in set(listed(groupings)) - GROUPINGS.keys():
        raise unknown("grouping", name, GROUPINGS)
    folds = {name: list(outer_folds(data.rows, name, seed)) for name in listed(protocols)}
    narrowed = {name: data.scheme(name) for name in listed(schemes)}
    cases = list(product(chosen, narrowed, listed(groupings), folds))
    if not cases:
        raise InputError("There is nothing to validate; give a learner, a scheme and a protocol.")
    how: dict[str, Any] = {"tune": tune, "select": select, "seed": seed, "cores": cores}
    predictions, sums = [], []
    with closing(Progress(progress)) as bar, threadpool_limits(1, "blas"):
        bar.stage("Validating", sum(len(folds[case[-1]]) for case in cases))
        for candidate, scheme, grouping, protocol in cases:
            bar.say(f"{candidate.name}, {protocol}")
            case = dict(zip(CASE, (candidate.name, scheme, grouping, protocol), strict=True))
            how["blocked"] = protocol != "random"
            for repeat, left_out in folds[protocol]:
                rows = pd.concat(_fold(narrowed[scheme], candidate, grouping, left_out, **how))
                predictions.append(rows[rows["tested"]].assign(**case, repeat=repeat))
                sums.append(_sums(rows).assign(**case, repeat=repeat))
                bar.advance()
    return Benchmark(data.title, pd.concat(predictions).drop(columns="tested"), pd.concat(sums))


def ablation(data: Data, name: Any = "catboost", **options: Any) -> pd.DataFrame:
    """Return a learner's scores without each layer of probes, and their change from using all.

    `options` are those of `benchmark`. By default, the learner is not tuned.
    """
    data = samples(data)
    layers = sorted({*map(layer_of, data.probes)})
    if len(layers) < 2:
        raise InputError("The site has probes at one depth only, so there is none to leave out.")
    options.setdefault("tune", False)
    cases = {"nothing": data}
    for layer in layers:
        gone = [probe for probe in data.probes if layer_of(probe) == layer]
        label = ", ".join(f"{probe} ({data.probes[probe]})" for probe in gone)
        cases[label] = data.without_layer(layer)
    columns = ["r2", "rmse", "mae"]
    scores = {k: benchmark(rest, name, **options).scores()[columns] for k, rest in cases.items()}
    tables = {k: s.join((s - scores["nothing"]).add_suffix("_change")) for k, s in scores.items()}
    return pd.concat(tables, names=["without"])


def listed(given: Any) -> list[Any]:
    """Return a list from one item, a list or tuple, or a string of comma-separated names."""
    if isinstance(given, str):
        return [name.strip() for name in given.split(",") if name.strip()]
    return list(given) if type(given) in (list, tuple) else [given]


def _fold(
    data: Samples, candidate: Learner, grouping: str, left_out: Mask, *, tune: bool, **how: Any
) -> Iterator[pd.DataFrame]:
    """Train a model for each group with rows left out, and yield its rows with predictions."""
    grid = list(ParameterGrid(dict(candidate.grid))) if tune and candidate.grid else []
    group = data.rows.groupby(GROUPINGS[grouping] or np.zeros(len(data))).ngroup().to_numpy()
    for number in np.unique(group[left_out]):
        inside = group == number
        subset = data.take(inside)
        trained = fitted(subset.take(~left_out[inside]), candidate, grid, **how)
        yield subset.rows.assign(predicted=trained.mean(subset), tested=left_out[inside])


def _sums(rows: pd.DataFrame) -> pd.DataFrame:
    """Sum the terms of the scores, by site and component, for left-out and training rows."""
    error = rows["predicted"] - rows["observed"]
    terms = rows.assign(
        n=1, squared=rows["observed"] ** 2, squared_error=error**2, absolute_error=error.abs()
    )
    return terms.groupby(["tested", "site", "component"], sort=False)[_SUMS].sum().reset_index()
