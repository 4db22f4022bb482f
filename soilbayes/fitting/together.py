"""Several collars or sites in one posterior, with partial pooling."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from soilbayes import models
from soilbayes.bayes.priors import Priors, labelled, resolve_priors
from soilbayes.data.site import Site
from soilbayes.diagnostics.arviz_adapter import container
from soilbayes.diagnostics.convergence import parameter_table
from soilbayes.diagnostics.verdict import Verdict
from soilbayes.errors import DEFAULT_ERRORS, ErrorModel, error_model
from soilbayes.exceptions import (
    ConvergenceWarning,
    InputError,
    check_distinct,
    labelled_elsewhere,
    unknown,
)
from soilbayes.fitting.config import Options, calibration_end
from soilbayes.fitting.pipeline import Outcome, calibrate
from soilbayes.fitting.request import Job
from soilbayes.models.parameter import Parameter, Prior, within_factor
from soilbayes.models.without_moisture import model_for
from soilbayes.results import storage
from soilbayes.results.fit import Fit, extended

#: Above this many parameters the sampler's map takes longer to learn than to use.
MAX_PARAMETERS = 160
#: The spread between records is expected near this share of the prior's, within this factor.
_USUAL_SPREAD, _SPREAD_FACTOR = 0.3, 3.0


@dataclass(frozen=True, eq=False, repr=False)
class JointFit:
    """One posterior for several records.

    Attributes:
        fits: Each record's share of it, by name. ``joint["name"]`` is that `Fit`.
        posterior: All the draws. A parameter that varies has its centre under its own name, its
            spread as ``name_spread``, and each record's value as ``name[record]``.
        longer: What `extend` calls, unless the fit was loaded from a file.
    """

    fits: Mapping[str, Fit]
    posterior: xr.Dataset
    longer: Callable[[int], Outcome] | None = None

    @property
    def verdict(self) -> Verdict:
        """The checks of the whole posterior."""
        skills = {label: fit.skill for label, fit in self.fits.items()}
        return replace(self._first.verdict, skills=skills)

    @property
    def converged(self) -> bool:
        """Whether every check passed."""
        return self.verdict.converged

    @property
    def title(self) -> str:
        """The model, the errors and the number of records."""
        label = " (simulated data)" * any(fit.site.simulated for fit in self.fits.values())
        settings = self._first.settings
        return f"{settings.model} with {settings.errors} errors on {len(self.fits)} records{label}"

    def extend(self, draws: int) -> "JointFit":
        """The fit with so many more draws of each chain, as if it had never stopped."""
        return JointFit(*extended(self.longer, self.posterior, draws))

    def summary(self) -> pd.DataFrame:
        """Each parameter's moments, equal-tailed 95 % interval and diagnostics."""
        self._warn()
        return parameter_table({str(k): draws.to_numpy() for k, draws in self.posterior.items()})

    def scores(self) -> pd.DataFrame:
        """`Fit.scores`, by record and period."""
        return pd.concat({name: fit.scores() for name, fit in self.fits.items()})

    def to_arviz(self) -> Any:
        """The posterior and the sampler's statistics, as ArviZ holds them."""
        self._warn()
        groups = storage.arviz_groups(self._first)
        posterior = self.posterior.assign_attrs(groups["posterior"].attrs)
        return container({"posterior": posterior, "sample_stats": groups["sample_stats"]})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `soilbayes.load_joint` opens."""
        storage.write_joint(self.fits, self.posterior, path)

    def __getitem__(self, name: str) -> Fit:
        if str(name) not in self.fits:
            raise unknown("record", name, self.fits)
        return self.fits[str(name)]

    def __repr__(self) -> str:
        tables = (table.to_string(float_format="{:.4g}".format) for table in self._shown)
        return "\n\n".join([f"{self.title}\n{self.verdict!r}", *tables])

    def _repr_html_(self) -> str:
        tables = "".join(table.to_html(float_format="{:.4g}".format) for table in self._shown)
        return f"<h4>{escape(self.title)}</h4>{self.verdict._repr_html_()}{tables}"

    @property
    def _first(self) -> Fit:
        return next(iter(self.fits.values()))

    @property
    def _shown(self) -> list[pd.DataFrame]:
        with labelled_elsewhere():
            parameters = self.summary()[["mean", "sd", "2.5%", "97.5%", "r_hat", "ess_bulk"]]
            return [parameters, self.scores()[["n", "nsme", "rmse", "coverage", "crps"]]]

    def _warn(self) -> None:
        if not self.converged:
            warnings.warn(self.verdict.headline, ConvergenceWarning, stacklevel=3)


def fit_together(
    sites: Iterable[Site] | Mapping[str, Site],
    model: str | models.Model = models.DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    *,
    vary: str | Sequence[str] | None = None,
    priors: str | Mapping[str, Prior] | None = None,
    **options: Any,
) -> JointFit:
    """Calibrate one model to several collars or sites, which borrow strength from each other.

    A parameter that varies is normal across records, on the scale of its logarithm or logit,
    with a centre and a spread that are estimated too. The others are shared. Each record has its
    own error scale. Beside Rs collars, a trenched (Rh) collar's roots are switched off.

    Args:
        sites: The records, or the records by name.
        model: A soil model or its name.
        errors: An error model or its name.
        vary: The parameters that differ between records, or ``"all"``. By default, the model's
            `local` ones.
        priors: As for a fit. A varying parameter's prior is that of its centre.
        options: Any other option of `soilbayes.fit`.
    """
    chosen, soil, errors = Options.of(**options), models.model(model), error_model(errors)
    named = _by_label(sites, chosen.holdout)
    soil = model_for(soil, list(named.values()))
    shared, notes = resolve_priors(list(named.values()), soil, errors, priors)
    assumed = _pooled(shared, named, soil, errors, _varying(vary, shared, soil))
    if len(assumed.free) > MAX_PARAMETERS:
        raise InputError(
            f"That makes {len(assumed.free)} parameters, over the limit of {MAX_PARAMETERS}; let "
            "fewer vary, or fit fewer records together."
        )
    return JointFit(*calibrate(Job(named, soil, errors, assumed, notes, chosen)))


def load_joint(
    path: str | os.PathLike[str], model: models.Model | None = None, cores: int | None = None
) -> JointFit:
    """Open a saved `JointFit`. Nothing in the file is run; the options are `soilbayes.load`'s."""
    parts, posterior = storage.read_joint(path)
    fits = {name: Fit(**own, soil_model=model, cores=cores) for name, own in parts.items()}
    return JointFit(fits, posterior)


