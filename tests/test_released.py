"""What release 0.1.0 stored still opens, and is not lost."""

import json
import shutil
from functools import partial

import pytest

import soilbayes as sb
from soilbayes.batch.workers import Task
from soilbayes.report.ownership import is_our_output

pytestmark = pytest.mark.xdist_group("released")


@pytest.fixture
def released(records, tmp_path):
    """A copy of the samples, which lie beside the real records."""
    folder = records.parent / "released" / "84fadcd"
    if not folder.is_dir():
        pytest.skip("The samples of release 0.1.0 are not beside the real records.")
    copy = shutil.copytree(folder, tmp_path / "released", copy_function=shutil.copyfile)
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o700)
    return copy


def last_fit_in(path):
    if path.name == "joint.nc":
        return list(sb.load_joint(path).fits.values())[-1]
    return sb.load_study(path)["Q10", "WLS"] if path.is_dir() else sb.load(path)


@pytest.mark.filterwarnings("ignore::soilbayes.ConvergenceWarning")
def test_every_sample_opens_whole_and_gives_its_values(released):
    expected = json.loads((released / "expected.json").read_text())
    assert {path.name for path in released.iterdir()} == {*expected, "expected.json"}
    for name, values in expected.items():
        fit = last_fit_in(released / name)
        found = {
            "sum of posterior means": sum(float(draws.mean()) for draws in fit.posterior.values()),
            "sum of predicted means": fit.predict()["mean"].sum(),
            "apparent q10": fit.apparent_q10().at["apparent", "mean"],
        }
        assert found == pytest.approx(values, rel=1e-5), name
        assert bool(fit.learned) == (name == "hybrid.nc")
        assert (fit.site.measurements is not None) == (name == "stocks.nc")
        assert name == "study" or is_our_output(released / name)


def test_a_study_is_rerun_and_added_to_but_its_checkpoint_is_not_resumed(released, monkeypatch):
    monkeypatch.setattr("soilbayes.fitting.checkpoint_file.version", lambda _: "0.2.0")
    started = []
    monkeypatch.setattr(Task, "__call__", lambda task: started.append(task.path) or "Spared.")
    folder = released / "study"
    before = {path: path.read_bytes() for path in folder.glob("cells/*")}
    study = partial(sb.study, last_fit_in(folder).site, "Q10", out=folder, progress=False)

    for _ in range(2):  # A refusal must not count as a failure, after which a cell starts afresh.
        with pytest.raises(sb.InputError, match=r"checkpoint\.npz is from soilbayes version 0\.1"):
            study("WLS", min_draws=100_000)
    assert study("WLS,SLS").headline == "1 of 2 cells converged; 1 FAILED."
    assert ["SLS" in path.name for path in started] == [True]
    assert {path: path.read_bytes() for path in before} == before
