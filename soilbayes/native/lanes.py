"""A call's buffers, seen by one parameter set or by a SIMD vector of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from soilbayes.native.handler import INDEX, Buffer, Frame
from soilbayes.native.translate import DOUBLE
from soilbayes.runtime.devices import LANES

#: Which arguments have a first axis of parameter sets. Empty for a call with a single set.
Batched: TypeAlias = tuple[bool, ...]


class View(NamedTuple):
    """A buffer of doubles, held as the address of each lane's part. Lanes may share one part."""

    builder: ir.IRBuilder
    starts: Sequence[ir.Value]
    kind: ir.Type

    def load(self, row: ir.Value, width: int = 1) -> list[ir.Value]:
        """Emit the loads of one row, and return a value per column."""
        columns = [
            [self.builder.load(address, typ=DOUBLE) for address in addresses]
            for addresses in self._addresses(row, width)
        ]
        if self.kind == DOUBLE:
            return [value for (value,) in columns]
        return [vector(self.builder, values * (LANES // len(values))) for values in columns]

    def store(self, row: ir.Value, values: Sequence[ir.Value]) -> None:
        """Emit the stores of one row, given a value per column."""
        builder = self.builder
        for value, addresses in zip(values, self._addresses(row, len(values)), strict=True):
            for lane, address in enumerate(addresses):
                item = value if self.kind == DOUBLE else builder.extract_element(value, INDEX(lane))
                builder.store(item, address)

    def _addresses(self, row: ir.Value, width: int) -> list[list[ir.Value]]:
        builder = self.builder
        firsts = [offset(builder, start, builder.mul(row, INDEX(width))) for start in self.starts]
        return [[offset(builder, at, INDEX(column)) for at in firsts] for column in range(width)]


class Pass(NamedTuple):
    """The parameter sets that go through a time loop together."""

    frame: Frame
    batched: Batched
    members: Sequence[ir.Value]

    @property
    def kind(self) -> ir.Type:
        """The LLVM type of a value in this pass: a double, or a vector of doubles."""
        return ir.VectorType(DOUBLE, LANES) if self.batched else DOUBLE

    def argument(self, index: int) -> View:
        """Return this pass's view of the argument at `index`."""
        return self._view(self.frame.argument(index), self._is_batched(index))

    def result(self, index: int) -> View:
        """Return this pass's view of the result at `index`."""
        return self._view(self.frame.result(index), bool(self.batched))

    def length(self, index: int) -> ir.Value:
        """Return how many values the argument at `index` holds for each parameter set."""
        return self.frame.argument(index).size(int(self._is_batched(index)))

    def _is_batched(self, index: int) -> bool:
        return bool(self.batched) and self.batched[index]

    def _view(self, buffer: Buffer, batched: bool) -> View:
        builder, starts = self.frame.builder, [buffer.data]
        if batched:
            stride = buffer.size(1)
            starts = [offset(builder, starts[0], builder.mul(m, stride)) for m in self.members]
        return View(builder, starts, self.kind)


@contextmanager
def passes(frame: Frame, batched: Batched) -> Iterator[Pass]:
    """Emit a loop over the parameter sets, `LANES` at a time. Spare lanes redo the last set."""
    if not batched:
        yield Pass(frame, batched, ())
        return
    builder = frame.builder
    last = builder.sub(frame.result(0).size(0), INDEX(1))
    with loop(builder, builder.add(builder.udiv(last, INDEX(LANES)), INDEX(1)), []) as (done, _):
        first = builder.mul(done, INDEX(LANES))
        members = [builder.add(first, INDEX(lane)) for lane in range(LANES)]
        yield Pass(frame, batched, [extreme(builder, "<", member, last) for member in members])


@contextmanager
def loop(
    builder: ir.IRBuilder, count: ir.Value, initial: Sequence[ir.Value]
) -> Iterator[tuple[ir.Value, list[ir.Value]]]:
    """Emit a loop of `count` >= 1 rounds. Yield its index, and the carried values to update."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index, *phis = [builder.phi(value.type) for value in (count, *initial)]
    carried = list(phis)
    yield index, carried
    following = builder.add(index, INDEX(1))
    incoming = [(index, INDEX(0), following), *zip(phis, initial, carried, strict=True)]
    for phi, first, later in incoming:
        phi.add_incoming(first, before)
        phi.add_incoming(later, builder.block)
    builder.cbranch(builder.icmp_signed("<", following, count), body, after)
    builder.position_at_end(after)


def offset(builder: ir.IRBuilder, start: ir.Value, index: ir.Value) -> ir.Value:
    """Return the address `index` doubles after `start`."""
    return builder.gep(start, [index], source_etype=DOUBLE)


def vector(builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
    """Pack doubles into one LLVM vector."""
    packed = ir.Constant(ir.VectorType(DOUBLE, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        packed = builder.insert_element(packed, value, INDEX(lane))
    return packed


def extreme(builder: ir.IRBuilder, comparison: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """Return the smaller (``"<"``) or the larger (``">"``) of two indices."""
    return builder.select(builder.icmp_signed(comparison, a, b), a, b)
