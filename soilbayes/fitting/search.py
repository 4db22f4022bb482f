"""Look for the best mode of a target, from many starts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from soilbayes.fitting.driver import Driver
from soilbayes.fitting.target import Target
from soilbayes.optimise import bfgs
from soilbayes.optimise.bfgs import Points
from soilbayes.optimise.modes import CONFIRMATIONS, Optimum, approach, hits

#: The usual number of starts. Fewer do, where the first of them leave little doubt.
USUAL_STARTS, _FIRST_STARTS, _LITTLE_DOUBT = 128, 48, 7 / 8
_MORE_STARTS = 32
#: A search that follows another takes up so many of its optima, beside so many new starts.
_REUSED, _FRESH = 32, 16
_WINDOWS, _WINDOW = 20, 40
#: A run ends when a window gains less than this, plus this share of its gap to the best run.
_LEAST_GAIN, _LEAST_SHARE = 0.2, 0.002


def search(
    target: Target,
    starts: Points,
    least: int | None,
    driver: Driver,
    earlier: Sequence[Optimum] = (),
) -> list[Optimum]:
    """Optimise from the `least` first starts, then from more until the best end is confirmed.

    The `earlier` optima of a like density, good and bad, stand in for most of those first starts.
    """
    reused = earlier[:: -(-len(earlier) // _REUSED)] if earlier else ()
    least = min(least or _FRESH, _FRESH) if earlier else least
    used, wanted = 0, least or _FIRST_STARTS
    driver.stage("Searching for the best mode", wanted + len(reused))
    optima: list[Optimum] = []
    while used < min(wanted, len(starts)):
        work = partial(approach, driver.evaluator(target), starts[used:wanted])
        batch = np.vstack([driver.once("Adam", work, like=0), *(end.point for end in reused)])
        optima = sorted([*optima, *descend(target, batch, driver)], key=lambda end: end.potential)
        used, reused = wanted, ()
        if not least and used < USUAL_STARTS and hits(optima) < _LITTLE_DOUBT * used:
            wanted = USUAL_STARTS
        elif hits(optima) < CONFIRMATIONS:
            wanted += _MORE_STARTS
    return optima


def descend(target: Target, starts: Points, driver: Driver) -> list[Optimum]:
    """Go downhill from each start by BFGS, and sort the optima."""
    evaluate, counted = driver.evaluator(target, unsolved=np.nan), 0

    def window(carry: Any, number: int) -> Any:
        nonlocal counted
        state, live, failed = carry
        if number and not live.any():
            return None
        going, failed, live = np.flatnonzero(live), failed.copy(), live.copy()
        runs = bfgs.State(*(part[going] for part in state))
        for _ in range(_WINDOW if len(going) else 0):
            runs, info = bfgs.step(runs, evaluate)
            failed[going] += np.isnan(info.values)
        gain = state.values[going] - runs.values
        state = bfgs.State(*map(np.copy, state))
        for whole, part in zip(state, runs, strict=True):
            whole[going] = part
        live[going] = gain > _LEAST_GAIN + _LEAST_SHARE * (runs.values - state.values.min())
        driver.progress.advance((~live).sum() - counted)
        counted = (~live).sum()
        return (state, live, failed), (state.values, state.points, failed)

    first = bfgs.init(evaluate, starts)
    failed = np.isnan(first.values)
    first = first._replace(values=np.where(failed, np.inf, first.values))
    carry = first, np.isfinite(first.values), failed.astype(int)
    [rows] = driver.loops("descent", window, [carry], [range(_WINDOWS)], count=0)
    driver.progress.advance(len(starts) - counted)
    values, points, failed = (column[-1] for column in rows)
    order = np.argsort(values, kind="stable")
    driver.confirm(target, points[order[:1]], values[order[:1]])
    return [Optimum(float(values[run]), points[run], int(failed[run])) for run in order]
