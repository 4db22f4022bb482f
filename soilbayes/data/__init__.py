"""Reading, cleaning and aligning records. Units are converted here, and nowhere else."""

from soilbayes.data.experiment import Experiment
from soilbayes.data.incubation.incubation import Incubation
from soilbayes.data.incubation.read import read_incubation
from soilbayes.data.read import read, read_table
from soilbayes.data.site import Site
from soilbayes.data.stocks.read import read_stocks
from soilbayes.data.stocks.trial import Trial

__all__ = [
    "Experiment",
    "Incubation",
    "Site",
    "Trial",
    "read",
    "read_incubation",
    "read_stocks",
    "read_table",
]
