"""Turn the options that were typed into the library's arguments."""

from argparse import Namespace
from typing import Any

from soilbayes.data import Site, read
from soilbayes.data.records import Records
from soilbayes.exceptions import InputError


def read_site(arguments: Namespace, source: str | list[str], **more: Any) -> Site | Records:
    """Read a record or an experiment with the options for reading, and any `more`."""
    options = given(arguments, "port", "start", "end", "dayfirst", "time_format", "timezone")
    options |= given(arguments, "drivers", "drivers_timezone", "averaged", "daily", "sheet")
    options |= given(arguments, "keep_outliers", "ignore", "porosity", "bulk_density")
    options |= given(arguments, "drivers_averaged", "drivers_sheet", "design")
    options |= {"units": by_name(arguments, "unit"), "extra": by_name(arguments, "extra")}
    options["columns"] = by_name(arguments, "column", listed="treatment")
    site = read(source, **options, **more)
    if arguments.atmosphere and not arguments.measurements:
        raise InputError("--atmosphere serves measured radiocarbon; give --measurements too.")
    if not arguments.measurements:
        return site
    if isinstance(site, Records):
        raise InputError(
            "--measurements belong to one record, and this is a whole experiment; choose a collar "
            "or a mean with --port, or leave them out."
        )
    dates = given(arguments, "dayfirst")
    return site.with_measurements(arguments.measurements, arguments.atmosphere, **dates)


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The options that were typed; the library's defaults stand for the rest."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def by_name(arguments: Namespace, option: str, listed: str = "") -> dict[str, Any]:
    """The NAME=VALUE pairs of an option that may be repeated.

    Only the name `listed` may have several values, which are then given as a list.
    """
    found: dict[str, list[Any]] = {}
    for name, value in dict.fromkeys(getattr(arguments, option)):
        found.setdefault(name, []).append(value)
    for name, values in found.items():
        if len(values) > 1 and name != listed:
            raise InputError(f"--{option} gives {name} {len(values)} values; keep one.")
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}
