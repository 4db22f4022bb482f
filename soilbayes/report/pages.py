"""Self-contained HTML pages. All text from the user's files is escaped."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from soilbayes.bayes.axes import SPREAD
from soilbayes.drawing import drawn, embedded
from soilbayes.exceptions import labelled_elsewhere
from soilbayes.information import taught
from soilbayes.report.figures.answers import plot_learned, plot_pooling
from soilbayes.report.figures.bands import plot_bands
from soilbayes.report.figures.information import plot_taught
from soilbayes.report.figures.marginals import plot_marginals, plot_priors
from soilbayes.report.figures.residuals import plot_residuals
from soilbayes.report.figures.scores import plot_pit
from soilbayes.report.painter import Painter
from soilbayes.results.comparison import Comparison
from soilbayes.results.fit import Fit


def fit_page(fit: Fit, truth: Mapping[str, float] | None, painter: Painter) -> Callable[[], str]:
    """Prepare the report of a fit. The result gives its text, once the painter has finished."""
    with labelled_elsewhere():
        records = [_record_part(label, share, truth, painter) for label, share in fit.fits.items()]
        # Draws that have not converged would say nothing of the data.
        content = taught(fit) if fit.converged and len(fit.fits) == 1 else None
        pooled = any(name.endswith(SPREAD) for name in fit.described)
        return partial(
            render,
            "fit.html",
            fit=fit,
            records=records,
            parameters=fit.summary().to_dict("index"),
            truth=truth,
            content=content,
            taught=content and painter.embed(drawn(plot_taught, content), dpi=120),
            pooling=len(fit.fits) > 1 and pooled and painter.embed(drawn(plot_pooling, fit)),
        )


def _record_part(
    label: str, fit: Fit, truth: Mapping[str, float] | None, painter: Painter
) -> dict[str, Any]:
    scores = {ensemble: fit.scores(ensemble) for ensemble in ("total", "parameter")}
    return {
        "of": f": {fit.site.name}" if label else "",
        "fit": fit,
        "scores": pd.concat(scores, names=["ensemble", "period"]).reset_index(),
        "residuals": fit.residuals(),
        "measurements": measurement_table(fit),
        "overview": painter.embed(fit.site.figure(), dpi=110),
        "bands": painter.embed(drawn(plot_bands, fit)),
        "pit": painter.embed(drawn(plot_pit, fit)),
        "residual_figure": painter.embed(drawn(plot_residuals, fit)),
        "learned": fit.learned and fit.has_code and painter.embed(drawn(plot_learned, fit)),
        "priors": painter.embed(drawn(plot_priors, fit, truth=truth)),
    }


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
