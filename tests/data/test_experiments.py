"""Whole experiments, against the designs and the values that their tables were made from."""

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.cli import main
from soilbayes.data.columns import MARKS
from soilbayes.data.meaning.layout import lay_out
from soilbayes.data.notation.names import role_of
from soilbayes.data.replicates import COLUMNS

START = pd.Timestamp("2021-04-05 09:00")
DESIGN = pd.DataFrame(
    {
        "collar": range(1, 9),
        "plot": [1, 1, 2, 2, 3, 3, 4, 4],
        "block": [*"AABBAABB"],
        "treatment": ["heated"] * 4 + ["control"] * 4,
    }
)
HOURS = pd.date_range("2021-04-01", "2021-08-31", freq="3h", unit="us")
WEATHER = 12 + np.arange(len(HOURS)) / 150 + 3 * np.sin(2 * np.pi * (HOURS.hour - 9) / 24)
LOGGER = pd.DataFrame({"time": HOURS, "temperature": WEATHER})


def survey(visits=10):
    """Each collar's efflux is its number times the course of the season."""
    rows = pd.DataFrame({"visit": range(visits)}).merge(DESIGN, "cross")
    visit = rows.pop("visit")
    time = START + visit * pd.Timedelta("14D") + rows["collar"] * pd.Timedelta("30min")
    return rows.assign(time=time.dt.as_unit("us"), efflux=rows["collar"] * (1 + visit / 10))


def assert_one_grid(experiment):
    first, *others = experiment.values()
    for site in others:
        assert site.logged.index.equals(first.logged.index)
        assert list(site.drivers) == list(first.drivers)
        pd.testing.assert_frame_equal(site.drivers.filter(MARKS), first.drivers.filter(MARKS))


def warming(experiment):
    heated, control = (experiment[name].drivers["temperature"] for name in ("heated", "control"))
    return heated - control


