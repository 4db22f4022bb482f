"""Run a step over its series in a compiled loop."""

from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.native.loops import Layout
from soilbayes.native.primitives import scan_p
from soilbayes.native.scalarise import check_size
from soilbayes.native.steps import Scalar, Scalars, Step, TracedStep
from soilbayes.native.translate import NotCompilable

__all__ = ["Scalar", "Scalars", "Scanned", "Series", "Step", "native_scan"]

Series: TypeAlias = Float[Array, " step"]

#: Every state, the initial one first; the last state alone; the outputs.
Scanned: TypeAlias = tuple[Float[Array, "step+1 state"], Float[Array, " state"], Series]


def native_scan(
    step: Step, initial: Float[Array, " state"], series: list[Series], constants: list[Scalar]
) -> Scanned:
    """Run `step` over the series in a compiled loop, or raise `NotCompilable`.

    Works on the CPU, under ``jit`` and derivatives of any order in either mode. Under ``vmap`` the
    members of the batch run side by side in SIMD lanes.
    """
    if any(jnp.ndim(values) != 1 for values in series) or any(map(jnp.ndim, constants)):
        _refuse_arrays(step, initial, series, constants)
    dtypes = [jnp.result_type(value) for value in (*series, *constants)]

    def typed_step(state: Scalars, now: Scalars, fixed: Scalars) -> tuple[Scalars, Scalar]:
        # Buffers hold doubles, whereas a rate may have been handed a truth value.
        typed = [value.astype(dtype) for value, dtype in zip((*now, *fixed), dtypes, strict=True)]
        return step(state, typed[: len(now)], typed[len(now) :])

    traced = TracedStep(typed_step, Layout(len(initial), len(series), len(constants)))
    # A custom derivative may leave the table. Find that out while another path can still be taken.
    traced.pullback  # noqa: B018
    arguments = [jnp.asarray(values, float) for values in (initial, *series, *constants)]
    states, last, outputs = scan_p.bind(*arguments, step=traced, lean=True)
    return states, last, outputs


def _refuse_arrays(
    step: Step, initial: Array, series: Sequence[Array], constants: Sequence[Array]
) -> None:
    """Refuse inputs that are no scalars, by the first operation on a large one if there is any."""
    traced = jax.make_jaxpr(step)(list(initial), [values[0] for values in series], constants)
    for equation in traced.jaxpr.eqns:
        check_size(equation)
    raise NotCompilable("an array")
