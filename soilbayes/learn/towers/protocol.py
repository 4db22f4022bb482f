"""Train on four years, choose on the fifth, and test on the sixth."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from soilbayes.data.tower import FLUXES, INPUTS, read_tower
from soilbayes.diagnostics.scores import point_scores
from soilbayes.exceptions import InputError, check_distinct, unknown
from soilbayes.learn.estimators.catalogue import BUILDERS
from soilbayes.learn.estimators.svm import SVMRegressor
from soilbayes.learn.learners import Learner, learner
from soilbayes.learn.towers.filling import fill_gpp
from soilbayes.learn.training import check_seed_and_cores
from soilbayes.learn.validation import listed
from soilbayes.progress import Progress
from soilbayes.runtime.threads import available_cores, in_parallel

TOWER_MODELS = tuple(BUILDERS)
PERIODS = ("training", "validation", "test")
_RANKED = {"squared_correlation": False, "agreement": False, "rmse": True, "mae": True}
_YEARS, _FEWEST_DAYS = 6, 60


@dataclass(frozen=True, eq=False, repr=False)
class TowerStudy:
    """The models, predictions and scores of one tower's daily fluxes, from `tower_study`.

    Attributes:
        title: The tower and its years.
        days: The tower's whole daily record.
        scores: The scores, by flux, model and period.
        predictions: By flux, each day's ``period``, ``observed`` value and every model's.
        estimators: The fitted regressors, by flux and model.
    """

    title: str
    days: pd.DataFrame
    scores: pd.DataFrame
    predictions: dict[str, pd.DataFrame]
    estimators: dict[tuple[str, str], Any]

    def ranking(self, period: str = "validation") -> pd.DataFrame:
        """Rank the models for each flux by their summed ranks in r², agreement, RMSE and MAE."""
        if period not in PERIODS:
            raise unknown("period", period, PERIODS)
        scores = self.scores.xs(period, level="period")
        by_flux = scores.groupby("flux", sort=False)
        rank_sums = sum(
            by_flux[name].rank(ascending=up, na_option="bottom") for name, up in _RANKED.items()
        )
        ordered = scores.assign(sums=rank_sums).sort_values(["sums", "rmse"])
        order = ordered.groupby("flux").cumcount() + 1
        return order.reindex(scores.index).unstack("flux", sort=False)

    @property
    def chosen(self) -> dict[str, str]:
        """For each flux, the model that ranks first in the validation year."""
        return self.ranking().idxmin().to_dict()

    def table(self) -> pd.DataFrame:
        """Return the scores of each family's best model in the validation year.

        The layout is that of Tables 3 to 5 of Dou and Yang (2018).
        """
        ranks = self.ranking()
        family = ranks.index.str.rstrip("0123456789")
        winners = ranks.groupby(family, sort=False).idxmin()
        best = [(flux, model) for flux in winners for model in winners[flux]]
        columns = pd.MultiIndex.from_product([PERIODS, _RANKED])
        return self.scores.unstack("period").swaplevel(axis=1).loc[best, columns]

    def fill_gpp(self) -> pd.DataFrame:
        """Return the whole record's GPP, with gaps filled by the chosen model. See `fill_gpp`."""
        if "GPP" not in self.predictions:
            raise InputError("This study has no GPP; run it with that flux.")
        model = self.estimators["GPP", self.chosen["GPP"]]
        # Another search, of the whole record, would take longer than the study did.
        return fill_gpp(self.days, model.tuned() if isinstance(model, SVMRegressor) else model)

    def __repr__(self) -> str:
        return f"{self._heading}\n{self.table()['test'].to_string(float_format='{:.3f}'.format)}"

    def _repr_html_(self) -> str:
        table = self.table()["test"].to_html(float_format="{:.3f}".format)
        return f"<p>{escape(self._heading)}</p>{table}"

    @property
    def _heading(self) -> str:
        chosen = ", ".join(f"{model} for {flux}" for flux, model in self.chosen.items())
        return f"{self.title}. The validation year chose {chosen}. Scores of the test year:"


