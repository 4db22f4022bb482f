"""The information between a prior and a posterior, from draws of each (Enting 2008, sect. 2.3)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from soilbayes.exceptions import InputError
from soilbayes.information.density import Draws, Values, estimate_density, halves, standard_error

#: The row of `gains` for all parameters together.
JOINT = "all together"

_FEWEST_DRAWS, _MOST_DRAWS, _MOST_PARAMETERS = 100, 20_000, 200
_RESAMPLES, _BATCHES = 6, 20


def kl_divergence(posterior: Any, prior: Any) -> float:
    """Estimate the Kullback-Leibler gain ``∫ p log(p / p0)`` from prior to posterior, in nats.

    It is never negative, and the same in any units or coordinates. `gains` adds its error.

    Args:
        posterior: Draws: an array by draw, by draw and parameter, or by chain, draw and
            parameter; or named, as a DataFrame, a dict or an xarray Dataset.
        prior: Draws of the same parameters. Their number may differ.
    """
    return float(_from_densities(*_paired(posterior, prior)[1:])[-1, 0])


def lindley_information(posterior: Any, prior: Any) -> float:
    """Estimate Lindley's (1956) information ``∫ p log p - ∫ p0 log p0``, in nats.

    It takes draws as `kl_divergence` does. It depends on the coordinates, and is negative if the
    posterior has more entropy than the prior.
    """
    return float(_from_densities(*_paired(posterior, prior)[1:])[-1, 2])


def gaussian_gain(posterior: Any, prior: Any) -> float:
    """Estimate the gain between normals, ``log(det C_prior / det C_posterior) / 2``, in nats.

    It takes draws as `kl_divergence` does.
    """
    return float(_gaussian(*_paired(posterior, prior)[1:])[-1, 0])


def gains(posterior: Any, prior: Any) -> pd.DataFrame:
    """Estimate three measures of information in nats, by parameter and for ``all together``.

    The columns are ``kl``, ``lindley`` and ``gaussian``, each with its standard error from the
    finite draws. Structure too fine for the draws to show is missed, which makes the first two low.
    """
    names, after, before = _paired(posterior, prior)
    columns = [name + end for name in ("kl", "lindley", "gaussian") for end in ("", "_error")]
    values = np.hstack([_from_densities(after, before), _gaussian(after, before)])
    return pd.DataFrame(values, [*names, JOINT], columns)


class _LogDensity(NamedTuple):
    """A fitted log density at its draws and at others, and its mean at the others by bootstrap."""

    at_draws: Values
    at_others: Values
    resampled: Float[np.ndarray, " resample"]


def _from_densities(posterior: Draws, prior: Draws) -> Float[np.ndarray, "axis+1 4"]:
    """Return the KL gain, its error, Lindley's information and its error; by axis, then jointly."""
    with threadpool_limits(1, "blas"):
        posteriors = _fit_margins_and_joint(posterior, None)
        priors = _fit_margins_and_joint(prior, posterior)
    rows = []
    for p, p0 in zip(posteriors, priors, strict=True):
        ratio = p.at_draws - p0.at_others
        kl_error = np.hypot(standard_error(ratio), p0.resampled.std(ddof=1))
        lindley = p.at_draws.mean() - p0.at_draws.mean()
        lindley_error = np.hypot(standard_error(p.at_draws), standard_error(p0.at_draws))
        rows.append([max(ratio.mean(), 0.0), kl_error, lindley, lindley_error])
    return np.array(rows)


def _fit_margins_and_joint(draws: Draws, others: Draws | None) -> list[_LogDensity]:
    """Fit each margin, and last the joint density, or the margins' product if that is as good."""
    margins = [
        _fit(draws[:, [axis]], None if others is None else others[:, [axis]])
        for axis in range(draws.shape[1])
    ]
    product = _LogDensity(*(np.sum(parts, axis=0) for parts in zip(*margins, strict=True)))
    joint = _fit(draws, others) if len(margins) > 1 else product
    gain = joint.at_draws - product.at_draws
    return [*margins, joint if gain.mean() > 3 * standard_error(gain) else product]


