"""The gradients of models that users write, beside built-in ones, and the Hessian of 6C."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import nbformat
import numpy as np
from common import santa_rita, side_by_side, stack

import soilbayes as sb
from soilbayes.demo import TRUTH
from soilbayes.models import CO2, INPUT, OdeModel


def notebook_model():
    notebook = nbformat.read(Path(__file__).parents[1] / "notebooks/own_model.ipynb", 4)
    [cell] = [cell for cell in notebook.cells if "model" in cell.metadata.get("tags", [])]
    exec(cell.source, declared := {})
    return declared["mine"]


def as_vector_field(model):
    """A pool model, written out as a raw ODE."""

    def net_flows(y, d, p):
        pools = dict(zip(model.state_names, y, strict=True))
        net = dict.fromkeys([*pools, INPUT, CO2], 0.0)
        for flux in model.fluxes:
            flow = flux.rate(SimpleNamespace(**pools), d, p) * pools.get(flux.source, 1.0)
            net[flux.source] -= flow
            net[flux.destination] += flow
        return net

    return OdeModel(
        name=f"raw {model.name}",
        states=model.pools,
        parameters=model.parameters,
        vector_field=lambda t, y, args: jnp.array([*net_flows(y, *args).values()][: len(y)]),
        efflux=lambda y, d, p: model.efflux_per_loss(p) * net_flows(y, d, p)[CO2],
    )


def compare_gradients(site, first, second):
    def gradient(model, batch):
        function = jax.grad(
            lambda values: (model.simulate(site, values, substeps=1).efflux ** 2).sum()
        )
        compiled = jax.jit(jax.vmap(function) if batch else function)
        values = {name: jnp.full(batch, value, float) for name, value in model.defaults.items()}
        return lambda: compiled(values)

    for batch in [(), (8,)]:
        seconds = side_by_side({model: gradient(model, batch) for model in (first, second)}, 200)
        times = ", ".join(f"{model.name} {1e3 * taken:.2f} ms" for model, taken in seconds.items())
        print(f"Batch {batch}: {times}; ratio {seconds[first] / seconds[second]:.2f}")


def compare_hessians(site):
    problem = sb.problem(site, "6C", "WSEP-AC", holdout=1 / 3)
    priors = problem.priors
    point = priors.unconstrained(np.array([TRUTH.get(p.name, p.default) for p in priors.free]))
    point = np.where(np.isfinite(point), point, 0.0)

    def hessian(compiled):
        density = replace(problem, compiled=compiled).density
        function = jax.jit(jax.hessian(lambda point: density(point)))
        return lambda: function(point)

    calls = {"compiled": hessian(True), "portable": hessian(False)}
    seconds = side_by_side(calls, 5)
    gradient = jax.jit(jax.grad(lambda point: problem.density(point)))
    steps = 1e-7 * np.eye(len(point))
    differences = np.array([(gradient(point + h) - gradient(point - h)) / 2e-7 for h in steps])
    error = np.abs(calls["compiled"]() - differences).max() / np.abs(differences).max()
    print(f"Hessian in {len(point)} parameters: {seconds}; {error:.1e} from central differences")


if __name__ == "__main__":
    print(stack())
    site, own = santa_rita(), notebook_model()
    built_in = sb.model("feedback", pools=len(own.pools), temperature="q10", start="given")
    compare_gradients(site, own, built_in)
    for model in (own, sb.model("4C"), sb.model("6C")):
        compare_gradients(site, as_vector_field(model), model)
    compare_hessians(site)
