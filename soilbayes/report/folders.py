"""Put a set of result files into a folder: all or none, and never over a user's own."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from soilbayes.exceptions import InputError
from soilbayes.files import as_path, check_writable, write_files, writing
from soilbayes.report.ownership import is_our_output

#: Files by their names within a folder. None stands for one that this result lacks.
Contents: TypeAlias = dict[str, str | bytes | None]

_MOST_NAMED = 4


def check_folder(folder: str | os.PathLike[str], names: Iterable[str], overwrite: bool) -> Path:
    """Refuse a folder in which files of these `names` cannot or may not be written.

    With `overwrite`, earlier outputs of soilbayes may be replaced. Nothing else ever may.
    """
    folder = as_path(folder)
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
    return folder


def write_outputs(
    folder: str | os.PathLike[str], contents: Mapping[str, str | bytes | None], overwrite: bool
) -> Path:
    """Write files by their names within `folder`, and return the folder.

    Text is written as UTF-8. Where the content is None, an earlier output of that name would be
    another result's, and is deleted.
    """
    folder = check_folder(folder, contents, overwrite)
    write_files(
        {
            folder / name: content.encode() if isinstance(content, str) else content
            for name, content in contents.items()
            if content is not None
        }
    )
    with writing(folder):
        for name, content in contents.items():
            if content is None:
                (folder / name).unlink(missing_ok=True)
    return folder


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
