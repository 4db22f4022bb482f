"""Convergence, the verdict, residuals and scores."""
