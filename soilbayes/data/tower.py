"""A flux tower's daily weather and carbon fluxes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.formats import Source, open_table
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.parsed import Parsed
from soilbayes.data.notation.names import recognise, simplified
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.units import GRAMS_PER_HOUR
from soilbayes.data.spacing import hours_since, typical_interval
from soilbayes.exceptions import InputError, unknown

INPUTS = ("air_temperature", "soil_temperature", "net_radiation", "humidity")
FLUXES = ("GPP", "RECO", "NEE")
#: FLUXNET2015's headings, and then those of AmeriFlux.
_HEADINGS = {
    "air_temperature": ("TA_F", "TA_F_MDS", "TA", "TA_1_1_1"),
    "soil_temperature": ("TS_F_MDS_1", "TS_1_1_1", "TS"),
    "net_radiation": ("NETRAD", "NETRAD_1_1_1"),
    "humidity": ("RH", "RH_1_1_1"),
    "deficit": ("VPD_F", "VPD_F_MDS"),
    "GPP": ("GPP_NT_VUT_REF", "GPP_NT_CUT_REF", "GPP_PI_F"),
    "RECO": ("RECO_NT_VUT_REF", "RECO_NT_CUT_REF", "RECO_PI_F"),
    "NEE": ("NEE_VUT_REF", "NEE_CUT_REF", "NEE_PI_F"),
    "quality": ("NEE_VUT_REF_QC", "NEE_CUT_REF_QC"),
}
_COMPLETE = 0.9  # Of a day's rows, for its mean.
_ALWAYS_DAMP = 85  # Percent. No tower's driest day is so humid.


def read_tower(
    source: Source | Sequence[Source],
    columns: Mapping[str, str] | None = None,
    *,
    quality: float | None = None,
    dayfirst: bool | None = None,
    time_format: str | None = None,
) -> pd.DataFrame:
    """Read a FLUXNET file as a row for each day, with the four inputs and any fluxes it has.

    Fluxes are in g C m-2 d-1. Those of a half-hourly file are converted from µmol m-2 s-1. Without
    a humidity, it is ``100 (1 - deficit / saturation)``, by Tetens's formula.

    Args:
        source: A file or a table, or several in a list.
        columns: The heading for any of `INPUTS`, `FLUXES`, ``deficit`` (hPa) and ``quality``.
        quality: A day's fluxes are dropped if less than this share was measured, or well filled.
            By default half, if the file says.
        dayfirst: Whether 01/02/2021 is in February, where no date settles it.
        time_format: A ``strftime`` format, for times that are not understood.
    """
    named = dict(columns or {})
    for role in named.keys() - _HEADINGS.keys():
        raise unknown("role", role, _HEADINGS)
    if quality is not None and not 0 <= quality <= 1:
        raise InputError(f"quality is {quality!r}; give a share from 0 to 1.")
    sources = source if isinstance(source, list | tuple) else [source]
    options = Options(dayfirst=dayfirst, time_format=time_format, only_drivers=True)
    table = pd.concat([_daily(_by_role(file, named, options)) for file in sources])
    table = table.groupby(level=0).first().asfreq("D")
    for role in named.keys() - set(table):
        raise InputError(f"The tower has no numbers under {named[role]!r}; check that heading.")
    if "humidity" not in table and {"deficit", "air_temperature"} <= set(table):
        air = table["air_temperature"]
        saturation = 6.1078 * np.exp(17.27 * air / (air + 237.3))
        if (table["deficit"] > 1.2 * saturation).mean() > 0.1:
            raise InputError(
                "The vapour deficit exceeds what the air can hold, so it looks like Pa; give it "
                "in hPa, or the humidity."
            )
        table["humidity"] = (100 * (1 - table["deficit"] / saturation)).clip(0, 100)
        if len(table) > 100 and table["humidity"].min() > _ALWAYS_DAMP:
            raise InputError("The vapour deficit looks like kPa; give it in hPa, or the humidity.")
    fluxes = [name for name in FLUXES if name in table]
    for role in [name for name in INPUTS if name not in table] + ["GPP"] * (not fluxes):
        raise InputError(
            f"The tower has no {role}, such as {_HEADINGS[role][0]}; name its column with "
            f"--column {role}=NAME (columns=)."
        )
    if "quality" in table:
        least = 0.5 if quality is None else quality
        table.loc[~(table["quality"] >= least) & (least > 0), fluxes] = np.nan
    elif quality:
        raise InputError(
            "The tower has no column of quality, such as NEE_VUT_REF_QC; name it with --column "
            "quality=NAME (columns=), or leave out --quality (quality=)."
        )
    return table[[*INPUTS, *fluxes]].rename_axis("time")


def _by_role(source: Source, named: Mapping[str, str], options: Options) -> pd.DataFrame:
    """Read one tower file by time, with each column under the name of its role."""
    table = open_table(source, [heading.lower() for heading in named.values()])
    cells = table.cells
    spelt = {simplified(heading): heading for heading in cells}
    found = {}
    for role, usual in _HEADINGS.items():
        candidates = [named[role]] if role in named else [role, *usual]
        known = [spelt.get(simplified(heading)) for heading in candidates]
        columns = (to_numbers(cells[heading]) for heading in known if heading)
        column = next((numbers for numbers in columns if numbers.notna().any()), None)
        if column is not None:
            found[role] = column
    # The reader of chamber records finds the times. It would also check probes that go unused.
    table.cells = cells[[h for h in cells if (kind := recognise(h)) and kind.role not in DRIVERS]]
    times = Parsed(table, options).times["time"]
    return pd.DataFrame(found, times.index).set_axis(pd.DatetimeIndex(times).tz_localize(None))


def _daily(table: pd.DataFrame) -> pd.DataFrame:
    """Average a tower's rows by day, with the fluxes in g C m-2 d-1."""
    table = table.groupby(level=0).first()
    hours = typical_interval(hours_since(table.index[0], table.index))
    if hours > 25:
        raise InputError(
            "The tower's rows are over a day apart; give its daily or half-hourly file."
        )
    if hours > 23:
        return table.resample("D").mean()
    if "quality" in table:  # In these files it is a flag: 0 measured, 1 well filled.
        table["quality"] = 1.0 * (table["quality"] <= 1)
    table[table.columns.intersection(FLUXES)] *= 24 * GRAMS_PER_HOUR
    days = table.resample("D")
    return days.mean().where(days.count() * hours >= 24 * _COMPLETE)
