"""The eight fuzzy membership functions, by their names in Dou and Yang (2018)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_HALF = np.sqrt(2 * np.log(2))  # A normal curve has halved so many sds from its centre.


class Membership(NamedTuple):
    """A fuzzy set's shape.

    ``degree(x, *parameters)`` is the membership of x. ``around(centre, reach)`` gives parameters
    that make it about 1/2 at ``centre ± reach``.
    """

    degree: Callable[..., Any]
    around: Callable[[Any, Any], tuple[Any, ...]]


def _gauss(x: Any, sd: Any, centre: Any) -> Any:
    return jnp.exp(-(((x - centre) / sd) ** 2) / 2)


def _gauss2(x: Any, left_sd: Any, left: Any, right_sd: Any, right: Any) -> Any:
    rising = _gauss(jnp.minimum(x, left), left_sd, left)
    return rising * _gauss(jnp.maximum(x, right), right_sd, right)


def _ramp(x: Any, foot: Any, top: Any) -> Any:
    return ((x - foot) / jnp.maximum(top - foot, 1e-6)).clip(0, 1)


def _trapezoid(x: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return jnp.minimum(_ramp(x, a, b), 1 - _ramp(x, c, d))


def _pi(x: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def eased(t: Any) -> Any:
        return jnp.where(t < 0.5, 2 * t**2, 1 - 2 * (1 - t) ** 2)

    return eased(_ramp(x, a, b)) * (1 - eased(_ramp(x, c, d)))


def _sigmoid(x: Any, slope: Any, centre: Any) -> Any:
    return jax.nn.sigmoid(slope * (x - centre))


def _bell(x: Any, width: Any, power: Any, centre: Any) -> Any:
    return jax.nn.sigmoid(-power * jnp.log(((x - centre) / width) ** 2 + 1e-12))


def _shoulders(centre: Any, reach: Any) -> tuple[Any, ...]:
    return tuple(centre + times * reach for times in (-1.6, -0.4, 0.4, 1.6))


MEMBERSHIPS = {
    "gaussmf": Membership(_gauss, lambda c, r: (r / _HALF, c)),
    "gauss2mf": Membership(
        _gauss2, lambda c, r: (0.6 * r / _HALF, c - 0.4 * r, 0.6 * r / _HALF, c + 0.4 * r)
    ),
    "pimf": Membership(_pi, _shoulders),
    "dsigmf": Membership(
        lambda x, a, b, c, d: jnp.abs(_sigmoid(x, a, b) - _sigmoid(x, c, d)),
        lambda c, r: (4 / r, c - r, 4 / r, c + r),
    ),
    "trapmf": Membership(_trapezoid, _shoulders),
    "psigmf": Membership(
        lambda x, a, b, c, d: _sigmoid(x, a, b) * _sigmoid(x, c, d),
        lambda c, r: (4 / r, c - r, -4 / r, c + r),
    ),
    "trimf": Membership(
        lambda x, a, b, c: _trapezoid(x, a, b, b, c), lambda c, r: (c - 2 * r, c, c + 2 * r)
    ),
    "gbellmf": Membership(_bell, lambda c, r: (r, 2.0, c)),
}
