"""What a column measures, and in which unit."""

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.data.tower import read_tower
from tests.data.samples import assert_holds, clean_table

TABLE = clean_table()
GRAMS_A_DAY = 12.011 * 0.0864


def headed(role, heading, factor=1.0):
    return TABLE.drop(columns=role).assign(**{heading: TABLE[role] * factor})


@pytest.mark.parametrize(
    ("heading", "one_micromole"),
    [
        ("Flux, kg C/ha/d", 10 * GRAMS_A_DAY),
        ("efflux (Mg C m-2 yr-1)", 365.25e-6 * GRAMS_A_DAY),
        ("Rs [Mg C ha-1 yr-1]", 3.6525 * GRAMS_A_DAY),
        ("resp_tC_ha_yr", 3.6525 * GRAMS_A_DAY),
        ("flux (gC/(m2 d))", GRAMS_A_DAY),
        ("CO2-C flux (mg m-2 h-1)", GRAMS_A_DAY / 0.024),
        ("flux (g m-2 h-1 CO2)", 44.009 * 0.0036),
        ("FCO2 [umol+1m-2s-1]", 1),
        ("flux_mmol_m2_h_mean", 3.6),
        ("flux_umol", 1),
    ],
)
def test_a_unit_counts_however_it_is_written(heading, one_micromole):
    table = headed("efflux", heading, one_micromole)
    assert_holds(sb.read(table), TABLE)
    unknown = table.rename(columns={heading: f"Mein {heading}"})
    assert_holds(sb.read(unknown, columns={"efflux": f"Mein {heading}"}), TABLE)


@pytest.mark.parametrize(
    ("heading", "cause"),
    [
        ("flux_g_m2_h", "C or CO2"),
        ("Rs_mg_m2_s", "C or CO2"),
        ("flux_CO2_g_m2_h", "C or CO2"),
        ("Resp_mgC", "lacks an area or a time"),
    ],
)
def test_half_a_unit_is_refused_until_it_is_given(heading, cause):
    table = headed("efflux", heading, GRAMS_A_DAY)
    for columns in ({}, {"efflux": heading}):
        with pytest.raises(sb.InputError, match=f"{cause}.*--unit efflux=UNIT"):
            sb.read(table, columns=columns)
        assert_holds(sb.read(table, columns=columns, units={"efflux": "g C m-2 d-1"}), TABLE)


def test_megagrams_that_lost_their_capital_are_refused():
    with pytest.raises(sb.InputError, match="such as mol or Mg"):
        sb.read(headed("efflux", "flux_mg_c_ha_yr", 3.6525 * GRAMS_A_DAY))


@pytest.mark.parametrize(
    "heading", ["Temperature (air) [°C]", "Temp (chamber)", "temperature_2m", "T (°C) [headspace]"]
)
def test_the_airs_temperature_is_used_only_when_named(heading):
    air = headed("temperature", heading)
    with pytest.raises(sb.InputError, match="--column temperature=NAME"):
        sb.read(air)
    assert_holds(sb.read(air, columns={"temperature": heading}), TABLE)
    both = air.assign(
        **{heading: 3.0, "Temp": 4.0, "Temperature (soil) [°C]": TABLE["temperature"]}
    )
    assert_holds(sb.read(both), TABLE)


@pytest.mark.parametrize("heading", ["Moisture (air) (%)", "Moisture (%RH)", "Water (mmol/mol)"])
def test_humidity_is_not_moisture(heading):
    assert_holds(
        sb.read(pd.concat([pd.Series(55.0, TABLE.index, name=heading), TABLE], axis=1)), TABLE
    )


@pytest.mark.parametrize(
    ("heading", "factor", "options"),
    [
        ("Soil moisture (WFPS) (%)", 200, {"porosity": 0.5}),
        ("WFPS", 2, {"bulk_density": 1.325}),
        ("moisture (% WFPS)", 200, {"porosity": 0.5}),
        ("GWC (%)", 100 / 1.25, {"bulk_density": 1.25}),
        ("soil water content (g/g)", 1 / 0.1, {"bulk_density": 0.1}),
        ("moisture_gravimetric", 1 / 1.25, {"bulk_density": 1.25}),
    ],
)
def test_moisture_that_is_not_volumetric(heading, factor, options):
    table = headed("moisture", heading, factor)
    with pytest.raises(sb.InputError, match=f"not of the soil's volume.*{next(iter(options))}="):
        sb.read(table)
    assert_holds(sb.read(table, **options), TABLE)
    assert_holds(sb.read(table.assign(VWC=TABLE["moisture"])), TABLE)


