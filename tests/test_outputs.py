"""The command and its four files."""

import json
import re
from dataclasses import replace

import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.cli import main
from soilbayes.report.outputs import FILES
from soilbayes.report.ownership import is_our_output
from tests.helpers import changed, regression_site

QUICK = ["--model", "Q10", "--errors", "WLS", "--starts", "4", "--quiet"]


@pytest.fixture
def record(tmp_path):
    regression_site().to_dataframe().to_csv(tmp_path / "site.csv", index=False)
    return str(tmp_path / "site.csv")


def test_fit_writes_the_four_files(record, tmp_path):
    out = tmp_path / "new" / "folder"
    assert (
        main(["fit", record, *QUICK, "--holdout", "1/4", "--fix", "q10=1.8", "--out", str(out)])
        == 0
    )
    assert {path.name for path in out.glob("[!.]*")} == {*FILES, "checkpoint.npz"}
    assert all(is_our_output(out / name) for name in FILES)

    summary = json.loads((out / "summary.json").read_text())
    assert summary["format"] == 1
    assert summary["converged"] is True
    assert summary["max_rhat"] <= 1.01 and summary["min_ess_bulk"] >= 400  # noqa: PT018
    assert {"mean", "sd", "mcse_mean"} <= summary["parameters"]["base_efflux"].keys()
    assert summary["settings"]["fixed"] == {"q10": 1.8}
    rows = pd.read_csv(out / "predictions.csv")
    assert list(rows) == ["time", "observed", "mean", "lower", "upper", "period"]
    held_out = rows[rows["period"] == "validation"]
    assert len(held_out) == len(rows) / 4
    nsme = 1 - ((held_out["mean"] - held_out["observed"]) ** 2).mean() / held_out["observed"].var(
        ddof=0
    )
    assert summary["scores"]["validation"]["nsme"] == pytest.approx(nsme, abs=1e-5)


def test_an_unconverged_fit_is_saved_and_fails(record, tmp_path, capsys):
    options = [*QUICK, "--holdout", "1/3", "--max-draws", "10"]
    assert main(["fit", record, *options, "--out", str(tmp_path)]) == 3
    assert "NOT CONVERGED" in capsys.readouterr().err
    assert not sb.load(tmp_path).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "already holds summary.json"),
        (["--overwrite"], "summary.json, which soilbayes did not write"),
        (["--overwrite", "--model", "9C"], "choose from pulse"),
    ],
)
def test_bad_input_gets_one_line_and_spares_the_earlier_result(
    record, tmp_path, capsys, options, message
):
    (tmp_path / "summary.json").write_text("earlier")
    assert main(["fit", record, "--out", str(tmp_path), *options]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert (tmp_path / "summary.json").read_text() == "earlier"


def test_a_file_in_place_of_the_folder_is_refused(record, capsys):
    assert main(["fit", record, "--out", f"{record}/results"]) == 2
    assert "cannot be written" in capsys.readouterr().err


@pytest.mark.xdist_group("fits")
def test_a_failure_while_writing_replaces_nothing(regression_fit, tmp_path, monkeypatch):
    regression_fit.save(tmp_path / "fit.nc")
    earlier = (tmp_path / "fit.nc").stat().st_ino
    monkeypatch.setattr("soilbayes.report.outputs.fit_page", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sb.report.write(regression_fit, tmp_path, overwrite=True)
    assert [path.stat().st_ino for path in tmp_path.iterdir()] == [earlier]


@pytest.mark.xdist_group("fits")
def test_the_page_is_self_contained_and_keeps_text_as_text(regression_fit, tmp_path):
    text = r"<script>x</script> $\bad$"
    fit = changed(regression_fit, site=replace(regression_fit.site, name=text, notes=(text,)))
    page = sb.report.write(fit, tmp_path).read_text("utf-8")
    assert "<script>" not in page + fit._repr_html_() + fit.site._repr_html_()
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 6
    assert "observations are worth" in page
