"""Forecast from several origins, each with only what was known by then."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from soilbayes.answers.projection import warned
from soilbayes.data import Site
from soilbayes.data.holdout import calibration_end
from soilbayes.diagnostics.verdict import APPROXIMATE
from soilbayes.exceptions import InputError, labelled_elsewhere
from soilbayes.fitting.fit import job_of
from soilbayes.fitting.pipeline import run
from soilbayes.results.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """A fit for each origin. Its held-out period is that origin's forecast."""

    fits: tuple[Fit, ...]

    def scores(self) -> pd.DataFrame:
        """The scores of each forecast, by origin. An unconverged fit has none, and a ``reason``."""
        with labelled_elsewhere():
            rows = [each.scores().loc["validation"] for each in self.fits]
        origins = pd.Index([pd.Timestamp(each.settings.split) for each in self.fits], name="origin")
        table, converged = (
            pd.DataFrame(rows).set_axis(origins.floor("D")),
            [f.converged for f in self.fits],
        )
        table.loc[~np.array(converged), table.columns[1:]] = np.nan
        table = table.astype({"n": int}).assign(converged=converged)
        if not all(converged):
            table["reason"] = [
                " ".join(f.text for f in each.verdict.at("failure")) for each in self.fits
            ]
        return warned(table, APPROXIMATE * self.fits[0].verdict.approximate)

    def __repr__(self) -> str:
        return f"{self.fits[0].title}\n{self.scores().to_string(float_format='{:.3f}'.format)}"


def validate(
    site: Site,
    *choices: Any,
    origins: Sequence[float] = (0.4, 0.6, 0.8),
    horizon: float = 0.2,
    **options: Any,
) -> Validation:
    """Rolling-origin validation: fit up to each origin, and score what follows.

    Args:
        site: The record. To keep a last third unseen, pass ``site.until(time)``.
        choices: The soil model and the error model, as for `soilbayes.fit`.
        origins: Where each calibration ends, as shares of the period.
        horizon: How far each forecast runs, as a share of the period.
        options: Any other option of `soilbayes.fit` but ``holdout`` and ``checkpoint``.
    """
    shares = [*np.atleast_1d(origins).tolist(), horizon]
    if (
        options.keys() & {"holdout", "checkpoint"}
        or len(shares) < 2
        or not all(isinstance(s, Real) and 0 < float(s) < 1 for s in shares)
    ):
        raise InputError(
            "Give origins and horizon as shares from 0 to 1, and no holdout or checkpoint."
        )
    calibration_end(site, 0)
    first, last = site.observations["time"].iloc[[0, -1]]
    plans = []
    for share in shares[:-1]:
        origin, part = (
            first + share * (last - first),
            site.until(first + (share + horizon) * (last - first)),
        )
        end = part.observations["time"].max()
        if not end > origin:
            raise InputError(f"No reading follows the origin {share:g}; lengthen the horizon.")
        calibration_end(part, holdout := (end - origin) / (end - first))
        plans.append((part, holdout))
    jobs = [job_of(part, *choices, holdout=share, **options) for part, share in plans]
    return Validation(tuple(map(run, jobs)))
