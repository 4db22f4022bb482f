"""Turn the options that were typed into the library's arguments."""

from argparse import Namespace
from collections import Counter
from typing import Any

from soilbayes.data import Site, read
from soilbayes.exceptions import InputError


def read_site(arguments: Namespace, source: str | list[str], **more: Any) -> Site:
    """Read a record with the options for reading, and any `more`."""
    options = given(arguments, "port", "start", "end", "dayfirst", "time_format", "timezone")
    options |= given(arguments, "drivers", "drivers_timezone", "averaged", "daily", "sheet")
    options |= given(arguments, "keep_outliers", "ignore", "porosity", "bulk_density")
    options |= given(arguments, "drivers_averaged", "drivers_sheet")
    named = {"columns": "column", "units": "unit", "extra": "extra"}
    options |= {keyword: by_name(arguments, option) for keyword, option in named.items()}
    site = read(source, **options, **more)
    if arguments.atmosphere and not arguments.measurements:
        raise InputError("--atmosphere serves measured radiocarbon; give --measurements too.")
    if not arguments.measurements:
        return site
    dates = given(arguments, "dayfirst")
    return site.with_measurements(arguments.measurements, arguments.atmosphere, **dates)


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The options that were typed; the library's defaults stand for the rest."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def by_name(arguments: Namespace, option: str) -> dict[str, Any]:
    """The NAME=VALUE pairs of an option that may be repeated. A name may not have two values."""
    pairs = dict.fromkeys(getattr(arguments, option))
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise InputError(f"--{option} gives {name} {count} values; keep one.")
    return dict(list(pairs))
