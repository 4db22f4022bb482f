"""Compare the ensembles of treatments: their periods, their ratios and their response curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from soilbayes.answers.filling import Mask, Steps
from soilbayes.answers.misfit import LONGEST_PAUSE
from soilbayes.answers.periods import divide
from soilbayes.answers.projection import Projection, summarise
from soilbayes.data.period import Period
from soilbayes.data.site import Site
from soilbayes.exceptions import InputError, unknown

_BINS = 14
_DAY = pd.Timedelta(days=1)
#: The sd of the window in which a treatment's slow departure is averaged.
_SLOW_DAYS = 120


def absences(treatments: Sequence[Site], grid: pd.DatetimeIndex) -> dict[str | None, Mask]:
    """For each treatment that began late or ended early, the steps that only the others reach."""
    spans = {site.treatment: site.observations["time"].agg(["min", "max"]) for site in treatments}
    start, end = min(s["min"] for s in spans.values()), max(s["max"] for s in spans.values())
    found = {}
    for name, (first, last) in spans.items():
        before = (grid < first) & (first - start > LONGEST_PAUSE)
        found[name] = before | ((grid > last) & (end - last > LONGEST_PAUSE))
    return found if np.any(list(found.values())) else {}


def slow_departure(
    treatment: Site, fitted: Sequence[tuple[Site, pd.DataFrame]], grid: pd.DatetimeIndex
) -> Steps:
    """The factor by which a treatment slowly parts from the model, beyond what all share.

    It is the ratio of two running means: of its readings, and of the model times each round's
    misfit. So an effect that fades over the years is not drawn back to its mean between the visits.

    Args:
        treatment: Its site.
        fitted: Each treatment's site, with the ``simulated`` efflux at each reading's ``time``.
        grid: The steps at which to give the factor.
    """
    tables = {site.treatment: _by_round(site).merge(model) for site, model in fitted}
    sums = pd.concat(tables).groupby("round")[["efflux", "simulated"]].sum()
    own = tables[treatment.treatment]
    expected = own["simulated"] * own["round"].map(sums["efflux"] / sums["simulated"])
    days = ((grid - grid[0]) // _DAY).to_numpy()
    read_on = ((own["time"] - grid[0]) // _DAY).clip(0, days[-1])
    above, below = (
        gaussian_filter1d(np.bincount(read_on, each, days[-1] + 1), _SLOW_DAYS, mode="constant")
        for each in (own["efflux"], expected)
    )
    # Far from any reading it returns to 1.
    least = 0.02 * abs(below).max()
    return ((above.clip(0) + least) / (below.clip(0) + least))[days]


def ratio_of_sums(
    first: Projection, second: Projection, by: str, period: Period, level: float
) -> pd.DataFrame:
    """One treatment's carbon over another's in each period, on the steps that both are known for.

    Beside the interval, ``measured`` is the plain ratio of the rounds in which both were read.
    """
    grid = first.site.time
    steps, labels = divide(grid, by, *period)
    known = ~(first.unseen | second.unseen)[steps]
    shape = len(labels.categories), len(grid)
    rows = csr_array((np.ones(known.sum()), (labels.codes[known], steps[known])), shape)
    above, below = first.sums(rows), second.sums(rows)
    with np.errstate(invalid="ignore", divide="ignore"):
        table = ratio_table(above.varied, below.varied, level)
        table["mean"] = ratio_table(above.read, below.read, level)["mean"]
        table["measured"] = _measured_ratio(first.site, second.site, rows)
    table["days"] = rows.sum(axis=1) * (first.site.step / _DAY)
    reasons = "the two were not both read then", "too near zero for a ratio"
    table["reason"] = np.select([table["days"] == 0, table["mean"].isna()], reasons, "")
    table.loc[table["reason"] != "", ["mean", "lower", "upper"]] = np.nan
    return table.set_axis(pd.Index(labels.categories, name=by))


def ratio_table(
    above: Float[np.ndarray, "draw value"], below: Float[np.ndarray, "draw value"], level: float
) -> pd.DataFrame:
    """Summarise ratios by their geometric mean, which inverts with them, and their interval."""
    return summarise(np.log(above) - np.log(below), level).drop(columns="sd").map(np.exp)


def response(filled: Projection, driver: str, level: float) -> pd.DataFrame:
    """The mean efflux in bins of a driver, over the range in which readings were made."""
    site = filled.site
    drivers = site.drivers.select_dtypes("floating")
    if driver not in drivers:
        raise unknown("driver", driver, drivers.columns)
    values = drivers[driver].to_numpy()
    low, high = values[filled.measured].min(), values[filled.measured].max()
    [steps] = np.nonzero(~filled.unseen & (values >= low) & (values <= high))
    if low == high:
        raise InputError(f"The {driver} never varies, so there is no response to it.")
    bins = pd.factorize(pd.qcut(values[steps], _BINS, duplicates="drop").codes, sort=True)[0]
    counts = np.bincount(bins)
    means = csr_array((1 / counts[bins], (bins, steps)), (len(counts), len(values)))
    table = filled.sums(means).table(level).drop(columns="sd")
    return pd.DataFrame({driver: means @ values}).join(table)


def _measured_ratio(first: Site, second: Site, rows: csr_array) -> Float[np.ndarray, " row"]:
    paired = pd.merge(*map(_by_round, (first, second)), on="round")
    steps = np.rint(first.position(paired["time_x"])).astype(int).clip(0, rows.shape[1] - 1)
    above, below = (
        rows @ np.bincount(steps, paired[name], rows.shape[1]) for name in ("efflux_x", "efflux_y")
    )
    return np.asarray(above / below)


def _by_round(site: Site) -> pd.DataFrame:
    assert site.replicates is not None
    rounds = site.replicates.groupby("time", as_index=False)["round"].first()
    return rounds.merge(site.record[["time", "efflux"]].dropna())
