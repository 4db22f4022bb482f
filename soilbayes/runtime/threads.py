"""Compiled work on several cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Int

from soilbayes.runtime.devices import current_device

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

_POLL_SECONDS = 0.1


def available_cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batches(count: int, size: int) -> Int[np.ndarray, "batch member"]:
    """Split the indices below `count` into rows of `size`, padded with the last index."""
    return np.minimum(np.arange(count + -count % size), count - 1).reshape(-1, size)


def result_of(future: Future[_Result]) -> _Result:
    """Wait for a result in short spells, since on Windows Ctrl-C cannot end a wait on a lock."""
    while not future.done():
        wait([future], _POLL_SECONDS)
    return future.result()


def in_parallel(
    work: Callable[[_Job, Event], _Result], jobs: Iterable[_Job], threads: int
) -> list[_Result]:
    """Run compiled work on threads, which needs no devices set up before JAX starts.

    Each job is handed an event that tells it to stop early, as after Ctrl-C.
    """
    stop, device = Event(), current_device()

    def on_device(job: _Job) -> _Result:
        with jax.default_device(device):  # A new thread does not inherit it.
            return work(job, stop)

    # A GPU takes one call at a time, and several would only hold more of its memory.
    with ThreadPoolExecutor(threads if device.platform == "cpu" else 1) as pool:
        try:
            futures = [pool.submit(on_device, job) for job in jobs]
            return [result_of(future) for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop.set()
