"""Recognise a user's model by what its functions return, far beyond any record's range.

Its code cannot serve: source text changes with a comment, and a trace with the version of JAX.
Saved fits hold these summaries, so the points and the formula below are part of the file format.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Float

from soilbayes.data.site import Site
from soilbayes.models.base import Model
from soilbayes.models.equations import Equations
from soilbayes.models.forcing import MOISTURES, TEMPERATURES, Forcing
from soilbayes.runtime.devices import CPU

#: By the name that a message gives each part: a summary of a function, or an option as text.
Signature: TypeAlias = dict[str, float | str]

_DRAWS, _POINTS = 8, 4096
#: Values below this count by their size, and larger ones by their logarithm.
_SMALL = 1e-8
#: A change of 0.1 % at a single point exceeds this. Rounding at all of them is far below it.
_TOLERANCE = 1e-3


def signature(
    model: Model, site: Site, draws: Mapping[str, np.ndarray], fixed: Mapping[str, float]
) -> Signature:
    """Summarise a model's functions at fixed pseudo-random drivers and pools, and its options.

    Args:
        model: The model.
        site: Supplies the names of the drivers, but not their values.
        draws: The posterior draws of the estimated parameters, of which a few are used.
        fixed: The other parameters.
    """
    values = {
        name: _thinned(draws[name] if name in draws else fixed[name]) for name in model.defaults
    }
    hours = _driver("time")
    states = [_log_uniform(f"state {name}", 1e-6, 1e6) for name in model.state_names]
    with CPU.active(), np.errstate(all="ignore"):
        drivers: Forcing = {name: _driver(name) for name in model.forcing(site, model.defaults)}

        def evaluate(draw: Mapping[str, Array]) -> Equations[Array]:
            return model.equations(hours, states, drivers, draw)

        parts: Signature = dict(model.choices)
        for parameter in model.parameters:
            if not parameter.estimated:
                parts[f"the value of {parameter.name}"] = f"{parameter.default:.6g}"
        try:
            rates, efflux, starts = jax.jit(jax.vmap(evaluate))(values)
        except Exception:
            # A user's code may take only its own record, as when it holds a series of that
            # length. That must not cost the fit, and such code gives no scenario either.
            return parts
    parts |= {name: _summary(rate) for name, rate in rates.items()}
    parts |= {f"the initial size of {name}": _summary(size) for name, size in starts.items()}
    return parts | {"the efflux": _summary(efflux)}


def differing_parts(earlier: Signature, now: Signature) -> list[str]:
    """Name the parts in which two signatures differ."""

    def same(first: Any, second: Any) -> bool:
        if isinstance(first, float) and isinstance(second, float):
            return math.isclose(first, second, rel_tol=0, abs_tol=_TOLERANCE)
        return bool(first == second)

    return [name for name in earlier | now if not same(earlier.get(name), now.get(name))]


def _thinned(draws: Any) -> Float[np.ndarray, " draw"]:
    flat = np.ravel(draws).astype(float)
    return flat[np.linspace(0, len(flat) - 1, _DRAWS).astype(int)]


def _uniform(name: str, size: int = _POINTS) -> Float[np.ndarray, " point"]:
    """Draw uniform numbers seeded by a name. NumPy keeps only this older stream unchanged."""
    return np.random.RandomState(zlib.crc32(name.encode())).random_sample(size)


def _log_uniform(name: str, low: float, high: float) -> Float[np.ndarray, " point"]:
    return low * (high / low) ** _uniform(name)


def _driver(name: str) -> Float[np.ndarray, " point"]:
    """Spread a driver over all that a soil, or a scenario, could bring."""
    if name in TEMPERATURES:
        return -50 + 140 * _uniform(name)
    if name in MOISTURES:
        return _uniform(name) ** 2  # Responses bend most in dry soil.
    if name == "step":
        return _log_uniform(name, 0.1, 24.0)
    if name == "time":
        return _log_uniform(name, 1e-1, 1e6)
    # Any other may be zero, as rain mostly is, or negative.
    signs = np.array([-1.0, 0.0, 1.0, 1.0, 1.0])[(5 * _uniform(f"sign of {name}")).astype(int)]
    return signs * _log_uniform(name, 1e-3, 1e5)


def _summary(values: Array) -> float:
    """Reduce values to a weighted sum, which a relative change in any one of them moves."""
    with np.errstate(over="ignore"):
        compressed = np.arcsinh(np.ravel(values) / _SMALL)
    weights = 1 + _uniform("weights", len(compressed))
    return math.fsum(weights * np.nan_to_num(compressed, nan=-1e3, posinf=1e3, neginf=-2e3))
