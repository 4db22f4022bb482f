"""A likelihood with arrays of another length: the same one padded, or a rough one thinned."""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.streams import DenseStream
from soilbayes.errors import Spacing
from soilbayes.models import OdeModel
from soilbayes.models.base import Inputs
from soilbayes.models.forcing import Readings
from soilbayes.models.observing import EachStep, Interpolation

#: The padded lengths: so many to each doubling, and readings in these shares of the steps.
_PER_DOUBLING, _SHARES = 4, 4
_GOLDEN = (math.sqrt(5) - 1) / 2


def padded(likelihood: Likelihood) -> Likelihood:
    """The same likelihood on arrays of a round length, so that like records share their kernels.

    The last drivers are repeated, and the added readings count for nothing. It is left as it is
    where its kernels could serve no other record anyway.
    """
    [stream, *others], inputs = likelihood.streams, likelihood.inputs
    if others or likelihood.code or likelihood.model.networks or stream.errors.correlation.joint:
        return likelihood
    [*earlier, last], count = inputs.stretches, len(stream.observed)
    before = sum(len(stretch["step"]) for stretch in earlier)
    steps = _round_up(before + len(last["step"]))
    share = math.ceil(steps / _SHARES)
    readings = share * math.ceil(count / share) if count > share / 2 else _round_up(count)

    stream = _lengthened(stream, readings)
    counted = np.where(np.arange(readings) < count, stream.spacing.counted, 0.0)
    return replace(
        likelihood,
        inputs=replace(inputs, stretches=[*earlier, _lengthened(last, steps - before)]),
        streams=(replace(stream, spacing=replace(stream.spacing, counted=counted)),),
    )


def can_be_thinned(likelihood: Likelihood) -> bool:
    """Whether it weighs one series of spot readings as far fewer, and can take long steps."""
    [stream, *others] = likelihood.streams
    stable = not isinstance(likelihood.model, OdeModel)
    return (
        stable
        and not others
        and stream.errors.weighted
        and isinstance(stream.observer, Interpolation)
    )


def thinned(likelihood: Likelihood, cells: int) -> Likelihood:
    """A rough copy of a likelihood, in which each of so many `cells` of time is one solver step.

    One reading stands for all in its cell, and the drivers at that reading hold throughout the
    cell. It is picked at another place in each, so that no time of day is favoured.
    """
    inputs, [stream] = likelihood.inputs, likelihood.streams
    ends = np.cumsum([len(stretch["step"]) for stretch in inputs.stretches])
    width = ends[-1] / cells
    parts = [_edges(*span, width) for span in zip([0, *ends[:-1]], ends, strict=True)]
    edges = np.concatenate([*(part[:-1] for part in parts), parts[-1][-1:]])

    positions = stream.observer.before + stream.observer.weight
    firsts = np.searchsorted(positions + 0.5, edges)
    counts, places = np.diff(firsts), _GOLDEN * np.arange(len(edges) - 1) % 1
    picks = np.minimum(firsts[:-1] + (places * counts).astype(int), len(positions) - 1)
    times = np.where(counts > 0, positions[picks], edges[:-1] + places * np.diff(edges) - 0.5)

    starts = np.cumsum([len(part) - 1 for part in parts])[:-1]
    stretches = [
        _sampled(stretch, at - part[0], width)
        for stretch, at, part in zip(inputs.stretches, np.split(times, starts), parts, strict=True)
    ]
    if year := inputs.first_year:
        year = _sampled(year, np.linspace(0, len(year["step"]) - 1, len(times)), width)
    spacing = stream.spacing
    rough = DenseStream(
        stream.observed[picks],
        EachStep(),
        Spacing(spacing.hours[picks], spacing.wet[picks], 1.0 * counts, None, spacing.compiled),
        stream.estimates,
        stream.errors,
    )
    coarse = Inputs(stretches, year, inputs.step * width)
    return replace(likelihood, inputs=coarse, streams=(rough,))


def _round_up(length: int) -> int:
    return math.ceil(2 ** (math.ceil(_PER_DOUBLING * math.log2(length)) / _PER_DOUBLING))


def _lengthened(tree: Any, length: int) -> Any:
    def pad(values: np.ndarray) -> np.ndarray:
        return np.pad(values, (0, length - len(values)), "edge") if np.ndim(values) else values

    return jax.tree.map(pad, tree)


def _edges(start: int, end: int, width: float) -> Float[np.ndarray, " edge"]:
    return np.linspace(start, end, max(round((end - start) / width), 2) + 1)


def _sampled(drivers: Readings, times: Float[np.ndarray, " cell"], width: float) -> Readings:
    steps = np.arange(len(drivers["step"]))
    sampled = {name: np.interp(times, steps, values) for name, values in drivers.items()}
    return sampled | {"step": width * sampled["step"]}
