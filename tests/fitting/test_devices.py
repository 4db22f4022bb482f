"""The GPU's batched path, run on the CPU, and the choice of device."""

import numpy as np
import pytest

import soilbayes as sb
from soilbayes.cli import main
from soilbayes.fitting import devices as placement
from soilbayes.fitting.checkpoint import Checkpoint
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.fit import job_of
from soilbayes.fitting.posterior import Posterior
from soilbayes.runtime.devices import CPU, Device, has_gpu
from tests.helpers import one_pool, regression_site, stormy_site

BATCHED = Device("cpu-batched")
SOIL = one_pool(lambda c, d, p: p.k * d.moisture, k=0.02)
QUICK = {"priors": {"supply": 1e-3}, "starts": 4, "substeps": 1, "progress": False}
QUICK |= {"holdout": 1 / 3}


def observed(seed=0):
    site = stormy_site(60)
    efflux = np.random.default_rng(seed).normal(SOIL.simulate(site).efflux, 0.3)
    return sb.read(site.to_dataframe().assign(efflux=efflux))


def posed(model="6C", errors="WSEP-AC", **options):
    """A problem, its config, and some points from its prior."""
    job = job_of(regression_site(10), model, errors, **options)
    return job.calibration, job.config, job.problem.priors.sample(job.rng(), 20)


@pytest.fixture(scope="module")
def reference():
    return sb.fit(observed(), SOIL, "SLS", **QUICK)


@pytest.mark.parametrize("sampler", ["nuts", "dream"])
def test_many_short_chains_agree_with_four_long_ones(reference, sampler):
    fit = sb.fit(observed(), SOIL, "SLS", sampler, chains=64, device=BATCHED.name, **QUICK)
    assert (fit.settings.path, fit.settings.device) == ("portable", BATCHED.name)
    assert fit.posterior.sizes["chain"] == 64
    assert fit.converged
    assert sb.compare(fit, reference).agree


def test_ensembles_are_the_same_on_both_paths(reference, tmp_path):
    reference.save(tmp_path / "fit.nc")
    batched = sb.load(tmp_path / "fit.nc", SOIL, device=BATCHED.name)
    ours, theirs = (fit.scenario(rain=0.8).budget("total") for fit in (reference, batched))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_a_joint_fit_runs_batched_and_extends():
    sites = {"a": observed(1), "b": observed(2)}
    options = {"vary": "k", "chains": 32, "max_draws": 10, "device": BATCHED.name, **QUICK}
    joint = sb.fit_together(sites, SOIL, "SLS", **options)
    assert joint["b"].settings.path == "portable"
    longer = joint.extend(5).posterior
    assert longer.isel(draw=slice(10)).identical(joint.posterior)
    assert dict(longer.sizes) == {"chain": 32, "draw": 15}


def test_both_paths_give_the_same_gradients():
    problem, _, points = posed("4C")

    def evaluated(device):
        posterior = Posterior(problem, device).changed(compiled=not device.batched)
        assert posterior.path == ("portable" if device.batched else "compiled")
        return Driver(1, device).evaluator(posterior.target)(points)

    for ours, theirs in zip(evaluated(CPU), evaluated(BATCHED), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)


@pytest.mark.skipif(has_gpu(), reason="There is a GPU.")
def test_an_absent_gpu_is_an_error(tmp_path, capsys):
    for call in (sb.fit, sb.study, lambda site, **how: sb.fit_together({1: site, 2: site}, **how)):
        with pytest.raises(sb.InputError, match="no GPU"):
            call(regression_site(), device="gpu")
    regression_site().to_dataframe().to_csv(table := tmp_path / "site.csv", index=False)
    assert main(["fit", str(table), "--device=gpu", "--out", str(tmp_path / "out")]) == 2
    assert "soilbayes[cuda]" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("chains", "gpu_seconds", "chosen"), [(4, 0.1, "cpu"), (64, 0.1, "gpu"), (64, 9.0, "cpu")]
)
def test_auto_takes_the_faster_device_and_keeps_to_it(monkeypatch, chains, gpu_seconds, chosen):
    seconds = {CPU: 1.0, Device("gpu"): gpu_seconds}
    monkeypatch.setattr("soilbayes.runtime.devices.has_gpu", lambda: True)
    monkeypatch.setattr(placement, "has_gpu", lambda: True)
    monkeypatch.setattr(placement, "time_gradients", lambda *_: seconds)
    job, first = posed(chains=chains), Driver()
    assert placement.choose_device(*job, first).name == chosen
    seconds[Device("gpu")] = 1 / gpu_seconds
    resumed = Driver(checkpoint=Checkpoint(first.checkpoint.arrays()))
    assert placement.choose_device(*job, resumed).name == chosen


def test_the_race_times_each_device():
    problem, _, points = posed("Q10", "SLS")
    seconds = placement.time_gradients([CPU, BATCHED], problem, points, 2)
    assert list(seconds) == [CPU, BATCHED]
