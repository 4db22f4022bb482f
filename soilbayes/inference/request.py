"""All that decides a fit's draws, as plain values that can be stored and compared."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from soilbayes.data.site import Site
from soilbayes.errors import ErrorModel
from soilbayes.inference.options import Options
from soilbayes.inference.priors import Priors
from soilbayes.inference.verdict import Finding
from soilbayes.models import Model
from soilbayes.models.parameter import Prior, describe_prior
from soilbayes.runtime.devices import CPU

Request: TypeAlias = dict[str, Any]

_DECISIVE = ("sampler", "holdout", "seed", "chains", "from_prior", "substeps", "device")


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
            "rate laws": self.soil.recipe or _signature(self.soil, next(iter(self.sites.values()))),
            "error model": self.errors.name,
            "priors": {p.name: _exactly(p.prior) for p in self.priors.free},
            "fixed values": self.priors.fixed,
            **{name: np.asarray(getattr(self.options, name)).item() for name in _DECISIVE},
        }
        return dict(json.loads(json.dumps(found, default=dict)))

    def rng(self) -> np.random.Generator:
        """Its own stream, which no other cell of a site's study shares."""
        names = f"{self.soil.name} {self.errors.name}".encode()
        return np.random.default_rng([self.options.seed, *names])


def fingerprint(request: Request) -> str:
    """A checksum of it."""
    return hashlib.sha256(json.dumps(request).encode()).hexdigest()[:16]


def differences(earlier: Request, now: Request, keys: Iterable[str] | None = None) -> str:
    """What has changed, by name; empty if nothing has."""
    changed = [key for key in keys or now if now[key] != earlier.get(key)]
    if {"soil model", "error model"} & {*changed}:  # Of course their parameters differ too.
        changed = [key for key in changed if not isinstance(now[key], dict)]
    if "data" in changed:  # A user's model is known by what it makes of the data.
        changed = [key for key in changed if key != "rate laws"]

    def described(key: str) -> str:
        old, new = earlier.get(key), now[key]
        if key in ("data", "rate laws"):
            return key
        if isinstance(old, dict):
            return f"{key} ({', '.join(k for k in old | new if old.get(k) != new.get(k))})"
        return f"{key} (then {'default' if old is None else old})"

    return ", ".join(map(described, changed))


@lru_cache(maxsize=1)  # A study asks for each of its error models in turn.
def _signature(soil: Model, site: Site) -> dict[str, str]:
    """Code cannot be compared, so a user's model is known by what it simulates."""
    inside = {p.name: np.clip(p.default or 0.01, *p.bounds) for p in soil.parameters}
    values = {name: 0.99 * value for name, value in inside.items()} | {"porosity": 1.0}
    with CPU.active():
        own = {name: values[name] for name in soil.defaults}
        efflux = np.asarray(jax.jit(lambda v: soil.simulate(site, v).efflux)(own))
    finite = np.where(np.isfinite(efflux), efflux, -1.0)
    return {"mean": f"{finite.mean():.7g}", "sd": f"{finite.std():.7g}"}


def _exactly(prior: Prior) -> str:
    # numpyro orders a distribution's leaves differently in each process.
    numbers = np.unique(np.hstack(jax.tree.leaves(prior)))
    return f"{describe_prior(prior)}: {' '.join(f'{number:.10g}' for number in numbers)}"
