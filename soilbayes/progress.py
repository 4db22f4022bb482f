"""Progress: a bar in a terminal or a notebook, and in a log a line for each stage."""

import sys
from contextlib import suppress
from threading import Lock
from typing import Any

from tqdm import tqdm

_COUNTED = "{desc}: {percentage:3.0f}% |{bar:20}| {elapsed} so far, {remaining} to go{postfix}"


def can_redraw() -> bool:
    """Return whether the standard error is a terminal or a notebook, which can redraw a line."""
    in_notebook = any(kind.__module__.startswith("ipykernel.") for kind in type(sys.stderr).__mro__)
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class Progress:
    """Shows the current stage, with an estimate of the time left in it. `prefix` leads its name."""

    def __init__(self, shown: bool = True) -> None:
        self.prefix = ""
        self._shown = shown
        self._lock = Lock()
        self._bar: tqdm[Any] | None = None
        self._logged_stage = ""

    def stage(self, name: str, total: int | None = None, detail: str = "") -> None:
        """Begin a stage of `total` steps."""
        self.close()
        name = self.prefix + name
        if not self._shown:
            return
        if not can_redraw():
            self._log(name, detail)
            return
        self._bar = tqdm(
            desc=name,
            total=total,
            postfix=detail,
            bar_format=_COUNTED if total else "{desc}...",
            leave=False,
            mininterval=0.5,
            smoothing=0.1,
        )

    def advance(self, steps: int = 1) -> None:
        """Count steps, from any thread. A stage that outruns its total grows."""
        with self._lock:
            if self._bar is not None:
                if self._bar.total and self._bar.n + steps > self._bar.total:
                    self._bar.total += self._bar.total // 2 + steps
                self._bar.update(steps)

    def say(self, detail: str) -> None:
        """Change the detail beside the bar."""
        with self._lock:
            if self._bar is not None:
                self._bar.set_postfix_str(detail)

    def close(self) -> None:
        """Clear the line."""
        if self._bar is not None:
            self._bar.close()

    def _log(self, name: str, detail: str) -> None:
        if name != self._logged_stage:  # Sampling begins anew with each block of draws.
            self._logged_stage = name
            with suppress(OSError):  # A log that is full must not stop the work.
                print(f"{name} ({detail})" if detail else name, file=sys.stderr, flush=True)
