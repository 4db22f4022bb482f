"""A pool model at steady state: how old its carbon is, and how much radiocarbon it holds."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.linalg import expm
from jaxtyping import Array, ArrayLike, Float

from soilbayes.data.measurements import read_atmosphere
from soilbayes.exceptions import InputError
from soilbayes.models.declaration import CO2

HOURS_PER_YEAR = 8766.0
#: Of radiocarbon, per year.
DECAY = 1 / 8267
_STEP = 0.25  # Years.


@dataclass(frozen=True, eq=False, repr=False)
class Equilibrium:
    """Pools that balance under a site's mean rates, where ``A x + u = 0``.

    The formulas for ages are those of Metzler and Sierra (2018). They hold for a nonlinear model
    too, since its rates are constant at steady state. Inert pools have no age, and are left out.

    Attributes:
        names: The pools that turn over.
        stocks: The carbon in those pools, x, in `unit`.
        matrix: The compartmental matrix A, per year.
        inputs: The input to each pool, u, in `unit` per year.
        inert: The carbon in each inert pool.
        unit: The model's unit of carbon.
        losses: For each way out other than CO2, its rate from each pool, per year.
    """

    names: tuple[str, ...]
    stocks: Float[Array, " pool"]
    matrix: Float[Array, "pool pool"]
    inputs: Float[Array, " pool"]
    inert: dict[str, Array]
    unit: str
    losses: dict[str, Float[Array, " pool"]] = field(default_factory=dict)

    @property
    def pools(self) -> dict[str, Array]:
        """The carbon in every pool, inert ones included, by name and in `unit`."""
        return {**dict(zip(self.names, self.stocks, strict=True)), **self.inert}

    @property
    def transit_time(self) -> Array:
        """The mean years from entering the soil to leaving it in any way: ``sum x / sum u``."""
        return self.stocks.sum() / self.inputs.sum()

    @property
    def pool_ages(self) -> Float[Array, " pool"]:
        """The mean years since each pool's carbon entered the soil: ``-A^-1 x / x``."""
        return -jnp.linalg.solve(self.matrix, self.stocks) / self.stocks

    @property
    def age(self) -> Array:
        """The mean age of the carbon in the pools that turn over, in years."""
        return self.pool_ages @ self.stocks / self.stocks.sum()

    def outflows(self) -> pd.DataFrame:
        """Tabulate the carbon that leaves in a year as ``CO2`` and as each loss.

        With that way's rate r from each pool, the amount is ``r x``, in `unit` per year. Its mean
        ``transit_time`` in years is the mean of the `pool_ages`, weighted by those fluxes.
        """
        fluxes = jnp.stack(list(self._exit_rates.values())) * self.stocks
        amounts = fluxes.sum(axis=1)
        columns = {
            f"{self.unit} yr-1": amounts,
            "share": amounts / amounts.sum(),
            "transit_time": fluxes @ self.pool_ages / amounts,
        }
        return pd.DataFrame(columns, list(self._exit_rates))

    @property
    def _exit_rates(self) -> dict[str, Float[Array, " pool"]]:
        return {CO2: -self.matrix.sum(axis=0) - sum(self.losses.values()), **self.losses}

    def densities(self, years: Float[ArrayLike, " age"]) -> pd.DataFrame:
        """Tabulate the probability densities, per year, of ``age`` and ``transit_time``.

        With ``r = exp(A t) u`` at each t in `years`, they are ``sum r / sum x`` and ``-sum(A r) /
        sum u`` (Metzler and Sierra 2018).
        """
        ages = jnp.asarray(years, float)
        remaining = jax.lax.map(lambda age: _propagator(self.matrix * age) @ self.inputs, ages)
        table = {
            "age": remaining.sum(axis=1) / self.stocks.sum(),
            "transit_time": remaining @ -self.matrix.sum(axis=0) / self.inputs.sum(),
        }
        return pd.DataFrame(table, pd.Index(np.asarray(years), name="years"))

    def radiocarbon(self, atmosphere: Any) -> pd.DataFrame:
        """Tabulate Δ14C in per mil by year: of each pool, the ``bulk`` soil, ``CO2`` and each loss.

        Args:
            atmosphere: The air's Δ14C by calendar year, as a Series, a table or a file. The soil
                starts in equilibrium with the first value, so it must begin by 1955.
        """
        curve = read_atmosphere(atmosphere)
        years = curve.index.to_numpy()
        return pd.DataFrame(self.delta14c(curve, years), curve.index)

    def delta14c(self, curve: pd.Series, years: Float[np.ndarray, " year"]) -> dict[str, Array]:
        """Compute Δ14C in per mil in some `years`, differentiably, by `radiocarbon`'s columns.

        The radiocarbon z follows ``dz/dt = (A - λ) z + u F(t)``, where λ is 1/8267 per year and ``F
        = 1 + Δ14C / 1000`` comes from the atmosphere's `curve`.
        """
        first, last = curve.index[[0, -1]]
        if not first <= years.min() <= years.max() <= last:
            raise InputError(
                f"The atmosphere's curve runs from {first:g} to {last:g}; extend it to cover "
                f"{years.min():.1f} to {years.max():.1f}."
            )
        edges, air = air_until(curve, years.max())
        ratios = self.ratios(air)
        return {name: 1000 * (jnp.interp(years, edges, f) - 1) for name, f in ratios.items()}

    def ratios(self, air: Float[ArrayLike, " quarter"]) -> dict[str, Float[Array, " quarter"]]:
        """Compute F by `radiocarbon`'s columns, from the air's as `air_until` gives it."""
        air = jnp.asarray(air)
        decaying = self.matrix - DECAY * jnp.eye(len(self.names))
        transition = _propagator(decaying * _STEP)
        steady = -jnp.linalg.solve(decaying, self.inputs)
        # Exact for air that changes linearly: the stock trails its equilibrium by `lag` x slope.
        lag = jnp.linalg.solve(decaying, steady)

        def advance(excess: Array, slope: Array) -> tuple[Array, Array]:
            return transition @ (excess - lag * slope) + lag * slope, excess

        _, excess = jax.lax.scan(advance, 0 * steady, jnp.diff(air, append=air[-1]) / _STEP)
        carbon14 = excess + air[:, None] * steady
        return {
            **dict(zip(self.names, (carbon14 / self.stocks).T, strict=True)),
            **dict.fromkeys(self.inert, 0 * air),
            "bulk": carbon14.sum(axis=1) / sum(self.pools.values()),
            **{way: carbon14 @ r / (self.stocks @ r) for way, r in self._exit_rates.items()},
        }

    def table(self) -> pd.DataFrame:
        """Tabulate each pool's carbon, and its turnover time and mean age in years."""
        columns = {"turnover": -1 / jnp.diag(self.matrix), "age": self.pool_ages}
        carbon = pd.Series({name: float(stock) for name, stock in self.pools.items()})
        return carbon.to_frame(self.unit).join(pd.DataFrame(columns, list(self.names)))

    def __repr__(self) -> str:
        tables = [self.table(), self.outflows()] if self.losses else [self.table()]
        text = "\n\n".join(table.to_string(float_format="{:.4g}".format) for table in tables)
        return (
            f"{text}\n"
            f"Mean transit time {self.transit_time:.4g} years; mean age {self.age:.4g} years."
        )


def air_until(curve: pd.Series, year: float) -> tuple[np.ndarray, np.ndarray]:
    """Each quarter of a year from the start of a `curve` of Δ14C, and the air's F at each."""
    first = curve.index[0]
    edges = first + _STEP * np.arange(max(np.ceil((year - first) / _STEP), 0) + 2)
    return edges, 1 + np.interp(edges, curve.index, curve) / 1000


def _propagator(matrix: Float[Array, "pool pool"]) -> Float[Array, "pool pool"]:
    return expm(matrix, max_squarings=40)  # DOC turns over in minutes, and humus in centuries.
