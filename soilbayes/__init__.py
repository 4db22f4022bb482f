"""Bayesian calibration of soil-carbon models to chamber CO2 records."""

# The libraries take seconds to import, and the command must be able to take Ctrl-C meanwhile. So
# nothing is imported here until it is used. soilbayes/api.py lists the public names.

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

# Slow pools lose their turnover to rounding in float32. Neither way of saying so starts a backend.
if "jax" in sys.modules:
    sys.modules["jax"].config.update("jax_enable_x64", True)
else:
    os.environ["JAX_ENABLE_X64"] = "1"
# Or a process that only plans a study would claim most of a GPU that its workers need.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

if TYPE_CHECKING:
    from soilbayes import datasets as datasets
    from soilbayes import distributions as distributions
    from soilbayes import information as information
    from soilbayes import learn as learn
    from soilbayes import models as models
    from soilbayes import report as report
    from soilbayes.api import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        """Import a subpackage, or a module that has the public name, on first use."""
        if name == "__version__":
            return import_module("importlib.metadata").version("soilbayes")
        if name == "__all__":
            return [*import_module("soilbayes.api").__all__, "datasets", "information", "report"]
        if name.isidentifier() and not name.startswith("_"):
            if find_spec(f"soilbayes.{name}"):
                return import_module(f"soilbayes.{name}")
            for home in ("soilbayes.data", "soilbayes.api"):  # Reading a record needs no JAX.
                if name in import_module(home).__all__:
                    return getattr(import_module(home), name)
        raise AttributeError(f"module 'soilbayes' has no attribute {name!r}")

    def __dir__() -> list[str]:
        """List the public names too, for completion in a notebook and for the API reference."""
        return sorted({*globals(), *__getattr__("__all__"), "__all__", "__version__"})
