"""A second dense stream beside the efflux."""

import jax
import numpy as np
import pytest

import soilbayes as sb
from tests.bayes.test_problem import SITE, simulated


def dry_soil(simulate, values):
    return values["share"] * simulate(moisture_power=0.0).efflux


def second_stream(days=45):
    table = SITE.to_dataframe().iloc[: 12 * days : 3]
    mean = 0.7 * 2.5 * 1.8 ** ((table["temperature"] - 20) / 10)
    readings = sb.read(table.assign(efflux=np.random.default_rng(0).normal(mean, 0.5)))
    return sb.Stream("watered", readings, dry_soil, [sb.models.Parameter("share", 1.0)])


def test_a_stream_has_its_own_scale_and_forecast_and_informs_the_parameters(tmp_path):
    noise = np.random.default_rng(1).normal(0, 0.05, 540)
    site = sb.read(SITE.to_dataframe().assign(efflux=simulated(SITE) + noise))
    fit = sb.fit(site, "Q10", "SLS-2S", streams=[second_stream()], starts=4, progress=False)
    assert fit.to_arviz().posterior["sigma0"].dims == ("chain", "draw", "stream")
    rows = fit.summary().loc[["sigma0", "sigma0[watered]", "q10", "share"]]
    assert (abs(rows["mean"] - [0.05, 0.5, 1.8, 0.7]) < 4 * rows["sd"]).all()
    assert list(fit.verdict.skills) == ["", "watered"]
    assert np.isfinite(jax.jit(fit.problem.log_density)(fit.best_draw))
    assert fit.problem.prior_predictive(2)["watered"].shape == (2, 180)

    fit.save(tmp_path / "fit.nc")
    loaded = sb.load(tmp_path)
    bands = loaded.predict(stream="watered")
    inside = bands["observed"].between(bands["lower"], bands["upper"]).mean()
    assert inside == pytest.approx(0.95, abs=4 * np.sqrt(0.05 * 0.95 / 180))
    assert loaded.budget().equals(fit.budget())


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        (second_stream(), None),
        (sb.Stream("efflux", SITE, dry_soil), "comes 2 times"),
        (sb.Stream("rh", SITE.to_dataframe(), dry_soil), "from sb.read"),
        (sb.Stream("rh", SITE, lambda simulate, values: simulate(q11=1).efflux), "no parameter"),
        (sb.Stream("rh", SITE, lambda simulate, values: simulate()), "each step"),
    ],
)
def test_a_bad_stream_is_refused(stream, message):
    with pytest.raises(sb.InputError, match=message or "must be a list"):
        sb.problem(SITE, "Q10", "SLS", streams=[stream] if message else stream)
