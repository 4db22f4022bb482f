"""The gradient in all parameters: against stock diffrax and Stan, and as the record grows."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from common import side_by_side

import soilbayes as sb
from soilbayes.data.spacing import HOUR
from soilbayes.demo import dryland_weather

STEPS, BURST = 17_016, 100
MODEL = sb.model("6C")
PUBLISHED = ["Millennial", "MIMICS", "CORPSE", "MEND", "Yasso07", "Yasso15", "Yasso20", "Gaudinski"]


def defaults(model):
    return {name: jnp.asarray(value) for name, value in model.defaults.items()}


VALUES = defaults(MODEL)


def half_hourly(steps):
    weather = dryland_weather(steps // 48 + 1, np.random.default_rng(0), "30min")
    return sb.read(weather[:steps].assign(efflux=1.0))


def compiled(site, gradient=True, model=MODEL, **options):
    def loss(values):
        return ((model.simulate(site, values, **options).efflux - 1) ** 2).mean()

    function = jax.value_and_grad(loss) if gradient else loss
    return jax.jit(function).lower(defaults(model)).compile()


def stock(site, model=MODEL):
    """The gradient by Tsit5 with PID control, which is told where the drivers jump."""
    steps = len(site.time)
    jumps = site.step / HOUR * jnp.arange(1, steps)
    controller = diffrax.PIDController(rtol=1e-6, atol=1e-9, jump_ts=jumps)
    options = {"stepsize_controller": controller, "max_steps": 8 * steps}
    return compiled(site, model=model, solver=diffrax.Tsit5(), **options)


def published(names=PUBLISHED):
    """Each published model on a year of hours, with the search for its steady start."""
    site = sb.read(dryland_weather(365, np.random.default_rng(0), "1h").assign(efflux=1.0))
    for model in map(sb.model, names):
        values, ours, theirs = defaults(model), compiled(site, model=model), stock(site, model)
        np.testing.assert_allclose(ours(values)[0], theirs(values)[0], rtol=1e-3)
        calls = {"ours": partial(burst, partial(ours, values)), "stock": partial(theirs, values)}
        times = side_by_side(calls, 3)
        seconds = times["ours"] / BURST
        print(f"{model.name:>10}: {1e3 * seconds:.2f} ms; stock {times['stock'] / seconds:.0f} x")


def burst(call):
    for _ in range(BURST):
        jax.block_until_ready(call())


def against_peers(stan):
    site = half_hourly(STEPS)
    functions = {
        "forward": compiled(site, gradient=False),
        "gradient": compiled(site),
        "portable": compiled(site, compiled=False),
        "stock": stock(site),
    }
    calls = {name: partial(function, VALUES) for name, function in functions.items()}
    ours, theirs = calls["gradient"]()[0], calls["stock"]()[0]
    print(f"Loss: ours {ours:.5f}, stock diffrax {theirs:.5f}")
    assert np.isfinite(theirs), "The stock solve ran out of steps."

    stan.give(site)
    point = list(MODEL.defaults.values())
    [[loss, *slopes]], own = stan.log_prob([point]), calls["gradient"]()[1]
    np.testing.assert_allclose([loss, *slopes], [ours, *map(own.get, MODEL.defaults)], rtol=1e-6)

    fast = {name: partial(burst, calls[name]) for name in ("forward", "gradient")}
    runs = {count: partial(stan.log_prob, [point] * count) for count in (1, 21)}
    times = side_by_side(calls | fast | runs, 7)
    times |= {name: times[name] / BURST for name in fast}
    times["Stan"] = (times.pop(21) - times.pop(1)) / 20  # Less its start and its reading.
    for name, seconds in times.items():
        ratio = seconds / times["gradient"]
        print(f"{name:>9}: {1e3 * seconds:9.2f} ms, {ratio:7.2f} x the gradient")
    print(f"Gradient over forward solve: {times['gradient'] / times['forward']:.2f}")


def growth():
    functions = {factor: compiled(half_hourly(factor * STEPS)) for factor in (1, 2, 4, 10)}
    times = side_by_side({k: partial(function, VALUES) for k, function in functions.items()}, 40)
    memory = {k: f.memory_analysis().temp_size_in_bytes for k, f in functions.items()}
    for k in functions:
        print(
            f"{k:>2} x the record: time {times[k] / times[1]:.1f} x, "
            f"working memory {memory[k] / memory[1]:.1f} x ({memory[k] / 1e6:.1f} MB)"
        )
