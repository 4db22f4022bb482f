"""A response function, with its uncertainty."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy
from jaxtyping import ArrayLike, Float

from soilbayes.answers.projection import summarise
from soilbayes.diagnostics.convergence import Diagnostics
from soilbayes.exceptions import ConvergenceWarning, InputError
from soilbayes.information.responses import smoother
from soilbayes.information.responses.convolution import (
    PPM_PER_GTC,
    PREINDUSTRIAL,
    as_readings,
    as_sources,
    kernel,
)

_DEPARTURES = 32


@dataclass(frozen=True, eq=False, repr=False)
class Response:
    """R in ``C(t) = C0 + k ∫ R(lag) S(t - lag) dlag``: the share of a pulse that remains.

    ``Response(values)`` is the atmosphere's, from its values after 0, 1, 2, ... years or a Series
    by lag. S is then in GtC a year, and C in ppm. Past its last lag, R keeps its last value.

    Attributes:
        members: Draws of R, or one row if it is known.
        baseline: C0, the level without a source, for all members or for each.
        conversion: k, the rise of C for a unit of the source; by default in ppm per GtC.
        step: The time from one lag to the next.
        unit: The unit of `step`.
        scales: For an uncertain column of the source, each member's factor on it.
        title: The heading of its tables and figures.
        converged: Whether the sampler behind it converged.
        diagnostics: The convergence diagnostics, if it came from `calibrate_response`.
    """

    members: Float[np.ndarray, "member lag"]
    baseline: Float[ArrayLike, " #member"] = PREINDUSTRIAL
    conversion: float = PPM_PER_GTC
    step: float = 1.0
    unit: str = "years"
    scales: Mapping[str, Float[np.ndarray, " member"]] = field(default_factory=dict)
    title: str = "Response"
    converged: bool = True
    diagnostics: Diagnostics | None = None

    def __post_init__(self) -> None:
        given: Any = self.members
        if isinstance(given, pd.Series) and len(given) and given.sort_index().index[0] == 0:
            given = given.sort_index()
            lags = np.arange(0, given.index[-1] + self.step / 2, self.step)
            given = np.interp(lags, given.index, given)
        try:
            members = np.atleast_2d(np.asarray(given, float))
        except (TypeError, ValueError):
            raise InputError(
                f"A response is made of numbers, not of a {type(given).__name__}; for a fit's, "
                "use pulse_response(fit)."
            ) from None
        shaped = members.ndim == 2 and not isinstance(given, pd.Series | pd.DataFrame)
        shares = shaped and members.any() and np.isfinite(members).all() and members[:, 0].max() < 2
        if not shares:
            raise InputError(
                "A response is the share, not the percentage, that remains at each lag; give a "
                "list of them, or a Series by lag that begins at 0."
            )
        object.__setattr__(self, "members", members)

    @property
    def lags(self) -> pd.Index:
        """The times since the pulse at which R is given, in `unit`."""
        return pd.Index(self.step * np.arange(self.members.shape[1]), name=self.unit)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Return R by lag: its mean, its sd, and its interval of probability `level`."""
        self._warn()
        return _summary(self.members, level).set_axis(self.lags)

    def forward(self, source: Any, level: float = 0.95) -> pd.DataFrame:
        """Convolve a source with R, and return the mean, sd and interval of C at each mid-step.

        Args:
            source: S by time: a Series, or a table whose columns add up.
            level: The interval's probability.
        """
        self._warn()
        table = as_sources(source, self.step)
        weights = kernel(self.members, len(table)) * self.conversion * self.step
        total = sum(np.outer(self.scales.get(name, 1.0), flux) for name, flux in table.items())
        rise = scipy.signal.fftconvolve(weights, total, axes=1)[:, : len(table)]
        return _summary(np.reshape(self.baseline, (-1, 1)) + rise, level).set_axis(table.index)

    def deconvolve(
        self,
        observed: Any,
        sd: Any,
        *,
        start: float | None = None,
        wander: float | None = None,
        first_sd: float = 1.0,
        baseline_sd: float = 0.0,
    ) -> pd.DataFrame:
        """Estimate the source S from values of C by Kalman smoother, with S a random walk.

        It uses the mean response. ``filtered`` has seen the values up to its time, and
        ``smoothed`` all. Each has its sd, which holds the uncertainty of R too.
        ``attrs["wander"]`` is the sd of the walk's step.

        Args:
            observed: C by time. Any time may be missing.
            sd: The sd of their independent errors: one number, or one for each.
            start: When the source began, with C at its baseline. By default, the first time.
            wander: The sd of the source's change in a step. By default, the likeliest.
            first_sd: The sd of the source at the start, around zero.
            baseline_sd: The sd of C0.
        """
        self._warn()
        values, errors = as_readings(observed, sd)
        start = values.index[0] if start is None else start
        exact = ((values.index - start) / self.step).to_numpy()
        steps = np.rint(exact).astype(int)
        on_steps = steps[0] >= 0 and np.allclose(exact, steps)
        if not (on_steps and 2 <= steps[-1] < smoother.MOST_STEPS):
            raise InputError(
                f"The observations must lie on steps of {self.step:g} from the start, and span 3 "
                f"to {smoother.MOST_STEPS:,} of them; choose the start and the period so."
            )
        if not all(0 <= size < np.inf for size in (wander or 0, first_sd, baseline_sd)):
            raise InputError("wander, first_sd and baseline_sd are sds; give zero or more.")
        excess = np.full(steps[-1] + 1, np.nan)
        excess[steps] = values - np.mean(self.baseline)
        excess_sd = np.ones(len(excess))
        excess_sd[steps] = errors
        weights = kernel(self.members.mean(axis=0), len(excess)) * self.conversion * self.step
        scale = errors[0] + baseline_sd + first_sd * abs(weights[0])
        if steps[0] == 0 and abs(excess[0]) > 5 * scale:
            raise InputError(
                f"The first value lies {excess[0]:.3g} from the baseline, so the source began "
                "earlier; give that time as start=, or a larger baseline_sd."
            )
        sds = {"first_sd": first_sd, "baseline_sd": baseline_sd}
        table, wander = smoother.deconvolve(
            weights, excess, excess_sd, wander=wander, departures=self._departures, **sds
        )
        table.attrs["wander"] = wander
        return table.set_axis(pd.Index(start + self.step * np.arange(len(table)), name="time"))

    def __repr__(self) -> str:
        picks = np.unique(np.linspace(0, len(self.lags) - 1, 7).astype(int))
        table = _summary(self.members[:, picks], 0.95).set_axis(self.lags[picks])
        return f"{self._heading}\n{table.to_string(float_format='{:.3f}'.format)}"

    def _departures(self, source: np.ndarray) -> Float[np.ndarray, "member step"]:
        """Return how far some members' C lies from the mean response's C, given a source."""
        if len(self.members) == 1:
            return np.zeros((0, len(source)))
        picks = np.unique(np.linspace(0, len(self.members) - 1, _DEPARTURES).astype(int))
        deviations = self.members[picks] - self.members.mean(axis=0)
        weights = kernel(deviations, len(source)) * self.conversion * self.step
        baselines = np.broadcast_to(self.baseline, len(self.members))
        offsets = baselines[picks, None] - baselines.mean()
        return offsets + scipy.signal.fftconvolve(weights, source[None], axes=1)[:, : len(source)]

    @property
    def _heading(self) -> str:
        checks = f" ({self.diagnostics})" if self.diagnostics else ""
        return "NOT CONVERGED: " * (not self.converged) + self.title + checks

    def _warn(self) -> None:
        if not self.converged:
            warnings.warn(self._heading, ConvergenceWarning, stacklevel=3)


def _summary(members: Float[np.ndarray, "member value"], level: float) -> pd.DataFrame:
    return summarise(np.repeat(members, 2, 0) if len(members) == 1 else members, level)
