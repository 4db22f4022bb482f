"""The names that ``import soilbayes as sb`` offers. They are imported when one is first used."""

from soilbayes import datasets, information, report
from soilbayes.answers.projection import Projection
from soilbayes.batch import Study, Validation, load_study, slurm, study, validate
from soilbayes.data import Site, read, read_table
from soilbayes.demo import simulated_site
from soilbayes.errors import ErrorModel, error_model
from soilbayes.exceptions import ConvergenceWarning, ForecastWarning, InputError
from soilbayes.fitting.fit import fit
from soilbayes.fitting.prior_check import PriorCheck, prior_check
from soilbayes.fitting.together import JointFit, fit_together, load_joint
from soilbayes.models import Model, model
from soilbayes.results.comparison import Comparison, compare
from soilbayes.results.fit import Fit, load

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
