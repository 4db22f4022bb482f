"""Limits on the size of a record. All are well above a decade of many collars."""

from soilbayes.exceptions import InputError

MAX_ROWS = 10_000_000
MAX_BYTES = 1_000_000_000
MAX_YEARS = 40
MAX_STEPS = 1_000_000
#: Of long-term plots. A fit's cost grows nearly as the cube of a site's stocks: half an hour here.
MAX_TRIAL_YEARS = 500
MAX_STOCKS_AT_A_SITE = 1000


def check_size(name: str, n_bytes: int = 0, n_rows: int = 0) -> None:
    """Refuse a source with too many rows or unpacked bytes."""
    if n_bytes > MAX_BYTES or n_rows > MAX_ROWS:
        excess = f"{MAX_ROWS:,} rows" if n_rows > MAX_ROWS else f"{MAX_BYTES / 1e9:g} GB unpacked"
        raise InputError(f"{name} is over the limit of {excess}; split it by collar or by period.")
