"""Bayesian calibration of soil-carbon models to chamber CO2 records."""

import os
from importlib import import_module
from importlib.metadata import version
from typing import Any

import jax

from soilbayes import datasets, information, report
from soilbayes.batch import Study, Validation, load_study, slurm, study, validate
from soilbayes.data import Site, read, read_table
from soilbayes.demo import simulated_site
from soilbayes.errors import ErrorModel, error_model
from soilbayes.exceptions import ConvergenceWarning, InputError
from soilbayes.inference import (
    Comparison,
    Fit,
    JointFit,
    PriorCheck,
    Projection,
    compare,
    fit,
    fit_together,
    load,
    load_joint,
    prior_check,
)
from soilbayes.models import Model, model

# Slow pools lose their turnover to rounding in float32. Setting this starts no backend.
jax.config.update("jax_enable_x64", True)
# Or a process that only plans a study would claim most of a GPU that its workers need.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

__version__ = version("soilbayes")
__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "ErrorModel",
    "Fit",
    "InputError",
    "JointFit",
    "Model",
    "PriorCheck",
    "Projection",
    "Site",
    "Study",
    "Validation",
    "compare",
    "datasets",
    "error_model",
    "fit",
    "fit_together",
    "information",
    "load",
    "load_joint",
    "load_study",
    "model",
    "prior_check",
    "read",
    "read_table",
    "report",
    "simulated_site",
    "slurm",
    "study",
    "validate",
]


def __getattr__(name: str) -> Any:
    """``sb.learn`` is imported on first use, since it needs the ``ml`` extra."""
    if name == "learn":
        return import_module("soilbayes.learn")
    raise AttributeError(f"module 'soilbayes' has no attribute {name!r}")
