"""Any pool model in a jar: no inputs, no leaching, and a known stock of carbon on day 0."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike
from numpyro.distributions import Normal
from scipy.special import logit

from soilbayes.data.notation.units import STOCK_UNITS
from soilbayes.distributions.logit_normal import LogitNormal
from soilbayes.exceptions import InputError, unknown
from soilbayes.models.base import Model
from soilbayes.models.declaration import INPUT, Flux, Pool
from soilbayes.models.equilibrium import HOURS_PER_YEAR
from soilbayes.models.first_order import linear_model
from soilbayes.models.forcing import probe_readings
from soilbayes.models.parameter import Parameter, within_factor
from soilbayes.models.pools import PoolModel

CONTENT = "mg C g-1"
#: The driver by which a solver step of one day stands for so many days.
PACE = "pace"
#: The values of the option ``jar``, by whether the jars differ in temperature and in moisture.
JAR_OPTIONS: dict[tuple[bool, bool], bool | str] = {
    (False, False): True,
    (True, False): "temperature",
    (False, True): "moisture",
    (True, True): "both",
}
_DAYS_PER_YEAR = HOURS_PER_YEAR / 24
_LEAST_FRACTION = 1e-6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JarModel(PoolModel):
    """A pool model with its pools in mg C g-1, and its efflux in µg C g-1 d-1.

    The rate laws are those of the original, which get the pools in their own unit.

    Attributes:
        original: The model that it was made from.
        is_plain: Whether that is ``parallel``, ``series`` or ``feedback`` without responses of its
            own. Its turnover times are then in days.
        shared_out: The pools in the order in which each takes its fraction of the carbon that is
            left. The last takes the rest.
    """

    _UNITS = (CONTENT,)

    original: PoolModel
    is_plain: bool = False
    shared_out: Sequence[str] = field(default_factory=tuple)

    def efflux_per_loss(self, parameters: Any) -> ArrayLike:
        """The µg C g-1 d-1 that come of respiring 1 mg C g-1 an hour."""
        return 24_000.0

    def rates(
        self, pools: Sequence[Array], now: Mapping[str, Array], values: Mapping[str, Array]
    ) -> list[Array]:
        """Each flux's rate per hour, times any `PACE`."""
        return [rate * now.get(PACE, 1.0) for rate in super().rates(pools, now, values)]

    def fractions(self, sizes: Mapping[str, float]) -> dict[str, float]:
        """The values of the ``fraction_`` parameters that start the pools in these proportions."""
        for name in sizes.keys() - set(self.state_names):
            raise unknown(f"pool of {self.original.name} called", name, self.state_names)
        if lacking := [name for name in self.state_names if name not in sizes]:
            raise InputError(f"pools lacks {', '.join(lacking)}; give every pool, or none.")
        return _fractions({name: sizes[name] for name in self.shared_out})

    def _declared_rates(
        self,
        pools: Sequence[Array],
        now: Mapping[str, Any],
        values: Mapping[str, Array],
        fluxes: Sequence[Flux] = (),
    ) -> list[Array]:
        own: dict[str, Any] = {**self.original.defaults, **values}
        if self.is_plain:
            own |= {k: own[k] / _DAYS_PER_YEAR for k in own if k.startswith("turnover")}
        else:
            per_square_metre = STOCK_UNITS[self.original.unit]
            depth = 1.0 if self.original.unit == "mg C cm-3" else own["depth"]
            pools = [
                pool * (1000 * own["bulk_density"] * depth / per_square_metre) for pool in pools
            ]
        rates = super()._declared_rates(pools, now, own, fluxes)
        pairs = zip(fluxes or self.fluxes, rates, strict=True)
        return [rate * self._response(flux.source, now, values) for flux, rate in pairs]

    def _response(self, pool: str, now: Mapping[str, Any], p: Mapping[str, Array]) -> Any:
        """``q10^((T - T0) / 10) exp(slope x + curvature x^2)``, for the conditions that vary."""
        exponent: Any = 0.0
        if "reference_temperature" in self.defaults:
            ratio = p["q10_ratio"] if pool != self.state_names[0] else 1.0
            exponent = (
                jnp.log(p["q10"] * ratio) * (now["temperature"] - p["reference_temperature"]) / 10
            )
        if "reference_water" in self.defaults and "water" in now:
            wetness = (now["water"] - p["reference_water"]) / p["water_reach"]
            exponent += wetness * (p["water_slope"] + p["water_curvature"] * wetness)
        return exponent + 1 if isinstance(exponent, float) else jnp.exp(exponent)


