"""Our DREAM against PyDREAM with a numba model, on the 6C posterior of Santa Rita.

Give it a Python with ``pip install numpy==2.3.5 scipy numba pydream``. The peer gets our own
solver step as straight-line numba code. Both start from the draws of a finished fit, and neither
is timed while it compiles. That fit's own rate, with compilation and warm-up, is shown too.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import jax.numpy as jnp
import numpy as np
from common import santa_rita, stack
from numpyro.distributions import Uniform

import soilbayes as sb
from soilbayes.diagnostics.convergence import diagnose
from soilbayes.fitting.chains import Start
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.posterior import Posterior
from soilbayes.models.declaration import Named
from soilbayes.native.scalarise import trace
from soilbayes.runtime.threads import available_cores
from soilbayes.samplers.transport import learn_transport
from soilbayes.solve.patankar import patankar_step

PEER_ITERATIONS, OUR_DRAWS = 100_000, 2000
SPELLING = {
    **{name: f"{{}} {sign} {{}}" for name, sign in {"add": "+", "sub": "-", "mul": "*"}.items()},
    **{name: f"np.{name}({{}})" for name in ("exp", "log")},
    **{name: f"np.{name}imum({{}}, {{}})" for name in ("max", "min")},
    "div": "{} / {}",
    "neg": "-{}",
    "pow": "{} ** {}",
}


def numba_model(site, soil, priors):
    """Source for ``simulate(values, series)``, and the series: all that needs no parameter."""
    drivers, n_pools, n_free = soil.forcing(site, {}), len(soil.pools), len(priors.free)
    hours = float(drivers["step"][0])

    index = {pool.name: number for number, pool in enumerate(soil.pools)}
    edges = [(index.get(flux.source), index.get(flux.destination)) for flux in soil.fluxes]

    def step(pools, free, now):
        d = Named("value", dict(zip(drivers, now, strict=True)))
        p = Named("value", {**priors.fixed, **dict(zip(priors.names, free, strict=True))})

        def rates(pools):
            c = Named("value", dict(zip(index, pools, strict=True)))
            return [flux.rate(c, d, p) for flux in soil.fluxes]

        following, respired = patankar_step(edges, rates, pools, hours)
        efflux = respired * soil.efflux_per_loss(p) / hours
        return [pool.start(d, p) for pool in soil.pools], following, efflux

    with patch("soilbayes.models.responses.log", jnp.log):  # Ours works on bits, for XLA's sake.
        program = trace(step, n_pools, n_free, len(drivers))
    known = dict(enumerate(drivers.values(), n_pools + n_free))
    on_pools, lines = set(range(n_pools)), {}
    for number, (primitive, operands, constant) in program.numbered():
        names = [f"v{n}" for n in operands]
        text = repr(constant) if primitive == "constant" else SPELLING[primitive].format(*names)
        if known.keys() >= set(operands):
            known[number] = eval(text, {"np": np, **{f"v{n}": known[n] for n in operands}})
        else:
            lines[number] = f"v{number} = {text}"
            on_pools.update([number] * bool(on_pools.intersection(operands)))

    series = [n for n in known if np.ndim(known[n])]
    *pools, efflux = (f"v{n}" for n in program.outputs)
    state = ", ".join(f"v{n}" for n in range(n_pools))
    before = [f"v{n} = {float(value)!r}" for n, value in known.items() if n not in series]
    before += [f"v{n_pools + i} = values[{i}]" for i in range(n_free)]
    before += [f"{state} = {(0.0,) * n_pools}", "efflux = np.empty(len(series))"]
    inside = [f"v{n} = series[t, {i}]" for i, n in enumerate(series)]
    inside += [line for n, line in lines.items() if n not in on_pools]
    inside += [f"if t == 0: {state} = {', '.join(pools[:n_pools])}"]
    inside += [line for n, line in lines.items() if n in on_pools]
    inside += [f"{state} = {', '.join(pools[n_pools:])}", f"efflux[t] = {efflux}"]
    body = [*before, "for t in range(len(series)):", *(f"  {s}" for s in inside), "return efflux"]
    source = "\n  ".join(["def simulate(values, series):", *body])
    return source, np.column_stack([known[n] for n in series])


def race_ours(target, points):
    """Our draws, and their seconds."""
    driver, rng = Driver(available_cores()), np.random.default_rng(0)
    transport = learn_transport(points, driver.evaluator(target)(points)[1], target.bounds)
    chains = DreamChains(target, Start(points[:4], transport), rng, driver)
    chains.run(50)  # Compiles.
    began = time.perf_counter()
    return chains.run(OUR_DRAWS).points, time.perf_counter() - began


def race_peer(python, problem, points, log_densities):
    """PyDREAM's draws, and their seconds."""
    site, soil, priors = problem.sites[""], problem.model, problem.priors
    source, series = numba_model(site, soil, priors)
    laws = [parameter.prior for parameter in priors.free]
    uniform = [isinstance(law, Uniform) for law in laws]
    shapes = [(d.low, d.high) if isinstance(d, Uniform) else (d.loc, d.scale) for d in laws]
    rows = site.observations
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text(source)
        np.savez(
            Path(folder, "given.npz"),
            series=series,
            observations=[site.position(rows["time"]).clip(0, len(series) - 1), rows["efflux"]],
            uniform=uniform,
            priors=np.array(shapes, float).T,
            archive=points,
            lp=log_densities,
        )
        peer = Path(__file__).absolute().parent / "peer/run_pydream.py"
        subprocess.run([python, peer, str(PEER_ITERATIONS)], cwd=folder, check=True)
        result = dict(np.load(Path(folder, "result.npz")))
    return result["draws"][:, ::10], result["seconds"]


if __name__ == "__main__":
    print(stack())
    fit = sb.fit(
        santa_rita(), "6C", "WSEP", "dream", holdout=1 / 3, starts=16, substeps=1, progress=False
    )
    priors, target = fit.problem.priors, Posterior(fit.problem).exact
    lp = fit.sample_stats["lp"].to_numpy().ravel()
    picks = np.random.default_rng(0).permutation(len(lp))[:1000]
    draws = np.column_stack([fit.posterior[name].to_numpy().ravel() for name in priors.names])
    points = priors.unconstrained(draws[picks])
    raced = {
        "PyDREAM": race_peer(sys.argv[1], fit.problem, points, lp[picks]),
        "ours": race_ours(target, points),
    }
    runs = {name: (diagnose(target.parameters(u)), taken) for name, (u, taken) in raced.items()}
    runs["ours from cold"] = fit.verdict.diagnostics, fit.settings.sampling_seconds
    rates = {name: state.min_ess_bulk / seconds for name, (state, seconds) in runs.items()}
    for name, (state, seconds) in runs.items():
        print(
            f"{name}: {state} in {seconds:.0f} s; {rates[name]:.2f} effective draws a second, "
            f"{rates[name] / rates['PyDREAM']:.1f} x"
        )
