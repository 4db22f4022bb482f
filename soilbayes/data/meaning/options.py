"""The user's options for reading a table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from soilbayes.data.formats.table import Stamp


@dataclass(frozen=True)
class Options:
    """How to read a table; the arguments of `soilbayes.read` explain the fields.

    Attributes:
        factors: The further headings of a treatment that crosses several.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    dayfirst: bool | None = None
    time_format: str | None = None
    timezone: str | None = None
    averaged: Stamp | None = None
    only_drivers: bool = False
    usual_units: Mapping[str, str] = field(default_factory=dict)  # Where a column states none.
    factors: Sequence[str] = ()
    ignore: Collection[str] = ()
    porosity: float | None = None
    bulk_density: float | None = None
