"""Padding changes no density, and thinning loses no reading's weight."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import soilbayes as sb
from soilbayes.bayes.density import JointDensity
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.posing import pose
from soilbayes.bayes.priors import Priors
from soilbayes.bayes.resizing import can_be_thinned, padded, thinned
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.target import Target
from tests.helpers import drifting_site, regression_site

LONG = drifting_site(1200).to_dataframe()


@pytest.mark.parametrize(
    ("model", "errors"),
    [("pulse", "WSEP-EFF"), ("Q10", "WSGT")],
)
def test_a_padded_record_has_the_same_density_and_gradient(model, errors):
    table = regression_site(8).to_dataframe().drop(index=[3, 10, 11, *range(30, 41)])
    problem = pose(sb.read(table), model, errors)[0]
    [likelihood] = problem.likelihoods.values()
    longer = padded(likelihood)
    assert longer.n_steps > likelihood.n_steps
    assert len(longer.streams[0].observed) > len(likelihood.streams[0].observed)
    points = problem.priors.sample(np.random.default_rng(0), 100)[:8]
    targets = Posterior(problem).exact, Target(problem.density, problem.priors.bounds)
    found, expected = (Driver().evaluator(target)(points) for target in targets)
    assert np.isfinite(expected[0]).sum() > 4
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)


@settings(max_examples=12)
@given(st.integers(20, 300), st.integers(50, 700), st.integers(0, 400), st.floats(0, 0.8))
def test_a_thinned_record_counts_every_reading_once(cells, gap_start, gap, lost):
    table = LONG.drop(index=range(gap_start, gap_start + gap))
    missing = np.random.default_rng(cells).random(len(table)) < lost
    site = sb.read(table.assign(efflux=table["efflux"].mask(missing)))
    whole = Likelihood.of(site, sb.model("pulse"), sb.error_model("WLS-EFF"))
    assert can_be_thinned(whole)
    [rough] = thinned(JointDensity((whole,), ("",), Priors((), {})), cells).likelihoods
    [stream], readings = rough.streams, whole.streams[0].observed
    assert stream.spacing.counted.sum() == len(readings)
    assert len(stream.observed) == rough.n_steps == pytest.approx(cells, abs=2)
    used = stream.observed[stream.spacing.counted > 0]
    assert np.isin(used, readings).all()
    assert len(np.unique(used)) == len(used)
    durations = (sum(s["step"].sum() for s in each.inputs.stretches) for each in (rough, whole))
    assert next(durations) == pytest.approx(next(durations), rel=2 / cells)
