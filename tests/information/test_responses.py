from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import toeplitz

import soilbayes as sb
from soilbayes.information import Response, calibrate_response, read_co2, read_emissions

FADING = 0.2 + 0.5 * np.exp(-np.arange(400) / 40) + 0.3 * np.exp(-np.arange(400) / 4)
KINDS = ["Fossil-Fuel-Industry", "Land-Use-Change"]


def dense(response, count):
    held = np.append(response, np.full(count, response[-1]))[:count]
    return (np.tril(toeplitz(held)) - held[0] * np.eye(count) / 2) / 2.124


def test_exponential_growth_keeps_the_airborne_fraction_of_the_closed_form():
    source = pd.Series(np.exp(0.03 * np.arange(400)))
    expected = source * (0.2 / 0.03 + 0.5 / (0.03 + 1 / 40) + 0.3 / (0.03 + 1 / 4)) / 2.124
    found = Response(FADING).forward(source)
    np.testing.assert_allclose(found["mean"][300:] - 280, expected[300:], rtol=1e-3)


@pytest.mark.parametrize(("count", "tolerance"), [(60, 1e-6), (250, 1e-3)])
def test_the_smoother_is_the_dense_solution_and_finds_the_source(count, tolerance):
    rng = np.random.default_rng(count)
    source = np.cumsum(rng.normal(0, 0.3, count))
    matrix, seen = dense(FADING, count), np.r_[0:20, 31:count]
    observed = pd.Series(280 + matrix @ source + rng.normal(0, 0.1, count)).iloc[seen]
    options = {"first_sd": 2.0, "baseline_sd": 0.5}
    found = Response(FADING).deconvolve(observed, 0.1, wander=0.3, **options)
    prior = 4 + 0.09 * np.minimum.outer(*[np.arange(count)] * 2)

    def given(rows):
        cross = matrix[rows] @ prior
        gain = np.linalg.solve(cross @ matrix[rows].T + 0.25 + 0.01 * np.eye(len(rows)), cross).T
        return np.column_stack(
            [gain @ (observed[rows] - 280), np.diag(prior - gain @ cross) ** 0.5]
        )

    np.testing.assert_allclose(found[["smoothed", "smoothed_sd"]], given(seen), atol=tolerance)
    np.testing.assert_allclose(found.iloc[40, :2], given(seen[seen <= 40])[40], atol=tolerance)
    assert (((found["smoothed"] - source) / found["smoothed_sd"]).abs() < 4).all()
    likeliest = Response(FADING).deconvolve(observed, 0.1, **options).attrs["wander"]
    assert abs(np.log(likeliest / 0.3)) < 4 / np.sqrt(count / 2)


def test_an_uncertain_response_widens_the_source():
    observed = pd.Series(280 + dense(FADING, 40) @ np.full(40, 5.0))
    factors = 1 + 0.1 * np.tile([-1, 1], 16)
    unsure = Response(np.outer(factors, FADING)).deconvolve(observed, 1e-4, wander=0.3, first_sd=9)
    # A response that is a tenth larger leaves the same record with a source a tenth smaller.
    np.testing.assert_allclose(unsure["smoothed_sd"], 0.5, rtol=0.02)


