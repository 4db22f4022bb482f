"""Machine code, kept between runs under a digest of all that it was compiled from.

Loading an entry runs it. So one is used only if this user alone can have written it, and it is
whole. Anything else, and any trouble with the disk, only costs a new compilation.
"""

import hashlib
import hmac
import os
import secrets
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs
from llvmlite import binding as llvm

from soilbayes.exceptions import InputError
from soilbayes.files import atomically, cache_folder, write_files

_MEGABYTES = 500
_SEAL = hashlib.sha256().digest_size


def key_of(*parts: str) -> str:
    """Return the cache key of the code that `parts` compile to, with these libraries and CPU."""
    return hashlib.sha256("\0".join([_environment(), *parts]).encode()).hexdigest()


def recall(key: str) -> bytes | None:
    """Return the code stored under `key`, or None if it is missing or cannot be trusted."""
    path = _folder() / key
    if not _limit():
        return None
    with suppress(OSError), path.open("rb") as file:
        if _has_owners() and not _is_private(os.fstat(file.fileno())):
            return None
        seal, code = file.read(_SEAL), file.read()
        with suppress(OSError):  # A cache that cannot be written can still be read.
            os.utime(path)
        return code if seal == _seal(key, code) else None
    return None


def remember(key: str, code: bytes) -> None:
    """Store code, and make room by dropping what was used longest ago."""
    if len(code) >= _limit():
        return
    with suppress(OSError):
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomically(_folder() / key) as partial:
            partial.touch(mode=0o600)  # A kernel may hold data as constants.
            partial.write_bytes(_seal(key, code) + code)
        entries = {path: path.stat() for path in _folder().glob("*" + "[0-9a-f]" * 64 + "*")}
        room = _limit()
        for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
            room -= entries[path].st_size
            if room < 0:
                path.unlink()


def _folder() -> Path:
    return cache_folder() / "kernels"


def _limit() -> int:
    size = os.environ.get("SOILBAYES_CACHE_MB") or str(_MEGABYTES)
    if not size.isdecimal():
        raise InputError(f"SOILBAYES_CACHE_MB is {size!r}; give whole megabytes, or 0 for none.")
    return int(size) * 10**6


def _seal(key: str, code: bytes) -> bytes:
    """Return an entry's checksum, signed with the user's secret where files show no owner."""
    return hmac.digest(b"" if _has_owners() else _secret(), key.encode() + code, "sha256")


def _has_owners() -> bool:
    """Whether a file's status shows who may write it. On Windows it says that anyone may."""
    return hasattr(os, "getuid")


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & 0o077


def _secret() -> bytes:
    """Return the user's signing key, kept in their profile, which Windows closes to others."""
    path = Path(platformdirs.user_data_dir("soilbayes"), "kernel-secret")
    if not path.exists():
        write_files({path: secrets.token_bytes()})
    return path.read_bytes()


@cache
def _environment() -> str:
    # The nodes of a cluster share a home folder, but not their instruction sets.
    processor = llvm.get_host_cpu_name(), *sorted(llvm.get_host_cpu_features().flatten().split(","))
    libraries = map(version, ("jax", "jaxlib", "llvmlite"))
    return " ".join([llvm.get_process_triple(), *processor, *libraries])