def test_a_signal_is_not_offered_as_a_percentage():
    signal = TABLE.assign(moisture=TABLE["moisture"] + 1.2)
    with pytest.raises(sb.InputError, match="raw sensor signal or a broken probe; calibrate"):
        sb.read(signal)
    assert "drier than almost any soil" in repr(sb.read(signal, units={"moisture": "%"}))


def test_one_broken_probe_refuses_no_other_collar(records):
    folder = records.parent / "cases/instruments/cosore_one_bad_port/ds"
    site = sb.read(folder, port=2)
    assert len(site.observations) == 24
    assert site.record["temperature"].agg(["min", "max"]).tolist() == [11, 16.99]
    assert "collar 1" not in sb.read(folder).name


def test_fahrenheit_is_not_taken_for_a_broken_probe():
    both = pd.concat(
        [TABLE.assign(port=1, temperature=43.0), TABLE.assign(port=2, temperature=49.0)]
    )
    with pytest.raises(sb.InputError, match="Fahrenheit"):
        sb.read(both)


def measured(tmp_path, header, row):
    (tmp_path / "m.csv").write_text(f"date,quantity,{header}\n2021-06-12,{row}\n", "utf-8")
    return sb.read(TABLE).with_measurements(tmp_path / "m.csv").measurements.iloc[0]


@pytest.mark.parametrize(
    ("header", "row", "value", "unit"),
    [
        ("value,sd,unit", "soc,42,4.2,Mg C ha-1", 42, "t C ha-1"),
        ("value,sd,unit", "soc,0.04,0.004,MgCm-3", 40, "mg C cm-3"),
        ("value,sd,unit", "soc,40,4,mgCcm-3", 40, "mg C cm-3"),
        ("value,sd,unit", "soc,42000,4200,kg/ha", 4200, "g C m-2"),
        ("value,sd,unit of value", "soc,4.2,0.42,kg C m-2", 4.2, "kg C m-2"),
        ("Value (kg C/m2),SD", "soc,4.2,0.42", 4.2, "kg C m-2"),
        ("value,sd,unit", "radiocarbon,5,0.5,‰", 5, ""),
    ],
)
def test_units_of_stocks(tmp_path, header, row, value, unit):
    found = measured(tmp_path, header, row)
    np.testing.assert_allclose([found["value"], found["sd"]], [value, value / 10])
    assert found["unit"] == unit


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("radiocarbon,105,0.5,", "pMC"),
        ("radiocarbon,105,3,pMC", "no unit"),
        ("radiocarbon,105,3,%", "no unit"),
        ("soc,4,0.4,%", "no unit"),
        ("soc,40,4,Mg C cm-3", "megagram"),
    ],
)
def test_stocks_in_a_doubtful_unit_are_refused(tmp_path, row, message):
    with pytest.raises(sb.InputError, match=message):
        measured(tmp_path, "value,sd,unit", row)


def test_a_vapour_deficit_in_pascals_is_refused(records):
    with pytest.raises(sb.InputError, match="looks like Pa"):
        read_tower(records.parent / "cases/tables/tower_vpd_pa.csv")


