"""Titles and marks, so that no figure passes off an unconverged fit or simulated data."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from soilbayes.batch import Study
from soilbayes.diagnostics.skill import FAILED
from soilbayes.drawing import GREY, VERMILION, fills_its_figure, legend_below, line_style, panels
from soilbayes.exceptions import InputError
from soilbayes.results.fit import Fit

WIDTH = 11
NEUTRAL = "0.35"
_COLUMNS = 4
_LETTERS_PER_INCH = 11.5


def title(text: str, converged: bool = True, width: float = WIDTH) -> dict[str, Any]:
    """The arguments of ``set_title``, with the text wrapped to a `width` in inches."""
    lines = ("NOT CONVERGED: " * (not converged) + text).splitlines()
    letters = round(_LETTERS_PER_INCH * width)
    return {
        "label": "\n".join(textwrap.fill(line, letters, break_on_hyphens=False) for line in lines),
        "color": "black" if converged and FAILED not in text else VERMILION,
        "fontsize": "medium",
        "parse_math": False,
    }


def headline(axes: np.ndarray, text: str, converged: bool = True) -> None:
    """Title the figure or, if it holds other plots too, the first of these axes."""
    first = axes.flat[0]
    style = title(text, converged, first.figure.bbox.width / first.figure.dpi)
    if fills_its_figure(axes) and not first.figure.get_suptitle():
        first.figure.suptitle(style.pop("label"), **style)
    else:
        above = 22 if first.get_title() else 6
        place = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "bottom"}
        first.annotate(style.pop("label"), (0, 1), (0, above), **place, **style).set_in_layout(
            False
        )
        first.annotate(" ", (0, 1), (0, above), **place)  # Reserves the height, but not the width.


def site_label(study: Study) -> str:
    """The name of a study's one site."""
    simulated = any(fit.site.simulated for fit in study.fits.values())
    return "Approximate: " * study.approximate + study.sites[0] + " (simulated data)" * simulated


def treatments_of(fit: Fit) -> list[str]:
    """The names of an experiment's treatments. Any other fit is refused."""
    fit.kind.require_chamber("This figure")
    if fit.experiment is None:
        raise InputError(
            "This fit is not of an experiment; read the collars with port='all' (--port all), and "
            "fit that."
        )
    return list(fit.experiment)


def record_colour(fit: Fit, record: str) -> str:
    """The colour that a record or a treatment has in every figure."""
    whole = fit.whole or fit
    names = list(whole.experiment or whole.records)
    return line_style(names.index(record))["color"]


def neutral_legend_below(axes: np.ndarray) -> None:
    """Draw a legend whose keys are grey wherever they stand for every record's own colour."""
    for handle in legend_below(axes).legend_handles:
        if isinstance(handle, Patch):
            handle.set(color=NEUTRAL, alpha=0.25)
        elif isinstance(handle, Line2D) and handle.get_color() not in ("black", GREY):
            handle.set(color=NEUTRAL, markerfacecolor=NEUTRAL)


def with_unit(fit: Fit, name: str) -> str:
    """A parameter's axis label."""
    unit = fit.described[name]["unit"]
    return name if unit == "-" else f"{name} ({unit})"


def wrapped_panels(axes: Any, count: int, height: float, **sharing: Any) -> np.ndarray:
    """Panels in rows of four. Spare ones are hidden."""
    rows, columns = math.ceil(count / _COLUMNS), min(count, _COLUMNS)
    if np.size(axes) == count and isinstance(axes, Axes | np.ndarray | list):
        return panels(axes, 1, count, (0, 0))
    width = WIDTH * max(columns, 2) / _COLUMNS
    grid = panels(axes, rows, columns, (width, height * rows + 0.8), **sharing)
    for ax in grid.flat[count:]:
        ax.set_visible(False)
    return grid


def converged_models(study: Study, errors: str, ax: Axes) -> Iterator[tuple[Fit, dict[str, Any]]]:
    """The converged fits with one error model, each with its style. The title names the rest."""
    absent: dict[str, list[str]] = {}
    for index, model in enumerate(study.models):
        fit = study.fits.get(study.cell(model, errors))
        if fit and fit.converged:
            yield fit, {**line_style(index), "label": model}
        else:
            absent.setdefault(study.status(study.cell(model, errors)).lower(), []).append(model)
    lines = [f"{status}: {', '.join(models)}" for status, models in absent.items()]
    ax.set_title(**title("\n".join([errors, *lines])))
