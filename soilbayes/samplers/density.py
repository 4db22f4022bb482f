"""All that a sampler knows of its target."""

from collections.abc import Callable
from typing import TypeAlias

from jaxtyping import Array, Float

#: The log density of one point, up to a constant, as a JAX function.
LogDensity: TypeAlias = Callable[[Float[Array, " dim"]], Float[Array, ""]]
