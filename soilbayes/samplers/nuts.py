"""The No-U-Turn sampler (Hoffman and Gelman 2014), as a machine that takes one gradient a tick.

The usual recursion makes every chain of a batch wait for the longest tree. Here a chain is `asked`
for a position and `told` the gradient there, and when its tree ends it starts the next. So chains
under ``vmap`` share each evaluation, wherever in their trees they are, and the density is compiled
apart from the sampler. Masses are 1, and draws are multinomial (Betancourt 2017).
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from soilbayes.samplers import leapfrog
from soilbayes.samplers.leapfrog import Phase, choose, settled

MAX_DEPTH = 8
#: A trajectory has diverged when its energy has grown by this much.
_DIVERGENT = 1000.0
#: Steps vary by this share, or a trajectory of just one period would never be seen to turn.
_JITTER = 0.15
_SPANS = 2 ** np.arange(1, MAX_DEPTH)


class Settings(NamedTuple):
    """The length of a leapfrog step, and how often a tree may double and a step be halved."""

    step_size: ArrayLike
    max_depth: ArrayLike = MAX_DEPTH
    halvings: ArrayLike = 0


class Pick(NamedTuple):
    """The point drawn from some leaves of a tree, and the logarithm of their summed weights."""

    phase: Phase
    log_weight: Float[Array, ""]


class State(NamedTuple):
    """A chain, part of the way through a tree.

    Attributes:
        step: The leapfrog step under way, at the end that grows.
        other_end: Of the trajectory.
        pick: From the tree, without the subtree that is being added.
        subtree_pick: From that subtree, so far.
        firsts: For each of its spans of 2, 4, ... leaves, the position and momentum of the first.
        leaves: How many it has.
        depth: How often the tree has doubled; -1 before the chain's start is evaluated.
        energy: At the start of the trajectory.
        accepted: The sum over the leaves of their Metropolis probabilities.
        gradients: How many the tree has taken.
    """

    step: leapfrog.Step
    other_end: Phase
    pick: Pick
    subtree_pick: Pick
    firsts: Float[Array, "span 2 dim"]
    leaves: Int[Array, ""]
    depth: Int[Array, ""]
    energy: Float[Array, ""]
    accepted: Float[Array, ""]
    gradients: Int[Array, ""]


class Info(NamedTuple):
    """What happened in a transition, under ArviZ's names."""

    energy: Float[Array, ""]
    acceptance_rate: Float[Array, ""]
    n_steps: Int[Array, ""]
    tree_depth: Int[Array, ""]
    reached_max_treedepth: Bool[Array, ""]
    diverging: Bool[Array, ""]


class Outcome(NamedTuple):
    """Whether a tick `ended` a tree. Only if so does the rest, which is of its draw, count."""

    ended: Bool[Array, ""]
    position: Float[Array, " dim"]
    potential: Float[Array, ""]
    info: Info


def init(position: Float[Array, " dim"]) -> State:
    """Start a chain at a position."""
    zeros = jnp.zeros_like(position)
    at_rest = Phase.of(position, zeros, jnp.zeros(()), zeros)
    return _new_tree(at_rest, 0.0)._replace(depth=jnp.array(-1))


def asked(state: State) -> Float[Array, " dim"]:
    """The position at which the chain needs the density next."""
    return leapfrog.asked(state.step)


def draw_noise(rng: np.random.Generator, chains: int, dim: int) -> Float[np.ndarray, "chain dim+4"]:
    """The random numbers of one tick. JAX's generator would take longer than all the rest."""
    return np.hstack([rng.standard_normal((chains, dim)), rng.random((chains, 4))])