def in_jar(soil: Model, option: object, plain_pools: int | None = None) -> JarModel:
    """Put a model in a jar.

    Args:
        soil: The model.
        option: One of `JAR_OPTIONS`: the conditions to which a response is added.
        plain_pools: For ``parallel``, ``series`` and ``feedback``, how many pools they have.
    """
    if not isinstance(soil, PoolModel):
        raise InputError(
            f"{soil.name} has no pools and fluxes to share a jar's carbon between; choose a pool "
            "model, such as parallel."
        )
    varied = {value: key for key, value in JAR_OPTIONS.items()}
    if not isinstance(option, bool | str) or option not in varied:
        raise unknown("value of the option jar called", option, varied)
    warmed, watered = varied[option]
    if plain_pools:
        soil = linear_model(soil.name, plain_pools, "none", "none")
    sizes = dict(sorted(_usual_start(soil).items(), key=lambda item: item[1]))
    parameters = [
        *(_in_days(soil) if plain_pools else _with_soil_mass(soil)),
        *(fraction(name, share) for name, share in _fractions(sizes).items()),
        *_temperature_parameters() * bool(warmed and plain_pools),
        *_water_parameters() * watered,
        Parameter("carbon", 20.0, CONTENT, "carbon on day 0", "measured", estimated=False),
    ]
    return JarModel(
        name=soil.name,
        description=f"{plain_pools} pools in a jar"
        if plain_pools
        else f"in a jar, {soil.description}",
        pools=[Pool(p.name, p.meaning, partial(_start, [*sizes], p.name)) for p in soil.pools],
        fluxes=[f for f in soil.fluxes if f.source != INPUT and f.destination not in soil.losses],
        parameters=parameters,
        unit=CONTENT,
        time_unit=soil.time_unit,
        thermal=("q10",) * warmed if plain_pools else soil.thermal,
        probe=soil.probe,
        networks=soil.networks,
        original=soil,
        is_plain=bool(plain_pools),
        shared_out=tuple(sizes),
    )


def fraction(name: str, usual: float, logit_sd: float = 0.7) -> Parameter:
    """Declare a pool's share of the carbon that smaller pools have left."""
    usual = float(np.clip(usual, _LEAST_FRACTION, 0.99))
    meaning = (
        f"share of the starting carbon in {name.removeprefix('fraction_')}, after smaller pools"
    )
    prior = LogitNormal(float(logit(usual)), logit_sd)
    return Parameter(name, usual, "-", meaning, prior=prior, bounds=(0.0, 1.0))


def _start(order: Sequence[str], pool: str, d: Any, p: Any) -> Any:
    left = p.carbon
    for earlier in order[: order.index(pool)]:
        left = left * (1 - p[f"fraction_{earlier}"])
    return left if pool == order[-1] else left * p[f"fraction_{pool}"]


def _fractions(sizes: Mapping[str, float]) -> dict[str, float]:
    """Undo `_start`, for pools in their order."""
    values = np.array(list(sizes.values()))
    shares = values / np.cumsum(values[::-1])[::-1].clip(1e-300)
    return {
        f"fraction_{name}": float(share)
        for name, share in zip(list(sizes)[:-1], shares, strict=False)
    }


def _usual_start(soil: PoolModel) -> dict[str, float]:
    """The pools as the model declares them, or all alike if that takes a site's own drivers."""
    hours = pd.date_range("2000-01-01", periods=2, freq="h")
    weather = pd.DataFrame({"temperature": 20.0, "moisture": 0.25, "rain": 0.0}, hours)
    sizes = np.ones(len(soil.pools))
    with suppress(InputError):
        values: Any = soil.defaults
        drivers = soil._forcing(probe_readings(weather, weather, soil.probe), values)
        sizes = np.asarray(soil.starting_states(drivers, values, {}))
    return dict(zip(soil.state_names, sizes.tolist(), strict=True))


def _in_days(soil: PoolModel) -> list[Parameter]:
    """The parameters of a plain linear model that act in a jar."""
    found: list[Parameter] = []
    for p in soil.parameters:
        if p.name.startswith("turnover"):
            days = 10 * 20.0 ** len([q for q in found if q.unit == "d"])
            found.append(Parameter(p.name, days, "d", p.meaning))
        elif p.name.startswith(("share", "feedback")) and soil.name != "parallel":
            found.append(replace(p, prior=LogitNormal(float(logit(p.default)), 1.0)))
    return found


def _with_soil_mass(soil: PoolModel) -> list[Parameter]:
    """A model's parameters, with those that turn mg C g-1 into its own unit."""
    source = "our default; set it for the soil"
    added = (
        Parameter("bulk_density", 1.0, "g cm-3", "dry soil in a volume", source, estimated=False),
        Parameter(
            "depth", 0.2, "m", "of the soil that the model stands for", source, estimated=False
        ),
    )
    return [*soil.parameters, *(p for p in added if p.name not in soil.defaults)]


def _temperature_parameters() -> list[Parameter]:
    # fmt: off
    return [
        Parameter("q10", 2.0, "-", "factor on every rate for each 10 °C",
                  "the conventional value", within_factor(2.0, 2.5)),
        Parameter("q10_ratio", 1.0, "-", "Q10 of the slower pools over that of the first",
                  prior=within_factor(1.0, 2), estimated=False),
        Parameter("reference_temperature", 20.0, "°C", "at which the turnover times hold",
                  prior=Normal(20.0, 10.0), estimated=False),
    ]
    # fmt: on


def _water_parameters() -> list[Parameter]:
    signed = Normal(0.0, 1.0)
    # fmt: off
    return [
        Parameter("water_slope", 0.0, "-", "rise of the log rate from middling to the wettest jars",
                  prior=signed),
        Parameter("water_curvature", 0.0, "-", "its bend; below 0 gives an optimum", prior=signed),
        Parameter("reference_water", 0.0, "-", "middle of the jars' moistures",
                  prior=signed, estimated=False),
        Parameter("water_reach", 1.0, "-", "half of their range", estimated=False),
    ]
    # fmt: on
