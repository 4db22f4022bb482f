"""A finished fit."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from soilbayes import models
from soilbayes.answers.ensemble import Ensemble
from soilbayes.answers.learned import learned_response
from soilbayes.answers.periods import reaching
from soilbayes.answers.projection import Projection, summarise, warned
from soilbayes.bayes.leave_one_out import leave_one_out_terms
from soilbayes.bayes.measurements import predict_measured
from soilbayes.bayes.prediction import BAND, Predictor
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
from soilbayes.diagnostics.verdict import Verdict
from soilbayes.errors import error_model
from soilbayes.exceptions import (
    ConvergenceWarning,
    ForecastWarning,
    InputError,
    check_whole_number,
    unknown,
)
from soilbayes.results import storage
from soilbayes.results.rebuilding import check_catalogue_model, predictor_for, rebuilt_model
from soilbayes.results.settings import Settings
from soilbayes.runtime.devices import CPU, Device, named_device

ENSEMBLES = ("total", "parameter", "one-step")
_BANDS = ["time", "observed", "mean", "lower", "upper", "period"]
_POINTWISE = ["mean", "lower", "upper", "crps", "pit", "log_kernel", "log_density"]

_Longer = TypeVar("_Longer")


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Posterior draws, the data and settings behind them, and the verdict on them.

    Attributes:
        site: The whole record, the held-out part included.
        settings: What was asked for, and how it ran.
        verdict: The checks, and what to do about each.
        posterior: The draws, by chain and draw.
        prior: Draws from the priors.
        sample_stats: What the sampler noted at each draw.
        prediction: The free-running ensembles, summed up; read it through `predict` or `pointwise`.
        best_residuals: The table behind `residuals`.
        learned: A hybrid's weights, and how its training went.
        soil_model: The model, unless the fit was loaded from a file.
        device: Where its ensembles run.
        cores: How many cores they may use. By default, all.
        longer: What `extend` calls, unless the fit was loaded from a file.
    """

    site: Site
    settings: Settings
    verdict: Verdict
    posterior: xr.Dataset
    prior: xr.Dataset
    sample_stats: xr.Dataset
    prediction: pd.DataFrame
    best_residuals: pd.DataFrame
    learned: Mapping[str, np.ndarray] = field(default_factory=dict)
    soil_model: models.Model | None = None
    device: Device = CPU
    cores: int | None = None
    longer: Callable[[int], "Fit"] | None = None

    def __post_init__(self) -> None:
        if self.cores is not None:
            check_whole_number("cores", self.cores, 1)
        check_catalogue_model(self.settings, self.soil_model)
        vars(self)["verdict"] = replace(self.verdict, skills={"": self.skill})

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
        label = " (simulated data)" * self.site.simulated + f" ({FAILED})" * self.skill.failed
        return (
            f"{self.settings.model} with {self.settings.errors} errors on {self.site.name}{label}"
        )

    def extend(self, draws: int) -> "Fit":
        """The fit with so many more draws of each chain, as if it had never stopped."""
        return extended(self.longer, self.posterior, draws)

    def summary(self) -> pd.DataFrame:
        """Each estimated parameter's moments, equal-tailed 95 % interval, diagnostics and unit."""
        self.warn_of_failures()
        return self._table.copy()

    def predict(self, level: float = BAND, *, positive: bool = False) -> pd.DataFrame:
        """The prediction at each observation, in µmol CO2 m-2 s-1.

        ``lower`` and ``upper`` bound the total band, of parameters and errors together;
        ``parameter_lower`` and ``parameter_upper`` that of the parameters alone. Both are
        equal-tailed with probability `level`, and free-running: no observation corrects them.
        With `positive`, the total ensemble keeps only its members above zero, as in the paper.
        """
        self.warn_of_failures()
        rows = self._forecast(level, positive=positive)
        return rows[[*_BANDS, "parameter_lower", "parameter_upper"]].copy()

    def pointwise(self, ensemble: str = "total", *, positive: bool = False) -> pd.DataFrame:
        """Each observation's 95 % band, CRPS, PIT and log densities. See `scores`."""
        self.warn_if_unconverged()
        return self._pointwise(ensemble, positive)

    def scores(self, ensemble: str = "total", *, positive: bool = False) -> pd.DataFrame:
        """NSME, RMSE, bias, coverage, sharpness, CRPS, log score and PIT distance, by period.

        Args:
            ensemble: ``"total"`` runs freely, with parameters and errors; ``"parameter"`` has no
                errors. ``"one-step"`` has seen every earlier observation, so it is no forecast.
            positive: Keep only members above zero, as Elshall et al. (2019) do. A negative
                observation then makes the log score minus infinity.
        """
        self.warn_if_unconverged()
        return self._scores(ensemble, positive)

    def residuals(self) -> Residuals:
        """The standardised residuals, which assumptions they fail, and what to try next."""
        self.warn_if_unconverged()
        errors = error_model(self.settings.errors)
        law = errors.shape.standard(self.best)
        calibration = self.site.until(self.split)
        interval = calibration.observation_interval * (calibration.step / HOUR)
        return Residuals(self.best_residuals.copy(), errors, law, interval)

    def gap_filled(self, start: Moment = None, end: Moment = None) -> Projection:
        """The efflux at every step: as measured, and in the gaps as the model and its errors allow.

        Errors in a gap are drawn given the readings on both sides, the held-out ones included.
        It spans the logger's period, and any other that `start` and `end` name for its budgets.
        """
        self.warn_of_failures()
        return replace(self._reaching(start, end).filled, period=Period(start, end))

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

    def pulse_share(self, by: str = "total", days: float = 14, level: float = BAND) -> pd.DataFrame:
        """The share of the efflux that is due to rain pulses.

        It is ``1 - efflux without them / efflux``, where every peak of the moisture is cut down
        to the level that lasted `days`.
        """
        self.warn_of_failures()
        return self._ensemble.pulse_share(by, days, level)

    def apparent_q10(self, level: float = BAND) -> pd.DataFrame:
        """``exp(10 b)``, with b the slope of the log efflux on the temperature at the readings.

        It mixes in whatever varies with temperature. So the table also gives the Q10 that the
        model shows ``under warming``: the total efflux's factor for 1 °C more, to the tenth power.
        """
        self.warn_of_failures()
        return self._ensemble.q10(level)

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
        calibration = self.predictor(self.site.until(self.split))
        table = learned_response(calibration, textbook, output, driver, level)
        return warned(table, FAILED * self.skill.failed)

    def measurements(self, level: float = BAND) -> pd.DataFrame:
        """The site's occasional measurements, beside the model's mean and interval for each."""
        self.warn_of_failures()
        if self.site.measurements is None:
            raise InputError("The site has no measurements; add them with site.with_measurements.")
        predictor = self.predictor(self.site)
        one = predictor.likelihood
        members = predictor.gather(
            lambda values, _: predict_measured(self.site, one.model, one.run(values), values),
            predictor.members,
        )
        used = self.site.measurements.index.isin(self.site.until(self.split).measurements.index)  # type: ignore[union-attr]
        table = self.site.measurements.join(summarise(members, level).drop(columns="sd"))
        return table.assign(period=np.where(used, "calibration", "validation"))

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        """The fit as ArviZ holds one: ``InferenceData`` in 0.23, ``DataTree`` from 1.0.

        Args:
            log_likelihood: Add what ``az.loo`` needs: at each draw, the log density of each
                calibration observation given the others. It takes a solve per draw, and 8 bytes
                per term. It is refused where ``az.loo`` would be wrong, as for the default errors.
        """
        self.warn_if_unconverged()
        groups = storage.arviz_groups(self)
        if log_likelihood:
            terms = leave_one_out_terms(self.predictor(self.site.until(self.split)))
            terms = terms.reshape(*self.sample_stats["lp"].shape, -1)
            groups["log_likelihood"] = xr.Dataset(
                {"efflux": (("chain", "draw", "time"), terms)},
                coords={**self.posterior.coords, **groups["observed_data"].coords},
            )
        return container(groups)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as netCDF, which `soilbayes.load` and ``arviz.from_netcdf`` both open."""
        storage.write(self, path)

    def __repr__(self) -> str:
        table = self._shown.to_string(float_format="{:.4g}".format)
        scores = self._scores().to_string(float_format="{:.3f}".format)
        return f"{self.title}\n{self.verdict!r}\n\n{table}\n\n{scores}"

    def _repr_html_(self) -> str:
        return (
            f"<h4>{escape(self.title)}</h4>{self.verdict._repr_html_()}"
            + self._shown.to_html(float_format="{:.4g}".format)
            + self._scores().to_html(float_format="{:.3f}".format)
        )

    @cached_property
    def _table(self) -> pd.DataFrame:
        table = parameter_table(
            {str(name): draws.to_numpy() for name, draws in self.posterior.items()}
        )
        units = {name: prior["unit"] for name, prior in self.settings.priors.items()}
        return table.assign(unit=[units.get(name, "-") for name in table.index])

    @property
    def _shown(self) -> pd.DataFrame:
        columns = ["mean", "sd", "2.5%", "97.5%", "r_hat", "ess_bulk", "unit"]
        return self._table[columns].round({"ess_bulk": 0})

    def _scores(self, ensemble: str = "total", positive: bool = False) -> pd.DataFrame:
        label = ", one step ahead" * (ensemble == "one-step") + ", positive only" * positive
        periods = self._pointwise(ensemble, positive).groupby("period")
        scores = {f"{name}{label}": score(rows) for name, rows in periods}
        return pd.DataFrame.from_dict(scores, orient="index")

    def _pointwise(self, ensemble: str, positive: bool) -> pd.DataFrame:
        if ensemble not in ENSEMBLES:
            raise unknown("ensemble", ensemble, ENSEMBLES)
        rows = self._forecast(BAND, ensemble == "one-step", positive and ensemble != "parameter")
        prefix = "parameter_" * (ensemble == "parameter")
        own = {name: rows[prefix + name] for name in _POINTWISE}
        return rows[["time", "period", "observed"]].assign(**own)

    def _forecast(
        self, level: float, one_step: bool = False, positive: bool = False
    ) -> pd.DataFrame:
        if not 0 < level < 1:
            raise InputError(f"level is {level!r}; give a probability such as 0.9.")
        one_step &= bool(
            error_model(self.settings.errors).correlation
        )  # Else the past tells nothing.
        if level == BAND and not one_step and not positive:
            return self.prediction
        return self.predictor(self.site).forecast(self.split, level, one_step, positive)

    @cached_property
    def _ensemble(self) -> Ensemble:
        grid = pd.DatetimeIndex(self.site.known_drivers.index)
        predictor = self.predictor(self.site)
        return Ensemble(predictor, self.title, self.converged, self.skill, self.split, grid)

    def _reaching(self, start: Moment, end: Moment) -> Ensemble:
        """The ensemble, on a longer grid if a named period needs one."""
        grid = reaching(self._ensemble.grid, start, end)
        longer = len(grid) > len(self._ensemble.grid)
        return replace(self._ensemble, grid=grid) if longer else self._ensemble

    @property
    def split(self) -> pd.Timestamp:
        """The end of the calibration period."""
        return pd.Timestamp(self.settings.split)

    def predictor(self, site: Site) -> Predictor:
        """What runs the draws over a site."""
        return predictor_for(self, self._model, site)

    @cached_property
    def _model(self) -> models.Model:
        return rebuilt_model(self)

    @property
    def best(self) -> dict[str, float]:
        """Every parameter, at the draw of highest density."""
        best = self.sample_stats["lp"].argmax(...)
        drawn = {name: float(self.posterior[name][best]) for name in self.settings.priors}
        return {**self.settings.fixed, **drawn}

    def warn_if_unconverged(self) -> None:
        """Give a `ConvergenceWarning`, as all that takes numbers from the fit must."""
        if not self.converged:
            warnings.warn(self.verdict.headline, ConvergenceWarning, stacklevel=3)

    def warn_of_failures(self) -> None:
        """Give a `ConvergenceWarning` or a `ForecastWarning`, for an answer from the model."""
        if not self.converged:
            warnings.warn(self.verdict.headline, ConvergenceWarning, stacklevel=3)
        elif self.skill.failed:
            warnings.warn(f"{self.skill}.", ForecastWarning, stacklevel=3)


def extended(longer: Callable[[int], _Longer] | None, posterior: xr.Dataset, draws: int) -> _Longer:
    """What `longer` gives for so many more `draws` than the `posterior` has."""
    check_whole_number("draws", draws, 1)
    total = posterior.sizes["draw"] + draws
    if longer is None:
        raise InputError(
            "A fit that was loaded, or is part of a joint fit, holds no chains; repeat the call "
            f"that made it, with its checkpoint and with min_draws={total} (--min-draws)."
        )
    return longer(total)


def load(
    path: str | os.PathLike[str],
    model: models.Model | None = None,
    device: str = "cpu",
    cores: int | None = None,
) -> Fit:
    """Open a saved fit. Nothing in the file is run.

    Args:
        path: A file that `Fit.save` wrote.
        model: The soil model, if it was your own and you want to solve it again. Any other
            than the fit's is refused.
        device: Where its budgets and scenarios are to run.
        cores: How many cores they may use. By default, all.
    """
    return Fit(**storage.read(path), soil_model=model, device=named_device(device), cores=cores)
