"""What is assumed of the gap between observed and simulated efflux."""

import re
from dataclasses import dataclass

from soilbayes.errors.correlations import CORRELATIONS, Correlation
from soilbayes.errors.families import LAWS, Law
from soilbayes.errors.scales import SCALES, Scale
from soilbayes.exceptions import InputError, unknown
from soilbayes.models.parameter import Parameter

#: The eight error models of Elshall et al. (2019).
PAPER_ERRORS = ("SLS", "WLS", "SLS-AC", "WLS-AC", "SEP", "WSEP", "SEP-AC", "WSEP-AC")
DEFAULT_ERRORS = "WSEP-EFF"

_NAME = re.compile(rf"(S(?=LS)|[WB]?)({'|'.join(LAWS)})(?:-(.+))?")


@dataclass(frozen=True)
class ErrorModel:
    """A choice of scale, law and correlation. docs/errors.md describes each, and compares them.

    Attributes:
        scale: ``"constant"``, ``"linear"`` in the simulated efflux, or ``"box-cox"``.
        law: ``"LS"`` (normal), ``"SEP"``, ``"T"`` (Student's), ``"ST"`` (skewed t) or ``"SGT"``.
        correlation: ``""`` for none; ``"AC"``, ``"AC2"``, ``"AC+"``, ``"ACR"``, ``"ARMA"`` or
            ``"WD"``, which are fitted jointly; ``"2S"`` or ``"EFF"``, which are fitted afterwards.
    """

    scale: str
    law: str
    correlation: str = ""

    def __post_init__(self) -> None:
        known = {"scale": [*SCALES], "law": [*LAWS], "correlation": [*CORRELATIONS]}
        for kind, parts in known.items():
            if getattr(self, kind) not in parts:
                raise unknown(kind, getattr(self, kind), map(repr, parts))

    @property
    def name(self) -> str:
        """The name that `error_model` takes."""
        prefix = self.sizes.prefix or "S" * (self.law == "LS")
        return "-".join(filter(None, [prefix + self.law, self.correlation]))

    @property
    def sizes(self) -> Scale:
        """The part that `scale` names."""
        return SCALES[self.scale]

    @property
    def shape(self) -> Law:
        """The part that `law` names."""
        return LAWS[self.law]

    @property
    def memory(self) -> Correlation:
        """The part that `correlation` names."""
        return CORRELATIONS[self.correlation]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Its own parameters. Their defaults are where the optimiser starts."""
        return (*self.sizes.parameters(), *self.shape.parameters(), *self.memory.parameters())


def error_model(name: str | ErrorModel = DEFAULT_ERRORS) -> ErrorModel:
    """An error model by name: a letter for the scale, the law, and the correlation after a dash.

    The letter is W for a linear scale and B for Box-Cox. So ``WSEP-EFF`` has a linear scale,
    the SEP law, and a likelihood weighted by the effective number of observations.
    """
    if isinstance(name, ErrorModel):
        return name
    match = _NAME.fullmatch(str(name).strip().upper())
    if match is None or (match[3] or "") not in CORRELATIONS:
        raise InputError(
            f"There is no error model {name!r}; choose from SLS, SEP, T, ST or SGT, with W or B "
            "in front (WLS, BST) and any one of -AC, -AC2, -AC+, -ACR, -ARMA, -WD, -2S or -EFF."
        )
    scale = {"W": "linear", "B": "box-cox"}.get(match[1], "constant")
    return ErrorModel(scale, match[2], match[3] or "")
