import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import LogNormal

import soilbayes as sb
from soilbayes import information
from soilbayes.cli import main
from soilbayes.cli.campaigns import campaign_from
from soilbayes.errors.drift import Drift
from soilbayes.information import Campaign, design
from soilbayes.information.linear import DRAWS
from soilbayes.information.noise import Noise, noise_of
from soilbayes.report.ownership import is_our_output
from tests.helpers import changed, made_up_fit, one_pool, regression_site

SOIL = ["base_efflux", "q10", "moisture_power"]


def scaled_draws(draws):
    table = draws.to_dataframe()[SOIL]
    return table.assign(**np.log(table[SOIL[:2]]))


def correlations(drift, hours):
    apart, times = np.abs(hours[:, None] - hours), [time for time, _ in drift.parts]
    return np.where(apart > 0, np.exp(-apart[..., None] / times) @ drift.variances, 1.0)


@pytest.fixture(scope="module")
def by_hand(regression_fit):
    """The Q10 model's Fisher information, from its derivatives and dense matrices."""
    fit, drivers = regression_fit, regression_fit.site.drivers
    draws = fit.posterior.to_dataframe()
    draws = draws.iloc[np.linspace(0, len(draws) - 1, DRAWS).astype(int)]
    base, q10, power = (draws[name].to_numpy()[:, None] for name in SOIL)
    warm, wet = (drivers["temperature"].to_numpy() - 20) / 10, drivers["moisture"].to_numpy() / 0.2
    efflux = base * q10**warm * wet**power
    slopes = efflux[..., None] * np.stack(np.broadcast_arrays(1, warm, np.log(wet)), -1)
    slopes *= scaled_draws(fit.prior).std().to_numpy()
    scaled = slopes / (fit.best["sigma0"] + fit.best["sigma1"] * efflux)[..., None]

    def fisher(steps):
        weight = len(steps) / correlations(noise_of(fit).drift, 2.0 * steps).sum()
        return weight * np.swapaxes(scaled[:, steps], 1, 2) @ scaled[:, steps]

    return slopes, fisher


def test_the_expected_gain_is_the_linear_gaussian_one(regression_fit, by_hand):
    slopes, fisher = by_hand
    steps = np.arange(slopes.shape[1])
    campaigns = {"daily": Campaign(every="1d", hour=4), "three": Campaign(collars=3, shared=0.25)}
    found = design(regression_fit, campaigns, target=lambda efflux: efflux.iloc[:100].mean())
    known, target = np.eye(3) + fisher(steps), slopes[:, :100].mean(axis=1)
    for name, added in {"daily": fisher(steps[2::12]), "three": 2 * fisher(steps)}.items():
        gain = np.log(np.linalg.det(known + added) / np.linalg.det(known)).mean() / 2
        sd = np.einsum("dp,dpq,dq->d", target, np.linalg.inv(known + added), target) ** 0.5
        assert found.table.loc[name, "gain"] == pytest.approx(gain, rel=1e-3)
        assert found.table.loc[name, "target_sd"] == pytest.approx(sd.mean(), rel=1e-3)
    assert list(found.table.index) == ["three", "daily", "the record"]


def test_thinning_costs_what_a_refit_loses(regression_fit):
    campaign = Campaign(every="10h")
    expected = design(regression_fit, campaign, instead=True).parameters.loc[str(campaign)]
    thinned = campaign.thin(regression_fit.site)
    refit = sb.fit(thinned, "Q10", "WLS", holdout=1 / 3, starts=4, progress=False)
    after, before = (scaled_draws(f.posterior).std() for f in (refit, regression_fit))
    # The refit's own estimate of the errors' size rests on 72 readings.
    np.testing.assert_allclose(np.log(after / before), np.log(expected), atol=3 / np.sqrt(2 * 72))


def test_joint_errors_are_weighed_as_by_their_dense_covariance():
    rng, drift = np.random.default_rng(0), Drift(0.2, (0.5, 0.3), ((3.0, 0), (80.0, 0)))
    hours, slopes = np.cumsum(rng.exponential(4, 150)), rng.normal(1, 1, (2, 150, 3))
    expected = np.swapaxes(slopes, 1, 2) @ np.linalg.solve(correlations(drift, hours), slopes)
    np.testing.assert_allclose(Noise(drift, True).fisher(slopes, hours), expected, rtol=1e-6)


