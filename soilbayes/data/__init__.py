"""Reading, cleaning and aligning records. Units are converted here, and nowhere else."""

from soilbayes.data.experiment import Experiment
from soilbayes.data.read import read, read_table
from soilbayes.data.site import Site

__all__ = ["Experiment", "Site", "read", "read_table"]
