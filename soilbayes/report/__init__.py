"""Figures, the HTML page and the result files of a fit."""

from soilbayes.report.figures import plot_bands, plot_priors
from soilbayes.report.outputs import write

__all__ = ["plot_bands", "plot_priors", "write"]
