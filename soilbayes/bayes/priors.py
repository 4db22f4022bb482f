"""The priors in force for one fit, and the unconstrained space that they span."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.distributions import Beta, Distribution, LogNormal, Normal, Uniform
from scipy.special import expit, logit

from soilbayes.bayes.likelihood import check_wettings
from soilbayes.bayes.measurements import measured_starts
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors import ErrorModel
from soilbayes.errors.correlations import WetAndDry
from soilbayes.exceptions import InputError, check_distinct, unknown
from soilbayes.models import Model
from soilbayes.models.parameter import Parameter, Prior, describe_prior

#: Air-filled pore space left at the wettest reading, where the default porosity is too small.
_AIR_AT_WETTEST = 0.05

_Value = TypeVar("_Value")


def labelled(name: str, label: str) -> str:
    """What one record's own parameter is called, where several records are fitted together."""
    return f"{name}[{label}]" if label else name


def unlabelled(name: str) -> str:
    """The name that the model has for a parameter."""
    return name.partition("[")[0]


def of_record(values: Mapping[str, _Value], label: str) -> dict[str, _Value]:
    """The shared values, overlaid with one record's own, by the model's names."""
    shared = {name: value for name, value in values.items() if name == unlabelled(name)}
    own = {unlabelled(n): v for n, v in values.items() if n == labelled(unlabelled(n), label)}
    return shared | own


@dataclass(frozen=True, eq=False)
class Priors:
    """The estimated parameters, each with its prior and its range, and the fixed values.

    Samplers work on unconstrained coordinates: the logit within a range, the logarithm of the
    distance from a single bound, or else the value itself. A parameter with `parents` is normal on
    its coordinate, around that of the first and with the second as its standard deviation.
    """

    free: tuple[Parameter, ...]
    fixed: dict[str, float]
    parents: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The estimated parameters, in the order of the coordinates."""
        return [parameter.name for parameter in self.free]

    @property
    def bounds(self) -> Float[np.ndarray, "2 free"]:
        """The lower and the upper ends of the ranges."""
        return np.array([parameter.bounds for parameter in self.free]).T

    def constrain(self, point: Float[Array, " free"]) -> tuple[dict[str, Array], Array]:
        """Every parameter's value at an unconstrained point, and the log prior density there."""
        values, density = {}, jnp.zeros(())
        coordinates = jnp.unstack(point)  # Indexing would make the gradient's code quadratic.
        for parameter, coordinate in zip(self.free, coordinates, strict=True):
            (low, high), log_slope = parameter.bounds, coordinate
            if np.isfinite(high - low):
                value = low + (high - low) * jax.nn.sigmoid(coordinate)
                log_slope = coordinate - 2 * jax.nn.softplus(coordinate)
            elif np.isfinite(low) or np.isfinite(high):
                value = (
                    low + jnp.exp(coordinate) if np.isfinite(low) else high - jnp.exp(coordinate)
                )
            else:
                value, log_slope = coordinate, jnp.zeros(())
            values[parameter.name] = value
            if parameter.name in self.parents:
                centre, spread = self.parents[parameter.name]
                around = coordinates[self.names.index(centre)]
                density += Normal(around, values[spread], validate_args=False).log_prob(coordinate)
            else:
                density += parameter.prior.log_prob(value) + log_slope
        return {**self.fixed, **values}, density  # type: ignore[dict-item]

    def values(self, points: Float[np.ndarray, "*draw free"]) -> dict[str, np.ndarray]:
        """The estimated parameters at many unconstrained points."""
        low, high = self.bounds
        with np.errstate(invalid="ignore", over="ignore"):
            options = [
                low + (high - low) * expit(points),
                low + np.exp(points),
                high - np.exp(points),
            ]
        values = np.select(np.isfinite([high - low, low, high]), options, points)
        return dict(zip(self.names, np.moveaxis(values, -1, 0), strict=True))

    def points(self, values: Float[np.ndarray, "*draw free"]) -> Float[np.ndarray, "*draw free"]:
        """The unconstrained coordinates of values. They are not finite outside the ranges."""
        low, high = self.bounds
        with np.errstate(invalid="ignore", divide="ignore"):
            options = [
                logit((values - low) / (high - low)),
                np.log(values - low),
                np.log(high - values),
            ]
        return np.select(np.isfinite([high - low, low, high]), options, values)

    def sample(self, rng: np.random.Generator, size: int) -> Float[np.ndarray, "draw free"]:
        """Unconstrained points drawn from the priors, truncated to their ranges."""
        draws = [_draws_from(parameter.prior, rng, 4 * size) for parameter in self.free]
        columns = []
        for parameter, column in zip(self.free, self.points(np.stack(draws, -1)).T, strict=True):
            inside = column[np.isfinite(column)]
            if len(inside) < size / 10:
                raise _outside(parameter)
            columns.append(rng.permutation(np.resize(inside, size)))
        drawn = dict(zip(self.names, columns, strict=True))
        for name, (centre, spread) in self.parents.items():
            drawn[name] = rng.normal(drawn[centre], np.exp(drawn[spread]))
        return np.stack([*drawn.values()], axis=-1)

    def drawn_for(self, of_free: Mapping[str, _Value], label: str) -> dict[str, _Value]:
        """Of something about each estimated parameter, what belongs to one record's model."""
        others = {spread for _, spread in self.parents.values()} | {*of_record(self.fixed, label)}
        return {name: v for name, v in of_record(of_free, label).items() if name not in others}

    def describe(self) -> dict[str, dict[str, str]]:
        """Each estimated parameter's unit, meaning and prior, as text."""
        return {
            p.name: {
                "unit": p.unit,
                "meaning": p.meaning,
                "prior": describe_prior(p.prior) + ", pooled" * (p.name in self.parents),
            }
            for p in self.free
        }


