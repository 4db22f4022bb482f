"""A user's own model: what it gets, and what its mistakes are told."""

import json

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.distributions import Normal

import soilbayes as sb
from soilbayes.cli import main
from soilbayes.models import CO2, Flux, OdeModel, Parameter, Pool, PoolModel, Regression
from soilbayes.solve import MPRK22
from tests.helpers import one_pool, stormy_site

STORMY = stormy_site()
OWN = """
from pathlib import Path
from soilbayes.models import CO2, Flux, Parameter, Pool, PoolModel

with Path(__file__).with_name("runs").open("a") as log:
    log.write("x")
mine = PoolModel(
    name="mine",
    pools=[Pool("litter", initial=1000)],
    fluxes=[Flux("litter", CO2, lambda c, d, p: p.k * d.moisture)],
    parameters=[Parameter("k", 1e-3, "h-1")],
)
"""


def litter(rate, source="litter", **fields):
    parts = {"pools": [Pool("litter", initial=1.0)], "parameters": [Parameter("k", 1e-3)], **fields}
    return PoolModel(name="mine", fluxes=[Flux(source, CO2, rate)], **parts)


def raw(field, **fields):
    parts = {"states": [Pool("x", initial=1.0)], "efflux": lambda y, d, p: y[0], **fields}
    return OdeModel(name="raw", vector_field=field, parameters=[], **parts)


def formula(efflux):
    return Regression(name="formula", parameters=[], efflux=efflux)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: litter(lambda c, d, p: p.k, "liter"), "no pool 'liter'; choose from litter"),
        (lambda: litter(lambda c, d, p: c.roots), "litter to CO2: There is no pool 'roots'"),
        (lambda: litter(lambda c, d, p: p.kk), "no parameter 'kk'; choose from k"),
        (lambda: litter(lambda c, d, p: d.vpd), "no driver 'vpd'; choose from .*temperature"),
        (lambda: litter(lambda c, d, p: p.k * (0.2 - d.moisture)), "01-02 16:00.*CO2 is -"),
        (lambda: litter(lambda c, d, p: p.k if d.moisture > 0.1 else 0), "jnp.where for if"),
        (lambda: litter(lambda c, d, p: np.exp(d.moisture)), "jnp for np"),
        (lambda: litter(0.01), "as a function"),
        (lambda: litter(lambda d, p: p.k), r"litter to CO2 takes \(d, p\).*lambda c, d, p"),
        (lambda: litter(lambda c, d, p: None), "litter to CO2: It gives None"),
        (lambda: Pool("litter", initial=lambda p: p.k), "size of litter takes"),
        (lambda: formula(lambda c, d, p: 1), "efflux takes"),
        (lambda: raw(lambda y, t: -y), "lambda t, y, args"),
        (lambda: litter(lambda c, d, p: jnp.sqrt(0.2 - d.moisture)), "01-02 16:00.*CO2 is nan"),
        (lambda: litter(lambda c, d, p: jnp.sqrt(c.litter - 0.9)), "01-01 00:00.*CO2 is nan"),
        (lambda: formula(lambda d, p: jnp.log(0.2 - d.moisture)), "01-02 16:00.*efflux is nan"),
        (lambda: raw(lambda t, y, args: y / 0), "change of x is inf"),
        (lambda: raw(lambda t, y, args: -y, solver=MPRK22()), "MPRK22 solves only"),
        (lambda: litter(lambda c, d, p: p.k, pools=[Pool("litter")]), "'initial_litter'"),
        (lambda: litter(lambda c, d, p: p.k, unit="mg C cm-3"), "need a depth"),
        (lambda: litter(lambda c, d, p: p.k, parameters=[Parameter("k", 1)] * 2), "2 times"),
        (lambda: Parameter("slope", -1.0), "give it one"),
    ],
)
def test_a_mistake_is_named(build, message):
    with pytest.raises(sb.InputError, match=message):
        build().simulate(STORMY)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("Q10", {"base_efflux": 99}, "base_efflux is a parameter"),
        ("Q10", {"solver": diffrax.Heun()}, "no ODE to solve; leave out solver"),
        ("Q10", {"max_steps": 10}, "leave out max_steps"),
        ("Q10", {"parameters": [2.0]}, "go by name"),
        ("4C", {"substep": 2}, "no option of simulate called 'substep'; choose from .*substeps"),
        ("4C", {"solver": "Tsit5"}, "give a diffrax solver"),
        ("4C", {"compiled": "no"}, "True or False"),
        ("4C", {"solver": diffrax.Tsit5(), "substeps": 4}, "Tsit5 chooses the steps"),
        ("4C", {"stepsize_controller": diffrax.PIDController(1e-3, 1e-6)}, "an adaptive solver"),
    ],
)
def test_no_keyword_of_simulate_is_ignored(name, keywords, message):
    with pytest.raises(sb.InputError, match=message):
        sb.model(name).simulate(STORMY, **keywords)


