"""Adapt a pool model to a long-term trial: what the plots' tables replace, and what is added."""

import copyreg
import re
from dataclasses import fields
from functools import lru_cache
from typing import Any

import pandas as pd

from soilbayes.data.stocks.plots import Plots
from soilbayes.exceptions import InputError
from soilbayes.models.base import Model
from soilbayes.models.catalogue import NEED_MOISTURE, all_options, model
from soilbayes.models.declaration import INPUT
from soilbayes.models.parameter import Parameter, within_factor
from soilbayes.models.plot_drivers import monthly_drivers
from soilbayes.models.plot_model import (
    FROM_SERIES,
    FROM_SOIL,
    INERT_FACTOR,
    INPUT_FACTOR,
    MANURE_FACTOR,
    Known,
    PlotModel,
    soil_properties,
    supply_names,
)
from soilbayes.models.pools import PoolModel

_MOST_UNKNOWN_INPUTS = 40


def on_plots(soil: Model, plots: Plots) -> PlotModel:
    """Adapt a model to what a trial tells it."""
    if isinstance(soil, PlotModel):
        soil = soil.base
    if not isinstance(soil, PoolModel) or soil.networks or "roots" in soil.state_names:
        raise _unsuited(soil, "it is no plain model of pools and fluxes")
    if all(flux.source != INPUT for flux in soil.fluxes):
        raise _unsuited(soil, "it has no input")
    names, treatments = supply_names(plots), plots.table["treatment"]
    supplies = {
        name: "factor on the plant input" if name == INPUT_FACTOR else f"plant input of {treatment}"
        for name, treatment in zip(names, treatments, strict=True)
    }
    if len(supplies) > _MOST_UNKNOWN_INPUTS:
        raise InputError(
            f"That makes {len(supplies)} inputs to estimate, over the limit of "
            f"{_MOST_UNKNOWN_INPUTS}; give the inputs, or a column of treatments."
        )
    known = Known(
        tuple(monthly_drivers(plots, 1)[0]),
        tuple(soil_properties(plots)),
        tuple(supplies.items()),
        tuple(
            name
            for name in ("input", "manure")
            if name in plots.drivers and plots.drivers[name].any()
        ),
        (plots.unit, plots.tonnes),
    )
    return _built(_variant(soil, plots), known)


def _variant(soil: PoolModel, plots: Plots) -> Any:
    """A catalogue model with the options that suit plots, unless the user chose others."""
    if not soil.recipe:
        return soil
    options: dict[str, Any] = {"start": "steady"} if soil.start == "given" else {}
    has_water = plots.has_water_balance or "moisture" in plots.drivers
    if all_options(soil).get("moisture", "none") != "none":
        if plots.has_water_balance or not has_water:
            options["moisture"] = "deficit"
    elif not has_water and "no_moisture" in all_options(soil) and soil.name not in NEED_MOISTURE:
        options["no_moisture"] = True
    return model(soil, **{k: v for k, v in options.items() if k not in soil.recipe})


@lru_cache(maxsize=64)  # The same object every time, so that its compiled code is reused.
def _built(base: PoolModel, known: Known) -> PlotModel:
    def is_replaced(parameter: Parameter) -> bool:
        name = parameter.name
        by_soil = name in known.soil and parameter.unit in FROM_SOIL.get(name, ())
        by_series = FROM_SERIES.get(name) in known.drivers or name in ("input", "manure")
        return by_soil or by_series or name in (f"initial_{pool}" for pool in base.inert)

    replaced = {p.name: p.default for p in base.parameters if is_replaced(p)}
    kept = [p for p in base.parameters if p.name not in replaced]
    declared = {f.name: getattr(base, f.name) for f in fields(PoolModel) if f.init}
    declared["parameters"] = (*_added(base, known), *kept)
    declared["name"] = base.name.replace("+moisture=deficit", "").replace("+steady", "")
    declared["presets"] = {}
    built = PlotModel(**declared, base=base, known=known, replaced=replaced)
    object.__setattr__(built, "recipe", base.recipe)
    try:
        built._reads(pd.DataFrame(), pd.DataFrame())
    except InputError as error:
        lacking = re.search(r"(?:no driver '|model reads )(\w+)", str(error))
        raise _unsuited(base, f"it reads {lacking[1]}") if lacking else error from None
    return built


copyreg.pickle(PlotModel, lambda soil: (_built, (soil.base, soil.known)))


def _added(base: PoolModel, known: Known) -> list[Parameter]:
    unit, tonnes = known.unit
    added = [
        # What roots and stubble leave is seldom known better than that.
        Parameter(
            name, 1.0, "-", meaning, prior=within_factor(1.0, 2), estimated="input" in known.added
        )
        if name == INPUT_FACTOR
        else Parameter(
            name, 2 / tonnes, f"{unit} yr-1", meaning, prior=within_factor(2 / tonnes, 6)
        )
        for name, meaning in known.supplies
    ]
    if "manure" in known.added:  # This also takes up any difference in how it decays.
        meaning = "factor on the manure"
        added.append(Parameter(MANURE_FACTOR, 1.0, "-", meaning, prior=within_factor(1.0, 2)))
    if base.inert and "inert" not in known.soil:
        meaning = "factor on the odds that carbon is inert"
        added.append(Parameter(INERT_FACTOR, 1.0, "-", meaning, prior=within_factor(1.0, 3)))
    return added


def _unsuited(soil: Model, reason: str) -> InputError:
    return InputError(
        f"{soil.name} cannot run on long-term plots, since {reason}; choose a model such as RothC, "
        "ICBM, Century, Yasso15 or Millennial."
    )
