"""What soilbayes raises and warns with."""

import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager


class InputError(ValueError):
    """Data or options that cannot be used. The message names the cause and the remedy."""


class MissingExtra(InputError, ImportError):
    """An optional library is not installed. The message gives the command that installs it."""


class ConvergenceWarning(UserWarning):
    """Numbers were taken from a fit that did not converge."""


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that is not among the valid ones."""
    return InputError(f"There is no {kind} {name!r}; choose from {', '.join(map(str, valid))}.")


def check_distinct(kind: str, names: Iterable[str]) -> None:
    """Refuse a name that comes twice."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"The {kind} {name!r} comes {count} times; give each its own name.")


def labelled_elsewhere() -> AbstractContextManager[None]:
    """Silence `ConvergenceWarning`, for output that itself says what has not converged."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
