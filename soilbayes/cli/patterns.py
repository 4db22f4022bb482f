"""Expand patterns such as ``*.81x``, which cmd and PowerShell hand over as they were typed."""

import argparse
import glob
import os
from pathlib import Path
from typing import Any

from soilbayes.files import as_path

#: Excel keeps a hidden file of this prefix beside each workbook that is open.
_EXCEL_LOCK = "~$"


class ExtendWithFiles(argparse.Action):
    """Add the files that an argument names to its list, with each pattern's in order of name."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        """Handle one occurrence of the argument."""
        files = list(getattr(namespace, self.dest) or [])
        for text in [values] if isinstance(values, str) else values:
            matches = _matches(text)
            if not matches:
                raise argparse.ArgumentError(self, f"no file matches {text}")
            files += matches
        setattr(namespace, self.dest, files)


def _matches(text: str) -> list[str]:
    """The paths that ``*`` and ``?`` stand for. Any other text stands for itself."""
    if not {"*", "?"} & set(text) or text.startswith("cosore:") or os.path.lexists(as_path(text)):
        return [text]
    pattern = str(as_path(text)).replace("[", "[[]")  # As in cmd, a bracket is part of the name.
    found = glob.glob(pattern)  # noqa: PTH207, since Path.glob takes no absolute pattern.
    return sorted(path for path in found if not Path(path).name.startswith(_EXCEL_LOCK))
