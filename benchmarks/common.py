"""Timing side by side on a noisy machine, and where the real records are."""

import os
import time
from pathlib import Path

import arviz
import jax
import numpy as np

import soilbayes as sb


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


def stack():
    return f"JAX {jax.__version__}, ArviZ {arviz.__version__}, {os.cpu_count()} cores"
