"""A file as people save or type it gives the clean file's result, or names the cause."""

import gzip
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import soilbayes as sb
from tests.data.samples import assert_holds, clean_table, read_text

TABLE = clean_table()
CSV = TABLE.to_csv(index=False)
HEADER, *ROWS = CSV.splitlines(keepends=True)


def headed(header):
    return header + "\n" + "".join(ROWS)


SAVED = {
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "spaces": TABLE.to_csv(index=False, sep=" ", date_format="%Y-%m-%dT%H:%M"),
    "padded": CSV.replace(",", " , "),
    "byte-order mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old Mac": CSV.replace("\n", "\r"),
    "UTF-16": CSV.encode("utf-16"),
    "Windows": headed("Time,Flux (µmol m-2 s-1),Soil temp (°C),VWC (m³/m³)").encode("cp1252"),
    "gzip": gzip.compress(CSV.encode()),
    "titles": 'Plot 7, north slope\n"Exported 2021-07-01, 09:00"\n\n' + CSV,
    "units row": HEADER + ",umol/m2/s,degC,m3/m3\n" + "".join(ROWS),
    "depths and units": HEADER + ",,5 cm,5 cm\n,umol/m2/s,C,0-1\n" + "".join(ROWS),
    "a count": CSV + "96 records\n",
    "the gas in brackets": headed("time,flux (CO2),temperature,moisture"),
    "blank rows": CSV.replace("\n", "\n,,,\n\n"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "row numbers": TABLE.to_csv(),
    "R row names": TABLE.to_csv(index_label=False),
    "overlapping downloads": HEADER + "".join(ROWS[:60]) + HEADER + "".join(ROWS[40:]),
    "a total": CSV + "Mean,2.0,18.1,0.22\n",
    "capitals": headed("TIMESTAMP,EFFLUX,Tsoil_5cm,SWC_5"),
    "humidity is not Rh": TABLE.assign(RH=30).to_csv(index=False).replace("efflux", "flux"),
    "date and time apart": "date," + CSV.replace(" ", ","),
    "midnight left out": CSV.replace(" 00:00:00", ""),
    "24:00": CSV.replace("2021-06-12 00:00:00", "2021-06-11 24:00:00"),
    "spreadsheet days": TABLE.assign(time=44358 + np.arange(96) / 24).to_csv(index=False),
    **{
        form: TABLE.to_csv(index=False, date_format=form)
        for form in [
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M %p",
            "%d.%m.%Y %H:%M",
            "%Y/%m/%d %H:%M",
            "%d-%b-%Y %H:%M:%S",
            "%B %d, %Y %H:%M",
            "%Y%m%d%H%M",
            "%d/%m/%Y %H%M",
            "%d.%m.%Y %H.%M",
            "%a %d/%m/%Y %Hh",
            "%d-%m-%y %H:%M",
            "%A, %d %B %Y %H:%M",
        ]
    },
}


@pytest.mark.parametrize("way", SAVED)
def test_the_clean_files_result(tmp_path, way):
    site = read_text(tmp_path, SAVED[way])
    assert_holds(site, TABLE)
    assert set(site.record) - set(TABLE) <= {"RH"}


@pytest.mark.parametrize("marker", ["-9999", "NAN", "NA", "", "#N/A", "-", "-9999.0", "#DIV/0!"])
def test_missing_values(tmp_path, marker):
    holed = TABLE.mask(TABLE.index.to_numpy()[:, None] == [-1, 3, 5, 7])
    site = read_text(tmp_path, holed.to_csv(index=False, na_rep=marker))
    assert_holds(site, holed)
    assert len(site.observations) == 95


@pytest.mark.parametrize("code", [-99, 999.9, 99999])
def test_nines_far_from_the_efflux_are_missing(code):
    site = sb.read(TABLE.assign(efflux=TABLE["efflux"].mask(TABLE.index == 3, code)))
    assert len(site.observations) == 95
    assert f"efflux of {code} to mean missing" in repr(site)


GRAMS = "g C m-2 d-1"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + f",{GRAMS},C,1\n" + "".join(ROWS),
        HEADER + f",,,\n,{GRAMS},C,0-1\n" + "".join(ROWS),
        f",{GRAMS},C,m3/m3\n" + CSV,
        TABLE.assign(flux_unit=GRAMS).to_csv(index=False),
        f'"TOA5"\nTIMESTAMP,Rs,Tsoil,VWC\nTS,{GRAMS},C,\n,Smp,Avg,Avg\n' + "".join(ROWS),
    ],
    ids=["under", "after a blank row", "above", "in a column", "TOA5"],
)
def test_units_near_the_header(tmp_path, text):
    expected = TABLE.assign(efflux=TABLE["efflux"] / (12.011 * 0.0864))
    assert_holds(read_text(tmp_path, text), expected)


