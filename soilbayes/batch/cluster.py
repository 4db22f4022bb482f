"""A study as a SLURM job array, through submitit."""

import math
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from soilbayes.batch.workers import Task
from soilbayes.exceptions import InputError, MissingExtra
from soilbayes.files import as_path

_MOST_TIMEOUTS = 20
_ASK_SECONDS = 30


def slurm(
    logs: str | os.PathLike[str],
    *,
    minutes: int = 60,
    cores: int = 2,
    gigabytes: float = 4,
    **sbatch: Any,
) -> Any:
    """Return an executor for `soilbayes.study` that runs each cell as a task of a SLURM array.

    A task that is pre-empted or runs out of time is requeued, and goes on from its checkpoint.

    Args:
        logs: A folder that the nodes can see, for submitit's scripts and logs.
        minutes: The time limit of each task.
        cores: The CPU cores of each task.
        gigabytes: The memory of each task.
        sbatch: Further options of ``submitit.SlurmExecutor``, such as ``partition``, ``account``,
            ``gpus_per_node`` or ``array_parallelism``.
    """
    try:
        import submitit
    except ImportError as error:
        raise MissingExtra(
            'SLURM needs submitit; in the checkout of soilbayes, run pip install ".[cluster]".'
        ) from error
    resources = (minutes, cores, gigabytes)
    if not all(isinstance(n, int | float) and 0 < n < math.inf for n in resources):
        raise InputError("minutes, cores and gigabytes must be numbers above zero.")
    if not (isinstance(minutes, int) and isinstance(cores, int)):
        raise InputError("SLURM takes whole minutes and whole cores; round them.")
    folder = as_path(logs)
    memory = f"{round(1024 * gigabytes)}M"
    defaults = {"job_name": "soilbayes", "time": minutes, "cpus_per_task": cores, "mem": memory}
    try:
        executor = submitit.SlurmExecutor(folder, max_num_timeout=_MOST_TIMEOUTS)
        executor.update_parameters(**defaults | sbatch)
    except RuntimeError as error:
        raise InputError("There is no srun here; start the study on a login node.") from error
    except ValueError as error:
        raise InputError(f"submitit refuses that SLURM option. {error}") from error
    return executor


def is_submitit(executor: Any) -> bool:
    """Return whether an executor is submitit's, and so unlike those of concurrent.futures."""
    return any(kind.__module__.startswith("submitit.") for kind in type(executor).__mro__)


def submit_array(executor: Any, tasks: Sequence[Task]) -> list[Any]:
    """Submit the tasks as one job array, and return a future for each."""
    from submitit import SlurmJob
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    try:
        with executor.batch():
            jobs = [executor.submit(_Requeued(task)) for task in tasks]
    except (FailedJobError, FailedSubmissionError) as error:
        raise InputError(f"SLURM refused the jobs; check its options. {error}") from error
    queue = _Queue(jobs[0].job_id.partition("_")[0])
    return [_Queued(job, queue) if isinstance(job, SlurmJob) else job for job in jobs]


class _Queue:
    """A job array's tasks, polled by squeue. submitit asks sacct, which some clusters lack."""

    def __init__(self, array: str) -> None:
        self._array, self._asked = array, time.monotonic()
        self._answers: list[set[str]] = []

    def has_left(self, job_id: str) -> bool:
        """Whether a job was missing from two polls in a row, so its files had time to show up."""
        if time.monotonic() > self._asked + _ASK_SECONDS:
            command = ["squeue", "--noheader", "--array", "--format=%i", f"--jobs={self._array}"]
            reply = subprocess.run(command, capture_output=True, text=True)
            if not reply.returncode or "Invalid job id" in reply.stderr:
                self._answers = [*self._answers[-1:], set(reply.stdout.split())]
            self._asked = time.monotonic()
        return len(self._answers) == 2 and not any(job_id in ids for ids in self._answers)


@dataclass(frozen=True)
class _Queued:
    """A SLURM job, as a future."""

    job: Any
    queue: _Queue

    def done(self) -> bool:
        return bool(self.job.paths.result_pickle.exists() or self.queue.has_left(self.job.job_id))

    def result(self) -> Any:
        if self.job.paths.result_pickle.exists():
            return self.job.result()
        log = self.job.paths.stderr
        return f"Its SLURM job ended early, perhaps for lack of memory; see {log}."

    def cancel(self) -> None:
        self.job.cancel(check=False)


@dataclass(frozen=True)
class _Requeued:
    """A task in the job's own process, whose signals submitit handles."""

    task: Task

    def __call__(self) -> str | None:
        return self.task.run_here()

    def checkpoint(self) -> Any:
        """Return the same task for submitit to requeue, since its state is in its checkpoint."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
