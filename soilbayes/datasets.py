"""Real records in one call."""

import sys
from typing import Any

from soilbayes.data import Site, read
from soilbayes.data.download import cosore_names

__all__ = ["cosore", "cosore_names"]


def cosore(name: str, **options: Any) -> Site:
    """Download a dataset of COSORE, or take it from the cache, and print how to cite it.

    Args:
        name: One of `cosore_names`, or its ending, such as ``"SCOTT_SRM"``.
        options: For `soilbayes.read`, such as ``port``, ``start`` and ``end``.
    """
    site = read(f"cosore:{name}", **options)
    print(*(note for note in site.notes if note.startswith("COSORE")), file=sys.stderr)
    return site
