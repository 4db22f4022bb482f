"""The shapes that an error, or an innovation, may have."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpyro.distributions import Distribution, Normal, Uniform

from soilbayes.distributions import SkewedGeneralisedT, SkewExponentialPower
from soilbayes.errors.scales import SCHOUPS, Values
from soilbayes.models.parameter import Parameter, within_factor

_VRUGT = "Vrugt et al. 2022"
SIGNED = (-1.0, 1.0)


class Law(NamedTuple):
    """A family of distributions, and the names of the shape parameters that are left free."""

    family: Callable[..., Distribution]
    shapes: tuple[str, ...] = ()

    def parameters(self) -> tuple[Parameter, ...]:
        """Its own parameters."""
        # fmt: off
        every = (
            Parameter("xi", 1.0, "-", "skew; above 1 is to the right",
                      SCHOUPS, within_factor(1.0, 3)),
            Parameter("beta", 0.4, "-", "kurtosis; 0 is normal, 1 is Laplace",
                      SCHOUPS, Uniform(*SIGNED), bounds=SIGNED),
            Parameter("skew", 0.0, "-", "skew; above 0 is to the right",
                      _VRUGT, Normal(0.0, 0.4), bounds=SIGNED),
            Parameter("df", 6.0, "-", "degrees of freedom; few make heavy tails",
                      _VRUGT, within_factor(6.0, 4), bounds=(2.0, np.inf)),
            Parameter("peak", 2.0, "-", "exponent at the mode; 2 is round, 1 is pointed",
                      _VRUGT, within_factor(2.0, 2), bounds=(1.0, np.inf)),
        )
        # fmt: on
        return tuple(parameter for parameter in every if parameter.name in self.shapes)

    def sd_per_scale(self, values: Values) -> Any:
        """A t law is scaled by the width of its core, which stays put as ``df`` nears 2."""
        return (1 - 2 / values["df"]) ** -0.5 if "df" in self.shapes else 1.0

    def standard(self, values: Values) -> Distribution:
        """The law with mean 0 and variance 1."""
        # Validation would raise on a failed solve, which must only be rejected.
        return self.family(**{name: values[name] for name in self.shapes}, validate_args=False)


LAWS = {
    "LS": Law(Normal),
    "SEP": Law(SkewExponentialPower, ("xi", "beta")),
    "T": Law(SkewedGeneralisedT, ("df",)),
    "ST": Law(SkewedGeneralisedT, ("skew", "df")),
    "SGT": Law(SkewedGeneralisedT, ("skew", "df", "peak")),
}