def _by_label(sites: Any, holdout: float) -> dict[str, Site]:
    given = list(sites.values()) if isinstance(sites, Mapping) else sites
    given = list(given) if isinstance(given, Iterable) else [given]
    for site in given:
        calibration_end(site, holdout)
    if len(given) < 2:
        raise InputError("Pooling needs two records or more; for one, use sb.fit.")
    labels = [*map(str, sites)] if isinstance(sites, Mapping) else [site.name for site in given]
    check_distinct("record", labels)
    if not all(labels):
        raise InputError("A record has an empty name; give each its own.")
    return dict(zip(labels, given, strict=True))


def _varying(vary: str | Sequence[str] | None, shared: Priors, soil: models.Model) -> list[str]:
    estimated = [name for name in shared.names if name in soil.defaults]
    if vary is None:
        return [name for name in estimated if soil.local is None or name in soil.local]
    names = estimated if vary == "all" else vary.split(",") if isinstance(vary, str) else vary
    for name in set(names) - set(estimated):
        raise unknown(f"estimated parameter of {soil.name} called", name, estimated)
    return list(names)


def _pooled(
    shared: Priors,
    sites: Mapping[str, Site],
    soil: models.Model,
    errors: ErrorModel,
    varying: Sequence[str],
) -> Priors:
    fixed, components = dict(shared.fixed), {site.component for site in sites.values()}
    if len(components) > 1:
        if components != {"Rs", "Rh"} or "trenched" not in soil.presets:
            raise InputError(
                f"The records measure {' and '.join(sorted(components))}; pair only Rs with Rh, "
                "and with a model that has roots, such as pulse or 6C+roots."
            )
        for label in (label for label, site in sites.items() if site.component == "Rh"):
            fixed |= {labelled(k, label): float(v) for k, v in soil.presets["trenched"].items()}

    widths = shared.sample(np.random.default_rng(0), 4000).std(axis=0)
    scales = {parameter.name for parameter in errors.sizes.parameters()}
    free: list[Parameter] = []
    parents: dict[str, tuple[str, str]] = {}
    for parameter, width in zip(shared.free, widths, strict=True):
        name = parameter.name
        own = [labelled(name, label) for label in sites if labelled(name, label) not in fixed]
        copies = [_renamed(parameter, each) for each in own]
        if name in scales:
            free += copies
        elif name in varying and len(own) > 1:
            usual, meaning = float(f"{_USUAL_SPREAD * width:.2g}"), f"sd of {name} between records"
            prior = within_factor(usual, _SPREAD_FACTOR)
            free += [
                parameter,
                Parameter(f"{name}_spread", usual, "-", meaning, prior=prior),
                *copies,
            ]
            parents |= dict.fromkeys(own, (name, f"{name}_spread"))
        else:
            free.append(parameter)
    check_distinct("parameter", [parameter.name for parameter in free])
    return Priors(tuple(free), fixed, parents)


def _renamed(parameter: Parameter, name: str) -> Parameter:
    copy = replace(parameter)
    vars(copy)["name"] = name  # A label makes it no plain name, which a model's own must be.
    return copy
