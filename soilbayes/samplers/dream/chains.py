"""MT-DREAM(ZS) chains on a target, in the coordinates of a transport map."""

from functools import cached_property
from threading import Event
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from soilbayes.progress import Progress
from soilbayes.samplers.chains import Chains, Draws, Start
from soilbayes.samplers.dream.algorithm import State, assemble, step
from soilbayes.samplers.dream.moves import CROSSOVERS, Options
from soilbayes.samplers.target import Target, batches, compile_for_threads, in_parallel
from soilbayes.samplers.transport import Transport

#: Two chains share a thread, so that their tries fill the solver's eight SIMD lanes.
TEAM = 2
#: Four tries can afford longer jumps, and a whole difference seldom lands within one mode.
OPTIONS = Options(tries=4, stride=1.25, unit_jumps=0.03)
#: Generations to each kept draw. Neighbouring generations say nearly the same.
THINNING = 10

_WARM_UP = (15, 15, 25, 40, 60, 100)
_CAPACITY = 2000

_forward = jax.jit(jax.vmap(Transport.forward, (None, 0)))


class DreamChains(Chains):
    """Teams of chains on threads. They pool their archives after each run."""

    def __init__(
        self, target: Target, start: Start, rng: np.random.Generator, cores: int, progress: Progress
    ) -> None:
        super().__init__(target, start, rng, cores, progress)
        dim = self.points.shape[1]
        normal = rng.standard_normal((10 * dim, dim))
        self._past = np.asarray(_forward(self._transport, normal)[0])
        self._crossover = np.ones((2, len(CROSSOVERS)))

    def warm_up(self) -> None:
        """Learn the map and the crossover probabilities in rounds, forgetting the way in."""
        self.progress.stage("Warming up", len(self.points) * sum(_WARM_UP))
        for n_draws in _WARM_UP:
            self._past = self._past[len(self._past) // 3 :]
            self._seen = self._seen[:, self._seen.shape[1] // 4 :]
            self._learn(self.run(n_draws, adapt=True).points)

    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn the map from these draws, and keep only them in the archive."""
        self.progress.stage("Warming up again", detail=why)
        self._past = self._past[-draws.stats["lp"].size :]
        self._learn(draws.points)

    def run(self, n_draws: int, adapt: bool = False) -> Draws:
        """Advance every chain by `THINNING` generations for each draw."""
        n_chains, transport = len(self.points), jax.device_put(self._transport)
        # An odd chain gets a partner whose draws are dropped.
        teams = batches(n_chains, TEAM)
        states, advance = self._states(teams), self._advance

        def run_team(job: tuple[State, np.random.Generator], stop: Event) -> Any:
            state, rng = job
            rows = []
            for seed in rng.integers(2**32, size=n_draws, dtype=np.uint32):
                if stop.is_set():
                    raise InterruptedError
                state, noted = advance(state, seed, adapt, transport)
                points, lp, acceptance, suspects, impossible = map(np.asarray, noted)
                failed = [
                    bad and not self.target.solves(u)
                    for u, bad in zip(suspects, impossible, strict=True)
                ]
                rows.append((points, lp, acceptance, failed))
                self.progress.advance(TEAM)
            columns = [np.stack(column, axis=1) for column in zip(*rows, strict=True)]
            return columns, np.array([state.jumps, state.uses]) - self._crossover

        jobs = zip(states, self._rng.spawn(len(teams)), strict=True)
        columns, learned = zip(*in_parallel(run_team, jobs, self._cores), strict=True)
        points, lp, acceptance, failed = (
            np.concatenate(column)[:n_chains] for column in zip(*columns, strict=True)
        )
        self.points, self._crossover = points[:, -1], self._crossover + sum(learned)
        self._past = np.concatenate([self._past, *points.swapaxes(0, 1)])
        self.n_draws += n_draws
        self.evaluations += teams.size * n_draws * THINNING * (2 * OPTIONS.tries - 1)
        self.failed_solves += int(failed.sum())
        return Draws(points, {"lp": lp, "acceptance_rate": acceptance, "failed_solve": failed})

    def _states(self, teams: np.ndarray) -> list[State]:
        """The teams' states under the present map, which may be new."""
        positions = self._transport.inverse(self.points)
        potentials = self.target.values_and_gradients(self.points)[0]
        densities = self._transport.log_jacobian(positions) - np.nan_to_num(potentials, nan=np.inf)
        past = self._transport.inverse(self._rng.permutation(self._past)[:_CAPACITY])
        jumps, uses = jax.device_put(self._crossover)
        return [
            assemble(positions[team], densities[team], past, _CAPACITY)._replace(
                jumps=jumps, uses=uses
            )
            for team in teams
        ]

    @cached_property
    def _advance(self) -> Any:
        [state] = self._states(np.zeros((1, TEAM), int))
        return compile_for_threads(self._trace, state, np.uint32(0), False, self._transport)

    def _trace(self, state: State, seed: Array, adapt: Array, transport: Transport) -> Any:
        def log_density(normal: Float[Array, " dim"]) -> Array:
            point, log_jacobian = transport.forward(normal)
            return log_jacobian - self.target.potential(point)

        keys = jax.random.split(jax.random.key(seed), THINNING)
        state, info = jax.lax.scan(
            lambda state, key: step(key, state, log_density, OPTIONS, adapt), state, keys
        )
        # Of each chain's impossible candidates, one is handed back to see if its solve failed.
        impossible = info.impossible.swapaxes(0, 1).reshape(TEAM, -1)
        candidates = info.candidates.swapaxes(0, 1).reshape(*impossible.shape, -1)
        suspects = candidates[np.arange(TEAM), impossible.argmax(axis=1)]
        both = jax.numpy.concatenate([state.positions, suspects])
        points, log_jacobians = _forward(transport, both)
        return state, (
            points[:TEAM],
            state.log_densities - log_jacobians[:TEAM],
            info.accepted.mean(axis=0, dtype=float),
            points[TEAM:],
            impossible.any(axis=1),
        )
