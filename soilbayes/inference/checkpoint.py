"""A fit's journal on disk: arrays and JSON, never a pickle. docs/outputs.md gives the format."""

import json
import os
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np

from soilbayes.exceptions import InputError
from soilbayes.files import atomically, exclusively
from soilbayes.inference.options import Options
from soilbayes.inference.request import Job, Request, differences, fingerprint
from soilbayes.runtime.journal import Arrays, Journal, StaleJournal

FORMAT = 1

#: The last fit that was interrupted without a file, for when its cell is run again.
_interrupted: dict[str, Arrays] = {}

_Result = TypeVar("_Result")


def checkpoint_request(job: Job) -> Request:
    """What must be the same for a checkpoint to be resumed."""
    starts = job.options.starts and int(job.options.starts)
    return {**job.request(), "starts": starts, "soilbayes version": version("soilbayes")}


def journalled(
    work: Callable[[Journal], _Result], job: Job, request: Request, earlier: Arrays | None
) -> _Result:
    """Do the work, with whatever an `earlier` run or the job's checkpoint holds."""
    if job.options.checkpoint is None:
        return _in_memory(work, fingerprint(request), earlier)
    path = Path(job.options.checkpoint).expanduser()
    with exclusively(path):
        try:
            return _on_disk(work, path, request, _stored(path, request, job.options) or earlier)
        except StaleJournal:
            if not job.options.overwrite:
                raise _refusal(path, "rate laws") from None
        return _on_disk(work, path, request, None)


def _in_memory(work: Callable[[Journal], _Result], key: str, earlier: Arrays | None) -> _Result:
    journal = Journal(_interrupted.pop(key, earlier))
    try:
        return work(journal)
    except KeyboardInterrupt:
        _interrupted.clear()
        _interrupted[key] = journal.arrays()
        raise
    except StaleJournal:
        return _in_memory(work, key, None)


def _on_disk(
    work: Callable[[Journal], _Result], path: Path, request: Request, earlier: Arrays | None
) -> _Result:
    journal = Journal(earlier, partial(_write, path, request))
    try:
        return work(journal)
    except InputError:  # There is nothing to resume, and the mended command must not be refused.
        if earlier is None and saved_fingerprint(path) == fingerprint(request):
            path.unlink()
        raise
    except StaleJournal:
        raise
    except BaseException:
        journal.save()
        raise


def saved_fingerprint(path: Path) -> str | None:
    """That of the fit which a checkpoint belongs to, if it can be read."""
    try:
        return fingerprint(_read(path)[0])
    except InputError:
        return None


def _stored(path: Path, request: Request, options: Options) -> Arrays | None:
    if not path.exists() or (options.overwrite and saved_fingerprint(path) != fingerprint(request)):
        return None
    earlier, arrays = _read(path)
    if changed := differences(earlier, request):
        raise _refusal(path, changed)
    return arrays


def _refusal(path: Path, changed: str) -> InputError:
    return InputError(
        f"{path} holds a fit with other {changed}; restore them to go on with it, or start afresh "
        "in another place, by deleting it, or with --overwrite (overwrite=True in sb.fit)."
    )


def _read(path: Path) -> tuple[Request, Arrays]:
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        about = json.loads(arrays.pop("about").item())
        if about["format"] <= FORMAT:
            return dict(about["request"]), arrays
    except (OSError, BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged or is not a checkpoint; choose another place, or start afresh "
            "with --overwrite (overwrite=True in Python)."
        ) from error
    raise InputError(f"{path} has format {about['format']}; upgrade soilbayes to resume it.")


def _write(path: str | os.PathLike[str], request: Request, arrays: Arrays) -> None:
    about = np.array(json.dumps({"format": FORMAT, "request": request}))
    try:
        with atomically(path) as written, written.open("wb") as file:
            np.savez(file, about=about, **arrays)  # type: ignore[arg-type]
    except OSError as error:  # Stopping would lose more than going on can.
        message = (
            f"{path} cannot be updated ({error.strerror}). It keeps its last state and the fit "
            "goes on; make room before that ends."
        )
        warnings.warn(message, stacklevel=1)
