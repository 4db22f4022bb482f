"""How errors depend on those before them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpyro.distributions import Beta, Distribution, Uniform

from soilbayes.distributions import AutoregressiveSeries, DriftingSeries, ar_coefficients
from soilbayes.errors.families import SIGNED
from soilbayes.errors.scales import SCHOUPS, Values
from soilbayes.models.parameter import Parameter, within_factor

#: The limit of a restricted autocorrelation; Schoups and Vrugt (2010) fix it at this.
RESTRICTED = 0.4


#: What a fit estimates from the residuals, and not jointly with the parameters.
Estimates: TypeAlias = dict[str, float]


class Marginals(NamedTuple):
    """The distribution of each transformed reading: the `family`, moved to a `mean` and an `sd`."""

    mean: Float[Array, " place"]
    sd: Float[Array, " place"]
    family: Distribution


class Spacing(eqx.Module):
    """When a stream's readings fall.

    An autoregression needs a regular series, so for it the readings take places on a lattice of
    their typical interval, with empty places in the gaps. Otherwise each place is a reading.

    Attributes:
        hours: From the reading before; 0 for the first.
        wet: Whether the soil was wetted in the day before.
        counted: How many readings each stands for: 1, unless the series is padded or thinned.
        lattice: The bytes of `occupied`, since compiled code must be able to hash them.
        compiled: Whether a recursion may take the compiled path.
    """

    hours: Float[np.ndarray, " reading"]
    wet: Bool[np.ndarray, " reading"]
    counted: Float[np.ndarray, " reading"]
    lattice: bytes | None = eqx.field(static=True)
    compiled: bool = eqx.field(static=True)

    @property
    def occupied(self) -> Bool[np.ndarray, " place"] | None:
        """Which places of the lattice have a reading; None if there is no lattice."""
        return None if self.lattice is None else np.frombuffer(self.lattice, bool)

    def at_readings(self, series: Float[Any, "... place"]) -> Float[Array, "... reading"]:
        """Leave the empty places out of a series."""
        return series if self.lattice is None else series[..., self.occupied]

    def drifting(self, marginals: Marginals, shares: list, fading: list) -> DriftingSeries:
        """Join the marginals into a series with these drifts."""
        mean, sd, family = marginals
        drifts = jnp.asarray(shares), jnp.stack(fading)
        return DriftingSeries(
            mean, sd, *drifts, family, compiled=self.compiled, validate_args=False
        )


@dataclass(frozen=True)
class Correlation:
    """Independent errors. A subclass joins them into a series.

    Attributes:
        joint: Whether the series is part of the likelihood.
        on_lattice: Whether it needs even steps, with empty places in the gaps.
        widens: Whether it adds errors of its own to the scale's, as those of jars do.
    """

    joint = on_lattice = widens = False

    @property
    def name(self) -> str:
        """What follows the dash in an error model's name."""
        return "" if type(self) is Correlation else f"({type(self).__name__})"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters that a fit estimates with the soil model's."""
        return ()

    def derived(self, values: Values) -> dict[str, np.ndarray]:
        """Quantities that follow from the parameters, and are reported beside them."""
        return {}

    def series(self, marginals: Marginals, values: Values, spacing: Spacing) -> Any:
        """The joint distribution, with the methods of `DriftingSeries`; None if independent."""
        return None

    def sample(self, key: PRNGKeyArray, series: Any, shape: tuple[int, ...]) -> Array:
        """Draw from the `series`, run freely."""
        return series.sample(key, shape)

    def level_drift(self, values: Values, interval: float) -> Any:
        """The sd of the log level in forecasts, for readings that are `interval` hours apart."""
        return 0.0

    def first_estimates(self, hours: Float[np.ndarray, " reading"]) -> Estimates:
        """What a fit assumes, of readings at these `hours`, until it has residuals."""
        return {}

    def estimates(self, residuals: np.ndarray, hours: Float[np.ndarray, " reading"]) -> Estimates:
        """What the residuals at the best mode show. Any ``weight`` scales the log likelihood."""
        return {}

    def settled(self, before: Estimates, after: Estimates) -> bool:
        """Whether new estimates are so near the last that the search need not start again."""
        return True


@dataclass(frozen=True)
class Autoregression(Correlation):
    """AR(`order`), scaled after the filter as in the paper, or first (Evin et al. 2013)."""

    order: int = 1
    scale_first: bool = False
    limit: float = 1.0
    joint = on_lattice = True

    @property
    def name(self) -> str:  # noqa: D102
        if self == Autoregression(scale_first=True, limit=RESTRICTED):
            return "ACR"
        limit = f"(within {self.limit:g})" * (self.limit != 1)
        return f"AC{self.order if self.order > 1 else ''}{'+' * self.scale_first}{limit}"

    @property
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
        self, marginals: Marginals, values: Values, spacing: Spacing
    ) -> AutoregressiveSeries:
        return AutoregressiveSeries(
            marginals.mean,
            marginals.sd,
            jnp.stack([jnp.asarray(values[name]) for name in self._names]),
            innovation=marginals.family,
            observed=spacing.occupied,
            scale_first=self.scale_first,
            validate_args=False,
        )

    @property
    def _names(self) -> list[str]:
        return ["phi1"] if self.order == 1 else [f"pacf{lag + 1}" for lag in range(self.order)]


class Discrepancy(Correlation):
    """A slow discrepancy plus white noise, which on even steps is ARMA(1, 1)."""

    name = "ARMA"
    joint = True

    @property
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
        self, marginals: Marginals, values: Values, spacing: Spacing
    ) -> DriftingSeries:
        fading = spacing.hours / values["drift_time"]
        return spacing.drifting(marginals, [values["drift_share"]], [fading])


class WetAndDry(Correlation):
    """AR(1) with one time scale in the day after wetting, and another in between."""

    name = "WD"
    joint = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        meaning, source = "time scale of errors {} wettings", "Ammann et al. 2019"
        return (
            Parameter("wet_time", 2.0, "h", meaning.format("in"), source, within_factor(3.0, 20)),
            Parameter(
                "dry_time", 2.0, "h", meaning.format("between"), source, within_factor(12.0, 20)
            ),
        )

    def series(  # noqa: D102
        self, marginals: Marginals, values: Values, spacing: Spacing
    ) -> DriftingSeries:
        fading = spacing.hours / jnp.where(spacing.wet, values["wet_time"], values["dry_time"])
        return spacing.drifting(marginals, [1.0], [fading])


JOINT_CORRELATIONS = (
    *(Autoregression(order, first) for order in range(1, 10) for first in (False, True)),
    Autoregression(scale_first=True, limit=RESTRICTED),
    Discrepancy(),
    WetAndDry(),
)
