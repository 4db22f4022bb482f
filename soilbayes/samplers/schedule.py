"""Warm chains up together, then sample until they converge or the budget is spent."""

from collections.abc import Sequence
from threading import Event
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from soilbayes.evaluate.convergence import MAX_DIVERGENT, Diagnostics, diagnose
from soilbayes.progress import Progress
from soilbayes.samplers.modes import SAME_HEIGHT, End, whitening
from soilbayes.samplers.nuts import Draws, Nuts, Tuning
from soilbayes.samplers.target import Point, Points, Target, in_parallel
from soilbayes.samplers.transport import Transport, learn_transport

#: Draws per chain and tree depth in each round of warm-up. Early maps do not merit long trees.
_WARM_UP = ((25, 5), (25, 5), (40, 6), (60, 6), (100, 7))
_RETUNE = 40
_BLOCK = 250
_ACCEPTANCES = (0.9, 0.93, 0.96, 0.98)
#: With fewer effective draws per draw than this, a better map is worth starting again for.
_POOR_EFFICIENCY = 0.12
_MEMORY = 4000


class Sampled(NamedTuple):
    """The kept draws, and what all the others cost."""

    draws: Draws
    warm_up: int
    gradients: int
    failed_solves: int


def sample_nuts(
    target: Target,
    ends: Sequence[End],
    rng: np.random.Generator,
    *,
    chains: int,
    max_draws: int,
    cores: int,
    progress: Progress,
) -> Sampled:
    """Sample around the best of the optimiser's `ends`, with `max_draws` a chain after warm-up."""
    progress.stage("Compiling the sampler")
    root = whitening(target, ends[0].point)
    normal = rng.standard_normal((50 * len(root), len(root)))
    laplace = ends[0].point + normal @ root.T, normal @ np.linalg.inv(root)
    transport = learn_transport(*laplace, target.bounds, curved=False)
    group = _Group(
        target, transport, _disperse(target, ends, root, chains, rng), rng, cores, progress
    )

    progress.stage("Warming up", chains * (sum(n for n, _ in _WARM_UP) + _RETUNE))
    acceptances = list(_ACCEPTANCES)
    for n_draws, depth in _WARM_UP:
        group.learn(group.run(n_draws, max_depth=depth, acceptance=acceptances[0]))
    group.run(_RETUNE, acceptance=acceptances[0])

    left, kept, state = max_draws, None, None
    while True:
        block = min(left, _draws_wanted(kept, state))
        progress.stage("Sampling", chains * block, str(state or ""))
        latest = group.run(block)
        kept = latest if kept is None else Draws(*map(np.hstack, zip(kept, latest, strict=True)))
        left -= block
        state = diagnose(target.parameters(kept.points), kept.diverging)
        if state.converged or not left:
            return Sampled(kept, group.n_draws - kept.lp.shape[1], group.gradients, group.failed)

        diverges = state.divergent >= MAX_DIVERGENT
        slow = state.min_ess_bulk < _POOR_EFFICIENCY * kept.lp.size
        if (diverges or slow) and left >= max_draws / 2 and left >= _BLOCK:
            if diverges and len(acceptances) > 1:
                acceptances.pop(0)
            progress.stage("Warming up again", chains * _RETUNE, str(state))
            group.learn(kept)
            group.run(_RETUNE, acceptance=acceptances[0])
            kept = state = None


def _draws_wanted(kept: Draws | None, state: Diagnostics | None) -> int:
    """Draws per chain that the diagnostics so far suggest, but at most as many again."""
    if kept is None or state is None:
        return _BLOCK
    return int(kept.lp.shape[1] * np.clip(state.shortfall - 1, 0.4, 1.0))


def _disperse(
    target: Target,
    ends: Sequence[End],
    root: Float[np.ndarray, "dim dim"],
    chains: int,
    rng: np.random.Generator,
) -> Points:
    """Start each chain off a different optimiser run, and outside the typical set."""
    good = [end for end in ends if end.potential < ends[0].potential + SAME_HEIGHT]
    picks = [good[i] for i in np.linspace(0, len(good) - 1, chains).round().astype(int)]

    def scatter(end: End) -> Point:
        offset = 2 * root @ rng.standard_normal(len(root))
        # Ridges curve, so a straight step may end far off one. A typical draw is dim / 2 down.
        while target.value_and_gradient(end.point + offset)[0] > end.potential + 3 * len(root):
            offset *= 0.8
        return end.point + offset

    return np.array([scatter(end) for end in picks])


class _Group:
    """Chains that share one map and one step size."""

    def __init__(
        self,
        target: Target,
        transport: Transport,
        starts: Points,
        rng: np.random.Generator,
        cores: int,
        progress: Progress,
    ) -> None:
        self._target, self._nuts = target, Nuts(target, transport)
        self._tuning = Tuning(transport, step_size=0.2)
        self._points, self._rngs = starts, rng.spawn(len(starts))
        self._cores, self._progress = cores, progress
        self._seen = np.zeros((2, 0, starts.shape[1]))
        self.n_draws = self.gradients = self.failed = 0

    def run(self, n_draws: int, **changes: float) -> Draws:
        """Advance every chain."""
        tuning = self._tuning._replace(**changes)  # type: ignore[arg-type]

        def chain(index: int, stop: Event) -> Draws:
            start, rng = self._points[index], self._rngs[index]
            return self._nuts.run(start, rng, n_draws, tuning, self._progress.advance, stop)

        each = in_parallel(chain, range(len(self._points)), self._cores)
        draws = Draws(*map(np.array, zip(*each, strict=True)))
        self._points = draws.points[:, -1]
        step_size = float(np.exp(np.log(draws.step_size[:, n_draws // 2 :]).mean()))
        self._tuning = self._tuning._replace(step_size=step_size)
        self.n_draws += n_draws
        self.gradients += int(draws.n_steps.sum())
        self.failed += int(draws.failed_solve.sum())
        return draws

    def learn(self, draws: Draws) -> None:
        """Fit the map afresh, to these draws and the ones before."""
        settled = 0 if self._seen.size else 5  # The first few are still on their way in.
        points = np.unique(np.concatenate(draws.points[:, settled:]), axis=0)
        gradients = in_parallel(
            lambda u, _: self._target.value_and_gradient(u)[1], points, self._cores
        )
        self._seen = np.hstack([self._seen, np.array([points, gradients])])[:, -_MEMORY:]
        if self._seen.shape[1] > 3 * points.shape[1] + 10:
            transport = learn_transport(self._seen[0], self._seen[1], self._target.bounds)
            self._tuning = self._tuning._replace(transport=transport)
