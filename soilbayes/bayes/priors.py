"""The priors in force for one problem, and the unconstrained space that they span."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float
from numpyro import distributions as dist
from numpyro.distributions.transforms import Transform, biject_to

from soilbayes.bayes.axes import CENTRE, SPREAD, scalar_label
from soilbayes.distributions.truncated import restricted, within
from soilbayes.exceptions import InputError
from soilbayes.models.parameter import Parameter, describe_prior
from soilbayes.runtime.devices import CPU


@dataclass(frozen=True, eq=False)
class Variable:
    """An estimated parameter: one number, or one for each record or stream.

    Attributes:
        name: Its name among the draws and the numpyro sites.
        parameter: Its declaration, with the prior and the bounds in force.
        coords: The labels along each of its axes, ``record`` and ``stream``.
        pooled: Whether its unconstrained value is normal around ``name_centre``, with the sd
            ``name_spread``, in place of the parameter's prior.
    """

    name: str
    parameter: Parameter
    coords: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pooled: bool = False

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
        else:
            prior = restricted(self.parameter.prior, *self.parameter.bounds)
        return prior.expand(self.shape).to_event() if self.shape else prior


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Priors:
    """The estimated variables, and the fixed values. Two are equal if they say the same.

    Attributes:
        variables: In the order of the unconstrained coordinates.
        fixed: The values that all records share.
        fixed_by_record: Further ones of single records, such as the roots of a trenched collar.
    """

    variables: tuple[Variable, ...]
    fixed: Mapping[str, float]
    fixed_by_record: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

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
        values, log_jacobian = {}, jnp.zeros(())
        for variable, coordinates in self._split(point):
            transform = variable.transform
            value = values[variable.name] = transform(coordinates)
            log_jacobian += transform.log_abs_det_jacobian(coordinates, value).sum()
        return values, log_jacobian

    def log_prob(self, values: Mapping[str, Any]) -> Array:
        """The log prior density of the variables."""
        terms = [v.distribution(values).log_prob(values[v.name]) for v in self.variables]
        return jnp.asarray(sum(terms))

    def select(self, values: Mapping[str, Any], record: str, stream: str) -> dict[str, Any]:
        """Every parameter as one stream of one record has it. Leading axes are kept."""
        wanted = {"record": record, "stream": stream}
        selected = {**self.fixed, **values}
        for variable in self.variables:
            coords = variable.coords
            if coords and all(wanted[axis] in labels for axis, labels in coords.items()):
                index = [labels.index(wanted[axis]) for axis, labels in coords.items()]
                selected[variable.name] = values[variable.name][..., *index]
        return selected | dict(self.fixed_by_record.get(record, {}))

    def constrained(self, points: Float[np.ndarray, "*draw free"]) -> Float[np.ndarray, "..."]:
        """The parameter behind each coordinate, at many unconstrained points."""
        return self._transformed(points, lambda transform: transform)

    def unconstrained(self, values: Float[np.ndarray, "*draw free"]) -> Float[np.ndarray, "..."]:
        """The coordinates of parameters. They are not finite outside the ranges."""
        return self._transformed(values, lambda transform: transform.inv)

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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Priors) and self._content == other._content

    def __hash__(self) -> int:
        return hash(tuple(self.names))

    @cached_property
    def _content(self) -> Any:
        priors = [jax.tree.flatten(parameter.prior) for parameter in self.free]
        numbers = [(tree, [np.asarray(x).tobytes() for x in leaves]) for leaves, tree in priors]
        variables = [(v.name, v.coords, v.pooled, v.parameter.bounds) for v in self.variables]
        return variables, numbers, self.fixed, self.fixed_by_record

    def _split(self, flat: Any) -> Iterator[tuple[Variable, Any]]:
        """Cut a last axis of coordinates into the variables."""
        ends = np.cumsum([len(variable.places) for variable in self.variables])
        # Indexing in place of one split would make the gradient's code quadratic.
        parts = (np if isinstance(flat, np.ndarray) else jnp).split(flat, ends[:-1], axis=-1)
        for variable, part in zip(self.variables, parts, strict=True):
            yield variable, part.reshape(flat.shape[:-1] + variable.shape)

    def _transformed(self, table: np.ndarray, direction: Callable[[Transform], Any]) -> np.ndarray:
        columns = np.reshape(table, (-1, len(self.free))).T
        count = columns.shape[1]
        # Each length is compiled for anew, so there must be few.
        columns = np.pad(columns, [(0, 0), (0, -count % 16384)], "edge")
        transforms = [v.transform for v in self.variables for _ in v.places]
        with CPU.active():
            changed = [direction(t)(column) for t, column in zip(transforms, columns, strict=True)]
        return np.array(changed).T[:count].reshape(np.shape(table))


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
    if family is dist.Uniform:
        return rng.uniform(prior.low, prior.high, size)
    if family is dist.Beta:
        return rng.beta(prior.concentration1, prior.concentration0, size)
    try:
        return np.asarray(prior.sample(jax.random.key(rng.integers(2**32)), (size,)))
    except NotImplementedError as error:
        raise InputError("Starts are drawn from the priors; give proper ones.") from error
