"""Sensitivities before a fit, against closed forms."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions as dist
from scipy import stats

import soilbayes as sb
from soilbayes.bayes.priors import Priors, Variable
from soilbayes.models import CO2, Flux, OdeModel, Parameter, Pool, PoolModel, Regression
from soilbayes.sensitivity import sobol
from soilbayes.sensitivity.marginals import Marginals
from tests.helpers import stormy_site

SITE = stormy_site()
#: Ishigami's function with a = 7 and b = 0.1: the variance of x, of y, and of x with z.
_PARTS = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225])
FIRST, TOTAL = np.array([[[1, 0, 0], [0, 1, 0], [0, 0, 0]], [[1, 0, 1], [0, 1, 0], [0, 0, 1]]]) @ (
    _PARTS / _PARTS.sum()
)


def ishigami(x, y, z, xp=np):
    return xp.sin(x) * (1 + 0.1 * z**4) + 7 * xp.sin(y) ** 2


def formula(efflux, **priors):
    parameters = [Parameter(name, 0.5, prior=prior) for name, prior in priors.items()]
    return Regression(name="formula", parameters=parameters, efflux=efflux)


def test_ishigamis_function_gets_its_indices():
    priors = dict.fromkeys("xyz", dist.Uniform(-np.pi, np.pi))
    model = formula(lambda d, p: ishigami(p.x, p.y, p.z, jnp), **priors)
    found = sb.sensitivity_analysis(SITE, model, log=False, draws=2048)
    level = found.sobol.loc["level"]
    np.testing.assert_allclose(level[["first", "total"]].T, [FIRST, TOTAL], atol=0.02)
    assert found.sobol.loc["pattern"].isna().all(axis=None)  # It is constant in time.
    assert f"{level.loc['x', 'first']:.2f} [" in repr(found)
    labels = sb.report.plot_sobol(found)[0, 0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["x", "y", "z"]
    with pytest.raises(sb.InputError, match="no logarithm; give log=False"):
        sb.sensitivity_analysis(SITE, model)


def test_the_intervals_cover_the_truth_as_often_as_they_say():
    """On independent points. Sobol' points do better than that."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        a, b = rng.uniform(-np.pi, np.pi, (2, 256, 3))
        points = np.stack([a, b, *np.where(np.eye(3, dtype=bool)[:, None], b, a)])
        table = sobol.indices(sobol.terms(ishigami(*points.T).T[..., None]), rng)
        for order, truth in (("first", FIRST), ("total", TOTAL)):
            covered += [*(table[f"{order}_lower"] < truth) & (truth < table[f"{order}_upper"])]
    assert 0.89 < np.mean(covered) < 0.99


def test_a_pattern_weighs_each_time_by_its_variance():
    normal = dist.Normal(0.0, 1.0)
    model = formula(
        lambda d, p: p.a + p.b * d.temperature + p.c * 99 * d.moisture, a=normal, b=normal, c=normal
    )
    found = sb.sensitivity_analysis(SITE, model, log=False)
    columns = np.column_stack(
        [np.ones(240), SITE.drivers["temperature"], 99 * SITE.drivers["moisture"]]
    )
    np.testing.assert_allclose(found.through_time, columns, 5e-3)
    for feature, sizes in (("level", columns.mean(axis=0)), ("pattern", columns.std(axis=0))):
        np.testing.assert_allclose(found.local[feature], sizes, 5e-3, 1e-9)
        shares = sizes**2 / np.sum(sizes**2)
        np.testing.assert_allclose(
            found.sobol.loc[feature][["first", "total"]].T, [shares] * 2, atol=0.01
        )


