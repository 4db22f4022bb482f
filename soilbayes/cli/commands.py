"""What each command does."""

import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import soilbayes as sb
from soilbayes.cli.campaigns import campaign_from
from soilbayes.cli.own_model import model_from
from soilbayes.demo import DEMO_NAME, TRUTH
from soilbayes.files import atomically
from soilbayes.inference.checkpoint import saved_fingerprint
from soilbayes.inference.options import calibration_end
from soilbayes.inference.priors import preset
from soilbayes.report.outputs import BUDGET_FILES, COMPARISON_FILES, DESIGN_FILES, check_folder

BAD_INPUT, NOT_CONVERGED, DISAGREE, INTERRUPTED = 2, 3, 4, 130
CHECKPOINT = "checkpoint.npz"

_SAMPLING = ("sampler", "from_prior", "chains", "max_draws", "min_draws", "starts", "substeps")
_RUNNING = ("seed", "cores", "device")


def fit(arguments: Namespace) -> int:
    """Calibrate one model to one record, going on from any checkpoint."""
    checkpoint = arguments.out.expanduser() / CHECKPOINT
    reached = None if arguments.overwrite else _reached(checkpoint)
    overwrite = arguments.overwrite or reached is not None
    check_folder(arguments.out, overwrite)
    soil = model_from(arguments.model)
    priors = _priors(arguments, [soil])
    site = _read(arguments, arguments.file)
    print(site, flush=True)
    options = _given(arguments, "errors", "holdout", "overwrite", *_SAMPLING, *_RUNNING)
    options |= {name: max(options.get(name, n), n) for name, n in (reached or {}).items()}
    result = sb.fit(
        site, soil, priors=priors, checkpoint=checkpoint, progress=not arguments.quiet, **options
    )
    print(f"\n{result}\n\n{result.residuals()}")
    return _finish(result, arguments.out, overwrite)


def study(arguments: Namespace) -> int:
    """Fit a grid of models to each record, and write the report."""
    check_folder(arguments.out, files=())
    on_slurm = arguments.slurm is not None
    executor = sb.slurm(arguments.out / ".slurm", **arguments.slurm) if on_slurm else None
    soils = [model_from(text) for text in arguments.models.split(",")]
    sites = [_read(arguments, path) for path in arguments.file]
    if max(Counter(site.name for site in sites).values()) > 1:  # Such as a/data.csv, b/data.csv.
        sites = [replace(site, name=path) for site, path in zip(sites, arguments.file, strict=True)]
    print(*sites, sep="\n\n", flush=True)
    result = sb.study(
        sites,
        soils,
        out=arguments.out,
        priors=_priors(arguments, soils),
        executor=executor,
        progress=not arguments.quiet,
        **_given(arguments, "errors", "holdout", "positive", *_SAMPLING, *_RUNNING),
    )
    page = sb.report.write_study(result, progress=not arguments.quiet)
    print(f"\n{result}\n\nOpen {page}")
    if result.converged:
        return 0
    print(f"soilbayes: {result.headline}", file=sys.stderr)
    return NOT_CONVERGED


def leaderboard(arguments: Namespace) -> int:
    """Score learners and soil models on one held-out period."""
    from soilbayes import learn  # Only here: it needs the ml extra.

    check_folder(arguments.out, arguments.overwrite, learn.page.FILES)
    soils = [model_from(text) for text in arguments.models.split(",") if text]
    site = _read(arguments, arguments.file)
    print(site, flush=True)
    options = _given(arguments, "learners", "schemes", "tune", "select")
    options |= _given(arguments, "errors", "holdout", *_RUNNING)
    board = learn.leaderboard(site, models=soils, progress=not arguments.quiet, **options)
    page = learn.write_leaderboard(board, arguments.out, overwrite=arguments.overwrite)
    print(f"\n{board}\n\nOpen {page}")
    return 0 if board.converged else NOT_CONVERGED


def tower(arguments: Namespace) -> int:
    """Predict a flux tower's daily fluxes from its weather."""
    from soilbayes import learn
    from soilbayes.learn.towers.outputs import FILES

    check_folder(arguments.out, arguments.overwrite, FILES)
    options = _given(arguments, "models", "years", "fluxes", "quality", "seed")
    options |= _given(arguments, "dayfirst", "time_format")
    source = arguments.file if len(arguments.file) > 1 else arguments.file[0]
    result = learn.tower_study(
        source, columns=dict(arguments.column), progress=not arguments.quiet, **options
    )
    page = learn.write_tower(result, arguments.out, overwrite=arguments.overwrite)
    print(f"{result}\n\nOpen {page}")
    return 0


def compare(arguments: Namespace) -> int:
    """Cross-check two saved fits."""
    if arguments.out:
        check_folder(arguments.out, arguments.overwrite, COMPARISON_FILES)
    result = sb.compare(sb.load(arguments.first), sb.load(arguments.second))
    print(result)
    if arguments.out:
        page = sb.report.write_comparison(result, arguments.out, overwrite=arguments.overwrite)
        print(f"\nOpen {page}")
    if not (result.first.converged and result.second.converged):
        return NOT_CONVERGED
    return 0 if result.agree else DISAGREE


