"""The libraries of the ``ml`` extra, which are imported only when needed."""

from importlib import import_module
from typing import Any

from soilbayes.exceptions import MissingExtra


def library(name: str) -> Any:
    """Import a module of the ``ml`` extra, or raise an error that says how to install it."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"Machine learning needs {error.name}; in the checkout of soilbayes, run "
            'pip install ".[ml]".'
        ) from error
    except (OSError, ValueError) as error:  # LightGBM raises the first, and XGBoost the second.
        if "libomp" not in str(error):
            raise
        raise MissingExtra(f"{name} needs OpenMP on a Mac; run brew install libomp.") from error
