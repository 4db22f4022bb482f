"""The baseline that a pool model has to beat."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.distributions import Normal

from soilbayes.exceptions import InputError
from soilbayes.models import responses
from soilbayes.models.base import Method, Model, Run
from soilbayes.models.parameter import Parameter, within_factor

_REFERENCE_MOISTURE = 0.2
_DRIEST = 1e-3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Q10Regression(Model):
    """``efflux = base_efflux x q10^((T - 20) / 10) x (moisture / 0.2)^moisture_power``."""

    def _solve(
        self,
        drivers: Mapping[str, Float[np.ndarray, " step"]],
        step: float,
        values: Mapping[str, Array],
        initial: Mapping[str, Array],
        method: Method,
    ) -> Run:
        if initial:
            raise InputError(f"{self.name} has no pools; leave out initial.")
        log_wetness = np.log(np.maximum(drivers["moisture"], _DRIEST) / _REFERENCE_MOISTURE)
        warmth = responses.q10(drivers["temperature"], values["q10"])
        wetness = jnp.exp(values["moisture_power"] * log_wetness)
        return Run(values["base_efflux"] * warmth * wetness, {}, "closed form")

    def _structure(self) -> list[str]:
        return ["efflux = base_efflux x q10^((T - 20) / 10) x (moisture / 0.2)^moisture_power"]


def q10_regression() -> Q10Regression:
    """Q10 times a power of moisture."""
    # fmt: off
    parameters = (
        Parameter("base_efflux", 2.0, "µmol CO2 m-2 s-1", "efflux at 20 °C and 0.2 m3 m-3",
                  "our default", within_factor(2.0, 30)),
        Parameter("q10", 2.0, "-", "factor for each 10 °C",
                  "the conventional value", within_factor(2.0, 3)),
        Parameter("moisture_power", 1.0, "-", "exponent of moisture",
                  "linear, as in Zhang et al. 2014", Normal(1.0, 1.0), bounds=(-np.inf, np.inf)),
    )
    # fmt: on
    return Q10Regression(
        name="Q10", description="a regression on temperature and moisture", parameters=parameters
    )
