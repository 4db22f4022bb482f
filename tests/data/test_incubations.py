"""Tables of incubations as people type them. All are made up."""

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.data.incubation.read import is_incubation
from soilbayes.data.incubation.units import respiration_unit

CARBON = "25 mg C g-1"
DAYS = [1, 3, 7, 14, 28, 56]
RATES = [40.0, 31.0, 22.0, 14.0, 9.5, 8.0]
CO2 = 12.011 / 44.009


def long_table():
    rows = [
        (f"{temperature}{jar}", day, temperature, round(rate * level * temperature / 20, 3))
        for temperature in (15, 25)
        for jar, level in (("a", 0.9), ("b", 1.1))
        for day, rate in zip(DAYS, RATES, strict=True)
    ]
    return pd.DataFrame(rows, columns=["jar", "day", "temperature", "respiration"])


def essence(jars):
    """Each record's temperature, its days, and its readings in µg C g-1."""
    found = []
    for site in jars.values():
        rows = site.to_dataframe().sort_values(["day", "efflux"])
        temperature = site.drivers["temperature"].iloc[0]
        found.append([temperature, *rows["day"], *rows["efflux"] / site.kind.factor])
    return sorted(found)


@pytest.mark.parametrize(
    ("text", "grams", "basis", "is_rate"),
    [
        ("µg C g-1 d-1", 1e-6, "soil", True),
        ("μg CO₂-C g⁻¹ dry soil h⁻¹", 24e-6, "soil", True),
        ("ug CO2/g/day", 1e-6 * CO2, "soil", True),
        ("mg C per kg of soil per week", 1e-6 / 7, "soil", True),
        ("mg C 100 g-1", 1e-5, "soil", False),
        ("microgC/gSOC/h", 24e-6, "carbon", True),
        ("mg C g-1 C d-1", 1e-3, "carbon", True),
        ("mgCCO2/gC", 1e-3, "carbon", False),
        ("mgCo2/gSoil", 1e-3 * CO2, "soil", False),
        ("mg soilC/kg soilC", 1e-6, "carbon", False),
        ("micromolC-CO2/g/d", 12.011e-6, "soil", True),
        ("mmolCO2/d", 12.011e-3, "jar", True),
        ("% of initial SOC", 0.01, "carbon", False),
        ("mass CO2 carbon per soil mass [µg/g] (CO2-C efflux/soil)", 1e-6, "soil", False),
    ],
)
def test_units(text, grams, basis, is_rate):
    assert respiration_unit(text)[1:] == (pytest.approx(grams), basis, is_rate)


def with_units_row(table):
    text = table.to_csv(index=False, sep=";", decimal=",").splitlines()
    return "\n".join(["Incubation 3", "", text[0], ";d;°C;µg C/g/d", *text[1:]])


def as_wide(table):
    wide = table.pivot_table("respiration", "day", "jar")
    return wide.set_axis(["15C_1", "15C_2", "25C_1", "25C_2"], axis=1).reset_index()


