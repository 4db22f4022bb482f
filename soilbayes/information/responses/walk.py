"""A sampler for Enting's directed random walk, which moves whole steps.

A walk may step down once at each time, and at most `slots` times in all. Each slot is idle or
holds one step, and is redrawn in turn from its exact conditional over every time and idleness.
Nothing is rejected, so a walk that has reached its floor moves as freely as any other.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

CHAINS = 16
_SHIFT = 3


class Problem(NamedTuple):
    """Observations that are linear in the steps, and in some positive factors with normal priors.

    Each residual, in units of its error, is ``observed - factors @ (whole - sum of drops)``.

    Attributes:
        observed: The observations, each divided by its sd.
        whole: What each factor adds to them if the walk never steps.
        drops: What a step at each time takes from that.
        factor_means: The factors' prior means.
        factor_sds: Their prior sds, which may be zero.
        probability: The prior probability of a step at any one time.
        slots: The most steps that a walk may take.
    """

    observed: Float[np.ndarray, " observation"]
    whole: Float[np.ndarray, "factor observation"]
    drops: Float[np.ndarray, "factor time observation"]
    factor_means: Float[np.ndarray, " factor"]
    factor_sds: Float[np.ndarray, " factor"]
    probability: float
    slots: int


@dataclass
class Walks:
    """The chains' state: each slot's step time (the last time means idle), and the factors."""

    problem: Problem
    rng: np.random.Generator
    times: Int[np.ndarray, "chain slot"]
    factors: Float[np.ndarray, "chain factor"]

    @classmethod
    def from_prior(cls, problem: Problem, rng: np.random.Generator) -> "Walks":
        """Start each chain at an independent draw from near the prior."""
        idle = problem.drops.shape[1]
        times = np.argsort(rng.random((CHAINS, idle)), axis=1)[:, : problem.slots]
        taken = np.arange(problem.slots) < rng.binomial(idle, problem.probability, (CHAINS, 1))
        factors = rng.normal(problem.factor_means, problem.factor_sds, (CHAINS, len(problem.whole)))
        padded = problem._replace(drops=np.pad(problem.drops, [(0, 0), (0, 1), (0, 0)]))
        return cls(padded, rng, np.where(taken, times, idle), np.abs(factors))

    def sweep(self) -> None:
        """Redraw every slot, then shift steps in pairs, then redraw the factors."""
        problem, chains = self.problem, np.arange(CHAINS)
        drops = np.tensordot(self.factors, problem.drops, 1)
        idle = drops.shape[1] - 1
        squares = np.einsum("cto,cto->ct", drops, drops)
        residuals = self.residuals()
        free = np.ones(squares.shape, bool)
        free[chains[:, None], self.times] = False
        log_odds = np.log(problem.probability / (1 - problem.probability)) - squares / 2
        for slot, uniform in enumerate(self.rng.random((problem.slots, CHAINS))):
            residuals -= drops[chains, self.times[:, slot]]
            free[chains, self.times[:, slot]] = True
            self.times[:, slot] = idle
            log_p = np.where(free, log_odds - (drops @ residuals[..., None])[..., 0], -np.inf)
            # The same walk can fill its slots in more ways, the more of them it uses.
            log_p[:, idle] = np.log((self.times == idle).sum(axis=1))
            mass = np.exp((log_p - log_p.max(axis=1, keepdims=True)).clip(-50)) * (log_p > -np.inf)
            mass = mass.cumsum(axis=1)
            self.times[:, slot] = (mass <= (uniform * mass[:, -1])[:, None]).sum(axis=1)
            residuals += drops[chains, self.times[:, slot]]
            free[chains, self.times[:, slot]] = False
        if problem.slots > 1:
            self._shift_pairs(drops, residuals, free)
        if problem.factor_sds.any():
            self._redraw_factors()

    def _shift_pairs(self, drops: np.ndarray, residuals: np.ndarray, free: np.ndarray) -> None:
        """Move one step earlier and another later by Metropolis, as sharp data allow only that."""
        chains = np.arange(CHAINS)[:, None]
        idle, slots = drops.shape[1] - 1, self.problem.slots
        pairs = np.argsort(self.rng.random((slots // 2, CHAINS, slots)), axis=-1)[..., :2]
        shifts = self.rng.integers(1, _SHIFT + 1, pairs.shape) * [1, -1]
        thresholds = self.rng.exponential(size=pairs.shape[:2])
        for pair, shift, threshold in zip(pairs, shifts, thresholds, strict=True):
            old = self.times[chains, pair]
            new = (old + shift).clip(0, idle)
            allowed = (new == old + shift) & (old < idle) & (new < idle) & free[chains, new]
            moved = residuals + (drops[chains, new] - drops[chains, old]).sum(axis=1)
            likely = (moved**2 - residuals**2).sum(axis=1) / 2 < threshold
            taken = np.flatnonzero(allowed.all(axis=1) & (new[:, 0] != new[:, 1]) & likely)
            residuals[taken] = moved[taken]
            self.times[taken[:, None], pair[taken]] = new[taken]
            free[taken[:, None], old[taken]], free[taken[:, None], new[taken]] = True, False

    def _redraw_factors(self) -> None:
        """Draw the factors from their normal conditional, keeping the old if any is negative."""
        problem, parts = self.problem, self._parts()
        slopes = parts * problem.factor_sds[:, None]
        precision = np.eye(len(problem.whole)) + slopes @ np.swapaxes(slopes, 1, 2)
        pull = slopes @ (problem.observed - problem.factor_means @ parts)[..., None]
        pull += np.linalg.cholesky(precision) @ self.rng.standard_normal(pull.shape)
        scores = np.linalg.solve(precision, pull)[..., 0]
        drawn = problem.factor_means + problem.factor_sds * scores
        self.factors = np.where((drawn > 0).all(axis=1, keepdims=True), drawn, self.factors)

    def residuals(self) -> Float[np.ndarray, "chain observation"]:
        """Return each chain's residuals, in units of each observation's error."""
        return self.problem.observed - np.einsum("cf,cfo->co", self.factors, self._parts())

    def _parts(self) -> Float[np.ndarray, "chain factor observation"]:
        """Return what each factor multiplies in the prediction, under each chain's steps."""
        return self.problem.whole - np.swapaxes(self.problem.drops[:, self.times].sum(axis=2), 0, 1)
