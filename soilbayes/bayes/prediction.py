"""Run posterior draws through the whole record."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from scipy.special import logsumexp

from soilbayes.bayes.likelihood import Likelihood, Values
from soilbayes.diagnostics.scores import pointwise
from soilbayes.runtime.devices import CPU, Device
from soilbayes.runtime.kernels import compile_kernel
from soilbayes.runtime.threads import available_cores, batches, in_parallel

#: The probability of the stored bands.
BAND = 0.95

_MOST_DRAWS, _FEWEST_DRAWS = 1000, 200
_MOST_VALUES = 30_000_000  # In an ensemble; 120 MB in single precision.


@dataclass(frozen=True, eq=False)
class Predictor:
    """Posterior draws, and the likelihood to run them through."""

    likelihood: Likelihood
    draws: Mapping[str, Float[np.ndarray, " draw"]]
    fixed: Mapping[str, float]
    seed: int = 0
    cores: int | None = None
    device: Device = CPU

    @property
    def members(self) -> Int[np.ndarray, " member"]:
        """The draws that an ensemble uses: fewer on a long record, to bound the memory."""
        room = _MOST_VALUES // len(self.likelihood.site.observations)
        count = min(self.n_draws, int(np.clip(room, _FEWEST_DRAWS, _MOST_DRAWS)))
        return np.linspace(0, self.n_draws - 1, count).astype(int)

    def forecast(
        self,
        split: pd.Timestamp,
        level: float = BAND,
        one_step: bool = False,
        positive: bool = False,
        advance: Callable[[int], Any] = lambda _: None,
    ) -> pd.DataFrame:
        """The total ensemble's `pointwise` table, and as ``parameter_...`` that without errors.

        One solve spans the record, so the pools carry across the `split`. Errors run freely and
        see no observation, unless `one_step`. With `positive`, members below zero are left out.
        Where any member cannot be solved, the forecast is NaN.
        """
        likelihood, members = self.likelihood, self.members
        observations = likelihood.site.observations
        observed = observations["efflux"].to_numpy()

        def simulate(values: Values, key: Array) -> tuple[Array, Array, Array]:
            efflux, (key, level_key) = likelihood.simulated(values), jax.random.split(key)
            if one_step:
                each = likelihood.one_step_ahead(efflux, values)
                total = each.sample(key)
            else:
                drifted = likelihood.drifted(level_key, efflux, values, split)
                each = likelihood.free_running(drifted, values)
                total = likelihood.sample(key, drifted, values)
            return efflux[likelihood.places], total, each.log_prob(observed)

        alone, total = np.empty((2, len(members), len(observed)), np.float32)

        def keep(rows: np.ndarray, results: Any) -> np.ndarray:
            alone[rows], total[rows], log_densities = results
            advance(len(rows))
            return logsumexp(log_densities, axis=0).astype(np.float32)

        densities = logsumexp(self._map(simulate, members, keep), axis=0).astype(float)
        unsolved, counts = ~np.isfinite(alone).all(axis=0), len(members)
        alone[:, unsolved] = total[:, unsolved] = 0.0
        if positive:
            total[total < 0] = np.nan
            counts = np.maximum((total >= 0).sum(axis=0), 1)
            densities[observed < 0] = -np.inf
        of_alone, table = (pointwise(part, observed, level) for part in (alone, total))
        if not (one_step or positive or likelihood.errors.sizes.transforms):
            # Errors have mean zero, and would only add noise.
            table["mean"] = of_alone["mean"]
        period = np.where(observations["time"] <= split, "calibration", "validation")
        table = table.assign(log_density=densities - np.log(counts))
        of_alone = of_alone.assign(log_density=of_alone["log_kernel"]).add_prefix("parameter_")
        about = {"time": observations["time"].array, "observed": observed, "period": period}
        forecasts = pd.concat([table, of_alone], axis=1)
        forecasts.loc[unsolved] = np.nan
        return pd.concat([pd.DataFrame(about), forecasts], axis=1)

    def log_likelihood(self) -> Float[np.ndarray, "draw observation"]:
        """Each observation's term, at every draw."""
        terms = np.empty((self.n_draws, len(self.likelihood.site.observations)))
        self._map(
            lambda values, _: self.likelihood.pointwise(values),
            np.arange(self.n_draws),
            terms.__setitem__,
        )
        return terms

    @property
    def n_draws(self) -> int:
        """How many there are."""
        return len(next(iter(self.draws.values())))

    def gather(
        self, function: Callable[[Values, Array], Any], picks: np.ndarray, kind: Any = np.float32
    ) -> Any:
        """``function(values, key)`` at some draws, stacked; by default in single precision."""
        parts = self._map(function, picks, lambda _, results: jax.tree.map(kind, results))
        return jax.tree.map(lambda *each: np.concatenate(each), *parts)

    def _map(
        self,
        function: Callable[[Values, Array], Any],
        picks: Int[np.ndarray, " member"],
        keep: Callable[[np.ndarray, Any], Any],
    ) -> list[Any]:
        """Evaluate ``function(values, key)`` a batch at a time, and hand each to `keep`."""
        table = np.stack(list(self.draws.values()), axis=-1)[picks]

        def of_row(row: Array, index: Array) -> Any:
            values: Any = {**self.fixed, **dict(zip(self.draws, row, strict=True))}
            return function(values, jax.random.fold_in(jax.random.key(self.seed), index))

        def run(rows: np.ndarray, _: object) -> Any:
            results, real = compiled(table[rows], rows), np.unique(rows)
            return keep(real, jax.tree.map(lambda x: np.asarray(x)[: len(real)], results))

        groups = batches(len(picks), self.device.width(self.likelihood.n_steps))
        with self.device.active():
            compiled = compile_kernel(jax.vmap(of_row), table[groups[0]], groups[0])
            return in_parallel(run, groups, self.cores or available_cores())
