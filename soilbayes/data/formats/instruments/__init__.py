"""The files of instruments and loggers, each in a module of its own.

To add one, write a module with a function ``read(sheet)`` and list it in `READERS`. The function
returns None for a sheet of any other format, and otherwise a table that leaves nothing to guess:
roles for the time and the efflux, plain units, and headings that say soil or air.
"""

from collections.abc import Callable

from soilbayes.data.formats.instruments import (
    ameriflux,
    egm5,
    eosanalyze,
    eosfd,
    hobo,
    li8100,
    li8100_summary,
    li8250,
    raw,
    smart_chamber,
    toa5,
    tomst,
    zl6,
)
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table

#: The first that recognises a sheet reads it.
READERS: tuple[Callable[[Sheet], Table | None], ...] = (
    li8100.read,
    smart_chamber.read,
    toa5.read,
    li8250.read,
    li8100_summary.read,
    egm5.read,
    eosfd.read,
    eosanalyze.read,
    zl6.read,
    hobo.read,
    tomst.read,
    ameriflux.read,
    raw.read,
)


def read_instrument(sheet: Sheet) -> Table | None:
    """The sheet's table, if it is in the format of a known instrument."""
    return next(filter(None, (read(sheet) for read in READERS)), None)
