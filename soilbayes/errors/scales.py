"""How the size of the errors depends on the efflux."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike
from numpyro.distributions import Uniform

from soilbayes.data.notation.units import UNITS
from soilbayes.distributions.logarithm import log
from soilbayes.models.parameter import Parameter, within_factor

Values: TypeAlias = Mapping[str, ArrayLike]

SCHOUPS = "Schoups and Vrugt 2010"
#: In an experiment, a treatment's efflux over that of all. It scales ``sigma0``, so that a relative
#: misfit which they share is the same standardised error in each.
LEVEL = "relative_level"


@dataclass(frozen=True)
class Scale:
    """Errors of one size, ``sigma0``. A subclass lets that vary, or transforms the efflux first.

    Attributes:
        transforms: Whether errors are added to a transform, so that their mean is not zero.
    """

    transforms = False

    @property
    def prefix(self) -> str:
        """What an error model's name begins with."""
        return _PREFIXES.get(type(self), f"({type(self).__name__})")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters that set the size of the errors."""
        meaning = "error scale at zero efflux"
        return (
            Parameter("sigma0", 0.5, UNITS["efflux"], meaning, SCHOUPS, within_factor(0.1, 30)),
        )

    def sd(self, simulated: Array, values: Values) -> ArrayLike:
        """The scale of the errors in the transformed efflux."""
        return values["sigma0"] * values.get(LEVEL, 1.0)

    def in_efflux(self, simulated: Any, values: Values) -> np.ndarray:
        """The scale of the errors, carried back to the efflux itself."""
        size = self.sd(simulated, values) / np.exp(self.log_slope(simulated, values))
        return np.broadcast_to(size, simulated.shape)

    def transform(self, efflux: Array, values: Values) -> Array:
        """The quantity to which errors are added."""
        return efflux

    def inverse(self, transformed: Array, values: Values) -> Array:
        """The efflux that has this transform."""
        return transformed

    def log_slope(self, efflux: Array, values: Values) -> Array | float:
        """The logarithm of the transform's derivative."""
        return 0.0


class Linear(Scale):
    """Errors of size ``sigma0 + sigma1 x simulated``."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        meaning = "rise of the error scale with efflux"
        sigma1 = Parameter("sigma1", 0.3, "-", meaning, SCHOUPS, within_factor(0.2, 10))
        return (*super().parameters, sigma1)

    def sd(self, simulated: Array, values: Values) -> ArrayLike:  # noqa: D102
        return super().sd(simulated, values) + values["sigma1"] * simulated


class BoxCox(Scale):
    """Errors of one size in ``sign(y) c ((1 + |y| / c)^power - 1) / power``.

    This is Box and Cox's transform, mirrored so that it takes negative fluxes (John and Draper
    1980). The simulated efflux is then the centre of the errors, and no longer their mean.
    """

    transforms = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        source = "John and Draper 1980"
        # fmt: off
        return (
            *super().parameters,
            Parameter("power", 0.5, "-", "of the transform; 1 is none, and 0 the logarithm",
                      source, Uniform(0.1, 1.0), bounds=(1e-3, 1.0)),
            Parameter("offset", 0.2, UNITS["efflux"], "efflux below which it is nearly linear",
                      source, within_factor(0.2, 10), estimated=False),
        )
        # fmt: on

    def sd(self, simulated: Array, values: Values) -> ArrayLike:  # noqa: D102
        return values["sigma0"] * values.get(LEVEL, 1.0) ** values["power"]

    def transform(self, efflux: Array, values: Values) -> Array:  # noqa: D102
        power, offset = values["power"], values["offset"]
        raised = jnp.exp(power * log(1 + jnp.abs(efflux) / offset))
        return jnp.sign(efflux) * offset * (raised - 1) / power

    def inverse(self, transformed: Array, values: Values) -> Array:  # noqa: D102
        power, offset = values["power"], values["offset"]
        raised = jnp.exp(log(1 + power * jnp.abs(transformed) / offset) / power)
        return jnp.sign(transformed) * offset * (raised - 1)

    def log_slope(self, efflux: Array, values: Values) -> Array:  # noqa: D102
        return (values["power"] - 1) * log(1 + jnp.abs(efflux) / values["offset"])


_PREFIXES = {Scale: "", Linear: "W", BoxCox: "B"}
SCALES = {"constant": Scale(), "linear": Linear(), "box-cox": BoxCox()}
