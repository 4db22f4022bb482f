"""Error models, priors and the posterior; calibration, its verdict and its result."""

from soilbayes.errors import PAPER_ERRORS, ErrorModel, error_model
from soilbayes.inference.calibrate import fit
from soilbayes.inference.comparison import Comparison, compare
from soilbayes.inference.result import Fit, load

__all__ = [
    "PAPER_ERRORS",
    "Comparison",
    "ErrorModel",
    "Fit",
    "compare",
    "error_model",
    "fit",
    "load",
]
