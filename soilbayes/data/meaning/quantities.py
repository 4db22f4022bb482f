"""The efflux, temperature and moisture of a table, in standard units."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from soilbayes.data.columns import POSSIBLE
from soilbayes.data.formats.table import Table
from soilbayes.data.meaning.options import Options
from soilbayes.data.notation.names import role_of, simplified, stated_unit
from soilbayes.data.notation.numbers import has_percent_signs, is_stray_code, to_numbers
from soilbayes.data.notation.units import (
    UNITS,
    Conversion,
    conversion,
    is_amount,
    lacks_substance,
    moisture_basis,
    option,
)
from soilbayes.exceptions import InputError

#: The density of quartz and most clays, in g cm-3.
PARTICLE_DENSITY = 2.65
#: A unit is judged on about this many values, spread over the column.
_SAMPLE = 100_000
#: No soil's median temperature is above this many °C.
_HOTTEST = 45.0
#: No soil's usual value is above the first, and no collar differs from the rest by the second.
_BROKEN = {"temperature": (_HOTTEST, 10.0), "moisture": (1.0, 0.3)}
_EXAMPLES = {
    "efflux": "'umol m-2 s-1', 'g C m-2 d-1' or 'mg CO2 m-2 h-1'",
    "temperature": "'C', 'K' or 'F'",
    "moisture": "'fraction' or '%'",
}
_MIXED = "both fractions and percentages"
_SIGNAL = "a raw sensor signal or a broken probe"


class Quantities:
    """Converts the columns of one table, and keeps account of their units.

    Attributes:
        assumed: The roles whose unit nothing stated.
        converted: The roles that were not in the standard unit.
        bases: What each moisture that was converted is a share of.
    """

    def __init__(self, table: Table, options: Options, notes: list[str]) -> None:
        self._table, self._options, self._notes = table, options, notes
        self.assumed: set[str] = set()
        self.converted: set[str] = set()
        self.bases: set[str] = set()

    def probes(self, headings: list[str], role: str, collars: pd.Series | None) -> pd.DataFrame:
        """Convert the columns of one driver, best first. Only the first must fit its unit."""
        columns = {}
        for heading in headings:
            try:
                columns[heading] = self.convert(heading, role, collars, heading == headings[0])
            except InputError:
                if heading == headings[0]:
                    raise
                self._notes.append(f"Left out further {role} columns that do not fit their unit.")
                columns[heading] = pd.Series(np.nan, self._table.cells.index)
        return pd.DataFrame(columns, self._table.cells.index)

    def convert(
        self, heading: str, role: str, collars: pd.Series | None = None, report: bool = True
    ) -> pd.Series:
        """Convert a column to the standard unit of its `role`, or raise if its unit is wrong."""
        key = heading if self._options.only_drivers else role
        stated, values = self._unit(heading, role), to_numbers(self._table.cells[heading])
        unit = stated or UNITS[role]
        if (scale := conversion(role, unit)) is None:
            raise _unknown_unit(unit, role, heading, key)
        if role == "efflux" and (codes := is_stray_code(values)).any():
            self._notes.append(f"Took an efflux of {values[codes].iloc[0]:g} to mean missing.")
            values = values.mask(codes)
        share, basis = self._volume_share(heading, stated) if role == "moisture" else (1.0, "")
        standard = values.to_numpy() * (scale.factor * share) + scale.offset
        broken = self._broken_probe_rows(standard, heading, role, collars)
        known = standard[~broken & ~np.isnan(standard)]
        sample = known[:: len(known) // _SAMPLE | 1]
        if len(sample) and (problem := _impossible(sample, role, scale)):
            remedy = f"state its unit with {option(key, 'UNIT')}, such as {_EXAMPLES[role]}"
            if problem == _MIXED:
                raise InputError(f"The moisture in {heading!r} holds {_MIXED}; convert it to one.")
            if problem == _SIGNAL:
                remedy = "calibrate it, or leave it unread with --ignore NAME (ignore=)"
            raise InputError(
                f"The {role} in {heading!r} has a median of {values.median():.4g}, which is not "
                f"{unit} but {problem}; {remedy}."
            )
        if report:
            self.assumed |= set() if stated else {role}
            if scale != Conversion() or basis:
                self.converted.add(role)
                self._notes.append(
                    f"Converted the {role} from {stated or 'a share'}{basis} to {UNITS[role]}."
                )
            if role == "moisture" and scale.factor < 1 and 0 < known.max(initial=0) < 0.03:
                self._notes.append(
                    f"The moisture never exceeds {known.max():.1%}, which is drier than almost any "
                    f"soil. Check that {heading!r} is not {_SIGNAL}."
                )
        # Screening sets aside and lists the impossible values, but would pass the others.
        standard[broken & (standard > _HOTTEST) & (standard <= POSSIBLE["temperature"][1])] = np.nan
        return pd.Series(standard, values.index, name=heading, copy=False)

    def _unit(self, heading: str, role: str) -> str | None:
        """Find a column's unit: in its cells, options, format, heading or a column of units.

        The first of these that gives a unit wins.
        """
        if role == "moisture" and has_percent_signs(self._table.cells[heading]):
            return "%"
        unit = self._table.units.get(heading) or stated_unit(heading, role)
        if given := self._options.units.get(heading, self._options.units.get(role)):
            if unit and conversion(role, unit) not in (None, conversion(role, given)):
                self._notes.append(f"Took {heading!r} to be in {given}, and not in {unit}.")
            return given
        if role in self._options.usual_units and not (unit and conversion(role, unit)):
            return self._options.usual_units[role]
        if role == "efflux" and unit:
            if re.fullmatch(r"(?i)[uµμ]mol( ?co2)?", unit):  # Nobody means another area or time.
                return None
            if lacks_substance(unit) and re.search(r"(^|_)(c|carbon)_", simplified(heading)):
                return f"{unit} C"
        return unit or self._unit_in_a_column(role)

    @cached_property
    def _unit_columns(self) -> dict[str | None, str]:
        """The heading, such as ``flux_unit``, that holds each role's unit."""
        found = {}
        for heading in self._table.cells:
            words = simplified(heading).split("_")
            if {"unit", "units"} & set(words):
                quantity = "_".join(word for word in words if word not in ("unit", "units", "of"))
                found[role_of(quantity or "efflux")] = heading
        return found

    def _unit_in_a_column(self, role: str) -> str | None:
        if (heading := self._unit_columns.get(role)) is None:
            return None
        units = self._table.cells[heading].dropna().astype(str).unique()
        if role == "efflux" and all(re.fullmatch(r"[A-Z]?\d*", unit) for unit in units):
            return None  # An experimental unit.
        if len({conversion(role, unit) for unit in units}) > 1:
            raise InputError(f"{heading!r} holds several units; convert the {role} to one.")
        return next(iter(units), None)

    def _volume_share(self, heading: str, unit: str | None) -> tuple[float, str]:
        """Return the m3 m-3 in a moisture of 1, and a phrase for what it is a share of."""
        basis = moisture_basis(unit or "") or moisture_basis(heading) or "volume"
        density, porosity = self._options.bulk_density, self._options.porosity
        if basis == "volume":
            return 1.0, ""
        self.bases.add(basis)
        if basis == "dry mass" and density:
            return density, f" of the dry mass, at a bulk density of {density:g} g cm-3,"
        if basis == "pore space" and (porosity or density):
            porosity = porosity or 1 - (density or 0) / PARTICLE_DENSITY
            return porosity, f" of the pore space, at a porosity of {porosity:.3g},"
        remedy = {
            "dry mass": "give the bulk density with --bulk-density (bulk_density=)",
            "pore space": "give --porosity or --bulk-density (porosity=, bulk_density=)",
        }.get(basis, "convert it to m3 m-3")
        raise InputError(
            f"The moisture in {heading!r} is a share of the {basis}, and not of the soil's volume; "
            f"{remedy}, or leave it unread with --ignore NAME (ignore=)."
        )

    def _broken_probe_rows(
        self, values: np.ndarray, heading: str, role: str, collars: pd.Series | None
    ) -> np.ndarray:
        """Mark the rows of collars whose probe reads what no soil has, while others do not."""
        most, margin = _BROKEN.get(role, (np.inf, 0))
        none = np.zeros(len(values), bool)
        if collars is None or not (values > most).any():
            return none
        medians = pd.Series(values, collars.index).groupby(collars).median().dropna()
        broken, sound = medians[medians > most], medians[(medians <= most) & (medians != 0)]
        if broken.empty or len(broken) > 2 * len(sound) or broken.min() < sound.max() + margin:
            return none
        self._notes.append(
            f"Took {heading!r} to be broken at collar {', '.join(broken.index[:16])}, where it "
            f"reads about {broken.median():.3g} {UNITS[role]}."
        )
        return collars.isin(broken.index).to_numpy()


