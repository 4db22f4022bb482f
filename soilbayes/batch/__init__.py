"""Many fits: studies of sites x soil models x error models, rolling origins and rankings."""

from soilbayes.batch.cluster import slurm
from soilbayes.batch.folder import Cell
from soilbayes.batch.grid import study
from soilbayes.batch.ranking import Ranking
from soilbayes.batch.result import Study, load_study
from soilbayes.batch.rolling import Validation, validate
from soilbayes.batch.trials import rank

__all__ = [
    "Cell",
    "Ranking",
    "Study",
    "Validation",
    "load_study",
    "rank",
    "slurm",
    "study",
    "validate",
]
