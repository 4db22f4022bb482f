"""Grids of fits: sites x soil models x error models."""

from soilbayes.batch.cluster import slurm
from soilbayes.batch.folder import Cell
from soilbayes.batch.grid import study
from soilbayes.batch.result import Study, load_study
from soilbayes.batch.rolling import Validation, validate

__all__ = ["Cell", "Study", "Validation", "load_study", "slurm", "study", "validate"]
