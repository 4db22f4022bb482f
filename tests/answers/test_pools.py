"""A fit's pools through time, against the closed form of one pool."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.answers import pools
from soilbayes.models import CO2, Flux, Parameter, Pool, PoolModel
from tests.helpers import made_up_fit, site_with

pytestmark = pytest.mark.filterwarnings("ignore::soilbayes.ForecastWarning")

MODEL = PoolModel(
    name="leaky",
    time_unit="d",
    pools=[Pool("litter", initial=100), Pool("inert", initial=7)],
    losses=["leached"],
    fluxes=[
        Flux("litter", CO2, lambda c, d, p: p.k * 2 ** ((d.temperature - 20) / 10)),
        Flux("litter", "leached", lambda c, d, p: 0.02),
    ],
    parameters=[Parameter("k", 0.03, "d-1")],
)


@pytest.fixture(scope="module")
def fit():
    site = site_with(20 + 1e-6 * np.sin(np.arange(240)), 0.2, efflux=2 + np.sin(np.arange(240)))
    return made_up_fit(site, MODEL, sd=0.3)


@pytest.mark.parametrize(("warming", "most_times"), [(0, 1000), (10, 36)])
def test_the_bands_are_those_of_the_draws(fit, warming, most_times, monkeypatch):
    monkeypatch.setattr(pools, "_MOST_TIMES", most_times)
    table = fit.pools(0.8, warming=warming).set_index(["pool", "time"])
    times = table.loc["litter"].index
    assert len(times) == min(most_times, 241)
    days = ((times - pd.Timestamp("2019-12-31 23:30")) / pd.Timedelta(days=1)).to_numpy()
    assert days[[0, -1]].tolist() == [0, 10]
    rate = fit.posterior["k"].to_numpy().reshape(-1, 1) * 2 ** (warming / 10) + 0.02
    litter = 100 * np.exp(-rate * days)
    exact = {"litter": litter, "total": litter + 7, "leached": (100 - litter) * 0.02 / rate}
    for name, members in exact.items():
        expected = members.mean(axis=0), *np.quantile(members, [0.1, 0.9], 0, method="weibull")
        np.testing.assert_allclose(table.loc[name][["mean", "lower", "upper"]].T, expected, 1e-4)
    assert set(table["unit"]) == {"g C m-2"}


def test_a_season_that_was_never_seen_has_no_pools_and_adds_no_loss(fit):
    steps = np.arange(240)
    drivers = fit.site.drivers.assign(unseen=(steps >= 100) & (steps < 140), restart=steps == 140)
    predictor = fit.predictor(replace(fit.site, drivers=drivers))
    table = pools.pools_through_time(predictor, 0.95).groupby("pool")["mean"]
    litter, leached = (table.get_group(name).to_numpy() for name in ("litter", "leached"))
    assert np.flatnonzero(np.isnan(litter)).tolist() == list(range(101, 141))
    assert litter[-1] == pytest.approx(litter[100])
    assert leached[-1] == pytest.approx(2 * leached[100], 1e-5)


def test_each_is_drawn(fit):
    axes = sb.report.plot_pools(fit, warming=10)
    titles = [ax.get_title() for ax in axes.flat]
    assert titles == ["litter", "inert", "total", "leached, cumulative"]
    warmer, baseline = (line.get_ydata()[-1] for line in axes[0, 0].lines)
    assert warmer < baseline


def test_a_model_without_pools_says_so(regression_fit):
    with pytest.raises(sb.InputError, match="Q10 has no pools"):
        regression_fit.pools()
