"""A finished fit."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from html import escape
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from soilbayes import models
from soilbayes.answers.ensemble import Ensemble
from soilbayes.answers.learned import learned_response
from soilbayes.answers.periods import reaching
from soilbayes.answers.projection import Projection, summarise, warned
from soilbayes.bayes.axes import CENTRE, EFFLUX, SPREAD, labelled
from soilbayes.bayes.measurements import predict_measured
from soilbayes.bayes.prediction import BAND
from soilbayes.data.formats import Source
from soilbayes.data.period import Moment, Period
from soilbayes.data.read import read
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.diagnostics.arviz_adapter import container
from soilbayes.diagnostics.convergence import parameter_table
from soilbayes.diagnostics.residuals import Residuals
from soilbayes.diagnostics.scores import score
from soilbayes.diagnostics.skill import FAILED, Skill
from soilbayes.errors import Correlation, ErrorModel
from soilbayes.exceptions import (
    ConvergenceWarning,
    ForecastWarning,
    InputError,
    check_whole_number,
    labelled_elsewhere,
    unknown,
    warn_the_user,
)
from soilbayes.results import storage
from soilbayes.results.arviz_groups import predictive_groups, stored_groups
from soilbayes.results.contents import FitContents
from soilbayes.runtime.devices import named_device

ENSEMBLES = ("total", "parameter", "one-step")
_BANDS = ["time", "observed", "mean", "lower", "upper", "period"]
_POINTWISE = ["mean", "lower", "upper", "crps", "pit", "log_kernel", "log_density"]

_SHOWN = ["mean", "sd", "2.5%", "97.5%", "r_hat", "ess_bulk", "unit"]

_Method = TypeVar("_Method", bound=Callable[..., pd.DataFrame])


def _by_record(method: _Method) -> _Method:
    """Let a method of one record serve several, with their tables under the index ``record``."""

    @wraps(method)
    def of_any(fit: "Fit", *arguments: Any, **keywords: Any) -> pd.DataFrame:
        tables = {label: method(share, *arguments, **keywords) for label, share in fit.fits.items()}
        if len(tables) == 1:
            return tables.popitem()[1]
        return pd.concat(tables, names=["record"]).fillna({"warning": "", "reason": ""})

    return cast(_Method, of_any)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitContents):
    """Posterior draws, the data and settings behind them, and the verdict on them.

    A fit of several records gives each table by record. ``fit["name"]`` is one record's share.

    Attributes:
        records: Each record's site, settings, predictions and residuals, by name.
        verdict: The checks, and what to do about each.
        draws: The posterior, by chain and draw, and by ``record`` or ``stream`` where a parameter
            differs between them. A pooled one also has ``name_centre`` and ``name_spread``.
        prior_draws: Draws from the priors, likewise.
        sample_stats: What the sampler noted at each draw.
        learned: A hybrid's weights, and how its training went.
        scoring_draws: The posterior before the last third, if the fit went on to learn from that.
        scoring_learned: A hybrid's weights at that point.
        soil_model: The soil model, unless the fit was loaded without it.
        given_errors: The error model, likewise.
        device: Where its ensembles run.
        cores: How many cores they may use. By default, all.
        posed: The `problem`, unless the fit was loaded from a file.
        longer: What `extend` calls, unless the fit was loaded from a file.
    """

    @property
    def converged(self) -> bool:
        """Whether every check of the sampler passed."""
        return self.verdict.converged

    @cached_property
    def skill(self) -> Skill:
        """Whether the model describes the record: print it, or ask whether it ``failed``."""
        return Skill.of(self.prediction)

    @property
    def title(self) -> str:
        """The model, the errors and the site, and whether the forecast failed."""
        sites = [record.site for record in self.records.values()]
        where = sites[0].name if len(sites) == 1 else f"{len(sites)} records"
        where += " (simulated data)" * any(site.simulated for site in sites)
        where += f" ({FAILED})" * any(skill.failed for skill in self.verdict.skills.values())
        return f"{self.settings.model} with {self.settings.errors} errors on {where}"

    def extend(self, draws: int) -> "Fit":
        """The fit with so many more draws of each chain, as if it had never stopped."""
        check_whole_number("draws", draws, 1)
        total = self.draws.sizes["draw"] + draws
        if self.longer is None:
            raise InputError(
                "A fit that was loaded, or is part of a joint fit, holds no chains; repeat the "
                f"call that made it, with its checkpoint and with min_draws={total} (--min-draws)."
            )
        return self.longer(total)

    def summary(self) -> pd.DataFrame:
        """Each estimated parameter's moments, equal-tailed 95 % interval, diagnostics and unit.

        A pooled parameter has its centre under its own name, its spread as ``name_spread``, and
        each record's value as ``name[record]``.
        """
        self.warn_of_failures()
        return self._table.copy()

    @_by_record
    def predict(
        self, level: float = BAND, *, positive: bool = False, stream: str = EFFLUX
    ) -> pd.DataFrame:
        """The prediction at each observation, in µmol CO2 m-2 s-1.

        ``lower`` and ``upper`` bound the total band, of parameters and errors together;
        ``parameter_lower`` and ``parameter_upper`` that of the parameters alone. Both are
        equal-tailed with probability `level`, and free-running: no observation corrects them.
        All rows come from the posterior of the ``calibration`` rows alone, so the ``validation``
        rows are a true forecast. With `positive`, the total ensemble keeps only its members above
        zero, as in the paper. A further `stream` has only the 95 % bands.
        """
        self.warn_of_failures()
        if stream not in self.record.predictions:
            raise unknown("stream", stream, self.record.predictions)
        if stream != EFFLUX and (positive or level != BAND):
            raise InputError(f"A fit keeps only the 95 % bands of {stream}; use those.")
        rows = (
            self._forecast(level, positive=positive)
            if stream == EFFLUX
            else self.record.predictions[stream]
        )
        return rows[[*_BANDS, "parameter_lower", "parameter_upper"]].copy()

    @_by_record
    def pointwise(self, ensemble: str = "total", *, positive: bool = False) -> pd.DataFrame:
        """Each observation's 95 % band, CRPS, PIT and log densities. See `scores`."""
        self.warn_if_unconverged()
        if ensemble not in ENSEMBLES:
            raise unknown("ensemble", ensemble, ENSEMBLES)
        rows = self._forecast(BAND, ensemble == "one-step", positive and ensemble != "parameter")
        prefix = "parameter_" * (ensemble == "parameter")
        columns = {name: rows[prefix + name] for name in _POINTWISE}
        return rows[["time", "period", "observed"]].assign(**columns)

    @_by_record
    def scores(self, ensemble: str = "total", *, positive: bool = False) -> pd.DataFrame:
        """NSME, RMSE, bias, coverage, sharpness, CRPS, log score and PIT distance, by period.

        Args:
            ensemble: ``"total"`` runs freely, with parameters and errors; ``"parameter"`` has no
                errors. ``"one-step"`` has seen every earlier observation, so it is no forecast.
            positive: Keep only members above zero, as Elshall et al. (2019) do. A negative
                observation then makes the log score minus infinity.
        """
        label = ", one step ahead" * (ensemble == "one-step") + ", positive only" * positive
        periods = self.pointwise(ensemble, positive=positive).groupby("period")
        scores = {f"{name}{label}": score(rows) for name, rows in periods}
        return pd.DataFrame.from_dict(scores, orient="index")

    def residuals(self) -> Residuals:
        """The standardised residuals, which assumptions they fail, and what to try next."""
        self.warn_if_unconverged()
        interval = self.fitted_site.observation_interval * (self.site.step / HOUR)
        return Residuals(self.best_residuals.copy(), self.errors, self.best, interval)

    def gap_filled(self, start: Moment = None, end: Moment = None) -> Projection:
        """The efflux at every step: as measured, and in the gaps as the model and its errors allow.

        Errors in a gap are drawn given the readings on both sides, the held-out ones included.
        It spans the logger's period, and any other that `start` and `end` name for its budgets.
        """
        self.warn_of_failures()
        return replace(self._reaching(start, end).filled, period=Period(start, end))

    @_by_record
    def budget(
        self, by: str = "year", level: float = BAND, *, start: Moment = None, end: Moment = None
    ) -> pd.DataFrame:
        """The carbon respired in each period, in g C m-2, with its interval.

        `by` is ``"year"``, ``"water year"``, ``"season"``, ``"month"``, ``"day"`` or ``"total"``.
        `start` and `end` are dates, or a month and a day such as ``"05-01"`` for a growing season.
        `Projection.budget` explains the table.
        """
        self.warn_of_failures()
        return self._reaching(start, end).filled.budget(by, level, start=start, end=end)

    def scenario(
        self, warming: float = 0.0, rain: float = 1.0, *, start: Moment = None, end: Moment = None
    ) -> Projection:
        """The gap-filled record in another climate, from the same initial pools.

        Its budget shows the baseline, the scenario and the change together.

        Args:
            warming: Added to the soil temperature, in °C. It does not dry the soil.
            rain: A factor on the rain, and on the moisture above the record's driest.
            start: The first day of its budgets, as for `budget`.
            end: Their last day.
        """
        self.warn_of_failures()
        scenario = self._reaching(start, end).scenario(warming, rain)
        return replace(scenario, period=Period(start, end))

    def project(self, drivers: Site | Source) -> Projection:
        """The efflux under new drivers: a site, or a file or table that needs no efflux.

        If they begin after the record, the pools carry on from its end. If not, they start afresh.
        """
        self.warn_of_failures()
        return self._ensemble.project(
            drivers if isinstance(drivers, Site) else read(drivers=drivers)
        )

    @_by_record
    def pulse_share(self, by: str = "total", days: float = 14, level: float = BAND) -> pd.DataFrame:
        """The share of the efflux that is due to rain pulses.

        It is ``1 - efflux without them / efflux``, where every peak of the moisture is cut down
        to the level that lasted `days`.
        """
        self.warn_of_failures()
        return self._ensemble.pulse_share(by, days, level)

    @_by_record
    def apparent_q10(self, level: float = BAND) -> pd.DataFrame:
        """``exp(10 b)``, with b the slope of the log efflux on the temperature at the readings.

        It mixes in whatever varies with temperature. So the table also gives the Q10 that the
        model shows ``under warming``: the total efflux's factor for 1 °C more, to the tenth power.
        """
        self.warn_of_failures()
        return self._ensemble.q10(level)

    @_by_record
    def learned_response(
        self, driver: str | None = None, output: str | None = None, level: float = BAND
    ) -> pd.DataFrame:
        """For a hybrid: a rate along one driver, with the others at their medians.

        By default the `driver` is the moisture, or the temperature if the record has no moisture.
        The rate is that of a flux which the network's `output` acts on, to CO2 if there is one.
        ``textbook`` is the same rate in the best fit without a network.
        """
        self.warn_of_failures()
        parts = {name.partition("textbook.")[2]: value for name, value in self.learned.items()}
        textbook = {name: float(parts[name]) for name in self.settings.priors if name in parts}
        calibration = self.predictor(self.fitted_site)
        table = learned_response(calibration, textbook, output, driver, level)
        return warned(table, FAILED * self.skill.failed)

    def measurements(self, level: float = BAND) -> pd.DataFrame:
        """The site's occasional measurements, beside the model's mean and interval for each."""
        self.warn_of_failures()
        if self.site.measurements is None:
            raise InputError("The site has no measurements; add them with site.with_measurements.")
        site, predictor = self.site, self.predictor(self.site)
        members = predictor.gather(
            lambda likelihood, values, _: predict_measured(
                site, self.model, likelihood.run(values), values
            ),
            predictor.members,
        )
        used = self.site.measurements.index.isin(self.fitted_site.measurements.index)  # type: ignore[union-attr]
        table = self.site.measurements.join(summarise(members, level).drop(columns="sd"))
        return table.assign(period=np.where(used, "calibration", "validation"))

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        """The fit as ArviZ holds one: ``InferenceData`` in 0.23, ``DataTree`` from 1.0.

        Beside the draws it has the fitted readings, their drivers as ``constant_data``, and
        readings simulated from the posterior and from the priors. Those last need the model, so a
        fit of your own model that was loaded without it has none.

        Args:
            log_likelihood: Add what ``az.loo`` needs: at each draw, the log density of each
                fitted reading given the others. It takes a solve per draw, and 8 bytes per term.
                It is refused where ``az.loo`` would be wrong, as for the default errors.
        """
        self.warn_if_unconverged()
        groups = stored_groups(self)
        for label, record in self.records.items():  # ArviZ cannot plot a trenched collar's NaN.
            for name in record.settings.fixed.keys() & self.draws.keys():
                for draws in (groups[group][name] for group in ("posterior", "prior")):
                    if "record" in draws.dims:
                        draws.loc[{"record": label}] = record.settings.fixed[name]
        if log_likelihood or self.has_code:
            groups |= predictive_groups(self, log_likelihood)
        return container(groups)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as netCDF, which `soilbayes.load` and ``arviz.from_netcdf`` both open."""
        storage.write(self, path)

    def __repr__(self) -> str:
        parameters, scores = self._shown()
        tables = (
            parameters.to_string(float_format="{:.4g}".format),
            scores.to_string(float_format="{:.3f}".format),
        )
        return "\n\n".join([f"{self.title}\n{self.verdict!r}", *tables])

    def _repr_html_(self) -> str:
        parameters, scores = self._shown()
        return (
            f"<h4>{escape(self.title)}</h4>{self.verdict._repr_html_()}"
            + parameters.to_html(float_format="{:.4g}".format)
            + scores.to_html(float_format="{:.3f}".format)
        )

    def _shown(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        with labelled_elsewhere():
            return self._table[_SHOWN].round({"ess_bulk": 0}), self.scores()

    @cached_property
    def described(self) -> dict[str, dict[str, str]]:
        """The unit, the meaning and the prior of each row of `summary`, as text."""
        declared = {k: v for r in self.records.values() for k, v in r.settings.priors.items()}
        found = {}
        for name in map(str, self.draws):
            pooled = name.removesuffix(CENTRE).removesuffix(SPREAD)
            about = declared.get(name, {"unit": "-", "meaning": "", "prior": "derived"})
            if name not in declared and name == pooled + CENTRE:
                about = declared[pooled] | {
                    "prior": declared[pooled]["prior"].removesuffix(", pooled")
                }
            elif name not in declared and name == pooled + SPREAD:
                about = about | {"meaning": f"sd of {pooled} between records", "prior": "LogNormal"}
            found[name] = about
        return {label: found[name] for label, (name, _) in labelled(self.draws).items()}

    @cached_property
    def _table(self) -> pd.DataFrame:
        table = parameter_table({str(k): draws.to_numpy() for k, draws in self.posterior.items()})
        return table.assign(unit=[self.described[label]["unit"] for label in table.index])

    def _forecast(
        self, level: float, one_step: bool = False, positive: bool = False
    ) -> pd.DataFrame:
        if not 0 < level < 1:
            raise InputError(f"level is {level!r}; give a probability such as 0.9.")
        one_step = one_step and self.errors.correlation != Correlation()  # Else it tells nothing.
        if level == BAND and not one_step and not positive:
            return self.prediction
        return self.forecaster().forecast(self.split, level, one_step, positive)

    @cached_property
    def _ensemble(self) -> Ensemble:
        grid = pd.DatetimeIndex(self.site.known_drivers.index)
        learnt = self.fitted_site.observations["time"].max()
        return Ensemble(
            self.predictor(self.site), self.title, self.converged, self.skill, learnt, grid
        )

    def _reaching(self, start: Moment, end: Moment) -> Ensemble:
        """The ensemble, on a longer grid if a named period needs one."""
        grid = reaching(self._ensemble.grid, start, end)
        longer = len(grid) > len(self._ensemble.grid)
        return replace(self._ensemble, grid=grid) if longer else self._ensemble

    def warn_if_unconverged(self) -> None:
        """Give a `ConvergenceWarning`, as all that takes numbers from the fit must."""
        if not self.converged:
            warn_the_user(self.verdict.headline, ConvergenceWarning)

    def warn_of_failures(self) -> None:
        """Give a `ConvergenceWarning` or a `ForecastWarning`, for an answer from the model."""
        self.warn_if_unconverged()
        for label, skill in self.verdict.skills.items():
            if self.converged and skill.failed:
                warn_the_user(f"{f'At {label}: ' * bool(label)}{skill}.", ForecastWarning)


def load(
    path: str | os.PathLike[str],
    model: models.Model | None = None,
    device: str = "cpu",
    cores: int | None = None,
    *,
    errors: ErrorModel | None = None,
) -> Fit:
    """Open a saved fit, of one record or several. Nothing in the file is run.

    Args:
        path: A file that `Fit.save` wrote.
        model: The soil model, if it was your own and you want to solve it again. Any other
            than the fit's is refused.
        device: Where its budgets and scenarios are to run.
        cores: How many cores they may use. By default, all.
        errors: The error model, if it was your own; likewise.
    """
    given: Any = {"soil_model": model, "given_errors": errors, "cores": cores}
    return Fit(**storage.read(path), **given, device=named_device(device))
