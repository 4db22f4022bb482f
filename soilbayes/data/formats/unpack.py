"""The bytes of a file, out of its gzip or zip."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from soilbayes.data import limits
from soilbayes.data.formats.instruments import ameriflux
from soilbayes.exceptions import InputError

#: An xlsx and an ods are zip archives too, and each holds one of these.
_OF_WORKBOOKS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}


def unpack(path: Path) -> tuple[str, bytes]:
    """Return the name and the bytes of a file's table, out of any gzip or zip archive."""
    try:
        limits.check_size(path.name, n_bytes=path.stat().st_size)
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(path) as unpacked:
                limits.check_size(path.name, n_bytes=unpacked.seek(limits.MAX_BYTES + 1))
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "damaged gzip"
        raise InputError(
            f"{path} cannot be read ({cause}); check the path and the file."
        ) from error
    return _unzip(path.name, content) if content.startswith(b"PK\x03\x04") else (path.name, content)


def _unzip(name: str, content: bytes) -> tuple[str, bytes]:
    """Return the name and bytes of the one table in a zip archive. A workbook is left whole."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            if _OF_WORKBOOKS & sizes.keys():
                limits.check_size(name, n_bytes=sum(sizes.values()))
                return name, content
            member = _table_among(name, [member for member, size in sizes.items() if size])
            limits.check_size(name, n_bytes=sizes[member])
            return PurePosixPath(member).name, archive.read(member)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError) as error:
        raise InputError(
            f"{name} is not a readable workbook or zip archive; save or download it again."
        ) from error


def _table_among(name: str, members: list[str]) -> str:
    # macOS adds hidden files to the archives that it makes.
    members = [member for member in members if not PurePosixPath(member).name.startswith(".")]
    if {"data.csv", "metadata.json"} <= set(members) or any(m.endswith(".82z") for m in members):
        raise InputError(
            f"{name} holds raw LI-8250 observations (.82z), which have no fluxes; give the daily "
            "summary files, or a summary exported from SoilFluxPro."
        )
    tables = ameriflux.records_among(members) or members
    if len(tables) != 1:
        raise InputError(
            f"{name} is a zip archive of {len(members)} files; unzip it, and give those to read."
        )
    return tables[0]
