"""The files of instruments and loggers. All numbers are made up."""

import json
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.data.formats import open_table
from tests.data.samples import assert_holds, clean_table

TABLE = clean_table(48)
FLUXES = TABLE[["time", "efflux"]]


@pytest.fixture
def save(tmp_path):
    def write(text, name="file.txt"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def rows(template):
    """A line for each row of the table."""
    return "".join(template.format(**row) + "\n" for row in TABLE.to_dict("records"))


def observation(day, label="A", port=0, thermistor="V4", warning="", footer="Exp_Flux:\t2.5\n"):
    stamp = f"2023-06-{day:02} 10:00:00"
    return (
        f"LI-8100:\t1a0\nFile Name:\tsurvey\nPort#:\t{port}\nLabel:\t{label}\nV2 Info:\t0\tSM\n"
        f"{thermistor} Info:\t0\tTHERM\nType\tEtime\tDate\tTcham\tV2\tV3\tV4\n"
        f"1\t0\t{stamp}\t25\t0.9\t9\t9\n"
        + f"-1\t0\t{stamp}\t{warning}\n" * bool(warning)
        + f"2\t0\t{stamp}\t25\t0.3\t13\t14\n{footer}\n"
    )


def test_li8100_labels_are_collars_and_warnings_void_a_closure(save):
    closures = [observation(day, label) for day in (1, 2, 3) for label in ("1.1", "1.10")]
    path = save("".join(closures) + observation(4, "1.1", warning="Chamber close not detected"))
    site = sb.read(path, port="1.1")
    assert site.collars["readings"].tolist() == [3, 3]
    assert any("Set aside 1 " in note and "close not detected" in note for note in site.notes)
    kept = sb.read(path, port="1.1", columns={"efflux": "Exp_Flux unscreened"})
    assert kept.record["efflux"].count() == 4


def test_li8100_takes_the_co2_among_its_gases_and_each_ports_own_channel(save):
    footer = "GasColumnID:\tCH4\tCdry\nExp_Flux:\t-0.001\t2.5\n"
    ports = {1: "V3", 2: "V4"}
    text = "".join(
        observation(day, "plot", port, channel, footer=footer)
        for day in (1, 2, 3)
        for port, channel in ports.items()
    )
    for port, temperature in ((1, 13), (2, 14)):
        first = sb.read(save(text), port=port).record.iloc[0]
        assert first[["efflux", "temperature", "moisture"]].tolist() == [2.5, temperature, 0.3]


def test_a_second_gas_and_a_second_fit_are_not_collars(save):
    header = "Date_IV\tExp_Flux[2]\tLin_Flux\tExp_Flux\tTcham_IV\tV2_IV\tV3_IV\n"
    path = save(header + rows("{time}\t-0.1\t1\t{efflux}\t30\t{moisture}\t{temperature}"))
    site = sb.read(path, columns={"temperature": "V3_IV", "moisture": "V2_IV"})
    assert_holds(site, TABLE)
    assert len(site.collars) == 1


LI8250 = (
    "LI-8250,LI-8250,LI-8250,CHAMBER,FLUX_LI-7810,FLUX_LI-870,CHAMBER,CHAMBER\n"
    "DATE,TIME,PORT,TA,FCH4_DRY,FCO2,SWC_1,TS_1\n"
    "[YYYYMMDD],[HHMMSS],[#],[C],[nmol+1m-2s-1],[umol+1m-2s-1],[m+3m-3],[C]\n"
) + rows("{time:%Y%m%d},{time:%H%M%S},1,30,-1,{efflux},{moisture},{temperature}")
SOILFLUXPRO = (
    "LI-8250,CHAMBER,CHAMBER,CHAMBER,LI-870,LI-870,LI-7810\n"
    "DATE_TIME initial_value,TS_1 range,TS_1 initial_value,SWC_1 mean,FCO2_DRY LIN,FCO2_DRY,"
    "FCO2_DRY\n[YYYY-MM-DD HH:MM:SS],[C],[C],[m+3m-3]" + ",[umol+1m-2s-1]" * 3 + "\n"
) + rows("{time:%Y/%m/%d %H:%M:%S},0.1,{temperature},{moisture},1,{efflux},9")
EOSANALYZE = (
    "Year,Julian Day,Multiplexer Port,Chamber Error Status, Water Content (fraction),"
    "Chmbr. Temperature (K),  Flux CO2 (L) (umol/m^2/s),  Flux CO2 (E) (umol/m^2/s),"
    "Flux CH4 (E) (nmol/m^2/s)\n"
) + "".join(
    f"2021,{162 + hour / 24:.6f},3,0,0.02,300,1,{efflux},-1\n"
    for hour, efflux in enumerate(TABLE["efflux"])
)
EOSFD = '"Month","Day","Year","Time","Flux","Temperature (C)","CO2 Soil (ppm) ","CO2 ATM (ppm)"\n'
EOSFD += rows("{time:%m,%d,%y,%H:%M:%S},  {efflux}, 30.0, 610.00, 420.00")


@pytest.mark.parametrize("text", [LI8250, LI8250 * 2, SOILFLUXPRO], ids=["day", "joined", "export"])
def test_li8250_summaries(save, text):
    site = sb.read(save(text))
    assert_holds(site, TABLE)
    assert len(site.collars) == 1


@pytest.mark.parametrize("text", [EOSFD, EOSANALYZE], ids=["eosFD", "eosAnalyze"])
def test_eosense_gives_fluxes_and_no_soil_probe(save, text):
    assert_holds(sb.read(save(text), drivers=TABLE.drop(columns="efflux")), TABLE)
    with pytest.raises(sb.InputError, match="temperature"):
        sb.read(save(text))


def test_eosanalyze_closures_with_an_error_are_set_aside(save):
    path = save(EOSANALYZE.replace(",3,0,", ",3,4,", 2))
    assert sb.read(path, drivers=TABLE.drop(columns="efflux")).record["efflux"].count() == 46


def smart_chamber(moisture):
    def repetition(day, flux):
        return {
            "header": {"Date": f"2023-06-0{day} 10:00:00", "TimeZone": "America/New_York"},
            "data": {"soil_t": [9999], "soilp_t": [14, 15], "soilp_m": [moisture]},
            "footer": {"fluxes": [{"name": "ch4", "F_o": np.nan}, {"name": "co2", "F_o": flux}]},
        }

    datasets = [
        {label: {"reps": {"REP_1": repetition(day, flux)}}}
        for day in (1, 2, 3)
        for label, flux in (("A", 2.0), ("B", 5.0))
    ]
    return json.dumps({"name": "survey", "datasets": datasets}).replace("NaN", "nan")


def test_smart_chamber(save):
    first = sb.read(save(smart_chamber(0.3)), port="B").record.iloc[0]
    assert first[["efflux", "temperature", "moisture"]].tolist() == [5, 14.5, 0.3]
    assert "moisture" not in open_table(save(smart_chamber(0))).roles


def egm5(tag, day, plot, process):
    return (
        f"{tag},0{day}/06/23,10:00:00, {plot}, 3, 423, 990.0, 300, 0.0, 0.0, 0.0, 0, 0.0000, 0,"
        f"14.0,20.0,30.0, {process}, 3, 60, 0.4000, 0.4200\n"
    )


EGM5 = (
    "Tag(M3),Date,Time,Plot_No,Rec_No,CO2,Pressure,Flow,H2O,Tsen,O2,Error,Aux_V,PAR,Tsoil,Tair,"
    "Msoil\n\n"
)


def test_egm5_reads_only_the_results_of_soil_respiration(save):
    closures = [f"Start\n{egm5('M5', d, 7, 25)}{egm5('R5', d, 7, 25)}End\n" for d in (1, 2, 3)]
    path = save(EGM5 + egm5("R5", 1, 1, 13) + "".join(closures) + egm5("R5", 4, 7, 55))
    record = sb.read(path).record
    assert record["time"].dt.strftime("%m-%d").tolist() == ["06-01", "06-02", "06-03"]
    quadratic = 0.42 / 44.009 / 3600 * 1e6
    np.testing.assert_allclose(
        record[["efflux", "temperature", "moisture"]], [[quadratic, 14, 0.3]] * 3
    )
    linear = sb.read(path, columns={"efflux": "Linear rate"}).record["efflux"]
    np.testing.assert_allclose(linear, quadratic * 0.40 / 0.42)


ZL6 = [
    ["z6-00001", "Port 1", "Port 2", "Port 2", "Port 3", "Port 3", "Port 8"],
    ["Records: 48", "ATMOS 14", "TEROS 11", "TEROS 11", "TEROS 11", "TEROS 11", "Barometer"],
    [
        "Timestamp",
        " °C Air Temperature",
        *[" m³/m³ Water Content", " °C Soil Temperature"] * 2,
        " °C Logger Temperature",
    ],
    *([f"{r.time}", 30, r.moisture, r.temperature, 0.4, 9, 35] for r in TABLE.itertuples()),
]


def workbook(path, sheets):
    book = openpyxl.Workbook()
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


def test_zl6_joins_its_configurations_and_skips_raw_sheets(tmp_path, save):
    raw = ZL6[:3] + [[line[0], *[2000] * 6] for line in ZL6[3:]]
    without_port_1 = [[line[0], *line[2:]] for line in ZL6[:3] + ZL6[20:]]
    sheets = {
        "Processed Data Config 1": ZL6[:20],
        "Raw Data Config 1": raw,
        "Processed Data Config 2": without_port_1,
        "Metadata": [["Device Name", "Plot one"], ["Serial Number", "z6-00001"]],
    }
    assert_holds(sb.read(FLUXES, drivers=workbook(tmp_path / "z.xlsx", sheets)), TABLE)
    text = "".join(",".join(map(str, line)) + "\n" for line in ZL6)
    assert_holds(sb.read(FLUXES, drivers=save(text)), TABLE)


SERIALS = "LGR S/N: 10, SEN S/N: 10"


@pytest.mark.parametrize(
    "header",
    [
        f'"Plot Title: 10"\n"#","Date Time, GMT-05:00","Temp, °F ({SERIALS}, LBL: Air)",'
        f'"Temp, °F ({SERIALS}, LBL: soil 5 cm)","Water Content, m³/m³ ({SERIALS})",'
        '"Coupler Attached (LGR S/N: 10)"\n',
        "#,Date-Time (EST),Integrated Temperature (°F),Ch:2 - Temperature   (°F),"
        "Ch:3 - Water Content (m³/m³),Host Connected\n",
    ],
    ids=["HOBOware", "HOBOconnect"],
)
def test_hobo_has_its_zone_and_unit_in_the_headings(save, header):
    lines = (
        f"{n},{r.time:%m/%d/%Y %I:%M:%S %p},90,{r.temperature * 1.8 + 32},{r.moisture},\n"
        for n, r in enumerate(TABLE.itertuples())
    )
    path = save(header + "".join(lines))
    in_utc = TABLE.assign(time=(TABLE["time"] + pd.Timedelta("5h")).dt.tz_localize("UTC"))
    assert_holds(sb.read(in_utc[["time", "efflux"]], drivers=path, dayfirst=False), in_utc)


def test_tomst_gives_the_soils_temperature_in_utc_and_no_moisture(save):
    path = save(rows("0;{time:%Y.%m.%d %H:%M};4;{temperature};25.5;26.25;1900;202;0;"))
    local = TABLE.assign(time=TABLE["time"] + pd.Timedelta("2h")).drop(columns="temperature")
    site = sb.read(local, drivers=path, timezone="Europe/Prague")
    np.testing.assert_allclose(site.record[list(TABLE)[1:]], TABLE.iloc[:, 1:])
    assert any("needs calibration" in note for note in site.notes)


TOWER = "# Site: US-Abc\n# Version: 1-5\n"
TOWER += "TIMESTAMP_START,TA_1_1_1,TS_PI_1_2_A,TS_PI_1_1_A,SWC_PI_1_1_A_SD,SWC_PI_1_1_A,P_PI_F,"
TOWER += "GPP_NT_CUT_REF\n" + rows("{time:%Y%m%d%H%M},30,5,{temperature},2,25,0.5,{efflux}")


def test_ameriflux_with_qualified_names_in_its_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "AMF.zip", "w") as archive:
        archive.writestr("AMF_US-Abc_BIF_20240101.xlsx", "about the site")
        archive.writestr("AMF_US-Abc_BASE_HR_1-5.csv", TOWER)
    drivers = sb.read(tmp_path / "AMF.zip").drivers
    assert drivers.index[0] == pd.Timestamp("2021-06-11 00:30")
    np.testing.assert_allclose(drivers[["temperature", "gpp"]], TABLE[["temperature", "efflux"]])
    np.testing.assert_allclose(drivers[["moisture", "rain"]], [[0.25, 0.5]] * 48)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Model:\tLI-7810\nDATAH\tSECONDS\tDATE\tTIME\tCO2\n", "LI-78xx.*SoilFluxPro"),
        ('"TOB1","station"\n"SECONDS","T"\n', "CardConvert"),
        (observation(1, footer=""), "LI-8100 file without fluxes"),
        (observation(1, warning="IRGA not ready"), "every closure.*IRGA not ready"),
        ("Date_IV\tExp_Flux[2]\n2023-06-01 10:00\t-0.1\n", "not known to be CO2"),
        (LI8250.replace("FCO2", "CO2_DRY"), "no fluxes"),
        (smart_chamber(0.3)[:-40], "not a whole Smart Chamber file"),
        (smart_chamber(0.3).replace("co2", "n2o"), "without fluxes of CO2"),
        (EGM5 + egm5("M5", 1, 1, 25), "without results"),
        (EOSANALYZE.replace("Year,", "").replace("2021,", ""), "add a column headed Year"),
    ],
    ids=lambda value: value if len(value) < 35 and "\n" not in value else "",
)
def test_a_format_without_usable_fluxes_is_named(save, text, message):
    with pytest.raises(sb.InputError, match=message):
        sb.read(save(text))