def resolve_priors(
    sites: Sequence[Site],
    model: Model,
    errors: ErrorModel,
    chosen: str | Mapping[str, Prior] | None,
) -> tuple[Priors, list[Finding]]:
    """Lay the user's choices, or a preset, over the defaults. Also say what was adapted."""
    chosen = preset(chosen, [model]) if isinstance(chosen, str) else dict(chosen or {})
    every = (*model.parameters, *errors.parameters)
    check_distinct("parameter", [*(p.name for p in every), *errors.memory.found_afterwards])
    parameters = {p.name: p for p in every}
    for name in chosen.keys() - parameters.keys():
        raise unknown(f"parameter of {model.name} with {errors.name} called", name, parameters)

    idle = set.intersection(*(model.idle(site) for site in sites))
    notes = [*_check_idle(sites[0], model, idle, chosen), *_check_moisture(sites, errors)]
    temperatures = np.concatenate(
        [site.driver_at("temperature", site.observations["time"]) for site in sites]
    )
    usual: dict[str, Prior] = {p.name: p.default for p in every}
    for p in (p for p in every if p.estimated and p.name not in idle):
        usual[p.name] = p.prior_at(temperatures) if p.prior_at and len(temperatures) else p.prior
    measured = {n: parameters[n].prior for site in sites for n in measured_starts(site, model)}
    assumed = usual | measured | chosen

    # A porosity above 1 is in a unit of the user's own, which the moisture cannot bound.
    maxima = [float(site.drivers["moisture"].max()) for site in sites if site.has_moisture]
    if (porosity := parameters.get("porosity")) and porosity.default <= 1 and maxima:
        wettest = max(maxima)
        if isinstance(assumed["porosity"], Distribution):
            low, high = porosity.bounds
            parameters["porosity"] = replace(porosity, bounds=(max(low, wettest), min(high, 1.0)))
        elif "porosity" not in chosen and wettest + _AIR_AT_WETTEST > porosity.default:
            assumed["porosity"] = round(min(wettest + _AIR_AT_WETTEST, 1.0), 3)
            text = (
                f"The moisture reaches {wettest:.3g}, so the porosity was taken as "
                f"{assumed['porosity']:g}. If you know this soil's, fix the parameter porosity."
            )
            notes.append(Finding("note", "porosity", text))

    priors = _split(list(parameters.values()), assumed)
    for site in sites:
        model.check(site, priors.fixed)
    return priors, notes


