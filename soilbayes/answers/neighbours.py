"""What the other collars of an experiment say of one that was not read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from soilbayes.answers.filling import Members
from soilbayes.data.replicates import mean_efflux
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR

_WEEK = 168 * HOUR


def collar_and_neighbours(treatment: Site, collar: str) -> tuple[Site, Site | None]:
    """A treatment's site with one collar's readings, and with the mean of any others'."""
    assert treatment.replicates is not None
    is_own = treatment.replicates["collar"] == collar
    own, others = treatment.replicates[is_own], treatment.replicates[~is_own]
    means = mean_efflux(others) if len(others) else None
    alone = _with_efflux(treatment, own.set_index("time")["efflux"])
    return alone, None if means is None else _with_efflux(treatment, means)


def blended(site: Site, ensembles: Sequence[Members], rng: np.random.Generator) -> Members:
    """The mixture of some ensembles, without negative shares, that best follows a site's readings.

    Each member's shares come from a Bayesian bootstrap of the weeks (Rubin 1981).
    """
    rows = site.record[site.record["efflux"].notna()]
    positions, steps = site.position(rows["time"]), np.arange(len(site.time))
    columns = [np.interp(positions, steps, each.mean(axis=0, dtype=float)) for each in ensembles]
    table = np.column_stack([*columns, rows["efflux"]])
    weeks = pd.factorize((rows["time"] - site.time[0]) // _WEEK)[0]
    products = np.zeros((weeks.max() + 1, table.shape[1], table.shape[1]))
    np.add.at(products, weeks, table[:, :, None] * table[:, None])

    mixture = np.zeros_like(ensembles[0])
    for number, weights in enumerate(rng.exponential(size=(len(mixture), len(products)))):
        # A square root of the cross products poses the same least squares as all the readings.
        values, vectors = np.linalg.eigh(np.tensordot(weights, products, 1))
        root = (vectors * np.sqrt(values.clip(0))).T
        for share, ensemble in zip(nnls(root[:, :-1], root[:, -1])[0], ensembles, strict=True):
            mixture[number] += share * ensemble[number]
    return mixture


def _with_efflux(site: Site, efflux: pd.Series) -> Site:
    record = site.record.assign(efflux=site.record["time"].map(efflux))
    return replace(site, record=record, replicates=None, treatment=None, disputed=None)
