"""What a model predicts of occasional measurements of stocks and radiocarbon."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from soilbayes.data.measurements import RADIOCARBON
from soilbayes.data.notation.units import GRAMS_PER_HOUR, STOCK_UNITS
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.exceptions import InputError, unknown
from soilbayes.models import Model, PoolModel, Run
from soilbayes.models.equilibrium import HOURS_PER_YEAR
from soilbayes.models.observing import Interpolation
from soilbayes.models.radiocarbon import follow_radiocarbon


def predict_measured(
    site: Site, model: Model, run: Run, values: Mapping[str, Any]
) -> Float[Array, " measurement"]:
    """The model's value of each measurement."""
    rows = site.measurements
    assert rows is not None
    if not run.pools:
        raise InputError(f"{model.name} has no pools to measure; leave the measurements out.")
    ends = site.position(rows["time"]) + 0.5  # States lie on the edges of the steps.
    predicted, dated = jnp.zeros(len(rows)), None
    for quantity, where in rows.groupby("quantity").indices.items():
        kind, _, part = str(quantity).partition(" ")
        if kind.lower() != RADIOCARBON:
            pools = pools_in(str(quantity), list(run.pools))
            total = jnp.stack([jnp.append(run.initial[n], run.pools[n]) for n in pools]).sum(0)
            predicted = predicted.at[where].set(Interpolation.at(ends[where], len(total))(total))
            continue
        dated = dated or _radiocarbon(site, model, run, values)
        if (part := part.strip() or "bulk") not in dated:
            raise unknown("radiocarbon of", part, dated)
        predicted = predicted.at[where].set(dated[part][where])
    return predicted * jnp.array([_conversion(model, values, unit) for unit in rows["unit"]])


def _conversion(model: Model, values: Mapping[str, Any], unit: str) -> Any:
    """From the model's unit of carbon to a measurement's."""
    if unit in ("", getattr(model, "unit", "")):
        return 1.0
    if not isinstance(model, PoolModel) or unit == "mg C cm-3":
        raise InputError(f"{model.name} cannot convert from {unit}; give stocks in its own unit.")
    return model.efflux_per_loss(values) * GRAMS_PER_HOUR / STOCK_UNITS[unit]


def pools_in(quantity: str, pools: list[str]) -> list[str]:
    """The pools that ``carbon``, ``soc``, ``doc`` (wet and dry) or ``soc+biomass`` adds up."""
    found = []
    for word in (word.strip().lower() for word in quantity.split("+")):
        named = [p for p in pools if word in ("carbon", p.lower(), p.lower().split("_")[0])]
        named = named or pools * (word == "soc")  # Where no pool has that name, it is all of them.
        if not named:
            raise unknown("measured quantity", word, [*pools, "carbon", RADIOCARBON])
        found += [word] if word in pools else named
    return list(dict.fromkeys(found))


def measured_starts(site: Site, model: Model) -> list[str]:
    """List the parameters that set a measured pool's initial size, which a fit should estimate."""
    if site.measurements is None or not isinstance(model, PoolModel):
        return []
    measured = set()
    for quantity in site.measurements["quantity"].unique():
        kind, _, part = quantity.partition(" ")
        if kind.lower() != RADIOCARBON:
            measured.update(pools_in(quantity, model.state_names))
        else:  # An inert pool dilutes the bulk soil's radiocarbon, and no other.
            unaffected = [] if part.strip() in ("", "bulk") else model.inert
            measured.update(name for name in model.state_names if name not in unaffected)

    reads = model.reads(site)
    of_rates = reads.efflux.union(*reads.rates.values())
    stocks = {p.name for p in model.parameters if p.unit == model.unit}
    found: set[str] = set()
    for pool in (pool for pool in model.pools if pool.name in measured):
        of_start = reads.starts[pool.name]
        # A formula for a start may also read what is no stock, such as the porosity.
        found |= of_start - (of_rates - stocks) if callable(pool.initial) else of_start
    found -= model.idle(site)
    return [name for name in model.defaults if name in found]


def _radiocarbon(site: Site, model: Model, run: Run, values: Mapping[str, Any]) -> dict[str, Array]:
    """Δ14C at each measurement. Before the record, the soil was at its steady state."""
    if not isinstance(model, PoolModel):
        raise InputError(
            f"{model.name} declares no fluxes, so it has no radiocarbon; leave it out."
        )
    if site.atmosphere is None or site.measurements is None:
        raise InputError(
            "Radiocarbon needs the atmosphere's; give it with --atmosphere (atmosphere=)."
        )
    rows, hours = site.measurements, site.step / HOUR
    dated = rows["quantity"].str.lower().str.startswith(RADIOCARBON).to_numpy()
    times = rows["time"].where(dated, rows["time"][dated].iloc[0])
    years = (times.dt.year + (times.dt.day_of_year - 0.5) / 365.25).to_numpy()
    edges, n_steps = site.position(times) + 0.5, len(site.time)
    at_edges = years[0] + (np.arange(n_steps + 1) - edges[0]) * hours / HOURS_PER_YEAR
    nearest = np.interp(edges, np.arange(n_steps + 1), at_edges)
    wanted = np.concatenate([years, np.append(nearest, at_edges[0]).clip(max=years.max())])

    parameters = {name: jnp.asarray(values[name], float) for name in model.defaults}
    steady = model.equilibrium(site, parameters).delta14c(site.atmosphere, wanted)
    start = {name: 1 + steady[name][-1] / 1000 for name in model.state_names}
    air = 1 + np.interp(at_edges[1:], site.atmosphere.index, site.atmosphere) / 1000
    drivers = model.forcing(site, parameters)
    ratios = follow_radiocarbon(model, run, drivers, hours, parameters, start, air)
    # Outside the record, it departs from the steady state as it does at the nearer end.
    read, count = Interpolation.at(edges, n_steps + 1), len(rows)
    return {
        name: 1000 * (read(ratios[name]) - 1) + delta[:count] - delta[count:-1]
        for name, delta in steady.items()
    }
