"""Titles and marks, so that no figure passes off an unconverged fit or simulated data."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from soilbayes.batch import Study
from soilbayes.diagnostics.skill import FAILED
from soilbayes.drawing import VERMILION, fills_its_figure, line_style, panels
from soilbayes.results.fit import Fit

WIDTH = 11
_COLUMNS = 4


def title(text: str, converged: bool = True) -> dict[str, Any]:
    """The arguments of ``set_title``."""
    return {
        "label": text if converged else f"NOT CONVERGED: {text}",
        "color": "black" if converged and FAILED not in text else VERMILION,
        "fontsize": "medium",
        "parse_math": False,
    }


def headline(axes: np.ndarray, text: str, converged: bool = True) -> None:
    """Title the figure or, if it holds other plots too, the first of these axes."""
    style, first = title(text, converged), axes.flat[0]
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