def test_a_joint_fit_is_linearised_to_the_gain_of_its_draws(regression_fit):
    fit = changed(regression_fit, errors="WLS-ARMA")
    drawn = information.gaussian_gain(*map(scaled_draws, (fit.posterior, fit.prior)))
    assert information.sensitivities(fit).by_stream()["alone"].item() == pytest.approx(
        drawn, rel=0.01
    )


def test_sensitivities_and_periods(regression_fit, by_hand):
    found = information.sensitivities(regression_fit)
    np.testing.assert_allclose(found.through_time(), by_hand[0].mean(axis=0), atol=1e-3)
    periods, (whole,) = found.by_period(), found.by_stream().itertuples()
    assert set(periods.index) == {"pulses", "dry spells"}
    assert periods["readings"].sum() == whole.readings
    assert periods["lost"].sum() < whole.alone < periods["alone"].sum()
    # This posterior is nearly normal, so the linear model's gain is that of the draws.
    draws = (scaled_draws(d) for d in (regression_fit.posterior, regression_fit.prior))
    assert whole.alone == pytest.approx(information.gaussian_gain(*draws), rel=0.1)
    assert len(sb.report.plot_sensitivities(found)) == 4


def test_the_counts_and_an_unconverged_fit_says_so(regression_fit, unconverged_fit):
    content = information.taught(regression_fit)
    dense = correlations(noise_of(regression_fit).drift, 2.0 * np.arange(360))
    assert content.observations == 360
    assert content.independent == pytest.approx(360**2 / dense.sum())
    assert content.above_noise == len(content.resolved) == 3
    with pytest.warns(sb.ConvergenceWarning):
        assert repr(design(unconverged_fit, Campaign())).startswith("NOT CONVERGED")


@pytest.fixture(scope="module")
def pool_fit():
    """Made-up draws of one pool that decays at the rate k."""
    soil = one_pool(lambda c, d, p: p.k)
    priors = {name: LogNormal(np.log(soil.defaults[name]), 0.5) for name in ("k", "stock")}
    priors |= {"supply": 1e-3, "sigma0": 0.1, "sigma1": 0.1}
    return made_up_fit(regression_site(), soil, priors=priors)


def test_a_pulse_decays_at_the_pools_rate(pool_fit):
    found = information.pulse_response(pool_fit, repeats=2)
    table = found.table()
    assert table.index[-1] == 90
    np.testing.assert_allclose(table["mean"], np.exp(-24e-3 * table.index), rtol=5e-3)
    held = found.forward(pd.Series(1.0, np.arange(91)))["mean"]
    assert held[90] == pytest.approx(-np.expm1(-24e-3 * 90.5) / 24e-3, rel=5e-3)


def test_a_sample_of_the_stock_is_worth_more_the_surer_it_is(pool_fit):
    found = design(
        pool_fit, {str(sd): Campaign(samples={"carbon": sd}) for sd in (1e-4, 1e-5, 0.9)}
    )
    gains = found.table["gain"]
    assert gains["1e-05"] - gains["0.0001"] == pytest.approx(np.log(10), rel=0.01)
    assert 0 < gains["0.9"] < np.log(1 + (0.55 / 0.9) ** 2) / 2  # What the prior alone would gain.


def test_the_command(regression_fit, tmp_path, capsys):
    regression_fit.save(path := tmp_path / "fit.nc")
    assert main(["design", str(path), "--out", str(tmp_path)]) == 0
    assert all(map(is_our_output, tmp_path.iterdir()))
    table = pd.read_csv(tmp_path / "design.csv", index_col=0)
    assert table.index[0] == "as now, 3 collars"
    assert table.loc["every 6h", "gain"] > table.loc["every 7D", "gain"] > 0
    for text, cause in {
        "every=6": "a time such as",
        "months=13": "write it as",
        "every=1min": "told apart",
        "every=6h,shared=0.2": "give collars=2",
        "soc=10%,hour=3": "give every=",
    }.items():
        assert main(["design", str(path), "--campaign", text]) == 2
        assert cause in capsys.readouterr().err
    typed = campaign_from("every=6h,months=11-2,7,biomass=10%")
    assert typed == Campaign(every="6h", months=[11, 12, 1, 2, 7], samples={"biomass": 0.1})