@pytest.mark.parametrize(
    ("members", "message"),
    [(["data.csv", "metadata.json"], "LI-8250.*SoilFluxPro"), (["a.csv", "b.csv"], "unzip it")],
)
def test_archives_without_one_table(tmp_path, members, message):
    with zipfile.ZipFile(tmp_path / "file.zip", "w") as archive:
        for member in members:
            archive.writestr(member, TABLE.to_csv())
    with pytest.raises(sb.InputError, match=message):
        sb.read(tmp_path / "file.zip")


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("plot,date,time,efflux,Tsoil,VWC", "R5,{time:%d/%m/%Y,%H:%M:%S}"),
        ("TIMESTAMP_START,Rs,TS_1_1_1,VWC", "{time:%Y%m%d%H%M}"),
        ("Date,CO2,efflux,Tsoil,VWC\n[YYYY-MM-DD],[ppm],[umol m-2 s-1],[C],", "{time},420"),
        ("time,[CO2]_ppm,efflux,Tsoil,VWC", "{time},420"),
        ("Field notes, 2021\ntime,RN,efflux,TS,VWC", "{time},100"),
    ],
    ids=["EGM-5", "AmeriFlux", "LI-8250", "LGR", "TOA5"],
)
def test_a_users_table_that_resembles_an_instruments_is_read_as_it_is(save, header, template):
    text = header + "\n" + rows(template + ",{efflux},{temperature},{moisture}")
    assert_holds(sb.read(save(text), dayfirst=True), TABLE)


