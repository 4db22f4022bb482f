"""What soilbayes raises and warns with."""

from collections.abc import Iterable


class InputError(ValueError):
    """Data or options that cannot be used. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """Numbers were taken from a fit that did not converge."""


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that is not among the valid ones."""
    return InputError(f"There is no {kind} {name!r}; choose from {', '.join(map(str, valid))}.")
