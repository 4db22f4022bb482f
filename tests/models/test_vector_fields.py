"""A model given as a vector field, against closed forms, SciPy and the same pool model."""

from dataclasses import replace

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import soilbayes as sb
from soilbayes.models import OdeModel, Parameter, Pool
from tests.helpers import made_up_fit, one_pool, site_with, stormy_site

SITE = stormy_site(48)
MOISTURE = SITE.drivers["moisture"].to_numpy()
PID = diffrax.PIDController(rtol=1e-8, atol=1e-10)


def raw(field, start, efflux=lambda y, d, p: y[0], k=1.0, **fields):
    states = [Pool(f"y{index}", initial=size) for index, size in enumerate(start)]
    return OdeModel(
        name="raw",
        states=states,
        vector_field=lambda t, y, args: field(t, y, *args),
        efflux=efflux,
        parameters=[Parameter("k", k)],
        **fields,
    )


def chain(k=1.0, **fields):
    """A fast pool that the moisture feeds, and a slow one. The efflux is all that they lose."""

    def field(t, y, d, p):
        return (jnp.array([[-p.k, 0.01], [p.k / 2, -0.01]]) @ y).at[0].add(d.moisture)

    return raw(field, [0.0, 5.0], lambda y, d, p: p.k / 2 * y[0], k, **fields)


def exact_chain(k):
    state, efflux = np.array([0.0, 5.0, 0.0, 1.0]), []
    for moisture in MOISTURE:
        matrix = [[-k, 0.01, 0, moisture], [k / 2, -0.01, 0, 0], [k / 2, 0, 0, 0], [0] * 4]
        state = expm(np.array(matrix)) @ (state * [1, 1, 0, 1])
        efflux.append(state[2])
    return np.array(efflux)


def test_a_raw_vector_field_matches_the_declared_model():
    declared = one_pool(lambda c, d, p: p.k * d.moisture)
    field = OdeModel(
        name="raw",
        states={"carbon": "stock"},
        vector_field=lambda t, y, a: {"carbon": a[1].supply - a[1].k * a[0].moisture * y["carbon"]},
        efflux=lambda y, d, p: p.k * d.moisture * y["carbon"] * 1e8 / 12.011 / 3600,
        parameters=declared.parameters,
    )

    def derivatives(model):
        def total(k):
            return model.simulate(SITE, {"k": k}).efflux.sum()

        return jax.jit(lambda k: jax.jvp(jax.value_and_grad(total), (k,), (1.0,)))(0.01)

    assert field.simulate(SITE, substeps=1).path == "compiled"
    np.testing.assert_allclose(derivatives(field), derivatives(declared), rtol=1e-5)


def test_the_default_is_right_at_any_stiffness_and_conserves_carbon():
    model = chain()
    for k in (0.01, 50.0, 1e6):
        run = model.simulate(SITE, {"k": k})
        assert run.path == "compiled"
        np.testing.assert_allclose(run.efflux, exact_chain(k), rtol=1e-2)
        stored = run.pools["y0"][-1] + run.pools["y1"][-1] - 5
        assert run.efflux.sum() + stored == pytest.approx(MOISTURE.sum(), rel=1e-9)


def test_the_scheme_is_of_second_order_in_a_field_that_reads_the_time():
    def field(t, y, d, p):
        prey, predator = y
        return [prey * (0.1 + 0.1 * jnp.sin(t / 4) - 0.1 * predator), 0.1 * predator * (prey - 1)]

    model = raw(field, [1.5, 1.0])
    exact = solve_ivp(jax.jit(lambda t, y: field(t, y, 0, 0)), (0, 48), [1.5, 1.0], rtol=1e-10)
    runs = [model.simulate(SITE, substeps=count) for count in (2, 8)]
    coarse, fine = (abs(run.pools["y0"][-1] - exact.y[0, -1]) for run in runs)
    assert runs[0].path == "compiled"
    assert coarse / fine == pytest.approx(16, rel=0.2)


