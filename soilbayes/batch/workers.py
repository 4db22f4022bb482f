"""Run each cell in a process of its own, so that even a crash stops no other."""

import signal
from collections.abc import Callable
from concurrent.futures import wait
from functools import partial
from pathlib import Path
from threading import Event

from soilbayes.exceptions import InputError
from soilbayes.inference import Fit

_IDLE_SECONDS = 10  # After which a worker whose parent was killed ends by itself.


def fit_apart(job: Callable[[], Fit], path: Path, stop: Event) -> str | None:
    """Run `job` in a new process and save its fit. Returns the reason if that fails."""
    # Unlike multiprocessing, loky sends the lambdas of a model, and does not rerun a script.
    import loky

    leave_ctrl_c_to_parent = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    worker = loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=leave_ctrl_c_to_parent)
    try:
        future = worker.submit(_fit_and_save, job, path)
        while not wait([future], timeout=0.2).done:
            if stop.is_set():
                raise InterruptedError
        error = future.exception()
    finally:
        worker.shutdown(kill_workers=stop.is_set())
    if isinstance(error, loky.process_executor.TerminatedWorkerError):
        return "Its process died, perhaps for lack of memory; run again on fewer cores."
    if error is None:
        return None
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _fit_and_save(job: Callable[[], Fit], path: Path) -> None:
    job().save(path)
