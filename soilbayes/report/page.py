"""The report of a fit, as one self-contained page."""

from collections.abc import Mapping

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from soilbayes.drawing import embedded
from soilbayes.inference import Fit
from soilbayes.report.figures import BANDS_SIZE, plot_bands, plot_priors, prior_axes


def render(
    fit: Fit, table: pd.DataFrame, scores: pd.DataFrame, truth: Mapping[str, float] | None
) -> str:
    """The page's HTML. All text from the user's files is escaped."""
    bands, priors = Figure(BANDS_SIZE, layout="constrained"), Figure(layout="constrained")
    plot_bands(fit, bands.subplots())
    plot_priors(fit, prior_axes(fit, priors), truth)
    templates = Environment(
        loader=PackageLoader("soilbayes.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("fit.html").render(
        fit=fit,
        parameters=table.to_dict("index"),
        scores=scores.to_dict("index"),
        truth=truth,
        overview=embedded(fit.site.figure(), dpi=110),
        bands=embedded(bands),
        priors=embedded(priors),
    )
