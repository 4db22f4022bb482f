"""Rebuild a fit's soil model, and refuse one that is not the model that was fitted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr

from soilbayes import models
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.prediction import Predictor
from soilbayes.data.site import Site
from soilbayes.errors import error_model
from soilbayes.exceptions import InputError
from soilbayes.models.catalogue import split_name
from soilbayes.models.signature import differing_parts, signature
from soilbayes.results.settings import Settings
from soilbayes.results.storage import Stored
from soilbayes.runtime.devices import Device


class Fitted(Stored, Protocol):
    """The parts of a fit that its model is rebuilt from; `Fit` explains them."""

    @property
    def posterior(self) -> xr.Dataset: ...  # noqa: D102
    @property
    def soil_model(self) -> models.Model | None: ...  # noqa: D102
    @property
    def device(self) -> Device: ...  # noqa: D102
    @property
    def cores(self) -> int | None: ...  # noqa: D102
    @property
    def split(self) -> pd.Timestamp: ...  # noqa: D102
    @property
    def best(self) -> dict[str, float]: ...  # noqa: D102


def check_catalogue_model(settings: Settings, given: models.Model | None) -> None:
    """Refuse a model that was given for a fit of another one from the catalogue."""
    if given is None or not settings.recipe:
        return
    soil = models.model(given)
    # The user names the model that they asked for, and the fit may have left out its moisture.
    names = (settings.model, settings.model.replace("+no_moisture", ""))
    if not soil.recipe or soil.name not in names:
        whose = "" if soil.recipe else "your own "
        raise InputError(
            f"This fit was made with the catalogue's {settings.model}, not with {whose}"
            f"{soil.name}; leave the model out (--model, model=), or fit again with that one."
        )


def predictor_for(fit: Fitted, soil: models.Model, site: Site) -> Predictor:
    """Build what runs a fit's draws through a soil model, over any site."""
    settings = fit.settings
    errors = error_model(settings.errors)
    likelihood = Likelihood(site, soil, errors, settings.substeps, not fit.device.batched)
    draws = {name: fit.posterior[name].to_numpy().ravel() for name in settings.priors}
    return Predictor(likelihood, draws, settings.fixed, settings.seed, fit.cores, fit.device)


def rebuilt_model(fit: Fitted) -> models.Model:
    """Rebuild a fit's soil model, with any trained weights. A user's own must be unchanged."""
    soil = _with_weights(_declared_model(fit.settings, fit.soil_model), fit.learned)
    if fit.settings.recipe:
        return soil
    if difference := _difference(fit, predictor_for(fit, soil, fit.site)):
        raise InputError(
            f"This {soil.name} does not reproduce the fit, since it differs in {difference}; pass "
            "the model that the fit was made with, or fit again."
        )
    return soil


def _declared_model(settings: Settings, given: models.Model | None) -> models.Model:
    """The catalogue's model, or the `given` one with any options that the fit added to it."""
    if settings.recipe:
        return models.model(**settings.recipe)
    if given is None:
        raise InputError(
            f"{settings.model} is not in the catalogue, and a saved fit holds no code; "
            "pass the model to sb.load as model=, or to the command as --model."
        )
    soil = models.model(given)
    if not settings.model.startswith(f"{soil.name}+"):
        return soil
    _, options = split_name(settings.model.removeprefix(soil.name))
    return models.model(soil, **options)


def _with_weights(soil: models.Model, learned: Mapping[str, np.ndarray]) -> models.Model:
    networks = [network.restored(learned) for network in soil.networks]
    return soil.with_networks(networks) if networks else soil


def _difference(fit: Fitted, predictor: Predictor) -> str | None:
    """Name what sets the predictor's model apart from the one that was fitted, if anything does."""
    likelihood, stored = predictor.likelihood, fit.settings.signature
    soil = likelihood.model
    if added := [name for name in soil.defaults if name not in fit.best]:
        return f"the parameters {', '.join(added)}"
    if stored:
        now = signature(soil, fit.site, predictor.draws, predictor.fixed)
        if parts := differing_parts(stored, now):
            return ", ".join(parts)

    calibration = replace(likelihood, site=fit.site.until(fit.split))
    simulated = calibration.simulated(fit.best)[calibration.places]
    if not np.allclose(simulated, fit.best_residuals["simulated"], rtol=1e-6):
        return "the efflux of the calibration period"
    if "the efflux" not in stored and not _repeats_prediction(predictor, fit.prediction):
        return "the efflux that it predicts"
    return None


def _repeats_prediction(predictor: Predictor, prediction: pd.DataFrame) -> bool:
    """Whether the draws give the stored mean efflux, which spans the held-out period too."""
    likelihood = predictor.likelihood
    members = predictor.gather(
        lambda values, _: likelihood.simulated(values)[likelihood.places], predictor.members
    )
    mean, stored = members.mean(axis=0, dtype=float), prediction["parameter_mean"].to_numpy()
    solved = np.isfinite(stored)
    # The ensemble is held in single precision.
    return np.allclose(mean[solved], stored[solved], rtol=1e-4, atol=1e-6)
