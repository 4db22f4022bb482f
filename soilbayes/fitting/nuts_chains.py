"""Chains of NUTS on a target, in the coordinates of a transport map."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from soilbayes.diagnostics.convergence import MAX_DIVERGENT
from soilbayes.fitting.chains import Chains, Draws, Start
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.target import Target
from soilbayes.runtime.devices import Device
from soilbayes.samplers import nuts
from soilbayes.samplers.transport import Transport, blank_transport

#: Draws per chain and tree depth in each round of warm-up. Early maps do not merit long trees.
_WARM_UP = ((25, 5), (25, 5), (40, 6), (60, 6), (100, 7))
#: The rounds that a map from a like posterior still needs.
_SHORT_WARM_UP = ((100, 7),)
_RETUNE = 40
_ON_THE_WAY_IN = 5
_ACCEPTANCES = (0.9, 0.93, 0.96, 0.98)
#: Steps that may be halved so often can aim at this lower acceptance.
_HALVINGS, _DIVIDED = 4, 0.8
_STATS = ("lp", "step_size", "failed_solve", *nuts.Info._fields[:-1])


class NutsChains(Chains):
    """Chains that run one by one, or on a GPU all in one batch. They share one step size."""

    def __init__(
        self, target: Target, start: Start, rng: np.random.Generator, driver: Driver
    ) -> None:
        super().__init__(target, start, rng, driver)
        self._step_size, self._acceptances, self._halvings = 0.2, list(_ACCEPTANCES), 0

    @staticmethod
    def kernel(target: Target, chains: int, device: Device) -> Any:
        """Compile one transition of a batch: a single chain, or all of them."""
        size = chains if device.batched else 1
        zeros, each = np.zeros((size, target.dim)), np.zeros(size)
        state, seeds = nuts.State(zeros, each, zeros), each.astype(np.uint32)  # type: ignore[arg-type]
        transport = blank_transport(target.dim)
        return target.compile(_of_batch, state, seeds, each, nuts.MAX_DEPTH, _HALVINGS, transport)

    def warm_up(self) -> None:
        """Learn the map and the step size in rounds."""
        rounds = _SHORT_WARM_UP if self._map_is_learnt else _WARM_UP
        lengths = [self._shortened(n_draws) for n_draws, _ in rounds]
        self.driver.stage("Warming up", len(self.points) * (sum(lengths) + _RETUNE))
        for done, (n_draws, (_, depth)) in enumerate(zip(lengths, rounds, strict=True)):
            points = self.run(n_draws, adapt=True, max_depth=depth).points
            self._learn(points if done else points[:, _ON_THE_WAY_IN:])
        self.run(_RETUNE, adapt=True)

    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn the map from these draws. If they diverged, divide the steps, or shorten them."""
        if draws.stats["diverging"].mean() >= MAX_DIVERGENT:
            # In a batch every chain would wait for the one that divides its step.
            if not self._halvings and not self.driver.device.batched:
                self._halvings, self._acceptances = _HALVINGS, [_DIVIDED, *_ACCEPTANCES]
            elif len(self._acceptances) > 1:
                self._acceptances.pop(0)
        self.driver.stage("Warming up again", len(self.points) * _RETUNE, why)
        self._learn(draws.points)
        self.run(_RETUNE, adapt=True)

    def run(self, n_draws: int, adapt: bool = False, max_depth: int = nuts.MAX_DEPTH) -> Draws:
        """Advance every chain."""
        n_chains, device = len(self.points), self.driver.device
        transition = self.kernel(self.target, n_chains, device)
        transport = jax.device_put(self.transport)
        seeds = self._rng.integers(2**32, size=(n_draws, n_chains), dtype=np.uint32)

        def begin(batch: np.ndarray) -> Any:
            start, zeros = self.transport.inverse(self.points[batch]), np.zeros(len(batch))
            # A step of length zero from any energy does what nuts.init does, in the same kernel.
            state = nuts.State(start, zeros + np.finfo(float).max, np.zeros_like(start))  # type: ignore[arg-type]
            return transition(state, seeds[0, batch], zeros, 1, 0, transport)[
                0
            ], zeros + self._step_size

        def draw(carry: Any, numbered: tuple[int, np.ndarray]) -> Any:
            (state, sizes), (count, seed) = carry, numbered
            state, noted = transition(state, seed, sizes, max_depth, self._halvings, transport)
            points, lp, *rest = map(np.asarray, noted)
            info = nuts.Info(*rest)  # type: ignore[arg-type]
            # A trajectory stops at a failed solve, so that is one of its two tips.
            failed = np.array(info.diverging)
            failed[failed] = [not all(map(self.target.solves, tips)) for tips in info.tips[failed]]
            row = points, lp, sizes, failed, *info[:-1]
            if adapt:  # Robbins-Monro, on the logarithm.
                surplus = info.acceptance_rate - self._acceptances[0]
                sizes = sizes * np.exp(2 * surplus / (count + 4) ** 0.6)
            return (state, sizes), row

        batches = np.arange(n_chains).reshape(1 if device.batched else n_chains, -1)
        inputs = [list(enumerate(seeds[:, batch])) for batch in batches]
        points, *columns = self._loops(draw, [*map(begin, batches)], inputs, batches, adapt)
        stats = dict(zip(_STATS, columns, strict=True))
        self._step_size = float(np.exp(np.log(stats["step_size"][:, n_draws // 2 :]).mean()))
        return self._tally(Draws(points, stats), int(stats["n_steps"].sum()))


def _of_batch(potential: Any, state: Any, seeds: Array, sizes: Array, *shared: Any) -> Any:
    by_chain = state, seeds, sizes
    if len(seeds) > 1:
        return jax.vmap(lambda *chain: _transition(potential, *chain, *shared))(*by_chain)
    results = _transition(potential, *jax.tree.map(lambda x: x[0], by_chain), *shared)
    return jax.tree.map(lambda x: x[None], results)


def _transition(
    potential: Any,
    state: nuts.State,
    seed: Array,
    step_size: Array,
    max_depth: Array,
    halvings: Array,
    transport: Transport,
) -> Any:
    """Take a step in the map's coordinates, and report it in the target's."""

    def log_density(normal: Array) -> Array:
        point, log_jacobian = transport.forward(normal)
        return log_jacobian - potential(point)

    key = jax.random.key(seed)
    state, info = nuts.step(key, state, log_density, step_size, max_depth, halvings)
    points, log_jacobians = jax.vmap(transport.forward)(jnp.vstack([state.position, info.tips]))
    return state, (points[0], -state.potential - log_jacobians[0], *info._replace(tips=points[1:]))
