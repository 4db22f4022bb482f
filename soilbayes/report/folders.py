"""Put a set of result files into a folder: all or none, and never over a user's own."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from soilbayes.exceptions import InputError
from soilbayes.files import as_path, check_replaceable, check_writable, write_files
from soilbayes.report.ownership import is_our_output

#: Files by their names within a folder. None stands for one that this result lacks.
Contents: TypeAlias = dict[str, str | bytes | None]

_MOST_NAMED = 4


def check_folder(folder: str | os.PathLike[str], names: Iterable[str], overwrite: bool) -> Path:
    """Refuse a folder in which files of these `names` cannot or may not be written.

    With `overwrite`, earlier outputs of soilbayes may be replaced. Nothing else ever may.
    """
    folder = as_path(folder)
    names = list(names)
    _check_case(names)
    check_writable(folder)
    present = [name for name in names if os.path.lexists(folder / name)]
    if foreign := [name for name in present if not is_our_output(folder / name)]:
        raise InputError(
            f"{folder} already holds {_listed(foreign)}, which soilbayes did not write and will "
            "not replace; move or rename that, or choose another folder."
        )
    if present and not overwrite:
        raise InputError(
            f"{folder} already holds {_listed(present)}; choose another folder, or replace "
            "them with --overwrite (overwrite=True in Python)."
        )
    check_replaceable(folder / name for name in present)
    return folder


def write_outputs(
    folder: str | os.PathLike[str], contents: Mapping[str, str | bytes | None], overwrite: bool
) -> Path:
    """Write files by their names within `folder`, and return the folder.

    Text is written as UTF-8. Where the content is None, an earlier output of that name would be
    another result's, and is deleted.
    """
    folder = check_folder(folder, contents, overwrite)
    encoded = {name: c.encode() if isinstance(c, str) else c for name, c in contents.items()}
    write_files({folder / name: content for name, content in encoded.items()})
    return folder


def _check_case(names: Iterable[str]) -> None:
    """Refuse names that differ only in case. Any system does, since results get copied."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"{other} and {name} would be one file on Windows and macOS; give the models "
                "names that differ by more than their case."
            )


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
