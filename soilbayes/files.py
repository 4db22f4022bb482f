"""Where files are cached, and how they are written so that a reader never finds half of one."""

import errno
import glob
import os
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from soilbayes.exceptions import FileError, InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
#: Windows' usual limit on a path is 259 characters, or 247 for a folder. Partial files add 18.
_LONG_ON_WINDOWS = 240
#: Virus scanners and OneDrive hold a new file for a moment. Seconds to wait between attempts.
_PAUSES = (0.01, 0.03, 0.1, 0.3)


def cache_folder() -> Path:
    """Return the folder for downloads and compiled code: ``SOILBAYES_CACHE``, or the user's."""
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
        raise FileError.of(f"{path} cannot be written", error, _remedy(path, error)) from error


def _remedy(path: Path, error: OSError) -> str:
    if error.errno in _NO_ROOM:
        return "make room, and run it again"
    # Windows reports a path that is too long as one that does not exist.
    is_long = sys.platform == "win32" and len(str(path.absolute())) > _LONG_ON_WINDOWS
    if error.errno == errno.ENAMETOOLONG or (error.errno == errno.ENOENT and is_long):
        return "choose a place with a shorter path"
    return "choose another place"


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written or made. Leave nothing behind."""
    with writing(folder):
        existing = (path for path in (folder, *folder.absolute().parents) if path.exists())
        nearest = next(existing, folder)  # On Windows even the drive may be absent.
        # Not tempfile, which on Windows answers a refusal by trying two billion other names.
        probe = _hidden_beside(nearest / "probe", "partial")
        probe.touch()
        with suppress(OSError):
            probe.unlink()


def check_replaceable(paths: Iterable[Path]) -> None:
    """Refuse a file that another program holds open, which on Windows bars replacing it."""
    for path in paths:
        with writing(path):
            if path.is_file():
                _move(path, path, path)  # This changes nothing, but needs the same access.


@contextmanager
def atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block succeeds."""
    target = as_path(path)
    with _partial_file(target) as partial:
        yield partial
        _sync(partial)
        _move(partial, target, target)


def write_files(contents: Mapping[Path, bytes | None]) -> None:
    """Write several files, and delete those whose content is None: all of that, or nothing."""
    with ExitStack() as pending:
        partials = {}
        for path, content in contents.items():
            if content is not None:
                partial = partials[path] = pending.enter_context(_partial_file(path))
                partial.write_bytes(content)
                _sync(partial)  # A network disk may report only now that it is full.
        if len(contents) == len(partials) == 1:  # One step, so the file is never absent.
            [(path, partial)] = partials.items()
            _move(partial, path, path)
        else:
            _swap(list(contents), partials)


def _swap(paths: list[Path], partials: Mapping[Path, Path]) -> None:
    """Take the earlier files at `paths` away and put the partial ones in, or else undo that.

    Every old file leaves before a new one comes, so even a killed process leaves no mixture.
    """
    check_replaceable(paths)
    earlier = {path: _hidden_beside(path, "earlier") for path in paths if path.is_file()}
    moves = [(path, aside, path) for path, aside in earlier.items()]
    moves += [(partial, path, path) for path, partial in partials.items()]
    with ExitStack() as undo:
        for source, destination, path in moves:
            with writing(path):
                undo.callback(_move_back, source, destination, path)
                _move(source, destination, path)
        undo.pop_all()
    for aside in earlier.values():
        with suppress(OSError):
            aside.unlink()


def _move(source: Path, destination: Path, subject: Path) -> None:
    """Rename a file over any other. An error names `subject`, the one that the user knows."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(pause)
    try:
        source.replace(destination)
    except PermissionError as error:
        remedy = "close it if it is open in a program such as Excel, or choose another place"
        raise FileError.of(f"{subject} cannot be replaced", error, remedy) from error


def _move_back(source: Path, destination: Path, subject: Path) -> None:
    if not os.path.lexists(source):  # Otherwise it never left.
        _move(destination, source, subject)


@contextmanager
def _partial_file(target: Path) -> Iterator[Path]:
    """Yield a new path beside `target`, and afterwards delete whatever is left there."""
    partial = _hidden_beside(target, "partial")
    with writing(target):
        try:
            if not target.parent.exists():  # For a file in its place, writing names the cause.
                target.parent.mkdir(parents=True, exist_ok=True)
            yield partial
        finally:
            with suppress(OSError):
                partial.unlink()


def _hidden_beside(path: Path, ending: str) -> Path:
    return path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.{ending}"


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Lock `path` against other writers, and clear away what a killed one left half written.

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
