"""How errors depend on those before them."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.distributions import Beta, Distribution, Uniform

from soilbayes.distributions import AutoregressiveSeries, DriftingSeries, ar_coefficients
from soilbayes.errors.drift import Persistence
from soilbayes.errors.families import SIGNED
from soilbayes.errors.level import level_parameter
from soilbayes.errors.scales import SCHOUPS, Values
from soilbayes.models.parameter import Parameter, within_factor

#: The limit of a restricted autocorrelation; Schoups and Vrugt (2010) fix it at this.
RESTRICTED = 0.4


class Spacing(NamedTuple):
    """When a record's errors fall.

    Attributes:
        hours: From the observation before; 0 for the first.
        wet: Whether the soil was wetted in the day before.
        places: Where each lies among the values of the series.
        compiled: Whether a recursion may take the compiled path.
    """

    hours: Float[np.ndarray, " observation"]
    wet: Bool[np.ndarray, " observation"]
    places: Int[np.ndarray, " observation"]
    compiled: bool = True


class Correlation:
    """Independent errors. Its heirs join them into a series.

    Attributes:
        joint: Whether the correlation is part of the likelihood.
        afterwards: Whether it is estimated from the residuals instead.
        weighted: Whether it then scales the likelihood down to the effective sample size.
        on_lattice: Whether the series needs even steps, with empty places in the gaps.
    """

    joint = afterwards = weighted = on_lattice = False

    @property
    def found_afterwards(self) -> tuple[str, ...]:
        """The names that a fit adds to its fixed values."""
        return ("weight", *Persistence._fields * self.afterwards)

    def parameters(self) -> tuple[Parameter, ...]:
        """Its own parameters."""
        return ()

    def derived(self, values: Values) -> dict[str, np.ndarray]:
        """What is reported beside them."""
        return {}

    def series(
        self, mean: Array, sd: Array, law: Distribution, values: Values, spacing: Spacing
    ) -> AutoregressiveSeries | DriftingSeries | None:
        """The joint law, if the errors are correlated."""
        return None

    def sample(
        self,
        key: PRNGKeyArray,
        mean: Array,
        sd: Array,
        law: Distribution,
        values: Values,
        spacing: Spacing,
    ) -> Float[Array, " place"]:
        """One series, run freely."""
        series = self.series(mean, sd, law, values, spacing)
        if series is None:
            return mean + sd * law.sample(key, mean.shape)
        return series.sample_copula(key) if self.afterwards else series.sample(key)


@dataclass(frozen=True)
class Autoregression(Correlation):
    """AR(`order`), scaled after the filter as in the paper, or first (Evin et al. 2013)."""

    order: int = 1
    scale_first: bool = False
    limit: float = 1.0
    joint = on_lattice = True

    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        prior, meaning = Uniform(-self.limit, self.limit), "partial autocorrelation at lag {}"
        return tuple(
            Parameter(name, 0.0, "-", meaning.format(lag), SCHOUPS, prior, bounds=SIGNED)
            for lag, name in enumerate(self._names, 1)
        )

    def derived(self, values: Values) -> dict[str, np.ndarray]:
        """Above order 1, the coefficients ``phi1, phi2, ...``."""
        if self.order < 2:
            return {}
        partial = np.stack(np.broadcast_arrays(*(values[name] for name in self._names)), -1)
        phi = np.asarray(ar_coefficients(partial))
        varying = [lag for lag in range(self.order) if np.ptp(phi[..., lag]) > 0]
        return {f"phi{lag + 1}": phi[..., lag] for lag in varying}

    def series(  # noqa: D102
        self, mean: Array, sd: Array, law: Distribution, values: Values, spacing: Spacing
    ) -> AutoregressiveSeries:
        return AutoregressiveSeries(
            mean,
            sd,
            jnp.stack([jnp.asarray(values[name]) for name in self._names]),
            innovation=law,
            observed=np.bincount(spacing.places).astype(bool),
            scale_first=self.scale_first,
            validate_args=False,
        )

    @property
    def _names(self) -> list[str]:
        return ["phi1"] if self.order == 1 else [f"pacf{lag + 1}" for lag in range(self.order)]


class Discrepancy(Correlation):
    """A slow discrepancy plus white noise, which on even steps is ARMA(1, 1)."""

    joint = True

    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        source = "Reichert and Schuwirth 2012"
        # fmt: off
        return (
            Parameter("drift_share", 0.5, "-", "share of the error variance that drifts",
                      source, Beta(2.0, 1.0), bounds=(0.0, 1.0)),
            Parameter("drift_time", 24.0, "h", "time scale of that drift",
                      source, within_factor(48.0, 20)),
        )
        # fmt: on

    def series(  # noqa: D102
        self, mean: Array, sd: Array, law: Distribution, values: Values, spacing: Spacing
    ) -> DriftingSeries:
        fading = spacing.hours / values["drift_time"]
        return _drifting(mean, sd, [values["drift_share"]], [fading], law, spacing)


class WetAndDry(Correlation):
    """AR(1) with one time scale in the day after wetting, and another in between."""

    joint = True

    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        meaning, source = "time scale of errors {} wettings", "Ammann et al. 2019"
        return (
            Parameter("wet_time", 2.0, "h", meaning.format("in"), source, within_factor(3.0, 20)),
            Parameter(
                "dry_time", 2.0, "h", meaning.format("between"), source, within_factor(12.0, 20)
            ),
        )

    def series(  # noqa: D102
        self, mean: Array, sd: Array, law: Distribution, values: Values, spacing: Spacing
    ) -> DriftingSeries:
        fading = spacing.hours / jnp.where(spacing.wet, values["wet_time"], values["dry_time"])
        return _drifting(mean, sd, [1.0], [fading], law, spacing)


@dataclass(frozen=True)
class Afterwards(Correlation):
    """The soil model is fitted as if errors were independent; a fast and a slow drift after it.

    Their shares and times are a `Persistence`, which a fit adds to its fixed values.
    """

    weighted: bool = False
    afterwards = True

    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        return (level_parameter(),) if self.weighted else ()

    def series(  # noqa: D102
        self, mean: Array, sd: Array, law: Distribution, values: Values, spacing: Spacing
    ) -> DriftingSeries:
        shares = [values["fast_share"], values["slow_share"]]
        fading = [spacing.hours / values[name] for name in ("fast_time", "slow_time")]
        return _drifting(mean, sd, shares, fading, law, spacing)


def _drifting(
    mean: Array, sd: Array, shares: list, fading: list, law: Distribution, spacing: Spacing
) -> DriftingSeries:
    arrays = jnp.asarray(shares), jnp.stack(fading)
    return DriftingSeries(mean, sd, *arrays, law, compiled=spacing.compiled, validate_args=False)


CORRELATIONS = {
    "": Correlation(),
    **{
        f"AC{order if order > 1 else ''}{'+' * first}": Autoregression(order, first)
        for order in range(1, 10)
        for first in (False, True)
    },
    "ACR": Autoregression(scale_first=True, limit=RESTRICTED),
    "ARMA": Discrepancy(),
    "WD": WetAndDry(),
    "2S": Afterwards(),
    "EFF": Afterwards(weighted=True),
}
