"""Soil models: pools and fluxes, their rate laws, and the catalogue."""

from soilbayes.models.base import Model, Run
from soilbayes.models.catalogue import CATALOGUE, model
from soilbayes.models.parameter import Parameter, within_factor
from soilbayes.models.pools import CO2, INPUT, Flux, Pool, PoolModel

__all__ = [
    "CATALOGUE",
    "CO2",
    "INPUT",
    "Flux",
    "Model",
    "Parameter",
    "Pool",
    "PoolModel",
    "Run",
    "model",
    "within_factor",
]
