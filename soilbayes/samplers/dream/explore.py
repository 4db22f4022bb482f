"""Find the bulk of a target from the prior, without gradients or an optimiser."""

from threading import Event
from typing import Any

import jax
import numpy as np

from soilbayes.progress import Progress
from soilbayes.samplers.chains import Start
from soilbayes.samplers.dream.algorithm import State, assemble, step
from soilbayes.samplers.dream.moves import Options
from soilbayes.samplers.target import BATCH, Points, Target, compile_for_threads, in_parallel
from soilbayes.samplers.transport import linear_transport

# Far from the bulk, many chains with one try each learn more than a few with many.
_OPTIONS = Options(tries=1, archive_every=0)
_TEAMS = 4
_GENERATIONS = 25  # To a round; the constants below count rounds.
_REMEMBERED = 12
_MOST_ROUNDS = 600
_PATIENCE = 40
_CULL_EVERY = 2


def start_from_prior(
    target: Target,
    prior: Points,
    chains: int,
    rng: np.random.Generator,
    cores: int,
    shown: Progress,
) -> Start:
    """Run a population from the `prior` draws until it stops climbing, and take its best.

    This is burn-in, and keeps no distribution: the archive holds only the last rounds, so that
    jumps shrink with the population, and a chain that is left far behind joins another.
    """
    size, dim = BATCH * max(_TEAMS, -(-chains // BATCH)), prior.shape[1]
    points, densities = prior[:size], np.full(size, -np.inf)
    archive = np.resize(prior[size:], (_REMEMBERED * size, dim))

    def team(rows: slice) -> State:
        return assemble(points[rows], densities[rows], archive, len(archive))

    def generations(state: State, seed: Any) -> tuple[Any, Any]:
        keys = jax.random.split(jax.random.key(seed), _GENERATIONS)
        state, _ = jax.lax.scan(
            lambda state, key: step(key, state, lambda u: -target.potential(u), _OPTIONS),
            state,
            keys,
        )
        return state.positions, state.log_densities

    shown.stage("Climbing from the prior", _MOST_ROUNDS // 3)
    compiled = compile_for_threads(generations, team(slice(BATCH)), np.uint32(0))

    def advance(job: tuple[State, np.uint32], _: Event) -> Any:
        return jax.device_get(compiled(*job))

    heights: list[float] = []
    while len(heights) < _MOST_ROUNDS and _still_climbing(heights):
        teams = [team(slice(first, first + BATCH)) for first in range(0, size, BATCH)]
        seeds = rng.integers(2**32, size=len(teams), dtype=np.uint32)
        moved = in_parallel(advance, zip(teams, seeds, strict=True), cores)
        points, densities = map(np.concatenate, zip(*moved, strict=True))
        archive = np.concatenate([archive[size:], points])
        ranking = np.argsort(-densities)
        heights.append(float(densities[ranking[size // 4]]))
        if len(heights) % _CULL_EVERY == 0 and densities[ranking[-1]] < heights[-1] - 2 * dim:
            leader = rng.choice(ranking[: size // 2])
            points[ranking[-1]], densities[ranking[-1]] = points[leader], densities[leader]
        shown.advance()

    root = np.linalg.cholesky(np.atleast_2d(np.cov(archive.T)) + 1e-12 * np.eye(dim))
    best = ranking[np.linspace(0, max(size // 2, chains) - 1, chains).astype(int)]
    return Start(points[best], linear_transport(archive.mean(axis=0), root, rng))


def _still_climbing(heights: list[float]) -> bool:
    if len(heights) < 2 * _PATIENCE:
        return True
    earlier, later = np.reshape(heights[-2 * _PATIENCE :], (2, -1)).mean(axis=1)
    return later > earlier + 1
