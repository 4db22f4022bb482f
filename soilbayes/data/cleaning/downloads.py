"""Join successive downloads of one instrument into one table."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from soilbayes.data.cleaning.duplicates import drop_copies, one_row_per_time
from soilbayes.data.cleaning.probes import depth_of, probes_of, rename_probes
from soilbayes.data.columns import DRIVERS
from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.notation.names import number_in
from soilbayes.data.notation.times import describe_span
from soilbayes.exceptions import InputError


class _Series(NamedTuple):
    """The sorted times of one collar in one file."""

    times: np.ndarray
    file: str

    def during(self, other: "_Series") -> np.ndarray:
        return self.times[(self.times >= other.times[0]) & (self.times <= other.times[-1])]


def stack(parts: Sequence[Standardised]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Join successive downloads under the first's headings; return the rows and dropped copies."""
    for part in parts[1:]:
        _rename_like(part, parts[0])
    if len(parts) > 1:
        _check_overlaps(parts)
    return drop_copies(pd.concat([part.rows for part in parts], ignore_index=True))


def merge_times(
    rows: pd.DataFrame, parts: Sequence[Standardised]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Average rows that share a collar and a time; return the rows and the keys of the merged."""
    probes = [heading for role in DRIVERS for heading in probes_of(parts, role)]
    return one_row_per_time(rows, ["efflux"] * ("efflux" in rows) + probes)


def _rename_like(part: Standardised, first: Standardised) -> None:
    """Rename a later download's probes, and its only collar, as the `first` download has them."""
    for role in DRIVERS:
        by_depth = {depth_of(h): h for h in reversed(first.probes[role]) if h not in part.rows}
        renamed = {
            heading: by_depth.pop(depth_of(heading))
            for heading in part.probes[role]
            if heading not in first.rows and depth_of(heading) in by_depth
        }
        rename_probes(part, renamed)
    if "efflux" in part.rows and not (part.labelled or first.labelled):
        later, earlier = (p.rows[["collar", "component"]].iloc[0] for p in (part, first))
        same_number = number_in(later["collar"]) == number_in(earlier["collar"])
        if same_number and later["component"] == earlier["component"]:
            part.rows["collar"] = earlier["collar"]


def _check_overlaps(parts: Sequence[Standardised]) -> None:
    """Refuse downloads of one collar that overlap but share no times: they are two collars."""
    by_collar = defaultdict(list)
    for part in parts:
        times = part.rows["time"].to_numpy("datetime64[us]")
        collars = part.rows.groupby("collar").indices if "collar" in part.rows else {"": ...}
        for collar, rows in collars.items():
            by_collar[collar].append(_Series(np.sort(times[rows]), part.table.name))
    for downloads in by_collar.values():
        running: list[_Series] = []
        for later in sorted(downloads, key=lambda series: series.times[0]):
            running = [series for series in running if series.times[-1] > later.times[0]]
            for earlier in running:
                earlier_times, later_times = earlier.during(later), later.during(earlier)
                overlap = min(len(earlier_times), len(later_times))
                if overlap > 2 and not np.isin(earlier_times, later_times).any():
                    raise InputError(
                        f"{earlier.file} and {later.file} both run "
                        f"{describe_span(pd.Series(earlier_times))}, at different times; read one "
                        "at a time, or add a column that names their collars."
                    )
            running.append(later)