def test_workbooks(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Plot 7"], "By": ["the field crew"]}).to_excel(
            book, sheet_name="Notes"
        )
        TABLE.to_excel(book, sheet_name="Data", startrow=3, startcol=1)
    assert_holds(sb.read(tmp_path / "book.xlsx"), TABLE)

    with pd.ExcelWriter(tmp_path / "years.xlsx") as book:
        apart = TABLE.assign(date=TABLE["time"].dt.date, time=TABLE["time"].dt.time)
        for year in ("2020", "2021"):
            apart.to_excel(book, sheet_name=year, index=False)
    with pytest.raises(sb.InputError, match="--sheet"):
        sb.read(tmp_path / "years.xlsx")
    assert_holds(sb.read(tmp_path / "years.xlsx", sheet="2021"), TABLE)


def test_pandas_and_xarray_objects():
    before = TABLE.copy()
    assert_holds(sb.read(TABLE.set_index("time")), TABLE)
    dataset = xr.Dataset.from_dataframe(TABLE.set_index("time"))
    dataset["temperature"] = (dataset["temperature"] + 273.15).assign_attrs(units="K")
    assert_holds(sb.read(dataset), TABLE)
    pd.testing.assert_frame_equal(TABLE, before)


def test_day_and_month_are_never_guessed(tmp_path):
    table = clean_table(start="2021-06-01")
    text = table.to_csv(index=False, date_format="%d/%m/%Y %H:%M")
    with pytest.raises(sb.InputError, match=r"01/06/2021.*--day-first"):
        read_text(tmp_path, text)
    assert_holds(read_text(tmp_path, text, dayfirst=True), table)
    for form in ("%d/%m/%Y %H%M", "%a %d/%m/%Y %H:%M", "%d-%m-%y %Hh"):
        text = table.to_csv(index=False, date_format=form)
        assert_holds(read_text(tmp_path, text, dayfirst=True), table)
    for form in ("%y-%m-%d %H:%M", "%y/%m/%d %H:%M"):
        text = table.to_csv(index=False, date_format=form)
        with pytest.raises(sb.InputError, match="--time-format"):
            read_text(tmp_path, text)
        assert_holds(read_text(tmp_path, text, time_format=form), table)


def test_dates_that_a_spreadsheet_half_converted():
    typed = TABLE["time"].dt.strftime("%d/%m/%Y %H:%M").astype(object)
    typed[:48] = list(pd.to_datetime(typed[:48], format="%m/%d/%Y %H:%M"))
    with pytest.raises(sb.InputError, match="swapped their day and month"):
        sb.read(TABLE.assign(time=typed))


def test_zones_as_people_type_them(tmp_path):
    zoned = TABLE["time"].dt.tz_localize("America/Phoenix")
    assert (sb.read(TABLE, timezone="UTC-7").record["time"] == zoned).all()
    text = TABLE.to_csv(index=False, date_format="%Y-%m-%d %H:%M MST")
    assert (read_text(tmp_path, text).record["time"] == zoned).all()
    with pytest.raises(sb.InputError, match="CST does not name one zone"):
        read_text(tmp_path, text.replace("MST", "CST"))


def test_offsets_that_change_with_daylight_saving(tmp_path):
    times = pd.date_range("2021-10-29", periods=96, freq="h", tz="Europe/Berlin")
    site = read_text(tmp_path, TABLE.assign(time=times).to_csv(index=False))
    assert (site.record["time"] == times).all()


@pytest.mark.parametrize(
    ("unit", "one_micromole"),
    [
        ("g C m-2 d-1", 1.0378),
        ("gC/m2/day", 1.0378),
        ("mg C m⁻² h⁻¹", 43.240),
        ("mg CO2-C m-2 hr-1", 43.240),
        ("mg CO₂ m^-2 h^-1", 158.43),
        ("mg CO2 m-2 s-1", 0.044009),
        ("g C m-2 yr-1", 379.04),
        ("μmol CO2 m-2 s-1", 1),
    ],
)
def test_efflux_units_in_the_heading_or_an_option(unit, one_micromole):
    table = TABLE.assign(efflux=TABLE["efflux"] * one_micromole)
    by_heading = sb.read(table.rename(columns={"efflux": f"efflux [{unit}]"}))
    for site in (by_heading, sb.read(table, units={"efflux": unit})):
        np.testing.assert_allclose(site.record["efflux"], TABLE["efflux"], rtol=1e-4)


