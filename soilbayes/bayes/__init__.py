"""Priors, observation streams and the Bayesian problem that they make."""
