"""What the benchmarks share: timing on a noisy machine, the real records, and long job lists."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import as_completed
from functools import cache
from pathlib import Path

import arviz
import jax
import numpy as np
import pandas as pd
from loky import ProcessPoolExecutor
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import soilbayes as sb
from soilbayes.choices import HOLDOUT
from soilbayes.data.columns import DRIVERS


def side_by_side(calls, rounds):
    """Median seconds of each call, taken in turns so that all meet the same noise."""
    times = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            began = time.perf_counter()
            jax.block_until_ready(call())
            times[name].append(time.perf_counter() - began)
    return {name: float(np.median(taken[1:])) for name, taken in times.items()}


def records():
    """The folder of real records."""
    if "SOILBAYES_DATA" not in os.environ:
        raise SystemExit("Point SOILBAYES_DATA at the real records; docs/development.md says how.")
    return Path(os.environ["SOILBAYES_DATA"])


def santa_rita(port=3):
    """The 330 days of Santa Rita that its three collars share."""
    folder = records() / "chambers/d20190617_SCOTT_SRM"
    return sb.read(folder, port=port, start="2017-05-12", end="2018-04-07")


def panel_record(name):
    """A record of the panel, moved from UTC to the whole hour nearest its local solar time."""
    folder = records() / "panel"
    longitude = pd.read_csv(folder / "index.csv", index_col="dataset").at[name, "longitude"]
    rows = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=["time"])
    offset = pd.Timedelta(hours=round(longitude / 15))
    return rows.assign(time=rows["time"].dt.tz_localize(None) + offset)


def fit_command(out, port=3, seed=0, *options, holdout=HOLDOUT):
    """The command that fits those 330 days; with a `holdout` of None, in the default two stages."""
    command = [sys.executable, "-m", "soilbayes", "fit", records() / "chambers/d20190617_SCOTT_SRM"]
    command += [f"--port={port}", "--start=2017-05-12", "--end=2018-04-07", f"--seed={seed}"]
    command += [f"--holdout={holdout}"] if holdout is not None else []
    return [*command, "--quiet", "--out", out, *options]


def timed(command, cache=None, env=os.environ, **how):
    """A whole process's seconds and peak memory. Its kernel cache is empty, unless given."""
    with tempfile.TemporaryDirectory() as empty:
        environment, began = {**env, "SOILBAYES_CACHE": cache or empty}, time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment, **how)
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 3), f"{command} failed."
    return {"wall": time.perf_counter() - began, "gigabytes": gigabytes(usage)}


def gigabytes(usage):
    """The peak resident memory in a `resource.struct_rusage`."""
    return usage.ru_maxrss * 1024 / 1e9


def timed_fit(command, out, **how):
    """The fit's summary, with what `timed` gives."""
    cost = timed(command, **how)
    return json.loads(Path(out, "summary.json").read_text()) | cost


@cache
def collar(name, port):
    return sb.read(records() / "chambers" / name, port=port)


def least_squares_rmse(site, split):
    """The RMSE after `split` of exp(a + bT + cW + dW^2), fitted before it by least squares."""
    rows = site.observations
    at, observed = site.position(rows["time"]), rows["efflux"].to_numpy()
    t, w = (np.interp(at, np.arange(len(site.time)), site.drivers[n]) for n in DRIVERS)
    design, early = np.column_stack([t**0, t / 10, w * 10, (w * 10) ** 2]), rows["time"] <= split
    guess = np.linalg.lstsq(design[early], np.log(observed[early].clip(0.05)))[0]
    found = least_squares(lambda b: np.exp(design[early] @ b) - observed[early], guess).x
    return float(np.sqrt(np.mean((np.exp(design[~early] @ found) - observed[~early]) ** 2)))


def run_jobs(work, jobs, path, show=False, processes=None):
    """A row for each job, run on all cores or in so many `processes`.

    Each is saved, and may be shown, as it ends.
    """
    Path(path).touch()

    def saved(job):
        rows = map(json.loads, Path(path).read_text().splitlines())
        return next((row for row in rows if job.items() <= row.items()), None)

    with ProcessPoolExecutor(processes) as pool:
        due = {pool.submit(_on_one_core, work, job): job for job in jobs if not saved(job)}
        for ended in tqdm(as_completed(due), total=len(due), mininterval=60):
            if ended.exception():  # The others are still worth saving.
                print(f"{due[ended]} failed: {ended.exception()!r}", flush=True)
                continue
            row = json.dumps(due[ended] | ended.result(), default=float)
            with Path(path).open("a") as file:
                print(row, file=file)
            if show:
                print(row, flush=True)
    return pd.DataFrame(filter(None, map(saved, jobs)))


def _on_one_core(work, job):
    with threadpool_limits(1):
        return work(**job)


def stack():
    return f"JAX {jax.__version__}, ArviZ {arviz.__version__}, {os.cpu_count()} cores"
