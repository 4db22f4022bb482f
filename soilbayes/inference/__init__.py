"""Error models, priors and the posterior; calibration, its verdict and its result."""

from soilbayes.inference.calibrate import fit
from soilbayes.inference.errors import PAPER_ERRORS, ErrorModel, error_model
from soilbayes.inference.result import Fit, load

__all__ = ["PAPER_ERRORS", "ErrorModel", "Fit", "error_model", "fit", "load"]
