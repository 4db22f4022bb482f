"""The likelihood of a long-term trial: its stocks, and any radiocarbon."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution, MultivariateNormal

from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.streams import MEASUREMENTS, DenseStream, Simulate, Values
from soilbayes.data.site import Site
from soilbayes.data.stocks.plots import Plots
from soilbayes.errors import ErrorModel
from soilbayes.errors.lasting import Places
from soilbayes.models import Parameter, Run
from soilbayes.models.parameter import within_factor
from soilbayes.models.plot_model import Air, PlotInputs, PlotModel

RADIOCARBON_ERROR = "radiocarbon_error"


def radiocarbon_error() -> Parameter:
    """Build the sd of the model's error in Δ14C. The plots of a site share half of its variance."""
    meaning = "the model's error in the bulk soil's radiocarbon"
    return Parameter(RADIOCARBON_ERROR, 15.0, "‰", meaning, prior=within_factor(15.0, 4))


class Points(eqx.Module):
    """Moments on plots, at which a run is read.

    Attributes:
        plot: The number of each one's plot.
        step: The months since that plot's start.
        factor: What converts the model's unit to that of the stocks there.
    """

    plot: Int[np.ndarray, " point"]
    step: Int[np.ndarray, " point"]
    factor: Float[np.ndarray, " point"]

    @classmethod
    def of(cls, plots: Plots, rows: pd.DataFrame, inputs: PlotInputs) -> "Points":
        """Take rows with a ``plot`` and a ``year``."""
        plot = plots.numbers(rows["plot"])
        return cls(plot, plots.steps(rows), 1 / (inputs.per_tonne[plot] * plots.tonnes))

    def pools(self, run: Run) -> dict[str, Float[Array, " point"]]:
        """Each pool at each point."""
        started = self.step > 0
        return {
            name: self.factor
            * jnp.where(
                started, sizes[self.plot, self.step - started], run.initial[name][self.plot]
            )
            for name, sizes in run.pools.items()
        }

    def __call__(self, run: Run) -> Float[Array, " point"]:
        """The stock at each point."""
        return jnp.asarray(sum(self.pools(run).values()))


class RadiocarbonStream(eqx.Module):
    """The bulk soil's Δ14C on some plots, with the laboratory's `sd` and the model's error."""

    observed: Float[np.ndarray, " measurement"]
    sd: Float[np.ndarray, " measurement"]
    same_site: Float[np.ndarray, "measurement measurement"]
    points: Points
    inputs: PlotInputs
    air: Air
    model: PlotModel = eqx.field(static=True)
    substeps: int = eqx.field(static=True)
    name = MEASUREMENTS
    weight = 1.0

    def distribution(self, simulate: Simulate, values: Values) -> Distribution:
        """The distribution of all the measurements, as one event."""
        bulk = self.model.radiocarbon(self.inputs, simulate(), self.air, values, self.substeps)
        of_model = values[RADIOCARBON_ERROR] ** 2 / 2 * (self.same_site + np.eye(len(self.sd)))
        predicted = bulk["bulk"][self.points.plot, self.points.step]
        return MultivariateNormal(predicted, of_model + jnp.diag(self.sd**2), validate_args=False)


class TrialLikelihood(Likelihood):
    """The likelihood of all the plots of a trial."""

    @property
    def n_steps(self) -> int:
        """The solver's steps over all plots."""
        return np.size(self.inputs.stretches[0]["step"]) * self.substeps


def trial_likelihood(
    site: Site,
    model: Any,
    errors: ErrorModel,
    substeps: int,
    compiled: bool,
    estimates: Mapping[str, float],
) -> TrialLikelihood:
    """Build the likelihood of a trial's record, under a model that was adapted to it."""
    plots, inputs = Plots.of(site), model.inputs(site)
    places: Any = Places.of(plots, site.hidden)
    points, observed = Points.of(plots, plots.readings, inputs), plots.readings["stock"].to_numpy()
    streams: list[Any] = [DenseStream(observed, points, places, {}, errors, operator=_whole_run)]
    if len(rows := learnt_radiocarbon(site)):
        sites = pd.factorize(rows["plot"].map(plots.table["site"]))[0]
        measured = (
            rows["delta14c"].to_numpy(),
            rows["sd"].to_numpy(),
            1.0 * (sites[:, None] == sites),
        )
        air = Air.of(plots, inputs.stretches[0]["step"].shape[1])
        read = Points.of(plots, rows, inputs)
        streams.append(RadiocarbonStream(*measured, read, inputs, air, model, substeps))
    code = None if model.recipe else object()
    return TrialLikelihood(inputs, tuple(streams), model, substeps, compiled, code)


def learnt_radiocarbon(site: Site) -> pd.DataFrame:
    """The radiocarbon, but for that of the plots and years whose stocks are held out or hidden."""
    plots = Plots.of(site)
    rows, readings = plots.radiocarbon, plots.readings
    if rows is None:
        return pd.DataFrame()
    if len(readings) < site.kind.about["readings"]:
        rows = rows[rows["year"] <= readings["year"].max()]
    learnt = readings[~site.hidden].groupby("plot")["year"].max()
    is_open = ~rows["plot"].isin(readings["plot"][site.hidden])
    return rows[is_open | (rows["year"] <= rows["plot"].map(learnt))]


def _whole_run(simulate: Simulate, values: Values) -> Any:
    return simulate()
