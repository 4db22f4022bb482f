"""Compile a function once, in the background, or take it from the cache."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.tree_util import Partial

from soilbayes.runtime import cache
from soilbayes.runtime.devices import current_device
from soilbayes.runtime.jaxprs import as_function, dependents, variables
from soilbayes.runtime.threads import result_of

_KEPT_IN_MEMORY = 48
_CPU_OPTIONS = {
    # Splitting one operation among cores that are all busy only makes threads wait.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # YNNPACK splits too, and is slow to sum rows of doubles.
    "xla_cpu_experimental_ynn_fusion_type": "",
}


def compile_kernel(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """The function for arguments like `example`, fit to be called on every core at once.

    It is traced here. XLA then compiles it on another thread, and the first call waits for that.
    """
    _keep_scratch_memory()
    device = current_device()
    options = _CPU_OPTIONS if device.platform == "cpu" else {}
    # Unused arguments must stay in the program, whose text is the key to the cache.
    lowered = jax.jit(function, keep_unused=True, compiler_options=options).lower(*example)
    thread = ThreadPoolExecutor(1)
    compiled = thread.submit(_compiled, lowered, device, str(options))
    thread.shutdown(wait=False)
    return lambda *arguments: result_of(compiled)(*arguments)


def compile_with_data(function: Callable[..., Any], data: Any, *example: Any) -> Any:
    """``function(data, ...)`` as a kernel that takes only the other arguments.

    The arrays in the pytree `data` are arguments of the compiled code. So other data of the same
    structure and shapes get the same code, without being traced again.
    """
    leaves, tree = jax.tree.flatten((data, example))
    kernel = _shared_kernel(function, tree, _shapes(leaves), current_device())
    return partial(kernel, jax.device_put(jax.tree.leaves(data)))


@lru_cache(maxsize=_KEPT_IN_MEMORY)
def _shared_kernel(function: Callable[..., Any], tree: Any, shapes: Any, device: Any) -> Any:
    data, example = jax.tree.unflatten(tree, shapes)
    leaves, structure = jax.tree.flatten(data)

    def flat(leaves: list[Any], *arguments: Any) -> Any:
        return function(jax.tree.unflatten(structure, leaves), *arguments)

    return compile_kernel(flat, leaves, *example)


def precomputed(function: Any, example: Any) -> Partial:
    """A pytree `function` of one argument, with all that follows from its data alone worked out.

    XLA does that for constants, such as the logarithm of a driver, but not for arguments.
    """
    leaves, tree = jax.tree.flatten(function)
    once, rest = _split(tree, _shapes(leaves), *_shapes([example]), current_device())
    return Partial(rest, once(*leaves))


@lru_cache(maxsize=_KEPT_IN_MEMORY)
def _split(tree: Any, shapes: Any, example: Any, device: Any) -> tuple[Any, Any]:
    traced = jax.make_jaxpr(lambda leaves, x: jax.tree.unflatten(tree, leaves)(x))(shapes, example)
    program = traced.jaxpr
    *data, argument = program.invars
    on_data, varying = dependents(program.eqns, data), dependents(program.eqns, [argument])
    early = [eqn for eqn in program.eqns if varying.isdisjoint(eqn.outvars)]
    fixed = on_data - varying
    late = [eqn for eqn in program.eqns if fixed.isdisjoint(eqn.outvars)]
    read = variables([*(var for eqn in late for var in eqn.invars), *program.outvars])
    passed = [var for var in read if var in fixed]
    first = as_function([*program.constvars, *data], early, passed, program)
    second = as_function([*program.constvars, *passed, argument], late, program.outvars, program)
    once = compile_kernel(lambda *leaves: first(*traced.consts, *leaves), *shapes)
    return once, lambda arrays, x: second(*traced.consts, *arrays, x)[0]


def _shapes(leaves: list[Any]) -> tuple[Any, ...]:
    return tuple(jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in map(jax.typeof, leaves))


def _keep_scratch_memory() -> None:
    """XLA frees a kernel's scratch memory after each call, and faulting it in again takes as long.

    glibc keeps freed blocks as large as the largest that it has unmapped, up to 32 MB; see
    M_MMAP_THRESHOLD in mallopt(3). So one such block is freed here, untouched.
    """
    np.empty(31 * 2**20, np.uint8)


def _compiled(lowered: Any, device: Any, options: str) -> Any:
    program = lowered.as_text()
    if "callback" in program:  # The program does not say which Python function it calls.
        return lowered.compile()
    hardware = f"{device} {device.device_kind} {device.client.platform_version}"
    key = cache.key_of(program, options, hardware, os.environ.get("XLA_FLAGS", ""))
    if code := cache.recall(key):
        trees = lowered.in_tree, lowered.out_tree
        return deserialize_and_load(code, *trees, device.client, [device])
    compiled = lowered.compile()
    with suppress(ValueError, NotImplementedError):  # As where it closes over a mutable array.
        cache.remember(key, serialize(compiled)[0])
    return compiled