def test_an_assumed_unit_is_stated_with_its_yearly_sum():
    yearly = TABLE["efflux"].mean() * GRAMS_A_DAY * 365.25
    assert f"would then make {yearly:,.0f} g C m-2 in a year" in repr(sb.read(TABLE))
    units = {"efflux": "umol m-2 s-1", "temperature": "C", "moisture": "fraction"}
    assert "Assumed" not in repr(sb.read(TABLE, units=units))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"porosity": 0.5}, "none here needs it"),
        ({"bulk_density": 1.2}, "none here needs it"),
        ({"porosity": 50}, "between 0 and 1"),
        ({"ignore": "flags"}, "no column 'flags'"),
    ],
)
def test_an_option_without_a_use_is_refused(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.read(TABLE, **options)


@pytest.mark.parametrize(
    "heading",
    [
        "gC_m2_d",
        "flux_gC_m2_d_corr",
        "fluxgCm2d",
        "efflux gC/(m2 d)",
        "呼吸\uff08g C m-2 d-1\uff09",
    ],
)
def test_a_unit_counts_anywhere_in_a_named_heading(heading):
    assert_holds(
        sb.read(headed("efflux", heading, GRAMS_A_DAY), columns={"efflux": heading}), TABLE
    )


@pytest.mark.parametrize(
    "heading", ["flujo_gC_m2_dia", "flux_lbC_ac_d", "flux_ppm_s", "Flux, Ж/м2"]
)
def test_a_unit_that_is_not_known_is_not_passed_over(heading):
    with pytest.raises(sb.InputError, match="not a known unit"):
        sb.read(headed("efflux", heading), columns={"efflux": heading})


@pytest.mark.parametrize("heading", ["Moisture (% dw)", "SWC_gg", "SoilWFPS", "soilMoistureGrav"])
def test_a_percent_sign_does_not_make_a_moisture_volumetric(heading):
    with pytest.raises(sb.InputError, match="not of the soil's volume"):
        sb.read(
            headed("moisture", heading, 100), columns={"moisture": heading}, units={"moisture": "%"}
        )


@pytest.mark.parametrize("units", [{}, {"moisture": "%"}])
def test_a_moisture_that_turns_to_percent_is_refused(units):
    mixed = TABLE.assign(moisture=TABLE["moisture"] * np.where(TABLE.index > 60, 100, 1))
    with pytest.raises(sb.InputError, match="both fractions and percentages"):
        sb.read(mixed, units=units)


@pytest.mark.parametrize(
    "heading", ["SoilTC_Avg", "5cm soil temp", "ST5", "T5", "Soil Temp (5 cm, °C)", "Tsoil (2 in)"]
)
def test_a_probe_in_the_soil_comes_before_a_bare_temperature(heading):
    weather = TABLE[["time"]].assign(Temp=TABLE["temperature"] + 3)
    assert_holds(sb.read(headed("temperature", heading), drivers=weather), TABLE)


def test_the_records_unit_does_not_overrule_a_loggers_own():
    logger = TABLE[["time"]].assign(**{"VWC (m3/m3)": TABLE["moisture"]})
    record = headed("moisture", "moisture", 100)
    assert_holds(sb.read(record, drivers=logger, units={"moisture": "%"}), TABLE)


def test_columns_that_went_unread_are_named():
    assert "among 'Erde'" in repr(sb.read(TABLE, drivers=TABLE[["time"]].assign(Erde=4.0)))
    visits = TABLE[10::25].assign(
        time=TABLE["time"].dt.date, Wann=TABLE["time"].dt.strftime("%H:%M")
    )
    assert "If 'Wann' holds it" in repr(sb.read(visits))


@pytest.mark.parametrize(
    "heading", ["soil_flux_d", "Rs_mean_day", "flux w/o outliers", "Rs (soil)"]
)
def test_a_heading_without_a_unit_is_not_given_one(heading):
    assert_holds(
        sb.read(headed("efflux", heading).assign(Unit="A"), columns={"efflux": heading}), TABLE
    )


def test_a_unit_is_for_the_files_that_state_none():
    files = [headed("efflux", "Exp_Flux")[:50], headed("efflux", "flux", GRAMS_A_DAY)[50:]]
    assert_holds(sb.read(files, units={"efflux": "g C m-2 d-1"}), TABLE)


def test_the_shallowest_of_several_loggers_and_the_efflux_as_measured():
    loggers = [
        TABLE[["time"]].assign(Tsoil_30cm=TABLE["temperature"] - 4),
        headed("temperature", "Tsoil_5cm").drop(columns="efflux"),
    ]
    fluxes = TABLE[["time"]].assign(Rs=TABLE["efflux"], Rs10=1.1, Rs20=2.4)
    assert_holds(sb.read(fluxes, drivers=loggers), TABLE)


def test_no_unit_is_assumed_beside_a_file_in_another():
    grams = headed("efflux", "flux", GRAMS_A_DAY)
    files = [grams[:50].rename(columns={"flux": "flux (g C m-2 d-1)"}), grams[50:]]
    with pytest.raises(sb.InputError, match="has no unit, and another"):
        sb.read(files)
    assert_holds(sb.read(files, units={"efflux": "g C m-2 d-1"}), TABLE)
