"""Average the closures that repeat one reading of a collar, so that they do not set the grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import fdtrc

from soilbayes.data.cleaning.duplicates import row_keys
from soilbayes.data.columns import POSSIBLE
from soilbayes.data.notation.units import option
from soilbayes.data.spacing import SHORT_GAP, VISITS, Hours, hours_since
from soilbayes.exceptions import InputError

#: In hours: the longest pause between two repeats, and the longest that all of them take.
_PAUSE, _LONGEST = 1 / 3, 1.0
#: Readings that run on for more hours than these are a logger's.
_WORKING_DAY = 9.0
#: Repeats follow each other at least so many times sooner than their bursts do.
_CONTRAST = 3.9
#: No visit repeats one collar more often, if the record has no other visit or no time of day.
_FEW = 6
#: Closures of one collar may differ by this many µmol CO2 m-2 s-1, however small their efflux.
_NOISE = 0.3

Fluxes = Float[np.ndarray, " row"]


class _Visits(NamedTuple):
    """One collar's bursts of readings: the first row, start hour, row count and span of each."""

    starts: Int[np.ndarray, " visit"]
    hours: Float[np.ndarray, " visit"]
    sizes: Int[np.ndarray, " visit"]
    spans: Float[np.ndarray, " visit"]

    @classmethod
    def between(cls, pauses: Bool[np.ndarray, " gap"], hours: Hours) -> "_Visits":
        starts = np.flatnonzero(np.append(True, pauses))
        sizes = np.diff(starts, append=len(hours))
        return cls(starts, hours[starts], sizes, hours[starts + sizes - 1] - hours[starts])

    @property
    def usual_span(self) -> float:
        """The length in hours of the burst that the median reading is in."""
        return float(np.median(np.repeat(self.spans, self.sizes)))


class Repeats(NamedTuple):
    """A table with its repeats averaged.

    Attributes:
        rows: One row for each collar and visit, at the mean time of its closures.
        closures: The collar and the time of each row that went into a mean.
        mixed: The labels whose readings at a visit differ as those of several collars do.
    """

    rows: pd.DataFrame
    closures: pd.DataFrame
    mixed: set[str]


def average_repeats(rows: pd.DataFrame, probes: dict[str, str], labelled: bool = True) -> Repeats:
    """Average each collar's closures that follow each other within minutes, before a long pause.

    Args:
        rows: The readings, in time order.
        probes: The role of each column that is a probe's. Its impossible values are left out.
        labelled: Whether the file names its collars. If not, rows at one time may be several's.
    """
    hours = hours_since(rows["time"].iloc[0], rows["time"])
    efflux = rows["efflux"].to_numpy(float)
    visit = np.arange(len(rows))  # The first row of each row's visit.
    by_collar, mixed = rows.groupby("collar").indices, set()
    for collar, positions in by_collar.items():
        # A survey of a single day moves on to the next collar once it has repeated this one.
        in_turn = len(by_collar) > 1 and positions[-1] - positions[0] < len(positions) <= _FEW
        visits = _visits(hours[positions], in_turn)
        if visits is None or visits.usual_span > _WORKING_DAY:
            continue
        fluxes = efflux[positions]
        several = _scatter_widely(fluxes, visits) or _differ_steadily(fluxes, visits)
        agree = not several and _agree(fluxes, visits)
        if several and visits.spans.any():
            mixed.add(str(collar))
        if visits.usual_span > _LONGEST or (len(visits.starts) == 1 and not agree):
            continue
        # Other readings that share a time are left to the check for a broken clock.
        untimed = agree and labelled and _are_days_apart(visits)
        brief = np.repeat((visits.spans <= _LONGEST) & (untimed | (visits.spans > 0)), visits.sizes)
        visit[positions[brief]] = np.repeat(positions[visits.starts], visits.sizes)[brief]
    repeated = np.bincount(visit)[visit] > 1
    closures = rows.loc[repeated, row_keys(rows)]
    if repeated.any():
        means = _means(rows[repeated], visit[repeated], probes)
        rows = pd.concat([rows[~repeated], means])
        rows = rows.sort_values("time", kind="stable", ignore_index=True)
    return Repeats(rows, closures, mixed)


def check_one_collar_each(repeats: Repeats, collars: Sequence[str]) -> None:
    """Refuse any of the `collars` whose label stands for several."""
    for collar in sorted(repeats.mixed.intersection(collars)):
        whose = f" of {collar}" * (repeats.rows["collar"].nunique() > 1)
        raise InputError(
            f"The readings{whose} at each visit differ as those of several collars do; name the "
            f"column that tells them apart with {option('collar', 'NAME', 'column')}, or add one. "
            "If they are all of one collar, pass --keep-outliers (keep_outliers=True)."
        )


