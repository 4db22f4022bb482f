"""Lay a user's priors over the defaults, and adapt those to the records."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import jax
import numpy as np
from numpyro.distributions import Distribution

from soilbayes.bayes.measurements import measured_starts
from soilbayes.bayes.priors import Priors, Variable, mostly_outside
from soilbayes.data.holdout import form_an_experiment
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.distributions.truncated import ends_of
from soilbayes.errors import ErrorModel
from soilbayes.errors.correlations import WetAndDry
from soilbayes.exceptions import InputError, check_distinct, unknown
from soilbayes.models import Model
from soilbayes.models.parameter import Parameter, Prior
from soilbayes.models.wetting import check_wettings

#: Air-filled pore space left at the wettest reading, where the default porosity is too small.
_AIR_AT_WETTEST = 0.05
_ROUNDS_FOR_A_SHAPE = 100


def resolve_priors(
    sites: Sequence[Site],
    model: Model,
    errors: ErrorModel,
    chosen: str | Mapping[str, Prior] | None,
    further: Sequence[Parameter] = (),
    redeclare: Callable[[Sequence[Parameter]], Sequence[Parameter]] = tuple,
) -> tuple[Priors, list[Finding]]:
    """Lay the user's choices, or a preset, over the defaults. Also say what was adapted.

    The `further` parameters are those of the streams' operators. The kind of record may
    `redeclare` any parameter.
    """
    chosen = preset(chosen, [model]) if isinstance(chosen, str) else dict(chosen or {})
    every = redeclare((*model.parameters, *further, *errors.parameters))
    check_distinct(
        "parameter",
        [*(p.name for p in every), *errors.correlation.first_estimates(np.zeros(1))],
    )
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
    normal = {n: v for n, v in _normal_shapes(sites, errors).items() if n not in chosen}
    assumed = usual | measured | normal | chosen
    if normal:
        text = (
            "So few rounds cannot show the shape of the errors, which were taken as normal. To "
            f"estimate it, give {' and '.join(normal)} a prior."
        )
        notes.append(Finding("note", "shape", text))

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


def _normal_shapes(sites: Sequence[Site], errors: ErrorModel) -> dict[str, float]:
    """Fix the SEP family at the normal, for a mean of collars that was read in few rounds."""
    means = all(site.replicates is not None for site in sites)
    few = max(len(site.observations) for site in sites) < _ROUNDS_FOR_A_SHAPE
    return {"xi": 1.0, "beta": 0.0} if means and few and errors.family.name == "SEP" else {}


def _check_moisture(sites: Sequence[Site], errors: ErrorModel) -> Iterator[Finding]:
    """Say what a fit without moisture cannot tell, and refuse errors that need the wettings."""
    lacking = [site for site in sites if not site.has_moisture]
    if not lacking:
        return
    where = (
        "the experiment" if form_an_experiment(sites) else ", ".join(site.name for site in lacking)
    )
    if isinstance(errors.correlation, WetAndDry):
        for site in lacking:
            check_wettings(site, f"choose errors other than {errors.name}")
    yield Finding(
        "caution",
        "no moisture",
        f"Fitted without moisture terms, since there is no moisture in "
        f"{where}. The model cannot follow drought or rain "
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
    if name not in (known := {title: None for each in presets for title in each}):
        raise unknown("preset called", name, known or ["none"])
    return {key: prior for each in presets for key, prior in each.get(name, {}).items()}


def _split(parameters: Sequence[Parameter], assumed: Mapping[str, Prior]) -> Priors:
    free, fixed = [], {}
    for parameter in parameters:
        prior = assumed[parameter.name]
        if isinstance(prior, Distribution) and not prior.shape() and not prior.is_discrete:
            least, most = ends_of(prior)
            low, high = max(parameter.bounds[0], least), min(parameter.bounds[1], most)
            if low >= high:
                raise mostly_outside(parameter)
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
    return Priors(tuple(Variable(parameter.name, parameter) for parameter in free), fixed)