def tower_study(
    source: Any,
    models: Any = TOWER_MODELS,
    *,
    years: tuple[int, int] | None = None,
    fluxes: str | Sequence[str] | None = None,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
    **reading: Any,
) -> TowerStudy:
    """Predict a tower's daily fluxes from air and soil temperature, net radiation and humidity.

    Args:
        source: A FLUXNET file, or a table.
        models: The paper's names, such as ``"ANN1"``; other learners' names; or regressors.
        years: The first and the last. The last tests, the one before validates, and the others
            train. By default, the six in a row with the most complete days.
        fluxes: Any of ``GPP``, ``RECO`` and ``NEE``. By default, all that the tower has.
        seed: The random seed.
        cores: How many cores to use. By default, all.
        progress: Whether to show progress.
        reading: Options for `read_tower`.
    """
    check_seed_and_cores(seed, cores)
    chosen = [learner(name) for name in listed(models)]
    days = read_tower(source, **reading)
    names = [candidate.name for candidate in chosen]
    check_distinct("model", names)
    if not chosen or any(candidate.probes for candidate in chosen):
        raise InputError("Give one or more models, other than the soil benchmarks q10 and gam.")
    present = [name for name in FLUXES if name in days]
    fluxes = list(dict.fromkeys(name.upper() for name in listed(fluxes or present)))
    for name in set(fluxes or [""]) - set(present):
        raise unknown("flux", name, present)
    span = np.ravel(_most_complete_years(days[[*INPUTS, *fluxes]]) if years is None else years)
    if span.dtype.kind != "i" or np.ptp(span) < 2:
        raise InputError(
            f"years is {years!r}; give the first and last of three or more, as (2004, 2009)."
        )
    first, last = span.min(), span.max()
    tables = {flux: _by_period(days, flux, first, last) for flux in fluxes}

    def run(candidate: Learner, stop: Any) -> dict[tuple[str, str], Any]:
        found = {}
        for flux in (flux for flux in tables if not stop.is_set()):
            found[flux, candidate.name] = _fitted(candidate, tables[flux], seed)
            bar.advance()
        return found

    with closing(Progress(progress)) as bar, threadpool_limits(1):
        bar.stage("Training", len(chosen) * len(tables))
        found = in_parallel(run, chosen, cores or available_cores())
    estimators = {key: model for part in found for key, model in part.items()}
    predictions, scores = {}, {}
    for flux, rows in tables.items():
        by_model = {name: estimators[flux, name].predict(rows[list(INPUTS)]) for name in names}
        predictions[flux] = rows[["period", "observed"]].assign(**by_model)
        for name in names:
            for period, part in predictions[flux].groupby("period", sort=False):
                scores[flux, name, period] = point_scores(part["observed"], part[name])
    index = pd.MultiIndex.from_tuples(scores, names=["flux", "model", "period"])
    tower = "Tower"
    if isinstance(source, str | Path):
        tower = Path(source).name.removeprefix("FLX_").split("_FLUXNET")[0]
    title = f"{tower}, {max(first, days.index.year[0])}-{last}"
    return TowerStudy(title, days, pd.DataFrame(scores.values(), index), predictions, estimators)


def _most_complete_years(days: pd.DataFrame) -> tuple[int, int]:
    """Return the first and last of the six years in a row with the most complete days."""
    complete = days.notna().all(axis=1).groupby(days.index.year).sum()
    if len(complete) < _YEARS:
        raise InputError(
            f"The tower has {len(complete)} years, and the protocol takes {_YEARS}; name three or "
            "more with --years (years=)."
        )
    last = int(complete.rolling(_YEARS).sum().idxmax())
    return last - _YEARS + 1, last


def _by_period(days: pd.DataFrame, flux: str, first: int, last: int) -> pd.DataFrame:
    """Return a flux's complete days, each labelled as training, validation or test."""
    within = (days.index.year >= first) & (days.index.year <= last)
    rows = days.loc[within, [*INPUTS, flux]].dropna().rename(columns={flux: "observed"})
    rows["period"] = [PERIODS[max(year - last + 2, 0)] for year in rows.index.year]
    for period in PERIODS:
        if (count := (rows["period"] == period).sum()) < _FEWEST_DAYS:
            raise InputError(
                f"In {first}-{last}, {flux} has {count} complete days for {period} and needs "
                f"{_FEWEST_DAYS}; choose other years, or a lower quality."
            )
    return rows


def _fitted(candidate: Learner, rows: pd.DataFrame, seed: int) -> Any:
    """Fit a learner to the training years, stopping on the validation year if it can."""
    model = candidate.seeded(seed)
    training, validation = (rows[rows["period"] == period] for period in PERIODS[:2])
    stopping = {}
    if has_fit_parameter(model, "X_val"):
        stopping = {"X_val": validation[list(INPUTS)], "y_val": validation["observed"]}
    return model.fit(training[list(INPUTS)], training["observed"], **stopping)