VARIANTS = {
    "a row of units": (with_units_row, {}),
    "other words": (
        lambda t: pd.DataFrame(
            {
                "Sample ID": t["jar"],
                "Time (h)": 24 * t["day"],
                "Temp": t["temperature"].astype(str) + " °C",
                "CO2 (mg kg-1 h-1)": t["respiration"] / 24 / CO2,
                "SD": 1.0,
            }
        ),
        {},
    ),
    "per gram of carbon": (
        lambda t: t.assign(resp_mgC_gC_d=t.pop("respiration") / 25).sample(frac=1, random_state=0),
        {},
    ),
    "replicates that repeat": (lambda t: t.assign(rep=t.pop("jar").str[-1]), {}),
    "no jars": (lambda t: t.drop(columns="jar"), {}),
    "named once": (lambda t: t.assign(jar=t["jar"].where(t["day"] == 1)), {}),
    "a blank": (lambda t: pd.concat([t, t[:6].assign(jar="Blank 1", respiration=0.01)]), {}),
    "a total": (lambda t: pd.concat([t, t[:1].assign(jar="Total", temperature=480)]), {}),
    "dated": (
        lambda t: t.assign(date=pd.Timestamp("2024-03-01") + pd.to_timedelta(t.pop("day"), "D")),
        {"start": "2024-03-01"},
    ),
    "wide": (as_wide, {"units": {"respiration": "µg C g-1 d-1"}}),
    "days across": (
        lambda t: (
            t.pivot_table("respiration", ["jar", "temperature"], "day")
            .add_prefix("Day ")
            .reset_index()
        ),
        {},
    ),
    "days in words": (lambda t: t.assign(day="day " + t["day"].astype(str)), {}),
    "months": (lambda t: t.assign(time_months=t.pop("day") / 30.4375), {}),
    "a design": (
        lambda t: t.drop(columns="temperature"),
        {"design": long_table()[["jar", "temperature"]].drop_duplicates()},
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_alike(name, tmp_path):
    change, options = VARIANTS[name]
    content = change(long_table())
    text = content if isinstance(content, str) else content.to_csv(index=False)
    (path := tmp_path / "jars.csv").write_text(text, "utf-8")
    expected = essence(sb.read_incubation(long_table(), CARBON))
    assert np.shape(expected) == (2, 25)
    np.testing.assert_allclose(essence(sb.read_incubation(path, CARBON, **options)), expected)


def test_treatments_and_their_own_carbon():
    table = long_table()
    straw = table.assign(jar="s" + table["jar"], litter="straw", **{"SOC (%)": 3.0})
    jars = sb.read_incubation(pd.concat([table.assign(litter="none", **{"SOC (%)": 2.0}), straw]))
    assert list(jars) == ["none, 15 °C", "none, 25 °C", "straw, 15 °C", "straw, 25 °C"]
    assert [site.kind.constants["carbon"] for site in jars.values()] == [20, 20, 30, 30]
    assert "19" not in repr(jars["straw, 15 °C"])  # No date.


@pytest.mark.parametrize(
    ("headings", "records"),
    [
        ("A,B,C,D", "A,B,C,D"),
        ("Control,Treatment,Straw + N,T", "Control,Treatment,Straw + N,T"),
        ("C_1,C_2,Water 1,Water 2", "C,Water"),
        ("Soil 1,Soil 2,Soil 3,Soil 4", "Soil 1,Soil 2,Soil 3,Soil 4"),
        ("-5C,5C,15C,25C", "-5 °C,5 °C,15 °C,25 °C"),
    ],
)
def test_a_wide_table_keeps_every_jar_whatever_its_name(headings, records):
    table = as_wide(long_table()).set_axis(["day", *headings.split(",")], axis=1)
    jars = sb.read_incubation(table.assign(n=3), CARBON, units={"respiration": "µg C g-1 d-1"})
    assert (list(jars), len(jars.readings)) == (records.split(","), 24)
    assert len(jars.figure().axes) >= 1  # Four treatments leave two panels empty.


@pytest.mark.parametrize(
    ("columns", "records"),
    [
        ({"carbon (%)": [1, 1, 5, 5]}, 2),
        ({"N rate": [0, 0, 50, 50]}, 2),
        ({"C added (mg g-1)": [0, 0, 2, 2]}, 2),
        ({"moisture (%)": [24.5, 25, 25.4, 26], "temperature": [19.4, 19.6, 19.8, 20]}, 1),
    ],
)
def test_what_makes_jars_replicates(columns, records):
    table = long_table().drop(columns="temperature")
    table = table.assign(**{name: np.repeat(each, 6) for name, each in columns.items()})
    assert len(sb.read_incubation(table, None if "carbon (%)" in table else CARBON)) == records


def test_steps_in_any_order_of_rows_and_between_traps():
    table = long_table().assign(temperature=lambda t: np.where(t["day"] > 7, 25, 15))
    moved = table[table["day"] == 7].assign(day=10, respiration=np.nan)
    table = pd.concat([table, moved]).sample(frac=1, random_state=0)
    [site] = sb.read_incubation(table, CARBON, readings="mean rate").values()
    assert site.tables["conditions"].to_numpy().tolist() == [[10, 15], [56, 25]]
    assert sorted(set(site.observations["since"])) == [0, *DAYS[:-1]]


def test_a_unit_per_gram_shows_an_incubation(tmp_path):
    for unit, expected in (("mg CO2 g-1", True), ("µmol m-2 s-1", False)):
        (path := tmp_path / "t.csv").write_text(
            f"time,a ({unit}),b ({unit})\n1,2,3\n2,3,5\n", "utf-8"
        )
        assert is_incubation(str(path)) == expected


def test_all_soils_get_one_unit_of_carbon():
    table = long_table().rename(columns={"temperature": "soil"})
    jars = sb.read_incubation(table, {15: "3.1 %", 25: "9 mg C g-1"})
    assert [site.kind.about["carbon"] for site in jars.values()] == pytest.approx([3.1, 0.9])
    assert len(sb.read_incubation(table, CARBON, series=25).readings) == 12


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"carbon": None}, "needs the starting carbon"),
        (lambda t: t, {"carbon": 25}, "no amount with a unit"),
        (lambda t: t, {"carbon": "25 µg C g-1"}, "of its starting carbon"),
        (lambda t: t, {"units": {"respiration": "mg g-1 d-1"}}, "of carbon or of CO2"),
        (lambda t: t, {"units": {"respiration": "ppm"}}, "no amount of carbon or CO2"),
        (lambda t: t, {"units": {"respiration": "µg C g-1"}}, "do not keep rising"),
        (lambda t: t.assign(respiration=t["day"] * 3.0), {}, "seem cumulative"),
        (lambda t: t.assign(day=t["day"].clip(upper=28)), {}, "two readings on day 28"),
        (lambda t: t.assign(day=t["day"] - 2), {}, "count them from 0"),
        (lambda t: t.assign(temperature=t["temperature"] + 273), {}, "temperature=K"),
        (lambda t: t.rename(columns={"respiration": "y"}), {}, "no column of respiration"),
        (lambda t: t.assign(date="2024-03-" + t.pop("day").clip(1, 9).astype(str)), {}, "--start"),
    ],
)
def test_bad_input_gets_its_cause(change, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.read_incubation(change(long_table()), **{"carbon": CARBON, **options})


def test_a_study_of_sidb(records):
    jars = sb.read_incubation(records / "incubations/sidb/Haddix2011")
    assert len(jars) == 36
    groups = [jars[f"C_Sas{name}"].kind.group for name in ("Cul_15", "Cul_35", "NG_15")]
    assert groups[0] == groups[1] != groups[2]
    site = jars["C_SasCul_25"]
    assert (site.kind.constants["carbon"], site.drivers["temperature"].iloc[0]) == (22.9, 25)
    with pytest.raises(sb.InputError, match="is in PPM"):
        sb.read_incubation(records / "incubations/sidb/Richardson2020")


def test_a_treatment_is_one_whatever_its_case():
    table = long_table()
    table["treatment"] = np.where(table["jar"].str.endswith("a"), "Control", "control")
    assert len(sb.read_incubation(table, carbon=CARBON)) == 2
