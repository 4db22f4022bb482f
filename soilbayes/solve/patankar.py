"""The modified Patankar Runge-Kutta scheme MPRK22 (Burchard et al. 2003).

Both stages weight each flux by the new value of its source pool. That makes the scheme
positive and conservative at any step size, at the cost of two small linear solves.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add

import jax

from soilbayes.solve.network import Edge, Scalar

# Keeps 0/0 out of an empty pool's weight. Its inverse square, in the gradient, stays finite.
_EMPTY = 1e-100


def patankar_step(
    edges: Sequence[Edge],
    rates: Callable[[Sequence[Scalar]], Sequence[Scalar]],
    pools: Sequence[Scalar],
    step: Scalar,
) -> tuple[list[Scalar], Scalar]:
    """Advance the pools by one step, and return them with the carbon respired."""
    initial_rates = rates(pools)
    predicted = _implicit_update(edges, initial_rates, pools, step)

    weights = [old * _inverse(new + _EMPTY) for old, new in zip(pools, predicted, strict=True)]
    summed = [
        (early if source is None else early * weights[source]) + late
        for (source, _), early, late in zip(edges, initial_rates, rates(predicted), strict=True)
    ]
    corrected = _implicit_update(edges, summed, pools, step / 2)

    respiration = [
        rate * corrected[source]
        for (source, destination), rate in zip(edges, summed, strict=True)
        if source is not None and destination is None
    ]
    return corrected, step / 2 * reduce(add, respiration) if respiration else 0 * step


def _implicit_update(
    edges: Sequence[Edge], rates: Sequence[Scalar], pools: Sequence[Scalar], step: Scalar
) -> list[Scalar]:
    """Solve ``(new[i] - pools[i]) / step = input[i] + sum_j (k[j, i] new[j] - k[i, j] new[i])``.

    Gaussian elimination, unrolled over the fluxes that exist. Removing a pool reroutes what
    enters it, so pivots are sums and nothing is subtracted (Grassmann et al. 1985): the result
    is positive and conserves carbon to rounding error, however stiff the rates.
    """
    inertia = 1 / step
    supply = [inertia * pool for pool in pools]
    kept = [inertia] * len(pools)  # What stays put or is respired, per unit of each pool.
    terms: defaultdict[tuple[int, int], list[Scalar]] = defaultdict(list)
    for (source, destination), rate in zip(edges, rates, strict=True):
        if source is None:
            assert destination is not None
            supply[destination] += rate
        elif destination is None:
            kept[source] += rate
        else:
            terms[source, destination].append(rate)
    passed = {pair: reduce(add, parts) for pair, parts in terms.items()}

    eliminated = []
    depth = dict.fromkeys(range(len(pools)), 0)
    while depth:
        pool = min(depth, key=lambda p: (_fill_in(p, list(passed)), depth[p]))
        inflows = {s: passed.pop((s, d)) for s, d in list(passed) if d == pool}
        outflows = {d: passed.pop((s, d)) for s, d in list(passed) if s == pool}
        inverse = _inverse(reduce(add, outflows.values(), kept[pool]))
        direct = supply[pool] * inverse
        through = {source: rate * inverse for source, rate in inflows.items()}
        for destination, onward in outflows.items():
            supply[destination] += onward * direct
        for source, share in through.items():
            kept[source] += share * kept[pool]
            depth[source] = max(depth[source], depth[pool] + 1)
            for destination, onward in outflows.items():
                if destination != source:
                    pair, rerouted = (source, destination), share * onward
                    passed[pair] = passed[pair] + rerouted if pair in passed else rerouted
        eliminated.append((pool, direct, through))
        del depth[pool]

    new: dict[int, Scalar] = {}
    for pool, direct, through in reversed(eliminated):
        new[pool] = reduce(add, (share * new[source] for source, share in through.items()), direct)
    return [new[pool] for pool in range(len(pools))]


def _fill_in(pool: int, pairs: Sequence[tuple[int, int]]) -> int:
    """Markowitz's count: the fluxes that eliminating this pool must reroute."""
    return sum(s == pool for s, _ in pairs) * sum(d == pool for _, d in pairs)


@jax.custom_jvp
def _inverse(value: Scalar) -> Scalar:
    return 1 / value


# One multiplication by a known factor, where the stock rule for division takes three operations.
_inverse.defjvps(lambda tangent, inverse, _: -(inverse * inverse) * tangent)
