"""A fit that is yet to run, and all that decides its draws as values that can be compared."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
import pandas as pd

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.problem import Problem
from soilbayes.data.holdout import calibration_ends
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors.distribution import error_signature
from soilbayes.exceptions import InputError
from soilbayes.fitting.config import Config
from soilbayes.models.parameter import Parameter, describe_prior
from soilbayes.optimise.bfgs import Points
from soilbayes.runtime.devices import CPU

Request: TypeAlias = dict[str, Any]

_PROBES = 16
#: Changes that others bring about, and that need no mention beside them.
_CONSEQUENCES = (
    ({"data", "priors", "fixed values", "order of the parameters"}, {"rate laws"}),
    ({"priors"}, {"order of the parameters"}),
    ({"soil model", "error model"}, {"priors", "fixed values", "rate laws"}),
)


class Job(NamedTuple):
    """A fit that is yet to run.

    Attributes:
        problem: The problem of the whole records.
        notes: What was adapted to them.
        config: How to fit.
        start: Draws of an earlier fit to begin from, for each stage in turn.
    """

    problem: Problem
    notes: Sequence[Finding]
    config: Config
    start: Sequence[Points] = ()

    @property
    def calibration(self) -> Problem:
        """The problem without the period that is to be forecast."""
        return self.problem.until(self.splits(self.config.scored_share))

    def splits(self, share: float) -> dict[str, pd.Timestamp]:
        """For each record, the time that leaves this `share` of its period after it."""
        return calibration_ends(self.problem.sites, share)

    def with_options(self, **options: Any) -> "Job":
        """The same job with some options changed."""
        return self._replace(config=replace(self.config, **options))

    def request(self) -> Request:
        """What may not change while a fit is resumed. The budgets, and the cores, may."""
        problem, priors = self.problem, self.problem.priors
        found = {
            "data": " ".join(site.digest() for site in problem.series.values()),
            "soil model": problem.model.name,
            "rate laws": problem.model.recipe or self._signature(),
            "error model": problem.errors.name
            + (
                ""
                if problem.errors.in_catalogue
                else f" {error_signature(problem.errors)['density']:.8g}"
            ),
            "priors": dict(zip(priors.names, map(_exactly, priors.free), strict=True)),
            "order of the parameters": priors.names,
            "fixed values": {**priors.fixed, **priors.fixed_by_record},
            **self.config.stored(only_decisive=True),
        }
        if self.start:
            found["start"] = " ".join(f"{points.sum():.8g}" for points in self.start)
        return dict(json.loads(json.dumps(found, default=dict)))

    def rng(self) -> np.random.Generator:
        """The job's own random numbers, which no other cell of a site's study shares."""
        names = f"{self.problem.model.name} {self.problem.errors.name}".encode()
        return np.random.default_rng([self.config.seed, *names])

    def _signature(self) -> list[str]:
        """Code cannot be compared, so a user's model is known by what its priors simulate."""
        soil, priors, found = self.problem.model, self.problem.priors, []
        label, site = next(iter(self.problem.sites.items()))
        for point in priors.sample(np.random.default_rng(0), 1000)[:_PROBES]:
            values = priors.select(priors.values(point), label, EFFLUX)
            with CPU.active(), suppress(InputError):
                run = soil.simulate(site, {name: values[name] for name in soil.defaults})
                found.append(np.nan_to_num(run.efflux, nan=-1, posinf=-1, neginf=-1).mean())
        return [f"{mean:.6g}" for mean in found] + [*map(repr, soil.networks)]


def fingerprint(request: Request) -> str:
    """Compute a checksum of a request."""
    return hashlib.sha256(json.dumps(request).encode()).hexdigest()[:16]


def differences(earlier: Request, now: Request, keys: Iterable[str] | None = None) -> str:
    """What has changed, by name; empty if nothing has."""
    changed = [key for key in keys or now | {"start": None} if now.get(key) != earlier.get(key)]
    for causes, effects in _CONSEQUENCES:
        if causes & {*changed}:
            changed = [key for key in changed if key not in effects]

    def described(key: str) -> str:
        old, new = earlier.get(key), now.get(key)
        if key in ("data", "rate laws", "order of the parameters", "start"):
            return key
        if isinstance(old, dict) and isinstance(new, dict):
            return f"{key} ({', '.join(k for k in old | new if old.get(k) != new.get(k))})"
        return f"{key} (then {'default' if old is None else old})"

    return ", ".join(map(described, changed))


def _exactly(parameter: Parameter) -> str:
    # numpyro orders a distribution's leaves differently in each process.
    numbers = [*np.unique(np.hstack(jax.tree.leaves(parameter.prior))), *parameter.bounds]
    return f"{describe_prior(parameter.prior)}: {' '.join(f'{n:.10g}' for n in numbers)}"
