"""JAX's primitives that only move the elements of arrays, applied to arrays of anything."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn


def _broadcast(array: np.ndarray, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    added = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(array, added), shape)


def _reshape(array: np.ndarray, *, new_sizes: Any, dimensions: Any, **_: Any) -> np.ndarray:
    return (array if dimensions is None else array.transpose(dimensions)).reshape(new_sizes)


def _slice(array: np.ndarray, *, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return array[tuple(map(slice, start_indices, limit_indices, strides or [1] * array.ndim))]


def _pad(array: np.ndarray, filler: np.ndarray, *, padding_config: Any) -> np.ndarray:
    for axis, (before, after, between) in enumerate(padding_config):
        length: int = array.shape[axis]
        sources = {before + index * (between + 1): index for index in range(length)}
        size = before + length + max(length - 1, 0) * between + after
        extended = np.insert(array, length, filler, axis)
        array = extended.take([sources.get(index, length) for index in range(size)], axis)
    return array


#: By primitive: a function of its operands and parameters. Several results come as a list.
REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "pad": _pad,
    "reshape": _reshape,
    "rev": lambda array, dimensions: np.flip(array, dimensions),
    "slice": _slice,
    "split": lambda array, sizes, axis: np.split(array, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda array, dimensions: array.squeeze(dimensions),
    "stack": lambda *arrays, axis: np.stack(arrays, axis),
    "tile": lambda array, reps: np.tile(array, reps),
    "transpose": lambda array, permutation: array.transpose(permutation),
    "unstack": lambda array, axis: list(np.moveaxis(array, axis, 0)),
}

#: By primitive that takes indices: the places of its other operands.
INDEXING = {
    "dynamic_slice": (0,),
    "dynamic_update_slice": (0, 1),
    "gather": (0,),
    "scatter": (0, 2),
    "scatter-add": (0, 2),
}


def indexed(equation: JaxprEqn, operands: Sequence[np.ndarray]) -> np.ndarray:
    """Run an `INDEXING` primitive now, on numbers. An element that is out of bounds is NaN."""
    with jax.ensure_compile_time_eval():
        return np.asarray(equation.primitive.bind(*operands, **equation.params))


def destinations(equation: Any, indices: np.ndarray) -> np.ndarray:
    """Find the flat position to which a ``scatter-add`` adds each update; -1 if it is dropped."""
    target, _, updates = (np.zeros(atom.aval.shape) for atom in equation.invars)

    def scatter(updates: jax.Array) -> jax.Array:
        return equation.primitive.bind(target, indices, updates, **equation.params)

    places = 1.0 + np.arange(target.size).reshape(target.shape)
    with jax.ensure_compile_time_eval():  # The transpose gathers from where the scatter adds.
        return np.asarray(jax.vjp(scatter, updates)[1](places)[0], int) - 1
