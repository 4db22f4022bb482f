"""Run one cell, and keep it in a process of its own, so that even a crash stops no other."""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Thread
from typing import Any

import cloudpickle

from soilbayes.exceptions import FileError, InputError, print_warnings_plainly
from soilbayes.fitting.job import Job
from soilbayes.fitting.pipeline import run
from soilbayes.results.used_data import fitted_series
from soilbayes.runtime.console import take_standard_input, tolerate_narrow_encodings
from soilbayes.runtime.interrupts import INTERRUPTED, Interruption

#: In the account of a failure, what stands between its reason and its traceback.
TRACEBACK = "\n\nWhere it was raised:\n"

_POLL_SECONDS = 0.1
_FAILED = 3
#: SIGKILL, with which a system that is out of memory ends a process. Windows has no name for it.
_KILLED = 9
#: Ctrl-C is left to the parent, which passes it on.
_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"import {__name__} as worker; worker.serve()"
)


class Task:
    """A cell as plain bytes and paths, which any executor can send.

    Calling it saves the fit and returns None, or returns the reason why it failed.

    Attributes:
        path: Where the fit is saved.
        running: A file that exists for as long as the study wants this task to go on.
    """

    def __init__(self, job: Job, path: Path, running: Path) -> None:
        # submitit leaves each task in the study's folder, which must hold only what the fits use.
        sites = {name: fitted_series(site) for name, site in job.problem.sites.items()}
        job = job._replace(problem=replace(job.problem, sites=sites))
        # Unlike pickle, cloudpickle sends the lambdas of a model.
        self._job, self.path, self.running = cloudpickle.dumps(job), path, running
        self._variables = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        if job.config.device == "cpu":
            self._variables["JAX_PLATFORMS"] = "cpu"

    def __call__(self) -> str | None:
        """Run it in a new process. No executor's threads or forks then share one JAX."""
        if not self.running.exists():
            return f"Its worker cannot see {self.running.parent}; give as out a shared folder."
        command, environment = [sys.executable, "-P", "-c", _PROGRAM], os.environ | self._variables
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            subprocess.Popen(command, env=environment, **pipes) as child,
            ThreadPoolExecutor(1) as reader,
        ):
            assert child.stdin
            assert child.stdout
            answer = reader.submit(child.stdout.read)  # A traceback may not fit in the pipe.
            # Closing its input interrupts it, if it is still running. If it has died, the pipe
            # is broken, which Windows reports as an invalid argument.
            with suppress(OSError), child.stdin:
                pickle.dump(self, child.stdin)
                child.stdin.flush()
                while not answer.done() and self.running.exists():
                    wait([answer], _POLL_SECONDS)
        if child.returncode == INTERRUPTED:
            raise InterruptedError("It was interrupted; run the study again.")
        if child.returncode == _FAILED:
            return answer.result().decode(errors="replace")
        if child.returncode == -_KILLED:
            return "Its process died, perhaps for lack of memory; run again on fewer cores."
        if child.returncode:
            return f"Its process died with the status {child.returncode}; see what it printed."
        return None

    def run_here(self) -> str | None:
        """Fit the cell in this process, and return the reason if that fails."""
        try:
            run(cloudpickle.loads(self._job)).save(self.path)
        except Exception as error:
            return account_of(error)
        return None


def account_of(error: Exception) -> str:
    """The reason for a failure and, unless that says it all, its traceback."""
    is_ours = isinstance(error, InputError)
    if isinstance(error, FileError) or (is_ours and error.__cause__ is None):
        return str(error)
    reason = str(error) if is_ours else f"{type(error).__name__}: {error}"
    return reason + TRACEBACK + "".join(traceback.format_exception(error))


def serve() -> None:
    """Run the task on the standard input, until that is closed, as when the parent is killed."""
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a model prints is no part of the answer.
    orders = take_standard_input()
    tolerate_narrow_encodings()
    print_warnings_plainly()
    interruption = Interruption()
    task = pickle.load(orders)

    def watch() -> None:
        os.read(orders.fileno(), 1)
        _thread.interrupt_main(signal.SIGTERM)

    try:
        signal.signal(signal.SIGTERM, interruption)
        Thread(target=watch, daemon=True).start()
        reason = task.run_here()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)
    if reason and interruption.received:
        os._exit(INTERRUPTED)
    answer.write((reason or "").encode(errors="replace"))
    answer.flush()
    os._exit(_FAILED if reason else 0)
