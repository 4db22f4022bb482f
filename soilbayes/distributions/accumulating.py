"""A Kalman filter for errors that last, drift and may accumulate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.native import scan

Table = Float[Array, "#series #time"]


class AccumulatingErrors(NamedTuple):
    """Independent series of errors ``e_t = A_t + noise``, in a state-space form.

    ``A_t = carried A_{t-1} + flow_t (level + drift_t) + jump_t``. The level is constant within a
    series, and the drift is an Ornstein-Uhlenbeck process. All are normal, with mean 0. Each field
    is broadcast to the shape (series, time).

    Attributes:
        flow: What the relative errors multiply: a rate, or the amount added since the time before.
        carried: 1 if errors accumulate, and 0 if not.
        level: The variance of the level.
        drift: That of the drift.
        fading: The time since the value before, over the drift's time scale.
        jump: The variance of each jump.
        noise: That of the noise.
    """

    flow: Table
    carried: Any
    level: Any
    drift: Any
    fading: Table
    jump: Table
    noise: Table

    def filtered(
        self, errors: Table, seen: Table, compiled: bool, are_shocks: bool = False
    ) -> tuple[Table, Table]:
        """Each error's surprise and its variance, given those before it that were `seen`.

        If `are_shocks`, the `errors` are standardised surprises, and the first result is the series
        of errors that they give.
        """
        *fields, errors, seen = jnp.broadcast_arrays(*self, errors, seen)
        flow, _, level, drift, fading, jump, noise = fields
        # The series run end to end, and each forgets the one before.
        later = jnp.broadcast_to(jnp.arange(errors.shape[1]) > 0, errors.shape).astype(float)
        kept = later * jnp.exp(-fading)
        series = (
            *(errors, seen, flow, later, kept),
            *((1 - later) * level, (1 - kept**2) * drift, jump, noise),
        )

        def step(state: Sequence[Array], now: Sequence[Array], fixed: Sequence[Array]) -> Any:
            given, seen, flow, stays, fades, new_level, new_drift, jump, noise = now
            carries = stays * fixed[0]
            # The means of the level l, the drift d and the sum a, and then their covariances.
            l, d, a, ll, ld, dd, la, da, aa, _ = state  # noqa: E741
            l, d, a = stays * l, fades * d, carries * a  # noqa: E741
            ll, ld, dd = stays * ll + new_level, fades * ld, fades * fades * dd + new_drift
            la, da = carries * la, carries * fades * da
            with_level, with_drift = la + flow * (ll + ld), da + flow * (ld + dd)
            aa = carries * aa + flow * (la + da + with_level + with_drift) + jump
            a, variance = a + flow * (l + d), aa + noise

            surprise = given * jnp.sqrt(variance) if are_shocks else given - a
            weight = seen / variance
            to_level, to_drift, to_sum = weight * with_level, weight * with_drift, weight * aa
            remaining = 1 - seen + weight * noise  # 1 - to_sum, without its cancellation.
            return [
                l + to_level * surprise,
                d + to_drift * surprise,
                a + to_sum * surprise,
                ll - to_level * with_level,
                ld - to_level * with_drift,
                dd - to_drift * with_drift,
                remaining * with_level,
                remaining * with_drift,
                remaining * aa,
                a + surprise if are_shocks else surprise,
            ], variance

        flat = [jnp.ravel(each).astype(float) for each in series]
        (states, _, variances), _ = scan(
            step, jnp.zeros(10), flat, [jnp.asarray(self.carried)], compiled
        )
        return states[1:, -1].reshape(errors.shape), variances.reshape(errors.shape)
