"""Error models, each composed of a scale, an innovation law and a correlation."""

from soilbayes.errors.correlations import Spacing
from soilbayes.errors.model import DEFAULT_ERRORS, PAPER_ERRORS, ErrorModel, error_model

__all__ = ["DEFAULT_ERRORS", "PAPER_ERRORS", "ErrorModel", "Spacing", "error_model"]
