"""What files of earlier formats left unsaid, or said otherwise."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from soilbayes.bayes.axes import CENTRE, SPREAD

_PULSE = {"temperature": "peaked", "moisture": "sigmoid", "frost": True, "wobble": 0.008}
_LINEAR = {"temperature": "lloyd-taylor", "moisture": "sigmoid"}
_PLAIN_PROBE = {"frost": False, "wobble": 0.0, "rain": False}
#: The defaults of the catalogue when formats 1 and 2 were written. They must never change.
_POOL_MODELS: dict[str, dict[str, Any]] = {
    "pulse": _PULSE,
    "hybrid": _PULSE,
    **{
        name: {"oxygen": "varying", "new_doc": None}
        for name in ("4C", "4C-SM", "5C-NOSM", "5C", "6C")
    },
    "AWB": {"moisture": "none"},
    **{
        name: _LINEAR | {"pools": 2, "start": "steady"}
        for name in ("series", "parallel", "feedback")
    },
    "ICBM": _LINEAR | {"start": "steady"},
    "RothC": {"temperature": "rothc", "moisture": "rothc", "start": "steady"},
    "Century": {"temperature": "century", "moisture": "century", "start": "steady"},
}
_REGRESSIONS = {
    name: {"temperature": name.lower(), "moisture": "power"} for name in ("Lloyd-Taylor", "Q10")
}


def migrated_settings(flat: Mapping[str, Any], version: int, n_records: int) -> dict[str, Any]:
    """Bring a record's settings from the format `version` of their file to the present one."""
    flat = dict(flat)
    if version < 3:
        flat |= {"model_options": _implied_options(flat["recipe"]), "n_records": n_records}
    if version < 6 and flat["recipe"] and flat["recipe"]["name"] == "hybrid":
        # It goes in the recipe too, which is what tells two models' kernels apart.
        for name in ("recipe", "model_options"):
            flat[name] = flat.get(name, {}) | {"process": "pulse"}
    return flat


def _implied_options(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a catalogue model that its `recipe` left at their defaults."""
    if not recipe:
        return {}
    name = recipe["name"]
    usual = (
        {"start": "given"} | _POOL_MODELS[name]
        if name in _POOL_MODELS
        else _REGRESSIONS.get(name, {})
    )
    settled = {*recipe, *("moisture", "oxygen") * bool(recipe.get("no_moisture"))}
    return {key: value for key, value in (_PLAIN_PROBE | usual).items() if key not in settled}


def with_record_axis(flat: xr.Dataset, shares: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Join the draws of a pooled fit, which were kept by labels such as ``q10[north]``.

    Args:
        flat: The shared parameters, centres and spreads, and which parameters differ by record.
            Its draws are used only if they are of the same kind as the shares'.
        shares: Each record's draws.
    """
    joined = xr.concat(shares.values(), "record", data_vars="all", join="outer")
    joined = joined.assign_coords(record=list(shares)).transpose("chain", "draw", "record")
    found = {}
    for name in map(str, joined):
        if not any(f"{name}[{label}]" in flat for label in shares):
            found[name] = joined[name].max("record")  # All that have it agree.
            continue
        if name + SPREAD in flat and flat.sizes["chain"] == joined.sizes["chain"]:
            found |= {name + CENTRE: flat[name], name + SPREAD: flat[name + SPREAD]}
        found[name] = joined[name]
    return xr.Dataset(found)
