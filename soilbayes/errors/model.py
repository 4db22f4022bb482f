"""What is assumed of the gap between observed and simulated efflux."""

import re
from dataclasses import dataclass, replace
from typing import Any

from soilbayes.choices import DEFAULT_ERRORS
from soilbayes.errors.correlations import JOINT_CORRELATIONS, Correlation
from soilbayes.errors.families import FAMILIES, Family, NamedFamily
from soilbayes.errors.jars import Replicates
from soilbayes.errors.lasting import Lasting
from soilbayes.errors.scales import SCALES, Scale
from soilbayes.errors.two_step import TwoStep
from soilbayes.exceptions import InputError, unknown
from soilbayes.models.parameter import Parameter

#: The eight error models of Elshall et al. (2019).
PAPER_ERRORS = ("SLS", "WLS", "SLS-AC", "WLS-AC", "SEP", "WSEP", "SEP-AC", "WSEP-AC")
CORRELATIONS = {
    correlation.name: correlation
    for correlation in (
        Correlation(),
        *JOINT_CORRELATIONS,
        TwoStep(),
        TwoStep(weighted=True),
        Replicates(),
        Lasting(),
    )
}

_NAME = re.compile(rf"(S(?=LS)|[WB]?)({'|'.join(FAMILIES)})(?:-(.+))?")


@dataclass(frozen=True, init=False, repr=False)
class ErrorModel:
    """How readings scatter around the simulated efflux. Give each part by name, or as an object.

    Attributes:
        scale: ``"constant"``, ``"linear"`` in the simulated efflux, ``"box-cox"``, or a `Scale`.
        family: ``"LS"`` (normal), ``"SEP"``, ``"T"`` (Student's), ``"ST"`` (skewed t), ``"SGT"``,
            any numpyro distribution, or a `Family` with parameters of its own.
        correlation: ``""`` for none; ``"AC"``, ``"AC2"``, ``"AC+"``, ``"ACR"``, ``"ARMA"`` or
            ``"WD"``, which are fitted jointly; ``"2S"`` or ``"EFF"``, which are fitted in two
            steps; or a `Correlation`.
    """

    scale: Scale
    family: Family | NamedFamily
    correlation: Correlation

    def __init__(
        self, scale: str | Scale, family: Any, correlation: str | Correlation = ""
    ) -> None:
        if not isinstance(family, str | Family | NamedFamily):
            family = Family(family)
        vars(self).update(
            scale=_part("scale", scale, Scale, SCALES),
            family=_part("family", family, Family | NamedFamily, FAMILIES),
            correlation=_part("correlation", correlation, Correlation, CORRELATIONS),
        )

    @property
    def name(self) -> str:
        """The shorthand that `error_model` takes. A part of your own is named in brackets."""
        prefix = self.scale.prefix or "S" * (self.family.name == "LS")
        return "-".join(filter(None, [prefix + self.family.name, self.correlation.name]))

    @property
    def in_catalogue(self) -> bool:
        """Whether the name alone says all about this error model."""
        return (
            self.scale in SCALES.values()
            and self.family in FAMILIES.values()
            and self.correlation in CORRELATIONS.values()
        )

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters of all three parts. Their defaults are where the optimiser starts."""
        return (*self.scale.parameters, *self.family.parameters, *self.correlation.parameters)

    @property
    def two_step(self) -> bool:
        """Whether the correlation is estimated from the residuals, outside the likelihood."""
        return isinstance(self.correlation, TwoStep)

    @property
    def weighted(self) -> bool:
        """Whether the likelihood is scaled down to the effective number of observations."""
        return self.correlation == TwoStep(weighted=True)

    def __repr__(self) -> str:
        return f"{self.name} errors, with {', '.join(p.name for p in self.parameters)}"


def error_model(name: str | ErrorModel = DEFAULT_ERRORS, *, family: Any = None) -> ErrorModel:
    """An error model by name: a letter for the scale, the family, and a dash and the correlation.

    The letter is W for a linear scale and B for Box-Cox. So ``WSEP-EFF`` has a linear scale,
    the SEP family, and a likelihood weighted by the effective number of observations.

    Args:
        name: That name, or an error model.
        family: A numpyro distribution or a `Family`, in place of the one that is named.
    """
    if family is not None:
        return replace(error_model(name), family=family)
    if isinstance(name, ErrorModel):
        return name
    if not isinstance(name, str):
        raise InputError(
            f"The errors are a {type(name).__name__}; give a name such as 'WSEP-AC', or for a "
            "distribution of your own sb.error_model(family=...)."
        )
    match = _NAME.fullmatch(name.strip().upper())
    if match is None or (match[3] or "") not in CORRELATIONS:
        raise InputError(
            f"There is no error model {name!r}; choose from SLS, SEP, T, ST or SGT, with W or B "
            "in front (WLS, BST) and any one of -AC, -AC2, -AC+, -ACR, -ARMA, -WD, -2S or -EFF."
        )
    scale = {"W": "linear", "B": "box-cox"}.get(match[1], "constant")
    return ErrorModel(scale, match[2], match[3] or "")


def _part(kind: str, given: Any, classes: Any, named: dict[str, Any]) -> Any:
    if isinstance(given, classes):
        return given
    if not isinstance(given, str) or given not in named:
        raise unknown(kind, given, map(repr, named))
    return named[given]
