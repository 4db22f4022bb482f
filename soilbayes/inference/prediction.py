"""Run posterior draws through the whole record."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from soilbayes.inference.likelihood import Likelihood
from soilbayes.samplers.target import available_cores, in_parallel

_MOST_DRAWS, _FEWEST_DRAWS = 1000, 200
_MOST_VALUES = 30_000_000  # In an ensemble; 120 MB in single precision.


def over_draws(
    function: Callable[[Mapping[str, Array], Array], Array],
    draws: Mapping[str, Float[np.ndarray, " draw"]],
    fixed: Mapping[str, float],
    seed: int,
    dtype: type = np.float64,
    cores: int | None = None,
    advance: Callable[[], Any] = lambda: None,
) -> Float[np.ndarray, "draw ..."]:
    """Evaluate ``function(values, key)`` a draw at a time, so that only its results are held."""
    table = np.stack(list(draws.values()), axis=-1)

    def of_row(row: Array, index: Array) -> Array:
        key = jax.random.fold_in(jax.random.key(seed), index)
        return function({**fixed, **dict(zip(draws, row, strict=True))}, key)  # type: ignore[dict-item]

    compiled = jax.jit(of_row).lower(table[0], 0).compile()
    results = np.empty((len(table), *compiled.out_info.shape), dtype)

    def fill(index: int, _: object) -> None:
        results[index] = compiled(table[index], index)
        advance()

    in_parallel(fill, range(len(table)), cores or available_cores())
    return results


def ensemble_size(n_observations: int, n_draws: int) -> int:
    """How many of the draws a prediction uses."""
    return min(n_draws, int(np.clip(_MOST_VALUES // n_observations, _FEWEST_DRAWS, _MOST_DRAWS)))


def predict(
    likelihood: Likelihood,
    draws: Mapping[str, Float[np.ndarray, " draw"]],
    fixed: Mapping[str, float],
    split: pd.Timestamp,
    level: float,
    seed: int,
    cores: int | None = None,
    advance: Callable[[], Any] = lambda: None,
) -> pd.DataFrame:
    """The mean and the bands at each observation.

    One solve spans the record, so the pools carry across the split. Errors are simulated
    free-running: they never see an observation.
    """
    observations = likelihood.site.observations
    n_draws = len(next(iter(draws.values())))
    picks = np.linspace(0, n_draws - 1, ensemble_size(len(observations), n_draws)).astype(int)

    def simulate(values: Mapping[str, Array], key: Array) -> Array:
        efflux = likelihood.simulated(values)
        both = jax.numpy.stack([efflux, likelihood.law(efflux, values).sample(key)])
        return both[:, likelihood.places]

    thinned = {name: values[picks] for name, values in draws.items()}
    ensemble = over_draws(simulate, thinned, fixed, seed, np.float32, cores, advance)
    tails = [(1 - level) / 2, (1 + level) / 2]
    chunks = np.array_split(ensemble, len(observations) // 2000 + 1, axis=-1)
    # Quantiles at i / (n + 1) give a band its stated coverage, however few the draws.
    lower, upper = np.concatenate(
        [np.quantile(c, tails, axis=0, method="weibull") for c in chunks], -1
    )
    return pd.DataFrame(
        {
            "time": observations["time"],
            "observed": observations["efflux"],
            "mean": ensemble[:, 0].mean(axis=0, dtype=float),
            "lower": lower[1].astype(float),
            "upper": upper[1].astype(float),
            "period": np.where(observations["time"] <= split, "calibration", "validation"),
            "parameter_lower": lower[0].astype(float),
            "parameter_upper": upper[0].astype(float),
        }
    )
