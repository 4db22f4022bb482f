import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes import learn
from soilbayes.cli import main
from soilbayes.diagnostics.scores import point_scores
from soilbayes.report.ownership import is_our_output

QUICK = ["ELM1", "ELM2", "ELM3", "linear"]


@pytest.fixture(scope="module")
def neustift(records):
    return next(records.glob("towers/*AT-Neu*"))


@pytest.fixture(scope="module")
def study(neustift):
    return learn.tower_study(neustift, QUICK, years=(2004, 2009), progress=False)


def test_the_weather_is_that_of_the_papers_table_2(study):
    means = study.days.loc["2004":"2009"].mean()
    assert means["air_temperature"] == pytest.approx(6.68, abs=0.2)
    assert means["soil_temperature"] == pytest.approx(8.71, abs=0.5)
    assert means["humidity"] == pytest.approx(79.8, abs=8)
    assert len(learn.TOWER_MODELS) == 26


def test_the_scores_by_hand():
    scores = point_scores(pd.Series([1.0, 2, 3]), pd.Series([2.0, 4, 6]))
    expected = {"squared_correlation": 1, "agreement": 1 - 14 / 30, "mae": 2, "nsme": -6}
    assert scores == pytest.approx(expected | {"rmse": np.sqrt(14 / 3)})


def test_years_and_ranks(study):
    years = study.predictions["GPP"].groupby("period").apply(lambda rows: set(rows.index.year))
    assert years.to_dict() == {
        "training": {2004, 2005, 2006, 2007},
        "validation": {2008},
        "test": {2009},
    }
    scores = study.scores.xs(("NEE", "validation"), level=["flux", "period"])
    sums = (
        (scores[["squared_correlation", "agreement", "rmse", "mae"]] * [-1, -1, 1, 1])
        .rank()
        .sum(axis=1)
    )
    assert sums[study.ranking()["NEE"].sort_values().index].is_monotonic_increasing
    assert sums[study.chosen["NEE"]] == sums.min()
    assert study.table().loc["GPP", ("test", "squared_correlation")].min() > 0.7


def test_the_test_year_decides_nothing(study):
    days = study.days.copy()
    days.loc["2009", ["GPP", "RECO", "NEE"]] *= -30
    days.loc["2009", "net_radiation"] *= 2
    spoilt = learn.tower_study(days, QUICK, years=(2004, 2009), progress=False)
    pd.testing.assert_frame_equal(spoilt.ranking(), study.ranking())
    pd.testing.assert_frame_equal(*(one.predictions["GPP"].loc[:"2008"] for one in (study, spoilt)))


def test_half_hours_become_days_in_grams():
    times = pd.date_range("2020-06-01", periods=144, freq="30min")
    stamps = {"TIMESTAMP_START": times, "TIMESTAMP_END": times + pd.Timedelta("30min")}
    table = pd.DataFrame({name: own.strftime("%Y%m%d%H%M") for name, own in stamps.items()})
    table = table.assign(TA_F=20.0, TS_F_MDS_1=15.0, NETRAD=100.0, VPD_F=11.69, GPP_NT_VUT_REF=10.0)
    days = learn.read_tower(table.assign(NEE_VUT_REF_QC=np.repeat([0, 1, 3], 48)))
    np.testing.assert_allclose(days["GPP"], [10.38, 10.38, np.nan], rtol=1e-3)
    np.testing.assert_allclose(days["humidity"], 50, atol=0.1)  # Saturation is 23.38 hPa at 20 °C.
    apart = [table.drop(columns="GPP_NT_VUT_REF"), days[["GPP"]]]
    pd.testing.assert_frame_equal(learn.read_tower(apart), days)
    with pytest.raises(sb.InputError, match="no net_radiation"):
        learn.read_tower(table.drop(columns="NETRAD"))


def test_filled_gpp_is_marked_and_drives_the_roots(records, santa_rita):
    columns = {
        "air_temperature": "Tair_avg",
        "soil_temperature": "Tsoi_2.5_10_avg",
        "GPP": "gpp_avg",
    }
    columns |= {"net_radiation": "ppfd_in_f_avg", "humidity": "swc_5_10_avg"}
    days = learn.read_tower(sorted(records.glob("towers/USSRM*")), columns)
    gap = days.index.isin(pd.date_range("2017-06-20", "2017-07-31"))
    filled = learn.fill_gpp(days.assign(GPP=days["GPP"].mask(gap)), "ELM1")
    assert (filled["gpp_filled"][gap] == 1).all()
    np.testing.assert_array_equal(
        filled["gpp"][~gap & days["GPP"].notna()], days["GPP"][~gap].dropna()
    )
    assert filled["gpp"][gap].corr(days["GPP"][gap]) > 0.5
    site = sb.read(santa_rita, drivers=filled, port=3, start="2017-06-01", end="2017-08-31")
    [note] = (note for note in site.notes if "of which a learner filled" in note)
    assert float(note.split("filled ")[1].split("%")[0]) == pytest.approx(100 * 42 / 92, abs=2)
    assert "relative_gpp" in sb.model().forcing(site, {})


def test_the_command(neustift, tmp_path, capsys):
    command = ["tower", str(neustift), "--models=ELM1,ELM2", "--quiet", "--out", str(tmp_path)]
    assert main([*command, "--years=2010-2015"]) == 2
    assert "0 complete days for validation" in capsys.readouterr().err
    assert main(command) == 0
    assert "The validation year chose ELM" in (tmp_path / "tower.html").read_text("utf-8")
    assert all(map(is_our_output, tmp_path.iterdir()))
    filled = pd.read_csv(tmp_path / "gpp.csv")
    assert filled["gpp"].notna().all()
    assert 0 < filled["gpp_filled"].mean() < 0.1
