"""The verdict holds only what a user can act on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import Uniform

import soilbayes as sb
from soilbayes.diagnostics.skill import Skill
from soilbayes.diagnostics.verdict import (
    check_forecast,
    check_priors,
    check_residuals,
    check_solver,
)
from soilbayes.models import Parameter


@pytest.mark.xdist_group("fits")
def test_an_ordinary_fit_has_no_notes(regression_fit):
    assert regression_fit.verdict.findings == ()


@pytest.mark.parametrize(("high", "topics"), [(1.0, []), (0.5, ["bounds"])])
def test_only_a_prior_that_can_be_widened_is_to_be_widened(high, topics):
    share = Parameter("share", 0.3, prior=Uniform(0.0, 1.0), bounds=(0.0, 1.0))
    in_force = replace(share, prior=Uniform(0.0, high), bounds=(0.0, high))
    piled = high - np.random.default_rng(0).exponential(1e-4, 1000)
    prior = np.linspace(0, high, 1000)
    found = check_priors([in_force], {"share": share}, {"share": piled}, {"share": prior})
    assert [finding.topic for finding in found] == topics


def test_a_forecast_that_collapses_fails_however_wide_its_band():
    observed = np.tile([0.1, 0.1, 0.1, 5.0], 10)
    table = pd.DataFrame({"time": 0, "observed": observed, "lower": 0.0, "upper": 9.0})
    table = table.assign(period=np.repeat(["calibration", "validation"], 20), mean=observed)
    table = table.assign(pit=0.5, crps=0.1, log_density=0.0)
    assert not list(check_forecast(table))
    table.loc[20:, "mean"] *= 0.2
    assert [finding.topic for finding in check_forecast(table)] == ["forecast"]
    assert "0.2 times their mean" in repr(Skill.of(table))


def test_autocorrelation_is_named_only_where_the_likelihood_ignores_it():
    assert not list(check_residuals(0.9, sb.error_model("WSEP-EFF")))
    [caution] = check_residuals(0.9, sb.error_model("WSEP"))
    assert "compare WSEP-EFF" in caution.text


def test_the_slow_path_comes_with_its_cause():
    [note] = check_solver(0.0, 1, None, ["the rate from soc to CO2 uses sin"])
    assert "soc to CO2 uses sin" in note.text
