"""Build and run peer/six_pools.stan with the CmdStan that the variable CMDSTAN names."""

import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from numpyro.distributions import Uniform

import soilbayes as sb
from soilbayes.data.spacing import HOUR

SOIL = sb.model("6C")
NAMES = [*SOIL.defaults, "sigma0", "sigma1", "xi", "beta"]
STEP_TUNING = 40


class Stan:
    def __init__(self, folder):
        if "CMDSTAN" not in os.environ:
            raise SystemExit("Activate an environment with conda-forge's cmdstan.")
        self.folder, self.program = Path(folder), Path(folder, "six_pools")
        for source in Path(__file__).parent.glob("peer/six_pools.*"):
            shutil.copy2(source, folder)
        fast = ["STAN_NO_RANGE_CHECKS=true", f"STANCFLAGS=--O1 --include-paths={folder}"]
        make = ["make", "-s", "-C", os.environ["CMDSTAN"], *fast, self.program]
        subprocess.run(make, check=True, stdout=subprocess.DEVNULL)

    def give(self, site, priors=None, weight=1.0):
        """The drivers and, for a posterior, the priors, the observations and their weight."""
        free, fixed = (priors.free, priors.fixed) if priors else ((), SOIL.defaults)
        laws, rows = [parameter.prior for parameter in free], site.observations
        shapes = [(d.low, d.high) if isinstance(d, Uniform) else (d.loc, d.scale) for d in laws]
        at = site.position(rows["time"]).clip(0, len(site.time) - 1)
        earlier = np.minimum(at.astype(int), len(site.time) - 2)
        self._write(
            "data",
            n=len(site.time),
            h=site.step / HOUR,
            temperature=site.drivers["temperature"],
            moisture=site.drivers["moisture"],
            fixed=[fixed.get(name, 0.0) for name in NAMES],
            n_priors=len(free),
            place=[NAMES.index(parameter.name) + 1 for parameter in free],
            is_uniform=[int(isinstance(law, Uniform)) for law in laws],
            a=[a for a, _ in shapes],
            b=[b for _, b in shapes],
            n_observed=len(at),
            earlier=earlier + 1,
            later=earlier + 2,
            share=at - earlier,
            observed=rows["efflux"],
            weight=weight,
        )

    def log_prob(self, points):
        """A row for each point: the log density, and its gradient."""
        given = self._write("points", params_r=points)
        return self._run("log_prob", ["log_prob", f"unconstrained_params={given}"]).to_numpy()

    def sample(self, starts, covariance, draws):
        """A table of draws for each start, and the seconds. Only the step size is adapted."""
        metric = self._write("metric", inv_metric=covariance)

        def chain(number):
            words = f"sample num_warmup={STEP_TUNING} num_samples={draws} adapt init_buffer=0 "
            words += f"window=0 term_buffer={STEP_TUNING} algorithm=hmc metric=dense_e"
            start = self._write(f"start{number}", u=starts[number])
            more = [f"metric_file={metric}", f"init={start}", "random", f"seed={number + 1}"]
            return self._run(f"chain{number}", [*words.split(), *more])

        began = time.perf_counter()
        with ThreadPoolExecutor(len(starts)) as pool:
            tables = list(pool.map(chain, range(len(starts))))
        return tables, time.perf_counter() - began

    def _write(self, name, **values):
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps({key: np.asarray(v).tolist() for key, v in values.items()}))
        return path

    def _run(self, name, arguments):
        out = self.folder / f"{name}.csv"
        files = ["data", f"file={self.folder}/data.json", "output", f"file={out}", "sig_figs=15"]
        subprocess.run([self.program, *arguments, *files], check=True, capture_output=True)
        return pd.read_csv(out, comment="#")
