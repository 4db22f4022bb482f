"""Bayesian calibration of soil-carbon models to chamber CO2 records."""

from importlib.metadata import version

import jax

from soilbayes import datasets, report
from soilbayes.batch import Study, load_study, study
from soilbayes.data import Site, read, read_table
from soilbayes.demo import simulated_site
from soilbayes.exceptions import ConvergenceWarning, InputError
from soilbayes.inference import Comparison, ErrorModel, Fit, compare, error_model, fit, load
from soilbayes.models import Model, model

# Slow pools lose their turnover to rounding in float32. Setting this starts no backend.
jax.config.update("jax_enable_x64", True)

__version__ = version("soilbayes")
__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "ErrorModel",
    "Fit",
    "InputError",
    "Model",
    "Site",
    "Study",
    "compare",
    "datasets",
    "error_model",
    "fit",
    "load",
    "load_study",
    "model",
    "read",
    "read_table",
    "report",
    "simulated_site",
    "study",
]
