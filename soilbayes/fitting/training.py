"""Train a hybrid's networks through the solver, before its posterior is sampled."""

from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.density import JointDensity
from soilbayes.bayes.resizing import padded_density
from soilbayes.diagnostics.verdict import Finding
from soilbayes.fitting.config import Config
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.mode import find_mode
from soilbayes.fitting.posterior import Posterior
from soilbayes.models import Model
from soilbayes.models.neural import MEMBERS, Weights
from soilbayes.optimise.bfgs import Point, Points
from soilbayes.runtime.kernels import compile_with_data
from soilbayes.runtime.threads import in_parallel

_STARTS, _BLOCKS = 16, 3 * MEMBERS
#: Steps and learning rates: of the process parameters in each fold, and then of its networks.
#: Longer training went on gaining on blocks between others, and lost in forecasts.
_REFIT, _REFIT_RATE, _STEPS, _RATE, _DECAY = 40, 0.04, 100, 0.01, 0.1
#: The prior holds each log output within this sd of 0, as if at so many independent places. It is
#: averaged over this many points in the box of the inputs' ranges.
_PRIOR_SD, _PRIOR_PLACES, _PRIOR_POINTS = 0.3, 8, 256

#: The `Weights.layers` of each network. A cached kernel can return arrays, but no Equinox module.
_Layers: TypeAlias = list[list[Any]]
#: What a member learns: the unconstrained process parameters, and its layers.
_State: TypeAlias = tuple[Any, _Layers]


