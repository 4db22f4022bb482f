"""The classes and functions of ``import soilbayes as sb``, imported when one is first used."""

import os

from soilbayes.answers.forward import simulate_stocks
from soilbayes.answers.projection import Projection
from soilbayes.batch import Ranking, Study, Validation, load_study, rank, slurm, study, validate
from soilbayes.batch.left_out import LeftOut
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.streams import Stream
from soilbayes.data import Experiment, Incubation, Site, read, read_incubation, read_table
from soilbayes.data.stocks.read import read_stocks
from soilbayes.data.stocks.trial import Trial
from soilbayes.demo import simulated_site
from soilbayes.errors import ErrorModel, Family, error_model
from soilbayes.exceptions import ConvergenceWarning, ForecastWarning, InputError
from soilbayes.fitting.fit import fit, fit_together, problem
from soilbayes.fitting.prior_check import PriorCheck, prior_check
from soilbayes.models import Model, model
from soilbayes.results.comparison import Comparison, compare
from soilbayes.results.fit import Fit
from soilbayes.results.kinds import load
from soilbayes.results.stacking import StackedFit
from soilbayes.results.trial import TrialFit
from soilbayes.sensitivity.analysis import SensitivityAnalysis, sensitivity_analysis

#: A fit of several records is a fit like any other.
JointFit = Fit


def load_joint(
    path: str | os.PathLike[str], model: Model | None = None, cores: int | None = None
) -> Fit:
    """Open a saved fit of several records, as `load` does."""
    return load(path, model, cores=cores)


__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "ErrorModel",
    "Experiment",
    "Family",
    "Fit",
    "ForecastWarning",
    "Incubation",
    "InputError",
    "JointFit",
    "LeftOut",
    "Model",
    "PriorCheck",
    "Problem",
    "Projection",
    "Ranking",
    "SensitivityAnalysis",
    "Site",
    "StackedFit",
    "Stream",
    "Study",
    "Trial",
    "TrialFit",
    "Validation",
    "compare",
    "error_model",
    "fit",
    "fit_together",
    "load",
    "load_joint",
    "load_study",
    "model",
    "prior_check",
    "problem",
    "rank",
    "read",
    "read_incubation",
    "read_stocks",
    "read_table",
    "sensitivity_analysis",
    "simulate_stocks",
    "simulated_site",
    "slurm",
    "study",
    "validate",
]
