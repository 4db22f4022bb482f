"""The priors in force for one problem, and the unconstrained space that they span."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float
from numpyro import distributions as dist
from numpyro.distributions.transforms import Transform, biject_to
from scipy.special import expit

from soilbayes.bayes.axes import CENTRE, SPREAD, scalar_label
from soilbayes.distributions.logit_normal import LogitNormal
from soilbayes.distributions.truncated import ends_of, restricted, within
from soilbayes.exceptions import InputError
from soilbayes.models.parameter import Parameter, describe_prior


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class Variable:
    """An estimated parameter: one number, or one for each record or stream.

    It is a pytree whose leaves are the location and scale of a normal, log-normal or logit-normal
    prior. Those may follow from the record, and other records should share its compiled code.

    Attributes:
        name: Its name among the draws and the numpyro sites.
        parameter: Its declaration, with the prior and the bounds in force.
        coords: The labels along each of its axes: ``group`` or ``record``, and ``stream``.
        pooled: Whether its unconstrained value is normal around ``name_centre``, with the sd
            ``name_spread``, in place of the parameter's prior.
    """

    name: str
    parameter: Parameter
    coords: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pooled: bool = False
    _origin: "Variable | None" = None
    _traced: tuple[Any, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(map(len, self.coords.values()))

    @property
    def places(self) -> list[dict[str, str]]:
        """The record and the stream of each of its numbers, in C order."""
        return [dict(zip(self.coords, at, strict=True)) for at in product(*self.coords.values())]

    @property
    def transform(self) -> Transform:
        """From the unconstrained coordinate: a logistic within a range, or an exponential."""
        return biject_to(within(*self.parameter.bounds))

    def distribution(self, values: Mapping[str, Any]) -> dist.Distribution:
        """Its prior as one event, given the `values` of the variables before it."""
        if self.pooled:
            centre = self.transform.inv(values[self.name + CENTRE])
            normal = dist.Normal(centre, values[self.name + SPREAD], validate_args=False)
            prior = dist.TransformedDistribution(normal, self.transform, validate_args=False)
        elif self._traced:
            prior = type(self.parameter.prior)(*self._traced, validate_args=False)
        else:
            prior = restricted(self.parameter.prior, *self.parameter.bounds)
        return prior.expand(self.shape).to_event() if self.shape else prior

    def tree_flatten(self) -> tuple[Any, "Variable"]:
        """Part the prior's numbers from the declaration."""
        return self.normal, self._origin or self

    @classmethod
    def tree_unflatten(cls, origin: "Variable", numbers: Any) -> "Variable":
        """Undo `tree_flatten`."""
        return replace(origin, _origin=origin, _traced=tuple(numbers))

    @property
    def kernel_key(self) -> Any:
        """All that compiled code holds of it as constants."""
        prior = type(self.parameter.prior) if self.normal else self.parameter.prior
        return self.name, self.coords, self.pooled, self.parameter.bounds, prior

    @cached_property
    def normal(self) -> tuple[Any, ...]:
        """The mean and the sd of its unconstrained coordinate, if that is normal a priori."""
        if self._origin:
            return self._traced
        prior: Any = self.parameter.prior
        normal = type(prior) in (dist.Normal, dist.LogNormal, LogitNormal) and not self.pooled
        whole = normal and ends_of(prior) == self.parameter.bounds
        return (np.float64(prior.loc), np.float64(prior.scale)) if whole else ()


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Priors:
    """The estimated variables, and the fixed values. It is a pytree of their numbers.

    Attributes:
        variables: In the order of the unconstrained coordinates.
        fixed: The values that all records share.
        fixed_by_record: Further ones of single records, such as the roots of a trenched collar.
        groups: Pairs of a record and its group, if any variable has that axis.
    """

    variables: tuple[Variable, ...]
    fixed: Mapping[str, float]
    fixed_by_record: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    groups: tuple[tuple[str, str], ...] = field(default=(), metadata={"static": True})

    @cached_property
    def free(self) -> tuple[Parameter, ...]:
        """The parameter behind each coordinate."""
        return tuple(variable.parameter for variable in self.variables for _ in variable.places)

    @cached_property
    def names(self) -> list[str]:
        """What tables call each coordinate."""
        return [scalar_label(v.parameter.name, **at) for v in self.variables for at in v.places]

    @property
    def bounds(self) -> Float[np.ndarray, "2 free"]:
        """The lower and the upper end of each coordinate's parameter."""
        return np.array([parameter.bounds for parameter in self.free]).T

    def constrain(self, point: Float[Array, " free"]) -> tuple[dict[str, Array], Array]:
        """The variables at an unconstrained point, and the log Jacobian of that change."""
        flat, log_slopes = _into(self.bounds, point, jnp)
        return {variable.name: part for variable, part in self._split(flat)}, log_slopes.sum()

    def log_prob(self, values: Mapping[str, Any]) -> Array:
        """The log prior density of the variables."""
        terms = [v.distribution(values).log_prob(values[v.name]) for v in self.variables]
        return jnp.asarray(sum(terms))

    def at(self, point: Float[Array, " free"]) -> tuple[dict[str, Array], Array]:
        """The variables at an unconstrained point, and the log prior density of that point.

        Most priors are normal in these coordinates. Taken together, they compile much faster.
        """
        flat, log_slopes = _into(self.bounds, point, jnp)
        values = {variable.name: part for variable, part in self._split(flat)}
        normal = np.array([bool(v.normal) for v in self.variables for _ in v.places])
        numbers = [v.normal or (0.0, 1.0) for v in self.variables for _ in v.places]
        gaussians = dist.Normal(*jnp.array(numbers).T, validate_args=False).log_prob(point)
        others = [v for v in self.variables if not v.normal]
        total = sum(v.distribution(values).log_prob(values[v.name]) for v in others)
        return values, total + jnp.where(normal, gaussians, log_slopes).sum()

    def select(self, values: Mapping[str, Any], record: str, stream: str) -> dict[str, Any]:
        """Every parameter as one stream of one record has it. Leading axes are kept."""
        wanted = {"group": dict(self.groups).get(record, ""), "record": record, "stream": stream}
        selected = {**self.fixed, **values}
        for variable in self.variables:
            coords = variable.coords
            if coords and all(wanted[axis] in labels for axis, labels in coords.items()):
                index = [labels.index(wanted[axis]) for axis, labels in coords.items()]
                selected[variable.name] = values[variable.name][..., *index]
        return selected | dict(self.fixed_by_record.get(record, {}))

    def constrained(self, points: Float[np.ndarray, "*draw free"]) -> Float[np.ndarray, "..."]:
        """The parameter behind each coordinate, at many unconstrained points."""
        with np.errstate(over="ignore"):
            return _into(self.bounds, np.asarray(points), np)[0]

    def unconstrained(self, values: Float[np.ndarray, "*draw free"]) -> Float[np.ndarray, "..."]:
        """The coordinates of parameters. They are not finite outside the ranges."""
        low, high = self.bounds
        with np.errstate(all="ignore"):
            above, below = np.log(values - low), np.log(high - values)
            cases = np.isfinite(high - low), np.isfinite(low), np.isfinite(high)
            return np.select(np.broadcast_arrays(*cases), [above - below, above, below], values)

    def values(self, points: Float[np.ndarray, "*draw free"]) -> dict[str, np.ndarray]:
        """The variables by name, at many unconstrained points."""
        return {variable.name: part for variable, part in self._split(self.constrained(points))}

    def dataset(self, points: Float[np.ndarray, "chain draw free"]) -> xr.Dataset:
        """The variables with their axes named. A record that has one fixed gets NaN."""
        values = self.values(points)
        draws = {"chain": np.arange(points.shape[0]), "draw": np.arange(points.shape[1])}
        labels: dict[str, list[str]] = {}
        for variable in sorted(self.variables, key=lambda v: len(v.places)):
            labels |= {axis: list(along) for axis, along in variable.coords.items()}
        arrays = {}
        for variable in self.variables:
            coords = draws | {axis: list(along) for axis, along in variable.coords.items()}
            array = xr.DataArray(values[variable.name], coords, list(coords))
            arrays[variable.name] = array.reindex({axis: labels[axis] for axis in variable.coords})
        return xr.Dataset(arrays)

    def sample(self, rng: np.random.Generator, size: int) -> Float[np.ndarray, "draw free"]:
        """Draw unconstrained points from the priors, truncated to their ranges."""
        draws = np.stack([_draws_from(p.prior, rng, 4 * size) for p in self.free], axis=-1)
        columns = []
        for parameter, column in zip(self.free, self.unconstrained(draws).T, strict=True):
            inside = column[np.isfinite(column)]
            if len(inside) < size / 10:
                raise mostly_outside(parameter)
            columns.append(rng.permutation(np.resize(inside, size)))
        drawn = {v.name: part for v, part in self._split(np.stack(columns, axis=-1))}
        for name in (variable.name for variable in self.variables if variable.pooled):
            centre, spread = drawn[name + CENTRE][:, None], np.exp(drawn[name + SPREAD][:, None])
            drawn[name] = rng.normal(centre, spread, drawn[name].shape)
        return np.hstack([part.reshape(size, -1) for part in drawn.values()])

    def describe(self) -> dict[str, dict[str, str]]:
        """Each variable's unit, meaning and prior, as text."""
        return {
            variable.name: {
                "unit": variable.parameter.unit,
                "meaning": variable.parameter.meaning,
                "prior": describe_prior(variable.parameter.prior) + ", pooled" * variable.pooled,
            }
            for variable in self.variables
        }

    def _split(self, flat: Any) -> Iterator[tuple[Variable, Any]]:
        """Cut a last axis of coordinates into the variables."""
        ends = np.cumsum([len(variable.places) for variable in self.variables])
        # Indexing in place of one split would make the gradient's code quadratic.
        parts = (np if isinstance(flat, np.ndarray) else jnp).split(flat, ends[:-1], axis=-1)
        for variable, part in zip(self.variables, parts, strict=True):
            yield variable, part.reshape(flat.shape[:-1] + variable.shape)


