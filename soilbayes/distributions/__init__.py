"""Skewed and autocorrelated likelihoods, as plain numpyro distributions."""

from soilbayes.distributions.autoregressive import AutoregressiveSeries, ar_coefficients
from soilbayes.distributions.sep import SkewExponentialPower

__all__ = ["AutoregressiveSeries", "SkewExponentialPower", "ar_coefficients"]