def _check_moisture(sites: Sequence[Site], errors: ErrorModel) -> Iterator[Finding]:
    """Say what a fit without moisture cannot tell, and refuse errors that need the wettings."""
    lacking = [site for site in sites if not site.has_moisture]
    if not lacking:
        return
    if isinstance(errors.memory, WetAndDry):
        for site in lacking:
            check_wettings(site, f"choose errors other than {errors.name}")
    yield Finding(
        "caution",
        "no moisture",
        f"Fitted without moisture terms, since there is no moisture in "
        f"{', '.join(site.name for site in lacking)}. The model cannot follow drought or rain "
        "pulses, and its temperature response includes any effect of moisture that varies with "
        "temperature. If you have the moisture, give it with --drivers (drivers=).",
    )


def _check_idle(
    site: Site, model: Model, idle: set[str], chosen: Mapping[str, Prior]
) -> Iterator[Finding]:
    """Refuse a prior on an idle parameter, and name those that a user's model never reads."""
    if not idle:
        return
    of_starts = set[str]().union(*model.reads(site).starts.values())
    for name in sorted(idle & chosen.keys()):
        if name in of_starts:
            raise InputError(
                f"{model.name} starts in equilibrium, which would override {name}; add +given to "
                "its name (start='given'), or leave that prior out."
            )
        raise InputError(
            f"{name} has no effect on {model.name} with this record's drivers; leave it out."
        )
    unread = [p.name for p in model.parameters if p.estimated and p.name in idle - of_starts]
    if unread and not model.recipe:
        yield Finding(
            "caution",
            "unread",
            f"Not estimated, since {model.name} does not read them with this record's drivers: "
            f"{', '.join(unread)}. Use them in a rate law, or remove them.",
        )


def preset(name: str, models: Iterable[Model]) -> dict[str, Prior]:
    """The priors and fixed values that a preset gives the parameters of these models."""
    presets = [model.presets for model in models]
    if name not in (known := {own: None for each in presets for own in each}):
        raise unknown("preset called", name, known or ["none"])
    return {key: prior for each in presets for key, prior in each.get(name, {}).items()}


def _draws_from(prior: Any, rng: np.random.Generator, size: int) -> Float[np.ndarray, " draw"]:
    """NumPy draws the usual families in less time than JAX takes to compile its samplers."""
    if (family := type(prior)) in (Normal, LogNormal):
        return (rng.normal if family is Normal else rng.lognormal)(prior.loc, prior.scale, size)
    if family is Uniform:
        return rng.uniform(prior.low, prior.high, size)
    if family is Beta:
        return rng.beta(prior.concentration1, prior.concentration0, size)
    try:
        return np.asarray(prior.sample(jax.random.key(rng.integers(2**32)), (size,)))
    except NotImplementedError as error:
        raise InputError("Starts are drawn from the priors; give proper ones.") from error


def _outside(parameter: Parameter) -> InputError:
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


def _split(parameters: Sequence[Parameter], assumed: Mapping[str, Prior]) -> Priors:
    free, fixed = [], {}
    for parameter in parameters:
        prior = assumed[parameter.name]
        if isinstance(prior, Distribution) and not prior.shape() and not prior.is_discrete:
            low = max(parameter.bounds[0], float(getattr(prior.support, "lower_bound", -np.inf)))
            high = min(parameter.bounds[1], float(getattr(prior.support, "upper_bound", np.inf)))
            if low >= high:
                raise _outside(parameter)
            free.append(replace(parameter, prior=prior, bounds=(low, high)))
        elif isinstance(prior, Real | jax.Array) and not getattr(prior, "ndim", 0):
            fixed[parameter.name] = float(prior)
            parameter.check(fixed[parameter.name])
        else:
            raise InputError(
                f"The prior of {parameter.name} is {prior!r}; give a number, or a numpyro "
                "distribution of one continuous value."
            )
    if not free:
        raise InputError("Every parameter is fixed; give at least one a prior, or use simulate.")
    return Priors(tuple(free), fixed)
