"""The class of fit that answers for each kind of record."""

import os
from typing import Any

from soilbayes import models
from soilbayes.data.incubation.jars import JAR
from soilbayes.data.kinds import CHAMBER
from soilbayes.data.stocks.plots import TRIAL
from soilbayes.errors import ErrorModel
from soilbayes.exceptions import unknown
from soilbayes.results import storage
from soilbayes.results.fit import Fit
from soilbayes.results.jars import JarFit
from soilbayes.results.trial import TrialFit
from soilbayes.runtime.devices import named_device

FITS: dict[str, type[Fit]] = {CHAMBER: Fit, JAR: JarFit, TRIAL: TrialFit}


def fit_from(**fields: Any) -> Fit:
    """Build a fit from its fields, as the class that suits its records."""
    name = next(iter(fields["records"].values())).site.kind.name
    if name not in FITS:
        raise unknown("kind of record called", name, FITS)
    return FITS[name](**fields)


def load(
    path: str | os.PathLike[str],
    model: models.Model | None = None,
    device: str = "cpu",
    cores: int | None = None,
    *,
    errors: ErrorModel | None = None,
) -> Fit:
    """Open a saved fit, of one record or several. Nothing in the file is run.

    Args:
        path: A file that `Fit.save` wrote.
        model: The soil model, if it was your own and you want to solve it again. Any other
            than the fit's is refused.
        device: Where its budgets and scenarios are to run.
        cores: How many cores they may use. By default, all.
        errors: The error model, if it was your own; likewise.
    """
    given: Any = {"soil_model": model, "given_errors": errors, "cores": cores}
    return fit_from(**storage.read(path), **given, device=named_device(device))
