"""Refuse what cannot be fitted, before any work is done."""

import os
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from soilbayes.data.site import Site
from soilbayes.diagnostics.convergence import MANY_CHAINS, SUPERCHAINS
from soilbayes.exceptions import InputError, check_whole_number, unknown
from soilbayes.optimise.modes import USUAL_STARTS
from soilbayes.runtime.devices import check_name

SAMPLERS = ("nuts", "dream")
MIN_OBSERVATIONS, _MIN_CALIBRATED = 30, 18
_CHAINS, _BATCHED_CHAINS, _MOST_CHAINS = 4, 256, 4096
#: Up to this many times `starts` run, until enough of them agree on the best mode.
_SEARCH_FACTOR = 4
_LEAST = {"seed": 0, "max_draws": 10, "min_draws": 0}
_LEAST_IF_GIVEN = {"chains": 2, "starts": 1, "substeps": 1, "cores": 1}


@dataclass(frozen=True)
class Options:
    """How to fit. The arguments of `soilbayes.fit` explain the fields."""

    sampler: str = "nuts"
    holdout: float = 1 / 3
    seed: int = 0
    chains: int | None = None
    max_draws: int = 5000
    min_draws: int = 0
    starts: int | None = None
    from_prior: bool = False
    substeps: int | None = None
    device: str = "auto"
    checkpoint: str | os.PathLike[str] | None = None
    overwrite: bool = False
    cores: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS:
            raise unknown("sampler", self.sampler, SAMPLERS)
        if self.from_prior and self.sampler != "dream":
            raise InputError("Only DREAM can start from the prior; choose the sampler dream.")
        for name, least in (_LEAST | _LEAST_IF_GIVEN).items():
            value = getattr(self, name)
            if value is None and name in _LEAST_IF_GIVEN:
                continue
            check_whole_number(name, value, least)
        if self.checkpoint is not None and (
            not isinstance(self.checkpoint, str | os.PathLike) or Path(self.checkpoint).is_dir()
        ):
            raise InputError(f"checkpoint is {self.checkpoint!r}; give a file, such as 'fit.npz'.")
        check_name(self.device)
        chains = vars(self)["chains"] = self.n_chains
        if chains >= MANY_CHAINS and (chains % SUPERCHAINS or chains > _MOST_CHAINS):
            raise InputError(
                f"chains is {chains}; from {MANY_CHAINS} up they start in {SUPERCHAINS} equal "
                f"groups, so give a multiple of {SUPERCHAINS}, and at most {_MOST_CHAINS}."
            )
        if self.device == "auto" and chains < MANY_CHAINS:  # So few cannot fill a GPU.
            vars(self)["device"] = "cpu"

    @property
    def n_chains(self) -> int:
        """Those asked for, or the device's usual number."""
        return int(self.chains or (_CHAINS if self.device in ("auto", "cpu") else _BATCHED_CHAINS))

    @property
    def most_starts(self) -> int:
        """Where the search gives up."""
        return _SEARCH_FACTOR * (self.starts or USUAL_STARTS)

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """The options by keyword, with a clear message for a mistyped one."""
        names = [field.name for field in fields(cls)]
        for name in given.keys() - set(names):
            raise unknown("option", name, ["errors", "priors", *names])
        return cls(**given)


def calibration_end(site: Site, holdout: float = Options.holdout) -> pd.Timestamp:
    """The time that leaves `holdout` of the period after it. Refuses a record unfit to fit."""
    if not isinstance(site, Site):
        raise InputError(
            f"A fit needs a Site, not a {type(site).__name__}; pass it to sb.read first."
        )
    if not isinstance(holdout, Real) or not 0 <= holdout < 1:
        raise InputError(f"holdout is {holdout!r}; give a share from 0 to below 1, such as 0.33.")
    if site.record["efflux"].isna().all():
        raise InputError(
            f"{site.name} holds no efflux to fit; name it with --column efflux=NAME, or pass "
            "this file as --drivers (drivers=) beside the chamber record."
        )
    times, efflux = site.observations["time"], site.observations["efflux"]
    end = times.max() - holdout * (times.max() - times.min()) if len(times) else pd.NaT
    calibration = efflux[times <= end]
    if len(efflux) < MIN_OBSERVATIONS:
        raise InputError(
            f"Only {len(efflux)} observations have drivers, and a fit needs {MIN_OBSERVATIONS}; "
            "use a longer record."
        )
    if len(calibration) < _MIN_CALIBRATED:
        raise InputError(
            f"Only {len(calibration)} observations fall in the calibration period, and a fit needs "
            f"{_MIN_CALIBRATED} there; use a longer record or a smaller holdout."
        )
    if calibration.min() == calibration.max() or calibration.mean() <= 0:
        raise InputError(
            "The efflux is constant or on average negative, which no soil model can follow; "
            "check that the column is the efflux, counted positive towards the air."
        )
    return pd.Timestamp(end).as_unit("us")
