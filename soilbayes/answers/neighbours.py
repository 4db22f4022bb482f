"""What the other collars of an experiment say of one that was not read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from scipy.optimize import nnls

from soilbayes.answers.filling import Members, Steps
from soilbayes.data.columns import DRIVERS
from soilbayes.data.replicates import collar_efflux, mean_efflux
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR

_WEEK = 168 * HOUR
_READINGS_A_NEIGHBOUR, _MOST_NEIGHBOURS = 100, 8
#: The change in the log efflux, for one sd of a driver.
_TILT = 0.3
_ITERATIONS = 3


class Source(NamedTuple):
    """An ensemble that a collar may follow, with what is added to every member."""

    members: Members
    offset: Steps | float = 0.0


def collar_and_neighbours(treatment: Site, collar: str) -> tuple[Site, Site | None]:
    """A treatment's site with one collar's readings, and with the mean of any others'."""
    assert treatment.replicates is not None
    is_own = treatment.replicates["collar"] == collar
    own, others = treatment.replicates[is_own], treatment.replicates[~is_own]
    means = mean_efflux(others) if len(others) else None
    alone = _with_efflux(treatment, own.set_index("time")["efflux"])
    return alone, None if means is None else _with_efflux(treatment, means)


def variants(treatment: Site, collar: str, model: Members, neighbours: Members) -> list[Source]:
    """The ways in which a collar may follow its neighbours.

    They are their mean and its daily level alone. With many readings there are also each
    neighbour's own readings, and the mean with a steeper or a flatter response to each driver.
    """
    assert treatment.replicates is not None
    mean, modelled = (each.mean(axis=0, dtype=float) for each in (neighbours, model))
    a_day = max(round(24 * HOUR / treatment.step), 1)
    level = uniform_filter1d(mean, a_day) / uniform_filter1d(modelled, a_day).clip(1e-6)
    sources = [Source(neighbours), Source(neighbours, modelled * level - mean)]

    table = collar_efflux(treatment.replicates)
    others = table.drop(columns=collar)
    steps = treatment.nearest_steps(table.index.to_series())
    count = min(table[collar].count() // _READINGS_A_NEIGHBOUR, _MOST_NEIGHBOURS)
    for _, driver in treatment.drivers.filter(DRIVERS if count else ()).items():
        anomaly = (driver - driver.mean()).to_numpy() / max(driver.std(), 1e-9)
        sources += [Source(neighbours, mean * np.expm1(t * anomaly)) for t in (_TILT, -_TILT)]
    for name in others.corrwith(table[collar]).nlargest(count).index:
        read = others[name].notna().to_numpy()
        own, at = others[name].to_numpy()[read], steps[read]
        offset = np.zeros(len(mean))
        offset[at] = own * mean[at].sum() / own.sum() - mean[at]
        sources.append(Source(neighbours, offset))
    return sources


def blended(site: Site, sources: Sequence[Source], rng: np.random.Generator) -> Members:
    """The mixture of some sources, without negative shares, that best follows a site's readings.

    The collar's level is free from one fortnight to the next, so that its slow drift does not
    decide the shares. Each member's come from a Bayesian bootstrap of the weeks (Rubin 1981).
    """
    rows = site.record[site.record["efflux"].notna()]
    positions, steps = site.position(rows["time"]), np.arange(len(site.time))
    means = [members.mean(axis=0, dtype=float) + offset for members, offset in sources]
    columns = np.column_stack([np.interp(positions, steps, mean) for mean in means])
    observed, weeks = rows["efflux"].to_numpy(), pd.factorize(positions // (_WEEK / site.step))[0]
    spells = np.arange(len(rows)) // max(2 * len(rows) // (weeks.max() + 1), _READINGS_A_NEIGHBOUR)
    levels = np.ones(len(rows))
    for _ in range(_ITERATIONS):
        expected = columns @ nnls(levels[:, None] * columns, observed)[0]
        levels = (np.bincount(spells, observed) / np.bincount(spells, expected).clip(1e-9))[spells]

    table = np.column_stack([levels[:, None] * columns, observed])
    products = np.array([part.T @ part for part in (table[weeks == n] for n in np.unique(weeks))])
    totals = pd.DataFrame(np.column_stack([columns, observed])).groupby(weeks).sum().to_numpy()
    mixture = np.zeros_like(sources[0].members)
    for number, weights in enumerate(rng.exponential(size=(len(mixture), len(products)))):
        # A square root of the cross products poses the same least squares as all the readings.
        values, vectors = np.linalg.eigh(np.tensordot(weights, products, 1))
        root, (*modelled, read) = (vectors * np.sqrt(values.clip(0))).T, weights @ totals
        shares = nnls(root[:, :-1], root[:, -1])[0]
        shares *= read / max(shares @ modelled, 1e-9)
        for share, source in zip(shares, sources, strict=True):
            mixture[number] += share * (source.members[number] + source.offset)
    return mixture


def _with_efflux(site: Site, efflux: pd.Series) -> Site:
    record = site.record.assign(efflux=site.record["time"].map(efflux))
    return replace(site, record=record, replicates=None, treatment=None, disputed=None)
