"""Where files are cached, and how they are written so that a reader never finds half of one."""

import errno
import glob
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from soilbayes.exceptions import FileError, InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    """Where downloads and compiled code are kept."""
    return Path(os.environ.get("SOILBAYES_CACHE") or platformdirs.user_cache_dir("soilbayes"))


def as_path(given: str | os.PathLike[str]) -> Path:
    """Return a user's path with any ``~`` expanded, and refuse what is no path."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"A path is needed here, not a {type(given).__name__}; give it as text.")
    # Unlike Path.expanduser, this leaves a name such as ~old alone if there is no such user.
    return Path(os.path.expanduser(given))  # noqa: PTH111


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read `path` into a `FileError` that names the cause."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        remedy = "check the path and its permissions"
        raise FileError.of(f"{path} cannot be read", error, remedy) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a `FileError` that names the cause."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        remedy = (
            "make room, and run it again" if error.errno in _NO_ROOM else "choose another place"
        )
        raise FileError.of(f"{path} cannot be written", error, remedy) from error


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written or made. Create nothing."""
    with writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block succeeds."""
    target = as_path(path)
    partial = target.parent / f".{target.name}.{uuid.uuid4().hex[:8]}.partial"
    with writing(target):
        try:
            if not target.parent.exists():  # For a file in its place, writing names the cause.
                target.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            _sync(partial)
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write several files, of which none replaces an earlier one until all are on the disk."""
    with ExitStack() as pending:
        for path, content in contents.items():
            partial = pending.enter_context(atomically(path))
            partial.write_bytes(content)
            _sync(partial)  # A network disk may report only now that it is full.


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Be the only writer of `path`, and clear away what a killed one left half written.

    The system drops the lock when a process ends, however that comes about.
    """
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    with writing(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing {path}; wait for it, stop it, or choose another place."
            ) from None
    try:
        for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
            partial.unlink()
        yield
    finally:
        lock.release()


def _sync(path: Path) -> None:
    with path.open("r+b") as written:
        os.fsync(written.fileno())
