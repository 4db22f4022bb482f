"""What a record's readings are: a chamber's efflux, a jar's respiration, or a plot's stocks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from soilbayes.exceptions import InputError

CHAMBER = "chamber"
#: Day 0 of a record whose time is elapsed. It is never shown.
DAY_ZERO = pd.Timestamp(0, unit="us")
DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Kind:
    """The description of a record that a fit stores with it. All its fields are plain JSON.

    Attributes:
        name: What was read, such as ``chamber`` or ``jar``.
        readings: What each reading is, such as a ``rate``, a ``cumulative`` amount or a ``stock``.
        unit: The unit of the readings, which every table keeps.
        factor: A reading in that unit, over the same in the model's.
        elapsed: Whether time runs from day 0, and follows no calendar.
        fewest: How many readings a fit needs.
        title: What reports call the records that were read together with this one.
        group: The label of the records with which it may share parameters, such as a treatment.
        constants: Known values of parameters, by name.
        about: Whatever else its kind needs to know.
    """

    name: str = CHAMBER
    readings: str = "rate"
    unit: str = "µmol CO2 m-2 s-1"
    factor: float = 1.0
    elapsed: bool = False
    fewest: int = 30
    title: str = ""
    group: str = ""
    constants: Mapping[str, float] = field(default_factory=dict)
    about: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_chamber(self) -> bool:
        """Whether the readings are the efflux of a soil in the field."""
        return self.name == CHAMBER

    def require_chamber(self, what: str) -> None:
        """Refuse `what`, such as ``"A budget"``, for any other kind of record."""
        if not self.is_chamber:
            raise InputError(
                f"{what} needs a chamber's efflux, and this is the record of a {self.name}; use "
                "sb.fit and sb.rank, and the fit's predict, pools and contrast."
            )

    def on_own_clock(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table with ``day`` in the place of ``time``, if time is elapsed."""
        if not self.elapsed or "time" not in table:
            return table
        return table.assign(time=elapsed_days(table["time"])).rename(columns={"time": "day"})


def elapsed_days(times: pd.Series) -> pd.Series:
    """Return the days from day 0 to each of the `times`."""
    return ((times - DAY_ZERO) / DAY).round(9)
