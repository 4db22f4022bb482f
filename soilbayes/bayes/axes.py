"""Draws along the axes ``group``, ``record`` and ``stream``, and their labels in tables."""

from itertools import product

import xarray as xr

#: The stream that every record has.
EFFLUX = "efflux"
#: A pooled parameter has two more variables, whose names end so.
CENTRE, SPREAD = "_centre", "_spread"
AXES = ("group", "record", "stream")


def scalar_label(name: str, record: str = "", stream: str = EFFLUX, group: str = "") -> str:
    """Label one number of a variable, as in ``q10[north]``. The efflux goes without saying."""
    labels = ", ".join(filter(None, [group, record, stream * (stream != EFFLUX)]))
    return f"{name}[{labels}]" if labels else name


def series_label(record: str, stream: str) -> str:
    """Name one stream of one record in a verdict. The efflux goes without saying."""
    return record if stream == EFFLUX else f"{record} {stream}".strip()


def labelled(draws: xr.Dataset) -> dict[str, tuple[str, xr.DataArray]]:
    """By label, each estimated number's variable and draws. A centre has its parameter's label."""
    found = {}
    for name, variable in draws.items():
        pooled = str(name).removesuffix(CENTRE)
        shown = pooled if pooled + SPREAD in draws else str(name)
        axes = [axis for axis in AXES if axis in variable.dims]
        for labels in product(*(draws[axis].to_numpy().tolist() for axis in axes)):
            place = dict(zip(axes, labels, strict=True))
            if (number := variable.sel(place, drop=True)).notnull().any():
                found[scalar_label(shown, **place)] = str(name), number
    return found


def scalars(draws: xr.Dataset) -> xr.Dataset:
    """Give each estimated number a variable of its own, under its label."""
    return xr.Dataset({label: number for label, (_, number) in labelled(draws).items()})


def of_record(draws: xr.Dataset, record: str, group: str = "") -> xr.Dataset:
    """Select one record's draws, without the centres, the spreads and what it has fixed."""
    place = {k: label for k, label in {"record": record, "group": group}.items() if k in draws.dims}
    if not place:
        return draws
    varying = [name for name in draws if place.keys() & set(draws[name].dims)]
    hierarchy = [f"{name}{ending}" for name in varying for ending in (CENTRE, SPREAD)]
    selected = draws.drop_vars(hierarchy, errors="ignore").sel(place, drop=True)
    return selected[[name for name in selected if selected[name].notnull().any()]]
