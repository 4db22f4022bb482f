"""One answer of a fit, as a page, a file and the terminal show it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd


class Section(NamedTuple):
    """A heading with some of: a sentence, a figure and a table.

    Attributes:
        heading: What it is.
        text: How to read it.
        plot: ``plot(fit, axes)`` draws its figure.
        shown: The table for the page and the terminal.
        file: The name of the CSV file that holds the `table`. Its header needs a pattern in
            `soilbayes.report.ownership.SECTION_TABLES`.
        table: The numbers in full.
    """

    heading: str
    text: str = ""
    plot: Callable[..., Any] | None = None
    shown: pd.DataFrame | None = None
    file: str = ""
    table: pd.DataFrame | None = None

    def describe(self) -> str:
        """Return the heading, the text and the table; nothing if there is no table."""
        if self.shown is None:
            return ""
        table = self.shown.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return "\n".join(filter(None, [self.heading, self.text, table]))
