"""From a table to a site."""

import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from soilbayes.data.grid import DRIVERS, drivers_on_grid
from soilbayes.data.site import Site
from soilbayes.exceptions import InputError, unknown

_ROLES = ("time", "efflux", *DRIVERS)
_POSSIBLE = {"temperature": (-60.0, 80.0), "moisture": (0.0, 1.0)}


def read(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    columns: Mapping[str, str] | None = None,
    port: int | str | None = None,
    start: str | None = None,
    end: str | None = None,
    name: str | None = None,
) -> Site:
    """Read a CSV file, a COSORE table or a DataFrame.

    Args:
        source: A table with the columns time, efflux, temperature and moisture.
        columns: The table's own name for any of those.
        port: The collar, where there are several.
        start: The first day or time to keep.
        end: The last day or time to keep.
        name: What reports call the site.
    """
    if isinstance(source, pd.DataFrame):
        table, name = source, name or "table"
    else:
        path = Path(source)
        path = path / "data.csv.gz" if path.is_dir() else path
        try:
            table, name = pd.read_csv(path), name or path.name
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read ({error}); give a CSV file.") from error
    if "CSR_PORT" in table:
        ports = sorted(table["CSR_PORT"].astype(str).unique())
        if str(port) not in ports:
            raise unknown("port", port, ports)
        table = table[table["CSR_PORT"].astype(str) == str(port)].dropna(axis=1, how="all")
        found = {"time": "CSR_TIMESTAMP_BEGIN", "efflux": "CSR_FLUX_CO2"}
        for role, pattern in zip(DRIVERS, (r"CSR_T\d", r"CSR_SM\d"), strict=True):
            found[role] = next(iter(table.filter(regex=pattern)), role)
        columns = {**found, **(columns or {})}
    own = [(columns or {}).get(role, role) for role in _ROLES]
    for column in set(own) - set(table):
        raise unknown("column", column, table.columns)
    record = table[own].set_axis(_ROLES, axis=1)
    record = record.assign(time=pd.to_datetime(record["time"], format="ISO8601").dt.as_unit("us"))
    record = record.groupby("time").mean().loc[start:end].reset_index()
    for role, (low, high) in _POSSIBLE.items():
        if not record[role].dropna().between(low, high).all():
            raise InputError(f"The {role} leaves the range {low:g} to {high:g}; check its unit.")
    return Site(name, record, drivers_on_grid(record))