def _fit(draws: Draws, others: Draws | None) -> _LogDensity:
    density = estimate_density(draws, draws if others is None else np.vstack([draws, others]))
    # A fit flatters its own half by as much as it slights the other, so the biases cancel.
    both = density, density.refitted(halves(draws)[1])
    at_draws = np.mean([half.log_prob(draws) for half in both], axis=0)
    if others is None:
        return _LogDensity(at_draws, np.zeros(0), np.zeros(0))
    density = density.refitted(draws)
    rng = np.random.default_rng(0)
    thinned = others[:: len(others) // 500 + 1]
    resampled = [
        density.refitted(rng.choice(draws, len(draws)), rounds=3).log_prob(thinned).mean()
        for _ in range(_RESAMPLES)
    ]
    return _LogDensity(at_draws, density.log_prob(others), np.array(resampled))


def _gaussian(posterior: Draws, prior: Draws) -> Float[np.ndarray, "axis+1 2"]:
    """Return the Gaussian gain and its jackknife error; by axis, then jointly."""

    def log_sds(draws: Draws) -> Float[np.ndarray, " axis+1"]:
        marginal = np.log(draws.std(axis=0, ddof=1))
        dependence = np.linalg.slogdet(np.atleast_2d(np.corrcoef(draws.T)))[1] / 2
        return np.append(marginal, marginal.sum() + dependence)

    gain, variance = 0.0, 0.0
    for sign, draws in ((1, prior), (-1, posterior)):
        batches = np.array_split(np.arange(len(draws)), _BATCHES)
        without = np.array([log_sds(np.delete(draws, batch, axis=0)) for batch in batches])
        gain += sign * (_BATCHES * log_sds(draws) - (_BATCHES - 1) * without.mean(axis=0))
        variance += (_BATCHES - 1) * without.var(axis=0)  # The jackknife, by batches.
    return np.column_stack([gain, np.sqrt(variance)])


def _paired(posterior: Any, prior: Any) -> tuple[list[Any], Draws, Draws]:
    """Return the parameters' names, and the posterior and prior draws with matching columns."""
    after, before = _table(posterior, "posterior"), _table(prior, "prior")
    unnamed = any(isinstance(table.columns, pd.RangeIndex) for table in (after, before))
    if unnamed and before.shape[1] == after.shape[1]:
        before = before.set_axis(after.columns, axis=1)
    if set(after.columns) != set(before.columns):
        raise InputError(
            f"The posterior has the parameters {list(after.columns)} and the prior "
            f"{list(before.columns)}; give both the same."
        )
    return list(after.columns), after.to_numpy(), before[after.columns].to_numpy()


def _table(draws: Any, what: str) -> pd.DataFrame:
    """Return draws as a checked and thinned table, with a column for each parameter."""
    try:
        if isinstance(draws, Mapping | xr.Dataset):
            table = pd.concat([_variable(name, draws[name]) for name in draws], axis=1)
        elif isinstance(draws, pd.DataFrame):
            table = draws.astype(float)
        else:
            values = np.asarray(draws, float)
            table = pd.DataFrame(values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1))
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} is not a table of draws; give arrays of numbers.") from error
    count, width = table.shape
    if not 0 < width <= _MOST_PARAMETERS or count < max(_FEWEST_DRAWS, 10 * width):
        raise InputError(
            f"The {what} has {count} draws of {width} parameters; give a row for each draw, with "
            f"at least {_FEWEST_DRAWS}, ten for each of at most {_MOST_PARAMETERS} parameters. "
            "For one parameter by chain and draw, use ravel()."
        )
    table = table.iloc[:: -(-count // _MOST_DRAWS)]
    if not np.isfinite(table).all(axis=None):
        raise InputError(f"Some draws of the {what} are not finite; leave them out.")
    if (few := table.nunique() < _FEWEST_DRAWS / 2).any():
        raise InputError(
            f"In the {what}, parameter {few.idxmax()} takes few values; leave out what is fixed "
            "or discrete."
        )
    if np.linalg.eigvalsh(table.corr())[0] < 1e-13:
        raise InputError(f"In the {what}, some parameters fix another; leave out derived ones.")
    # Copies of a draw go together, or they would vouch for each other across the halves.
    return table.iloc[np.argsort(table.groupby(list(table), sort=False).ngroup(), kind="stable")]


def _variable(name: Any, draws: Any) -> pd.DataFrame:
    """Return one variable's draws as a table, with a column for each of its components."""
    leading = [axis for axis in ("chain", "draw") if axis in getattr(draws, "dims", ())]
    values = np.asarray(draws.transpose(*leading, ...) if leading else draws, float)
    by_chain = values.ndim > 1 and values.shape[0] < values.shape[1]
    table = pd.DataFrame(values.reshape(np.prod(values.shape[: len(leading) or 1 + by_chain]), -1))
    return table.rename(columns=lambda n: f"{name}[{n}]" if table.shape[1] > 1 else name)
