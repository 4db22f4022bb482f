"""Run one cell, and keep it in a process of its own, so that even a crash stops no other."""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import cloudpickle

from soilbayes.exceptions import InputError
from soilbayes.inference.calibrate import calibrate
from soilbayes.inference.request import Job

_POLL_SECONDS = 0.1
_INTERRUPTED, _FAILED = 130, 3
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
        # Unlike pickle, cloudpickle sends the lambdas of a model.
        self._job, self.path, self.running = cloudpickle.dumps(job), path, running
        self._variables = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        if job.options.device == "cpu":
            self._variables["JAX_PLATFORMS"] = "cpu"

    def __call__(self) -> str | None:
        """Run it in a new process. No executor's threads or forks then share one JAX."""
        if not self.running.exists():
            return f"Its worker cannot see {self.running.parent}; give as out a shared folder."
        command, environment = [sys.executable, "-P", "-c", _PROGRAM], os.environ | self._variables
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, **pipes) as child:
            assert child.stdin
            with suppress(BrokenPipeError):
                pickle.dump(self, child.stdin)
                child.stdin.flush()
            while child.poll() is None and self.running.exists():
                time.sleep(_POLL_SECONDS)
            # This closes its input, which interrupts it if it is still running.
            reason = child.communicate()[0].decode(errors="replace")
        if child.returncode == _INTERRUPTED:
            raise InterruptedError("It was interrupted; run the study again.")
        if child.returncode == _FAILED:
            return reason
        if child.returncode:
            return "Its process died, perhaps for lack of memory; run again on fewer cores."
        return None

    def run_here(self) -> str | None:
        """Run it in this process."""
        try:
            calibrate(cloudpickle.loads(self._job)).fit.save(self.path)
        except InputError as error:
            return str(error)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None


def serve() -> None:
    """Run the task on the standard input, until that is closed, as when the parent is killed."""
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a model prints is no part of the answer.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    task = pickle.load(sys.stdin.buffer)

    def watch() -> None:
        os.read(0, 1)
        _thread.interrupt_main(signal.SIGTERM)

    try:
        Thread(target=watch, daemon=True).start()
        reason = task.run_here()
    except KeyboardInterrupt:
        os._exit(_INTERRUPTED)
    answer.write((reason or "").encode()[:4000])
    answer.flush()
    os._exit(_FAILED if reason else 0)
