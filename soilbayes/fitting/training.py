"""Train a hybrid's networks through the solver, before its posterior is sampled."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from soilbayes.bayes.axes import EFFLUX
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
    soil = _with_weights(soil, [None] * len(soil.networks))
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
    best, losses = driver.once(
        "networks", lambda: _descend(posterior, ends[0].point, members, driver), (members[0], 0)
    )
    return Training(_with_weights(soil, best), mode, losses)


def _descend(
    posterior: Posterior, mode: Point, members: list[list[Weights]], driver: Driver
) -> tuple[list[Weights], Float[np.ndarray, " step"]]:
    likelihoods, priors = posterior.problem.likelihoods, posterior.problem.priors
    counts = [len(likelihood.observed) for likelihood in likelihoods.values()]
    folds = np.concatenate([*map(_folds, counts)])
    shares = np.repeat([each.streams[0].weight for each in likelihoods.values()], counts)
    # The range of the inputs is not learnt, so it must not decay either.
    learnt = False, [Weights(True, True, False, False)] * len(members[0])  # type: ignore[arg-type]
    adam = optax.chain(
        optax.zero_nans(), optax.scale_by_adam(), optax.add_decayed_weights(_DECAY, learnt)
    )

    def losses(state: Any, density: Any, left_out: Bool[Array, " reading"]) -> tuple[Array, Array]:
        values, log_prior = priors.at(state[0])
        alone = _with_weights(posterior.problem.model, jax.tree.map(lambda w: w[None], state[1]))
        terms = jnp.concatenate([
            replace(likelihood, model=alone).pointwise(priors.select(values, label, EFFLUX))
            for label, likelihood in zip(density.records, density.likelihoods, strict=True)
        ])  # fmt: skip
        return -log_prior - (shares * terms).sum(where=~left_out), -terms.sum(where=left_out)

    def advance(density: Any, state: Any, moments: Any, left_out: Array, rates: Array) -> Any:
        gradient, held = jax.grad(losses, has_aux=True)(state, density, left_out)
        updates, moments = adam.update(gradient, moments, state)
        scaled = tuple(
            optax.tree.scale(-rate, part) for rate, part in zip(rates, updates, strict=True)
        )
        return optax.apply_updates(state, scaled), moments, held

    at_rest = adam.init((mode, members[0]))
    kernel = compile_with_data(
        advance, posterior.problem.density, (mode, members[0]), at_rest, folds == 0, np.zeros(2)
    )

    def run(number: int, stop: Event) -> list[tuple[list[Weights], float]]:
        state, history = (mode, members[number]), list[tuple[list[Weights], float]]()
        slowing = (1 + np.cos(np.linspace(0, np.pi, _REFIT))) / 2
        for phase in (np.outer(slowing, [_REFIT_RATE, 0]), np.tile([0, _RATE], (_STEPS, 1))):
            moments, history = at_rest, []
            for rates in (rates for rates in phase if not stop.is_set()):
                weights, (state, moments, held) = (
                    state[1],
                    kernel(state, moments, folds == number, rates),
                )
                history.append((weights, float(held) / len(folds)))
                driver.progress.advance()
        return history

    driver.stage("Training the networks", MEMBERS * (_REFIT + _STEPS))
    histories = in_parallel(run, range(MEMBERS), driver.cores)
    held = np.nan_to_num(
        np.sum([[loss for _, loss in history] for history in histories], axis=0), nan=np.inf
    )
    best = [history[held.argmin()][0] for history in histories]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *best), held


def _folds(count: int) -> np.ndarray:
    """For each reading, the member that leaves it out. Blocks are long, since errors last."""
    return np.arange(count) * _BLOCKS // count % MEMBERS


def _with_weights(soil: Model, weights: Sequence[Weights | None]) -> Model:
    return soil.with_networks(
        [replace(n, weights=w) for n, w in zip(soil.networks, weights, strict=True)]
    )
