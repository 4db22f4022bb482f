"""The joint density of parameters and observations, as a pytree whose leaves are the data."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.priors import Priors
from soilbayes.bayes.streams import DenseStream, Values
from soilbayes.distributions.masking import finite_log_density, unless

#: Something that is worked out from a stream of readings and their distribution.
Detail: TypeAlias = Callable[[DenseStream, Any], Array]


class Observation(NamedTuple):
    """One stream of one record, with its distribution at some values of the parameters."""

    record: str
    stream: Any
    distribution: Any


class JointDensity(eqx.Module):
    """Priors times the likelihood of each record. Calling it gives the samplers' potential."""

    likelihoods: tuple[Likelihood, ...]
    records: tuple[str, ...] = eqx.field(static=True)
    priors: Priors

    def observations(self, values: Values) -> Iterator[Observation]:
        """Solve each record once, and give the distribution of each of its streams."""
        for record, likelihood in zip(self.records, self.likelihoods, strict=True):
            for stream, distribution in _observe(likelihood, self._selected(values, record)):
                yield Observation(record, stream, distribution)

    def log_prob(self, values: Values) -> Float[Array, ""]:
        """The log prior plus each stream's weighted log likelihood; -inf if a solve fails."""
        return finite_log_density(self.priors.log_prob(values) + self._likelihood(values, None)[0])

    def __call__(self, point: Float[Array, " free"]) -> Float[Array, ""]:
        """Minus the log density of the unconstrained coordinates; NaN if a solve fails."""
        return self.evaluate(point)[0]

    def evaluate(
        self, point: Float[Array, " free"], detail: Detail | None = None
    ) -> tuple[Float[Array, ""], list[Array]]:
        """The potential at a point, as a call gives it, and any `detail` of each dense stream."""
        values, log_prior = self.priors.at(point)
        log_likelihood, solved, details = self._likelihood(values, detail)
        return unless(~solved, -finite_log_density(log_prior + log_likelihood), jnp.nan), details

    def _selected(self, values: Values, record: str) -> dict[str, Values]:
        streams = self.likelihoods[self.records.index(record)].streams
        names = [EFFLUX, *(stream.name for stream in streams)]
        return {name: self.priors.select(values, record, name) for name in names}

    def _likelihood(
        self, values: Values, detail: Detail | None
    ) -> tuple[Array, Array, list[Array]]:
        """Sum over the records. Those of one shape share a ``vmap``, and so are compiled once."""
        pairs = zip(self.likelihoods, self.records, strict=True)
        given = [(likelihood, self._selected(values, record)) for likelihood, record in pairs]
        groups: defaultdict[Any, list[int]] = defaultdict(list)
        for number, (leaves, structure) in enumerate(map(jax.tree.flatten, given)):
            groups[structure, *map(np.shape, leaves)].append(number)

        total, solved, details = 0.0, True, dict[int, list[Array]]()
        for group in groups.values():
            found = _side_by_side(partial(_of_record, detail), [given[number] for number in group])
            total, solved = total + found[0].sum(), solved & found[1].all()
            details |= {n: [each[row] for each in found[2]] for row, n in enumerate(group)}
        in_order = [each for number in sorted(details) for each in details[number]]
        return jnp.asarray(total), jnp.asarray(solved), in_order


def _observe(likelihood: Likelihood, selected: dict[str, Values]) -> list[tuple[Any, Any]]:
    simulate = likelihood.simulator(selected[EFFLUX])
    return [(s, s.distribution(simulate, selected[s.name])) for s in likelihood.streams]


def _of_record(detail: Detail | None, given: tuple[Likelihood, dict[str, Values]]) -> Any:
    """The weighted log likelihood, whether the model could be solved, and the details."""
    observed = _observe(*given)
    dense = [(stream, each) for stream, each in observed if isinstance(stream, DenseStream)]
    return (
        sum(stream.weight * each.log_prob(stream.observed) for stream, each in observed),
        jnp.array([jnp.isfinite(each.simulated).all() for _, each in dense]).all(),
        [detail(*pair) for pair in dense] if detail else [],
    )


def _side_by_side(function: Callable[[Any], Any], trees: list[Any]) -> Any:
    """The function's results for like pytrees, stacked. A leaf that all share is not batched."""
    if len(trees) == 1:
        return jax.tree.map(lambda result: result[None], function(trees[0]))
    columns = [*zip(*map(jax.tree.leaves, trees), strict=True)]
    shared = [all(leaf is column[0] for leaf in column) for column in columns]
    leaves = [c[0] if same else jnp.stack(c) for c, same in zip(columns, shared, strict=True)]
    rebuilt = partial(jax.tree.unflatten, jax.tree.structure(trees[0]))
    axes = [None if same else 0 for same in shared]
    return jax.vmap(lambda each: function(rebuilt(each)), [axes], axis_size=len(trees))(leaves)
