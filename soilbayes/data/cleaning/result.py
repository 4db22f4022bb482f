"""What cleaning hands on to the grid."""

from typing import NamedTuple

import pandas as pd

from soilbayes.data.cleaning.daily import HARMONICS
from soilbayes.data.cleaning.groups import Group
from soilbayes.data.cleaning.joining import logged_rows
from soilbayes.data.cleaning.record import Cleaned
from soilbayes.data.columns import DRIVERS
from soilbayes.data.period import Period
from soilbayes.data.spacing import HOUR


class CleanRecord(NamedTuple):
    """A record that is ready for the grid. `Site` describes the fields of the same names.

    Attributes:
        label: What to call the collars, if there was a choice.
        logged: The record's rows, and those around them for as long as the logger ran.
    """

    record: pd.DataFrame
    label: str
    component: str
    logged: pd.DataFrame
    readings: pd.DataFrame
    flagged: pd.DataFrame
    disputed: pd.DataFrame | None
    dated_visits: bool
    hours_read: pd.DataFrame | None
    replicates: pd.DataFrame | None
    treatment: str | None


def clean_record(
    group: Group,
    screened: Cleaned,
    kept: pd.Series,
    wanted: Period,
    readings: pd.DataFrame,
    dated_visits: bool,
) -> CleanRecord:
    """Cut a group's `screened` record to its `kept` rows. `readings` are those of every collar."""
    record, flagged, disputed, replicates = screened
    logged = record[logged_rows(record, kept, wanted)]
    first, last = logged["time"].iloc[[0, -1]]
    round_length = 0 * HOUR if replicates is None else 2 * replicates["delay"].abs().max() * HOUR
    flagged = flagged[flagged["time"].between(first - round_length, last + round_length)]
    hours_read = record[kept].filter(["time", *HARMONICS]).dropna().reset_index(drop=True)
    return CleanRecord(
        record=_tidy(record[kept].drop(columns=HARMONICS, errors="ignore")),
        label=group.choice.label,
        component=group.choice.component,
        logged=logged,
        readings=group.readings_among(readings),
        flagged=flagged.reset_index(drop=True),
        disputed=disputed,
        dated_visits=dated_visits,
        hours_read=hours_read if HARMONICS[0] in hours_read else None,
        replicates=replicates,
        treatment=group.treatment,
    )


def _tidy(record: pd.DataFrame) -> pd.DataFrame:
    """Return the record with the standard columns first, and without empty ones."""
    first = [name for name in ("time", "efflux", *DRIVERS) if name in record]
    extras = [name for name in record if name not in first and record[name].notna().any()]
    record = record[first + extras].reset_index(drop=True)
    record.attrs = {}
    return record
