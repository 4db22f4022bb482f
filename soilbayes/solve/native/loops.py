"""The forward and the reverse time loop, written in LLVM around a translated step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from llvmlite import ir

from soilbayes.solve.native.handler import INDEX, Frame, register
from soilbayes.solve.native.translate import DOUBLE, Program, emit

_LANES = 4
_VECTOR = ir.VectorType(DOUBLE, _LANES)


class Layout(NamedTuple):
    """How many scalars of each kind a step takes."""

    state: int
    series: int
    constants: int


@cache
def forward_loop(step: Program, layout: Layout) -> str:
    """Compile ``(initial, constants, *series) -> (states, outputs)``.

    `step` maps (state, series, constants) to (state, output). The states have a row more than
    there are steps, since they begin with the initial one.
    """

    def write(frame: Frame) -> None:
        builder = frame.builder
        constants = _load_row(builder, frame.argument(1), INDEX(0), layout.constants)
        series = [frame.argument(2 + i) for i in range(layout.series)]
        states, outputs = frame.result(0), frame.result(1)
        initial = _load_row(builder, frame.argument(0), INDEX(0), layout.state)
        _store_row(builder, states, INDEX(0), initial)
        with _loop(builder, frame.length(2), initial) as (now, state):
            forcing = [_load(builder, values, now) for values in series]
            values = dict(enumerate([*state, *forcing, *constants]))
            emit(builder, step.numbered(), values)
            *state[:], output = (values[number] for number in step.outputs)
            _store_row(builder, states, builder.add(now, INDEX(1)), state)
            _store_row(builder, outputs, now, [output])

    return register(write)


@cache
def reverse_loop(pullback: Program, layout: Layout, wanted: Layout, through_states: bool) -> str:
    """Compile the adjoint of `forward_loop`.

    It takes ``(states, constants, *series, d outputs)``, and ``d states`` too if `through_states`.
    It returns ``(d initial, d constants, *d series)``.
    `pullback` maps (state, series, constants, d state, d output) to the cotangents of the state
    and of the `wanted` series and constants.

    Much of a pullback only repeats the forward step. Those operations need no cotangent, and the
    states are stored, so they run for several steps at once in SIMD lanes. Only the linear
    remainder goes step by step.
    """
    n_primal = sum(layout)
    linear = set(range(n_primal, pullback.n_inputs))
    for number, operation in pullback.numbered():
        if linear.intersection(operation.operands):
            linear.add(number)
    ahead = [(n, operation) for n, operation in pullback.numbered() if n not in linear]
    stepwise = [(n, operation) for n, operation in pullback.numbered() if n in linear]
    read = {*pullback.outputs, *(n for _, operation in stepwise for n in operation.operands)}
    shared = sorted(read - linear)

    def write(frame: Frame) -> None:
        builder = frame.builder
        with builder.goto_block(builder.function.entry_basic_block):
            scratch = builder.alloca(_VECTOR, size=len(shared))
            scratch.type = ir.PointerType()
        states, n_steps = frame.argument(0), frame.length(2)
        constants = _load_row(builder, frame.argument(1), INDEX(0), layout.constants)
        series = [frame.argument(2 + i) for i in range(layout.series)]
        d_outputs = frame.argument(2 + layout.series)
        d_states = frame.argument(3 + layout.series) if through_states else None
        d_series = [frame.result(2 + i) for i in range(wanted.series)]

        def prepare(last: ir.Value) -> None:
            """Fill the scratch space for the steps that count down from `last`."""
            lanes = []
            for lane in range(_LANES):
                now = _larger(builder, builder.sub(last, INDEX(lane)), INDEX(0))
                forcing = [_load(builder, values, now) for values in series]
                lanes.append([*_load_row(builder, states, now, layout.state), *forcing, *constants])
            values = dict(enumerate(_vector(builder, row) for row in zip(*lanes, strict=True)))
            emit(builder, ahead, values, _VECTOR)
            for slot, number in enumerate(shared):
                builder.store(values[number], _address(builder, scratch, INDEX(slot * _LANES)))

        zeros = [DOUBLE(0.0)] * (layout.state + wanted.constants)
        with _loop(builder, n_steps, zeros) as (done, carried):
            after = builder.sub(n_steps, done)
            now, lane = builder.sub(after, INDEX(1)), builder.urem(done, INDEX(_LANES))
            with builder.if_then(builder.icmp_signed("==", lane, INDEX(0))):
                prepare(now)
            d_state, totals = carried[: layout.state], carried[layout.state :]
            if d_states is not None:
                d_state = _sum(builder, d_state, _load_row(builder, d_states, after, layout.state))
            values = dict(enumerate([*d_state, _load(builder, d_outputs, now)], n_primal))
            column = _address(builder, scratch, lane)
            for slot, number in enumerate(shared):
                values[number] = _load(builder, column, INDEX(slot * _LANES))
            emit(builder, stepwise, values)

            results = iter(values[number] for number in pullback.outputs)
            d_state = [next(results) for _ in range(layout.state)]
            for buffer in d_series:
                _store_row(builder, buffer, now, [next(results)])
            carried[:] = [*d_state, *_sum(builder, totals, list(results))]
        _store_row(builder, frame.result(0), INDEX(0), carried[: layout.state])
        _store_row(builder, frame.result(1), INDEX(0), carried[layout.state :])

    return register(write)


@contextmanager
def _loop(
    builder: ir.IRBuilder, count: ir.Value, initial: Sequence[ir.Value]
) -> Iterator[tuple[ir.Value, list[ir.Value]]]:
    """Repeat the body `count` >= 1 times. It gets the index, and a list of values to update."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index, *phis = [builder.phi(value.type) for value in (count, *initial)]
    carried = list(phis)
    yield index, carried
    following = builder.add(index, INDEX(1))
    for phi, first, later in zip(
        (index, *phis), (INDEX(0), *initial), (following, *carried), strict=True
    ):
        phi.add_incoming(first, before)
        phi.add_incoming(later, builder.block)
    builder.cbranch(builder.icmp_signed("<", following, count), body, after)
    builder.position_at_end(after)


def _address(builder: ir.IRBuilder, buffer: ir.Value, index: ir.Value) -> ir.Value:
    return builder.gep(buffer, [index], source_etype=DOUBLE)


def _load(builder: ir.IRBuilder, buffer: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(_address(builder, buffer, index), typ=DOUBLE)


def _load_row(builder: ir.IRBuilder, buffer: ir.Value, row: ir.Value, width: int) -> list[ir.Value]:
    start = _address(builder, buffer, builder.mul(row, INDEX(width)))
    return [_load(builder, start, INDEX(column)) for column in range(width)]


def _store_row(
    builder: ir.IRBuilder, buffer: ir.Value, row: ir.Value, values: Sequence[ir.Value]
) -> None:
    start = _address(builder, buffer, builder.mul(row, INDEX(len(values))))
    for column, value in enumerate(values):
        builder.store(value, _address(builder, start, INDEX(column)))


def _vector(builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, INDEX(lane))
    return vector


def _larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def _sum(builder: ir.IRBuilder, a: Sequence[ir.Value], b: Sequence[ir.Value]) -> list[ir.Value]:
    return [builder.fadd(x, y) for x, y in zip(a, b, strict=True)]
