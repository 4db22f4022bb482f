"""The results of a long computation's steps, so that a second run can skip them.

A fit is a fixed sequence of steps, each a function of those before it and of seeds that are drawn
outside it. So resuming is running again from the top, with each finished step read from here.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from threading import Event, RLock
from typing import Any, TypeAlias

import jax
import numpy as np

Arrays: TypeAlias = dict[str, np.ndarray]

#: From a state and an input, the next state and a row of results; or None, to end the loop.
Step: TypeAlias = Callable[[Any, Any], tuple[Any, Sequence[Any]] | None]

#: Seconds between saves, at the least; and the most of the time that saving may take.
_PERIOD, _SHARE = 3.0, 0.01


class StaleCheckpoint(Exception):
    """What a loop holds is not what this run would compute."""


class Checkpoint:
    """The results of numbered loops, which are handed to `save` every few seconds.

    Runs with different budgets part ways at some number, so a loop is known by its topic too.
    """

    def __init__(
        self,
        earlier: Mapping[str, np.ndarray] | None = None,
        save: Callable[[Arrays], None] = lambda _: None,
    ) -> None:
        self._save, self._due, self.lock = save, time.monotonic() + _PERIOD, RLock()
        parts: defaultdict[tuple[int, str], Arrays] = defaultdict(dict)
        for name, values in (earlier or {}).items():
            number, topic, part = name.split("/")
            parts[int(number), topic][part] = values
        self._loops = {key: Loop(self, arrays) for key, arrays in parts.items()}
        self._opened, self._section, self.resumed = 0, "", bool(parts)

    def loop(self, topic: str) -> "Loop":
        """Open the next loop. Open them all on one thread, so that their order is fixed."""
        with self.lock:
            self._opened += 1
            return self._loops.setdefault((self._opened, self._section + topic), Loop(self, {}))

    def begin_section(self, name: str) -> None:
        """Keep all later loops apart from those of a run whose section has another name."""
        self._section += f"{name}: "

    def arrays(self) -> Arrays:
        """Everything so far, as a new `Checkpoint` takes it."""
        with self.lock:
            return {
                f"{number}/{topic}/{part}": values
                for (number, topic), loop in self._loops.items()
                for part, values in loop.parts().items()
            }

    def save(self, only_if_due: bool = False) -> None:
        """Hand everything so far to the function that saves it."""
        with self.lock:
            if (began := time.monotonic()) >= self._due or not only_if_due:
                self._save(self.arrays())
                self._due = began + max(_PERIOD, (time.monotonic() - began) / _SHARE)


class Loop:
    """The rows of one loop so far and what it carries to the next row."""

    def __init__(self, checkpoint: Checkpoint, parts: Arrays) -> None:
        self._checkpoint = checkpoint
        self._columns, self._carried = (_numbered(parts, kind) for kind in ("column", "carry"))
        self._finished, self._fresh = bool(parts.get("finished")), list[Sequence[Any]]()

    def scan(
        self,
        step: Step,
        carry: Any,
        inputs: Any,
        stop: Event | None = None,
        advance: Callable[[int], Any] = lambda _: None,
        extendable: bool = False,
    ) -> list[np.ndarray]:
        """The stacked rows of ``carry, row = step(carry, input)``, from where an earlier run got.

        `step` must leave its carry unchanged, and may return None to end the loop. An `extendable`
        loop keeps its last carry, so that a later run can have more inputs, or fewer.
        """
        done = len(self._columns[0]) if self._columns else 0
        advance(min(done, len(inputs)))
        if self._carried:
            carry = jax.tree.unflatten(jax.tree.structure(carry), self._carried)
        for value in () if self._finished else inputs[done:]:
            if stop and stop.is_set():
                raise InterruptedError
            if (result := step(carry, value)) is None:
                break
            carry, row = result
            with self._checkpoint.lock:
                self._fresh.append((row, jax.tree.leaves(carry)))  # In one piece, for Ctrl-C.
            advance(1)
            self._checkpoint.save(only_if_due=True)
        with self._checkpoint.lock:
            self._gather()
            if not extendable:
                self._finished, self._carried = True, []
        return [column[: len(inputs)] for column in self._columns]

    def parts(self) -> Arrays:
        """The loop's rows and last state, as arrays by name."""
        self._gather()
        columns = {f"column {n}": values for n, values in enumerate(self._columns)}
        carried = {f"carry {n}": np.asarray(values) for n, values in enumerate(self._carried)}
        return {"finished": np.array(self._finished), **columns, **carried}

    def _gather(self) -> None:
        if self._fresh:
            rows, carries = zip(*self._fresh, strict=True)
            columns = [np.array(column) for column in zip(*rows, strict=True)]
            if self._columns:
                columns = [*map(np.concatenate, zip(self._columns, columns, strict=True))]
            self._columns, self._carried, self._fresh = columns, carries[-1], []


def _numbered(parts: Arrays, kind: str) -> list[np.ndarray]:
    return [parts[f"{kind} {n}"] for n in range(sum(name.startswith(kind) for name in parts))]
