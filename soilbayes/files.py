"""Where files are cached, and how they are written so that a reader never finds half of one."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from soilbayes.exceptions import InputError


def cache_folder() -> Path:
    """Where downloads and compiled code are kept."""
    return Path(os.environ.get("SOILBAYES_CACHE") or platformdirs.user_cache_dir("soilbayes"))


@contextmanager
def atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block succeeds."""
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Be the only writer of `path`, and clear away what a killed one left half written.

    The system drops the lock when a process ends, however that comes about.
    """
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another process is writing {path}; wait for it, stop it, or choose another place."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}); choose another place."
        ) from error
    try:
        for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
            partial.unlink()
        yield
    finally:
        lock.release()
