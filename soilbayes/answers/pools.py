"""A fit's pools through time, and the carbon that has left other than as CO2."""

import math

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from soilbayes.answers.projection import summarise
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.prediction import Predictor
from soilbayes.bayes.streams import Values
from soilbayes.data.gridding.seasons import followed_steps
from soilbayes.exceptions import InputError
from soilbayes.models import PoolModel

_MOST_MEMBERS, _MOST_TIMES = 400, 20_000


def pools_through_time(predictor: Predictor, level: float) -> pd.DataFrame:
    """Build the table of `Fit.pools`, on the grid of the predictor's site."""
    site, model = predictor.site, predictor.model
    if not model.state_names:
        raise InputError(f"{model.name} has no pools; fit a model that has, such as biome.")
    # States lie on the edges of the steps. Those at which an unseen season begins or ends are kept.
    n_steps, seen = len(site.time), followed_steps(site.drivers)
    spaced = np.arange(0, n_steps, math.ceil(n_steps / _MOST_TIMES))
    edges = np.union1d(spaced, [*np.flatnonzero(np.diff(seen)) + 1, n_steps])
    times = site.time[0] + site.step * pd.Index(edges) - site.step / 2
    known = np.append(seen[0], seen)[edges]

    picks = np.linspace(0, predictor.n_draws - 1, min(predictor.n_draws, _MOST_MEMBERS)).astype(int)
    states = predictor.gather(_states, picks, lambda each: each[:, edges].astype(np.float32))
    members = {name: states[name] for name in model.state_names}
    if isinstance(model, PoolModel):
        if len(members) > 1:
            members.setdefault("total", sum(members.values()))
        for name in model.losses:
            lost = np.diff(states[name], prepend=0.0)
            members[name] = np.where(known, lost, 0.0).cumsum(axis=1)

    tables = {}
    for name, sizes in members.items():
        if (unsolved := known & ~np.isfinite(sizes).all(axis=0)).any():
            raise InputError(
                f"Some draws cannot be solved on {times[unsolved.argmax()]:%Y-%m-%d}; check the "
                "rate laws against the drivers there."
            )
        tables[name] = summarise(np.where(known, sizes, np.nan), level).set_axis(times)
    table = pd.concat(tables, names=["pool", "time"]).reset_index()
    unit = model.unit if isinstance(model, PoolModel) else ""
    return table[["time", "pool", "mean", "lower", "upper"]].assign(unit=unit)


def _states(likelihood: Likelihood, values: Values, key: Array) -> dict[str, Float[Array, " edge"]]:
    """Each pool, and each loss so far, at the start and after every step."""
    run = likelihood.run(values)
    pools = {name: jnp.append(run.initial[name], sizes) for name, sizes in run.pools.items()}
    return pools | {name: jnp.append(0.0, lost.cumsum()) for name, lost in run.losses.items()}