def budget(arguments: Namespace) -> int:
    """Sum a saved fit's efflux, gap-filled or in a scenario."""
    if arguments.out:
        check_folder(arguments.out, arguments.overwrite, BUDGET_FILES)
    soil = model_from(arguments.model) if arguments.model else None
    saved = sb.load(arguments.fit, soil, **_given(arguments, "device"))
    changes = _given(arguments, "warming", "rain")
    result = saved.scenario(**changes) if changes else saved.gap_filled()
    table = result.budget(arguments.by).to_string(float_format="{:.4g}".format)
    print(f"{result.title}, in g C m-2\n{saved.verdict.headline}\n\n{table}")
    if arguments.out:
        sb.report.write_budget(result, arguments.out, arguments.by, overwrite=arguments.overwrite)
        print(f"\nSaved {', '.join(BUDGET_FILES)} in {arguments.out}")
    return 0 if saved.converged else NOT_CONVERGED


def design(arguments: Namespace) -> int:
    """Rank campaigns by what they would add to a saved fit."""
    if arguments.out:
        check_folder(arguments.out, arguments.overwrite, DESIGN_FILES)
    campaigns = [campaign_from(text) for text in arguments.campaign] or None
    saved = sb.load(arguments.fit, model_from(arguments.model) if arguments.model else None)
    result = sb.information.design(saved, campaigns, **_given(arguments, "instead", "atmosphere"))
    print(result)
    if arguments.out:
        sb.report.write_design(result, arguments.out, overwrite=arguments.overwrite)
        print(f"\nSaved {', '.join(DESIGN_FILES)} in {arguments.out}")
    return 0 if saved.converged else NOT_CONVERGED


def demo(arguments: Namespace) -> int:
    """Fit the simulated site, and show the truth beside the estimates."""
    overwrite = arguments.overwrite or _holds_demo(arguments.out)
    check_folder(arguments.out, overwrite)
    site = sb.simulated_site(**_given(arguments, "seed"))
    print(site, flush=True)
    result = sb.fit(site, progress=not arguments.quiet, **_given(arguments, *_RUNNING))
    table = result.summary()[["mean", "2.5%", "97.5%", "unit"]]
    table.insert(0, "true", pd.Series(TRUTH))
    inside = table["true"].between(table["2.5%"], table["97.5%"])
    print(f"\n{result.title}\n{result.verdict}\n\n{table.to_string(float_format='{:.4g}'.format)}")
    print(
        f"\nThe 95 % interval holds the true value for {inside.sum()} of {len(table)} parameters."
    )
    return _finish(result, arguments.out, overwrite, TRUTH)


def check(arguments: Namespace) -> int:
    """Show what is read, and whether it can be fitted."""
    site = _read(arguments, arguments.file)
    print(site)
    if len(site.collars) > 1:
        print(f"\n{site.collars.to_string(float_format='{:.2f}'.format)}")
    with atomically(arguments.figure) as partial:
        site.figure().savefig(partial, format=arguments.figure.suffix[1:], dpi=120)
    print(f"\nThe overview is in {arguments.figure}", flush=True)
    calibration_end(site)
    print("This record can be fitted.")
    return 0


def _priors(arguments: Namespace, soils: Iterable[sb.Model]) -> dict[str, Any]:
    named = preset(arguments.priors, soils) if arguments.priors else {}
    return {**named, **dict(arguments.fix)}


def _reached(checkpoint: Path) -> dict[str, int] | None:
    """The budgets of the results beside a checkpoint, which renewing them must not lower.

    None if they are not that checkpoint's own.
    """
    path, own = checkpoint.with_name("fit.nc"), saved_fingerprint(checkpoint)
    if own and not path.exists():
        return {}
    if not own or (saved := sb.load(path)).settings.fingerprint != own:
        return None
    return {"max_draws": saved.settings.max_draws, "min_draws": saved.posterior.sizes["draw"]}


def _holds_demo(folder: Path) -> bool:
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        return summary["simulated"] and summary["site"] == DEMO_NAME
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _finish(
    result: sb.Fit, folder: Path, overwrite: bool, truth: Mapping[str, float] | None = None
) -> int:
    page = sb.report.write(result, folder, overwrite=overwrite, truth=truth)
    print(f"\nSaved after {result.settings.seconds:.0f} s. Open {page}")
    if result.converged:
        return 0
    print(f"soilbayes: {result.verdict.headline}", file=sys.stderr)
    return NOT_CONVERGED


def _read(arguments: Namespace, source: str | list[str]) -> sb.Site:
    options = _given(arguments, "port", "start", "end", "dayfirst", "time_format", "timezone")
    options |= _given(arguments, "drivers", "drivers_timezone", "averaged", "daily", "sheet")
    named = {"columns": arguments.column, "units": arguments.unit, "extra": arguments.extra}
    options |= {name: dict(pairs) for name, pairs in named.items()}
    site = sb.read(source, **options)
    if arguments.atmosphere and not arguments.measurements:
        raise sb.InputError("--atmosphere serves measured radiocarbon; give --measurements too.")
    if not arguments.measurements:
        return site
    dates = _given(arguments, "dayfirst")
    return site.with_measurements(arguments.measurements, arguments.atmosphere, **dates)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The options that were typed; the library's defaults stand for the rest."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
