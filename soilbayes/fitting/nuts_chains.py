"""Chains of NUTS on a target, in the coordinates of a transport map."""

from functools import cache
from typing import Any

import jax
import numpy as np

from soilbayes.diagnostics.convergence import MAX_DIVERGENT
from soilbayes.fitting.chains import Chains, Draws, Start
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.target import Target
from soilbayes.runtime.devices import LANES
from soilbayes.runtime.kernels import compile_with_data
from soilbayes.runtime.threads import batches
from soilbayes.samplers import lanes
from soilbayes.samplers.nuts import MAX_DEPTH, draw_noise
from soilbayes.samplers.transport import Transport, blank_transport

#: Draws per lane and tree depth in each round of warm-up. Early maps do not merit long trees.
_WARM_UP = ((14, 4), (14, 5), (20, 5), (32, 6))
#: The rounds that a map from a like posterior still needs.
_SHORT_WARM_UP = ((32, 6),)
_RETUNE = 10
_ON_THE_WAY_IN = 4
_ACCEPTANCES = (0.8, 0.9, 0.95, 0.98)
_HALVINGS = 4
_FEWEST_LANES = 2 * LANES
_FLAGS = ("failed_solve", "reached_max_treedepth", "diverging")
_KINDS = {**dict.fromkeys(_FLAGS, bool), "n_steps": int, "tree_depth": int}


class NutsChains(Chains):
    """Lanes that share each call of the gradient: a target's `width` of them on each core."""

    def __init__(
        self, target: Target, start: Start, rng: np.random.Generator, driver: Driver
    ) -> None:
        super().__init__(target, start, rng, driver)
        self._step_size, self._acceptances = 0.3, list(_ACCEPTANCES)

    @staticmethod
    def lanes_for(chains: int) -> int:
        """Each of a few chains runs in several lanes, which would otherwise be idle."""
        return chains * max(_FEWEST_LANES // chains, 1)

    @staticmethod
    def prepare(target: Target) -> None:
        """Compile the tick."""
        _kernels(target.width, blank_transport(target.dim), _tuning(0.0, 0, 0.0))

    def warm_up(self, ahead: int = 0) -> None:
        """Learn the map and the step size in rounds."""
        rounds = _SHORT_WARM_UP if self._map_is_learnt else _WARM_UP
        lengths = [self._shortened(n_draws) for n_draws, _ in rounds]
        self.driver.stage("Warming up", len(self.points) * (sum(lengths) + _RETUNE))
        for done, (n_draws, (_, depth)) in enumerate(zip(lengths, rounds, strict=True)):
            points = self.run(n_draws, adapt=True, max_depth=depth).points
            self._learn(points if done else points[:, _ON_THE_WAY_IN:])
            rest = sum(lengths[done + 1 :]) * self.pace
            if not self.driver.affords(rest + (_RETUNE + ahead) * self._uncut_pace):
                return
        self.run(_RETUNE, adapt=True)

    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn the map from these draws. If they diverged, shorten the steps."""
        if draws.stats["diverging"].mean() >= MAX_DIVERGENT and len(self._acceptances) > 1:
            self._acceptances.pop(0)
        self.driver.stage("Warming up again", len(self.points) * _RETUNE, why)
        self._learn(draws.points)
        self.run(_RETUNE, adapt=True)

    def run(self, n_draws: int, adapt: bool = False, max_depth: int = MAX_DEPTH) -> Draws:
        """Advance every lane."""
        target, gradient = self.target, self.target.batch_kernel
        groups = batches(len(self.points), target.width)  # Spare lanes' draws are dropped.
        normals, acceptance = self.transport.inverse(self.points), adapt * self._acceptances[0]
        tuning = _tuning(self._step_size, max_depth, acceptance)
        init, tick = _kernels(target.width, self.transport, tuning)

        def draw(carry: tuple[lanes.Lanes, Any], seeds: tuple[int, int]) -> Any:
            (state, made), number, rng = carry, seeds[1], np.random.default_rng(seeds)
            while int(made) <= number:
                noise = draw_noise(rng, target.width, target.dim)
                state, made = tick(state, *gradient(state.points)[:2], noise, np.int64(number))
            return (state, made), [np.array(lanes.draw(np.asarray(state.queue), number))]

        states = [(init(self.points[group], normals[group]), 0) for group in groups]
        seeds = self.rng.integers(2**63, size=len(groups))
        inputs = [[(seed, number) for number in range(n_draws)] for seed in seeds]
        [rows] = self._loops(draw, states, inputs, groups, adapt)
        normals, columns = np.split(rows[: len(self.points)], [target.dim], axis=-1)
        stats = {
            name: column.astype(_KINDS.get(name, float))
            for name, column in zip(lanes.STATS, np.moveaxis(columns, -1, 0), strict=True)
        }
        stats["lp"] -= self.transport.log_jacobian(normals)
        self._step_size = float(np.exp(np.log(stats["step_size"][:, n_draws // 2 :]).mean()))
        gradients = stats["n_steps"].sum(axis=1)
        ticks = gradients[groups].max(axis=1).sum()  # Each batch runs until its last lane is done.
        draws = Draws(self.transport.points(normals), stats)
        return self._tally(draws, int(gradients.sum()), ticks * target.width)

    @property
    def _uncut_pace(self) -> float:
        """The `pace` once trees may grow to a U-turn, which under a perfect map comes after pi."""
        steps = min(np.pi / self._step_size, 2**MAX_DEPTH - 1)
        return max(self.pace, steps * len(self.points) * self.target.cost)


def _tuning(step_size: float, max_depth: int, acceptance: float) -> lanes.Tuning:
    numbers = np.float64(step_size), np.int64(max_depth)
    return lanes.Tuning(*numbers, np.int64(_HALVINGS), np.float64(acceptance))


def _kernels(width: int, transport: Transport, tuning: lanes.Tuning) -> tuple[Any, Any]:
    """The compiled `lanes.init` and `lanes.tick`, which serve every target of a dimension."""
    points = np.zeros((width, len(transport.order)))
    init = compile_with_data(_init, (), points, points)
    state = _shapes(points.shape)
    example = state, points[:, 0], points, np.zeros((width, points.shape[1] + 4)), np.int64(0)
    return init, compile_with_data(lanes.tick, (transport, tuning), *example)


def _init(_: tuple[()], points: Any, normals: Any) -> lanes.Lanes:
    return lanes.init(points, normals)


@cache
def _shapes(shape: tuple[int, int]) -> lanes.Lanes:
    return jax.eval_shape(lanes.init, np.zeros(shape), np.zeros(shape))