def _unknown_unit(unit: str, role: str, heading: str, key: str) -> InputError:
    cause = ""
    if role == "efflux" and lacks_substance(unit):
        cause = ", since it does not say whether it counts C or CO2"
    elif role == "efflux" and is_amount(unit):
        cause = ", since it lacks an area or a time"
    return InputError(
        f"{unit!r} is not a known unit for the {role} in {heading!r}{cause}; state its unit with "
        f"{option(key, 'UNIT')}, such as {_EXAMPLES[role]}."
    )


def _impossible(standard: np.ndarray, role: str, scale: Conversion) -> str | None:
    """Return what values look like if they cannot be in their stated unit, or nothing.

    A few wild values are a broken probe, and not a wrong unit.
    """
    median = np.median(standard)
    if role == "efflux":
        if 0 < np.quantile(np.abs(standard), 0.95) < 0.002:
            return "something far larger, such as mol or Mg"
        if abs(median) > 60:
            return "probably a mass per hour or day" if scale.factor == 1 else "something smaller"
        return None
    if role == "moisture":
        shares = np.histogram(standard / scale.factor, [0.02, 0.8, 3, 100])[0] / len(standard)
        # A few wild values among fractions are set aside instead.
        if shares[0] > 0.05 and not shares[1] and shares[2] > (0.05 if scale.factor < 1 else 0.25):
            return _MIXED
        if scale.factor < 1:
            return (
                "probably a fraction" if 0 < standard.max() <= 0.01 else _SIGNAL * bool(median > 1)
            )
        if (standard > 1).mean() <= 0.25:
            return None
        return _SIGNAL if median > 100 or standard.max() < 3 else "probably a percentage"
    # Open circuits read about 150, which is no soil's temperature on any scale.
    working = pd.Series(standard[(standard < 120) | (standard > 200)])
    if working.median() > 200:
        return "probably kelvin"
    if working.median() > _HOTTEST or (working > 65).mean() > 0.25:
        return "probably Fahrenheit, or a broken probe"
    return "another scale" if working.median() < -60 else None
