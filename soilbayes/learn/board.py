"""Learners and Bayesian fits, on one split and one set of scores."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import pandas as pd
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from soilbayes import models as catalogue
from soilbayes.batch.ranking import Entry, Ranking
from soilbayes.batch.status import CONVERGED, UNCONVERGED
from soilbayes.choices import BOARD_MODELS, HOLDOUT
from soilbayes.data.holdout import calibration_end
from soilbayes.data.site import Site
from soilbayes.diagnostics.scores import score
from soilbayes.exceptions import InputError, check_distinct, labelled_elsewhere, unknown
from soilbayes.fitting.config import Config
from soilbayes.fitting.fit import fit, job_of
from soilbayes.learn.learners import LEARNERS, Learner, learner
from soilbayes.learn.samples import SCHEMES, Samples, samples
from soilbayes.learn.training import Trained, check_seed_and_cores, fitted, train
from soilbayes.learn.validation import listed
from soilbayes.progress import Progress
from soilbayes.results.contents import name_of
from soilbayes.results.fit import Fit
from soilbayes.results.used_data import holds_data_of
from soilbayes.runtime.devices import named_device

_SCORES = ["rmse", "mae", "nsme", "bias", "crps", "coverage", "sharpness"]


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard:
    """Forecasts of one held-out period.

    Attributes:
        site: The record.
        split: The end of what all have seen.
        table: The held-out scores, least RMSE first. An unconverged fit has no scores.
        flattery: Each learner's R² on the calibration period, in random folds and in blocked ones.
        predictions: Each entry's held-out rows, as `Fit.pointwise` has them.
        fits: The Bayesian fits.
        trained: The learners.
        seed: The random seed, which the page's explanation takes too.
        cores: How many cores that may use; None for all.
    """

    site: Site
    split: pd.Timestamp
    table: pd.DataFrame
    flattery: pd.DataFrame
    predictions: dict[str, pd.DataFrame]
    fits: dict[str, Fit]
    trained: dict[str, Trained]
    seed: int = 0
    cores: int | None = None

    @property
    def converged(self) -> bool:
        """Whether every fit converged."""
        return all(done.converged for done in self.fits.values())

    @property
    def title(self) -> str:
        """The site and the period."""
        label = " (simulated data)" * self.site.simulated
        label += ", without moisture," * (not self.site.has_moisture)
        return f"Forecasts of {self.site.name}{label} after {self.split:%Y-%m-%d}"

    @cached_property
    def ranking(self) -> Ranking:
        """The entries compared by their CRPS, as `soilbayes.rank` compares models."""
        rows = self.site.observations
        later = {"time": rows["time"][rows["time"] > self.split].array, "period": "validation"}
        entries = dict.fromkeys(self.table.index, Entry(status=UNCONVERGED))
        for name, forecast in self.predictions.items():
            entries[name] = Entry([{"": forecast.assign(**later)}], start=rows["time"].iloc[0])
        return Ranking(name_of([self.site]), entries)

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.3f}".format, na_rep="")
        return f"{self.title}\n{table}\nBy CRPS: {self.ranking.sentence}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(float_format="{:.3f}".format, na_rep="")
        return (
            f"<h4>{escape(self.title)}</h4>{table}<p>By CRPS: {escape(self.ranking.sentence)}</p>"
        )


def leaderboard(
    site: Site,
    learners: Any = LEARNERS,
    models: Any = BOARD_MODELS,
    *,
    schemes: str | Sequence[str] = SCHEMES,
    holdout: float = HOLDOUT,
    tune: bool = True,
    select: bool = True,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Leaderboard:
    """Train learners and fit soil models on the start of a record, and score them on its end.

    Args:
        site: The record.
        learners: Names, or scikit-learn regressors.
        models: Soil models or their names, or finished fits of this site with the same `holdout`.
        schemes: ``"I"`` has the temporal features, and ``"II"`` has not.
        holdout: The share of the period, at its end, that none may see.
        tune: Whether to search each learner's grid, on blocks of the calibration period.
        select: Whether to choose their features by variance, correlation and VIF.
        seed: The random seed.
        cores: How many cores the learners and the fits use. By default, all.
        progress: Whether to show progress.
        options: For `soilbayes.fit`, such as ``errors``.
    """
    split = calibration_end(site, holdout)
    late = (site.observations["time"] > split).to_numpy()
    if late.sum() < 2:
        raise InputError("Nothing is held out to score; give a larger holdout.")
    check_seed_and_cores(seed, cores)
    soils = [m if isinstance(m, Fit) else catalogue.model(m) for m in listed(models)]
    _check_fits(site, [soil for soil in soils if not isinstance(soil, Fit)], holdout, options)
    for done in (soil for soil in soils if isinstance(soil, Fit)):
        if not holds_data_of(site, done) or done.split != split:
            raise InputError(f"{done.title} has other data or another holdout; fit it again.")
    data, entries = samples(site), _entries(learners, schemes)
    names = [
        f"{m.settings.model}, {m.settings.errors}" if isinstance(m, Fit) else m.name for m in soils
    ]
    check_distinct("entry", [*names, *(name for name, *_ in entries)])
    if not names and not entries:
        raise InputError("There is nothing to compare; give a learner or a model.")

    rows, predictions, flattery, trained = {}, {}, {}, {}
    with closing(Progress(progress)) as shown, threadpool_limits(1, "blas"):
        shown.stage("Training the learners", len(entries))
        for name, candidate, scheme in entries:
            shown.say(name)
            began = time.perf_counter()
            trained[name] = train(
                data.take(~late),
                candidate,
                scheme,
                tune=tune,
                select=select,
                seed=seed,
                cores=cores,
            )
            predictions[name] = (
                trained[name].predict(data.take(late)).drop(columns=["site", "component"])
            )
            rows[name] = _row("learner", predictions[name], time.perf_counter() - began)
            flattery[name] = _flattery(trained[name], candidate, select, seed, cores)
            shown.advance()
    fits = {}
    for name, soil in zip(names, soils, strict=True):
        how = {"holdout": holdout, "seed": seed, "cores": cores, "progress": progress, **options}
        fits[name] = done = soil if isinstance(soil, Fit) else fit(site, soil, **how)
        with labelled_elsewhere():
            held_out = done.pointwise()[late].drop(columns="period")
        rows[name] = _row("hybrid" if done.learned else "process", held_out, done.settings.seconds)
        if done.converged:
            predictions[name] = held_out.assign(time=held_out["time"].dt.tz_localize(None))
        else:
            rows[name] |= dict.fromkeys(_SCORES, float("nan")) | {"status": UNCONVERGED}
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="entry")).sort_values("rmse")
    table = table if "status" not in table else table.fillna({"status": CONVERGED})
    flattered = pd.DataFrame(flattery.values(), pd.Index(flattery, name="entry"))
    return Leaderboard(site, split, table, flattered, predictions, fits, trained, seed, cores)


def _check_fits(
    site: Site, soils: list[catalogue.Model], holdout: float, options: Mapping[str, Any]
) -> None:
    """Refuse a slip in the options of the fits now, and not once the learners have trained."""
    chosen = Config.of(
        holdout=holdout, **{k: v for k, v in options.items() if k not in ("errors", "priors")}
    )
    if options and not soils:
        raise InputError(
            f"The option {next(iter(options))} would have no effect, since no soil model is to be "
            "fitted; leave it out."
        )
    named_device(chosen.device)
    for soil in soils:
        job_of(site, soil, holdout=holdout, **options)


def _entries(learners: Any, schemes: Any) -> list[tuple[str, Learner, str]]:
    for scheme in set(listed(schemes) or [""]) - set(SCHEMES):
        raise unknown("scheme", scheme, SCHEMES)
    entries = []
    for candidate in map(learner, listed(learners)):
        candidate.build()  # A library that is missing is best known at once.
        named = (
            [(candidate.name, "II")]
            if candidate.probes
            else [(f"{candidate.name} {s}", s) for s in listed(schemes)]
        )
        entries += [(name, candidate, scheme) for name, scheme in named]
    return entries


def _row(kind: str, rows: pd.DataFrame, seconds: float) -> dict[str, Any]:
    scores = score(rows) | {"mae": (rows["mean"] - rows["observed"]).abs().mean()}
    return {"kind": kind, **{name: scores[name] for name in _SCORES}, "seconds": round(seconds)}


def _flattery(
    trained: Trained, candidate: Learner, select: bool, seed: int, cores: int | None
) -> dict[str, float]:
    data: Samples = trained.data
    shuffled = fitted(
        data, candidate, [trained.parameters], blocked=False, select=select, seed=seed, cores=cores
    )
    guesses = {"training": trained.mean(data), "random": shuffled.unseen, "blocked": trained.unseen}
    return {name: float(r2_score(data.rows["observed"], guess)) for name, guess in guesses.items()}
