"""The record of how a fit was made."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    """What was asked of a fit, and how it ran.

    Attributes:
        model: The soil model's name.
        recipe: The arguments of `soilbayes.model` that build it; empty for a user's own.
        errors: The error model's name.
        sampler: The sampler's name.
        priors: Each estimated parameter's unit, meaning and prior, as text.
        fixed: The value of every other parameter, and any persistence and weight of the errors.
        holdout: The share of the period kept for validation.
        split: The end of the calibration period, in ISO 8601.
        seed: The random seed.
        max_draws: The budget of draws per chain.
        starts: The optimiser starts that ran.
        from_prior: Whether the chains started from the prior, and not at the best mode.
        substeps: Solver steps to each step of the drivers.
        path: How the model was solved: ``compiled``, ``portable`` or ``closed form``.
        device: Where: ``cpu``, ``gpu`` or ``cpu-batched``.
        cores: How many cores it could use.
        warm_up: The draws per chain that were discarded.
        evaluations: Of the gradient (NUTS) or the density (DREAM), from the warm-up on.
        sampling_seconds: The time that the sampler took, with its warm-up.
        seconds: The time that the fit took; if it was resumed or extended, its last run.
        versions: The version of soilbayes and of each library that bears on the result.
        fingerprint: A checksum of the data, the priors and all else that decides the draws.
        signature: For a user's own model, a summary of each of its functions and options, by
            which it is known again. Files of format 1 have none.
    """

    model: str
    recipe: dict[str, Any]
    errors: str
    sampler: str
    priors: dict[str, dict[str, str]]
    fixed: dict[str, float]
    holdout: float
    split: str
    seed: int
    max_draws: int
    starts: int
    from_prior: bool
    substeps: int
    path: str
    device: str
    cores: int
    warm_up: int
    evaluations: int
    sampling_seconds: float
    seconds: float
    versions: dict[str, str]
    fingerprint: str
    signature: dict[str, float | str] = field(default_factory=dict)
