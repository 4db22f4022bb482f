"""What soilbayes raises and warns with."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager


class InputError(ValueError):
    """Data or options that cannot be used. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """Numbers were taken from a fit that did not converge."""


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that is not among the valid ones."""
    return InputError(f"There is no {kind} {name!r}; choose from {', '.join(map(str, valid))}.")


def labelled_elsewhere() -> AbstractContextManager[None]:
    """Silence `ConvergenceWarning`, for output that itself says what has not converged."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
