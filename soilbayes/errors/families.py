"""The families of distributions that an error, or an innovation, may follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, Normal, Uniform, constraints

from soilbayes.distributions import SkewedGeneralisedT, SkewExponentialPower
from soilbayes.distributions.quantiles import Standardised
from soilbayes.errors.scales import SCHOUPS, Values
from soilbayes.exceptions import InputError
from soilbayes.models.parameter import Parameter, within_factor

_VRUGT = "Vrugt et al. 2022"
SIGNED = (-1.0, 1.0)


class Family:
    """A family of errors of your own: ``efflux = simulated + scale x (draw - mean of draws)``.

    Args:
        distribution: A numpyro distribution on the whole real line, with a finite variance; or a
            class or function that makes one from the `parameters`, as keywords. One that you wrote
            needs only a normalised ``log_prob``.
        parameters: The shape parameters, which a fit estimates with the others.
        name: What results call the family. By default, the distribution's class.
    """

    def __init__(
        self,
        distribution: Distribution | Callable[..., Distribution],
        parameters: Sequence[Parameter] = (),
        name: str = "",
    ) -> None:
        self._make = distribution
        if not isinstance(parameters, Sequence):
            raise InputError("A family's parameters must be a list, such as [Parameter('df', 6)].")
        self.parameters = tuple(parameters)
        try:
            example = self._distribution({p.name: p.default for p in self.parameters})
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"The family cannot be made ({error}); give a numpyro distribution such as "
                "StudentT(4.0), or sb.Family(StudentT, [Parameter('df', 6.0, bounds=(2, 100))])."
            ) from error
        if not isinstance(example, Distribution) or example.shape():
            raise InputError(f"The family is {example!r}; give a distribution of one number.")
        self.name = f"({name or type(example).__name__})"
        if example.support not in (None, constraints.real) or not jnp.isfinite(
            Standardised(example).sd
        ):
            raise InputError(
                f"Errors can have either sign and must have a finite variance, unlike {self.name}; "
                "choose a family on the whole real line, such as StudentT(3.0)."
            )
        if not abs((mass := float(Standardised(example).mass)) - 1) < 0.01:
            raise InputError(
                f"The density of {self.name} integrates to {mass:.3g}, which would bias its scale "
                "and shape; normalise its log_prob."
            )

    def standardised(self, values: Values) -> tuple[Distribution, Any]:
        """The member of the family with mean 0 and variance 1, and its sd per unit of scale."""
        standard = Standardised(self._distribution(values))
        return standard, standard.sd

    def _distribution(self, values: Values) -> Any:
        if isinstance(self._make, Distribution):
            return self._make
        return self._make(**{p.name: values[p.name] for p in self.parameters})


@dataclass(frozen=True)
class NamedFamily:
    """A family that has mean 0 and variance 1 as it is, with the shape parameters left free."""

    name: str
    distribution: Callable[..., Distribution]
    shapes: tuple[str, ...] = ()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The declarations of the free shape parameters."""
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

    def standardised(self, values: Values) -> tuple[Distribution, Any]:
        """The member of the family at these values, and its sd per unit of scale.

        A t family is scaled by the width of its core, which stays put as ``df`` nears 2.
        """
        shapes: Any = {name: values[name] for name in self.shapes}
        sd = (1 - 2 / shapes["df"]) ** -0.5 if "df" in shapes else 1.0
        # Validation would raise on a failed solve, which must only be rejected.
        return self.distribution(**shapes, validate_args=False), sd


FAMILIES = {
    family.name: family
    for family in (
        NamedFamily("LS", Normal),
        NamedFamily("SEP", SkewExponentialPower, ("xi", "beta")),
        NamedFamily("T", SkewedGeneralisedT, ("df",)),
        NamedFamily("ST", SkewedGeneralisedT, ("skew", "df")),
        NamedFamily("SGT", SkewedGeneralisedT, ("skew", "df", "peak")),
    )
}
