"""nutpie with its low-rank metric on a saved fit's exact gradient: `run_nutpie.py FOLDER DRAWS`.

FOLDER holds the fit and `starts.npy`, and gets `nutpie.npz`. Each chain has a core.
"""

import sys
import time
from pathlib import Path

import jax
import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

import soilbayes as sb
from soilbayes.runtime.kernels import compile_kernel

if __name__ == "__main__":
    folder, draws = Path(sys.argv[1]), int(sys.argv[2])
    starts, density = np.load(folder / "starts.npy"), sb.load(folder).problem.density
    chains, dim = starts.shape
    kernel = compile_kernel(jax.value_and_grad(lambda point: -density(point)), starts[0])

    def log_density(point):
        value, gradient = map(np.asarray, kernel(point))
        return float(value), gradient

    log_density(starts[0])  # Waits for the compilation.
    unused = list(starts)
    model = from_pyfunc(
        dim,
        lambda: log_density,
        lambda *_: lambda point: {"u": point.copy()},
        [np.dtype(float)],
        [(dim,)],
        ["u"],
        make_initial_point_fn=lambda _: unused.pop(),
    )
    began = time.perf_counter()
    trace = nutpie.sample(
        model,
        draws=draws,
        tune=min(draws, 800),  # Its default for this metric.
        chains=chains,
        cores=chains,
        seed=0,
        low_rank_modified_mass_matrix=True,
        progress_bar=False,
    )
    np.savez(
        folder / "nutpie.npz",
        seconds=time.perf_counter() - began,
        draws=trace.posterior["u"],
        divergent=trace.sample_stats["diverging"].mean(),
        steps=trace.sample_stats["n_steps"].sum() + trace.warmup_sample_stats["n_steps"].sum(),
    )
