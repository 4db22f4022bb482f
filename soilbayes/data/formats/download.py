"""Download datasets of COSORE at a pinned commit, verified and cached."""

import difflib
import os
import tempfile
import warnings
from functools import cache
from importlib.resources import files
from pathlib import Path

from soilbayes.exceptions import FileError, InputError
from soilbayes.files import cache_folder, writing

COMMIT = "02f32e8e7f9a0f1c26c9dad61c574aef863f1df1"
_REPOSITORY = f"https://raw.githubusercontent.com/bpbond/cosore/{COMMIT}"
_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE = 5, 60


def cosore_names() -> list[str]:
    """Return the names of the COSORE datasets that can be downloaded."""
    return sorted({file.split("/")[0] for file in _checksums()})


def fetch_cosore(name: str) -> Path:
    """Download a dataset by its name or a unique ending of it, and return its cached folder."""
    names = cosore_names()
    matches = [full for full in names if f"_{full}".lower().endswith(f"_{name}".lower())]
    if len(matches) != 1:
        near = matches or [full for full in names if name.lower() in full.lower()][:8]
        near = near or difflib.get_close_matches(name, names, cutoff=0)
        raise InputError(
            f"{name!r} does not name one COSORE dataset; try {', '.join(near)}, or see "
            "sb.datasets.cosore_names()."
        )
    try:
        return _fetch(matches[0], cache_folder())
    except FileError as error:
        folder = _fetch(matches[0], Path(_scratch().name))
        message = (
            f"The download is not kept, since {cache_folder()} cannot be written ({error.reason}); "
            "point SOILBAYES_CACHE at a folder that can."
        )
        warnings.warn(message, stacklevel=1)
        return folder


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """A folder that lasts as long as the process."""
    return tempfile.TemporaryDirectory()


def _fetch(dataset: str, cache_root: Path) -> Path:
    import pooch  # Only here: these are slow to import.
    from requests import RequestException

    repository = os.environ.get("SOILBAYES_COSORE_URL", _REPOSITORY).rstrip("/")
    store = pooch.create(
        cache_root / "cosore",
        f"{repository}/inst/extdata/datasets/",
        registry=_checksums(),
    )
    downloader = pooch.HTTPDownloader(timeout=(_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE))
    for file in (file for file in _checksums() if file.startswith(f"{dataset}/")):
        with writing(Path(store.abspath, file)):
            try:
                store.fetch(file, downloader=downloader)
            except RequestException as error:
                raise InputError(
                    f"{file} could not be downloaded from {repository} ({type(error).__name__}); "
                    "check the network, or copy the dataset's folder here and give its path."
                ) from error
            except ValueError as error:
                raise InputError(
                    f"The download of {file} fails its checksum and was discarded; try again, or "
                    "check for a proxy that alters files."
                ) from error
    return Path(store.abspath, dataset)


@cache
def _checksums() -> dict[str, str]:
    lines = files(__package__).joinpath("cosore_checksums.txt").read_text("utf-8").splitlines()
    return dict(line.split() for line in lines)