LINES = [list(TABLE), *TABLE.to_numpy().tolist()]


@pytest.mark.parametrize(
    "titles_and_headings",
    [("first", "second", ["Date", "Rs", "Tsoil"]), ("2020", "2021", ["Date", "Atmung", "Tsoil"])],
)
def test_no_sheet_of_a_record_is_left_out(tmp_path, titles_and_headings):
    first, second, headings = titles_and_headings
    sheets = {first: LINES, second: [headings] + [line[:3] for line in LINES[1:]]}
    with pytest.raises(sb.InputError, match=f"'{first}', '{second}'.*--sheet"):
        sb.read(workbook(tmp_path / "book.xlsx", sheets))


def test_a_stray_cell_costs_no_memory(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "book.xlsx", {"Data": LINES}))
    book["Data"]["ZZ20000"] = "x"
    book.save(tmp_path / "book.xlsx")
    tracemalloc.start()
    table = open_table(tmp_path / "book.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # Its 14 million cells would take 112 MB as pointers alone.
    assert table.cells["efflux"].dropna().tolist() == TABLE["efflux"].tolist()


def test_greek_letters_and_empty_unnamed_columns(save):
    headings = ["time", "efflux (\u03bcmol m-2 s-1)", "temperature (°C)"]
    text = ",".join(headings) + ",\n" + rows("{time},{efflux},{temperature},")
    assert list(open_table(save(text)).cells) == headings


@pytest.mark.parametrize("factor", [1, 100])
def test_a_cosore_dataset_known_to_hold_percent_is_divided_only_if_it_does(tmp_path, factor):
    (folder := tmp_path / "d20200407_WANG").mkdir()
    table = TABLE.assign(moisture=TABLE["moisture"] * factor)
    names = ["time", "CSR_FLUX_CO2", "CSR_T5", "CSR_SM5"]
    table.to_csv(folder / "data.csv", index=False, header=names)
    site = sb.read(folder)
    assert_holds(site, TABLE)
    assert any("in percent" in note for note in site.notes) == (factor == 100)
