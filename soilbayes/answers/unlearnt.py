"""What a hybrid's network may have left unlearnt: its bias, which its members cannot show.

They all stop early, near the process model, and so err alike. The readings are therefore asked
again. Each log output gets a random walk along each input, as smooth steps with a normal prior on
their heights. The residuals are nearly linear in those, so their posterior is normal too.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Array, Float

from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.prediction import Predictor
from soilbayes.bayes.resizing import padded
from soilbayes.bayes.streams import Values
from soilbayes.runtime.kernels import compile_with_data

#: The steps along each input, and the prior sd of their sum: a factor of 1.6 from end to end.
_LEVELS, _END_TO_END = 10, 0.5
#: The residuals are averaged over so many draws, and differentiated with a step of this height.
_DRAWS, _NUDGE = 50, 1e-4


def draw_steps(
    predictor: Predictor, number: int, count: int
) -> Float[np.ndarray, "draw output input level"]:
    """Draw `count` sets of heights for `Weights.with_steps`, of the model's network `number`."""
    network, likelihood = predictor.model.networks[number], padded(predictor.likelihood)
    shape = len(network.outputs), len(network.inputs), _LEVELS
    stream, flat = likelihood.streams[0], np.zeros(shape)
    usual = {**predictor.fixed, **{k: np.median(v) for k, v in predictor.draws.items()}}
    usual = {name: np.float64(value) for name, value in usual.items()}
    kernel = compile_with_data(_run, likelihood, usual, {number: flat}, stream.observed)

    def residuals(values: Values, heights: np.ndarray, readings: np.ndarray) -> np.ndarray:
        found = kernel(values, {number: heights}, readings)[1]
        return np.sqrt(stream.weight * stream.spacing.counted) * np.asarray(found)

    picks = np.linspace(0, predictor.n_draws - 1, _DRAWS).astype(int)
    draws = [usual | {k: v[pick] for k, v in predictor.draws.items()} for pick in picks]
    misfit = np.nanmean([residuals(values, flat, stream.observed) for values in draws], axis=0)
    # With the model's own values as readings, a change of the errors' scale adds no slope.
    ideal = np.asarray(kernel(usual, {number: flat}, stream.observed)[0])
    nudges = _NUDGE * np.eye(flat.size).reshape(-1, *shape)
    nudged = np.array([residuals(usual, heights, ideal) for heights in nudges])
    slopes = (residuals(usual, flat, ideal) - nudged) / _NUDGE

    covariance = np.linalg.inv(slopes @ slopes.T + np.eye(flat.size) * _LEVELS / _END_TO_END**2)
    rng = np.random.default_rng(predictor.seed)
    drawn = rng.multivariate_normal(covariance @ slopes @ misfit, covariance, count)
    return drawn.reshape(count, *shape)


def _run(
    likelihood: Likelihood,
    values: Values,
    heights: dict[int, Float[Array, "output input level"]],
    readings: Float[Array, " reading"],
) -> tuple[Float[Array, " reading"], Float[Array, " reading"]]:
    """The model's values and the standardised residuals, with steps in some networks by number."""
    weights = [
        each.with_steps(heights[number]) if each and number in heights else each
        for number, each in enumerate(likelihood.weights)
    ]
    found = replace(likelihood, weights=weights).distribution(values)
    return found.centre, found.residuals(readings, found.factors(readings))
