"""Hand a study's cells to an executor, and note how each ends."""

import tempfile
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from soilbayes.batch.cluster import is_submitit, submit_array
from soilbayes.batch.folder import Cell, Folder
from soilbayes.batch.workers import TRACEBACK, Task
from soilbayes.files import write_files, writing
from soilbayes.fitting.checkpoint_file import other_version, version_refusal
from soilbayes.fitting.job import Job
from soilbayes.progress import Progress
from soilbayes.runtime.threads import available_cores

_POLL_SECONDS = 0.1


def run_cells(
    folder: Folder, due: Mapping[Cell, Job], executor: Any, cores: int | None, progress: Progress
) -> None:
    """Fit the cells on this machine's `cores`, or with so many each on the `executor`."""
    for cell, job in due.items():
        saved = folder.checkpoint_file(cell)
        if not _may_start_afresh(folder, cell, job) and (written_by := other_version(saved)):
            remedy = f"delete that file to fit {cell.model} with {cell.errors} afresh"
            raise version_refusal(saved, written_by, remedy)
    # The largest go first, so that no core is left alone with one at the end.
    cells = sorted(due, key=lambda cell: -len(due[cell].problem.priors.free))
    progress.stage(f"Fitting {len(cells)} cells", len(cells))
    with ExitStack() as stack:
        if executor is None:
            total = cores or available_cores()
            # One cell's chains fill a GPU.
            at_once = min(total, len(cells)) if due[cells[0]].config.device == "cpu" else 1
            executor, cores = stack.enter_context(ThreadPoolExecutor(at_once)), total // at_once
        with writing(folder.path):
            sign = stack.enter_context(
                tempfile.NamedTemporaryFile(prefix=".running", dir=folder.path)
            )

        def task(cell: Cell) -> Task:
            job, saved = due[cell], folder.checkpoint_file(cell)
            spent = _may_start_afresh(folder, cell, job)
            job = job.with_options(checkpoint=saved, overwrite=spent, cores=cores)
            folder.failure_file(cell).unlink(missing_ok=True)
            return Task(job, folder.fit_file(cell), Path(sign.name))

        submit = submit_array if is_submitit(executor) else lambda e, each: map(e.submit, each)
        pending = dict(zip(cells, submit(executor, [*map(task, cells)]), strict=True))
        stack.callback(lambda: [future.cancel() for future in pending.values()])
        while pending:
            for cell in [cell for cell, future in pending.items() if future.done()]:
                _note(folder, cell, pending.pop(cell))
                progress.advance()
                progress.say(f"ended {cell.model} with {cell.errors}")
            time.sleep(_POLL_SECONDS)


def _may_start_afresh(folder: Folder, cell: Cell, job: Job) -> bool:
    """Whether a cell's checkpoint is spent: its fit has failed, or the search is to be wider."""
    return job.config.overwrite or folder.failure_file(cell).exists()


def _note(folder: Folder, cell: Cell, future: Any) -> None:
    try:
        reason = future.result()
    except Exception as error:  # The executor's own, such as a node that was lost.
        reason = f"{type(error).__name__}: {error}"
    if reason:
        write_files({folder.failure_file(cell): reason.encode(errors="replace")})
        if folder.fit_file(cell).exists():
            message = f"{cell.model} with {cell.errors} on {cell.site} keeps its earlier fit."
            warnings.warn(f"{message} {reason.partition(TRACEBACK)[0]}", stacklevel=4)
