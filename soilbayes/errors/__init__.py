"""Error models, each composed of a scale, a family of distributions and a correlation."""

from soilbayes.errors.correlations import (
    Autoregression,
    Correlation,
    Discrepancy,
    Marginals,
    Spacing,
    WetAndDry,
)
from soilbayes.errors.families import Family
from soilbayes.errors.model import DEFAULT_ERRORS, PAPER_ERRORS, ErrorModel, error_model
from soilbayes.errors.scales import BoxCox, Linear, Scale
from soilbayes.errors.two_step import TwoStep

__all__ = [
    "DEFAULT_ERRORS",
    "PAPER_ERRORS",
    "Autoregression",
    "BoxCox",
    "Correlation",
    "Discrepancy",
    "ErrorModel",
    "Family",
    "Linear",
    "Marginals",
    "Scale",
    "Spacing",
    "TwoStep",
    "WetAndDry",
    "error_model",
]
