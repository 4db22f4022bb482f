"""Cross-check two fits of one posterior against their Monte Carlo error."""

from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd

from soilbayes.arguments import checked
from soilbayes.bayes.shared_misfit import DIFFERENCE_WEIGHT
from soilbayes.diagnostics.convergence import moments
from soilbayes.errors.two_step import TwoStep
from soilbayes.exceptions import InputError
from soilbayes.results.fit import Fit
from soilbayes.results.used_data import holds_data_of, used_site

#: Chance exceeds this about once in 400 comparisons of 20 means and 20 spreads.
MAX_STANDARD_ERRORS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Two fits side by side."""

    first: Fit
    second: Fit

    @cached_property
    def fits(self) -> dict[str, Fit]:
        """Both fits, by labels that tell them apart."""
        pair = self.first, self.second
        labels = [
            fit.settings.sampler.upper() + " from the prior" * fit.settings.from_prior
            for fit in pair
        ]
        if labels[0] == labels[1]:
            labels = [f"{labels[0]} {number}" for number in (1, 2)]
        return dict(zip(labels, pair, strict=True))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each fit's means and standard deviations, and their differences in standard errors.

        That is ``z = (second - first) / sqrt(mcse_first^2 + mcse_second^2)``.
        """
        names = _shared(self.first, self.second)
        a, b = (
            pd.DataFrame({name: moments(fit.posterior[name].to_numpy()) for name in names}).T
            for fit in self.fits.values()
        )
        columns = {}
        for moment in ("mean", "sd"):
            for label, moments_of_fit in zip(self.fits, (a, b), strict=True):
                columns[f"{moment}, {label}"] = moments_of_fit[moment]
            error = np.hypot(a[f"mcse_{moment}"], b[f"mcse_{moment}"])
            columns[f"{moment}, z"] = (b[moment] - a[moment]) / error
        return pd.DataFrame(columns)

    @property
    def cost(self) -> pd.DataFrame:
        """What an effective draw of the worst parameter cost, compilation and warm-up included.

        An evaluation is of the density alone for DREAM, and otherwise of its gradient.
        """
        rows = {}
        for label, fit in self.fits.items():
            settings, effective = fit.settings, fit.verdict.diagnostics.min_ess_bulk or np.nan
            rows[label] = {
                "cores": settings.cores,
                "sampling seconds": settings.sampling_seconds,
                "effective draws": effective,
                "seconds per draw": settings.sampling_seconds / effective,
                "evaluations per draw": settings.evaluations / effective,
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def agree(self) -> bool:
        """Whether both converged, and no mean or spread differs by 4 standard errors or more."""
        return self.first.converged and self.second.converged and not self._differing

    @property
    def verdict(self) -> str:
        """The conclusion, in a sentence or two."""
        if failed := [label for label, fit in self.fits.items() if not fit.converged]:
            return f"NO VERDICT: {' and '.join(failed)} did NOT CONVERGE; see why in its verdict."
        largest = f"{self._distances.max():.1f} Monte Carlo standard errors"
        unlike = ", ".join(_unlike(self.first, self.second))
        if self.agree:
            caveat = f" But they differ in their {unlike}, so this is no check on the samplers."
            agreement = f"The fits agree: no mean or spread differs by more than {largest}."
            return agreement + caveat * bool(unlike)
        opening = f"The fits DISAGREE on {', '.join(self._differing)}, by up to {largest}."
        if unlike:
            return f"{opening} That is to be expected: they differ in their {unlike}."
        return f"{opening} One has missed part of the posterior; run both with more draws."

    def __repr__(self) -> str:
        tables = (t.to_string(float_format="{:.4g}".format) for t in (self.table, self.cost))
        return "\n\n".join([self.verdict, *tables])

    def _repr_html_(self) -> str:
        tables = (t.to_html(float_format="{:.4g}".format) for t in (self.table, self.cost))
        return f"<p><b>{escape(self.verdict)}</b></p>{''.join(tables)}"

    @property
    def _distances(self) -> pd.Series:
        return self.table[["mean, z", "sd, z"]].abs().max(axis=1, skipna=False)

    @property
    def _differing(self) -> list[str]:
        return list(self.table.index[~(self._distances < MAX_STANDARD_ERRORS)])


@checked
def compare(first: Fit, second: Fit) -> Comparison:
    """Check one fit against another, such as NUTS against DREAM, or seed against seed."""
    if not _shared(first, second):
        raise InputError("The fits share no estimated parameter; compare their scores instead.")
    return Comparison(first, second)


def _shared(first: Fit, second: Fit) -> list[str]:
    """The labels of the numbers that both fits estimate."""
    estimated = [name for name, about in first.described.items() if about["prior"] != "derived"]
    return [name for name in estimated if name in second.described]


def _unlike(first: Fit, second: Fit) -> list[str]:
    """What makes two fits' posteriors different ones."""
    a, b = first.settings, second.settings
    same = {
        "data": first.fits.keys() == second.fits.keys()
        and all(_same_data(share, second.fits[k]) for k, share in first.fits.items()),
        "soil model": (a.model, a.recipe) == (b.model, b.recipe),
        "error model": (a.errors, a.error_signature) == (b.errors, b.error_signature),
        "priors": a.priors == b.priors and _same_fixed(a.fixed, b.fixed),
        "holdout": a.holdout == b.holdout,
        "substeps": a.substeps == b.substeps,
    }
    return [name for name, equal in same.items() if not equal]


def _same_fixed(first: dict[str, float], second: dict[str, float]) -> bool:
    """Whether fixed values agree. What two-step errors find depends a little on the search."""
    found = {*TwoStep(weighted=True).first_estimates(np.zeros(1)), DIFFERENCE_WEIGHT}
    given = [{k: v for k, v in each.items() if k not in found} for each in (first, second)]
    weights = first.get("weight", 1.0), second.get("weight", 1.0)
    return given[0] == given[1] and bool(np.isclose(*weights, rtol=0.05))


def _same_data(first: Fit, second: Fit) -> bool:
    """Whether two fits saw the same. A saved one has lost the drivers that it did not read."""
    if first.site.digest() == second.site.digest():
        return True
    if first.settings.model == second.settings.model:
        return used_site(first).digest() == used_site(second).digest()
    return holds_data_of(first.site, second) or holds_data_of(second.site, first)
