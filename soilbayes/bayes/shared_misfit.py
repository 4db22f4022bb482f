"""The errors of treatments that are read side by side, and so share part of their misfit."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution, Uniform
from scipy.special import gammaln

from soilbayes.data.site import Site
from soilbayes.distributions.logarithm import log
from soilbayes.models.parameter import Parameter

SHARE, DIFFERENCE_WEIGHT = "shared_misfit", "difference_weight"
#: The degrees of freedom of the departures' Student's t, which no odd round can sway.
_TAILS = 6.0
_LEAST_LEVEL = 0.05


def share_parameter() -> Parameter:
    """Declare the correlation between the errors of two treatments in one round."""
    meaning = "share of the error variance that the treatments have in common"
    return Parameter(SHARE, 0.5, "-", meaning, "our default", Uniform(0.0, 1.0), bounds=(0.0, 1.0))


def rounds_of(site: Site) -> Int[np.ndarray, " reading"]:
    """The number of the round in which each of a treatment's observations was made."""
    assert site.replicates is not None
    rounds = site.replicates.groupby("time")["round"].first()
    return rounds[site.observations["time"]].to_numpy()


def relative_levels(sites: Sequence[Site]) -> list[float]:
    """Each treatment's efflux over the mean of all that were read in the same rounds."""
    shared = SharedMisfit.of(sites, (1.0, 1.0))
    efflux = shared.by_round([site.observations["efflux"].to_numpy() for site in sites])
    levels = efflux.sum(axis=1) / (shared.read @ shared.mean(efflux))
    return [float(f"{level:.3g}") for level in levels.clip(_LEAST_LEVEL)]


class SharedMisfit(eqx.Module):
    """The likelihood of several treatments' standardised errors e, round by round.

    Each has variance 1, and two in a round have the correlation r. As in a split-plot analysis, the
    n errors of a round part into two strata. Their mean follows the error model's family, with
    variance ``r + (1 - r) / n``. Their departures from it follow Student's t in n - 1 dimensions,
    with variance ``1 - r``. So misfit that all share counts once, and drops out of a difference.

    Attributes:
        rows: Which of each treatment's readings belongs to each round.
        read: 1 where the treatment was read in the round, and otherwise 0.
        counted: For each stratum, how many rounds each stands for: 1, unless padded or thinned.
        weights: What each stratum's log likelihood is multiplied by.
        scarcity: A factor on the departures' variance, for a round in which few collars were read.
    """

    rows: Int[np.ndarray, "treatment round"]
    read: Float[np.ndarray, "treatment round"]
    counted: Float[np.ndarray, "2 round"]
    weights: Float[np.ndarray, " 2"]
    scarcity: Float[np.ndarray, " round"]

    @classmethod
    def of(cls, sites: Sequence[Site], weights: Sequence[float]) -> "SharedMisfit":
        """Pair the observations of the treatments' sites."""
        rounds = [rounds_of(site) for site in sites]
        every = np.unique(np.concatenate(rounds))
        rows = [np.searchsorted(own, every).clip(max=len(own) - 1) for own in rounds]
        read = [np.isin(every, own) for own in rounds]
        tables: Any = [site.replicates for site in sites]
        collars = pd.concat([table["round"].value_counts() for table in tables], axis=1)
        scarcity = (collars.mean() / collars).mean(axis=1)[every].to_numpy()
        counted = np.ones((2, len(every)))
        return cls(np.array(rows), np.array(read, float), counted, np.array(weights), scarcity)

    def by_round(self, series: Sequence[Any]) -> Any:
        """Arrange something of each treatment's readings by round, with 0 where it has none."""
        stack = jnp.stack if isinstance(series[0], jax.Array) else np.stack
        return self.read * stack([own[rows] for own, rows in zip(series, self.rows, strict=True)])

    def mean(self, values: Any) -> Any:
        """Average what is arranged `by_round` over the treatments that were read."""
        return values.sum(axis=0) / self.read.sum(axis=0)

    def terms(
        self,
        errors: Sequence[Float[Array, " reading"]],
        log_scales: Sequence[Float[Array, " reading"]],
        family: Distribution,
        share: Float[Array, ""],
    ) -> Float[Array, "2 round"]:
        """The weighted terms of the log likelihood.

        Args:
            errors: Each treatment's standardised errors.
            log_scales: The logarithm of what each was divided by, in units of efflux.
            family: Their distribution, with mean 0 and variance 1.
            share: Their correlation r.
        """
        count, paired = self.read.sum(axis=0), self.by_round(errors)
        mean, log_scale = self.mean(paired), self.mean(self.by_round(log_scales))
        variance = share + (1 - share) / count
        of_mean = family.log_prob(mean * variance**-0.5) - log(count * variance) / 2 - log_scale

        squares, free = ((paired - self.read * mean) ** 2).sum(axis=0), count - 1
        width = (1 - share) * (_TAILS - 2) * self.scarcity
        heights = gammaln((_TAILS + np.arange(len(errors))) / 2) - gammaln(_TAILS / 2)
        of_departures = (
            jnp.asarray(heights)[free.astype(int)]
            - free * (log(jnp.pi * width) / 2 + log_scale)
            - (_TAILS + free) / 2 * log(1 + squares / width)
        )
        return self.weights[:, None] * self.counted * jnp.stack([of_mean, of_departures])
