"""The atmosphere's response, from emissions and CO2, under a maximum-entropy prior."""

from collections.abc import Mapping
from contextlib import closing
from numbers import Integral
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from threadpoolctl import threadpool_limits

from soilbayes.arguments import checked
from soilbayes.diagnostics.convergence import Diagnostics, diagnose
from soilbayes.exceptions import InputError, check_whole_number, unknown
from soilbayes.information.responses.convolution import (
    PPM_PER_GTC,
    PREINDUSTRIAL,
    as_readings,
    as_sources,
)
from soilbayes.information.responses.response import Response
from soilbayes.information.responses.walk import Problem, Walks
from soilbayes.progress import Progress

_FIRST_SWEEPS, _KEPT, _LONGEST, _LARGEST_RESIDUAL = 400, 300, 2000, 6


@checked
def calibrate_response(
    emissions: Any,
    observed: Any,
    sd: Any,
    *,
    levels: int = 30,
    floor: float = 0.0,
    horizon: int = 300,
    baseline: float = PREINDUSTRIAL,
    baseline_sd: float = 0.0,
    emissions_sd: Mapping[str, float] | None = None,
    max_sweeps: int = 12_800,
    seed: int = 0,
    progress: bool = True,
) -> Response:
    """Sample the atmosphere's response R under the directed random walk of Enting (2008).

    R starts at 1. Each year it falls by ``1 / levels`` with probability ``levels / horizon``
    (sect. 4.1). Walks that would pass below the `floor` are ruled out.

    Args:
        emissions: GtC by year, from before they mattered: a Series, or a table of their kinds.
        observed: The air's annual mean CO2 in ppm by year: a Series or a dict.
        sd: The sd in ppm of the independent errors, the model's included: one, or one for each.
        levels: The number of equal steps from 1 to 0 (the paper's m).
        floor: The least value of R (the paper's R_min).
        horizon: The years over which R may fall.
        baseline: The CO2 before the emissions, in ppm.
        baseline_sd: The baseline's prior sd, in ppm.
        emissions_sd: By column, the prior sd of a factor on all of it, such as 0.05.
        max_sweeps: The budget of each of the 16 chains, which run until they converge.
        seed: The random seed.
        progress: Whether to show progress.
    """
    check_whole_number("seed", seed, 0)
    table = as_sources(emissions, 1)
    values, errors = as_readings(observed, sd)
    spreads = dict(emissions_sd or {})
    for name in spreads.keys() - set(table):
        raise unknown("column of emissions", name, table)
    for year in values.index.difference(table.index)[:1]:
        raise InputError(f"The emissions do not cover {year:g}; leave out that observation.")
    whole_numbers = isinstance(levels, Integral) and isinstance(horizon, Integral)
    if not (whole_numbers and 0 < levels < horizon <= _LONGEST and 0 <= floor <= 1 - 1 / levels):
        raise InputError(
            f"Give whole numbers with 0 < levels < horizon <= {_LONGEST}, and a floor from 0 to "
            "one level below 1."
        )
    if not (baseline_sd >= 0 and baseline > 0 and all(0 <= s <= 0.6 for s in spreads.values())):
        raise InputError("Give a baseline and its sd in ppm, and emissions_sd as shares up to 0.6.")

    # A step at some lag takes one level from all that was emitted at least that long before.
    totals = np.vstack([np.zeros(table.shape[1]), table.cumsum()]).T * PPM_PER_GTC
    rows = table.index.get_indexer(values.index)
    earlier = totals[:, (rows - np.arange(horizon)[:, None]).clip(0)] / levels
    whole = (totals[:, rows] + totals[:, rows + 1]) / 2
    problem = Problem(
        observed=values.to_numpy() / errors,
        whole=np.vstack([np.ones(len(rows)), whole]) / errors,
        drops=np.pad(earlier, [(1, 0), (0, 0), (0, 0)]) / errors,
        factor_means=np.array([baseline, *[1.0] * table.shape[1]]),
        factor_sds=np.array([baseline_sd, *(spreads.get(name, 0.0) for name in table)]),
        probability=levels / horizon,
        slots=int(levels * (1 - floor) + 1e-9),
    )
    with closing(Progress(progress)) as bar, threadpool_limits(1, "blas"):
        times, factors, diagnostics = _sample(problem, max_sweeps, seed, bar)
    factors = np.concatenate(factors).T
    return Response(
        1 - _steps_taken(np.concatenate(times), horizon) / levels,
        baseline=factors[0],
        scales={name: factors[n] for n, name in enumerate(table, 1) if name in spreads},
        title="The atmosphere's response",
        converged=diagnostics.converged,
        diagnostics=diagnostics,
    )


def _sample(
    problem: Problem, max_sweeps: int, seed: int, bar: Progress
) -> tuple[Int[np.ndarray, "chain draw slot"], Float[np.ndarray, "chain draw factor"], Diagnostics]:
    """Double the run until it converges or the budget ends, and return the last run, thinned."""
    walks = Walks.from_prior(problem, np.random.default_rng(seed))
    horizon = problem.drops.shape[1]
    sweeps = max(min(_FIRST_SWEEPS, max_sweeps * 2 // 3), 8)
    done = sweeps // 2
    for _ in range(done):
        walks.sweep()
    worst = np.abs(walks.residuals().mean(axis=0)).max()
    if done >= _FIRST_SWEEPS // 2 and worst > _LARGEST_RESIDUAL:
        raise InputError(
            f"The walks miss an observation by {worst:.0f} sds; give the emissions from before "
            "they mattered, the right baseline, and an sd that allows for the model's own error."
        )
    while True:
        bar.stage("Sampling the response", sweeps)
        kept = []
        for count in range(sweeps):
            walks.sweep()
            bar.advance()
            if count % -(-sweeps // _KEPT) == 0:
                kept.append((walks.times.copy(), walks.factors))
        times, factors = (np.stack(part, axis=1) for part in zip(*kept, strict=True))
        diagnostics = diagnose(_monitored(times, factors[..., problem.factor_sds > 0], horizon))
        done += sweeps
        sweeps *= 2
        if diagnostics.converged or done + sweeps > max_sweeps:
            return times, factors, diagnostics


def _monitored(times: np.ndarray, factors: np.ndarray, horizon: int) -> np.ndarray:
    """Return what is checked for convergence: the area over R up to some lags, and the factors."""
    lags = np.unique(np.geomspace(horizon / 15, horizon, 6).round())
    areas = (lags - times[..., None]).clip(0).sum(axis=2)
    varying = np.ptp(areas, axis=(0, 1)) > 0
    return np.dstack([areas[..., varying | (lags == horizon)], factors])


def _steps_taken(
    times: Int[np.ndarray, "member slot"], horizon: int
) -> Int[np.ndarray, "member lag"]:
    """Count the steps that each walk has taken before each lag."""
    steps = np.zeros((len(times), horizon + 2), int)
    np.put_along_axis(steps, times + 1, 1, axis=1)
    return steps[:, :-1].cumsum(axis=1)
