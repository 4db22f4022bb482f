"""Decide which of a table's columns plays which role."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.formats.table import Table
from soilbayes.data.meaning.labels import component_of
from soilbayes.data.notation.names import (
    ABBREVIATED,
    FLAG,
    OTHER_GAS,
    ROLES,
    Heading,
    number_in,
    recognise,
    role_of,
    says_not_soil,
    simplified,
)
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.units import is_amount, option
from soilbayes.exceptions import InputError

_FLUX_WORD = re.compile(r"flux|resp|fco2")
#: Words that make a column something about a flux, and not one.
_ABOUT_A_FLUX = re.compile(
    r"(^|_)(r2|rsq|r_2|se|sd|cv|err(or)?|std|var|id|n|p|units?|heat|lin(ear)?|exp|qc|flag|\d)(_|$)|(cv|id)$"
)


def assign_roles(
    table: Table, chosen: Mapping[str, str], factors: Sequence[str] = ()
) -> dict[str, list[str]]:
    """Return the headings for each role, best first. One that the user names has no rivals.

    `factors` are further headings of the treatment.
    """
    by_lower = {heading.lower(): heading for heading in reversed(table.cells.columns)}
    named = {
        role: heading if heading in table.cells else by_lower[heading.lower()]
        for role, heading in {**table.roles, **chosen}.items()
        if heading.lower() in by_lower
    }
    crossed = [by_lower[heading.lower()] for heading in factors if heading.lower() in by_lower]
    known = {
        heading: found
        for heading in table.cells
        if heading not in (*named.values(), *crossed)
        and (found := recognise(heading))
        and table.cells[heading].notna().any()
    }
    roles = {}
    for role in ROLES:
        rivals = sorted((h for h in known if known[h].role == role), key=lambda h: known[h][1:3])
        if role in named or (role in DRIVERS and role in chosen):
            rivals = [named[role]] if role in named else []
        elif role == "efflux":
            rivals = _fluxes(table, {heading: known[heading] for heading in rivals})
        elif role in ("start", "end"):  # A bare "start" may as well count seconds or ppm.
            rivals = [h for h in rivals if not known[h].rank or table.cells[h].dtype.kind in "OM"]
        roles[role] = rivals
    if crossed:
        roles["treatment"] = roles["treatment"] * ("treatment" in named) + crossed
    if "time" in named:
        roles["start"] = roles["end"] = []
    return roles


def missing_column(table: Table, role: str) -> InputError:
    """Return the error for a role that no column is known to play."""
    for heading in table.cells:
        if role_of(heading) == role and table.cells[heading].isna().all():
            return InputError(f"The column {heading!r} of {table.name} is empty; give the {role}.")
    for heading in filter(says_not_soil, table.cells):
        if role == "temperature" and "temp" in heading.lower():
            return InputError(
                f"In {table.name}, {heading!r} is not the soil's temperature; give a file of "
                f"drivers, or use it all the same with {option(role, 'NAME', 'column')}."
            )
    listed = _quoted([str(heading)[:30] for heading in table.cells], most=16)
    return InputError(
        f"{table.name} has no column known as the {role}, among {listed}; name it with "
        f"{option(role, 'NAME', 'column')}{', or give a file of drivers' * (role in DRIVERS)}."
    )


def describe_unused(table: Table, roles: Mapping[str, list[str]], named: bool) -> list[str]:
    """Name the other columns that may be the efflux, unless one was `named`, and any flags."""
    used = {heading for headings in roles.values() for heading in headings}
    others = {h: simplified(h) for h in table.cells if h not in used}
    fluxes = [
        heading
        for heading, name in others.items()
        if _FLUX_WORD.search(name)
        and not (_ABOUT_A_FLUX.search(name) or OTHER_GAS.search(name))
        and table.cells[heading].notna().any()
    ]
    flags = [h for h, name in others.items() if FLAG.search(name) and table.cells[h].nunique() > 1]
    notes = []
    if fluxes and not named:
        notes.append(
            f"The efflux is {_quoted(roles['efflux'])}, and not {_quoted(fluxes)}. Choose "
            "another with --column efflux=NAME (columns=)."
        )
    if flags:
        notes.append(
            f"No reading was left out for its {_quoted(flags)}. Delete any that it rejects."
        )
    return notes


def _quoted(headings: list[str], most: int = 4) -> str:
    return ", ".join(map(repr, headings[:most])) + ", ..." * (len(headings) > most)


def _fluxes(table: Table, candidates: Mapping[str, Heading]) -> list[str]:
    """Select the columns that are each a collar's efflux, and no estimate, summary or weather."""
    by_component: dict[str, list[str]] = {"Rs": [], "Rh": [], "Ra": []}
    for heading, found in candidates.items():
        unit = table.units.get(heading) or found.unit
        if found.rank < ABBREVIATED or (is_amount(unit) if unit else not table.from_logger):
            by_component[component_of(heading)].append(heading)
    for component, headings in by_component.items():
        best = [h for h in headings if candidates[h].rank == candidates[headings[0]].rank]
        numbered = [h for h in best if number_in(h)]
        if len(numbered) < len(best) and {*map(number_in, numbered)} <= {"10", "15", "20", "25"}:
            best = [h for h in best if h not in numbered]  # Rs10 is the efflux at 10 °C.
            numbered = []
        # Otherwise, columns in different units are one efflux, converted.
        alike = [h for h in best if candidates[h].unit == candidates[best[0]].unit]
        by_component[component] = numbered if len(numbered) > 1 else alike

    total = by_component["Rs"]
    abbreviated = bool(total) and candidates[total[0]].rank == ABBREVIATED
    by_component["Rh"] = [
        heading
        for heading in by_component["Rh"]
        if (
            heading.startswith(("Rh", "R_h"))
            or (abbreviated and heading[1].isupper() == total[0][1].isupper())
        )
        and not (total and _is_humidity(table.cells[heading], table.cells[total[0]]))
    ]
    return [heading for headings in by_component.values() for heading in headings]


def _is_humidity(part: pd.Series, whole: pd.Series) -> bool:
    """Whether a column such as ``Rh`` is too large to be part of the efflux, so is humidity."""
    return bool(to_numbers(part).median() > max(3 * to_numbers(whole).median(), 10))
