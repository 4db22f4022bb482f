"""The one place that knows how ArviZ 0.23 and 1.x differ."""

import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np
import xarray as xr


@cache
def arviz() -> Any:
    """The ArviZ module. It is slow to import, and 0.23 announces its successor once a day."""
    # 0.23 notes the day in the user's cache, and fails to import if that is read-only or full.
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch("platformdirs.user_cache_dir", lambda *_, **__: scratch),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
        _hidden("numba"),
    ):
        import arviz
    if arviz.__version__.startswith("0."):
        # SHAP brings numba, with which 0.23 compiles in every process and fails on NumPy 2.4.
        arviz.Numba.disable_numba()
    return arviz


@contextmanager
def _hidden(library: str) -> Iterator[None]:
    """Let an optional library seem absent unless it is loaded, to spare the time of its import."""
    sys.modules.setdefault(library, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules[library] is None:
            del sys.modules[library]


def pareto_smoothed(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Smooth importance weights' tail, and estimate its Pareto k (Vehtari et al. 2024)."""
    log_weights = np.maximum(log_weights - log_weights.max(), -500)
    with warnings.catch_warnings(action="ignore"):  # The caller judges k.
        if arviz().__version__.startswith("0."):
            smoothed, k = arviz().psislw(log_weights)
        else:
            from arviz_stats.base import array_stats

            smoothed, k = array_stats.psislw(-log_weights)  # It takes a log likelihood.
    return np.asarray(smoothed), float(k)


def container(groups: Mapping[str, xr.Dataset]) -> Any:
    """An ``InferenceData`` under ArviZ 0.23, and a ``DataTree`` from 1.0."""
    if arviz().__version__.startswith("0."):
        return arviz().InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
