"""Series that differ are never merged, whatever the column that tells them apart is called."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import soilbayes as sb
from tests.data.samples import assert_holds, clean_table

TABLE = clean_table()
LATER = TABLE.assign(time=TABLE["time"] + pd.Timedelta("4min"), efflux=9.0)
START = pd.Timestamp("2021-04-05 09:00")
LAYOUTS = ["multiplexer", "at once", "survey", "shuffled survey", "partial survey", "dated survey"]


def campaign(layout, labels, seed, spread=0.5):
    """Simulated readings of several collars, whose levels lie `spread` apart in the logarithm."""
    rng, rows = np.random.default_rng(seed), []
    for visit in range(12 if "survey" in layout else 60):
        order = np.arange(len(labels))
        if layout in ("shuffled survey", "partial survey"):
            order = rng.permutation(order)
        if layout == "partial survey" and visit > 1:
            order = order[: max(2, len(order) // 2)]
        start = START + visit * pd.Timedelta("7D" if "survey" in layout else "1h")
        for turn, collar in enumerate(order):
            wait = 0 if layout in ("at once", "dated survey") else turn * pd.Timedelta("5min")
            time = start.normalize() if layout == "dated survey" else start + pd.Timedelta(wait)
            level = np.exp(spread * collar + 0.3 * np.sin(visit / 4) + rng.normal(0, 0.05))
            rows.append((time, labels[collar], level, 15 + np.sin(visit), 0.2 + visit / 1000))
    return pd.DataFrame(rows, columns=["time", "collar", "efflux", "temperature", "moisture"])


def each_collar(site):
    return {name: list(rows["efflux"]) for name, rows in site.readings.groupby("collar")}


collar_labels = st.tuples(st.integers(2, 7), st.sampled_from(["{}", "K{}", "{}.5"])).map(
    lambda made: [made[1].format(n + 1) for n in range(made[0])]
)


@settings(max_examples=24)
@given(
    st.sampled_from(LAYOUTS),
    collar_labels,
    st.booleans(),
    st.sampled_from(["Label", "ID", "Valve", "Sample", "Messstelle", "anillo", "测点"]),
    st.sampled_from([0.0, 0.5]),
    st.integers(0, 10**6),
)
def test_renaming_the_collars_never_merges_them(layout, labels, as_numbers, heading, spread, seed):
    if as_numbers and "K" not in labels[0]:
        labels = [*map(float, labels)]
    spread = 0.5 if layout == "partial survey" else spread
    table = campaign(layout, labels, seed, spread)
    try:
        renamed = sb.read(table.rename(columns={"collar": heading}))
    except sb.InputError as error:
        assert layout == "partial survey" and heading in str(error)  # noqa: PT017, PT018
        renamed = sb.read(table.rename(columns={"collar": heading}), columns={"collar": heading})
    assert each_collar(renamed) == each_collar(sb.read(table))


@settings(max_examples=12)
@given(
    st.sampled_from(LAYOUTS),
    st.sampled_from(["gas", "name", "Spurengas"]),
    st.sampled_from([("CO2", "CH4"), ("co2_dry", "n2o_dry"), ("Carbon dioxide", "Methane")]),
    st.integers(0, 10**6),
)
def test_a_second_gas_changes_no_collar(layout, heading, gases, seed):
    table = campaign(layout, ["A", "B"], seed)
    other = table.assign(efflux=-0.3 * table["efflux"], **{heading: gases[1]})
    both = pd.concat([other, table.assign(**{heading: gases[0]})]).sample(frac=1, random_state=seed)
    wide = table.assign(**{f"flux ({gases[1]})": 0.4, f"{gases[1]}_flux": 0.4})
    assert each_collar(sb.read(both)) == each_collar(sb.read(wide)) == each_collar(sb.read(table))


def test_a_file_of_methane_is_refused():
    with pytest.raises(sb.InputError, match="never CO2"):
        sb.read(TABLE.assign(species="CH4"))
    assert_holds(sb.read(TABLE.assign(addition="H2O")), TABLE)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(["1h", "10min", "7D"]))
def test_remarks_and_rounded_weather_are_no_collars(seed, step):
    rng, n = np.random.default_rng(seed), 150
    time = pd.Series(pd.date_range(START, periods=n, freq=step, unit="us"))
    efflux = np.exp(np.sin(np.arange(n) / 4) / 3 + rng.normal(0, 0.1, n))
    table = pd.DataFrame({"time": time, "efflux": efflux, "temperature": 15.0, "moisture": 0.2})
    others = {
        "sky": rng.choice(["sun", "cloud", "rain"], n),
        "who": rng.choice(["A", "B"], n),
        "period": np.where(time.dt.hour.between(6, 17), "light", "dark"),
        "weekday": time.dt.day_name(),
        "Stunde": time.dt.hour,
        "pressure": (990 + rng.normal(0, 0.7, n).cumsum()).round(),
        "grade": rng.integers(0, 3, n),
    }
    assert_holds(sb.read(table.assign(**others)), table)


def test_a_chamber_that_was_moved_is_refused_until_it_is_said_which():
    table = campaign("multiplexer", ["oak"], 0).rename(columns={"collar": "tree"})
    table.loc[30:, ["tree", "efflux"]] = table[30:].assign(tree="ash", efflux=2 * table["efflux"])
    with pytest.raises(sb.InputError, match=r"'tree'.*--column collar=NAME.*--ignore"):
        sb.read(table)
    assert len(sb.read(table, columns={"collar": "tree"}).observations) == 30
    assert len(sb.read(table, ignore="tree").observations) == 60


@pytest.mark.parametrize(("clear", "dark"), [("NEE", "ER"), ("light", "dark"), ("L", "D")])
def test_of_a_clear_and_a_dark_chamber_the_dark_is_read(clear, dark):
    table = pd.concat([LATER.assign(kind=clear), TABLE.assign(kind=dark)[1:]]).assign(collar=1)
    site = sb.read(table)
    assert_holds(site, TABLE[1:])
    assert (site.component, set(site.collars["component"])) == ("ER", {"NEE", "ER"})
    assert "includes any plants" in repr(site)


@pytest.mark.parametrize("measured", ["NEE", "Reco"])
def test_ecosystem_fluxes_are_fitted_only_on_request(measured):
    plants = LATER.assign(CSR_PORT=2, CSR_MSMT_VAR=measured)
    assert_holds(
        sb.read(pd.concat([plants, TABLE[:9].assign(CSR_PORT=1, CSR_MSMT_VAR="Rs")])), TABLE[:9]
    )
    with pytest.raises(sb.InputError, match=f"measure {measured}.*--port"):
        sb.read(plants)
    assert sb.read(plants, port=2).component == measured
    named = TABLE.rename(columns={"efflux": measured})
    assert_holds(sb.read(named, columns={"efflux": measured}), TABLE)


def test_each_collar_keeps_its_plot_and_treatment():
    table = campaign("survey", [*"abcd"], 0)
    plots = table.pop("collar").map({"a": 1, "b": 2, "c": 3, "d": 4})
    table = table.assign(plot=plots, trenched=plots > 2, collar=1, run=1)
    site = sb.read(table.assign(Erwärmung=plots.mod(2).map({0: "control", 1: "heated"})), port="Rh")
    assert site.collars[["plot", "treatment", "component"]].to_dict("split") == {
        "index": ["1 1", "2 1", "3 1", "4 1"],
        "columns": ["plot", "treatment", "component"],
        "data": [
            ["1", "control heated", "heated"],
            ["2", "control control", "Rs"],
            ["3", "trenched heated", "Rh, heated"],
            ["4", "trenched control", "Rh"],
        ],
    }
    np.testing.assert_allclose(site.record["efflux"], table["efflux"][plots == 4])


def test_capitals_differ_only_where_one_day_has_both():
    table = campaign("survey", ["e", "w"], 0)
    retyped = table.assign(
        collar=table["collar"].where(table.index < 16, table["collar"].str.upper())
    )
    assert each_collar(sb.read(retyped)) == each_collar(sb.read(table))
    assert len(sb.read(campaign("survey", ["e", "E"], 0)).collars) == 2


@pytest.mark.parametrize("heading", ["run", "Obs#", "rep", "RepNum"])
def test_repeats_at_a_collar_are_not_further_collars(heading):
    table = campaign("survey", ["A", "B"], 0)
    again = table.assign(time=table["time"] + pd.Timedelta("2min"), **{heading: 2})
    assert list(sb.read(pd.concat([table.assign(**{heading: 1}), again])).collars.index) == [
        "A",
        "B",
    ]


@pytest.mark.parametrize(
    ("ours", "other"),
    [
        ("Exp_Flux", "Exp_Flux[2]"),
        ("Exp_Flux", "Lin_Flux"),
        ("Flux (exponential)", "Flux (linear)"),
        ("flux_exp", "flux_lin"),
        ("flux (umol m-2 s-1)", "flux (g C m-2 d-1)"),
    ],
)
def test_one_closure_has_one_efflux(ours, other):
    site = sb.read(TABLE.rename(columns={"efflux": ours}).assign(**{other: 0.5}))
    assert list(site.collars.index) == [ours]
    assert_holds(site, TABLE)


def test_a_second_flux_and_a_flag_are_named():
    site = sb.read(TABLE.assign(flux_corrected=1.0, flux_r2=0.9, qc_flag=TABLE.index % 17 == 0))
    assert "and not 'flux_corrected'. " in repr(site)
    assert "'qc_flag'" in repr(site)


def test_the_treatments_of_cosore_ports(records):
    folder = records.parent / "cases/instruments/cosore_port_treatments/ds"
    for site in (sb.read(folder, port=1), sb.read(folder, port="Rs")):
        assert site.observations["efflux"].tolist() == [2.0] * 23
    assert site.collars["treatment"].tolist() == ["None", "Irrigated", "In-growth core"]
    assert list(sb.read(folder)) == ["control", "In-growth core", "Irrigated"]


SURVEY = campaign("survey", [1, 2, 3, 4], 0, spread=0.1)


def by_day(table):
    return [rows for _, rows in table.groupby(table["time"].dt.date)]


@pytest.mark.parametrize("heading", ["plot", "site", "treatment"])
def test_a_label_that_is_constant_in_each_file_keeps_them_apart(heading):
    other = SURVEY.assign(efflux=2 * SURVEY["efflux"], time=SURVEY["time"] + pd.Timedelta("1D"))
    both = pd.concat([SURVEY[:16].assign(**{heading: "A"}), other[:16].assign(**{heading: "B"})])
    site = sb.read(by_day(both))
    assert len(site.collars) == 8
    assert each_collar(site) == each_collar(sb.read(both))


@pytest.mark.parametrize("heading", ["Label", "Messstelle"])
def test_a_file_for_each_visit_keeps_its_collars(heading):
    files = by_day(SURVEY[:16].rename(columns={"collar": heading}))
    assert each_collar(sb.read(files)) == each_collar(sb.read(SURVEY[:16]))


def test_labels_that_are_written_only_where_they_change():
    full = SURVEY.assign(plot=np.where(SURVEY["collar"] > 2, "B", "A"), collar=SURVEY["collar"] % 2)
    merged = full.assign(plot=full["plot"].where(full["collar"] == 1))
    assert each_collar(sb.read(merged)) == each_collar(sb.read(full))
    treatment = SURVEY["collar"].map({1: "control", 2: "control", 3: "warm", 4: "warm"})
    once = sb.read(SURVEY.assign(treatment=treatment[:4]), port=1)
    assert once.collars["component"].tolist() == ["Rs", "Rs", "warm", "warm"]
    blanks = SURVEY.assign(treatment=np.where(SURVEY["collar"] % 2, "warm", None))
    blank_controls = sb.read(blanks, port=1)
    assert blank_controls.collars["component"].tolist() == ["warm", "Rs", "warm", "Rs"]


@pytest.mark.parametrize(
    "columns",
    [
        {"depth": [5, 5, 30, 30]},
        {"dark": [True, True, False, False]},
        {"measurement": ["ER", "ER", "NEE", "NEE"]},
    ],
    ids=" ".join,
)
def test_other_columns_that_tell_a_collars_readings_apart(columns):
    table = SURVEY.assign(collar=SURVEY["collar"] % 2, **{h: v * 12 for h, v in columns.items()})
    # An experiment leaves out the clear chambers.
    of_soil = 2 if {"dark", "measurement"} & set(columns) else 4
    assert sb.read(table).collars["readings"].tolist() == [12] * of_soil


@pytest.mark.parametrize(
    ("heading", "labels"),
    [
        ("treatment", ["control", "eCO2", "+H2O", "CO2"]),
        ("Behandlung", ["no-till", "elevated CO2"] * 2),
        ("Warming", ["0", "2"] * 2),
    ],
)
def test_treatments_are_kept_and_are_no_gases(heading, labels):
    site = sb.read(SURVEY.assign(**{heading: labels * 12}), port=1)
    assert site.collars["treatment"].tolist() == labels


def test_what_describes_a_closure_splits_no_collar():
    rng = np.random.default_rng(0)
    later = [SURVEY["time"] + n * pd.Timedelta("1min") for n in range(3)]
    table = pd.concat(
        [SURVEY.assign(time=t, Wdh=n) for n, t in enumerate(later)], ignore_index=True
    )
    table = table.assign(
        month_name=table["time"].dt.strftime("%b"),
        qc_flag=rng.choice(["ok", "poor"], len(table)),
        model=rng.choice(["LM", "HM"], len(table)),
        notes=np.where(table["collar"] == 2, "next to trench", "ok"),
        chamber=table["time"].dt.day % 2,
    )
    assert sb.read(table).collars["treatment"].to_dict() == dict.fromkeys("1234", "all")


def test_a_collar_that_takes_up_carbon_is_neither_chosen_nor_averaged():
    table = pd.concat([LATER.assign(port=1, efflux=-TABLE["efflux"]), TABLE[1:].assign(port=2)])
    assert_holds(sb.read(table), TABLE[1:])
    with pytest.raises(sb.InputError, match="Collar 1 mostly takes up"):
        sb.read(table, port="Rs")


def test_each_plot_has_its_own_logger():
    fluxes = SURVEY[["time", "collar", "efflux"]].assign(plot=["A", "A", "B", "B"] * 12)
    logger = clean_table(24 * 80, "2021-04-05 09:00").drop(columns="efflux")
    loggers = [
        logger.assign(plot="A"),
        logger.assign(plot="B", temperature=logger["temperature"] + 5),
    ]
    for drivers in (loggers, pd.concat(loggers)):
        cool, warm = (sb.read(fluxes, drivers=drivers, port=n).drivers.mean() for n in (1, 3))
        assert warm["temperature"] - cool["temperature"] == pytest.approx(5, abs=0.02)
    assert "of another plot" in repr(sb.read(fluxes, drivers=loggers[0], port=3))


def test_numbered_probes_go_with_their_collars():
    wide = TABLE.rename(columns={"efflux": "Rs2", "temperature": "T2"}).assign(Rs1=1.0, T1=3.0)
    assert_holds(sb.read(wide, port="Rs2"), TABLE)


def on_alternate_days(heading, first, second):
    other = SURVEY.assign(efflux=2 * SURVEY["efflux"], time=SURVEY["time"] + pd.Timedelta("1D"))
    both = pd.concat([SURVEY.assign(**{heading: first}), other.assign(**{heading: second})])
    return both.reset_index(drop=True)


@pytest.mark.parametrize("merged", [False, True])
def test_places_that_are_read_on_different_days_are_not_merged(merged):
    table = on_alternate_days("Habitat", "Deciduous", "Marsh")
    table["Habitat"] = table["Habitat"].where(table["collar"].eq(1) | (not merged))
    with pytest.raises(sb.InputError, match="'Habitat'"):
        sb.read(table)
    assert len(sb.read(table, columns={"site": "Habitat"}).collars) == 8


def test_a_campaigns_name_is_only_noted():
    site = sb.read(SURVEY.assign(campaign="C" + SURVEY["time"].dt.month.astype(str)))
    assert len(site.collars) == 4
    assert "Did not split the readings by 'campaign'" in repr(site)


def test_blanks_that_may_mean_something_else_are_not_filled():
    for heading, labels in (("treatment", (None, "warmed")), ("plot", ("A", None))):
        assert sb.read(on_alternate_days(heading, *labels)).collars["readings"].tolist() == [12] * 8
    with pytest.raises(sb.InputError, match="no treatment, or the one above"):
        sb.read(SURVEY.assign(treatment=SURVEY["collar"].map({1: "warmed", 3: "trenched"})))


def test_a_later_file_may_head_its_collars_otherwise_or_add_their_treatment():
    early, late = SURVEY[:24], SURVEY[24:]
    for heading in ("Rahmen", "plot", "Collar"):
        renamed = sb.read([early, late.rename(columns={"collar": heading})])
        assert each_collar(renamed) == each_collar(sb.read(SURVEY))
    files = [early, late.assign(treatment=np.where(late["collar"] > 3, "warm", "control"))]
    assert sorted(sb.read(files, port="control 1").collars["readings"]) == [6, 6, 12, 12, 12]
    with pytest.raises(sb.InputError, match="collar 4 changes from unlabelled to warm"):
        sb.read(files, port="all")


def test_the_weather_of_a_smooth_record_is_no_label():
    wave = np.cos(2 * np.pi * (TABLE["time"].dt.hour - 15) / 24)
    table = TABLE.assign(efflux=np.exp(0.6 * wave), temperature=15 + 7 * wave)
    weather = {
        "Luft": (17 + 9 * wave).round(),
        "RH": (60 - 20 * wave).round(),
        "UTC": (TABLE["time"].dt.hour + 7) % 24,
        "half": np.where(wave > 0, "warm", "cool"),
        "batt": 12.1 + 0.1 * (TABLE.index % 2),
        "ID": TABLE["time"].dt.day,
    }
    assert_holds(sb.read(table.assign(**weather)), table)


@pytest.mark.parametrize(("top", "other"), [(5, 30), ("5 cm", "1 m"), ("5 cm", "air 2 m"), (-6, 2)])
def test_a_logger_with_a_row_for_each_depth(top, other):
    logger = TABLE.drop(columns="efflux")
    deep = logger.assign(depth=other, temperature=3.0, time=logger["time"] + pd.Timedelta("2s"))
    site = sb.read(TABLE[["time", "efflux"]], drivers=pd.concat([logger.assign(depth=top), deep]))
    np.testing.assert_allclose(site.drivers["temperature"][:96], TABLE["temperature"])


def test_loggers_whose_columns_differ_go_to_their_own_treatments():
    fluxes = pd.concat([TABLE.assign(treatment="warm"), TABLE.assign(treatment="control")])
    logger = TABLE[["time", "temperature"]]
    drivers = [
        TABLE.drop(columns="efflux").assign(treatment="control", temperature=3.0),
        logger.assign(treatment="warm"),
    ]
    site = sb.read(fluxes[["time", "efflux", "treatment"]], drivers=drivers, port="warm")
    assert_holds(site, TABLE.drop(columns="moisture"))


@pytest.mark.parametrize("heading", ["rep", "Nummer"])
def test_like_collars_within_a_subplot_are_not_taken_for_repeats(heading):
    table = campaign("survey", [0, 1, 2, 3], 0, spread=0.0)
    collars = table.pop("collar")
    assert len(sb.read(table.assign(subplot=collars // 2, **{heading: collars % 2})).collars) == 4
