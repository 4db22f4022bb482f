"""The soil models, error models and priors that a study or a ranking is given."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from soilbayes.bayes.default_priors import preset
from soilbayes.bayes.kinds import strategy_of
from soilbayes.data import Site
from soilbayes.errors import PAPER_ERRORS, ErrorModel, error_model
from soilbayes.exceptions import InputError, check_distinct, unknown
from soilbayes.models import Model, model
from soilbayes.models.parameter import Prior


class Candidates:
    """Every soil model with every error model, and priors for whichever have those parameters.

    Args:
        models: Soil models or their names.
        errors: Error models or their names; ``"all"`` is the paper's eight.
        priors: As for a fit.
        whole: What messages call the whole, such as ``"study"``.
    """

    def __init__(
        self, models: Any, errors: Any, priors: str | Mapping[str, Prior] | None, whole: str
    ) -> None:
        groups = [
            PAPER_ERRORS if str(each).lower() == "all" else [each] for each in several(errors)
        ]
        self.soils = [model(each) for each in several(models)]
        self.errors = [error_model(each) for each in itertools.chain(*groups)]
        check_names("soil model", [soil.name for soil in self.soils], whole)
        check_names("error model", [error.name for error in self.errors], whole)
        self._priors, self._whole = priors or {}, whole

    def posed(
        self, sites: Sequence[Site]
    ) -> dict[tuple[str, str], tuple[Model, ErrorModel, dict[str, Prior]]]:
        """By the names of both, each model as it suits the `sites`, its errors and its priors."""
        found, priors = {}, self._priors
        adapted = {asked: strategy_of(*sites).adapt(asked, sites) for asked in self.soils}
        self._check_priors([*self.soils, *adapted.values()])
        for (asked, soil), error in itertools.product(adapted.items(), self.errors):
            given = soil.presets.get(priors, {}) if isinstance(priors, str) else priors
            declared = {parameter.name for parameter in (*soil.parameters, *error.parameters)}
            chosen = {name: prior for name, prior in given.items() if name in declared}
            found[asked.name, error.name] = soil, error, chosen
        return found

    def _check_priors(self, soils: Sequence[Model]) -> None:
        known = [p.name for soil in soils for p in soil.parameters]
        known += [p.name for error in self.errors for p in error.parameters]
        named = preset(self._priors, soils) if isinstance(self._priors, str) else self._priors
        for name in named.keys() - set(known):
            raise unknown(f"parameter in this {self._whole} called", name, dict.fromkeys(known))


def several(given: Any) -> list[Any]:
    """Return a list from one item, an iterable, or a string of comma-separated names."""
    if isinstance(given, str):
        return [name.strip() for name in given.split(",")]
    return list(given) if isinstance(given, Iterable) else [given]


def check_names(kind: str, names: list[str], whole: str) -> None:
    """Refuse a list that is empty, or has a name twice."""
    if not names:
        raise InputError(f"The {whole} has no {kind}; give at least one.")
    check_distinct(kind, names)


def entry_names(pairs: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Name each pair of a soil model and an error model; by the first, if all share the second."""
    pairs = list(pairs)
    shared = len({errors for _, errors in pairs}) == 1
    return {(soil, errors): soil if shared else f"{soil} with {errors}" for soil, errors in pairs}
