"""Make an interruption, such as Ctrl-C, arrive once and for certain."""

import _thread
import sys
from threading import Timer
from types import FrameType
from typing import Any

#: The exit status of a process that was interrupted, as a shell would report it.
INTERRUPTED = 130

_REPEAT_SECONDS = 0.2


class Interruption:
    """A signal handler that raises `KeyboardInterrupt` until the program is seen to handle one.

    Python drops an exception that is raised in a finaliser or in a callback of the garbage
    collector, which JAX has, and some libraries swallow any. So the signal repeats itself. While
    the program cleans up after it, further signals are ignored. The process is expected to end.

    Attributes:
        received: Whether the signal has come. A library may turn it into any other exception.
    """

    def __init__(self) -> None:
        self.received = False
        self._report_unraisable = sys.unraisablehook

    def __call__(self, number: int, _: FrameType | None) -> None:
        """Schedule the signal's repeat, and raise `KeyboardInterrupt` unless one is in hand."""
        self.received = True
        sys.unraisablehook = self._report_unless_interrupt
        repeat = Timer(_REPEAT_SECONDS, _thread.interrupt_main, [number])
        repeat.daemon = True
        repeat.start()
        if not _follows_interrupt(sys.exception()):
            raise KeyboardInterrupt

    def _report_unless_interrupt(self, unraisable: Any) -> None:
        if not _follows_interrupt(unraisable.exc_value):
            self._report_unraisable(unraisable)


def _follows_interrupt(error: BaseException | None) -> bool:
    """Whether an exception is a `KeyboardInterrupt`, or was raised while one was handled."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
