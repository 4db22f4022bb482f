"""When each row was measured, and for how long."""

from collections.abc import Mapping

import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.formats.table import Table
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.roles import missing_column
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.stamps import is_clock_only, read_stamps
from soilbayes.data.notation.units import option
from soilbayes.data.notation.zones import in_zone
from soilbayes.data.spacing import HOUR, typical_interval
from soilbayes.exceptions import InputError


def reading_times(
    table: Table, columns: Mapping[str, list[str]], options: Options, notes: list[str]
) -> pd.DataFrame:
    """The ``time`` at the middle of each row, or NaT, and its ``duration`` in hours if known.

    `columns` holds the headings for each role, best first.
    """
    cells = table.cells
    first = {role: cells[found[0]] for role, found in columns.items() if found}
    leading = ("start", "time", "date", "end", "day_of_year")
    column = next((first[role] for role in leading if role in first), None)
    if column is None:
        raise missing_column(table, "time")
    start = read_stamps(column, first, options.dayfirst, options.time_format)
    if start.isna().all():
        raise InputError(
            f"The column {column.name!r} of {table.name} holds no dates; name the right "
            f"one with {option('time', 'NAME', 'column')}."
        )
    if undated := cells[start.isna()].notna().any(axis=1).sum():
        notes.append(f"Skipped rows without a time, such as repeated headers: {undated:,}.")

    length = None
    averaged = options.averaged or table.averaged
    measured = columns["efflux"] or [h for role in DRIVERS for h in columns[role]]
    if table.averaged_columns.intersection(measured):
        averaged = averaged or "end"
    if "start" in first and "end" in first and ("date" in first or not is_clock_only(first["end"])):
        length = read_stamps(first["end"], first, options.dayfirst, options.time_format) - start
        length = length.where(length >= pd.Timedelta(0), pd.Timedelta(0))
        start = start + length / 2
    elif averaged:
        hours = ((start.dropna().drop_duplicates().sort_values() - start.min()) / HOUR).to_numpy()
        length = typical_interval(hours) * HOUR
        start = start + length * {"start": 0.5, "middle": 0, "end": -0.5}[averaged]
    if options.timezone:
        zoned = in_zone(start, options.timezone)
        if repeated := zoned.isna().sum() - start.isna().sum():
            notes.append(f"Skipped {repeated} rows in the hour that repeats each autumn.")
        start = zoned
    rows = pd.DataFrame({"time": start.dt.as_unit("us")})
    if length is not None:
        return rows.assign(duration=length / HOUR)
    if (
        "duration" in cells
        and {"time", "efflux"} <= set(cells)
        and table.units.get("duration") == "h"
    ):
        return rows.assign(duration=to_numbers(cells["duration"]))
    return rows
