"""Find the bulk of a target from the prior, without gradients or an optimiser."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from soilbayes.diagnostics.convergence import superchains
from soilbayes.fitting.chains import Start
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.target import Target
from soilbayes.fitting.work import WITHOUT_GRADIENT
from soilbayes.optimise.bfgs import Points
from soilbayes.runtime.devices import LANES
from soilbayes.samplers.dream.algorithm import State, assemble, step
from soilbayes.samplers.dream.moves import Options
from soilbayes.samplers.transport import linear_transport

# Far from the bulk, many chains with one try each learn more than a few with many.
_OPTIONS = Options(tries=1, archive_every=0)
_POPULATION = 4 * LANES
_GENERATIONS = 25  # To a round; the constants below count rounds.
_REMEMBERED = 12
_MOST_ROUNDS = 600
_PATIENCE = 40
_CULL_EVERY = 2


class _Population(NamedTuple):
    points: Points
    densities: Float[np.ndarray, " chain"]
    archive: Points
    heights: Float[np.ndarray, " round"]


def start_from_prior(
    target: Target,
    prior: Points,
    chains: int,
    rng: np.random.Generator,
    driver: Driver,
) -> Start:
    """Run a population from the `prior` draws until it stops climbing, and take its best.

    This is burn-in, and keeps no distribution: the archive holds only the last rounds, so that
    jumps shrink with the population, and a chain that is left far behind joins another.
    """
    size, count = _POPULATION, superchains(chains)
    batches = np.arange(size).reshape(-1, size if driver.device.batched else LANES)

    def batch_state(population: _Population, rows: np.ndarray) -> State:
        points, densities, archive, _ = population
        return assemble(points[rows], densities[rows], archive, len(archive))

    def climb(population: _Population, seed: int) -> Any:
        if not _still_climbing(population.heights):
            return None
        generator = np.random.default_rng(seed)
        seeds = generator.integers(2**32, size=len(batches), dtype=np.uint32)
        jobs = zip([batch_state(population, rows) for rows in batches], seeds, strict=True)
        moved = driver.map(lambda job: jax.device_get(compiled(*job)), jobs)
        points, densities = map(np.concatenate, zip(*moved, strict=True))
        archive, ranking = np.vstack([population.archive[size:], points]), np.argsort(-densities)
        heights, worst = np.append(population.heights, densities[ranking[size // 4]]), ranking[-1]
        if len(heights) % _CULL_EVERY == 0 and densities[worst] < heights[-1] - 2 * target.dim:
            leader = generator.choice(ranking[: size // 2])
            points[worst], densities[worst] = points[leader], densities[leader]
        return _Population(points, densities, archive, heights), (points[ranking],)

    archive = np.resize(prior[size:], (_REMEMBERED * size, target.dim))
    first = _Population(prior[:size], np.full(size, -np.inf), archive, np.zeros(0))
    driver.stage("Climbing from the prior", _MOST_ROUNDS // 3)
    compiled = target.compile(_generations, batch_state(first, batches[0]), np.uint32(0))
    [[ranked]] = driver.loops("climb", climb, [first], [rng.integers(2**32, size=_MOST_ROUNDS)])
    driver.charge(target, WITHOUT_GRADIENT * len(ranked) * size * _GENERATIONS)

    recent = np.concatenate(ranked[-_REMEMBERED:])
    root = np.linalg.cholesky(np.atleast_2d(np.cov(recent.T)) + 1e-12 * np.eye(target.dim))
    best = ranked[-1, np.linspace(0, max(size // 2, count) - 1, count).astype(int)]
    transport = linear_transport(recent.mean(axis=0), root)
    return Start(np.repeat(best, chains // count, axis=0), transport)


def _generations(potential: Any, state: State, seed: Any) -> tuple[Any, Any]:
    keys = jax.random.split(jax.random.key(seed), _GENERATIONS)
    state, _ = jax.lax.scan(
        lambda state, key: step(key, state, lambda u: -potential(u), _OPTIONS), state, keys
    )
    return state.positions, state.log_densities


def _still_climbing(heights: Float[np.ndarray, " round"]) -> bool:
    if len(heights) < 2 * _PATIENCE:
        return True
    earlier, later = np.reshape(heights[-2 * _PATIENCE :], (2, -1)).mean(axis=1)
    return later > earlier + 1
