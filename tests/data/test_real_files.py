"""The real records, unedited."""

import socket

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.cli import main
from tests.data.samples import read_text

DEFECTS = {
    "d20190610_SIHI_H2": "lost AM/PM",
    "USSRM": "probably a percentage",
    "DLG-F1": "no column known as the temperature",
    "TEMPESTX": "no column known as the temperature.*V3_IV",
}


def test_every_file_loads_or_has_its_defect_named(records):
    patterns = ("chambers/d2*", "chambers/CRK*/*", "towers/*", "instruments/*")
    paths = [path for pattern in patterns for path in records.glob(pattern)]
    assert len(paths) == 24
    for path in paths:
        if defect := next(
            (text for start, text in DEFECTS.items() if path.name.startswith(start)), None
        ):
            with pytest.raises(sb.InputError, match=defect):
                sb.read(path)
        else:
            found = sb.read(path)
            drivers = (found["all"] if isinstance(found, sb.Experiment) else found).drivers
            assert ("moisture" in drivers) != path.name.startswith("FLX_US-Los")
            assert drivers.filter(["moisture"]).stack().between(0, 1).all()


def test_santa_ritas_duplicates_and_broken_probe(santa_rita):
    site = sb.read(santa_rita / "data.csv.gz", port=1)
    rows = pd.read_csv(santa_rita / "data.csv.gz").query("CSR_PORT == 1")
    assert f"Dropped {rows.duplicated().sum()} exact duplicates." in site.notes
    assert (site.flagged["reason"] == "impossible").sum() == 10
    stuck = site.flagged.loc[site.flagged["reason"] == "stuck", "time"]
    assert stuck.dt.strftime("%m-%d").iloc[[0, -1]].tolist() == ["04-10", "05-11"]
    window = sb.read(santa_rita, start="2017-05-12", end="2018-04-07")
    assert window.collars["readings"].tolist() == [7351, 7216, 7171]


def test_the_towers_rain_travels_with_the_chambers(records, santa_rita):
    towers = sorted(records.glob("towers/USSRM*"))
    site = sb.read(santa_rita, port=3, drivers=towers, units={"swc_2.5_10_avg": "%"})
    assert site.record.set_index("time")["precip"]["2017-07-06"].sum() == pytest.approx(2, abs=0.5)
    assert site.step == pd.Timedelta("1h")


def test_howland_gives_daily_means(records):
    site = sb.read(records / "chambers/d20190610_SIHI_H2", port=20, daily=True)
    assert site.step == pd.Timedelta("1D")
    assert site.name.endswith("(Rh)")


def test_a_wide_table_gives_its_own_ra(records):
    path = records / "chambers/CRK_texas_wide/GPP_SR_Apr24.csv"
    site = sb.read(path, port="SR1")
    assert "GPP" in site.record
    np.testing.assert_allclose(
        site.partition()["Ra"].dropna(), pd.read_csv(path)["Ra"].dropna(), atol=1e-4
    )


def test_licor_files(records):
    raw = sb.read(records / "instruments/SALT_20181005_LT.81x", port=1).record.iloc[0]
    assert raw[["efflux", "temperature", "moisture"]].tolist() == [0.68, 5.117, 0.406]
    assert raw["time"] == pd.Timestamp("2019-02-24 14:09:29")
    probes = {"temperature": "V3_IV", "moisture": "V2_IV"}
    path = records / "instruments/TEMPESTX_FRESH_20210604.txt"
    assert sb.read(path, columns=probes).name.endswith("collar 2 (Rs)")
    with pytest.raises(sb.InputError, match="Every temperature reading"):  # An open circuit.
        sb.read(path, columns=probes, port=1)


def test_a_survey_has_a_collar_for_each_label(records):
    site = sb.read(records / "surveys/premis/SERC_20180509.81x", port=20)
    assert site.collars["readings"].tolist() == [2] * 14
    assert site.readings.query("collar == '20'")["efflux"].tolist() == [2.85, 2.89]
    assert site.record[["efflux", "moisture"]].to_numpy().tolist() == [[2.87, 0.331]]


def test_ameriflux_with_a_missing_and_a_repeated_row(records, tmp_path):
    lines = (records / "towers/AMF_US-CRT_BASE_HH_2-5.csv").read_text().splitlines(keepends=True)
    site = read_text(tmp_path, "".join(lines[:20] + lines[21:40] + lines[39:]))
    assert (len(site.record), len(site.drivers)) == (95, 96)
    assert site.time[0] == pd.Timestamp("2011-01-01 00:15")
    assert site.drivers["moisture"].iloc[0] == pytest.approx(0.4513234)


def test_toa5_with_overlapping_downloads(records, tmp_path):
    [path] = records.glob("instruments/DLG*")
    lines = path.read_text().replace(",2909.38,", ',"NAN",', 1).splitlines(keepends=True)
    (tmp_path / "both.dat").write_text("".join(lines[:100] + lines[:4] + lines[80:]))
    table = sb.read_table(tmp_path / "both.dat")
    assert len(table) == len(lines) - 4
    assert table.attrs["units"]["BattV_Avg"] == "Volts"
    assert table["Teros12(1,1)"].isna().sum() == 1
    with pytest.raises(sb.InputError, match="raw sensor signal"):
        sb.read(path, columns={"temperature": "Teros12(1,2)", "moisture": "Teros12(1,1)"})


def test_check_passes_what_fit_takes_and_no_more(records, santa_rita, tmp_path, capsys):
    figure = ["--figure", str(tmp_path / "overview.png")]
    assert main(["check", str(santa_rita), "--port", "2", *figure]) == 0
    assert "stuck temperature" in capsys.readouterr().out
    assert (tmp_path / "overview.png").read_bytes().startswith(b"\x89PNG")
    for name in ("instruments/SALT_20181005_LT.81x", "towers/AMF_US-CRT_BASE_HH_2-5.csv"):
        assert main(["check", str(records / name), *figure]) == 2
        assert main(["fit", str(records / name), "--out", str(tmp_path / "out")]) == 2


def test_a_download_equals_the_export_and_is_cached(mirror, santa_rita, capsys):
    site = sb.datasets.cosore("SCOTT_SRM", port=2)
    assert "doi:10.3390/soilsystems3010006" in capsys.readouterr().err
    pd.testing.assert_frame_equal(site.record, sb.read(santa_rita, port=2).record, rtol=1e-12)
    mirror[0].shutdown()
    mirror[0].server_close()
    assert sb.read("cosore:d20190617_SCOTT_SRM", port=2).record.equals(site.record)


def test_an_altered_download_is_refused(mirror, tmp_path):
    next(mirror[1].rglob("data.RDS")).write_bytes(b"altered")
    with pytest.raises(sb.InputError, match="checksum"):
        sb.datasets.cosore("SCOTT_SRM")
    assert not list((tmp_path / "cache").rglob("*.RDS"))


def test_without_a_network_the_alternative_is_named(tmp_path, monkeypatch, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SOILBAYES_COSORE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("SOILBAYES_CACHE", str(tmp_path))
        assert main(["fit", "cosore:SCOTT_SRM", "--out", str(tmp_path / "out")]) == 2
        assert "give its path" in capsys.readouterr().err
        with pytest.raises(sb.InputError, match="try d20190617_SCOTT_SRM, "):
            sb.datasets.cosore("scott")