def test_a_sparse_survey_is_an_experiment_in_which_plots_weigh_the_same():
    table = survey().query("collar != 4").drop([8, 25])
    experiment = sb.read(table, drivers=LOGGER, name="Soil $warming")
    assert list(experiment) == ["control", "heated"]
    assert_one_grid(experiment)
    site = experiment["heated"]
    assert (site.name, site.treatment, site.component) == ("Soil $warming, heated", "heated", "Rs")
    assert tuple(site.replicates) == COLUMNS
    np.testing.assert_allclose(site.observations["efflux"], 2.25 * (1 + np.arange(10) / 10))
    own = table[table["treatment"] == "heated"]
    read = site.replicates["time"] + pd.to_timedelta(site.replicates["delay"], "h")
    assert list(read) == list(own["time"]) == list(site.readings["time"])
    assert list(site.observations["time"]) == list(own["time"].groupby(own.index // 8).mean())
    assert list(site.replicates["round"]) == list(own.index // 8)
    assert experiment.collars["readings"].to_dict() == {
        str(collar): count for collar, count in table["collar"].value_counts().items()
    }
    assert "2 treatments, 2 blocks, 4 plots, 7 collars, 10 rounds" in repr(experiment)

    mean = sb.read(table, drivers=LOGGER, port=[1, 2, 3])
    pd.testing.assert_frame_equal(mean.replicates, site.replicates)
    assert mean.treatment is None
    assert sb.read(table, drivers=LOGGER, port=1).replicates is None


def test_the_design_is_drawn_with_the_users_text_as_it_is():
    table = survey(3).replace({"heated": "<b>$x^$", "A": "$_$"})
    experiment = sb.read(table, drivers=LOGGER, port="all")
    html = experiment._repr_html_()  # Drawing fails if a label is taken for mathematics.
    assert "<b>" not in html
    assert "&lt;b&gt;$x^" in html


def test_check_shows_and_draws_the_experiment(tmp_path, capsys):
    survey().assign(temperature=np.arange(80) / 8).to_csv(tmp_path / "survey.csv", index=False)
    figure = tmp_path / "design.svg"
    assert (
        main(["check", str(tmp_path / "survey.csv"), "--port", "all", "--figure", str(figure)]) == 0
    )
    assert "heated (Rs): 2 blocks, 2 plots, 4 collars, 10 rounds" in capsys.readouterr().out
    assert "block B, plot 4, collar 8" in figure.read_text("utf-8")


def test_probes_at_the_visits_are_averaged_and_lent_with_their_offsets():
    table = survey()
    season = 10 + table.index // 8
    table["temperature"] = season + table["collar"] % 4 + 5 * (table["treatment"] == "heated")
    table.loc[[3, 13, 48, 49, 50, 51], "temperature"] = np.nan
    table.loc[22, "temperature"] = 150
    experiment = sb.read(table.drop(range(72, 76)))  # The heated plots end early.
    assert_one_grid(experiment)
    for name, offset in (("control", 11.5), ("heated", 16.5)):
        np.testing.assert_allclose(experiment[name].record["temperature"], np.arange(10) + offset)
    assert experiment["control"].flagged["value"].tolist() == [150]
    assert "usual offset: heated (20%)" in repr(experiment)


@pytest.mark.parametrize(
    "heading", [None, "plot{plot}{initial}", "Soil temp P{plot} (F)", "T_{name}"]
)
def test_a_logger_by_plot_or_treatment_may_be_long_or_wide(heading):
    places = DESIGN[["plot", "treatment"]].drop_duplicates()
    long = places.merge(LOGGER, "cross")
    long["temperature"] += 5 * (long["treatment"] == "heated")
    long.loc[long["plot"].eq(1) & (long["time"] > "2021-06-01"), "temperature"] = np.nan
    logger = long.drop(columns="treatment")
    if heading:
        names = [
            heading.format(plot=plot, name=name, initial=name[0])
            for plot, name in zip(long["plot"], long["treatment"], strict=True)
        ]
        logger = long.assign(name=names).pivot_table("temperature", "time", "name")
        logger = logger * 1.8 + 32 if "(F)" in heading else logger
    np.testing.assert_allclose(warming(sb.read(survey(), drivers=logger)), 5)


def test_numbered_depths_are_not_taken_for_plots():
    logger = LOGGER.rename(columns={"temperature": "T2"}).assign(T4=WEATHER - 3)
    table = survey().assign(Tsoil=lambda rows: rows.index / 8 + 5 * (rows["treatment"] == "heated"))
    experiment = sb.read(table, drivers=logger)
    np.testing.assert_allclose(warming(experiment), 0, atol=1e-9)
    assert "4.5 °C higher in heated than in control" in repr(experiment)


def test_a_survey_goes_without_a_moisture_that_would_cost_its_readings():
    table = survey().assign(moisture=lambda rows: (20 + rows.index / 10).where(rows.index < 40))
    experiment = sb.read(table, drivers=LOGGER, units={"moisture": "%"})
    assert [(s.has_moisture, len(s.observations)) for s in experiment.values()] == [(False, 10)] * 2
    table["moisture"] /= 100
    assert sb.read(table, drivers=LOGGER, columns={"moisture": "moisture"})["heated"].has_moisture


def test_a_spike_at_one_collar_is_kept_out_of_the_mean():
    rng, hours = np.random.default_rng(0), pd.date_range(START, periods=96, freq="h", unit="us")
    fluxes = {f"Rs{n}": rng.normal(n, 0.02, 96) for n in (1, 2, 3)}
    wide = pd.DataFrame({"time": hours, **fluxes, "Rh": 0.5 * fluxes["Rs1"], "Ra": 1.0})
    wide = wide.assign(temperature=rng.normal(15, 1, 96), moisture=rng.normal(0.2, 0.001, 96))
    wide.loc[50, "Rs1"] = 9.0
    experiment = sb.read(wide, port="all")
    assert {name: site.component for name, site in experiment.items()} == {"Rs": "Rs", "Rh": "Rh"}
    site = experiment["Rs"]
    np.testing.assert_allclose(site.record["efflux"], 2, atol=0.05)
    assert site.flagged["value"].tolist() == [9.0]
    assert site.disputed["efflux"].tolist() == pytest.approx([14 / 3], abs=0.05)


#: Each collar's labels; then its plot, its block and its treatment, as groups by letter.
LAYOUTS = {
    "numbered in each treatment": ({"plot": "1212", "treatment": "cchh"}, "abcd", "", "aabb"),
    "numbered in each block": ({"block": "AABB", "plot": "1212"}, "abcd", "aabb", "aaaa"),
    "subplots": ({"plot": "1122", "subplot": "EWEW"}, "aabb", "", "aaaa"),
    "split": ({"plot": "1122", "subplot": "EWEW", "treatment": "chhc"}, "abcd", "aabb", "abba"),
    "trenched beside intact": ({"plot": "1122", "Rh": "0101"}, "abcd", "aabb", "abab"),
    "a trench in each treatment": ({"treatment": "cchh", "Rh": "0101"}, "abcd", "", "abcd"),
    "replicate blocks": ({"rep": "AABB", "plot": "1212"}, "abcd", "aabb", "aaaa"),
    "replicate collars": ({"plot": "1122", "rep": "1212"}, "aabb", "", "aaaa"),
    "a site for each treatment": ({"site": "AABB", "treatment": "cchh"}, "abcd", "", "aabb"),
    "sites as replicates": ({"site": "AABC", "treatment": "ccch"}, "aabc", "", "aaab"),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_the_plot_is_the_unit_of_replication(case):
    columns, *expected = LAYOUTS[case]
    labels = pd.DataFrame({heading: list(text) for heading, text in columns.items()}, list("wxyz"))
    kinds = labels.pop("Rh").map({"0": "Rs", "1": "Rh"}) if "Rh" in labels else "Rs"
    facets = {heading: role_of(heading) for heading in labels}
    layout = lay_out(labels, facets, pd.Series(kinds, labels.index), []).sort_index()
    for name, groups in zip(("plot", "block", "treatment"), expected, strict=True):
        found = "".join("abcd"[code] for code in pd.factorize(layout[name])[0])
        assert (found if layout[name].ne("").all() else "") == groups


def test_named_factors_are_crossed_with_the_control_first():
    table = survey(2).rename(columns={"treatment": "heat", "block": "N"})
    table["N"] = table["N"].map({"A": 10, "B": 0})
    experiment = sb.read(table, drivers=LOGGER, columns={"treatment": ["heat", "N"]})
    assert list(experiment) == ["control + N 0", "control + N 10", "heated + N 0", "heated + N 10"]


def test_slips_in_the_treatments_are_mended_or_named():
    table = survey()
    table.loc[[8, 16, 24, 33], "treatment"] = ["heated.", None, "Heated", "haeted"]
    experiment = sb.read(table, drivers=LOGGER)
    assert list(experiment) == ["control", "haeted", "heated"]
    assert len(experiment["heated"].replicates) == 39
    assert "of haeted; is that a mistyped label?" in repr(experiment)


def labels_of(experiment):
    return experiment.collars[["treatment", "block", "plot"]].to_dict("index")


@pytest.mark.parametrize(
    ("columns", "design"),
    [
        ({"collar": "Label"}, DESIGN.assign(collar=DESIGN["collar"].map("{:02}".format))),
        (
            {"collar": "collar", "plot": "Plot_ID"},
            DESIGN.drop(columns="collar").astype({"plot": float}),
        ),
    ],
)
def test_a_design_table_gives_what_its_columns_would(tmp_path, columns, design):
    table = survey(2)
    design.to_csv(tmp_path / "design.csv", index=False)
    bare = table[["time", "efflux", *columns]].rename(columns=columns)
    experiment = sb.read(bare, drivers=LOGGER, design=tmp_path / "design.csv")
    assert labels_of(experiment) == labels_of(sb.read(table, drivers=LOGGER))


def test_a_design_must_give_each_collar_one_treatment():
    bare = survey(2)[["time", "collar", "efflux"]].assign(temperature=10.0)
    with pytest.raises(sb.InputError, match=r"no row for the collars 7, 8.*add"):
        sb.read(bare, design=DESIGN[:6])
    with pytest.raises(sb.InputError, match="collars 1 more than one 'treatment'"):
        sb.read(bare, design=pd.concat([DESIGN, DESIGN[:1].assign(treatment="control")]))
    trenched = sb.read(bare, design=DESIGN.replace("heated", "trenched"), port="Rh")
    assert set(trenched.replicates["plot"]) == {"1", "2"}


def test_files_side_by_side_are_collars_and_files_in_turn_are_downloads(tmp_path):
    table = survey()[["time", "collar", "efflux"]]
    files = [tmp_path / f"{name}.csv" for name in ("north", "South", "west")]
    for number, file in enumerate(files, 1):
        table[table["collar"] == number][["time", "efflux"]].to_csv(file, index=False)
    design = tmp_path / "design.txt"
    design.write_text("name\ttreatment\nNorth\tdry\nsouth\twet\nwest\twet\n")
    collars = sb.read(files, drivers=LOGGER, design=design).collars
    assert collars["treatment"].to_dict() == {"north": "dry", "South": "wet", "west": "wet"}
    one = pd.read_csv(files[0])
    stacked = sb.read([one[:8], one[2:]], drivers=LOGGER, port="all")
    assert stacked.collars["readings"].tolist() == [10]


def test_harvards_heated_plots_get_their_own_probes(records):
    folder = records / "surveys/harvard-hf005"
    logger = folder / "hf005-04-soil-temp.csv"
    options = {"drivers": logger, "port": "all", "units": {"efflux": "mg C m-2 h-1"}}
    experiment = sb.read(folder / "hf005-05-soil-respiration.csv", **options)
    assert_one_grid(experiment)
    assert experiment.collars.groupby("treatment").size().to_dict() == {"C": 6, "DC": 6, "H": 6}
    published = pd.read_csv(logger)
    complete = published.filter(regex=r"plot\d+h").notna().all(axis=1)
    days = pd.to_datetime(published["date"], format="%m/%d/%y") + pd.Timedelta("12h")
    ours = experiment["H"].driver_at("temperature", days[complete])
    assert np.quantile(abs(ours - published["avg.heat"][complete]), 0.95) < 0.01
    assert all(
        len(site.observations) == site.record["efflux"].count() for site in experiment.values()
    )


def test_fortes_design_is_joined_on_three_columns(records):
    folder = records / "surveys/forte"
    options = {"columns": {"treatment": "disturbance_severity"}, "units": {"moisture": "%"}}
    design = folder / "forte_plot_metadata.csv"
    collars = sb.read(folder / "fd_soil_efflux.csv", design=design, **options).collars
    assert collars.groupby(["treatment", "block"]).size().tolist() == [10] * 16
    assert set(collars.query("treatment == '85'")["plot"]) == {"A 1", "B 3", "C 3", "D 2"}
    rows = pd.read_csv(folder / "fd_soil_efflux.csv").dropna(subset=["date", "soilCO2Efflux"])
    labels = [rows["Rep_ID"], rows["Plot_ID"], rows["Subplot"].str.upper(), rows["nestedPlot"]]
    assert sorted(collars["readings"]) == sorted(rows.groupby(labels).size())
