"""Exact conditional moments of an AR(p) process that is seen without noise, but with gaps.

The state is the last p values, newest first. After p values in a row it is known, and the plain
AR formula applies. Only the few values that follow a gap need the Kalman filter, which crosses
each gap in one jump.
"""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import toeplitz
from jaxtyping import Array, Bool, Float, Int

Belief: TypeAlias = tuple[Float[Array, " order"], Float[Array, "order order"]]


def levinson(partial: Float[Array, " order"]) -> Belief:
    """Convert partial autocorrelations to AR coefficients, by the Levinson-Durbin recursion.

    Also return the state's stationary covariance for innovations of unit variance.
    """
    coefficients, correlations, unexplained = jnp.zeros(0), jnp.ones(1), jnp.ones(())
    for value in partial:
        following = coefficients @ correlations[:0:-1] + value * unexplained
        correlations = jnp.append(correlations, following)
        coefficients = jnp.append(coefficients - value * coefficients[::-1], value)
        unexplained *= 1 - value**2
    return coefficients, toeplitz(correlations[:-1]) / unexplained


def one_step_ahead(
    steps: Int[np.ndarray, " observed"],
    values: Float[Array, " observed"],
    scale: Float[Array, " time"],
    partial: Float[Array, " order"],
) -> tuple[Float[Array, " observed"], Float[Array, " observed"]]:
    """Return the mean and standard deviation of each value, given the values before it."""
    order, n_values = len(partial), len(steps)
    coefficients, stationary = levinson(partial)
    padded = jnp.concatenate([jnp.zeros(order), values])
    lagged = [padded[order - lag : order - lag + n_values] for lag in range(1, order + 1)]
    mean = sum(phi * past for phi, past in zip(coefficients, lagged, strict=True))

    # The step of the p-th value back tells whether the p before this one came in a row.
    regular = steps - np.concatenate([np.full(order, -order - 1), steps])[:n_values] == order
    irregular = np.flatnonzero(~regular)
    earlier = np.concatenate([[-1], steps])[irregular]
    jumps, noises = _across_gaps(_companion(coefficients), scale, earlier, steps[irregular])
    noises = noises.at[0].add(scale[0] ** 2 * jumps[0] @ stationary @ jumps[0].T)
    known = jnp.stack([past[irregular] for past in lagged], axis=-1)
    from_known = np.concatenate([[True], regular])[irregular]

    def advance(belief: Belief, inputs: Any) -> tuple[Belief, tuple[Array, Array]]:
        jump, noise, state, restart, value = inputs
        predicted = (jump * jnp.where(restart, state, belief[0])).sum(axis=1)
        covariance = _transformed(jnp.where(restart, 0.0, belief[1]), jump) + noise
        return _observe((predicted, covariance), value), (predicted[0], jnp.sqrt(covariance[0, 0]))

    if order == 1:  # Each value is the whole state, so nothing is sequential.
        means, sds = jumps[:, 0, 0] * known[:, 0], jnp.sqrt(noises[:, 0, 0])
    else:
        inputs = jumps, noises, known, from_known, values[irregular]
        # Runs that start from a known state are independent, so they go side by side in rows.
        rows, places = _packed(from_known)
        along_row = jax.vmap(lambda row: jax.lax.scan(advance, (known[0], stationary), row)[1])
        means, sds = (x.ravel()[places] for x in along_row([x[rows] for x in inputs]))
    return jnp.asarray(mean).at[irregular].set(means), scale[steps].at[irregular].set(sds)


