"""Compile LLVM code into a handler for XLA's typed foreign function interface.

Field positions are those of ``xla/ffi/api/c_api.h``, which jaxlib ships. On a 64-bit machine
each field used here starts a word, so a struct is addressed as an array of words.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax
from llvmlite import ir

from soilbayes.native.translate import NotCompilable
from soilbayes.runtime.handlers import SYMBOL, compile_handler

INDEX = ir.IntType(64)
_INT = ir.IntType(32)
_POINTER = ir.PointerType()

_FRAME_EXTENSION, _FRAME_ARGUMENTS, _FRAME_RESULTS = 1, 9, 14
_EXTENSION_TYPE, _EXTENSION_METADATA = 1, 3
_METADATA_VERSION_SIZE, _METADATA_VERSION, _METADATA_TRAITS = 1, 3, 4
_BUFFER_DATA, _BUFFER_DIMENSIONS = 3, 5
_METADATA_QUERY = 1
_VERSION_STRUCT_SIZE = 24


class Buffer(NamedTuple):
    """An XLA buffer, as the generated LLVM code sees it."""

    builder: ir.IRBuilder
    address: ir.Value

    @property
    def data(self) -> ir.Value:
        """A pointer to the buffer's values."""
        return _follow(self.builder, self.address, _BUFFER_DATA)

    def size(self, axis: int) -> ir.Value:
        """Emit a load of the buffer's length along an axis."""
        sizes = _follow(self.builder, self.address, _BUFFER_DIMENSIONS)
        return self.builder.load(_word(self.builder, sizes, axis), typ=INDEX)


class Frame(NamedTuple):
    """XLA's call frame: the argument and result buffers of one call."""

    builder: ir.IRBuilder
    address: ir.Value

    def argument(self, index: int) -> Buffer:
        """Return the buffer of the argument at `index`."""
        return Buffer(self.builder, _follow(self.builder, self.address, _FRAME_ARGUMENTS, index))

    def result(self, index: int) -> Buffer:
        """Return the buffer of the result at `index`."""
        return Buffer(self.builder, _follow(self.builder, self.address, _FRAME_RESULTS, index))


def register(write_body: Callable[[Frame], None]) -> str:
    """Compile a handler for this CPU, and return the name that ``jax.ffi.ffi_call`` takes."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER]), SYMBOL)
    builder = ir.IRBuilder(function.append_basic_block())
    _answer_metadata_query(builder, function.args[0])
    write_body(Frame(builder, function.args[0]))
    builder.ret(ir.Constant(_POINTER, None))
    return compile_handler(str(module))


def _answer_metadata_query(builder: ir.IRBuilder, frame: ir.Value) -> None:
    """Emit the reply to XLA's first call, which asks for the handler's API version."""
    extension = _follow(builder, frame, _FRAME_EXTENSION)
    with builder.if_then(builder.icmp_unsigned("!=", builder.ptrtoint(extension, INDEX), INDEX(0))):
        kind = builder.load(_word(builder, extension, _EXTENSION_TYPE), typ=_INT)
        with builder.if_then(builder.icmp_unsigned("==", kind, _INT(_METADATA_QUERY))):
            metadata = _follow(builder, extension, _EXTENSION_METADATA)
            version = ir.Constant(ir.ArrayType(_INT, 2), _api_version())
            size_field = _word(builder, metadata, _METADATA_VERSION_SIZE)
            builder.store(INDEX(_VERSION_STRUCT_SIZE), size_field)
            builder.store(version, _word(builder, metadata, _METADATA_VERSION))
            builder.store(_INT(0), _word(builder, metadata, _METADATA_TRAITS))
            builder.ret(ir.Constant(_POINTER, None))


@cache
def _api_version() -> list[int]:
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header))
    if major != 0:  # Only a new major version may move fields.
        raise NotCompilable(f"version {major} of XLA's foreign function interface")
    return [major, minor]


def _word(builder: ir.IRBuilder, struct: ir.Value, position: int) -> ir.Value:
    return builder.gep(struct, [INDEX(position)], source_etype=INDEX)


def _follow(builder: ir.IRBuilder, struct: ir.Value, *positions: int) -> ir.Value:
    for position in positions:
        struct = builder.load(_word(builder, struct, position), typ=_POINTER)
    return struct
