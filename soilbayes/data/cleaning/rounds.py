"""Find the rounds in a table of readings: the passes over its collars, or over its probes."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from soilbayes.data.meaning.labels import in_order
from soilbayes.data.spacing import HOUR, Hours, hours_since

#: In hours: a round may rest for two nights, and a collar may be read again within a day's work.
_LONGEST_PAUSE, _WORKING_DAY = 60.0, 12.0
#: A pause counts so many times longer where the collars start again in their usual order.
_NEW_CYCLE = 4.0

Numbers = Int[np.ndarray, " row"]


def number_rounds(rows: pd.DataFrame) -> Numbers:
    """Number from 0 the round of each reading, in rows of ``time`` and ``collar`` in time order.

    A round is a multiplexer's cycle, or a survey's pass, which may take a few days. It ends before
    a collar is read again, at the longest pause since that collar's last reading, or else at a
    pause of about a whole cycle. A collar that alone is soon read again stays in its round.
    """
    hours = hours_since(rows["time"].iloc[0], rows["time"])
    codes, labels = pd.factorize(rows["collar"])
    collars = pd.Index(in_order(map(str, labels))).get_indexer(labels.astype(str))[codes]
    by_collar = pd.Series(hours).groupby(collars)
    since, until = by_collar.diff(), -by_collar.diff(-1)
    window = since.clip(upper=until).fillna(until).rolling(2 * len(labels) + 1, 1, center=True)
    cycle = window.median().fillna(np.inf).to_numpy()

    again = since.to_numpy() <= np.minimum(cycle / 4, _WORKING_DAY)
    rounds = np.full(len(rows), np.nan)
    rounds[~again] = _starts(hours[~again], collars[~again], cycle[~again]).cumsum() - 1
    return pd.Series(rounds).groupby(collars).ffill().to_numpy(int)


def mean_times(times: pd.Series, groups: pd.Series | Numbers | list[pd.Series]) -> pd.Series:
    """Return the mean time of each group, to the second."""
    start = times.min()
    return (start + (times - start).groupby(groups).mean().dt.round("s")).dt.as_unit("us")


def typical_times(times: pd.Series, rounds: pd.Series) -> pd.Series:
    """Return the mean time of each round, but for one of several days at its usual hour of day.

    The mean of two mornings is a night, whose efflux neither of them saw.
    """
    means = mean_times(times, rounds)
    delays = (times - rounds.map(means)) / HOUR
    waves = pd.Series(np.exp(2j * np.pi * delays / 24)).groupby(rounds).mean()
    shifts = np.where(delays.abs().groupby(rounds).max() > 6, np.angle(waves) * 12 / np.pi, 0.0)
    return (means + pd.to_timedelta(shifts, "h").round("s")).dt.as_unit("us").rename(times.name)


def _starts(hours: Hours, collars: Numbers, cycle: Hours) -> Bool[np.ndarray, " row"]:
    """Mark the first reading of each round. `cycle` is the usual time until a collar's next."""
    pauses = np.diff(hours, prepend=-np.inf)
    starts = pauses > np.minimum(0.9 * np.minimum(cycle, np.roll(cycle, 1)), _LONGEST_PAUSE)
    rows = pd.Series(np.arange(len(hours)))
    earlier = rows.groupby(collars).shift(fill_value=-1).to_numpy()
    later = rows.groupby(collars).shift(-1, fill_value=len(hours)).to_numpy()
    # From each row on, the first row that repeats a collar, and the first after a long pause.
    repeat = np.minimum.accumulate(later[::-1])[::-1]
    after_pause = rows.where(starts).shift(-1).bfill().fillna(len(hours)).to_numpy(int)
    weights = pauses * np.where(_begins_cycle(hours, collars, cycle), _NEW_CYCLE, 1)

    first = 0
    while first < len(hours):
        starts[first] = True
        if after_pause[first] <= (stop := repeat[first]):
            first = after_pause[first]
        else:
            first = stop - weights[stop : earlier[stop] : -1].argmax()
    return starts


def _begins_cycle(hours: Hours, collars: Numbers, cycle: Hours) -> Bool[np.ndarray, " row"]:
    """Mark each reading of a collar that usually comes before the one just read."""
    waits = pd.Series(np.diff(hours, prepend=hours[0])).groupby(collars).median()
    leader = (waits >= 0.8 * waits.max()).idxmax()
    behind = hours - pd.Series(hours).where(collars == leader).ffill()
    usual = behind.where(behind < 0.98 * cycle).groupby(collars).transform("mean")
    return (usual.diff() < 0).to_numpy()
