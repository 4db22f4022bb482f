"""The forward and the reverse time loop, written in LLVM around a translated step."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from soilbayes.native.handler import INDEX, Frame, register
from soilbayes.native.lanes import Batched, extreme, loop, offset, passes, vector
from soilbayes.native.translate import DOUBLE, Operation, Program, emit

_STEPS_AHEAD = 4

_Operations: TypeAlias = list[tuple[int, Operation]]


class Layout(NamedTuple):
    """How many scalars of each kind a step takes."""

    state: int
    series: int
    constants: int


@cache
def forward_loop(step: Program, layout: Layout, every_state: bool, batched: Batched) -> str:
    """Compile ``(initial, constants, *series) -> (states, outputs)``.

    `step` maps (state, series, constants) to (state, output). With `every_state` the states have
    a row more than there are steps, since they begin with the initial one. Without, only the last.
    """

    def write(frame: Frame) -> None:
        builder = frame.builder
        with passes(frame, batched) as sets:
            constants = sets.argument(1).load(INDEX(0), layout.constants)
            series = [sets.argument(2 + i) for i in range(layout.series)]
            states, outputs = sets.result(0), sets.result(1)
            initial = sets.argument(0).load(INDEX(0), layout.state)
            with loop(builder, sets.length(2), initial) as (now, state):
                if every_state:
                    states.store(now, state)
                forcing = [values.load(now)[0] for values in series]
                values = dict(enumerate([*state, *forcing, *constants]))
                emit(builder, step.numbered(), values, sets.kind)
                *state[:], output = (values[number] for number in step.outputs)
                outputs.store(now, [output])
            states.store(sets.length(2) if every_state else INDEX(0), state)

    return register(write)


@cache
def reverse_loop(
    pullback: Program, layout: Layout, wanted: Layout, through_states: bool, batched: Batched
) -> str:
    """Compile the adjoint of `forward_loop`.

    It takes ``(states, constants, *series, d outputs)``, and ``d states`` too if `through_states`.
    It returns ``(d initial, d constants, *d series)``.
    `pullback` maps (state, series, constants, d state, d output) to the cotangents of the state
    and of the `wanted` series and constants.
    """
    n_primal = sum(layout)
    repeated, linear, shared = _split(pullback, n_primal)

    def write(frame: Frame) -> None:
        builder = frame.builder
        with passes(frame, batched) as sets:
            states, n_steps = sets.argument(0), sets.length(2)
            constants = sets.argument(1).load(INDEX(0), layout.constants)
            series = [sets.argument(2 + i) for i in range(layout.series)]
            d_outputs = sets.argument(2 + layout.series)
            d_states = sets.argument(3 + layout.series) if through_states else None
            d_series = [sets.result(2 + i) for i in range(wanted.series)]

            def inputs(now: ir.Value) -> list[ir.Value]:
                forcing = [values.load(now)[0] for values in series]
                return [*states.load(now, layout.state), *forcing, *constants]

            zeros = [ir.Constant(sets.kind, 0.0)] * (layout.state + wanted.constants)
            with loop(builder, n_steps, zeros) as (done, carried):
                after = builder.sub(n_steps, done)
                now = builder.sub(after, INDEX(1))
                if batched:
                    values = dict(enumerate(inputs(now)))
                    emit(builder, repeated, values, sets.kind)
                else:
                    values = _several_steps_at_once(builder, repeated, shared, inputs, now, done)
                d_state, totals = carried[: layout.state], carried[layout.state :]
                if d_states is not None:
                    d_state = _sum(builder, d_state, d_states.load(after, layout.state))
                values.update(enumerate([*d_state, *d_outputs.load(now)], n_primal))
                emit(builder, linear, values, sets.kind, regroup=True)

                results = iter(values[number] for number in pullback.outputs)
                d_state = [next(results) for _ in range(layout.state)]
                for buffer in d_series:
                    buffer.store(now, [next(results)])
                carried[:] = [*d_state, *_sum(builder, totals, list(results))]
            sets.result(0).store(INDEX(0), carried[: layout.state])
            sets.result(1).store(INDEX(0), carried[layout.state :])

    return register(write)


def _split(pullback: Program, n_primal: int) -> tuple[_Operations, _Operations, list[int]]:
    """Split a pullback into its forward part, its linear part, and the values they share."""
    reached = set(range(n_primal, pullback.n_inputs))
    for number, operation in pullback.numbered():
        if reached.intersection(operation.operands):
            reached.add(number)
    repeated = [(n, operation) for n, operation in pullback.numbered() if n not in reached]
    linear = [(n, operation) for n, operation in pullback.numbered() if n in reached]
    read = {*pullback.outputs, *(n for _, operation in linear for n in operation.operands)}
    return repeated, linear, sorted(read - reached)


def _several_steps_at_once(
    builder: ir.IRBuilder,
    operations: _Operations,
    wanted: Sequence[int],
    inputs: Callable[[ir.Value], list[ir.Value]],
    now: ir.Value,
    done: ir.Value,
) -> dict[int, ir.Value]:
    """Recompute the `wanted` values of the forward step `now`, several steps at a time.

    The states are stored, so a single parameter set can fill the lanes with the next few steps.
    """
    kind = ir.VectorType(DOUBLE, _STEPS_AHEAD)
    with builder.goto_block(builder.function.entry_basic_block):
        scratch = builder.alloca(kind, size=len(wanted))
        scratch.type = ir.PointerType()
    slots = {number: INDEX(slot * _STEPS_AHEAD) for slot, number in enumerate(wanted)}
    lane = builder.urem(done, INDEX(_STEPS_AHEAD))
    with builder.if_then(builder.icmp_signed("==", lane, INDEX(0))):
        steps = [builder.sub(now, INDEX(back)) for back in range(_STEPS_AHEAD)]
        rows = [inputs(extreme(builder, ">", step, INDEX(0))) for step in steps]
        values = dict(enumerate(vector(builder, column) for column in zip(*rows, strict=True)))
        emit(builder, operations, values, kind)
        for number, slot in slots.items():
            builder.store(values[number], offset(builder, scratch, slot))
    column = offset(builder, scratch, lane)
    return {n: builder.load(offset(builder, column, slot), typ=DOUBLE) for n, slot in slots.items()}


def _sum(builder: ir.IRBuilder, a: Sequence[ir.Value], b: Sequence[ir.Value]) -> list[ir.Value]:
    return [builder.fadd(x, y) for x, y in zip(a, b, strict=True)]
