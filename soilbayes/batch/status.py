"""How a study's cell, or a model in a ranking, has ended."""

CONVERGED, UNCONVERGED, FAILED, NOT_RUN = "converged", "NOT CONVERGED", "FAILED", "NOT RUN"
