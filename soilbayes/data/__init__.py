"""Reading, cleaning and aligning records. Units are converted here, and nowhere else."""

from soilbayes.data.read import read, read_table
from soilbayes.data.site import Site

__all__ = ["Site", "read", "read_table"]
