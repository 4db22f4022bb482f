"""All that a problem asks of the kind of its records."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import xarray as xr
from jaxtyping import Bool

from soilbayes.bayes.hierarchy import Sharing
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.prediction import Predictor
from soilbayes.bayes.priors import Priors
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors import ErrorModel
from soilbayes.models import Model, Parameter

#: By the name of each fold and then of each record, the observations that the fold hides.
Folds: TypeAlias = dict[str, dict[str, Bool[np.ndarray, " reading"]]]


class Strategy(abc.ABC):
    """How one kind of record is observed, and what a fit of it assumes by default.

    Attributes:
        model: The default soil model.
        errors: The default error model.
        holdout: The default of that option of a fit.
        predictor: What runs draws over a record, and tabulates their predictions.
        fold: What one of the `folds` leaves out, such as ``"site"``. Without any, a ranking
            forecasts from rolling origins.
        negligible: The share by which a model may predict worse, and still not be beaten.
    """

    model: str
    errors: str
    holdout: float | None = 0
    predictor: type[Predictor] = Predictor
    fold: str = ""
    negligible: float = 0.0

    @abc.abstractmethod
    def ranked(self, sites: Sequence[Site]) -> Sequence[str]:
        """The models that a ranking compares by default."""

    @abc.abstractmethod
    def adapt(self, model: Model, sites: Sequence[Site]) -> Model:
        """The form of a model that these records can drive. That form must come back unchanged."""

    @abc.abstractmethod
    def likelihood(
        self,
        site: Site,
        model: Model,
        errors: ErrorModel,
        substeps: int,
        compiled: bool,
        estimates: Mapping[str, float],
    ) -> Likelihood:
        """Build a record's likelihood, in which its `Site.hidden` readings count for nothing."""

    def check(self, errors: ErrorModel, sites: Sequence[Site], streams: bool) -> None:  # noqa: B027
        """Refuse errors, records or further `streams` that cannot be fitted together."""

    def declared(
        self, parameters: Sequence[Parameter], model: Model, sites: Sequence[Site]
    ) -> Sequence[Parameter]:
        """The parameters of the model and the errors, with the priors that suit these records."""
        return parameters

    def constants(self, site: Site, model: Model) -> Mapping[str, float]:
        """The parameters whose values are known for a record, unless the user gives others."""
        return {k: value for k, value in site.kind.constants.items() if k in model.defaults}

    def sharing(self, model: Model, estimated: Sequence[str], sites: Sequence[Site]) -> Sharing:
        """Which of the model's `estimated` parameters differ between several records, and how."""
        return Sharing(estimated if model.local is None else model.local)

    def notes(
        self, sites: Mapping[str, Site], model: Model, errors: ErrorModel, priors: Priors
    ) -> Iterable[Finding]:
        """What a reader of the fit must know of how it was posed."""
        return ()

    def judged(self, draws: xr.Dataset) -> Iterable[Finding]:
        """What the posterior shows to be wrong with the model."""
        return ()

    def reworded(self, finding: Finding) -> Finding | None:
        """A finding as it holds for this kind, or None if it does not."""
        return finding

    def findings(self, found: Iterable[Finding]) -> list[Finding]:
        """Those of some findings that hold for this kind, each `reworded`."""
        return [finding for finding in map(self.reworded, found) if finding]

    def left_out(self, sites: Mapping[str, Site]) -> str:
        """What one of the `folds` of these records leaves out."""
        return self.fold

    def folds(self, sites: Mapping[str, Site], count: int | None) -> Folds:
        """What a ranking leaves out in turn: its usual number of parts, or `count`."""
        return {}