@pytest.mark.parametrize(
    ("level", "options"),
    [
        (288.0, {"floor": 0.25}),
        (281.0, {}),  # Lower than any walk can give, which presses them all against the floor.
        (288.0, {"baseline_sd": 1.0, "emissions_sd": {"fuel": 0.1}}),
    ],
    ids=["inside", "at the boundary", "uncertain"],
)
def test_the_walk_matches_enumeration(level, options):
    emissions = pd.DataFrame({"fuel": np.linspace(1, 5, 10)})
    observed = np.array([280 + (level - 280) / 2, level])
    walks, logs = [], []
    for count in range(int(4 * (1 - options.get("floor", 0))) + 1):
        for lags in combinations(range(1, 8), count):
            walks.append(1 - (np.arange(8)[:, None] >= np.array(lags)).sum(axis=1) / 4)
            rise = (dense(walks[-1], 10) @ emissions["fuel"])[[5, 9]]
            covariance = np.eye(2) + ("baseline_sd" in options) * (1 + 0.01 * np.outer(rise, rise))
            fits = stats.multivariate_normal.logpdf(observed, 280 + rise, covariance)
            logs.append(count * np.log(4 / 3) + fits)
    exact = np.exp(logs) / np.exp(logs).sum()
    found = calibrate_response(
        emissions, {5: observed[0], 9: level}, 1, levels=4, horizon=7, progress=False, **options
    )
    counts = (found.members[:, None] == np.array(walks)).all(axis=-1).sum(axis=0)
    assert found.converged
    assert counts.sum() == len(found.members)
    error = np.sqrt(exact * (1 - exact) / found.diagnostics.min_ess_bulk)
    assert (np.abs(counts / counts.sum() - exact) < 4 * error + 2 / counts.sum()).all()


@pytest.fixture(scope="module")
def emissions(records):
    return read_emissions(records / "atmosphere/gcb2019_historical-budget.csv", KINDS)


def test_a_case_of_table_1_converges_nine_sds_from_its_prior(emissions, records):
    found = calibrate_response(emissions, {1990: 353}, 2, floor=0.1, progress=False)
    assert found.converged
    assert found.members.min() == pytest.approx(0.1)
    assert found.forward(emissions).loc[1990, "mean"] == pytest.approx(
        357.2, abs=3.2
    )  # The paper's.
    co2 = read_co2(records / "atmosphere/co2-annmean-mlo.csv", "Mean").loc[:1990]
    source = found.deconvolve(co2, 0.3, start=1750)["smoothed"]
    assert source.loc[1970:].mean() == pytest.approx(
        emissions.loc[1970:1990].sum(axis=1).mean(), rel=0.25
    )
    with pytest.raises(sb.InputError, match="began earlier"):
        found.deconvolve(co2, 0.3)
    assert sb.report.plot_response(found).get_xlabel() == "Time since the pulse (years)"


def test_an_unconverged_response_says_so(emissions):
    found = calibrate_response(emissions, {1990: 353}, 2, max_sweeps=12, progress=False)
    assert repr(found).startswith("NOT CONVERGED")
    with pytest.warns(sb.ConvergenceWarning):
        found.forward(emissions)


def test_two_budgets_agree_once_their_units_do(emissions, records):
    path = records / "atmosphere/gcp_v2024_co2_1750-2023_prelim_2024.csv"
    fossil = "fossil emissions excluding carbonation"
    with pytest.raises(sb.InputError, match="give their unit"):
        read_emissions(path, fossil)
    newer = read_emissions(path, fossil, "GtCO2")
    assert newer.loc[1990, fossil] == pytest.approx(emissions.loc[1990, KINDS[0]], rel=0.03)
    assert emissions.loc[1800, KINDS[1]] == 0
    assert len(read_co2(records / "atmosphere/law_dome_co2_spline.csv", "CO2spl")) == 2004


def test_what_no_response_can_be_is_refused(emissions):
    with pytest.raises(sb.InputError, match="miss an observation"):
        calibrate_response(emissions.loc[1959:], {1960: 316, 1990: 353}, 2, progress=False)
    with pytest.raises(sb.InputError, match="not the percentage"):
        Response([100, 80, 60])
    assert Response(pd.Series([1, 0.6], [0, 20])).table().loc[10, "mean"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Year,S\n1990,1\n1992,1\n", "no value for 1991"),
        ("Year,S\n1990,1\n1990,2\n", "several rows"),
        ("Year,S,T\n1990,1,2\n", "Name the columns"),
        ("When,S\n1990,1\n", "no column of years"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    (tmp_path / "e.csv").write_text(text)
    with pytest.raises(sb.InputError, match=cause):
        read_emissions(tmp_path / "e.csv")
