"""Give the priors their axes: which parameters differ between records and streams, and how."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from soilbayes.bayes.axes import CENTRE, SPREAD
from soilbayes.bayes.priors import Priors, Variable
from soilbayes.bayes.shared_misfit import relative_levels
from soilbayes.data.holdout import form_an_experiment
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors import ErrorModel
from soilbayes.errors.scales import LEVEL
from soilbayes.exceptions import InputError, check_distinct, unknown
from soilbayes.models import Model
from soilbayes.models.parameter import Parameter, within_factor

#: Above this many parameters the sampler's map takes longer to learn than to use.
MAX_PARAMETERS = 160
#: The spread between records is expected near this share of the prior's, within this factor.
_USUAL_SPREAD, _SPREAD_FACTOR = 0.3, 3.0


def with_axes(
    shared: Priors,
    sites: Mapping[str, Site],
    streams: Sequence[str],
    model: Model,
    errors: ErrorModel,
    vary: str | Sequence[str] | None,
) -> Priors:
    """Give each record and stream its own error scale, and pool the parameters that `vary`.

    An experiment's treatments share one error scale, in proportion to their levels. They are not
    pooled: each has the parameter's own prior, so that nothing draws them towards each other.
    """
    if len(sites) == 1 and vary is not None:
        raise InputError("vary needs two records or more; give several, or leave it out.")
    experiment = form_an_experiment(sites.values())
    varying = _varying(vary, shared, model, sites) if len(sites) > 1 else []
    fixed_by_record = _trenched(sites, model)
    if experiment and len(sites) > 1:
        for label, level in zip(sites, relative_levels(list(sites.values())), strict=True):
            fixed_by_record[label] = {**fixed_by_record.get(label, {}), LEVEL: level}
    scales = {parameter.name for parameter in errors.scale.parameters}
    widths = shared.sample(np.random.default_rng(0), 4000).std(axis=0) if varying else []
    variables = []
    for number, variable in enumerate(shared.variables):
        name = variable.name
        records = tuple(label for label in sites if name not in fixed_by_record.get(label, {}))
        if name in scales:
            axes = {"record": () if experiment else records, "stream": tuple(streams)}
            variables.append(
                replace(variable, coords={k: v for k, v in axes.items() if len(v) > 1})
            )
        elif name in varying and experiment:
            variables.append(replace(variable, coords={"record": records}))
        elif name in varying and len(records) > 1:
            usual = float(f"{_USUAL_SPREAD * widths[number]:.2g}")
            meaning = f"sd of {name} between records"
            prior = within_factor(usual, _SPREAD_FACTOR)
            variables += [
                replace(variable, name=name + CENTRE),
                Variable(name + SPREAD, Parameter(name + SPREAD, usual, "-", meaning, prior=prior)),
                replace(variable, coords={"record": records}, pooled=True),
            ]
        else:
            variables.append(variable)
    check_distinct("parameter", [*(variable.name for variable in variables), *shared.fixed])
    priors = Priors(tuple(variables), shared.fixed, fixed_by_record)
    if len(sites) > 1 and len(priors.free) > MAX_PARAMETERS:
        raise InputError(
            f"That makes {len(priors.free)} parameters, over the limit of {MAX_PARAMETERS}; let "
            "fewer vary, or fit fewer records together."
        )
    return priors


def describe_trenched(sites: Mapping[str, Site], model: Model, priors: Priors) -> Iterator[Finding]:
    """Say what a model's roots stand for in a collar that has none."""
    estimated = {variable.name for variable in priors.variables}
    names = [name for name in model.presets.get("trenched", {}) if name in estimated]
    trenched = [label for label, site in sites.items() if site.component == "Rh"]
    if names and any(names[0] not in priors.fixed_by_record.get(k, {}) for k in trenched):
        yield Finding(
            "note",
            "trenched",
            f"In a trenched collar, {' and '.join(names)} and the pool called roots stand for the "
            "soil's slow memory of the weather. All of its efflux is heterotrophic.",
        )


def _varying(
    vary: str | Sequence[str] | None, shared: Priors, model: Model, sites: Mapping[str, Site]
) -> list[str]:
    """The estimated parameters that differ between records, or between treatments."""
    estimated = [name for name in shared.names if name in model.defaults]
    if vary is None:
        usual = {*(estimated if model.local is None else model.local)}
        if form_an_experiment(sites.values()):
            usual.update(model.thermal or estimated)
            if len({site.component for site in sites.values()}) == 1 and model.local is not None:
                # The share of roots would only blur the level, unless some plots are trenched.
                usual.difference_update(model.presets.get("trenched", ()))
        return [name for name in estimated if name in usual]
    names = estimated if vary == "all" else vary.split(",") if isinstance(vary, str) else vary
    for name in set(names) - set(estimated):
        raise unknown(f"estimated parameter of {model.name} called", name, estimated)
    return list(names)


def _trenched(sites: Mapping[str, Site], model: Model) -> dict[str, dict[str, float]]:
    """The values that switch off the roots of each Rh collar, if it is paired with Rs collars."""
    components = {site.component for site in sites.values()}
    if len(components) == 1:
        return {}
    # Without GPP, the drivers cannot tell roots from a slow memory, which a trenched plot has too.
    # An experiment needs no such assumption, since its partition comes from its budgets.
    has_roots = "trenched" in model.presets and all("gpp" in s.drivers for s in sites.values())
    if form_an_experiment(sites.values()) and not has_roots:
        return {}
    if components != {"Rs", "Rh"} or "trenched" not in model.presets:
        raise InputError(
            f"The records measure {' and '.join(sorted(components))}; pair only Rs with Rh, "
            "and with a model that has roots, such as biome or 6C+roots."
        )
    rootless = {name: float(value) for name, value in model.presets["trenched"].items()}
    return {label: rootless for label, site in sites.items() if site.component == "Rh"}
