"""Run a fit's draws over any drivers, and ask what a paper would."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.grid import HOUR
from soilbayes.data.scenarios import changed_climate, without_pulses
from soilbayes.data.site import Site
from soilbayes.errors.level import level_factors
from soilbayes.exceptions import InputError
from soilbayes.inference.answers.filling import ErrorProcess, Members
from soilbayes.inference.answers.projection import Projection, summarise
from soilbayes.inference.likelihood import Values
from soilbayes.inference.prediction import Predictor
from soilbayes.samplers.target import batches

_MOST_MEMBERS, _FEWEST_MEMBERS, _MOST_VALUES = 400, 100, 20_000_000
_AT_ONCE = 25


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Some hundreds of a fit's draws. The methods of `Fit` explain the answers."""

    predictor: Predictor
    title: str
    converged: bool

    def filled(self) -> Projection:
        """The record, with its gaps filled."""
        efflux, at_readings, _ = self._own
        steps, readings = self._covered
        counts = np.bincount(steps, minlength=efflux.shape[1])
        members, rng = np.empty_like(efflux), np.random.default_rng(self.predictor.seed)
        for rows in map(np.unique, batches(len(efflux), _AT_ONCE)):
            misses = (self.predictor.likelihood.observed - at_readings[rows])[:, readings]
            known = np.array([np.bincount(steps, miss, len(counts)) for miss in misses])
            known = known / np.maximum(counts, 1) / (size := self._size(efflux[rows]))
            errors = self._errors.between(known, counts > 0, self._site.step / HOUR, rng)
            members[rows] = efflux[rows] + size * errors
        return Projection(
            f"{self.title}, gap-filled", self.converged, self._site, members, counts > 0
        )

    def scenario(self, warming: float, rain: float) -> Projection:
        """The record's period in a changed climate, beside the same members in its own."""
        changed = changed_climate(self._site, warming, rain, self._wettest)
        reference = self._with_errors(self._site, self._own[0], "as it was")
        label = (
            f"{warming:+g} °C and {rain:g} x the rain" + ", but the same GPP" * self._follows_gpp
        )
        return replace(self._with_errors(changed, self._run(changed), label), reference=reference)

    def project(self, site: Site) -> Projection:
        """Other drivers. If they follow the record, the pools carry on from its end."""
        if self._follows_gpp and "gpp" not in site.drivers:
            raise InputError("The fit's roots follow the GPP; give it with the new drivers too.")
        site = replace(site, drivers=site.drivers.filter(self._site.drivers.columns))
        site = replace(site, baseline=self._site.first_year)
        follows = site.time[0].tz_localize(None) >= self._site.time[-1].tz_localize(None)
        efflux, hours = self._run(site, follows), ((site.time - site.time[0]) / HOUR).to_numpy()
        if drift := self.predictor.likelihood.level_drift(self._typical):
            # Other drivers may be of any time, and so as far from the record as a level can drift.
            since = hours if follows else hours + 1e5
            efflux *= self.predictor.gather(
                lambda _, key: level_factors(key, since, drift), self._picks
            )
        return self._with_errors(site, efflux, f"on {site.name}")

    def pulse_share(self, by: str, days: float, level: float) -> pd.DataFrame:
        """The share of each period's efflux that goes if the pulses are cut from the moisture."""
        whole, dry = (
            Projection("", True, self._site, efflux, np.zeros(0, bool)).totals(by)
            for efflux in (self._own[0], self._run(without_pulses(self._site, days)))
        )
        return summarise((1 - dry / whole).to_numpy(), level).set_axis(whole.columns)

    def q10(self, level: float) -> pd.DataFrame:
        """The apparent Q10 of the readings and of the model, and that of a uniform warming."""
        likelihood, (efflux, at_readings, _) = self.predictor.likelihood, self._own
        grid = np.arange(efflux.shape[1]) * (self._site.step / HOUR)
        temperature = np.interp(likelihood.hours, grid, self._site.drivers["temperature"])
        used = (likelihood.observed > 0) & (at_readings > 0).all(axis=0)
        if np.ptp(temperature) < 1:
            raise InputError("The temperature hardly varies, so there is no apparent Q10.")

        def apparent(series: np.ndarray) -> Any:
            return np.exp(10 * np.polyfit(temperature[used], np.log(series[..., used]).T, 1)[0])

        warmer = self._run(changed_climate(self._site, 1.0, 1.0, self._wettest))
        warming = (warmer.sum(axis=1, dtype=float) / efflux.sum(axis=1, dtype=float)) ** 10
        table = summarise(np.column_stack([apparent(at_readings), warming]), level)
        table = table.set_axis(["apparent", "under warming"])
        table.loc["apparent, of the readings", "mean"] = apparent(likelihood.observed)
        return table

    @property
    def _site(self) -> Site:
        return self.predictor.likelihood.site

    @property
    def _follows_gpp(self) -> bool:
        return "gpp" in self._site.drivers and "roots" in self._own[2]

    @property
    def _wettest(self) -> float:
        drawn = self.predictor.draws.get("porosity", self.predictor.fixed.get("porosity", 1.0))
        return float(np.min(drawn))

    @cached_property
    def _picks(self) -> np.ndarray:
        count = np.clip(_MOST_VALUES // len(self._site.time), _FEWEST_MEMBERS, _MOST_MEMBERS)
        n_draws = self.predictor.n_draws
        return np.linspace(0, n_draws - 1, min(count, n_draws)).astype(int)

    @cached_property
    def _own(self) -> tuple[Members, Float[np.ndarray, "member observation"], dict[str, Any]]:
        """On the record's drivers: the efflux at each step and each reading, and the last pools."""
        likelihood = self.predictor.likelihood

        def simulate(values: Values) -> Any:
            run = likelihood.run(values)
            last = {name: pool[-1] for name, pool in run.pools.items()}
            return run.efflux, likelihood.simulated(values, run)[likelihood.places], last

        return self._gather(self.predictor, simulate)

    def _run(self, site: Site, carry_on: bool = False) -> Members:
        model, substeps = self.predictor.likelihood.model, self.predictor.likelihood.substeps
        substeps = int(np.ceil(substeps * (site.step / self._site.step)))
        last = self._own[2] if carry_on else {}
        draws = {name: values[self._picks] for name, values in self.predictor.draws.items()}
        draws |= {f"last {name}": pool.astype(float) for name, pool in last.items()}
        model.check(site, {**self.predictor.fixed, "porosity": self._wettest})

        def simulate(values: Values) -> Any:
            own, initial = (
                {n: values[n] for n in model.defaults},
                {n: values[f"last {n}"] for n in last},
            )
            method: Any = {"substeps": substeps, "compiled": self.predictor.likelihood.compiled}
            return model.simulate(site, own, initial=initial, **method).efflux

        return self._gather(replace(self.predictor, draws=draws), simulate)

    def _gather(self, predictor: Predictor, simulate: Any) -> Any:
        picks = self._picks if predictor is self.predictor else np.arange(len(self._picks))
        results = predictor.gather(lambda values, _: simulate(values), picks)
        if not np.isfinite(results[0] if isinstance(results, tuple) else results).all():
            raise InputError("Some draws cannot be solved on these drivers; check the rate laws.")
        return results

    @cached_property
    def _covered(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a step and a reading that covers it."""
        rows, step = self._site.observations, self._site.step / HOUR
        hours = rows["duration"].fillna(0).to_numpy() if "duration" in rows else np.zeros(len(rows))
        widths = np.maximum(np.rint(hours / step), 1).astype(int)
        firsts = np.rint(self._site.position(rows["time"]) - (widths - 1) / 2).astype(int)
        readings = np.repeat(np.arange(len(rows)), widths)
        within = np.arange(len(readings)) - (widths.cumsum() - widths)[readings]
        return (firsts[readings] + within).clip(0, len(self._site.time) - 1), readings

    @cached_property
    def _typical(self) -> dict[str, Any]:
        medians = {name: np.median(values) for name, values in self.predictor.draws.items()}
        return {**self.predictor.fixed, **medians}

    def _size(self, efflux: np.ndarray) -> np.ndarray:
        """The scale of the errors at some effluxes, by the error model at its median values."""
        return self.predictor.likelihood.errors.sizes.in_efflux(efflux, self._typical)

    @cached_property
    def _errors(self) -> ErrorProcess:
        likelihood, mean = self.predictor.likelihood, self._own[1].mean(axis=0, dtype=float)
        return ErrorProcess.of((likelihood.observed - mean) / self._size(mean), likelihood.hours)

    def _with_errors(self, site: Site, efflux: Members, label: str) -> Projection:
        members, rng = np.empty_like(efflux), np.random.default_rng(self.predictor.seed)
        for rows in map(np.unique, batches(len(efflux), _AT_ONCE)):
            errors = self._errors.free((len(rows), efflux.shape[1]), site.step / HOUR, rng)
            members[rows] = efflux[rows] + self._size(efflux[rows]) * errors
        unmeasured = np.zeros(efflux.shape[1], bool)
        return Projection(f"{self.title}, {label}", self.converged, site, members, unmeasured)
