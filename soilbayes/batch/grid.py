"""Plan a study, and run the cells that it lacks."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from functools import cache, partial
from threading import Event
from typing import Any, NamedTuple

import jax
import numpy as np

from soilbayes.batch.folder import Cell, Folder
from soilbayes.batch.result import Study, gather
from soilbayes.batch.workers import fit_apart
from soilbayes.data import Site
from soilbayes.errors import PAPER_ERRORS, ErrorModel, error_model
from soilbayes.exceptions import InputError, check_distinct, unknown
from soilbayes.files import atomically
from soilbayes.inference import fit, load
from soilbayes.inference.options import SEARCH_FACTOR, Options, calibration_end
from soilbayes.inference.priors import Priors, preset, resolve_priors
from soilbayes.inference.verdict import MIXING
from soilbayes.models import Model, model
from soilbayes.models.parameter import Prior, describe_prior
from soilbayes.progress import Progress
from soilbayes.samplers.target import available_cores, in_parallel

PAPER_MODELS = ("4C", "5C", "6C")
STUDY_SAMPLER = "dream"
_DECISIVE = ("sampler", "holdout", "seed", "chains", "from_prior", "substeps")


class _Plan(NamedTuple):
    site: Site
    soil: Model
    errors: ErrorModel
    chosen: Mapping[str, Prior]
    assumed: Priors


def study(
    sites: Site | Iterable[Site] | Mapping[str, Site],
    models: str | Model | Iterable[str | Model] = PAPER_MODELS,
    errors: str | ErrorModel | Iterable[str | ErrorModel] = "all",
    sampler: str = STUDY_SAMPLER,
    *,
    out: str | os.PathLike[str] | None = None,
    priors: str | Mapping[str, Prior] | None = None,
    positive: bool = False,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Study:
    """Fit every soil model with every error model to every site, as Elshall et al. (2019) do.

    Each cell is what `soilbayes.fit` gives for the same options. A cell that fails is recorded,
    and stops no other.

    Args:
        sites: A site, several, or several by name.
        models: Soil models or their names.
        errors: Error models or their names; ``"all"`` is the paper's eight.
        sampler: ``"dream"`` as in the paper, or ``"nuts"``. A grid holds ill-matched cells, on
            which NUTS can take many times as long; a draw of DREAM always costs the same.
        out: A folder in which each cell is saved as it ends. A rerun fits only the cells that
            are missing or failed, and the unconverged ones that a raised `max_draws` or
            `starts` may cure.
        priors: As for a fit. Each applies to the cells that have that parameter.
        positive: Score and draw total ensembles by their members above zero, as the paper does.
        cores: How many cores to use. By default, all.
        progress: Whether to show progress.
        options: Any other option of `soilbayes.fit`, such as ``seed`` or ``holdout``.
    """
    options = asdict(Options.of(sampler=sampler, cores=cores, **options))
    del options["cores"], options["progress"]
    plans = _plan(_named(sites), _soils(models), _errors(errors), priors, options["holdout"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Folder(out or scratch)
        folder.enter(_requests(plans, options))
        due = {c: p for c, p in plans.items() if _is_due(folder, c, options)}
        with closing(Progress(progress)) as shown:
            _run(folder, due, options, cores or available_cores(), shown)
        found = gather(folder, {cell: plan.soil for cell, plan in plans.items()}, positive)
    return found if out else replace(found, folder=None)


def _run(
    folder: Folder, due: Mapping[Cell, _Plan], options: Any, cores: int, progress: Progress
) -> None:
    each = max(cores // max(len(due), 1), 1)

    def run(cell: Cell, stop: Event) -> None:
        site, soil, errors, chosen, _ = due[cell]
        progress.say(f"began {cell.model} with {cell.errors}")
        job = partial(fit, site, soil, errors, priors=chosen, cores=each, progress=False, **options)
        if reason := fit_apart(job, folder.fit_file(cell), stop):
            with atomically(folder.failure_file(cell)) as written:
                written.write_text(reason, "utf-8")
        else:
            folder.failure_file(cell).unlink(missing_ok=True)
        progress.advance()

    if due:
        progress.stage(f"Fitting {len(due)} cells", len(due))
        # The largest go first, so that no core is left alone with one at the end.
        in_parallel(run, sorted(due, key=lambda cell: -len(due[cell].assumed.free)), cores)


def _is_due(folder: Folder, cell: Cell, options: Any) -> bool:
    if not folder.fit_file(cell).exists():
        return True
    try:
        saved = load(folder.fit_file(cell))
    except InputError:  # It is reported as failed, and left for the user to delete.
        return False
    failed = {finding.topic for finding in saved.verdict.at("failure")}
    more_draws = options["max_draws"] > saved.settings.max_draws
    more_starts = SEARCH_FACTOR * options["starts"] > saved.settings.starts
    return (more_draws and bool(failed & MIXING)) or (more_starts and "search" in failed)


def _plan(
    sites: list[Site],
    soils: list[Model],
    errors: list[ErrorModel],
    priors: str | Mapping[str, Prior] | None,
    holdout: float,
) -> dict[Cell, _Plan]:
    """Check every cell, so that a slip is refused now and not an hour in."""
    for site in sites:
        calibration_end(site, holdout)
    _check_names("site", [site.name for site in sites])
    _check_names("soil model", [soil.name for soil in soils])
    _check_names("error model", [law.name for law in errors])
    known = [p.name for soil in soils for p in soil.parameters]
    known += [p.name for law in errors for p in law.parameters]
    named = preset(priors, soils) if isinstance(priors, str) else priors or {}
    for name in named.keys() - set(known):
        raise unknown("parameter in this study called", name, dict.fromkeys(known))

    plans = {}
    for site, soil, law in itertools.product(sites, soils, errors):
        given = soil.presets.get(priors, {}) if isinstance(priors, str) else named
        own = {parameter.name for parameter in (*soil.parameters, *law.parameters)}
        chosen = {name: prior for name, prior in given.items() if name in own}
        assumed, _ = resolve_priors([site], soil, law, chosen)
        plans[Cell(site.name, soil.name, law.name)] = _Plan(site, soil, law, chosen, assumed)
    return plans


def _requests(plans: Mapping[Cell, _Plan], options: Any) -> dict[Cell, dict[str, Any]]:
    """All that decides each cell's result, as plain values."""

    @cache
    def identity(site: Site, soil: Model) -> dict[str, Any]:
        laws = soil.recipe
        if not laws:  # Code cannot be compared, so a user's model is known by what it simulates.
            efflux = soil.simulate(site).efflux
            laws = {"mean": f"{efflux.mean():.7g}", "sd": f"{efflux.std():.7g}"}
        return {"data": site.digest(), "rate laws": dict(laws)}

    return {
        cell: {
            **identity(plan.site, plan.soil),
            "priors": {p.name: _exactly(p.prior) for p in plan.assumed.free},
            "fixed values": plan.assumed.fixed,
            **{name: np.asarray(options[name]).item() for name in _DECISIVE},
        }
        for cell, plan in plans.items()
    }


def _exactly(prior: Prior) -> str:
    # numpyro orders a distribution's leaves differently in each process.
    numbers = np.unique(np.hstack(jax.tree.leaves(prior)))
    return f"{describe_prior(prior)}: {' '.join(f'{number:.10g}' for number in numbers)}"


def _named(sites: Any) -> list[Site]:
    if isinstance(sites, Mapping):
        return [replace(s, name=str(n)) if isinstance(s, Site) else s for n, s in sites.items()]
    return _several(sites)


def _soils(models: Any) -> list[Model]:
    return [model(each) for each in _several(models)]


def _errors(errors: Any) -> list[ErrorModel]:
    groups = [PAPER_ERRORS if str(each).lower() == "all" else [each] for each in _several(errors)]
    given = itertools.chain(*groups)
    return [error_model(each) for each in given]


def _several(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [name.strip() for name in given.split(",")]
    return list(given) if isinstance(given, Iterable) else [given]


def _check_names(kind: str, names: list[str]) -> None:
    if not names:
        raise InputError(f"The study has no {kind}; give at least one.")
    check_distinct(kind, names)
