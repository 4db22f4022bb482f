"""JSON files of the LI-COR Smart Chamber (8200-01S)."""

import json
import re
from math import nan
from statistics import fmean
from typing import Any

import pandas as pd

from soilbayes.data.formats.instruments.common import choose_fit, matching
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import MICROMOLES, Table
from soilbayes.exceptions import InputError

#: The Stevens probe's readings come before those of the thermocouple.
_PROBES = {"temperature": ("soilp_t", "soil_t"), "moisture": ("soilp_m",)}
_UNITS = {"soilp_t": "°C", "soil_t": "°C", "soilp_m": "m3 m-3", "chamber_t": "°C"}
_NO_SENSOR = 9999
# The chamber writes C's spellings, which are not JSON.
_NOT_A_NUMBER = re.compile(r"(?<=[:,\[])\s*-?(?:nan|inf)(?=\s*[,\]}])")


def read(sheet: Sheet) -> Table | None:
    """A row per repetition, with its collar's label, each gas's flux and the probes' means."""
    if not re.match(r'\s*\{\s*"', sheet.text) or '"datasets"' not in sheet.text:
        return None
    try:
        survey = json.loads(_NOT_A_NUMBER.sub("null", sheet.text), strict=False)
        cells = pd.DataFrame(
            {"Label": label} | _closure(repetition)
            for dataset in survey["datasets"]
            for label, collar in dataset.items()
            for repetition in collar["reps"].values()
            if repetition
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{sheet.name} is not a whole Smart Chamber file; download it again, or export a "
            "summary from SoilFluxPro."
        ) from error
    fits = matching(cells, "co2_dry_F_o", "co2_F_o")
    if not fits:
        raise InputError(
            f"{sheet.name} is a Smart Chamber file without fluxes of CO2; compute them in "
            "SoilFluxPro, and export a summary."
        )
    zones = cells.pop("TimeZone").dropna().unique()
    if len(zones) > 1:
        raise InputError(
            f"The clock of {sheet.name} changes from {zones[0]} to {zones[1]}; export a summary "
            "of each part from SoilFluxPro, and give them one time zone."
        )
    # A Stevens probe that is not in the soil reads no water, and one that is absent no degrees.
    absent = cells["soilp_m"].eq(0)
    cells["soilp_t"] = cells["soilp_t"].mask(absent & cells["soilp_t"].eq(0))
    cells["soilp_m"] = cells["soilp_m"].mask(absent)
    cells = cells.drop(columns=[probe for probe in _UNITS if cells[probe].isna().all()])

    table = Table(sheet.name, cells, dict(_UNITS), {"time": "Date", "collar": "Label"})
    table.zone = zones[0] if len(zones) else None
    choose_fit(sheet, table, fits, MICROMOLES)
    for role, probes in _PROBES.items():
        if found := matching(cells, *probes):
            table.roles[role] = found[0]
    return table


def _closure(repetition: dict[str, Any]) -> dict[str, Any]:
    header, readings = repetition["header"], repetition.get("data") or {}
    closure = {"Date": str(header["Date"]), "TimeZone": str(header.get("TimeZone") or "") or None}
    fluxes = (repetition.get("footer") or {}).get("fluxes") or []
    return (
        closure
        | {f"{flux['name']}_F_o": flux.get("F_o") for flux in fluxes}
        | {probe: _mean(readings.get(probe) or []) for probe in _UNITS}
    )


def _mean(readings: list[float | None]) -> float:
    values = [float(value) for value in readings if value is not None]
    values = [value for value in values if abs(value) < _NO_SENSOR]
    return fmean(values) if values else nan
