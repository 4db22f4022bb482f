"""Priors and the posterior; calibration, its verdict, its result and what that answers."""

from soilbayes.inference.alone import fit
from soilbayes.inference.answers.projection import Projection
from soilbayes.inference.comparison import Comparison, compare
from soilbayes.inference.prior_check import PriorCheck, prior_check
from soilbayes.inference.result import Fit, load
from soilbayes.inference.together import JointFit, fit_together, load_joint

__all__ = [
    "Comparison",
    "Fit",
    "JointFit",
    "PriorCheck",
    "Projection",
    "compare",
    "fit",
    "fit_together",
    "load",
    "load_joint",
    "prior_check",
]
