"""A leapfrog step that divides itself where the density is too stiff for it.

One step size must otherwise suit a posterior's narrowest corner, or chains stick there. This is the
deterministic rule of WALNUTS (arXiv 2506.18746): take the fewest of 1, 2, 4, ... substeps that
keep the energy within a tolerance. The step stands only if the way back would choose the same.

A step does not call the density. It is `asked` for a position, and `told` what holds there.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

#: The change in energy that a step may make. Usual steps stay far below it.
TOLERANCE = 2.0

_Tree = TypeVar("_Tree")


class Phase(NamedTuple):
    """A point in phase space, for unit masses. It is one array, since each is compiled apart."""

    numbers: Float[Array, " 3*dim+2"]

    @classmethod
    def of(cls, position: Array, momentum: Array, potential: Array, gradient: Array) -> "Phase":
        """Join the parts. The energy is infinite where the density cannot be evaluated."""
        energy = potential + (momentum**2).sum() / 2
        energy = jnp.where(jnp.isnan(energy), jnp.inf, energy)
        return cls(settled(jnp.hstack([position, momentum, gradient, potential, energy])))

    @property
    def vectors(self) -> Float[Array, "3 dim"]:
        """The position, the momentum, and the gradient of the potential."""
        return self.numbers[:-2].reshape(3, -1)

    @property
    def potential(self) -> Float[Array, ""]:
        """Minus the log density."""
        return self.numbers[-2]

    @property
    def energy(self) -> Float[Array, ""]:
        """The Hamiltonian."""
        return self.numbers[-1]


class Step(NamedTuple):
    """A step under way: a run of 2^level substeps, out from the `start` or `back` from the `end`.

    The run has got to `now`, after `taken` substeps. A negative `size` goes back in time.
    """

    size: Float[Array, ""]
    start: Phase
    now: Phase
    end: Phase
    taken: Int[Array, ""]
    level: Int[Array, ""]
    back: Bool[Array, ""]


def begin(start: Phase, size: ArrayLike) -> Step:
    """Set out on a step of some `size`."""
    zero = jnp.array(0)
    return Step(jnp.asarray(size, float), start, start, start, zero, zero, jnp.array(False))


def asked(step: Step) -> Float[Array, " dim"]:
    """The position at which the step needs the density next."""
    position, momentum, gradient = step.now.vectors
    return position + _substep(step) * (momentum - _substep(step) / 2 * gradient)


def told(
    step: Step, potential: Float[Array, ""], gradient: Float[Array, " dim"], halvings: ArrayLike
) -> tuple[Step, Bool[Array, ""], Bool[Array, ""]]:
    """Take a substep, given the potential and its gradient at the position that was `asked`.

    Returns the step, whether its `end` is final after at most so many `halvings`, and whether that
    may then be used.
    """
    _, momentum, earlier = step.now.vectors
    momentum -= _substep(step) / 2 * (earlier + gradient)
    now = Phase.of(asked(step), momentum, potential, gradient)
    error = jnp.abs(now.energy - jnp.where(step.back, step.end.energy, step.start.energy))
    arrived, good = step.taken + 1 == 1 << step.level, error <= TOLERANCE

    found = arrived & ~step.back & (good | (step.level >= halvings))
    end, back = choose(found, now, step.end), step.back | found
    level = step.level + arrived * jnp.where(back, -1, 1)
    refuted = arrived & step.back & good
    following = step._replace(
        now=choose(arrived, choose(back, end, step.start), now),
        end=end,
        taken=jnp.where(arrived, 0, step.taken + 1),
        level=level,
        back=back,
    )
    return settled((following, refuted | (level < 0) | (found & ~jnp.isfinite(error)), ~refuted))


def choose(which: ArrayLike, if_true: _Tree, if_false: _Tree) -> _Tree:
    """``jnp.where`` for two like pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(which, a, b), if_true, if_false)


def settled(values: _Tree) -> _Tree:
    """Have XLA work values out once. It would otherwise repeat them in all that reads them."""
    return jax.lax.optimization_barrier(values)


def _substep(step: Step) -> Array:
    return jnp.where(step.back, -step.size, step.size) / (1 << step.level)
