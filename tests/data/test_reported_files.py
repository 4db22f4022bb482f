"""Made-up files in the form of real exports, each against the values that it was made from."""

import pandas as pd
import pytest

import soilbayes as sb

DRIVERS = {"drivers": "drivers.csv"}
#: The file and its options; then its collars, its observations, and the first efflux.
READ = {
    "egm5_results": ("egm5.txt", {"dayfirst": True}, 1, 4, 0.42 / 0.158432),
    "eosfd_two_digit_year": ("eosfd.csv", DRIVERS, 1, 24, 2.5),
    "fluxible_nee_and_er": ("flux.csv", DRIVERS | {"units": {"efflux": "mmol/m2/h"}}, 4, 6, 10),
    "li8100_survey_labels": ("survey.81x", {}, 3, 4, 1.0),
    "li8250_daily_summary": ("summary.csv", {}, 2, 24, 3.5),
    "quiet_winter_probe": ("flux.csv", {"units": {"moisture": "%"}}, 1, 144, 0.8),
    "smartchamber_gases_in_rows": ("flux.csv", DRIVERS | {"columns": {"efflux": "F_o"}}, 1, 6, 8),
    "smartchamber_json": ("survey.json", {}, 1, 2, 2.1),
    "soilfluxpro_export": ("export.csv", {}, 2, 24, 3.5),
    "survey_partial_datetime": ("survey.csv", {"units": {"moisture": "%"}}, 2, 10, 2.0),
    "tomst_tms4": ("flux.csv", {"drivers": "data_90000001_0.csv"}, 1, 12, 2.5),
    "zl6_drivers": ("flux.csv", {"drivers": "zl6.xlsx"}, 1, 24, 2.5),
}
REFUSED = {
    "instruments/day_366_in_common_year/flux.csv": "366",
    "instruments/moisture_signal_called_percent/ds": "raw sensor signal or a broken probe",
    "instruments/smartchamber_json/obs.82z": "SoilFluxPro",
    "tables/air_only.csv": "not the soil's temperature",
    "tables/unit_in_heading.csv": "C or CO2",
    "tables/wfps.csv": "--porosity",
    "tables/yy_mm_dd_monthly.csv": "--time-format",
}


@pytest.fixture
def cases(records):
    return records.parent / "cases"


@pytest.mark.parametrize("case", READ)
def test_an_export_gives_its_readings(cases, monkeypatch, case):
    file, options, collars, observations, first = READ[case]
    monkeypatch.chdir(cases / "instruments" / case)
    site = sb.read(file, **options)
    if isinstance(site, sb.Experiment):
        site = sb.read(file, port=site.collars.index[0], **options)
    assert (len(site.collars), len(site.observations)) == (collars, observations)
    assert site.observations["efflux"].iloc[0] == pytest.approx(first, rel=1e-4)


@pytest.mark.parametrize("path", REFUSED)
def test_a_doubtful_file_is_refused_for_its_cause(cases, path):
    with pytest.raises(sb.InputError, match=REFUSED[path]):
        sb.read(cases / path)


@pytest.mark.parametrize("name", ["air_and_soil", "greek_mu", "megagrams", "two_collars_Label"])
def test_a_table_gives_the_plain_ones_record(cases, name):
    plain, site = (sb.read(cases / f"tables/{file}.csv") for file in ("plain", name))
    expected = plain.record[: 60 if name == "greek_mu" else None]
    pd.testing.assert_frame_equal(site.record[list(expected)], expected, rtol=2e-4)
