"""Mix the ensembles of several models by their weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from soilbayes.answers.projection import Projection

Weights = Float[np.ndarray, " model"]


def mixed_members(ensembles: Sequence[np.ndarray], weights: Weights) -> np.ndarray:
    """The largest ensemble in which each model has its share of the members, and none repeats.

    The members are picked evenly and by position, so ensembles whose rows are paired stay paired.
    """
    total = min(len(each) / weight for each, weight in zip(ensembles, weights, strict=True))
    counts = np.maximum(np.rint(total * weights).astype(int), 1)
    pairs = zip(ensembles, counts, strict=True)
    return np.concatenate([each[np.arange(count) * len(each) // count] for each, count in pairs])


def mixed(projections: Sequence[Projection], weights: Weights) -> Projection:
    """One projection whose members come from those of several models on the same grid."""
    first = projections[0]
    references = [each.reference for each in projections if each.reference is not None]
    outliers = [each.outliers for each in projections if each.outliers is not None]
    warnings = [part for each in projections for part in each.warning.split("; ") if part]
    return replace(
        first,
        converged=all(each.converged for each in projections),
        members=mixed_members([each.members for each in projections], weights),
        reference=mixed(references, weights) if references else None,
        outliers=weights @ np.array(outliers) if outliers else None,
        notes=tuple(dict.fromkeys(note for each in projections for note in each.notes)),
        warning="; ".join(dict.fromkeys(warnings)),
    )