def simulate(
    shocks: Float[Array, " time"], scale: Float[Array, " time"], partial: Float[Array, " order"]
) -> Float[Array, " time"]:
    """Return the AR series whose standardised innovations are the `shocks`."""
    coefficients, stationary = levinson(partial)
    transition, order = _companion(coefficients), len(partial)
    belief = jnp.zeros(order), scale[0] ** 2 * stationary
    first = []
    for shock, sd in zip(shocks[:order], scale[:order], strict=True):
        mean = transition @ belief[0]
        covariance = (transition @ belief[1] @ transition.T).at[0, 0].add(sd**2)
        first.append(mean[0] + jnp.sqrt(covariance[0, 0]) * shock)
        belief = _observe((mean, covariance), first[-1])

    def advance(state: Array, innovation: Array) -> tuple[Array, Array]:
        value = (coefficients * state).sum() + innovation
        return jnp.append(value, state[:-1]), value

    _, rest = jax.lax.scan(advance, belief[0], (scale * shocks)[order:])
    return jnp.concatenate([jnp.stack(first), rest])


def variances(
    scale: Float[Array, " time"], partial: Float[Array, " order"]
) -> Float[Array, " time"]:
    """Return the marginal variance of the AR process at each step."""
    coefficients, stationary = levinson(partial)
    transition = _companion(coefficients)

    def advance(covariance: Array, sd: Array) -> tuple[Array, Array]:
        covariance = _transformed(covariance, transition).at[0, 0].add(sd**2)
        return covariance, covariance[0, 0]

    return jax.lax.scan(advance, scale[0] ** 2 * stationary, scale)[1]


def _companion(coefficients: Float[Array, " order"]) -> Float[Array, "order order"]:
    return jnp.eye(len(coefficients), k=-1).at[0].set(coefficients)


def _transformed(
    covariance: Float[Array, "order order"], transition: Float[Array, "order order"]
) -> Float[Array, "order order"]:
    # Products by broadcasting fuse into one kernel, where tiny matrix products would not.
    left = (transition[..., None] * covariance).sum(axis=1)
    return (left[:, None] * transition).sum(axis=2)


def _packed(
    begins: Bool[np.ndarray, " item"],
) -> tuple[Int[np.ndarray, "row place"], Int[np.ndarray, " item"]]:
    """Pack whole runs of items into rows as long as the longest run; `begins` marks their starts.

    Return the item at each place of each row, and each item's own place in the flattened rows.
    A row is filled up with the items that follow, and the last with those from the beginning.
    """
    bounds = np.append(np.flatnonzero(begins), len(begins))
    width = np.diff(bounds).max()
    firsts = [0]
    while firsts[-1] + width < len(begins):
        firsts.append(bounds[np.searchsorted(bounds, firsts[-1] + width, "right") - 1])
    items = np.arange(len(begins))
    row = np.searchsorted(firsts, items, "right") - 1
    rows = np.add.outer(firsts, np.arange(width)) % len(begins)
    return rows, row * width + items - np.take(firsts, row)


def _observe(belief: Belief, value: Array) -> Belief:
    mean, covariance = belief
    gain = covariance[0] / covariance[0, 0]
    return mean + gain * (value - mean[0]), covariance - jnp.outer(gain, covariance[0])


def _across_gaps(
    transition: Float[Array, "order order"],
    scale: Float[Array, " time"],
    starts: Int[np.ndarray, " gap"],
    ends: Int[np.ndarray, " gap"],
) -> tuple[Float[Array, "gap order order"], Float[Array, "gap order order"]]:
    """Return the state's transition matrix, and the covariance it gains, across each gap."""
    lengths = ends - starts
    powers, doubled = jnp.eye(len(transition))[None], transition
    while len(powers) <= lengths.max():
        powers = jnp.concatenate([powers, (powers[..., None] * doubled).sum(axis=-2)])
        doubled = (doubled[..., None] * doubled).sum(axis=-2)

    gap = np.repeat(np.arange(len(lengths)), lengths)
    age = np.arange(len(gap)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    response = powers[age, :, 0] * scale[ends[gap] - age, None]
    gained = response[:, :, None] * response[:, None, :]
    return powers[lengths], jax.ops.segment_sum(gained, gap, len(lengths), indices_are_sorted=True)
