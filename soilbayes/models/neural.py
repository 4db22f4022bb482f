"""Small neural networks of the drivers, whose outputs rate laws read as further drivers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.distributions import Normal
from scipy.linalg import helmert

from soilbayes.exceptions import InputError, check_distinct
from soilbayes.models.forcing import Forcing, unknown_driver
from soilbayes.models.parameter import Parameter

#: Networks that are trained, each without one share of the calibration period.
MEMBERS = 4
_MOST_HIDDEN = 256


class Weights(eqx.Module):
    """One hidden layer, on inputs that are held within the range it was trained on.

    Attributes:
        hidden: The layer that takes the inputs, each scaled from its range onto -2 to 2.
        output: The layer that gives the logarithm of each output.
        low: The minimum of each input in training.
        high: The maximum of each input in training.
    """

    hidden: eqx.nn.Linear
    output: eqx.nn.Linear
    low: Float[Array, " input"]
    high: Float[Array, " input"]

    def __call__(self, inputs: Float[Array, "input step"]) -> Float[Array, "output step"]:
        """Return the logarithm of each output at every step."""
        low, high = self.low[:, None], self.high[:, None]
        scaled = 4 * ((inputs - low) / (high - low)).clip(0, 1) - 2
        sums = self.hidden.weight @ scaled + self.hidden.bias[:, None]  # type: ignore[index]
        # As smooth as tanh, and several times cheaper in double precision.
        return self.output.weight @ (sums * jax.lax.rsqrt(1 + sums**2))

    def layers(self) -> list[Any]:
        """Return the arrays that are learnt: the hidden weights and biases, and the output's."""
        return [self.hidden.weight, self.hidden.bias, self.output.weight]

    def with_layers(self, layers: Sequence[Any]) -> "Weights":
        """Return a copy with other arrays for its `layers`."""
        return eqx.tree_at(Weights.layers, self, layers)

    def with_steps(self, heights: Float[Array, "output input level"]) -> "Weights":
        """Add smooth steps of these heights to the log outputs of all the stacked members.

        Each is one more hidden unit. They lie evenly spaced along the range of each input.
        """
        n_outputs, n_inputs, n_levels = heights.shape
        slopes = np.repeat(np.eye(n_inputs), n_levels, axis=0) * n_levels / 2
        places = np.tile(np.linspace(-2, 2, n_levels), n_inputs)
        added: Any = slopes, -places * n_levels / 2, heights.reshape(n_outputs, -1) / 2
        joined = [
            jnp.concatenate([old, jnp.broadcast_to(new, (len(old), *new.shape))], axis)
            for old, new, axis in zip(self.layers(), added, (1, 1, 2), strict=True)
        ]
        return self.with_layers(joined)


@dataclass(frozen=True, eq=False)
class Neural:
    """A neural network that gives positive factors, which are 1 until a fit has trained it.

    A fit trains four members, and samples how they mix. The logarithm of a factor is their mean
    plus their three contrasts, each times a parameter with a standard normal prior. That prior has
    the variance of the jackknife over the blocks that the members left out.

    Attributes:
        outputs: What rate laws call the factors, as in ``d.wetness``.
        inputs: The drivers that they depend on.
        hidden: The number of units in the one hidden layer.
        weights: The members' stacked weights, or None before training.
    """

    outputs: Sequence[str]
    inputs: Sequence[str] = ("temperature", "moisture")
    hidden: int = 8
    weights: Weights | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for kind in ("outputs", "inputs"):
            given = getattr(self, kind)
            names = (given,) if isinstance(given, str) else tuple(given)
            if not names or not all(isinstance(n, str) and n.isidentifier() for n in names):
                raise InputError(f"A network's {kind} are {given!r}; give one or more plain names.")
            check_distinct("name", names)
            object.__setattr__(self, kind, names)
        if not isinstance(self.hidden, Integral) or not 1 <= self.hidden <= _MOST_HIDDEN:
            raise InputError(f"hidden is {self.hidden!r}; give 1 to {_MOST_HIDDEN} units.")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters that mix the trained members, one for each contrast."""
        meaning = "how far the network follows one contrast of its members"
        prior = Normal(0.0, 1.0)
        return tuple(
            Parameter(f"{self.outputs[0]}_mix{n}", 0.0, "-", meaning, "the jackknife", prior)
            for n in range(1, MEMBERS)
        )

    def read(self, drivers: Forcing) -> Float[Array, "input step"]:
        """Stack the drivers that are the network's inputs."""
        if missing := [name for name in self.inputs if name not in drivers]:
            raise unknown_driver("driver for a network called", missing[0], drivers)
        return jnp.stack([jnp.asarray(drivers[name]) for name in self.inputs])

    def fresh(self, inputs: Float[Array, "input step"], key: PRNGKeyArray) -> Weights:
        """Draw one member's weights before training, with which every factor is 1."""
        hidden = eqx.nn.Linear(len(self.inputs), self.hidden, key=key)
        output = eqx.nn.Linear(self.hidden, len(self.outputs), use_bias=False, key=key)
        low, high = inputs.min(axis=1), inputs.max(axis=1)
        wide = jax.tree.map(lambda weight: 2 * weight, hidden)
        return Weights(wide, jax.tree.map(jnp.zeros_like, output), low, high + 1e-9)

    def factors(self, drivers: Forcing, values: Mapping[str, Any]) -> Forcing:
        """Return each output's factor at every step, with the members mixed by `values`."""
        if name := next((name for name in self.outputs if name in drivers), None):
            raise InputError(f"{name} is a driver already; give the network's output another name.")
        with jax.ensure_compile_time_eval():  # For the kernels in which weights are constants.
            inputs = self.read(drivers)
            if self.weights is None:
                return dict.fromkeys(self.outputs, np.ones(inputs.shape[1]))
            logs = jax.vmap(lambda member: member(inputs))(self.weights)
            mean, contrasts = logs.mean(axis=0), jnp.tensordot(helmert(len(logs)), logs, 1)
        pairs = zip(self.parameters, contrasts, strict=False)
        mixed = sum(values[parameter.name] * contrast for parameter, contrast in pairs)
        return dict(zip(self.outputs, jnp.exp(mean + mixed), strict=True))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the trained weights as named arrays, for a file."""
        leaves = jax.tree.leaves_with_path(self.weights)
        return {self.outputs[0] + jax.tree_util.keystr(path): np.asarray(x) for path, x in leaves}

    def restored(self, arrays: Mapping[str, np.ndarray]) -> Weights:
        """Pick the members' stacked weights from arrays that `Neural.arrays` has named."""

        def stored(path: Any, leaf: Any) -> np.ndarray:
            array = arrays.get(self.outputs[0] + jax.tree_util.keystr(path))
            if array is None or array.shape[1:] != leaf.shape[1:]:
                raise InputError(
                    f"The fit has no weights for {self}; pass the model it was made with."
                )
            return array

        return jax.tree.map_with_path(stored, self.blank())

    def blank(self) -> Weights:
        """Build stacked weights of the trained ones' shapes, with which every factor is 1."""
        one = jax.eval_shape(self.fresh, np.zeros((len(self.inputs), 2)), jax.random.key(0))
        zeros = jax.tree.map(lambda leaf: np.zeros((MEMBERS, *leaf.shape)), one)
        return replace(zeros, high=zeros.high + 1)
