"""MT-DREAM(ZS) chains on a target, in the coordinates of a transport map."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from soilbayes.fitting.chains import Chains, Draws, Start
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.target import Target
from soilbayes.fitting.work import WITHOUT_GRADIENT
from soilbayes.runtime.devices import LANES
from soilbayes.runtime.threads import batches
from soilbayes.samplers.dream.algorithm import State, assemble, step
from soilbayes.samplers.dream.moves import CROSSOVERS, Options
from soilbayes.samplers.transport import Transport, blank_transport

#: On a CPU two chains share a thread, so that their tries fill the solver's eight SIMD lanes.
PAIR = 2
#: Four tries can afford longer jumps, and a whole difference seldom lands within one mode.
OPTIONS = Options(tries=4, stride=1.25, unit_jumps=0.03)
#: Generations to each kept draw. Neighbouring generations say nearly the same.
THINNING = 10

_WARM_UP = (15, 15, 25, 40, 60, 100)
_CAPACITY = 2000


class DreamChains(Chains):
    """Chains that run in pairs, or on a GPU all in one batch. Runs end by pooling archives."""

    def __init__(
        self, target: Target, start: Start, rng: np.random.Generator, driver: Driver
    ) -> None:
        super().__init__(target, start, rng, driver)
        dim = self.points.shape[1]
        normal = rng.standard_normal((10 * dim, dim))
        self._past = self.transport.points(normal)
        self._crossover = np.ones((2, len(CROSSOVERS)))

    @staticmethod
    def prepare(target: Target) -> None:
        """Compile one draw of a batch."""
        _kernel(target)

    def warm_up(self, ahead: int = 0) -> None:
        """Learn the map and the crossover probabilities in rounds, forgetting the way in."""
        lengths = [self._shortened(n_draws) for n_draws in _WARM_UP[3 * self._map_is_learnt :]]
        self.driver.stage("Warming up", len(self.points) * sum(lengths))
        for done, n_draws in enumerate(lengths):
            self._past = self._past[len(self._past) // 3 :]
            self._seen = self._seen[:, self._seen.shape[1] // 4 :]
            self._learn(self.run(n_draws, adapt=True).points)
            if not self.driver.affords((sum(lengths[done + 1 :]) + ahead) * self.pace):
                return

    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn the map from these draws, and keep only them in the archive."""
        self.driver.stage("Warming up again", detail=why)
        self._past = self._past[-draws.stats["lp"].size :]
        self._learn(draws.points)

    def run(self, n_draws: int, adapt: bool = False) -> Draws:
        """Advance every chain by `THINNING` generations for each draw."""
        n_chains, driver, transport = len(self.points), self.driver, jax.device_put(self.transport)
        # An odd chain gets a partner whose draws are dropped.
        groups = batches(n_chains, _group_size(self.target))
        advance = _kernel(self.target)
        states = self._states(groups)
        seeds = self.rng.integers(2**32, size=(n_draws, len(groups)), dtype=np.uint32).T

        def draw(state: State, seed: np.uint32) -> Any:
            state, noted = advance(state, seed, adapt, transport)
            points, lp, acceptance, suspects, impossible, crossover = map(np.asarray, noted)
            return state, (points, lp, acceptance, suspects, impossible, crossover[None])

        *columns, crossovers = self._loops(draw, states, seeds, groups, adapt)
        points, lp, acceptance, suspects, failed = (column[:n_chains] for column in columns)
        if failed.any():
            failed[failed] = np.isnan(driver.evaluator(self.target, np.nan)(suspects[failed])[0])
        self._crossover = self._crossover + (crossovers[:, -1] - self._crossover).sum(axis=0)
        self._past = np.concatenate([self._past, *points.swapaxes(0, 1)])
        draws = Draws(points, {"lp": lp, "acceptance_rate": acceptance, "failed_solve": failed})
        evaluations = groups.size * n_draws * THINNING * (2 * OPTIONS.tries - 1)
        return self._tally(draws, evaluations, evaluations * WITHOUT_GRADIENT)

    def _states(self, groups: np.ndarray) -> list[State]:
        """The groups' states under the present map, which may be new."""
        positions = self.transport.inverse(self.points)
        potentials = self.driver.evaluator(self.target)(self.points)[0]
        densities = self.transport.log_jacobian(positions) - np.nan_to_num(potentials, nan=np.inf)
        past = self.transport.inverse(self.rng.permutation(self._past)[:_CAPACITY])
        jumps, uses = jax.device_put(self._crossover)
        return [
            assemble(positions[group], densities[group], past, _CAPACITY)._replace(
                jumps=jumps, uses=uses
            )
            for group in groups
        ]


def _group_size(target: Target) -> int:
    return PAIR if target.width == LANES else target.width


def _kernel(target: Target) -> Any:
    zeros = np.zeros((_group_size(target), target.dim))
    state = assemble(zeros, zeros[:, 0], zeros, _CAPACITY)
    return target.compile(_advance, state, np.uint32(0), False, blank_transport(target.dim))


def _advance(potential: Any, state: State, seed: Array, adapt: Array, transport: Transport) -> Any:
    def log_density(normal: Float[Array, " dim"]) -> Array:
        point, log_jacobian = transport.forward(normal)
        return log_jacobian - potential(point)

    keys, size = jax.random.split(jax.random.key(seed), THINNING), len(state.positions)
    state, info = jax.lax.scan(
        lambda state, key: step(key, state, log_density, OPTIONS, adapt), state, keys
    )
    # Of each chain's impossible candidates, one is handed back to see if its solve failed.
    impossible = info.impossible.swapaxes(0, 1).reshape(size, -1)
    candidates = info.candidates.swapaxes(0, 1).reshape(*impossible.shape, -1)
    suspects = candidates[np.arange(size), impossible.argmax(axis=1)]
    points, log_jacobians = jax.vmap(transport.forward)(jnp.vstack([state.positions, suspects]))
    return state, (
        points[:size],
        state.log_densities - log_jacobians[:size],
        info.accepted.mean(axis=0, dtype=float),
        points[size:],
        impossible.any(axis=1),
        jnp.stack([state.jumps, state.uses]),
    )
