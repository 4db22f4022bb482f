"""The names that ``import soilbayes as sb`` offers. They are imported when one is first used."""

from soilbayes import datasets, information, report
from soilbayes.batch import Study, Validation, load_study, slurm, study, validate
from soilbayes.data import Site, read, read_table
from soilbayes.demo import simulated_site
from soilbayes.errors import ErrorModel, error_model
from soilbayes.exceptions import ConvergenceWarning, ForecastWarning, InputError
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

__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "ErrorModel",
    "Fit",
    "ForecastWarning",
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
