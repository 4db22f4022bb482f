"""Turn figures into images on a second core, while a report's other parts are worked out.

Matplotlib spends its time in Python, which runs one thread at a time. So this takes a process.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import matplotlib
from matplotlib.figure import Figure

from soilbayes.drawing import embedded
from soilbayes.runtime.threads import available_cores, result_of

_Image = TypeVar("_Image")

#: It ends with its input, as when the parent is killed. It imports no JAX.
_PROGRAM = """
import gc, pickle, sys
gc.set_threshold(200_000)
import matplotlib.figure, soilbayes.drawing
while True:
    pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)
    sys.stdout.flush()
"""
#: Settings that choose a window, and change no image.
_OF_WINDOWS = {"backend", "backend_fallback", "interactive"}


class _Order(NamedTuple):
    """A pickled call that makes an image, the second process's attempt at it, and the image."""

    call: bytes
    attempt: Future[Any]
    image: Future[Any]


class Painter:
    """A context that takes figures, and has all their images when it is left.

    The second process works from the first figure on. At the end, this one works back from the
    last, and also makes any image that the other failed at.
    """

    def __init__(self, cores: int | None = None) -> None:
        self._orders: list[_Order] = []
        self._courier = ThreadPoolExecutor(1)
        self._process: subprocess.Popen[bytes] | None = None
        if (cores or available_cores()) > 1 and _has_default_style():
            with suppress(OSError):
                self._process = _start()

    def embed(self, figure: Figure, dpi: int = 150) -> Future[str]:
        """Order a figure as a PNG data URI, for the ``src`` of an HTML image."""
        return self.submit(embedded, figure, dpi)

    def submit(
        self, convert: Callable[..., _Image], figure: Figure, *options: Any
    ) -> Future[_Image]:
        """Order ``convert(figure, *options)``, where `convert` is a function of `drawing`."""
        image: Future[_Image] = Future()
        if self._process is None:
            image.set_result(convert(figure, *options))
        else:
            call = pickle.dumps(partial(convert, figure, *options))
            self._orders.append(_Order(call, self._courier.submit(self._exchange, call), image))
        return image

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            for call, attempt, image in reversed([] if failure else self._orders):
                made = None if attempt.cancel() else result_of(attempt)
                image.set_result(made or pickle.loads(call)())
        finally:
            self._close()

    def _exchange(self, call: bytes) -> Any:
        """Have the second process make an image. Return None if it has ended."""
        process: Any = self._process
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            process.stdin.write(call)
            process.stdin.flush()
            return pickle.load(process.stdout)
        return None

    def _close(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process:  # Its pipe may be broken.
                self._process.kill()
                self._courier.shutdown(cancel_futures=True)


def _start() -> subprocess.Popen[bytes]:
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # Any error is met again here, and shown then.
        env=os.environ | {"PYTHONPATH": path},
    )


def _has_default_style() -> bool:
    """Whether a new process would draw as this one does, which it cannot with a user's style."""
    current, original = matplotlib.rcParams, matplotlib.rcParamsOrig
    return all(current[name] == original[name] for name in current.keys() - _OF_WINDOWS)
