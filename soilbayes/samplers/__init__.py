"""Optimisation and sampling of a log density. Nothing here knows of soil."""

from soilbayes.samplers.target import Point, Points, Target

__all__ = ["Point", "Points", "Target"]