@pytest.mark.parametrize(
    ("factor", "operation"),
    [
        (jnp.sin, "sin"),
        (jax.nn.softplus, "softplus"),
        (lambda x: jnp.interp(x, np.arange(3.0), np.ones(3)), "interp"),
        (lambda x: (x * np.ones(401)).sum(), "mul with an array of over 400 numbers"),
    ],
)
def test_the_operation_that_cannot_be_compiled_is_named(factor, operation):
    model = one_pool(lambda c, d, p: p.k * jnp.cos(d.moisture) * factor(c.carbon))
    [found] = model.uncompilable(STORMY)
    assert found.startswith("the rate from carbon to CO2 uses ")
    assert operation in found


def test_a_signed_prior_is_not_cut_at_zero():
    assert Parameter("slope", 0.5, prior=Normal(0, 1)).bounds == (-np.inf, np.inf)


def test_the_command_fits_a_file_and_its_result_opens_without_running_it(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(OWN)
    table = STORMY.to_dataframe()
    left = 1000 * np.exp(-2e-3 * (table["moisture"].cumsum() - table["moisture"] / 2))
    efflux = 2e-3 * table["moisture"] * left * 1e6 / 12.011 / 3600
    table.assign(efflux=np.random.default_rng(0).normal(efflux, 0.3)).to_csv(tmp_path / "site.csv")
    own, out = ["--model", str(tmp_path / "mine.py")], str(tmp_path / "out")
    options = [
        "--errors",
        "SLS-2S",
        "--holdout",
        str(1 / 3),
        "--starts",
        "4",
        "--quiet",
        "--out",
        out,
    ]

    assert main(["fit", str(tmp_path / "site.csv"), own[0], f"{own[1]}+frost", *options]) == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["settings"]["path"] == "compiled"
    k = summary["parameters"]["k"]
    assert k["mean"] == pytest.approx(2e-3, abs=4 * k["sd"])
    assert sb.load(out).scores().at["validation", "nsme"] > 0.9
    assert main(["budget", out]) == 2
    assert "a saved fit holds no code" in capsys.readouterr().err
    assert (tmp_path / "runs").read_text() == "x"

    (tmp_path / "changed.py").write_text(OWN.replace("p.k *", "2 * p.k *"))
    assert main(["budget", out, "--model", str(tmp_path / "changed.py")]) == 2
    assert "does not reproduce the fit" in capsys.readouterr().err
    assert main(["budget", out, *own, "--by", "total", "--out", out]) == 0
    total = float((tmp_path / "out/budget.csv").read_text().splitlines()[1].split(",")[1])
    assert total == pytest.approx(efflux.sum() * 0.04324, abs=4 * 0.3 * np.sqrt(240) * 0.04324)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "declares 0 models"),
        ("\nx = y", "line 2: NameError"),
        (OWN + "b = mine", "choose one"),
    ],
)
def test_a_faulty_file_gets_one_line(tmp_path, capsys, text, message):
    (tmp_path / "mine.py").write_text(text)
    assert main(["fit", "none.csv", "--model", f"{tmp_path}/mine.py", "--out", str(tmp_path)]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
