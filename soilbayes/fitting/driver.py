"""The driver of a fit's loops. It alone knows of threads, progress and the checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Float

from soilbayes.fitting.checkpoint import Checkpoint, StaleCheckpoint, Step
from soilbayes.fitting.target import Target
from soilbayes.fitting.work import Work
from soilbayes.optimise.bfgs import Evaluate, Points
from soilbayes.progress import Progress
from soilbayes.runtime.devices import CPU, Device
from soilbayes.runtime.threads import batches, in_parallel

_CONFIRMED = 128

_Tree = TypeVar("_Tree")


@dataclass(frozen=True)
class Driver:
    """Runs pure steps on some cores of a device, shows their progress, and notes their results."""

    cores: int = 1
    device: Device = CPU
    progress: Progress = field(default_factory=lambda: Progress(False))
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    work: Work = field(default_factory=Work)

    def stage(self, name: str, total: int | None = None, detail: str = "") -> None:
        """Begin a stage of the work, of so many steps in `total`."""
        self.progress.stage(name, total, detail)

    def charge(self, target: Target, gradients: float) -> None:
        """Count work by a loop's results, and not within it, since a resumed loop is skipped."""
        self.work.spent += float(gradients * target.cost)

    def affords(self, more: float = 0.0) -> bool:
        """Whether the budget pays for so much `more` work. After one refusal it pays for none."""
        if not self.work.stopped:
            self.work.foresee(more)
            if self.work.stopped:  # A run with a larger budget parts ways with this one here.
                self.checkpoint.begin_section(f"stopped after {self.work.spent:.0f} gradients")
        return not self.work.stopped

    def map(self, work: Callable[[Any], _Tree], jobs: Any) -> list[_Tree]:
        """Do short, compiled jobs on all cores."""
        return in_parallel(lambda job, _: work(job), jobs, self.cores)

    def once(self, topic: str, work: Callable[[], _Tree], like: Any) -> _Tree:
        """The result of `work`, a tree of arrays `like` that one, unless it is noted already."""
        [columns] = self.loops(topic, lambda *_: ((), jax.tree.leaves(work())), [()], [[None]], 0)
        return jax.tree.unflatten(jax.tree.structure(like), [row for (row,) in columns])

    def loops(
        self,
        topic: str,
        step: Step,
        states: Sequence[Any],
        inputs: Sequence[Any],
        count: int = 1,
        extendable: bool = False,
    ) -> list[list[np.ndarray]]:
        """Run ``state, row = step(state, input)`` from each state, and stack each loop's rows.

        Several loops take a thread each. All go on from where an earlier run got.

        Args:
            topic: What the checkpoint calls these loops.
            step: It must leave its state unchanged, and may return None to end its loop.
            states: The first state of each loop.
            inputs: For each loop, the input of each step. Any seeds belong here.
            count: What one step adds to the progress.
            extendable: Whether a later run may have more inputs, or fewer.
        """

        def advance(steps: int) -> None:
            self.progress.advance(count * steps)

        def run(job: Any, stop: Event | None) -> list[np.ndarray]:
            loop, state, own_inputs = job
            return loop.scan(step, state, own_inputs, stop, advance, extendable)

        loops = [self.checkpoint.loop(topic) for _ in states]
        jobs = list(zip(loops, states, inputs, strict=True))
        # A single loop may compile, or start threads of its own, and so stays on this thread.
        return in_parallel(run, jobs, self.cores) if len(jobs) > 1 else [run(jobs[0], None)]

    def in_batches(self, kernel: Callable[[Points], _Tree], points: Points, width: int) -> _Tree:
        """The results of a kernel of `width` points for any number of them, on all cores."""
        groups = batches(len(points), width)
        results = self.map(lambda rows: jax.device_get(kernel(points[rows])), groups)
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(points)], *results)

    def evaluator(self, target: Target, unsolved: float = np.inf) -> Evaluate:
        """Build what gives a target's potential and gradient at many points.

        The potential is `unsolved` where the model's solve fails.
        """
        kernel = target.batch_kernel

        def evaluate(points: Points) -> tuple[Float[np.ndarray, " draw"], Points]:
            values, gradients = self.in_batches(lambda x: kernel(x)[:2], points, target.width)
            finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
            values = np.select([finite, np.isnan(values)], [values, unsolved], np.inf)
            return values, np.where(finite[:, None], gradients, 0.0)

        return evaluate

    def confirm(self, target: Target, points: Points, potentials: np.ndarray) -> None:
        """In a resumed fit, check that some points still have the potentials that were noted."""
        some = np.flatnonzero(np.isfinite(potentials))[:: max(len(points) // _CONFIRMED, 1)]
        if self.checkpoint.resumed and len(some):
            now = self.evaluator(target)(points[some])[0]
            if not np.allclose(now, potentials[some], rtol=1e-6, atol=1e-4):
                raise StaleCheckpoint
