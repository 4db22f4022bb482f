"""A traced step of a loop, and the steps that JAX derives from it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, compress, pairwise
from operator import add
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.native.loops import Layout
from soilbayes.native.scalarise import trace
from soilbayes.native.translate import Program

Scalar: TypeAlias = Float[Array, ""]
Scalars: TypeAlias = Sequence[Scalar]

#: (state, series at this step, constants) -> (next state, output)
Step: TypeAlias = Callable[[Scalars, Scalars, Scalars], tuple[Scalars, Scalar]]


class TracedStep:
    """A step that can be compiled; making one of any other raises `NotCompilable`.

    Attributes:
        layout: How many scalars of each kind it takes.
        program: Its operations.
    """

    def __init__(self, step: Step, layout: Layout) -> None:
        self.layout = layout
        self.program = trace(step, *layout)
        self._step = step
        self._derivatives: dict[tuple[bool, ...], Derivative] = {}

    def __call__(self, state: Scalars, inputs: Scalars) -> list[Scalar]:
        """Return the next state and, last, the output. The `inputs` are series, then constants."""
        following, output = self._step(state, *split(inputs, self.layout.series))
        return [*following, output]

    @cached_property
    def pullback(self) -> Program:
        """The vector-Jacobian product, for the state and every input."""

        def pullback(state: Scalars, inputs: Scalars, cotangents: Scalars) -> Any:
            return jax.vjp(self.__call__, state, inputs)[1](cotangents)

        n_states, n_series, n_constants = self.layout
        return trace(pullback, n_states, n_series + n_constants, n_states + 1)

    def derivative(self, perturbed: Sequence[bool]) -> "Derivative":
        """Return its derivative in the state, and in the series and constants that are flagged."""
        return self._derivatives.setdefault(tuple(perturbed), Derivative(self, tuple(perturbed)))


class Derivative:
    """A step's derivative in its state and in some inputs. Each form is traced on first use.

    Attributes:
        step: The step.
        perturbed: A flag for each of its series and then each of its constants.
        wanted: How many scalars of each kind have a derivative.
    """

    def __init__(self, step: TracedStep, perturbed: tuple[bool, ...]) -> None:
        self.step = step
        self.perturbed = perturbed
        n_series = sum(perturbed[: step.layout.series])
        self.wanted = Layout(step.layout.state, n_series, sum(perturbed) - n_series)

    @cached_property
    def pullback(self) -> Program:
        """The vector-Jacobian product, as `reverse_loop` takes it."""
        whole = self.step.pullback
        wanted = [True] * self.wanted.state + list(self.perturbed)
        return whole.giving(list(compress(whole.outputs, wanted)))

    @cached_property
    def tangent_step(self) -> TracedStep:
        """The Jacobian-vector product, as a step whose state is the tangent of the state.

        Its series are the state, the series and their tangents. Its constants are the constants
        and their tangents.
        """
        layout, wanted = self.step.layout, self.wanted

        def step(d_state: Scalars, now: Scalars, fixed: Scalars) -> tuple[Scalars, Scalar]:
            state, series, d_series = split(now, layout.state, layout.series)
            constants, d_constants = split(fixed, layout.constants)
            function, varied = self._of_perturbed([*series, *constants])
            tangents = list(d_state), [*d_series, *d_constants]
            *d_following, d_output = jax.jvp(function, (state, varied), tangents)[1]
            return d_following, d_output

        n_series = layout.state + layout.series + wanted.series
        return TracedStep(step, Layout(layout.state, n_series, layout.constants + wanted.constants))

    @cached_property
    def adjoint_step(self) -> TracedStep:
        """The vector-Jacobian product, as a step backwards in time.

        Its state is the cotangents of the state, of the series at this step, and of the constants
        so far. Its series are the state, the series, and the cotangents of the next state and of
        the output. Its own output is zero.
        """
        layout, wanted = self.step.layout, self.wanted

        def step(carried: Scalars, now: Scalars, fixed: Scalars) -> tuple[Scalars, Scalar]:
            d_following, _, totals = split(carried, wanted.state, wanted.series)
            state, series, direct, d_output = split(now, layout.state, layout.series, layout.state)
            cotangents = [*map(add, d_following, direct), *d_output]
            function, varied = self._of_perturbed([*series, *fixed])
            d_state, d_inputs = jax.vjp(function, state, varied)[1](cotangents)
            d_series, d_constants = split(d_inputs, wanted.series)
            return [*d_state, *d_series, *map(add, totals, d_constants)], jnp.zeros(())

        n_series = 2 * layout.state + layout.series + 1
        return TracedStep(step, Layout(sum(wanted), n_series, layout.constants))

    def _of_perturbed(self, inputs: Scalars) -> tuple[Callable[..., list[Scalar]], list[Scalar]]:
        """Return the step as a function of the state and the perturbed inputs, and those inputs."""

        def function(state: Scalars, varied: Scalars) -> list[Scalar]:
            return self.step(state, merge(self.perturbed, varied, inputs))

        return function, list(compress(inputs, self.perturbed))


def split(items: Sequence[Any], *sizes: int) -> list[list[Any]]:
    """Cut a sequence into lists of the given `sizes`, and one more for the rest."""
    ends = [0, *accumulate(sizes), len(items)]
    return [list(items[start:end]) for start, end in pairwise(ends)]


def merge(flags: Sequence[bool], flagged: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """Copy `others`, with the next of `flagged` in each place where a flag is set."""
    replacements = iter(flagged)
    return [
        next(replacements) if flag else other for flag, other in zip(flags, others, strict=True)
    ]