def told(
    state: State,
    potential: Float[Array, ""],
    gradient: Float[Array, " dim"],
    noise: Float[Array, " dim+4"],
    settings: Settings,
) -> tuple[State, Outcome]:
    """Advance a chain by a tick, given minus the log density where it `asked`, and its gradient."""
    momentum, (within, between, side, jitter) = noise[:-4], noise[-4:]
    unborn = state.depth < 0  # Its first step has no length, and only evaluates the start.
    halvings = jnp.where(unborn, 0, settings.halvings)
    step, stepped, stands = leapfrog.told(state.step, potential, gradient, halvings)
    stepping = state._replace(step=step, gradients=state.gradients + 1)

    tree, turned_within, diverged = _with_leaf(stepping, stands, within)
    broken = turned_within | diverged | ~stands
    complete = settled(~broken & (tree.leaves == 1 << state.depth))
    leaves = (1 << state.depth) - 1 + tree.leaves
    tree = choose(complete, _doubled(tree, between, side), tree)
    turned = complete & _turns(step.size, state.other_end.vectors[:2], step.end)
    cut = complete & ~turned & (tree.depth >= settings.max_depth)

    ended = settled(stepped & (broken | turned | cut) & ~unborn)
    draw = settled(choose(unborn, step.end, tree.pick.phase))
    position, _, slope = draw.vectors
    size = settings.step_size * (1 + _JITTER * (2 * jitter - 1))
    # The momentum is symmetric, so the first step can always go forwards.
    fresh = _new_tree(Phase.of(position, momentum, draw.potential, slope), size)
    following = choose(ended | unborn, fresh, choose(stepped, tree, stepping))
    info = Info(draw.energy, tree.accepted / leaves, tree.gradients, state.depth + 1, cut, diverged)
    return following, Outcome(ended, position, draw.potential, info)


def _new_tree(start: Phase, step_size: ArrayLike) -> State:
    zero, none = jnp.zeros(()), jnp.array(0)
    firsts = jnp.zeros((len(_SPANS), 2, start.vectors.shape[1]))
    step, picks = leapfrog.begin(start, step_size), (Pick(start, zero), Pick(start, zero - jnp.inf))
    return State(step, start, *picks, firsts, none, none, start.energy, zero, none)


def _with_leaf(state: State, stands: Array, uniform: Array) -> tuple[State, Array, Array]:
    """Add the step's end to the subtree. Say if a span of that has turned, or it has diverged."""
    step, leaf = state.step, state.step.end
    log_weight = state.energy - leaf.energy
    total = jnp.logaddexp(state.subtree_pick.log_weight, log_weight)
    picked = choose(uniform < jnp.exp(log_weight - total), leaf, state.subtree_pick.phase)
    opens, closes = state.leaves % _SPANS == 0, (state.leaves + 1) % _SPANS == 0
    firsts = jnp.where(opens[:, None, None], leaf.vectors[:2], state.firsts)
    grown = state._replace(
        step=leapfrog.begin(leaf, step.size),
        subtree_pick=Pick(picked, total),
        firsts=firsts,
        leaves=state.leaves + 1,
        accepted=state.accepted + stands * jnp.exp(jnp.minimum(log_weight, 0)),
    )
    turned = (closes & _turns(step.size, firsts, leaf)).any()
    return grown, turned, stands & ~(log_weight > -_DIVERGENT)


def _doubled(state: State, uniform: Array, side: Array) -> State:
    """Join the finished subtree to the tree, favouring its pick, and choose the end to grow."""
    old, new, tip = state.pick, state.subtree_pick, state.step.start
    picked = choose(uniform < jnp.exp(new.log_weight - old.log_weight), new.phase, old.phase)
    growing, other = choose(side < 0.5, (tip, state.other_end), (state.other_end, tip))
    return state._replace(
        step=leapfrog.begin(growing, jnp.where(side < 0.5, 1, -1) * state.step.size),
        other_end=other,
        pick=Pick(picked, jnp.logaddexp(old.log_weight, new.log_weight)),
        subtree_pick=new._replace(log_weight=jnp.array(-jnp.inf)),
        leaves=jnp.array(0),
        depth=state.depth + 1,
    )


def _turns(direction: Array, first: Float[Array, "*span 2 dim"], last: Phase) -> Array:
    """Whether either end of a span is moving towards the other."""
    position, momentum, _ = last.vectors
    reach = direction * (position - first[..., 0, :])
    return ((reach * first[..., 1, :]).sum(axis=-1) < 0) | ((reach * momentum).sum(axis=-1) < 0)
