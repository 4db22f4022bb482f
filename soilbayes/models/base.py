"""What every soil model offers."""

import abc
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from html import escape
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import Distribution

from soilbayes.data.gridding.seasons import seen_steps
from soilbayes.data.site import Site
from soilbayes.exceptions import InputError, check_distinct, unknown
from soilbayes.models.equations import Equations, Series, parameters_read
from soilbayes.models.forcing import Forcing, Probe, Readings, forcing, probe_readings
from soilbayes.models.neural import Neural
from soilbayes.models.parameter import Parameter, Prior, describe_prior
from soilbayes.solve.ode import DIFFRAX_OPTIONS


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["efflux", "pools", "initial"],
    meta_fields=["path"],
)
@dataclass(frozen=True)
class Run:
    """A simulation on a site's grid.

    Attributes:
        efflux: The mean over each step, in µmol CO2 m-2 s-1.
        pools: Each pool at the end of each step, in the model's unit.
        initial: Each pool at the start.
        path: How it was solved: ``compiled``, ``portable``, ``diffrax`` or ``closed form``.
    """

    efflux: Float[Array, " step"]
    pools: dict[str, Float[Array, " step"]]
    initial: dict[str, Float[Array, ""]]
    path: str


@dataclass(frozen=True, eq=False)
class Method:
    """How to solve a model; the arguments of `Model.simulate` explain the fields."""

    substeps: int = 1
    compiled: bool = True
    solver: diffrax.AbstractSolver | None = None
    options: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.compiled, bool | np.bool_):
            raise InputError(f"compiled is {self.compiled!r}; give True or False.")
        if self.solver is not None:
            check_solver(self.solver)


