"""A model's parameters: value, unit, source and prior."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpyro import distributions as dist

from soilbayes.exceptions import InputError

#: What a fit assumes of a parameter: a distribution, or a fixed value.
Prior: TypeAlias = dist.Distribution | float


@dataclass(frozen=True, eq=False, init=False)
class Parameter:
    """A parameter of a model, with its default value, unit, source and prior.

    Attributes:
        name: What rate laws, priors and results call it.
        default: Its value unless it is estimated or set.
        unit: The unit of its values, or ``-`` for none.
        meaning: What it is, in a few words.
        source: Where the default comes from.
        prior: Its prior, whenever it is estimated. By default, within a factor of 10 of `default`.
        estimated: Whether a fit estimates it by default.
        bounds: The values that make physical sense. They truncate any prior. By default it is
            not negative, unless `prior` allows that.
        prior_at: What a fit takes in place of `prior`, as a function of the record's temperatures.
    """

    name: str
    default: float
    unit: str
    meaning: str
    source: str
    prior: dist.Distribution
    estimated: bool
    bounds: tuple[float, float]
    prior_at: Callable[[np.ndarray], dist.Distribution] | None

    def __init__(
        self,
        name: str,
        default: float,
        unit: str = "-",
        meaning: str = "",
        source: str = "our default",
        prior: dist.Distribution | None = None,
        estimated: bool = True,
        bounds: tuple[float, float] | None = None,
        prior_at: Callable[[np.ndarray], dist.Distribution] | None = None,
    ) -> None:
        if not (isinstance(name, str) and name.isidentifier() and isinstance(default, Real)):
            raise InputError(f"Parameter({name!r}, {default!r}) needs a plain name and a number.")
        if prior is None and default <= 0 and estimated:
            raise InputError(f"{name} is {default:g}, which suggests no prior; give it one.")
        if prior is None:
            prior = within_factor(default, 10) if default > 0 else dist.Normal(default, 1.0)
        if not isinstance(prior, dist.Distribution):
            raise InputError(f"The prior of {name} is {prior!r}; give a numpyro distribution.")
        signed = getattr(prior.support, "lower_bound", -1) < 0
        bounds = bounds or (-np.inf if signed else 0.0, np.inf)
        vars(self).update(name=name, default=float(default), unit=unit, meaning=meaning)
        vars(self).update(source=source, prior=prior, estimated=estimated, bounds=bounds)
        vars(self).update(prior_at=prior_at)

    def check(self, value: float) -> None:
        """Refuse a value that is not finite or lies outside the parameter's bounds."""
        low, high = self.bounds
        if not (np.isfinite(value) and low <= value <= high):
            raise InputError(f"{self.name} cannot be {value:g}; give it from {low:g} to {high:g}.")


def within_factor(median: float, factor: float) -> dist.LogNormal:
    """Return a log-normal prior with 95 % of its mass within `factor` of the `median`."""
    return dist.LogNormal(float(np.log(median)), float(np.log(factor) / 1.96))


def describe_prior(prior: Prior) -> str:
    """Describe a prior, or a fixed value, in a line."""
    if not isinstance(prior, dist.Distribution):
        return f"fixed at {prior:.4g}"
    if isinstance(prior, dist.LogNormal):
        return f"LogNormal(median {np.exp(prior.loc):.3g}, log sd {float(prior.scale):.2g})"
    if isinstance(prior, dist.Beta):
        return f"Beta({float(prior.concentration1):g}, {float(prior.concentration0):g})"
    values = {name: getattr(prior, name, None) for name in prior.arg_constraints}
    parts = [f"{name} {float(value):.3g}" for name, value in values.items() if value is not None]
    base = getattr(prior, "base_dist", None)
    if isinstance(base, dist.Distribution) and ("Truncated" in type(prior).__name__ or not parts):
        parts.insert(0, describe_prior(base))
    return f"{type(prior).__name__}({', '.join(parts)})"
