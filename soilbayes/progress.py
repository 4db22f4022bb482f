"""One line of progress, in a terminal or a notebook."""

from threading import Lock
from typing import Any

from tqdm import tqdm

_COUNTED = "{desc}: {percentage:3.0f}% |{bar:20}| {elapsed} so far, {remaining} to go{postfix}"


class Progress:
    """Shows the current stage, with an estimate of the time left in it."""

    def __init__(self, shown: bool = True) -> None:
        self._shown, self._lock = shown, Lock()
        self._bar: tqdm[Any] | None = None

    def stage(self, name: str, total: int | None = None, detail: str = "") -> None:
        """Begin a stage of `total` steps."""
        self.close()
        self._bar = tqdm(
            desc=name,
            total=total,
            postfix=detail,
            bar_format=_COUNTED if total else "{desc}...",
            disable=not self._shown,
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
