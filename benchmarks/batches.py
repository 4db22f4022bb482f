"""Trajectories per second of 6C: a batch in SIMD lanes against the single loop."""

import os
from functools import partial

import jax
import jax.numpy as jnp
from common import side_by_side, stack
from gradient import MODEL, STEPS, half_hourly

from soilbayes.runtime.threads import available_cores, in_parallel

SIZE = 16

if __name__ == "__main__":
    print(stack())
    site, cores = half_hourly(STEPS), available_cores()
    one = {p.name: jnp.asarray(p.default) for p in MODEL.parameters if p.estimated}
    many = {name: value * jnp.linspace(0.9, 1.1, SIZE) for name, value in one.items()}

    def efflux(values):
        return MODEL.simulate(site, values).efflux

    for name, function in {
        "efflux": efflux,
        "gradient": jax.grad(lambda v: efflux(v).sum()),
    }.items():
        single, batch = partial(jax.jit(function), one), partial(jax.jit(jax.vmap(function)), many)

        def everywhere(batch=batch):
            return in_parallel(lambda *_: jax.block_until_ready(batch()), range(8 * cores), cores)

        times = side_by_side({"single": single, "batch": batch, "all": everywhere}, 40)
        print(
            f"{name}: {1 / times['single']:.0f} a second alone; in a batch "
            f"{SIZE * times['single'] / times['batch']:.1f} x that, and on {cores} of "
            f"{os.cpu_count()} cores {8 * cores * SIZE * times['single'] / times['all']:.1f} x"
        )
