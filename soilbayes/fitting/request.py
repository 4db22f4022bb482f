"""All that decides a fit's draws, as plain values that can be stored and compared."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from soilbayes.bayes.priors import Priors, of_record
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors import ErrorModel
from soilbayes.exceptions import InputError
from soilbayes.fitting.config import Options
from soilbayes.models import Model
from soilbayes.models.parameter import Parameter, describe_prior
from soilbayes.runtime.devices import CPU

Request: TypeAlias = dict[str, Any]

_DECISIVE = ("sampler", "holdout", "seed", "chains", "from_prior", "substeps", "device")
_PROBES = 16
#: Changes that others bring about, and that need no mention beside them.
_CONSEQUENCES = (
    ({"data", "priors", "fixed values", "order of the parameters"}, {"rate laws"}),
    ({"priors"}, {"order of the parameters"}),
    ({"soil model", "error model"}, {"priors", "fixed values", "rate laws"}),
)


class Job(NamedTuple):
    """A fit that is yet to run. A record that is fitted alone has the label ""."""

    sites: Mapping[str, Site]
    soil: Model
    errors: ErrorModel
    priors: Priors
    notes: Sequence[Finding]
    options: Options

    def request(self) -> Request:
        """What may not change. The budgets, and the cores, may."""
        found = {
            "data": " ".join(site.digest() for site in self.sites.values()),
            "soil model": self.soil.name,
            "rate laws": self.soil.recipe or self._signature(),
            "error model": self.errors.name,
            "priors": {p.name: _exactly(p) for p in self.priors.free},
            "order of the parameters": self.priors.names,
            "fixed values": self.priors.fixed,
            **{name: np.asarray(getattr(self.options, name)).item() for name in _DECISIVE},
        }
        return dict(json.loads(json.dumps(found, default=dict)))

    def rng(self) -> np.random.Generator:
        """Its own stream, which no other cell of a site's study shares."""
        names = f"{self.soil.name} {self.errors.name}".encode()
        return np.random.default_rng([self.options.seed, *names])

    def _signature(self) -> list[str]:
        """Code cannot be compared, so a user's model is known by what its priors simulate."""
        (label, site), found = next(iter(self.sites.items())), []
        for point in self.priors.sample(np.random.default_rng(0), 1000)[:_PROBES]:
            values: Any = of_record({**self.priors.fixed, **self.priors.values(point)}, label)
            with CPU.active(), suppress(InputError):
                run = self.soil.simulate(site, {name: values[name] for name in self.soil.defaults})
                found.append(np.nan_to_num(run.efflux, nan=-1, posinf=-1, neginf=-1).mean())
        return [f"{mean:.6g}" for mean in found] + [*map(repr, self.soil.networks)]


def fingerprint(request: Request) -> str:
    """A checksum of it."""
    return hashlib.sha256(json.dumps(request).encode()).hexdigest()[:16]


def differences(earlier: Request, now: Request, keys: Iterable[str] | None = None) -> str:
    """What has changed, by name; empty if nothing has."""
    changed = [key for key in keys or now if now[key] != earlier.get(key)]
    for causes, effects in _CONSEQUENCES:
        if causes & {*changed}:
            changed = [key for key in changed if key not in effects]

    def described(key: str) -> str:
        old, new = earlier.get(key), now[key]
        if key in ("data", "rate laws", "order of the parameters"):
            return key
        if isinstance(old, dict):
            return f"{key} ({', '.join(k for k in old | new if old.get(k) != new.get(k))})"
        return f"{key} (then {'default' if old is None else old})"

    return ", ".join(map(described, changed))


def _exactly(parameter: Parameter) -> str:
    # numpyro orders a distribution's leaves differently in each process.
    numbers = [*np.unique(np.hstack(jax.tree.leaves(parameter.prior))), *parameter.bounds]
    return f"{describe_prior(parameter.prior)}: {' '.join(f'{n:.10g}' for n in numbers)}"
