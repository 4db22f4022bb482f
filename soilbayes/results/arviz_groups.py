"""A fit in the groups that ArviZ has names for."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from soilbayes.bayes.leave_one_out import leave_one_out_terms
from soilbayes.bayes.prediction import MOST_VALUES
from soilbayes.data.columns import DRIVERS
from soilbayes.exceptions import InputError
from soilbayes.results.contents import FitContents

_PRIOR_DRAWS = 500


def stored_groups(fit: FitContents) -> dict[str, xr.Dataset]:
    """The groups that take no solve: the draws, the readings that were fitted and their drivers."""
    about = {"converged": int(fit.verdict.converged), "verdict": fit.verdict.headline}
    sites = {label: share.fitted_site for label, share in fit.fits.items()}
    drivers = {
        name: _along(fit, {k: s.driver_at(name, s.observations["time"]) for k, s in sites.items()})
        for name in DRIVERS
        if all(name in site.drivers for site in sites.values())
    }
    observed = _along(fit, {k: s.observations["efflux"].to_numpy() for k, s in sites.items()})
    return {
        "posterior": fit.draws.copy(deep=True).assign_attrs(about),
        "prior": fit.prior_draws.copy(deep=True),
        "sample_stats": fit.sample_stats.copy(deep=True),
        "observed_data": xr.Dataset({"efflux": observed}),
        "constant_data": xr.Dataset(drivers),
    }


def predictive_groups(fit: FitContents, log_likelihood: bool) -> dict[str, xr.Dataset]:
    """Simulate the readings from the posterior and the priors, and if asked their log densities.

    On a long record only every few draws are used, unless the `log_likelihood` needs them all.
    """
    if log_likelihood and fit.experiment is not None and len(fit.records) > 1:
        raise InputError(
            "az.loo and az.compare would be wrong for this fit, since its treatments share their "
            "errors; compare fits by fit.scores(), and leave out log_likelihood."
        )
    readings = sum(len(share.best_residuals) for share in fit.fits.values())
    stride = 1 if log_likelihood else -(-fit.sample_stats["lp"].size * readings // MOST_VALUES)
    thinned = {"draw": slice(None, None, stride)}
    first = {"draw": slice(min(_PRIOR_DRAWS, -(-MOST_VALUES // readings)))}
    plans = [("log_likelihood", "sampled", thinned)] * log_likelihood
    plans += [("posterior_predictive", "sampled", thinned), ("prior_predictive", "prior", first)]
    groups = {}
    for group, source, chosen in plans:
        parts = {}
        for label, share in fit.fits.items():
            draws = getattr(share, source).isel(chosen)
            predictor = share.predictor(share.fitted_site, draws)
            values = (
                leave_one_out_terms(predictor)
                if group == "log_likelihood"
                else predictor.replicates()
            )
            parts[label] = values.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)
        groups[group] = xr.Dataset({"efflux": _along(fit, parts)}, draws.coords)
    return groups


def _along(fit: FitContents, parts: Mapping[str, np.ndarray]) -> xr.DataArray:
    """Label each record's values at its fitted readings: by ``time``, or if several ``reading``."""
    tables = [fit.kind.on_own_clock(share.best_residuals) for share in fit.fits.values()]
    clock, as_type = ("day", "float") if fit.kind.elapsed else ("time", "datetime64[us]")
    times = [table[clock].to_numpy(as_type) for table in tables]
    values = np.concatenate(list(parts.values()), axis=-1)
    draws = ["chain", "draw"][: values.ndim - 1]
    if len(parts) == 1 and pd.Index(times[0]).is_unique:
        return xr.DataArray(values, {clock: times[0]}, [*draws, clock])
    coords = {
        "reading": np.arange(values.shape[-1]),
        "record": ("reading", np.repeat(list(parts), [len(each) for each in times])),
        clock: ("reading", np.concatenate(times)),
    }
    return xr.DataArray(values, coords, [*draws, "reading"])
