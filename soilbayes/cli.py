"""The ``soilbayes`` command."""

import argparse
import json
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import soilbayes as sb
from soilbayes.demo import DEMO_NAME, TRUTH
from soilbayes.exceptions import unknown
from soilbayes.files import atomically
from soilbayes.inference import PAPER_ERRORS
from soilbayes.inference.calibrate import SAMPLERS, calibration_end
from soilbayes.models import CATALOGUE
from soilbayes.report.outputs import check_folder

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sb.ConvergenceWarning)  # The verdict is printed.
            return arguments.run(arguments)
    except (sb.InputError, OSError) as error:
        print(f"soilbayes: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("soilbayes: Interrupted; nothing was written.", file=sys.stderr)
        return INTERRUPTED


def _fit(arguments: argparse.Namespace) -> int:
    check_folder(arguments.out, arguments.overwrite)
    soil = sb.model(arguments.model)
    if arguments.priors and arguments.priors not in soil.presets:
        raise unknown(f"preset of {soil.name} called", arguments.priors, soil.presets or ["none"])
    priors = {**soil.presets.get(arguments.priors, {}), **dict(arguments.fix)}
    site = _read(arguments)
    print(site, flush=True)
    options = _given(
        arguments,
        "errors",
        "sampler",
        "holdout",
        "chains",
        "max_draws",
        "starts",
        "substeps",
        "seed",
        "cores",
    )
    fit = sb.fit(site, soil, priors=priors, progress=not arguments.quiet, **options)
    print(f"\n{fit}")
    return _finish(fit, arguments.out, arguments.overwrite)


def _demo(arguments: argparse.Namespace) -> int:
    overwrite = arguments.overwrite or _holds_demo(arguments.out)
    check_folder(arguments.out, overwrite)
    site = sb.simulated_site(**_given(arguments, "seed"))
    print(site, flush=True)
    fit = sb.fit(site, progress=not arguments.quiet, **_given(arguments, "seed", "cores"))
    table = fit.summary()[["mean", "2.5%", "97.5%", "unit"]]
    table.insert(0, "true", pd.Series(TRUTH))
    inside = table["true"].between(table["2.5%"], table["97.5%"])
    print(f"\n{fit.title}\n{fit.verdict}\n\n{table.to_string(float_format='{:.4g}'.format)}")
    print(
        f"\nThe 95 % interval holds the true value for {inside.sum()} of {len(table)} parameters."
    )
    return _finish(fit, arguments.out, overwrite, TRUTH)


def _holds_demo(folder: Path) -> bool:
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        return summary["simulated"] and summary["site"] == DEMO_NAME
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _finish(
    fit: sb.Fit, folder: Path, overwrite: bool, truth: Mapping[str, float] | None = None
) -> int:
    page = sb.report.write(fit, folder, overwrite=overwrite, truth=truth)
    print(f"\nSaved after {fit.settings.seconds:.0f} s. Open {page}")
    if fit.converged:
        return 0
    print(f"soilbayes: {fit.verdict.headline}", file=sys.stderr)
    return NOT_CONVERGED


def _check(arguments: argparse.Namespace) -> int:
    site = _read(arguments)
    print(site)
    if len(site.collars) > 1:
        print(f"\n{site.collars.to_string(float_format='{:.2f}'.format)}")
    with atomically(arguments.figure) as partial:
        site.figure().savefig(partial, format=arguments.figure.suffix[1:], dpi=120)
    print(f"\nThe overview is in {arguments.figure}", flush=True)
    calibration_end(site)
    print("This record can be fitted.")
    return 0


def _read(arguments: argparse.Namespace) -> sb.Site:
    options = _given(arguments, "port", "start", "end", "dayfirst", "time_format", "timezone")
    options |= _given(arguments, "drivers", "drivers_timezone", "averaged", "daily", "sheet")
    return sb.read(
        arguments.file, columns=dict(arguments.column), units=dict(arguments.unit), **options
    )


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that were typed; the library's defaults stand for the rest."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value.strip()


def _figure(text: str) -> Path:
    if Path(text).suffix not in (".png", ".pdf", ".svg"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .pdf or .svg")
    return Path(text)


def _fixed(text: str) -> tuple[str, float]:
    name, value = _pair(text)
    return name, _number(value)


def _number(text: str) -> float:
    numerator, _, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.25 or 1/3") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="soilbayes", description=sb.__doc__)
    parser.add_argument("--version", action="version", version=sb.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="fit a simulated dryland site")
    demo.set_defaults(run=_demo)
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("soilbayes-demo"),
        metavar="DIR",
        help="default: %(default)s",
    )
    _add_running(demo)

    check = commands.add_parser("check", help="show what is read, dropped and filled")
    check.set_defaults(run=_check)
    check.add_argument(
        "--figure",
        type=_figure,
        default="soilbayes-check.png",
        metavar="PATH",
        help="default: %(default)s",
    )
    _add_reading(check)

    fit = commands.add_parser("fit", help="calibrate a model to a record")
    fit.set_defaults(run=_fit)
    fit.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="folder for the results"
    )
    _add_reading(fit)
    add = fit.add_argument_group("model").add_argument
    add("--model", default="6C", help=f"{', '.join(CATALOGUE)} (default 6C)")
    add("--errors", help=f"{', '.join(PAPER_ERRORS)}, -AC2, -AC+ (default WSEP)")
    add("--priors", metavar="PRESET", help="elshall2019 for the paper's priors and fixed values")
    add(
        "--fix",
        type=_fixed,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="fix a parameter",
    )
    add("--holdout", type=_number, metavar="SHARE", help="of the period, at its end (default 1/3)")
    add = fit.add_argument_group("sampling").add_argument
    add("--sampler", choices=SAMPLERS)
    add("--chains", type=int, metavar="N", help="default 4")
    add("--max-draws", type=int, metavar="N", help="budget per chain (default 3000)")
    add("--starts", type=int, metavar="N", help="of the optimiser (default 16)")
    add("--substeps", type=int, metavar="N", help="of the solver (default: as needed)")
    _add_running(fit)
    return parser


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="+", metavar="FILE", help="the record, or cosore:NAME")
    add = parser.add_argument_group("reading").add_argument
    add(
        "--column",
        type=_pair,
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="such as efflux=Rs",
    )
    add(
        "--unit",
        type=_pair,
        action="append",
        default=[],
        metavar="ROLE=UNIT",
        help="such as moisture=%%",
    )
    add("--drivers", action="append", metavar="FILE", help="a separate file of drivers")
    add(
        "--port", type=lambda text: text.split(","), help="a collar; 1,2,3, Rs or Rh for a mean; Ra"
    )
    add("--start", metavar="DATE", help="first day to keep")
    add("--end", metavar="DATE", help="last day to keep")
    add(
        "--day-first",
        dest="dayfirst",
        action="store_const",
        const=True,
        help="01/02 is in February",
    )
    add(
        "--month-first",
        dest="dayfirst",
        action="store_const",
        const=False,
        help="01/02 is in January",
    )
    add("--time-format", metavar="FORMAT", help="as for strftime")
    add("--timezone", metavar="ZONE", help="of the record's clock, such as UTC-07:00")
    add("--drivers-timezone", metavar="ZONE", help="of the drivers' clock")
    add(
        "--averaged",
        choices=("start", "middle", "end"),
        help="rows are means; where their time lies",
    )
    add("--daily", action="store_true", help="use daily means")
    add("--sheet", help="of a workbook")


def _add_running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--seed", type=int, metavar="N", help="default 0")
    add("--cores", type=int, metavar="N", help="default: all")
    add("--overwrite", action="store_true", help="replace an earlier result in the folder")
    add("--quiet", action="store_true", help="show no progress")
