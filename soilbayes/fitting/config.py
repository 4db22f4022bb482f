"""The options of a fit, declared once.

The keywords and help of `soilbayes.fit`, the commands' flags, a fit's stored settings and its
fingerprint all come from the fields of `Config`. The command's help imports this module, so it
must import no library.
"""

import inspect
import os
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from soilbayes.choices import DEVICES, HOLDOUT, MANY_CHAINS, SUPERCHAINS, USUAL_STARTS
from soilbayes.exceptions import InputError, check_whole_number, unknown

_CHAINS, _BATCHED_CHAINS, _MOST_CHAINS = 4, 256, 4096
#: Up to this many times `starts` run, until enough of them agree on the best mode.
_SEARCH_FACTOR = 4

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Option(NamedTuple):
    """All that is known of an option, beside its name and default.

    Attributes:
        help: What it does.
        group: Under which heading the commands list it. Without one it has no flag, and no fit
            stores it.
        decisive: Whether it changes the draws, and so belongs to the fingerprint.
        least: The smallest value of a whole number.
        choices: The values of a name.
    """

    help: str
    group: str = ""
    decisive: bool = False
    least: int | None = None
    choices: tuple[str, ...] = ()


def _option(default: Any, *about: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*about, **more)})


@dataclass(frozen=True)
class Config:
    """How to fit. Each field's declaration explains it."""

    # fmt: off
    sampler: str = _option(
        "nuts", "nuts for a fit and dream, MT-DREAM(ZS), for a study; both sample one posterior. "
        "laplace approximates it in seconds, and says how well.",
        "sampling", decisive=True, choices=("nuts", "dream", "laplace"))
    holdout: float | None = _option(
        None, "The share of the period, at its end, that is never learnt from. By default a "
        "chamber's fit is scored on the last third and then learns from it too, but a study holds "
        "it out. Of jars and plots, nothing is held out.",
        "assumptions", decisive=True)
    seed: int = _option(
        0, "The same seed gives the same draws, on any number of cores.",
        "running", decisive=True, least=0)
    chains: int | None = _option(
        None, "How many chains to run: by default 4, or 256 on a GPU. From 32 up, a multiple of 8.",
        "sampling", decisive=True, least=2)
    max_draws: int = _option(
        5000, "The budget of draws per chain, after the first warm-up. Above its default it also "
        "raises the limit on a fit's work.", "sampling", least=10)
    min_draws: int = _option(
        0, "Keep at least so many draws per chain. Raise it to extend a finished fit.",
        "sampling", least=0)
    starts: int | None = _option(
        None, "Optimiser starts: by default 48, and 128 unless nearly all agree. Up to four "
        "times as many run until four agree on the best mode.", "sampling", least=1)
    from_prior: bool = _option(
        False, "Start DREAM from the prior, not at the best mode, as a check on it.",
        "sampling", decisive=True)
    substeps: int | None = _option(
        None, "Solver steps to each step of the drivers. By default, as many as the fit needs.",
        "sampling", decisive=True, least=1)
    device: str = _option(
        "auto", "cpu, gpu, or auto: the CPU for under 32 chains, and for more whichever is faster "
        "at this job. cpu-batched runs the GPU's code on the CPU.",
        "running", decisive=True, choices=DEVICES)
    checkpoint: str | os.PathLike[str] | None = _option(  # noqa: RUF009
        None, "A file that is kept up to date as the fit runs. The same call goes on from it, to "
        "the same draws; with a larger min_draws or max_draws it adds to a finished fit.")
    overwrite: bool = _option(
        False, "Start afresh if the checkpoint is another fit's. By default that is refused.")
    cores: int | None = _option(None, "How many cores to use. By default, all.", "running", least=1)
    progress: bool = _option(True, "Whether to show progress.")
    # fmt: on

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if option.choices and value not in option.choices:
                raise unknown(name, value, option.choices)
            if option.least is not None and not (value is getattr(Config, name) is None):
                check_whole_number(name, value, option.least)
        if self.from_prior and self.sampler != "dream":
            raise InputError("Only DREAM can start from the prior; choose the sampler dream.")
        if self.min_draws and self.sampler == "laplace":
            raise InputError("An approximation has no chains to extend; choose the sampler nuts.")
        if self.checkpoint is not None and (
            not isinstance(self.checkpoint, str | os.PathLike) or Path(self.checkpoint).is_dir()
        ):
            raise InputError(f"checkpoint is {self.checkpoint!r}; give a file, such as 'fit.npz'.")
        chains = vars(self)["chains"] = self.n_chains
        if chains >= MANY_CHAINS and (chains % SUPERCHAINS or chains > _MOST_CHAINS):
            raise InputError(
                f"chains is {chains}; from {MANY_CHAINS} up they start in {SUPERCHAINS} equal "
                f"groups, so give a multiple of {SUPERCHAINS}, and at most {_MOST_CHAINS}."
            )
        if self.device == "auto" and chains < MANY_CHAINS:  # So few cannot fill a GPU.
            vars(self)["device"] = "cpu"

    @classmethod
    def of(cls, **given: Any) -> "Config":
        """Take the options by keyword, with a clear message for a mistyped one."""
        for name in given.keys() - OPTIONS.keys():
            raise unknown("option", name, ["errors", "priors", *OPTIONS])
        return cls(**given)

    @property
    def n_chains(self) -> int:
        """The number of chains asked for, or the device's usual number."""
        return int(self.chains or (_CHAINS if self.device in ("auto", "cpu") else _BATCHED_CHAINS))

    @property
    def most_starts(self) -> int:
        """The number of starts at which the search gives up."""
        return _SEARCH_FACTOR * (self.starts or USUAL_STARTS)

    @property
    def scored_share(self) -> float:
        """The share of the period, at its end, that is forecast from the rest."""
        return HOLDOUT if self.holdout is None else self.holdout

    def stored(self, only_decisive: bool = False) -> dict[str, Any]:
        """The options that a fit stores, or those that decide its draws, as plain values."""
        names = [name for name, o in OPTIONS.items() if (o.decisive if only_decisive else o.group)]
        values = {name: getattr(self, name) for name in names}
        return {name: v.item() if hasattr(v, "item") else v for name, v in values.items()}


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Config)}


def takes_options(function: _Function) -> _Function:
    """Spell out a function's ``**options`` in its signature, and at the end of its docstring."""
    signature = inspect.signature(function)
    *parameters, _ = signature.parameters.values()
    lines = [inspect.getdoc(function) or ""]
    for each in (each for each in fields(Config) if each.name not in signature.parameters):
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(each.name, kind, default=each.default))
        text = f"{each.name}: {OPTIONS[each.name].help}"
        lines.append(textwrap.fill(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8))
    function.__doc__ = "\n".join(lines)
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function