def _visits(hours: Hours, in_turn: bool) -> _Visits | None:
    """Find a collar's bursts of readings, or None. A lone burst counts only if `in_turn`."""
    gaps = np.diff(hours)
    if not len(gaps) or gaps.min() > _PAUSE:
        return None
    # An automated chamber returns to its collar many times a day, and repeats it each time.
    cycle = np.quantile(gaps, 0.95, method="lower")
    pauses = gaps > min(_PAUSE, cycle / _CONTRAST)
    if cycle <= SHORT_GAP and 1 < pauses.sum() < len(gaps):
        visits = _Visits.between(pauses, hours)
        distinct = np.median(gaps[pauses]) >= _CONTRAST * np.median(gaps[~pauses])
        if distinct and (visits.sizes > 1).mean() >= 0.75:
            return visits
    # A survey returns after hours or days, and may repeat at some visits only.
    pauses = gaps > _PAUSE
    if pauses.any():
        surveyed = np.median(gaps[pauses]) > 2 * _LONGEST
    else:
        surveyed = in_turn and gaps.max() <= _PAUSE / 4
    return _Visits.between(pauses, hours) if surveyed else None


def _are_days_apart(visits: _Visits) -> bool:
    """Whether bursts are a survey's few repeats, and not a logger's days without their hours."""
    apart = len(visits.hours) > 1 and np.median(np.diff(visits.hours)) > VISITS
    return bool(apart and visits.sizes.max() <= _FEW)


def _agree(efflux: Fluxes, visits: _Visits) -> bool:
    """Whether the readings at most visits lie as close together as repeats do."""
    high = np.fmax.reduceat(efflux, visits.starts)[visits.sizes > 1]
    low = np.fmin.reduceat(efflux, visits.starts)[visits.sizes > 1]
    return bool((high - low > np.maximum(0.4 * np.abs(high), _NOISE)).mean() < 0.5)


def _scatter_widely(efflux: Fluxes, visits: _Visits) -> bool:
    """Whether the readings at a visit jump about as those of collars do, in whatever order."""
    visit = np.repeat(np.arange(len(visits.starts)), visits.sizes)[~np.isnan(efflux)]
    efflux = efflux[~np.isnan(efflux)]
    sizes = np.bincount(visit)[visit]
    levels = np.maximum(np.bincount(visit, np.abs(efflux))[visit] / sizes, 2 * _NOISE)
    jumps = np.abs(np.diff(efflux / levels))[np.diff(visit) == 0]
    if len(jumps) < max(4, len(efflux) / 4):  # Too few to speak for the collar.
        return False
    # Where there are many, each collar may be repeated, so that only some jumps are large.
    if np.median(sizes) > _FEW:
        return bool(np.quantile(jumps, 0.85) > 0.4)
    return bool(np.median(jumps) > (0.3 if np.median(sizes) > 4 else 0.6))


def _differ_steadily(efflux: Fluxes, visits: _Visits) -> bool:
    """Whether each place in a visit has its own level, by a two-way analysis of variance."""
    size = int(np.quantile(visits.sizes[visits.sizes > 1], 0.5, method="lower"))
    table = efflux[visits.starts[visits.sizes >= size, None] + np.arange(size)]
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < 2 or table.size < len(efflux) / 4:
        return False
    relative = table / np.maximum(np.abs(table).mean(axis=1, keepdims=True), 2 * _NOISE)
    anomalies = relative - relative.mean(axis=1, keepdims=True)
    levels = anomalies.mean(axis=0)
    scatter = ((anomalies - levels) ** 2).sum() / (len(table) - 1)
    ratio = len(table) * (levels**2).sum() / max(scatter, 1e-12)
    steady = fdtrc(size - 1, (size - 1) * (len(table) - 1), ratio) < 0.01
    # Over hours, one collar's efflux changes too, but smoothly.
    brief = visits.usual_span <= _LONGEST
    large = np.ptp(levels) > 0.35 if brief else np.abs(np.diff(levels)).mean() > 0.1
    return bool(steady and large)


def _means(rows: pd.DataFrame, visit: np.ndarray, probes: dict[str, str]) -> pd.DataFrame:
    """Average the rows of each `visit`, leaving out the probes' impossible values."""
    possible = {h: rows[h].where(rows[h].between(*POSSIBLE[role])) for h, role in probes.items()}
    groups = rows.assign(**possible).groupby(visit)
    labels = groups[rows.select_dtypes(exclude="number").columns.drop("time")].first()
    means = groups.mean(numeric_only=True).join(labels)
    start = rows["time"].iloc[0]
    times = start + (rows["time"] - start).groupby(visit).mean().dt.round("s")
    return means.assign(time=times.dt.as_unit("us"))[rows.columns]
