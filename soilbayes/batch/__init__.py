"""Grids of fits: sites x soil models x error models."""

from soilbayes.batch.folder import Cell
from soilbayes.batch.grid import study
from soilbayes.batch.result import Study, load_study

__all__ = ["Cell", "Study", "load_study", "study"]