def check_solver(solver: Any) -> None:
    """Refuse what is no diffrax solver, such as its name or its class."""
    if not isinstance(solver, diffrax.AbstractSolver):
        raise InputError(f"solver is {solver!r}; give a diffrax solver, such as diffrax.Tsit5().")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(abc.ABC):
    """A soil model: efflux as a function of drivers and parameters.

    Attributes:
        name: Its name.
        description: What it is, in a line.
        parameters: Its parameters.
        presets: Named sets of priors and fixed values, which `soilbayes.fit` takes as ``priors``.
        local: The parameters that differ between collars that are fitted together. By default, all.
        probe: How it takes the moisture readings; the options of `soilbayes.model` set this.
        networks: Those whose outputs its rate laws read as drivers. They make it a hybrid.
        recipe: The arguments of `soilbayes.model` that build it, if it is in the catalogue.
    """

    name: str
    description: str = ""
    parameters: Sequence[Parameter]
    presets: Mapping[str, Mapping[str, Prior]] = field(default_factory=dict)
    local: Sequence[str] | None = None
    probe: Probe = field(default_factory=Probe)
    networks: Sequence[Neural] = ()
    recipe: Mapping[str, Any] | None = field(default=None, init=False)  # A changed copy has none.

    def __post_init__(self) -> None:
        names = [parameter.name for parameter in self.parameters]
        check_distinct("parameter", names)
        if not isinstance(self.networks, Sequence) or not all(
            isinstance(n, Neural) for n in self.networks
        ):
            raise InputError("networks must be a list, such as [Neural('wetness', ['moisture'])].")
        check_distinct("output", [name for network in self.networks for name in network.outputs])
        mixing = [p for network in self.networks for p in network.parameters if p.name not in names]
        object.__setattr__(self, "parameters", (*self.parameters, *mixing))

    def with_networks(self, networks: Sequence[Neural]) -> "Model":
        """The same model, with other weights in its networks."""
        changed = copy.copy(self)
        object.__setattr__(changed, "networks", tuple(networks))
        return changed

    @property
    def defaults(self) -> dict[str, float]:
        """The default value of every parameter."""
        return {parameter.name: parameter.default for parameter in self.parameters}

    @property
    def priors(self) -> dict[str, Prior]:
        """What a fit assumes by default: a prior, or a fixed value, for every parameter."""
        unused = self.unused
        return {
            p.name: p.prior if p.estimated and p.name not in unused else p.default
            for p in self.parameters
        }

    @property
    def unused(self) -> list[str]:
        """The parameters that its options have made idle, whatever the site."""
        return []

    @property
    def state_names(self) -> list[str]:
        """The names of its pools or states, in order."""
        return []

    @property
    def choices(self) -> dict[str, str]:
        """All that decides a simulation and that `equations` does not show, as text."""
        return {f"the option {name}": f"{value:g}" for name, value in vars(self.probe).items()}

    @abc.abstractmethod
    def equations(
        self, hours: Series, states: Sequence[Series], drivers: Forcing, values: Mapping[str, Array]
    ) -> Equations[Array]:
        """Evaluate the model's functions at each of a series of points, without solving it.

        Args:
            hours: The time since the start.
            states: Each pool or state, in the order of `state_names`.
            drivers: All that `forcing` gives.
            values: Every parameter.
        """

    def reads(self, site: Site) -> Equations[frozenset[str]]:
        """Find the parameters on which each of its equations depends, given a site's drivers."""
        return self._reads(site.drivers, site.first_year)

    def idle(self, site: Site) -> set[str]:
        """Find the parameters that have no effect on a simulation of this site."""
        return self.defaults.keys() - self._effective(self.reads(site))

    def _reads(self, drivers: pd.DataFrame, baseline: pd.DataFrame) -> Equations[frozenset[str]]:
        def evaluate(values: Mapping[str, Array]) -> Equations[Array]:
            ones = np.ones(len(drivers))
            states = [ones] * len(self.state_names)
            readings = probe_readings(drivers, baseline, self.probe)
            return self.equations(ones, states, self._forcing(readings, values), values)

        return parameters_read(evaluate, list(self.defaults))

    def _effective(self, reads: Equations[frozenset[str]]) -> set[str]:
        """Select the parameters that a simulation depends on."""
        # An untrained network does not read the parameters that will mix its members.
        mixing = {p.name for network in self.networks for p in network.parameters}
        return mixing.union(*jax.tree.leaves(reads))

    def simulate(
        self,
        site: Site,
        parameters: Mapping[str, ArrayLike] | None = None,
        *,
        initial: Mapping[str, ArrayLike] | None = None,
        substeps: int = 1,
        compiled: bool = True,
        solver: diffrax.AbstractSolver | None = None,
        **options: Any,
    ) -> Run:
        """Run the model over a site's drivers. Works under ``jax.jit``, ``grad`` and ``vmap``.

        Args:
            site: Supplies the drivers, each of which holds for one step of its grid.
            parameters: Values by name; the others keep their defaults.
            initial: Starting pools by name, in place of the model's own.
            substeps: Solver steps to each step of the grid. The error falls as its square.
            compiled: False takes the portable JAX path, which forward-mode derivatives need.
            solver: Any diffrax solver, in place of MPRK22.
            options: For ``diffrax.diffeqsolve``, such as ``stepsize_controller`` or ``adjoint``.
        """
        if not isinstance(substeps, int | np.integer) or substeps < 1:
            raise InputError(f"substeps is {substeps!r}; give a whole number from 1 up.")
        for name in options:
            if name in self.defaults:
                raise InputError(
                    f"{name} is a parameter; give it as simulate(site, {{{name!r}: ...}})."
                )
            if name not in DIFFRAX_OPTIONS:
                keywords = ["parameters", "initial", "substeps", "compiled", "solver"]
                raise unknown("option of simulate called", name, [*keywords, *DIFFRAX_OPTIONS])
        return self.run(
            site,
            self.readings(site),
            self._values(site, parameters),
            {name: jnp.asarray(value, float) for name, value in _by_name(initial).items()},
            Method(int(substeps), compiled, solver, options),
        )

    def readings(self, site: Site) -> list[Readings]:
        """The drivers as it takes them from the probes, for each of the site's stretches."""
        return [probe_readings(s.drivers, site.first_year, self.probe) for s in site.stretches()]

    def run(
        self,
        site: Site,
        readings: Sequence[Readings],
        values: Mapping[str, Array],
        initial: Mapping[str, Array],
        method: Method,
    ) -> Run:
        """`simulate` without its checks, on `readings` that may be traced.

        After a season that was never seen the pools start afresh, as at the record's beginning, so
        that no weather which was made up for it reaches the next readings.
        """
        first, *later = (
            self._solve(stretch, self._forcing(own, values), values, {} if n else initial, method)
            for n, (stretch, own) in enumerate(zip(site.stretches(), readings, strict=True))
        )
        if not later:
            return first
        series = [(run.efflux, run.pools) for run in (first, *later)]
        efflux, pools = jax.tree.map(lambda *parts: jnp.concatenate(parts), *series)
        return Run(efflux, pools, first.initial, first.path)

    def forcing(self, site: Site, values: Mapping[str, Any], first_year: bool = False) -> Forcing:
        """All that its rate laws may read: at each step, or at those seen in the `first_year`."""
        if first_year:
            site = replace(site, drivers=site.first_year, baseline=site.first_year)
        kept = seen_steps(site.drivers) | (not first_year)
        readings = jax.tree.map(lambda *parts: np.concatenate(parts)[kept], *self.readings(site))
        return self._forcing(readings, values)

    def _forcing(self, readings: Readings, values: Mapping[str, Any]) -> Forcing:
        drivers = forcing(readings, values)
        return drivers | {
            k: v for one in self.networks for k, v in one.factors(drivers, values).items()
        }

    def _values(self, site: Site, parameters: Mapping[str, ArrayLike] | None) -> dict[str, Array]:
        if not jax.config.read("jax_enable_x64"):
            raise InputError(
                "Slow pools lose their turnover to rounding in float32; "
                "call jax.config.update('jax_enable_x64', True)."
            )
        values = {**self.defaults, **_by_name(parameters)}
        for name in values.keys() - self.defaults.keys():
            raise unknown(f"parameter of {self.name} called", name, self.defaults)
        self.check(site, values)
        return {name: jnp.asarray(value, float) for name, value in values.items()}

    def check(self, site: Site, values: Mapping[str, Any]) -> None:
        """Refuse values that cannot be right. Traced values and priors pass unchecked."""
        known = {
            name: float(value)
            for name, value in values.items()
            if not isinstance(value, jax.core.Tracer | Distribution) and np.ndim(value) == 0
        }
        for parameter in self.parameters:
            parameter.check(known.get(parameter.name, parameter.default))
        wettest = site.drivers["moisture"].max() if site.has_moisture else 0.0
        if wettest > known.get("porosity", np.inf):
            raise InputError(
                f"The moisture reaches {wettest:.3g}, above the porosity of {known['porosity']:g}; "
                "set the parameter porosity to this soil's."
            )

    @abc.abstractmethod
    def _solve(
        self,
        site: Site,
        drivers: Forcing,
        values: Mapping[str, Array],
        initial: Mapping[str, Array],
        method: Method,
    ) -> Run: ...

    def _structure(self) -> list[str]:
        """Lines that say how the model is built."""
        return []

    def table(self) -> pd.DataFrame:
        """Each parameter's default, unit, prior, meaning and source."""
        rows = {
            p.name: (f"{p.default:.4g}", p.unit, describe_prior(prior), p.meaning, p.source)
            for p, prior in zip(self.parameters, self.priors.values(), strict=True)
        }
        columns = ["default", "unit", "prior", "meaning", "source"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def _heading(self) -> str:
        return "\n".join(
            [f"{self.name}: {self.description}", *self._structure(), *map(repr, self.networks)]
        )

    def __repr__(self) -> str:
        return f"{self._heading()}\nParameters:\n{self.table().drop(columns='source').to_string()}"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self._heading())}</pre>{self.table().to_html()}"


def _by_name(values: Any) -> dict[str, Any]:
    """Copy parameters or pools that were given by name, or refuse them."""
    if values is not None and not hasattr(values, "keys"):
        raise InputError(
            f"Parameters and initial pools go by name, not as a {type(values).__name__}; give a "
            "dictionary, such as {'q10': 2}."
        )
    return {} if values is None else dict(values)
