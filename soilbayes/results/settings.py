"""The record of how a fit was made."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Settings:
    """What was asked of a fit, and how it ran. Each of the `options` is an attribute too.

    Attributes:
        model: The soil model's name.
        recipe: The arguments of `soilbayes.model` that build it; empty for a user's own.
        errors: The error model's name.
        priors: Each estimated parameter's unit, meaning and prior, as text.
        fixed: The value of every other parameter, and any drift and weight of the errors.
        split: The time from which the forecast was scored, in ISO 8601.
        substeps: Solver steps to each step of the drivers.
        options: The other options of `soilbayes.fit`, such as ``sampler``, ``holdout``, ``seed``,
            ``max_draws`` and ``from_prior``.
        model_options: All options of a model from the catalogue, the defaults included.
        signature: For a user's own model, a summary of each of its functions and options, by
            which it is known again.
        error_signature: Likewise for a user's own error model.
        prior_arguments: Each prior that is one of numpyro's, as its class and its numbers.
        scoring: If the fit went on to the whole record, ``fixed`` and ``substeps`` at the split.
        streams: For each stream beside the efflux, any drift and weight of its errors.
        n_records: How many records were fitted together.
        starts: The optimiser starts that ran.
        path: How the model was solved: ``compiled``, ``parallel``, ``portable`` or ``closed form``.
        device: Where: ``cpu``, ``gpu`` or ``cpu-batched``.
        cores: How many cores it could use.
        warm_up: The draws per chain that were discarded.
        evaluations: Of the gradient (NUTS) or the density (DREAM), from the warm-up on.
        sampling_seconds: The time that the sampler took for this posterior, with its warm-up.
        seconds: The time that the fit took; if it was resumed or extended, its last run.
        versions: The version of soilbayes and of each library that bears on the result.
        fingerprint: A checksum of the data, the priors and all else that decides the draws.
    """

    model: str
    recipe: dict[str, Any]
    errors: str
    priors: dict[str, dict[str, str]]
    fixed: dict[str, float]
    split: str
    substeps: int
    options: dict[str, Any]
    model_options: dict[str, Any] = field(default_factory=dict)
    signature: dict[str, float | str] = field(default_factory=dict)
    error_signature: dict[str, Any] = field(default_factory=dict)
    prior_arguments: dict[str, Any] = field(default_factory=dict)
    scoring: dict[str, Any] = field(default_factory=dict)
    streams: dict[str, dict[str, float]] = field(default_factory=dict)
    n_records: int = 1
    starts: int = 0
    path: str = ""
    device: str = "cpu"
    cores: int = 1
    warm_up: int = 0
    evaluations: int = 0
    sampling_seconds: float = 0.0
    seconds: float = 0.0
    versions: dict[str, str] = field(default_factory=dict)
    fingerprint: str = ""

    @classmethod
    def of(cls, flat: Mapping[str, Any]) -> "Settings":
        """Undo `flat`: whatever is no field is an option."""
        names = {each.name for each in fields(cls)}
        options = {name: value for name, value in flat.items() if name not in names}
        return cls(
            **{k: v for k, v in flat.items() if k in names and v is not None}, options=options
        )

    def flat(self) -> dict[str, Any]:
        """The fields and the options in one dictionary, as files hold them."""
        values = asdict(self)
        return values.pop("options") | values

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("options", ()):
            raise AttributeError(f"A fit has no setting {name!r}.")
        return self.options[name]