class Training(NamedTuple):
    """A model whose networks have been trained.

    Attributes:
        soil: The model.
        textbook: The parameters of its best mode without them.
        losses: The mean negative log likelihood of the left-out readings, at each step.
    """

    soil: Model
    textbook: dict[str, float]
    losses: Float[np.ndarray, " step"]

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The weights, the textbook parameters and the losses, as a fit keeps them."""
        weights = {k: v for network in self.soil.networks for k, v in network.arrays().items()}
        textbook = {f"textbook.{name}": np.array(value) for name, value in self.textbook.items()}
        return {**weights, **textbook, "losses": self.losses}

    @property
    def findings(self) -> list[Finding]:
        """A note for the verdict, if the training came to nothing."""
        if self.losses.argmin():
            return []
        text = (
            "No network helped on the blocks left out, so this is the process model alone. Report "
            "it as that, or give the networks other inputs."
        )
        return [Finding("note", "network", text)]


def train(posterior: Posterior, prior_points: Points, config: Config, driver: Driver) -> Training:
    """Find the process model's mode, and there train each member on all but some blocks.

    Each first refits the process parameters without those blocks, so that they are truly unseen.
    All stop at the step where the blocks that they left out are likeliest together.
    """
    soil = posterior.problem.model
    # Blank weights change no rate, and the kernels that take them serve the trained ones too.
    soil = soil.untrained.with_weights([network.blank() for network in soil.networks])
    posterior = posterior.changed(model=soil)
    driver.stage("Compiling the process model")
    starts = min(config.starts or _STARTS, _STARTS)
    origins = posterior.starts(prior_points)[: 4 * starts]
    posterior, ends = find_mode(posterior, origins, starts, driver)
    priors, sites = posterior.problem.priors, posterior.problem.sites
    mode = dict(zip(priors.names, priors.constrained(ends[0].point).tolist(), strict=True))
    values = priors.values(ends[0].point)
    drivers = [soil.forcing(site, priors.select(values, k, EFFLUX)) for k, site in sites.items()]
    inputs = [jnp.hstack([network.read(each) for each in drivers]) for network in soil.networks]

    def fresh(key: Array) -> list[Weights]:
        keys = jax.random.split(key, len(inputs))
        return [n.fresh(x, k) for n, x, k in zip(soil.networks, inputs, keys, strict=True)]

    members = [fresh(key) for key in jax.random.split(jax.random.key(config.seed), MEMBERS)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
    posterior = posterior.changed(model=soil.with_weights(stacked))
    layers = [[weights.layers() for weights in member] for member in members]
    best, losses = driver.once(
        "networks", lambda: _descend(posterior, ends[0].point, layers, driver), (layers[0], 0)
    )
    trained = [weights.with_layers(new) for weights, new in zip(stacked, best, strict=True)]
    return Training(soil.with_weights(trained), mode, losses)


def _descend(
    posterior: Posterior, mode: Point, members: list[_Layers], driver: Driver
) -> tuple[_Layers, Float[np.ndarray, " step"]]:
    """Train the members, and return their stacked layers at the best step, and every loss."""
    density = padded_density(posterior.problem.density)
    folds = np.concatenate(
        [_folds(each.streams[0].spacing.counted) for each in density.likelihoods]
    )
    n_readings = np.sum(folds >= 0)
    at_rest = _adam().init((mode, members[0]))
    kernel = compile_with_data(_step, density, (mode, members[0]), at_rest, folds == 0, np.zeros(2))
    slowing = (1 + np.cos(np.linspace(0, np.pi, _REFIT))) / 2
    phases = np.outer(slowing, [_REFIT_RATE, 0]), np.tile([0, _RATE], (_STEPS, 1))

    def run(number: int, stop: Event) -> list[tuple[_Layers, float]]:
        state, history = (mode, members[number]), list[tuple[_Layers, float]]()
        for phase in phases:
            moments, history = at_rest, []
            for rates in (rates for rates in phase if not stop.is_set()):
                layers = state[1]
                state, moments, held = kernel(state, moments, folds == number, rates)
                history.append((layers, float(held) / n_readings))
                driver.progress.advance()
        return history

    driver.stage("Training the networks", MEMBERS * (_REFIT + _STEPS))
    histories = in_parallel(run, range(MEMBERS), driver.cores)
    held = np.nan_to_num(
        np.sum([[loss for _, loss in history] for history in histories], axis=0), nan=np.inf
    )
    best = [history[held.argmin()][0] for history in histories]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *best), held


def _step(
    density: JointDensity,
    state: _State,
    moments: Any,
    left_out: Bool[Array, " reading"],
    rates: Float[Array, " 2"],
) -> tuple[_State, Any, Array]:
    """Take a step of Adam, with a learning rate for each part of the `state`.

    Also returns the loss of the left-out readings before that step.
    """
    gradient, held = jax.grad(_losses, has_aux=True)(state, density, left_out)
    updates, moments = _adam().update(gradient, moments, state)
    scaled = tuple(optax.tree.scale(-rate, part) for rate, part in zip(rates, updates, strict=True))
    return optax.apply_updates(state, scaled), moments, held


def _losses(
    state: _State, density: JointDensity, left_out: Bool[Array, " reading"]
) -> tuple[Array, Array]:
    """Minus the log posterior without the left-out readings, and minus their log likelihood."""
    values, log_prior = density.priors.at(state[0])
    first: Any = jax.tree.map(lambda stacked: stacked[0], density.likelihoods[0].weights)
    member = [weights.with_layers(new) for weights, new in zip(first, state[1], strict=True)]
    log_prior += sum(map(_log_prior, member))
    one_member = jax.tree.map(lambda leaf: leaf[None], member)
    terms, shares = [], []
    for label, likelihood in zip(density.records, density.likelihoods, strict=True):
        stream, own = likelihood.streams[0], density.priors.select(values, label, EFFLUX)
        terms.append(replace(likelihood, weights=one_member).pointwise(own))
        shares.append(stream.weight * stream.spacing.counted)
    every = jnp.concatenate(terms)
    log_likelihood = (jnp.concatenate(shares) * every).sum(where=~left_out)
    return -log_prior - log_likelihood, -every.sum(where=left_out)


def _log_prior(weights: Weights) -> Array:
    """Draw every factor towards 1, also at combinations of the inputs that the record lacks.

    Without that, a network which has seen wet soil only in the cold may do anything in warm rain.
    """
    shares = np.random.default_rng(0).uniform(size=(len(weights.low), _PRIOR_POINTS))
    logs = weights(weights.low[:, None] + shares * (weights.high - weights.low)[:, None])
    return -_PRIOR_PLACES * (logs**2).mean(axis=1).sum() / (2 * _PRIOR_SD**2)


def _adam() -> Any:
    decay = optax.add_decayed_weights(_DECAY, mask=(False, True))  # Of the layers alone.
    return optax.chain(optax.zero_nans(), optax.scale_by_adam(), decay)


def _folds(counted: Float[np.ndarray, " reading"]) -> Int[np.ndarray, " reading"]:
    """For each reading, the member that leaves it out, or -1 if it only pads the record.

    Blocks are long, since errors last.
    """
    blocks = np.arange(len(counted)) * _BLOCKS // np.count_nonzero(counted)
    return np.where(counted > 0, blocks % MEMBERS, -1)
