"""The collars behind a mean: their plots' efflux, whichever of them were read in a round."""

import numpy as np
import pandas as pd

#: The columns of `Site.replicates`.
COLUMNS = ("time", "round", "delay", "collar", "plot", "block", "efflux")
_ITERATIONS = 30
#: No collar's usual efflux is taken as less than this share of the others'.
_LEAST_FACTOR = 0.02


def collar_efflux(replicates: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the efflux by time and collar, with NaN where a collar was not read."""
    return replicates.pivot_table("efflux", "time", "collar")


def plot_efflux(replicates: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each plot's mean efflux by time.

    A collar that was not read counts with its usual share of those that were. So a mean does not
    jump when a strong collar is missed.
    """
    table = collar_efflux(replicates)
    read, efflux = table.notna().to_numpy(float), table.fillna(0).to_numpy()
    # Iterative proportional fitting of efflux = the collar's factor x the round's course.
    factors = np.ones(table.shape[1])
    for _ in range(_ITERATIONS):
        course = efflux.sum(axis=1) / (read @ factors)
        expected = course @ read
        factors = np.divide(efflux.sum(axis=0), expected, out=factors, where=expected > 0)
        factors = factors.clip(_LEAST_FACTOR * abs(factors).mean() or 1.0)
    course = efflux.sum(axis=1) / (read @ factors)
    filled = table.where(table.notna(), np.outer(course, factors))
    return filled.T.groupby(replicates.groupby("collar")["plot"].first()).mean().T


def mean_efflux(replicates: pd.DataFrame) -> pd.Series:
    """The mean efflux by time, in which every plot weighs the same."""
    return plot_efflux(replicates).mean(axis=1)
