"""Bayesian calibration of soil-carbon models to chamber CO2 records."""

from importlib.metadata import version

import jax

from soilbayes import datasets, report
from soilbayes.data import Site, read, read_table
from soilbayes.demo import simulated_site
from soilbayes.exceptions import ConvergenceWarning, InputError
from soilbayes.inference import ErrorModel, Fit, error_model, fit, load
from soilbayes.models import Model, model

# Slow pools lose their turnover to rounding in float32. Setting this starts no backend.
jax.config.update("jax_enable_x64", True)

__version__ = version("soilbayes")
__all__ = [
    "ConvergenceWarning",
    "ErrorModel",
    "Fit",
    "InputError",
    "Model",
    "Site",
    "datasets",
    "error_model",
    "fit",
    "load",
    "model",
    "read",
    "read_table",
    "report",
    "simulated_site",
]
