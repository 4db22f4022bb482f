"""Self-contained HTML pages. All text from the user's files is escaped."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from soilbayes.drawing import drawn, embedded
from soilbayes.exceptions import labelled_elsewhere
from soilbayes.information import taught
from soilbayes.report.figures.answers import plot_learned
from soilbayes.report.figures.bands import plot_bands
from soilbayes.report.figures.information import plot_taught
from soilbayes.report.figures.marginals import plot_marginals, plot_priors
from soilbayes.report.figures.residuals import plot_residuals
from soilbayes.report.figures.scores import plot_pit
from soilbayes.results.comparison import Comparison
from soilbayes.results.fit import Fit


def fit_page(fit: Fit, truth: Mapping[str, float] | None) -> str:
    """The report of a fit."""
    with labelled_elsewhere():
        scores = {ensemble: fit.scores(ensemble) for ensemble in ("total", "parameter")}
        # Draws that have not converged would say nothing of the data.
        content = taught(fit) if fit.converged else None
        return render(
            "fit.html",
            fit=fit,
            parameters=fit.summary().to_dict("index"),
            scores=pd.concat(scores, names=["ensemble", "period"]).reset_index(),
            residuals=fit.residuals(),
            truth=truth,
            content=content,
            measurements=measurement_table(fit),
            figures={
                "overview": embedded(fit.site.figure(), dpi=110),
                "bands": embedded(drawn(plot_bands, fit)),
                "pit": embedded(drawn(plot_pit, fit)),
                "residuals": embedded(drawn(plot_residuals, fit)),
                "learned": _learned(fit),
                "taught": content and embedded(drawn(plot_taught, content), dpi=120),
                "priors": embedded(drawn(plot_priors, fit, truth=truth)),
            },
        )


def _learned(fit: Fit) -> str | None:
    """A hybrid's figure, unless it is a loaded one whose model is the user's own."""
    solvable = fit.settings.recipe or fit.soil_model
    return embedded(drawn(plot_learned, fit)) if fit.learned and solvable else None


def measurement_table(fit: Fit) -> pd.DataFrame | None:
    """Any occasional measurements beside the model's values, with their dates as text."""
    if fit.site.measurements is None:
        return None
    with labelled_elsewhere():
        table = fit.measurements()
    return table.assign(time=table["time"].dt.strftime("%Y-%m-%d"))


def comparison_page(comparison: Comparison) -> str:
    """The report of a cross-check."""
    marginals = embedded(drawn(plot_marginals, comparison))
    return render("comparison.html", comparison=comparison, marginals=marginals)


def render(template: str, **context: Any) -> str:
    """Fill a template."""
    templates = Environment(
        loader=PackageLoader("soilbayes.report"), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template(template).render(**context)
