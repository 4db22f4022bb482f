"""What soilbayes raises and warns with."""

import inspect
import os
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from numbers import Integral
from pathlib import Path


class InputError(ValueError):
    """Data or options that cannot be used. The message names the cause and the remedy."""


class MissingExtra(InputError, ImportError):
    """An optional library is not installed. The message gives the command that installs it."""


class DamagedFile(InputError):
    """A file could be read, but does not hold what soilbayes would have written."""


class FileError(OSError, InputError):
    """The system would not read or write a file, as for lack of permission or of room.

    Attributes:
        reason: The system's own words, such as ``No space left on device``.
    """

    reason = ""

    @classmethod
    def of(cls, failure: str, cause: OSError, remedy: str) -> "FileError":
        """Return the error ``failure (cause); remedy.``, with the ``errno`` of the `cause`."""
        reason = os.strerror(cause.errno) if cause.errno else str(cause)
        error = cls(f"{failure} ({reason}); {remedy}.")
        error.errno = cause.errno
        error.reason = reason
        return error


class VerdictWarning(UserWarning):
    """Numbers were taken from a fit whose verdict speaks against them."""


class ConvergenceWarning(VerdictWarning):
    """Numbers were taken from a fit that did not converge."""


class ForecastWarning(VerdictWarning):
    """An answer rests on a model that failed to forecast the held-out readings."""


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that is not among the valid ones."""
    return InputError(f"There is no {kind} {name!r}; choose from {', '.join(map(str, valid))}.")


def check_distinct(kind: str, names: Iterable[str]) -> None:
    """Refuse a name that comes twice."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"The {kind} {name!r} comes {count} times; give each its own name.")


def check_whole_number(name: str, value: object, least: int, most: int | None = None) -> None:
    """Refuse a value that is not a whole number from `least` to `most`."""
    if isinstance(value, Integral) and least <= int(value) <= (2**63 - 1 if most is None else most):
        return
    span = f"from {least} up" if most is None else f"from {least} to {most}"
    raise InputError(f"{name} is {value!r}; give a whole number {span}.")


def warn_the_user(message: str, category: type[Warning]) -> None:
    """Warn, and point at the first caller outside soilbayes."""
    package = str(Path(__file__).parent) + os.sep
    ours = [frame.filename.startswith(package) for frame in inspect.stack(0)]
    warnings.warn(message, category, stacklevel=[*ours, False].index(False) + 1)


def labelled_elsewhere() -> AbstractContextManager[None]:
    """Silence `VerdictWarning`, for output that itself gives the verdict."""
    return warnings.catch_warnings(action="ignore", category=VerdictWarning)


def print_warnings_plainly() -> None:
    """Show each warning as its sentence, without our source code. For processes of our own."""
    warnings.formatwarning = lambda message, *_, **__: f"soilbayes: {message}\n"
