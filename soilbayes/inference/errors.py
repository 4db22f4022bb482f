"""Error models: what is assumed of the gap between observed and simulated efflux."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float
from numpyro import distributions as dist

from soilbayes.data.units import UNITS
from soilbayes.distributions import AutoregressiveSeries, SkewExponentialPower, ar_coefficients
from soilbayes.exceptions import InputError
from soilbayes.models.parameter import Parameter, within_factor

#: The eight error models of Elshall et al. (2019).
PAPER_ERRORS = ("SLS", "WLS", "SLS-AC", "WLS-AC", "SEP", "WSEP", "SEP-AC", "WSEP-AC")

_NAME = re.compile(r"(SLS|WLS|SEP|WSEP)(-AC([1-9])?(\+)?)?")
_SOURCE = "Schoups and Vrugt 2010"


@dataclass(frozen=True)
class ErrorModel:
    """A choice of scale, correlation and innovation law (Elshall et al. 2019, section 2.1).

    Attributes:
        weighted: The scale is ``sigma0 + sigma1 x simulated``, rather than ``sigma0``.
        skewed: The innovations are SEP, with ``xi`` and ``beta``, rather than normal.
        order: The order of the autoregression; 0 for independent errors.
        scale_first: Errors are scaled before the autoregression (Evin et al. 2013), not after.
    """

    weighted: bool = True
    skewed: bool = True
    order: int = 0
    scale_first: bool = False

    @property
    def name(self) -> str:
        """The name that `error_model` takes."""
        law = [["SLS", "WLS"], ["SEP", "WSEP"]][self.skewed][self.weighted]
        if not self.order:
            return law
        return f"{law}-AC{self.order if self.order > 1 else ''}{'+' * self.scale_first}"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Its own parameters. Their defaults are where the optimiser starts."""
        signed = (-1.0, 1.0)
        # fmt: off
        sigma0 = Parameter("sigma0", 0.5, UNITS["efflux"], "error scale at zero efflux",
                           _SOURCE, within_factor(0.1, 30))
        sigma1 = Parameter("sigma1", 0.3, "-", "rise of the error scale with efflux",
                           _SOURCE, within_factor(0.2, 10))
        xi = Parameter("xi", 1.0, "-", "skew; above 1 is to the right",
                       _SOURCE, within_factor(1.0, 3))
        beta = Parameter("beta", 0.4, "-", "kurtosis; 0 is normal, 1 is Laplace",
                         _SOURCE, dist.Uniform(*signed), bounds=signed)
        correlations = [
            Parameter(name, 0.0, "-", f"partial autocorrelation at lag {lag}",
                      _SOURCE, dist.Uniform(*signed), bounds=signed)
            for lag, name in enumerate(self._correlation_names, 1)
        ]
        # fmt: on
        return (sigma0, *[sigma1] * self.weighted, *[xi, beta] * self.skewed, *correlations)

    def distribution(
        self,
        simulated: Float[Array, " time"],
        values: Mapping[str, ArrayLike],
        observed: Bool[np.ndarray, " time"] | None = None,
    ) -> dist.Distribution:
        """The law of the efflux. If autocorrelated, it is one series with gaps; see `observed`."""
        scale = values["sigma0"] + (values["sigma1"] * simulated if self.weighted else 0.0)
        shape = {name: values[name] for name in ("xi", "beta") if self.skewed}
        # Validation would raise on a failed solve, which must only be rejected.
        if self.order:
            partial = jnp.stack([jnp.asarray(values[name]) for name in self._correlation_names])
            return AutoregressiveSeries(
                simulated,
                scale,
                partial,
                **shape,
                observed=observed,
                scale_first=self.scale_first,
                validate_args=False,
            )
        return self.innovation(simulated, scale, values)

    def innovation(
        self, mean: ArrayLike, sd: ArrayLike, values: Mapping[str, ArrayLike]
    ) -> dist.Distribution:
        """The law of one innovation, moved to a mean and a standard deviation."""
        if self.skewed:
            return SkewExponentialPower(mean, sd, values["xi"], values["beta"], validate_args=False)
        return dist.Normal(mean, sd, validate_args=False)

    def derived(self, values: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        """Above order 1, the coefficients ``phi1, phi2, ...`` of the autoregression."""
        if self.order < 2:
            return {}
        partial = np.stack(np.broadcast_arrays(*(values[n] for n in self._correlation_names)), -1)
        phi = np.asarray(ar_coefficients(partial))
        varying = [lag for lag in range(self.order) if np.ptp(phi[..., lag]) > 0]
        return {f"phi{lag + 1}": phi[..., lag] for lag in varying}

    @property
    def _correlation_names(self) -> list[str]:
        return ["phi1"] if self.order == 1 else [f"pacf{lag + 1}" for lag in range(self.order)]


def error_model(name: str) -> ErrorModel:
    """An error model by name.

    SLS, WLS, SEP and WSEP have independent errors. The ending -AC adds the paper's
    autoregression, -AC2 makes it second order, and a final + scales the errors first.
    """
    match = _NAME.fullmatch(str(name).upper())
    if match is None:
        raise InputError(
            f"There is no error model {name!r}; choose from {', '.join(PAPER_ERRORS)}, "
            "with -AC2 for second order or -AC+ to scale first."
        )
    law, correlated, order, scale_first = match.groups()
    return ErrorModel(
        weighted=law.startswith("W"),
        skewed=law.endswith("SEP"),
        order=int(order or 1) if correlated else 0,
        scale_first=bool(scale_first),
    )