@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.booleans())
def test_order_duplication_and_units_leave_the_site_unchanged(seed, kelvin, percent, grams):
    rng = np.random.default_rng(seed)
    table = TABLE[rng.random(96) < 0.8]
    messy = pd.concat([table, table.sample(30, random_state=rng)]).sample(frac=1, random_state=rng)
    if kelvin:
        messy["temperature_K"] = messy.pop("temperature") + 273.15
    if percent:
        messy["moisture (%)"] = messy.pop("moisture") * 100
    if grams:
        messy["efflux_gC_m2_d"] = messy.pop("efflux") * 12.011 * 0.0864
    site = sb.read(messy)
    assert_holds(site, table)
    pd.testing.assert_frame_equal(site.drivers, sb.read(table).drivers, rtol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.assign(moisture=25).to_csv(), "'moisture' has a median of 25.*percentage.*--unit"),
        (TABLE.assign(temperature=288).to_csv(), "kelvin"),
        (TABLE.assign(temperature=TABLE["temperature"] * 1.8 + 32).to_csv(), "Fahrenheit"),
        (TABLE.assign(efflux=300).to_csv(), "mass per hour"),
        (headed("time,efflux,temperature,moisture (%)"), "probably a fraction"),
        (headed("time,efflux (mg m-2 h-1),temperature,moisture"), "not a known unit"),
        (headed("time,CO2,temperature,moisture"), "'CO2'.*--column efflux=NAME"),
        (CSV.replace(ROWS[5], "2021-06-11 05:00:00,broken,18,0.2\n"), "'broken', which is not"),
        (CSV.replace(ROWS[5], "2021-06-11 05:00:00,1,5,18,0.2\n"), "more cells"),
        (CSV.replace("2021-06-12 05", "2021-06-31 05"), "2021-06-31"),
        (CSV.replace("2021-06-12 05", "2121-06-12 05"), "2121-06-12.*mistyped year"),
        (CSV.replace("2021-06-12 05", "2012-06-12 05"), "2012-06-12.*mistyped year"),
        (CSV.replace("12 05:00:00", "12 05:00:00+02:00"), "with and without a time zone"),
        (TABLE.to_csv(index=False, date_format="%Y-%m-%d"), "time of day"),
        (TABLE.to_csv(index=False, date_format="%H:%M"), "not a date"),
        (TABLE.to_csv(index=False, date_format="%Y-%m-%d %I:%M"), "AM/PM"),
        (CSV + "time,temperature,efflux,moisture\n2021-07-01,18,2,0.2\n", "a new header has"),
        (HEADER, "no rows"),
        ("".join(ROWS), "no row of column names"),
        (gzip.compress(CSV.encode())[:-20], "damaged gzip"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(sb.InputError, match=message):
        read_text(tmp_path, text)


def test_size_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("soilbayes.data.limits.MAX_BYTES", 10_000)
    with pytest.raises(sb.InputError, match="unpacked"):
        read_text(tmp_path, gzip.compress(CSV.encode() * 10))
    monkeypatch.setattr("soilbayes.data.limits.MAX_ROWS", 50)
    with pytest.raises(sb.InputError, match="50 rows"):
        read_text(tmp_path, CSV)
    monkeypatch.undo()
    with pytest.raises(sb.InputError, match="over 40 years"):
        sb.read(TABLE.assign(time=pd.date_range("1950", periods=96, freq="YS")))


LI8100 = (
    "LI-8100:\t1\nPort#:\t1\nV2 Info:\t1\tSM\nV3 Info:\t1\tTHERM\nType\tDate\tV2\tV3\n"
    "2\t2021-06-11 10:00:00\t0.2\t15\nExp_Flux:\t1.5\n"
)
TOA5 = (
    '"TOA5","x"\n"TIMESTAMP","T_Avg","VWC"\n"TS","Deg C",""\n"","Avg","Smp"\n'
    '"2021-06-11 10:00:00",5,.2\n'
)
PIECES = [
    b",",
    b"\n",
    b"\t",
    b'"',
    b"\0",
    b"-",
    b"9",
    b":",
    b" ",
    b"NAN",
    b"\xff",
    b"1e999",
    b"%",
    b"Z",
]


@settings(max_examples=400)
@given(
    st.sampled_from(
        ["", CSV[:250], SAVED["%d/%m/%Y %H:%M"][:200], SAVED["%Y%m%d%H%M"][:150], LI8100, TOA5]
    ),
    st.lists(
        st.tuples(st.integers(0, 250), st.integers(0, 9), st.sampled_from(PIECES) | st.binary()),
        max_size=4,
    ),
)
def test_arbitrary_bytes_give_a_site_or_our_error(tmp_path, sample, edits):
    content = sample.encode()
    for position, length, piece in edits:
        content = content[:position] + piece + content[position + length :]
    with suppress(sb.InputError):
        assert np.isfinite(read_text(tmp_path, content).drivers.to_numpy(float)).all()
