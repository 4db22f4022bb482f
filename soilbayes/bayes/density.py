"""The joint density of parameters and observations, as a pytree whose leaves are the data."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.priors import Priors
from soilbayes.bayes.shared_misfit import SHARE, SharedMisfit
from soilbayes.bayes.streams import DenseStream, Values
from soilbayes.distributions.logarithm import log
from soilbayes.distributions.masking import finite_log_density, unless

#: Something that is worked out from a stream of readings and their distribution.
Detail: TypeAlias = Callable[[DenseStream, Any], Array]


class Observation(NamedTuple):
    """One stream of one record, with its distribution at some values of the parameters."""

    record: str
    stream: Any
    distribution: Any


class _Evaluation(NamedTuple):
    """The weighted log likelihood, and whether the model could be solved.

    Attributes:
        details: The `Detail` of each dense stream.
        shared: For one treatment, its errors and their log scales; for all, their joint terms.
    """

    log_likelihood: Array
    solved: Array
    details: list[Array]
    shared: Any


class JointDensity(eqx.Module):
    """Priors times the likelihood of each record. Calling it gives the samplers' potential.

    If the records are an experiment's treatments, their efflux has one `shared` likelihood.
    """

    likelihoods: tuple[Likelihood, ...]
    records: tuple[str, ...] = eqx.field(static=True)
    priors: Priors
    shared: SharedMisfit | None = None

    def observations(self, values: Values) -> Iterator[Observation]:
        """Solve each record once, and give the distribution of each of its streams."""
        for record, likelihood in zip(self.records, self.likelihoods, strict=True):
            for stream, distribution in _observe(likelihood, self._selected(values, record)):
                yield Observation(record, stream, distribution)

    def log_prob(self, values: Values) -> Float[Array, ""]:
        """The log prior plus the `log_likelihood`; -inf if a solve fails."""
        return finite_log_density(self.priors.log_prob(values) + self.log_likelihood(values))

    def log_likelihood(self, values: Values) -> Float[Array, ""]:
        """The sum of each stream's weighted log likelihood."""
        return self._likelihood(values, None).log_likelihood

    def __call__(self, point: Float[Array, " free"]) -> Float[Array, ""]:
        """Minus the log density of the unconstrained coordinates; NaN if a solve fails."""
        return self._at(point, None)[0]

    def evaluate(
        self, point: Float[Array, " free"], detail: Detail
    ) -> tuple[Float[Array, ""], list[Array]]:
        """The potential at a point, as a call gives it, and a `detail` of each dense stream."""
        potential, found = self._at(point, detail)
        return potential, found.details

    def termwise(self, point: Float[Array, " free"]) -> tuple[Array, Float[Array, " term"]]:
        """The potential, and the weighted terms of the efflux's log likelihood."""
        potential, found = self._at(point, None if self.shared else _weighted_terms)
        return potential, jnp.hstack(
            found.details
        ) if found.shared is None else found.shared.ravel()

    def counts(self) -> list[Any]:
        """How many readings each of the `termwise` terms stands for, as the leaves that say so."""
        if self.shared:
            return [self.shared.counted]
        return [likelihood.streams[0].spacing.counted for likelihood in self.likelihoods]

    def _at(self, point: Array, detail: Detail | None) -> tuple[Array, _Evaluation]:
        values, log_prior = self.priors.at(point)
        found = self._likelihood(values, detail)
        potential = -finite_log_density(log_prior + found.log_likelihood)
        return unless(~found.solved, potential, jnp.nan), found

    def _selected(self, values: Values, record: str) -> dict[str, Values]:
        streams = self.likelihoods[self.records.index(record)].streams
        names = [EFFLUX, *(stream.name for stream in streams)]
        return {name: self.priors.select(values, record, name) for name in names}

    def _likelihood(self, values: Values, detail: Detail | None) -> _Evaluation:
        """Sum over the records. Those of one shape share a ``vmap``, and so are compiled once."""
        pairs = zip(self.likelihoods, self.records, strict=True)
        given = [(likelihood, self._selected(values, record)) for likelihood, record in pairs]
        groups: defaultdict[Any, list[int]] = defaultdict(list)
        for number, (leaves, structure) in enumerate(map(jax.tree.flatten, given)):
            groups[structure, *map(np.shape, leaves)].append(number)

        of_record = partial(_of_record, detail, self.shared is not None)
        total, solved, parts = jnp.zeros(()), jnp.array(True), dict[int, _Evaluation]()
        for group in groups.values():
            found = _side_by_side(of_record, [given[number] for number in group])
            total, solved = total + found.log_likelihood.sum(), solved & found.solved.all()
            parts |= {n: jax.tree.map(itemgetter(row), found) for row, n in enumerate(group)}
        records = [parts[number] for number in sorted(parts)]
        details = [each for record in records for each in record.details]
        if self.shared is None:
            return _Evaluation(total, solved, details, None)
        common = given[0][1][EFFLUX]
        family, _ = self.likelihoods[0].streams[0].errors.family.standardised(common)
        errors, log_scales = zip(*(record.shared for record in records), strict=True)
        terms = self.shared.terms(errors, log_scales, family, common[SHARE])
        return _Evaluation(total + terms.sum(), solved, details, terms)


def _observe(likelihood: Likelihood, selected: dict[str, Values]) -> list[tuple[Any, Any]]:
    simulate = likelihood.simulator(selected[EFFLUX])
    return [(s, s.distribution(simulate, selected[s.name])) for s in likelihood.streams]


def _of_record(
    detail: Detail | None, shares: bool, given: tuple[Likelihood, dict[str, Values]]
) -> _Evaluation:
    """Evaluate one record. If it `shares` its misfit, its efflux gives only its errors."""
    observed = _observe(*given)
    dense = [(stream, each) for stream, each in observed if isinstance(stream, DenseStream)]
    alone = observed[1:] if shares else observed
    return _Evaluation(
        sum((s.weight * each.log_prob(s.observed) for s, each in alone), jnp.zeros(())),
        jnp.array([jnp.isfinite(each.simulated).all() for _, each in dense]).all(),
        [detail(*pair) for pair in dense] if detail else [],
        _errors_and_log_scales(*dense[0]) if shares else None,
    )


def _errors_and_log_scales(stream: DenseStream, readings: Any) -> Float[Array, "2 reading"]:
    observed = jnp.asarray(stream.observed)
    factors = readings.factors(observed)
    log_scales = log(factors.sd) - stream.errors.scale.log_slope(observed, readings.values)
    return jnp.stack([readings.residuals(observed, factors), log_scales])


def _weighted_terms(stream: DenseStream, readings: Any) -> Array:
    return stream.weight * readings.counted_terms(stream.observed)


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
