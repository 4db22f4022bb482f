"""The parameters of treatments, from the posterior of the plots that were read.

Each plot's departure from its treatment's efflux is turned into a departure of the parameters, by
one Gauss-Newton step from the best draw. Their spread then widens the posterior, wherever it is
more than the errors of the readings explain.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from soilbayes.answers.replication import Design
from soilbayes.bayes.axes import EFFLUX, scalar_label
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.shared_misfit import SHARE
from soilbayes.data.site import Site

Points = Float[np.ndarray, "draw free"]

#: The step of the finite differences, on the unconstrained coordinates.
_NUDGE = 0.02


class _Linearised(NamedTuple):
    """One treatment's readings at the best draw, all in units of their weighted errors.

    Attributes:
        times: When each was made.
        coordinates: Of each parameter that varies; -1 where the treatment has it fixed.
        slopes: Of the model, along each of those.
        errors: The readings less the model.
        plots: Each plot's readings less the treatment's.
    """

    times: pd.Index
    coordinates: Int[np.ndarray, " varying"]
    slopes: Float[np.ndarray, "reading varying"]
    errors: Float[np.ndarray, " reading"]
    plots: Float[np.ndarray, "reading plot"]


class TreatmentParameters:
    """Draws of an experiment's parameters that hold the variation between plots.

    Args:
        problem: The experiment's problem.
        points: Its posterior, on the unconstrained coordinates.
        best: The index of the draw of highest density.
        seed: The random seed.

    Attributes:
        names: The parameters that differ between treatments, or all if there is only one.
    """

    def __init__(self, problem: Problem, points: Points, best: int, seed: int) -> None:
        self._problem, self._points, self._best, self._seed = problem, points, points[best], seed
        self._design = Design.of(list(problem.sites.values()))
        self.names = [
            variable.name
            for variable in problem.priors.variables
            if variable.name in problem.model.defaults
            and (variable.coords or len(problem.sites) == 1)
        ]

    def overall(self) -> Points:
        """The posterior's points, each moved by its treatments' errors of sampling."""
        lines = self._treatments
        own = np.array([self._points[:, line.coordinates] for line in lines])
        # What the treatments' draws do not share is due to the errors of the plots' readings.
        apart = (own - own.mean(axis=0)).var(axis=1) * len(own) / max(len(own) - 1, 1)
        every = [np.ones(len(line.times), bool) for line in lines]
        return self._with_plots(self._points, every, apart)

    def during(self, period: pd.DatetimeIndex, grid: pd.DatetimeIndex) -> Points:
        """Likewise, with the differences learnt from the readings at some steps of a `grid`.

        That is the normal posterior of the linearised model, with priors of the usual width around
        the overall estimates.
        """
        shared, lines = self._problem.density.shared, self._treatments
        assert shared is not None
        common = shared.mean(shared.by_round([line.errors for line in lines]))
        rng, points = np.random.default_rng([self._seed, 7]), self._points.copy()
        chosen = [grid[grid.get_indexer(line.times, "nearest")].isin(period) for line in lines]
        variances = []
        for line, rows, read in zip(lines, chosen, shared.read, strict=True):
            covariance, departures = self._covariance(line, rows), line.errors - common[read > 0]
            centre = self._points[:, line.coordinates].mean(axis=0)
            centre += covariance @ line.slopes[rows].T @ departures[rows]
            drawn = rng.multivariate_normal(centre, covariance, len(points))
            points[:, line.coordinates[line.coordinates >= 0]] = drawn[:, line.coordinates >= 0]
            variances.append(np.diag(covariance))
        return self._with_plots(points, chosen, np.array(variances))

    def _with_plots(
        self,
        points: Points,
        chosen: list[Bool[np.ndarray, " reading"]],
        counted: Float[np.ndarray, "treatment varying"],
    ) -> Points:
        plots = np.vstack(
            [
                line.plots[rows].T @ line.slopes[rows] @ self._covariance(line, rows)
                for line, rows in zip(self._treatments, chosen, strict=True)
            ]
        )
        moved, sites = points.copy(), self._problem.sites.values()
        for site, line, known in zip(sites, self._treatments, counted, strict=True):
            most, free = self._prior_sd[line.coordinates], line.coordinates >= 0
            errors = self._design.errors(
                site.treatment, plots, len(points), self._seed, most, known
            )
            moved[:, line.coordinates[free]] += errors[:, free]
        return moved

    def _covariance(self, line: _Linearised, rows: np.ndarray) -> np.ndarray:
        prior = np.diag(self._prior_sd[line.coordinates] ** -2)
        return np.linalg.inv(line.slopes[rows].T @ line.slopes[rows] + prior)

    @cached_property
    def _prior_sd(self) -> Float[np.ndarray, " free"]:
        return self._problem.priors.sample(np.random.default_rng(0), 1000).std(axis=0)

    @cached_property
    def _treatments(self) -> list[_Linearised]:
        return [self._linearised(label) for label in self._problem.sites]

    def _departures(self, site: Site) -> Float[np.ndarray, "reading plot"]:
        """Each plot's efflux less the treatment's. A plot that was missed has its usual share.

        Those that were read then stand for it too: with k of n plots, their mean is less sure by
        n / k, and they show only k - 1 of the n - 1 degrees of freedom.
        """
        assert site.replicates is not None
        times = site.observations["time"]
        plots = self._design.efflux[site.treatment].loc[times].to_numpy()
        mean, count = plots.mean(axis=1, keepdims=True), plots.shape[1]
        usual = mean * (plots.sum(axis=0) / mean.sum() - 1)
        unit = "plot" if self._design.replicated else "collar"
        read = site.replicates.groupby("time")[unit].nunique()[times].to_numpy()[:, None]
        widening = np.sqrt(count / read * (count - 1) / np.maximum(read - 1, 1))
        return np.asarray(usual + widening * (plots - mean - usual))

    def _linearised(self, label: str) -> _Linearised:
        problem, site = self._problem, self._problem.sites[label]
        priors, shared = problem.priors, problem.density.shared
        coordinates = pd.Index(priors.names).get_indexer(
            pd.Index([scalar_label(name, label) for name in self.names])
        )
        nudges = _NUDGE * (np.append(-1, coordinates)[:, None] == np.arange(len(self._best)))
        predictor = problem.predictor(priors.values(self._best + nudges), label, EFFLUX)
        model, *nudged = predictor.simulated(np.arange(len(nudges))).astype(float)

        values = priors.select(priors.values(self._best), label, EFFLUX)
        weight = predictor.likelihood.streams[0].weight
        if shared is not None:
            read = shared.read[list(problem.sites).index(label)] > 0
            weight = shared.weights[1] / (1 - values[SHARE]) / shared.scarcity[read]
        size = problem.errors.scale.in_efflux(model, values) / np.sqrt(weight)
        rows = site.observations
        observed = rows["efflux"].to_numpy()
        return _Linearised(
            pd.Index(rows["time"]),
            coordinates,
            (np.reshape(nudged, (-1, len(model))) - model).T / _NUDGE / size[:, None],
            (observed - model) / size,
            self._departures(site) / size[:, None],
        )
