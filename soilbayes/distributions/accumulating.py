"""A Kalman filter for errors that last, drift and may accumulate."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.native import scan

Table = Float[Array, "#series #time"]


class Part(NamedTuple):
    """A stationary first-order autoregression z, which adds ``loading x z`` to each error.

    Attributes:
        loading: What it is multiplied by.
        variance: Its own.
        kept: Its correlation with its value the time before: 1 for a constant.
    """

    loading: Table
    variance: Any
    kept: Any = 1.0


class AccumulatingErrors(NamedTuple):
    """Independent series of errors ``e_t = A_t + noise``, in a state-space form.

    ``A_t = carried A_{t-1} + jump_t + the sum of the parts``. All are normal, with mean 0. Each
    array is broadcast to the shape (series, time).

    Attributes:
        parts: The errors that last or drift.
        carried: 1 if errors accumulate, and 0 if not.
        jump: The variance of each jump.
        noise: That of the noise.
    """

    parts: Sequence[Part]
    carried: float
    jump: Table
    noise: Table

    def filtered(
        self, errors: Table, seen: Table, compiled: bool, are_shocks: bool = False
    ) -> tuple[Table, Table]:
        """Each error's surprise and its variance, given those before it that were `seen`.

        If `are_shocks`, the `errors` are standardised surprises, and the first result is the series
        of errors that they give.
        """
        shape = jnp.broadcast_shapes(self.noise.shape, errors.shape)
        # The series run end to end, and each forgets the one before.
        later = 1.0 * (jnp.arange(shape[1]) > 0)
        series = [errors, seen, later, self.jump, self.noise]
        for loading, variance, kept in self.parts:
            series += [loading, later * kept, (1 - later * kept**2) * variance]
        # The last of the states is A.
        parts, states = range(len(self.parts)), range(len(self.parts) + 1)
        pairs, last = list(combinations_with_replacement(states, 2)), len(self.parts)

        def step(state: Sequence[Array], now: Sequence[Array], fixed: Sequence[Array]) -> Any:
            given, seen, later, jump, noise = now[:5]
            loadings, kept = now[5::3], [*now[6::3], later * fixed[0]]
            means = [kept[k] * state[k] for k in states]
            cov = {
                (j, k): kept[j] * kept[k] * state[at] for at, (j, k) in enumerate(pairs, len(kept))
            }
            for k, fresh in enumerate([*now[7::3], jump]):
                cov[k, k] += fresh

            added = [sum(loadings[j] * cov[min(j, k), max(j, k)] for j in parts) for k in states]
            with_sum = [cov[k, last] + added[k] for k in states]
            with_sum[last] += sum(loadings[k] * with_sum[k] for k in parts)
            means[last] += sum(loadings[k] * means[k] for k in parts)
            variance = with_sum[last] + noise

            surprise = given * jnp.sqrt(variance) if are_shocks else given - means[last]
            weight = seen / variance
            remaining = 1 - seen + weight * noise  # One less the gain of A, with no cancellation.
            return [
                *(means[k] + weight * with_sum[k] * surprise for k in states),
                *(
                    remaining * with_sum[j]
                    if k == last
                    else cov[j, k] - weight * with_sum[j] * with_sum[k]
                    for j, k in pairs
                ),
                means[last] + surprise if are_shocks else surprise,
            ], variance

        flat = [jnp.broadcast_to(each, shape).ravel().astype(float) for each in series]
        start = jnp.zeros(len(states) + len(pairs) + 1)
        (found, _, variances), _ = scan(step, start, flat, [jnp.asarray(self.carried)], compiled)
        return found[1:, -1].reshape(shape), variances.reshape(shape)