@pytest.mark.parametrize(
    ("field", "start", "end"),
    [
        (lambda t, y, d, p: 0.1 - p.k * y / (1e-3 + y), 0.5, 1e-3 / 9),  # It runs out in a step.
        (lambda t, y, d, p: 20 * p.k * y * (1 - y), 1e-3, None),  # An implicit step would damp it.
    ],
)
def test_a_step_that_is_far_too_long_is_never_silent(field, start, end):
    model, site = raw(field, [start]), site_with(np.full(4, 20.0), 0.2)
    with pytest.raises(sb.InputError, match=r"01-01 00:00.*too fast.*raise substeps"):
        model.simulate(site, substeps=1)

    def last(k, **options):
        return model.simulate(site, {"k": k}, **options).pools["y0"][-1]

    traced = jax.value_and_grad(lambda k: last(k, substeps=1))
    assert np.isnan(jax.jit(traced)(1.0)).all()
    if end is None:  # Unless told otherwise, a traced run takes enough steps to reach the capacity.
        assert jax.jit(last)(1.0) == pytest.approx(1.0)
    if end:
        assert model.simulate(site).pools["y0"][-1] == pytest.approx(end, rel=1e-3)


def test_an_explicit_solver_on_a_stiff_field_is_refused():
    with pytest.raises(sb.InputError, match="probably stiff"):
        chain(200.0, solver=diffrax.Euler()).simulate(SITE)


def test_a_failed_draw_of_an_implicit_solver_spoils_no_other():
    model = chain(solver=diffrax.ImplicitEuler())

    def total(k):
        return model.simulate(SITE, {"k": k}).efflux.sum()

    rates = np.array([2.0, 2.0 - 1e-4, 2.0 + 1e-4, np.nan])
    totals, slopes = np.array(jax.jit(jax.vmap(jax.value_and_grad(total)))(rates))
    assert slopes[0] == pytest.approx((totals[2] - totals[1]) / 2e-4, rel=1e-5)
    assert np.isnan([totals[3], slopes[3]]).all()


@pytest.mark.parametrize(
    ("solver", "how", "tolerance"),
    [
        (diffrax.KenCarp3(), {"substeps": 8}, 1e-3),
        (diffrax.Tsit5(), {"stepsize_controller": PID, "substeps": 2}, 1e-6),
        (
            diffrax.Euler(),
            {"stepsize_controller": diffrax.ConstantStepSize(), "substeps": 99},
            0.01,
        ),
    ],
)
def test_any_diffrax_solver_and_controller(solver, how, tolerance):
    run = chain(30.0).simulate(SITE, solver=solver, **how)
    assert run.path == "diffrax"
    np.testing.assert_allclose(run.efflux, exact_chain(30.0), rtol=tolerance)


def test_a_saved_fit_keeps_its_solver(tmp_path):
    site = site_with(np.full(48, 20.0), MOISTURE, efflux=exact_chain(1.0))
    model = chain()
    made_up_fit(site, replace(model, solver=diffrax.Heun()), "SLS").save(tmp_path / "fit.nc")
    assert isinstance(sb.load(tmp_path / "fit.nc", model=model).model.solver, diffrax.Heun)
    with pytest.raises(sb.InputError, match="differs in the solver"):
        sb.load(tmp_path / "fit.nc", model=replace(model, solver=diffrax.Tsit5())).budget()


def test_a_field_of_many_states_is_solved_too():
    matrix = np.eye(24, k=-1) * 50 - np.diag([0.01, *[50.0] * 23])
    run = raw(lambda t, y, d, p: p.k * matrix @ y, [1.0] * 24).simulate(SITE, substeps=1)
    assert run.path == "portable"
    assert run.pools["y23"][-1] == pytest.approx(expm(48 * matrix)[-1].sum(), rel=1e-4)


def test_the_operation_that_cannot_be_compiled_is_named():
    model = raw(lambda t, y, d, p: -p.k * jnp.sort(y), [1.0, 2.0], k=0.01)
    assert model.uncompilable(SITE) == ["the vector field uses sort"]
    run = model.simulate(SITE, substeps=1)
    assert run.path == "portable"
    assert run.pools["y1"][-1] == pytest.approx(2 * np.exp(-0.48), rel=1e-4)
    assert chain().uncompilable(SITE) == sb.model("Q10").uncompilable(SITE) == []


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: replace(chain(), states=["a"]), "an entry for each state"),
        (lambda: chain(stepsize_controller=1e-6), "give a diffrax controller"),
        (lambda: chain(stepsize_controller=PID), "an adaptive solver"),
        (lambda: chain().simulate(SITE, max_steps=9), "Only a diffrax solver takes max_steps"),
        (lambda: raw(lambda t, y, d, p: {"x": 0}, [1]).simulate(SITE), r"each of \['y0'\]"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises(sb.InputError, match=message):
        attempt()