def test_a_loss_has_the_elasticities_of_its_closed_form():
    """At steady state the loss is supply x drainage / (drainage + k)."""
    model = PoolModel(
        name="leaky",
        start="steady",
        pools=[Pool("doc", initial=1)],
        losses=["leached"],
        fluxes=[
            Flux("input", "doc", lambda c, d, p: p.supply),
            Flux("doc", CO2, lambda c, d, p: p.k),
            Flux("doc", "leached", lambda c, d, p: p.drainage),
        ],
        parameters=[Parameter(name, 0.01) for name in ("supply", "k", "drainage")],
    )
    weather = sb.read(drivers=SITE.to_dataframe().drop(columns="efflux"))
    found = sb.sensitivity_analysis(weather, model, "leached", at={"k": 0.03}, draws=32)
    np.testing.assert_allclose(found.local["value"], [0.01, 0.03, 0.01], 1e-3)
    np.testing.assert_allclose(found.local["elasticity"], [1, -0.75, 0.75], 1e-3)
    np.testing.assert_allclose(
        found.local["level"] / found.local["elasticity"], np.log(10) / 1.96, 5e-3
    )
    assert [ax.get_title() for ax in sb.report.plot_local_sensitivity(found).flat] == [
        *model.defaults
    ]


def test_a_vector_fields_state_is_analysed_without_the_unseen_season():
    model = OdeModel(
        name="raw",
        states=[Pool("x", initial="size")],
        vector_field=lambda t, y, args: 0 * y + args[1].growth,
        efflux=lambda y, d, p: y[0],
        parameters=[Parameter("size", 1.0), Parameter("growth", 1.0)],
    )
    site = replace(SITE, drivers=SITE.drivers.assign(unseen=np.arange(240) >= 9))
    found = sb.sensitivity_analysis(
        site, model, "x", priors={"size": 15}, at={"growth": 1}, draws=32
    )
    assert found.local["elasticity"].to_dict() == {"growth": pytest.approx(5 / 20)}


def test_draws_that_cannot_be_solved_are_counted_or_refused():
    unit = dist.Uniform(0.0, 1.0)
    model = formula(lambda d, p: jnp.sqrt(p.a - p.least), a=unit, least=unit)
    found = sb.sensitivity_analysis(SITE, model, priors={"least": 0.1})
    assert found.unsolved == pytest.approx(1 - 0.9**2, abs=0.01)
    assert found.sobol.loc["level", "total"].item() == pytest.approx(1)
    assert "cannot be solved in 1" in repr(found)
    with pytest.raises(sb.InputError, match=r"for 9\d% of the draws .* the efflux is nan"):
        sb.sensitivity_analysis(SITE, model, priors={"least": 0.95}, at={"a": 0.99}, draws=64)
    with pytest.raises(sb.InputError, match=r"at the priors' medians.* the efflux is nan"):
        sb.sensitivity_analysis(SITE, model, priors={"least": 0.95})


def test_any_prior_has_its_quantiles():
    cases = [
        (dist.Beta(0.5, 3.0), (0, 1), stats.beta(0.5, 3)),
        (dist.HalfCauchy(2.0), (0, np.inf), stats.halfcauchy(0, 2)),
        (dist.Normal(0.0, 1.0), (0.5, 3), stats.truncnorm(0.5, 3)),
    ]
    variables = [
        Variable(f"p{n}", Parameter("p", 0.7, prior=c[0], bounds=c[1])) for n, c in enumerate(cases)
    ]
    priors, shares = Priors(tuple(variables), {}), np.tile([[0.01], [0.5], [0.9]], 3)
    found = priors.constrained(Marginals.of(priors, np.random.default_rng(0)).quantiles(shares))
    for (*_, exact), column in zip(cases, found.T, strict=True):
        np.testing.assert_allclose(exact.cdf(column), shares[:, 0], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "roots"}, "no output of Q10 called 'roots'; choose from efflux"),
        ({"draws": 1000}, "power of two"),
        ({"priors": {"q11": 2}}, "no parameter of Q10 called 'q11'"),
        ({"priors": dict.fromkeys(sb.model("Q10").defaults, 1)}, "Every parameter of Q10 is fixed"),
        ({"at": {"q10": -1}}, "q10 is -1; give it between"),
        ({"at": {"q10": 3}, "priors": {"q10": 2}}, "q10 is fixed"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.sensitivity_analysis(SITE, "Q10", **options)
