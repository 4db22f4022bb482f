"""What the declarations of published models share: processes, litter, and facts of the site."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike
from numpyro.distributions import Beta, TruncatedNormal, Uniform

from soilbayes.models import responses
from soilbayes.models.declaration import INPUT, Flux, Pool, RateLaw
from soilbayes.models.parameter import Parameter, within_factor
from soilbayes.models.time_units import HOURS

#: (drivers, parameters) -> a number that does not depend on the pools
Law: TypeAlias = Callable[[Any, Any], Any]
#: The share of a process that goes to each destination.
Shares: TypeAlias = Mapping[str, Law | float]

STOCK = "g C m-2"
FRACTION = (0.0, 1.0)
#: Powers and roots of the clay are infinitely steep at none, so it counts as this many % at least.
_LEAST_CLAY = 0.1


def process(
    name: str, source: str, to: str | Shares, rate: Law, kinetics: RateLaw | None = None
) -> list[Flux]:
    """Build the fluxes of one process, whose product goes `to` one pool or is shared among several.

    Per unit of the `source` it runs at ``rate(d, p) * kinetics(c, d, p)``. Only the kinetics read
    the pools, so all else is computed outside the solver's loop.
    """

    def flux(destination: str, share: Law | float) -> Flux:
        def law(c: Any, d: Any, p: Any) -> ArrayLike:
            part = (share(d, p) if callable(share) else share) * rate(d, p)
            return part * kinetics(c, d, p) if kinetics else part

        return Flux(source, destination, law, name)

    return [flux(*pair) for pair in ({to: 1.0} if isinstance(to, str) else to).items()]


def split(first: str, share: Law | str, rest: str) -> Shares:
    """Give the `first` pool a `share`, which is a law or a parameter, and another the `rest`."""
    law = (lambda d, p: p[share]) if isinstance(share, str) else share
    return {first: law, rest: lambda d, p: 1 - law(d, p)}


def litter(to: Shares, time_unit: str) -> list[Flux]:
    """Build the fluxes by which the yearly ``input`` enters a model with that unit of time."""
    per_year = HOURS["yr"] / HOURS[time_unit]
    return process("litter", INPUT, to, lambda d, p: p.input / per_year)


def pools_and_starts(
    stocks: Mapping[str, tuple[str, float]], source: str
) -> tuple[list[Pool], list[Parameter]]:
    """Build pools and their ``initial_...`` parameters, from each one's meaning and size."""
    pools = [Pool(name, meaning) for name, (meaning, _) in stocks.items()]
    starts = [
        Parameter(f"initial_{name}", size, STOCK, f"{name} at the start", source)
        for name, (_, size) in stocks.items()
    ]
    return pools, starts


def clay_percent(p: Any) -> Array:
    """The parameter ``clay``, kept off zero."""
    return jnp.maximum(p.clay, _LEAST_CLAY)


def adjustment(d: Any, p: Any) -> Array:
    """The factor ``speed q10_ratio^((T - 10) / 10)`` by which a soil departs from a model."""
    return p.speed * responses.q10(d.temperature + 10, p.q10_ratio)


def fixed(name: str, value: float, unit: str, meaning: str, source: str) -> Parameter:
    """Build a positive parameter that is not estimated by default."""
    return Parameter(name, value, unit, meaning, source, within_factor(value, 3), estimated=False)


def fixed_share(name: str, value: float, meaning: str, source: str) -> Parameter:
    """Build a parameter between 0 and 1 that is not estimated by default."""
    prior = Beta(1 + 8 * value, 9 - 8 * value)
    return Parameter(name, value, "-", meaning, source, prior, estimated=False, bounds=FRACTION)


def activation_energy(name: str, value: float, of: str, source: str) -> Parameter:
    """Build an activation energy, with a prior that allows any Q10 from 1 to 4 at 20 °C."""
    prior = TruncatedNormal(50.0, 25.0, low=0.0)
    return Parameter(name, value, "kJ mol-1", f"activation energy of {of}", source, prior)


def litter_input(value: float, source: str) -> Parameter:
    """Build ``input``, with a prior that runs from deserts to rainforests."""
    return Parameter("input", value, f"{STOCK} yr-1", "litter", source, within_factor(400.0, 10))


def speed(of: str) -> Parameter:
    """Build ``speed``, a factor on the published rates."""
    return Parameter("speed", 1.0, "-", f"factor on {of}", prior=within_factor(1.0, 5))


def q10_ratio() -> Parameter:
    """Build ``q10_ratio``, which `adjustment` reads."""
    meaning = "the soil's Q10 over the original model's"
    return Parameter("q10_ratio", 1.0, "-", meaning, prior=within_factor(1.0, 2))


def of_site(source: str, **values: float) -> list[Parameter]:
    """Build the named facts of a site, with the `values` of a `source`'s example."""
    percent = Uniform(0.0, 100.0), (0.0, 100.0)
    known = {
        "clay": ("%", "clay content", *percent),
        "silt": ("%", "silt content", *percent),
        "ph": ("-", "the soil's pH", Uniform(3.0, 9.0), (0.0, 14.0)),
        "porosity": ("m3 m-3", "pore space", Beta(9.0, 9.0), (0.01, 1.0)),
        "bulk_density": ("g cm-3", "bulk density", within_factor(1.1, 1.5), (0.01, 2.65)),
        "depth": ("m", "depth of the soil that the pools fill", within_factor(0.3, 3), (1e-3, 10)),
    }
    source = f"{source}; set it for the site"
    return [
        Parameter(name, values[name], unit, meaning, source, prior, False, bounds)
        for name, (unit, meaning, prior, bounds) in known.items()
        if name in values
    ]