def _into(bounds: Float[np.ndarray, "2 free"], points: Any, xp: ModuleType) -> tuple[Any, Any]:
    """Each `Variable.transform` at once, and the logarithm of its slope."""
    has_low, has_high = np.isfinite(bounds)
    low, high = np.where(np.isfinite(bounds), bounds, 0.0)
    bounded, free = has_low & has_high, ~has_low & ~has_high
    logit = xp.where(bounded, points, 0.0)
    log_share = -xp.logaddexp(0.0, -logit)
    growth = xp.exp(xp.where(bounded, log_share, xp.where(free, 0.0, points)))
    growth = xp.where(bounded, xp.minimum(growth, 1 - np.finfo(float).eps), growth)
    reach = np.where(bounded, high - low, np.where(has_low, 1.0, -1.0))
    values = xp.where(free, points, np.where(has_low, low, high) + reach * growth)
    log_slopes = xp.where(bounded, np.log(abs(reach)) + 2 * log_share - logit, points)
    return values, xp.where(free, 0.0, log_slopes)


def mostly_outside(parameter: Parameter) -> InputError:
    """Build the error for a prior that leaves too little mass within the parameter's bounds."""
    low, high = parameter.bounds
    if parameter.name == "porosity":
        return InputError(
            f"The prior of porosity lies mostly outside its possible values, which begin at "
            f"{low:.3g} here; give it a prior and bounds that reach above the wettest reading."
        )
    return InputError(
        f"The prior of {parameter.name} lies mostly outside its possible values, {low:.3g} to "
        f"{high:.3g}; check its unit, in which a usual value is {parameter.default:.3g}."
    )


def _draws_from(prior: Any, rng: np.random.Generator, size: int) -> Float[np.ndarray, " draw"]:
    """NumPy draws the usual families in less time than JAX takes to compile its samplers."""
    if (family := type(prior)) in (dist.Normal, dist.LogNormal):
        return (rng.normal if family is dist.Normal else rng.lognormal)(
            prior.loc, prior.scale, size
        )
    if family is LogitNormal:
        return expit(rng.normal(prior.loc, prior.scale, size))
    if family is dist.Uniform:
        return rng.uniform(prior.low, prior.high, size)
    if family is dist.Beta:
        return rng.beta(prior.concentration1, prior.concentration0, size)
    try:
        return np.asarray(prior.sample(jax.random.key(rng.integers(2**32)), (size,)))
    except NotImplementedError as error:
        raise InputError("Starts are drawn from the priors; give proper ones.") from error
