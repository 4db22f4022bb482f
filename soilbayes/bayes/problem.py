"""The Bayesian problem: records, a soil model, priors and observation streams."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jaxtyping import Array, Float

from soilbayes.bayes.axes import EFFLUX, scalar_label
from soilbayes.bayes.density import JointDensity
from soilbayes.bayes.kinds import Strategy, strategy_of
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.prediction import Predictor
from soilbayes.bayes.priors import Priors
from soilbayes.bayes.shared_misfit import DIFFERENCE_WEIGHT, SharedMisfit
from soilbayes.bayes.streams import MEASUREMENTS, DenseStream, Stream, Values
from soilbayes.data.holdout import form_an_experiment
from soilbayes.data.site import Site
from soilbayes.distributions.masking import finite_log_density
from soilbayes.errors import ErrorModel
from soilbayes.exceptions import InputError, check_whole_number, unknown
from soilbayes.models import Model


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Records, a soil model, priors and observation streams. `soilbayes.problem` makes one.

    Its posterior is ``prior x product over streams of likelihood^weight``. The weight is 1 but for
    ``-EFF`` errors, where it is the effective number of readings over their count. The
    treatments of an experiment have one likelihood, since they share part of their misfit.

    Attributes:
        sites: The records that it learns from, by name. A single one has the name "".
        model: The soil model.
        errors: The error model.
        priors: The estimated variables and the fixed values.
        streams: Any series of readings beside the efflux.
        substeps: Solver steps to each step of the drivers.
        compiled: Whether the solver may take the compiled path.
        estimates: By record and stream, the weight and the drift that two-step errors found.
    """

    sites: Mapping[str, Site]
    model: Model
    errors: ErrorModel
    priors: Priors
    streams: Sequence[Stream] = ()
    substeps: int = 1
    compiled: bool = True
    estimates: Mapping[tuple[str, str], Mapping[str, float]] = field(default_factory=dict)
    _code: object = field(default_factory=object)

    def numpyro_model(self, observed: bool = True, given: Values | None = None) -> dict[str, Any]:
        """A plain numpyro model, for ``MCMC``, ``SVI``, ``Predictive`` or a larger model.

        It has a site for each estimated parameter, and the observed site ``efflux``: all readings
        in µmol CO2 m-2 s-1, as one event. With several records that is ``efflux[name]``.
        Any stocks and radiocarbon are the site ``measurements``. In an experiment, the factor
        ``sharing`` ties the treatments' errors together.

        Args:
            observed: False draws the readings, in place of conditioning on them.
            given: Values of any parameters that a larger model has drawn. They get no site.

        Returns:
            The value of each estimated parameter.
        """
        values = self._one_draw(given or {})
        for variable in self.priors.variables:
            if variable.name not in values:
                prior, axes = variable.distribution(values), {"event_dims": list(variable.coords)}
                values |= self._one_draw(
                    {variable.name: numpyro.sample(variable.name, prior, infer=axes)}
                )
        observations = list(self.density.observations(values))
        for record, stream, distribution in observations:
            readings = stream.observed if observed else None
            with numpyro.handlers.scale(scale=stream.weight):
                numpyro.sample(_site_name(record, stream.name), distribution, obs=readings)
        if observed and self.density.shared:
            apart = sum(s.weight * each.log_prob(s.observed) for _, s, each in observations)
            numpyro.factor(
                "sharing", finite_log_density(self.density.log_likelihood(values) - apart)
            )
        return values

    def log_density(self, values: Values) -> Float[Array, ""]:
        """The log prior plus the log likelihood, at the estimated parameters' `values` by name.

        It works under ``jit``, ``vmap`` and any derivative. It is minus infinity outside the priors
        and where the model cannot be solved. A value for a fixed parameter takes its place.
        """
        self._check_complete(values)
        return self.density.log_prob(self._one_draw(values))

    def prior_draws(self, draws: int = 500, seed: int = 0) -> dict[str, np.ndarray]:
        """Draw the estimated parameters from their priors."""
        check_whole_number("draws", draws, 1)
        check_whole_number("seed", seed, 0)
        points = self.priors.sample(np.random.default_rng(seed), max(draws, 1000))
        return self.priors.values(points[:draws])

    def prior_predictive(self, draws: int = 500, seed: int = 0) -> dict[str, np.ndarray]:
        """Simulate the readings from the priors; see `posterior_predictive`."""
        return self.posterior_predictive(self.prior_draws(draws, seed), seed)

    def posterior_predictive(self, draws: Values, seed: int = 0) -> dict[str, np.ndarray]:
        """Simulate the readings at each of some draws, with errors that run freely.

        Args:
            draws: Each estimated parameter by name, from any sampler or as ``fit.draws``.
            seed: The random seed.

        Returns:
            For each series, by its numpyro site's name, an array with a last axis of readings. It
            is not finite for a draw at which the model cannot be solved.
        """
        self._check_complete(draws)
        given = {
            name: self._aligned(name, np.asarray(draws[name], float))
            for name in self._shapes
            if name in draws
        }
        first = self.priors.variables[0]
        leading = given[first.name].shape[: given[first.name].ndim - len(first.shape)]
        self._check_shapes(given, leading, "give as many draws of each parameter")
        flat = {name: values.reshape(-1, *self._shapes[name]) for name, values in given.items()}
        return {
            _site_name(*key): self.predictor(flat, *key, seed=seed)
            .replicates()
            .reshape(*leading, -1)
            for key in self.series
        }

    def predictor(self, draws: Values, record: str, stream: str, **running: Any) -> Predictor:
        """Build what runs the variables' `draws` over one stream of one record."""
        likelihood = self.likelihoods[record]
        only = tuple(each for each in likelihood.streams if each.name == stream)
        selected = self.priors.select(draws, record, stream)
        drawn = {name: values for name, values in selected.items() if np.ndim(values)}
        fixed = {name: value for name, value in selected.items() if name not in drawn}
        site = self.series[record, stream]
        likelihood = replace(likelihood, streams=only)
        return self.strategy.predictor(site, likelihood, drawn, fixed, **running)

    def until(self, ends: Mapping[str, pd.Timestamp]) -> "Problem":
        """The same problem with each record cut at its end."""
        return replace(self, sites={k: site.until(ends[k]) for k, site in self.sites.items()})

    @property
    def strategy(self) -> Strategy:
        """That of its kind of record."""
        return strategy_of(*self.sites.values())

    @cached_property
    def series(self) -> dict[tuple[str, str], Site]:
        """By record and stream, a site whose observations are that stream's readings."""
        found = {}
        for label, site in self.sites.items():
            found[label, EFFLUX] = site
            found |= {(label, s.name): s.site_for(label, site) for s in self.streams}
        return found

    @cached_property
    def likelihoods(self) -> dict[str, Likelihood]:
        """The likelihood of each record."""
        return {label: self._likelihood(label) for label in self.sites}

    @cached_property
    def density(self) -> JointDensity:
        """The joint density, in the form that compiled code takes as an argument."""
        likelihoods, shared = tuple(self.likelihoods.values()), None
        if len(self.sites) > 1 and self.is_experiment:
            weight = float(np.mean([each.streams[0].weight for each in likelihoods]))
            found = self.estimates.get((next(iter(self.sites)), EFFLUX), {})
            weights = weight, found.get(DIFFERENCE_WEIGHT, weight)
            shared = SharedMisfit.of(list(self.sites.values()), weights)
        return JointDensity(likelihoods, tuple(self.sites), self.priors, shared)

    @property
    def is_experiment(self) -> bool:
        """Whether the records are the treatments of an experiment."""
        return form_an_experiment(self.sites.values())

    def __repr__(self) -> str:
        lines = [f"{self.model.name} with {self.errors.name} errors"]
        for key, site in self.series.items():
            weight = self.estimates.get(key, {}).get("weight")
            lines.append(
                f"  {_site_name(*key)}: {len(site.observations):,} readings of {site.name}"
                + " (simulated data)" * site.simulated
                + (f", each with a weight of {weight:.3g}" if weight else "")
            )
        for label, site in self.sites.items():
            if site.measurements is not None:
                lines.append(f"  {_site_name(label, MEASUREMENTS)}: {len(site.measurements)}")
        numbers = dict(self.priors.fixed)
        for label, values in self.priors.fixed_by_record.items():
            numbers |= {scalar_label(name, label): value for name, value in values.items()}
        priors = pd.DataFrame.from_dict(self.priors.describe(), orient="index")
        fixed = ", ".join(f"{name} = {value:.4g}" for name, value in numbers.items())
        return "\n".join(
            [*lines, priors[["prior", "unit"]].to_string(), f"Fixed: {fixed or 'none'}"]
        )

    def _likelihood(self, label: str) -> Likelihood:
        def estimates(stream: str) -> Mapping[str, float]:
            return self.estimates.get((label, stream), {})

        method = self.substeps, self.compiled
        likelihood = self.strategy.likelihood(
            self.sites[label], self.model, self.errors, *method, estimates(EFFLUX)
        )
        further = [
            DenseStream.of(
                self.series[label, s.name],
                self.errors,
                estimates(s.name),
                self.compiled,
                s.name,
                s.operator,
            )
            for s in self.streams
        ]
        code = self._code if likelihood.code or further else None
        return replace(likelihood, streams=(*likelihood.streams, *further), code=code)

    def _check_complete(self, values: Values) -> None:
        if missing := [v.name for v in self.priors.variables if v.name not in values]:
            raise InputError(
                f"No value is given for {', '.join(missing)}; give every estimated one."
            )

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter that a caller may give a value."""
        fixed = dict.fromkeys(self.priors.fixed, ())
        return {variable.name: variable.shape for variable in self.priors.variables} | fixed

    def _one_draw(self, values: Values) -> dict[str, Any]:
        """Convert values to arrays. What a fit reports beside its parameters is left out."""
        errors = self.errors
        reported = {*errors.correlation.first_estimates(np.zeros(1))}
        if not reported.union(self._shapes).issuperset(values):
            varied = {parameter.name: np.array([0.1, 0.2]) for parameter in errors.parameters}
            with jax.ensure_compile_time_eval():
                reported.update(errors.correlation.derived(varied))
        for name in values.keys() - reported - self._shapes.keys():
            raise unknown("parameter called", name, self._shapes)
        given = {
            n: self._aligned(n, jnp.asarray(values[n], float)) for n in self._shapes if n in values
        }
        self._check_shapes(
            given, (), "give one draw, such as fit.best_draw, and use jax.vmap for many"
        )
        return given

    def _aligned(self, name: str, values: Any) -> Any:
        """Drop the records that have a pooled parameter fixed, where `values` has all records."""
        has = np.array([name not in self.priors.fixed_by_record.get(k, {}) for k in self.sites])
        is_padded = self._shapes[name] and values.shape[-1:] == has.shape and not has.all()
        return values[..., has] if is_padded else values

    def _check_shapes(self, values: Values, leading: tuple[int, ...], remedy: str) -> None:
        for name, value in values.items():
            if value.shape != (shape := leading + self._shapes[name]):
                raise InputError(f"{name} has the shape {value.shape}, not {shape}; {remedy}.")


def _site_name(record: str, stream: str) -> str:
    """Name the observed site of a stream. A slash would keep ArviZ from saving it."""
    return scalar_label(stream, record)
