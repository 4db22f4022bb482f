"""Plan a study, and run the cells that it lacks."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from soilbayes.batch.candidates import Candidates, check_names, several
from soilbayes.batch.dispatch import run_cells
from soilbayes.batch.folder import Cell, Folder
from soilbayes.batch.result import Study, gather
from soilbayes.choices import HOLDOUT, PAPER_MODELS, STUDY_SAMPLER
from soilbayes.data import Site
from soilbayes.data.holdout import calibration_end
from soilbayes.diagnostics.verdict import MIXING
from soilbayes.errors import ErrorModel
from soilbayes.exceptions import InputError
from soilbayes.fitting.config import Config
from soilbayes.fitting.fit import job_of
from soilbayes.fitting.job import Job
from soilbayes.models import Model
from soilbayes.models.parameter import Prior
from soilbayes.progress import Progress
from soilbayes.results.fit import Fit
from soilbayes.runtime.devices import named_device


def study(
    sites: Site | Iterable[Site] | Mapping[str, Site],
    models: str | Model | Iterable[str | Model] = PAPER_MODELS,
    errors: str | ErrorModel | Iterable[str | ErrorModel] = "all",
    sampler: str = STUDY_SAMPLER,
    *,
    out: str | os.PathLike[str] | None = None,
    priors: str | Mapping[str, Prior] | None = None,
    positive: bool = False,
    executor: Any = None,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Study:
    """Fit every soil model with every error model to every site, as Elshall et al. (2019) do.

    Each cell is what `soilbayes.fit` gives for the same options, with the paper's ``holdout=1/3``
    unless you give another. A cell that fails is recorded, and stops no other.

    Args:
        sites: A site, several, or several by name.
        models: Soil models or their names.
        errors: Error models or their names; ``"all"`` is the paper's eight.
        sampler: ``"dream"`` as in the paper, ``"nuts"``, or for a quick look ``"laplace"``.
        out: A folder in which each cell is saved as it ends. A rerun fits only the cells that
            are missing or failed, and the unconverged ones that a raised `max_draws` or
            `starts` may cure. Each goes on from its checkpoint.
        priors: As for a fit. Each applies to the cells that have that parameter.
        positive: Score and draw total ensembles by their members above zero, as the paper does.
        executor: Any ``concurrent.futures`` executor, `soilbayes.slurm`, or another of submitit's.
            Its workers must see `out`. The results are the same on all.
        cores: How many cores to use; with an executor, for each cell. By default, all.
        progress: Whether to show progress.
        options: Any other option of `soilbayes.fit`, such as ``seed`` or ``holdout``.
    """
    if options.get("holdout") is None:
        options["holdout"] = HOLDOUT
    chosen = Config.of(sampler=sampler, cores=cores, progress=False, **options)
    if options.keys() & {"checkpoint", "overwrite"}:
        raise InputError("A study keeps its own checkpoints; give out, and no checkpoint.")
    if executor is None:
        named_device(chosen.device)
    elif not hasattr(executor, "submit") or not out:
        raise InputError(
            "Give as executor one of concurrent.futures or of submitit, and as out a folder that "
            "its workers can see."
        )
    jobs = _plan(_named(sites), Candidates(models, errors, priors, "study"), chosen)
    requests = {cell: job.request() for cell, job in jobs.items()}
    with tempfile.TemporaryDirectory() as scratch, Folder(out or scratch).open(requests) as folder:
        soils = {cell: job.problem.model for cell, job in jobs.items()}
        found = gather(folder, soils, positive)
        due = {cell: job for cell, job in jobs.items() if not folder.fit_file(cell).exists()}
        due |= {c: job for c, fit in found.fits.items() if (job := _sequel(fit, jobs[c]))}
        if due:
            with closing(Progress(progress)) as shown:
                run_cells(folder, due, executor, cores, shown)
            found = gather(folder, soils, positive)
    return found if out else replace(found, folder=None)


def _sequel(saved: Fit, job: Job) -> Job | None:
    """The job, if its budgets may improve on the saved fit. A wider search starts afresh."""
    failed, options = {finding.topic for finding in saved.verdict.at("failure")}, job.config
    if options.most_starts > saved.settings.starts and "search" in failed:
        return job.with_options(overwrite=True)
    more_draws = options.max_draws > saved.settings.max_draws and bool(failed & MIXING)
    if more_draws or options.min_draws > saved.posterior.sizes["draw"]:
        budget = max(options.max_draws, saved.settings.max_draws)
        return job.with_options(max_draws=budget)
    return None


def _plan(sites: list[Site], candidates: Candidates, options: Config) -> dict[Cell, Job]:
    """Check every cell, so that a slip is refused now and not an hour in."""
    for site in sites:
        calibration_end(site, options.scored_share)
    check_names("site", [site.name for site in sites], "study")
    return {
        Cell(site.name, *names): job_of(site, soil, errors, priors=priors, **vars(options))
        for site in sites
        for names, (soil, errors, priors) in candidates.posed([site]).items()
    }


def _named(sites: Any) -> list[Site]:
    if isinstance(sites, Mapping):
        return [replace(s, name=str(n)) if isinstance(s, Site) else s for n, s in sites.items()]
    return several(sites)
