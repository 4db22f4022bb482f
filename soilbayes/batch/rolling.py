"""Forecast from several origins, each with only what was known by then."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from soilbayes.answers.projection import warned
from soilbayes.batch.left_out import validate_trial
from soilbayes.bayes.kinds import strategy_of
from soilbayes.choices import ORIGINS
from soilbayes.data import Site
from soilbayes.data.holdout import calibration_end, calibration_ends, form_an_experiment
from soilbayes.data.stocks.trial import Trial
from soilbayes.diagnostics.blocks import occupied_cells
from soilbayes.diagnostics.verdict import APPROXIMATE
from soilbayes.exceptions import InputError, check_whole_number, labelled_elsewhere
from soilbayes.fitting.fit import job_of
from soilbayes.fitting.forecasts import Split
from soilbayes.fitting.pipeline import run
from soilbayes.results.fit import Fit

#: By default, the share of the readings' time that the first fit learns from.
_FIRST_ORIGIN = 0.4
_ORIGINS, _HORIZON = (0.4, 0.6, 0.8), 0.2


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
    site: Site | Trial,
    *choices: Any,
    origins: Sequence[float] = _ORIGINS,
    horizon: float = _HORIZON,
    leave_out: str | None = None,
    **options: Any,
) -> Any:
    """Rolling-origin validation: fit up to each origin, and score what follows.

    A long-term trial is fitted without each of its sites in turn, and gives a `LeftOut` in place of
    a `Validation`.

    Args:
        site: The record. To keep a last third unseen, pass ``site.until(time)``.
        choices: The soil model and the error model, as for `soilbayes.fit`.
        origins: Where each calibration ends, as shares of the period.
        horizon: How far each forecast runs, as a share of the period.
        leave_out: Of a trial: each ``"site"``, ``"treatment"`` or ``"period"``. By default, the
            first of those that it has several of.
        options: Any other option of `soilbayes.fit` but ``holdout`` and ``checkpoint``.
    """
    if isinstance(site, Trial):
        if options.keys() & {"holdout", "checkpoint"} or (origins, horizon) != (_ORIGINS, _HORIZON):
            raise InputError("A trial takes leave_out, and no origins, holdout or checkpoint.")
        return validate_trial(site, choices, leave_out, options)
    if leave_out is not None:
        raise InputError("leave_out is for a long-term trial; give this record origins.")
    shares = [*np.atleast_1d(origins).tolist(), horizon]
    if options.keys() & {"holdout", "checkpoint"} or len(shares) < 2 or not _are_shares(shares):
        raise InputError(
            "Give origins and horizon as shares from 0 to 1, and no holdout or checkpoint."
        )
    calibration_end(site, 0)
    jobs = []
    for share in shares[:-1]:
        split = _split({"": site}, share, share + horizon, "lengthen the horizon")
        part = site.until(split.ends[""])
        first, last = part.observations["time"].iloc[[0, -1]]
        holdout = (last - split.origins[""]) / (last - first)
        jobs.append(job_of(part, *choices, holdout=holdout, **options))
    return Validation(tuple(map(run, jobs)))


def splits_for(sites: Mapping[str, Site], origins: int | Sequence[float] | None) -> list[Split]:
    """The splits of a ranking: the folds of the records' kind, or else rolling origins."""
    strategy = strategy_of(*sites.values())
    if not strategy.fold:
        return successive_splits(sites, ORIGINS if origins is None else origins)
    if origins is not None:
        check_whole_number("origins", origins, 2)
    ends = calibration_ends(sites, 0)
    folds = strategy.folds(sites, int(origins) if isinstance(origins, Integral) else None)
    return [Split(ends, ends, hidden, name) for name, hidden in folds.items()]


def successive_splits(sites: Mapping[str, Site], origins: int | Sequence[float]) -> list[Split]:
    """Split records so that each forecast runs to the next origin, and the last to the end.

    The `origins` are shares of the period, or the number that are to be spread over its readings.
    """
    if isinstance(origins, Integral):
        check_whole_number("origins", origins, 1)
        shares = _spread_origins(sites, int(origins))
    else:
        shares = np.atleast_1d(np.array(origins, object)).tolist()
        if not (shares and _are_shares(shares) and all(a < b for a, b in pairwise(shares))):
            raise InputError(
                f"origins is {origins!r}; give their number, or rising shares of the period such "
                "as (0.4, 0.6, 0.8)."
            )
    return [_split(sites, *span, "leave it out") for span in pairwise([*shares, 1.0])]


def _split(sites: Mapping[str, Site], origin: float, end: float, remedy: str) -> Split:
    """The split at two shares of the period. Refuses one that leaves nothing to fit or score."""
    split = Split(_times_at(sites, origin), _times_at(sites, end))
    times = {label: site.observations["time"] for label, site in sites.items()}
    if not any(t.between(split.origins[k], split.ends[k], "right").any() for k, t in times.items()):
        raise InputError(f"No reading follows the origin {origin:g}; {remedy}.")
    return split


def _times_at(sites: Mapping[str, Site], share: float) -> dict[str, pd.Timestamp]:
    return calibration_ends(sites, max(round(1 - share, 12), 0))


def _spread_origins(sites: Mapping[str, Site], count: int) -> list[float]:
    """Up to `count` origins that divide the later readings evenly, whatever their gaps."""
    times = [site.observations["time"] for site in sites.values()]
    times = [pd.concat(times)] if form_an_experiment(sites.values()) else times
    cells = occupied_cells(np.concatenate([(t - t.min()) / (t.max() - t.min()) for t in times]))

    def can_be_fitted(share: float) -> bool:
        try:  # An origin before a treatment's first rounds is moved, and so equals one just before.
            return _times_at(sites, share) != _times_at(sites, share - 1e-6)
        except InputError:
            return False

    usual = max(round(_FIRST_ORIGIN * len(cells)) - 1, 0)
    first = bisect_left(cells, True, lo=usual, key=can_be_fitted)
    if (room := len(cells) - 1 - first) < min(count, 2):
        raise InputError(
            "Too few readings follow the first that a fit needs, so no forecasts can be compared; "
            "use a longer record."
        )
    count = min(count, room)
    return cells[first + np.arange(count) * room // count].tolist()


def _are_shares(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Real) and 0 < float(value) < 1 for value in values)
