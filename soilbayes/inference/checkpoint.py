"""A fit's journal on disk: arrays and JSON, never a pickle. docs/outputs.md gives the format."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from soilbayes.exceptions import InputError
from soilbayes.files import atomically, exclusively
from soilbayes.inference.request import Job, Request, differences, fingerprint
from soilbayes.runtime.journal import Arrays, Journal

FORMAT = 1

#: The last fit that was interrupted without a file, for when its cell is run again.
_interrupted: dict[str, Arrays] = {}


def checkpoint_request(job: Job) -> Request:
    """What must be the same for a checkpoint to be resumed."""
    starts = job.options.starts and int(job.options.starts)
    return {**job.request(), "starts": starts, "soilbayes version": version("soilbayes")}


@contextmanager
def journal_of(job: Job, request: Request, earlier: Arrays | None = None) -> Iterator[Journal]:
    """The job's journal, with whatever an `earlier` run or its checkpoint holds."""
    if job.options.checkpoint is None:
        journal = Journal(earlier or _interrupted.pop(fingerprint(request), None))
        try:
            yield journal
        except KeyboardInterrupt:
            _interrupted.clear()
            _interrupted[fingerprint(request)] = journal.arrays()
            raise
        return

    path = Path(job.options.checkpoint).expanduser()
    with exclusively(path):
        stored = _stored(path, request, job.options.overwrite)
        journal = Journal(stored or earlier, partial(_write, path, request))
        try:
            yield journal
        except (
            InputError
        ):  # There is nothing to resume, and the mended command must not be refused.
            if stored is None and saved_fingerprint(path) == fingerprint(request):
                path.unlink()
            raise
        except BaseException:
            journal.save()
            raise
        journal.save()


def saved_fingerprint(path: Path) -> str | None:
    """That of the fit which a checkpoint belongs to, if it can be read."""
    try:
        return fingerprint(_read(path)[0])
    except InputError:
        return None


def _stored(path: Path, request: Request, overwrite: bool) -> Arrays | None:
    if not path.exists() or (overwrite and saved_fingerprint(path) != fingerprint(request)):
        return None
    earlier, arrays = _read(path)
    if changed := differences(earlier, request):
        raise InputError(
            f"{path} holds a fit with other {changed}; restore them to go on with it, choose "
            "another place, or start afresh with --overwrite (overwrite=True in Python)."
        )
    return arrays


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
