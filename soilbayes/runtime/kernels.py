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

from soilbayes.runtime import cache
from soilbayes.runtime.devices import current_device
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
    shapes = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in map(jax.typeof, leaves)]
    kernel = _shared_kernel(function, tree, tuple(shapes), current_device())
    return partial(kernel, jax.device_put(jax.tree.leaves(data)))


@lru_cache(maxsize=_KEPT_IN_MEMORY)
def _shared_kernel(function: Callable[..., Any], tree: Any, shapes: Any, device: Any) -> Any:
    data, example = jax.tree.unflatten(tree, shapes)
    leaves, structure = jax.tree.flatten(data)

    def flat(leaves: list[Any], *arguments: Any) -> Any:
        return function(jax.tree.unflatten(structure, leaves), *arguments)

    return compile_kernel(flat, leaves, *example)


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
