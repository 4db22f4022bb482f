"""Skewed and autocorrelated likelihoods, as plain numpyro distributions."""

from soilbayes.distributions.autoregressive import AutoregressiveSeries, ar_coefficients
from soilbayes.distributions.drifting import DriftingSeries
from soilbayes.distributions.sep import SkewExponentialPower
from soilbayes.distributions.sgt import SkewedGeneralisedT

__all__ = [
    "AutoregressiveSeries",
    "DriftingSeries",
    "SkewExponentialPower",
    "SkewedGeneralisedT",
    "ar_coefficients",
]
