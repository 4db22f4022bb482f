"""Which collar each row belongs to, and which component of respiration that collar measures."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from soilbayes.data.notation.names import simplified

_ROOTLESS = re.compile(
    r"trench|heterotroph|root_?(free|less|ex|remov|cut)|(no|without)_?roots?|girdl"
    r"|deep_?collar|(^|_)r_?h(et)?\d*(_|$)"
)
_NEGATED = re.compile(r"(^|_)(no|not|non|un)_?(trench|girdl)")
_CONTROL = re.compile(
    r"c|ck|con(trol)?|ct(r?l)?|amb(ient)?|intact|total|none|r_?s(oil)?|sr|shallow(_?collar)?"
    r"|unlabelled|(no|not|non|un)_?(trench|girdl|treat).*"
)


def component_of(label: object) -> str:
    """Rs, Rh or Ra, from a collar's name or treatment. Efflux is Rs unless it says otherwise."""
    plain = simplified(str(label))
    if _ROOTLESS.search(plain) and not _NEGATED.search(plain):
        return "Rh"
    if re.fullmatch(r"r_?a(_?\d+)?(_.*)?|autotrophic", plain):
        return "Ra"
    return {"reco": "Reco", "nee": "NEE"}.get(plain, "Rs")


def tidy_label(label: object) -> str:
    """A label as text, in which ``1``, ``01`` and ``1.0`` are the same."""
    text = "unlabelled" if pd.isna(label) else str(label).strip()
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", text)


def collar_labels(names: Sequence[pd.Series], treatments: Sequence[pd.Series]) -> pd.Series | None:
    """The first column's labels, each after its plot or treatment if it recurs in several."""
    columns = [_texts(column) for column in names] + [_treatment(t) for t in treatments]
    if not names:
        columns = [column for column in columns if column.nunique() > 1]
    if not columns:
        return None
    labels = columns[0]
    for column in columns[1:]:
        if (column.groupby(labels).nunique() > 1).any():
            labels = _texts(column.astype(str) + " " + labels.astype(str))
    return labels


def components(
    collars: pd.Series, heading: str, treatments: Sequence[pd.Series], declared: Mapping[str, str]
) -> pd.Series:
    """Each row's component, from the format, the efflux's heading, the collar or the treatment.

    A treatment that is neither a control nor rootless is a component of its own, so that it is
    never averaged with another.
    """
    of_all = declared.get("0", component_of(heading))
    found = relabelled(
        collars, lambda c: declared.get(c, component_of(c) if of_all == "Rs" else of_all)
    )
    for column in map(_treatment, treatments):
        kinds = {label: component_of(label) for label in column.unique()}
        if len(kinds) > 1:
            kinds |= {
                label: label
                for label, kind in kinds.items()
                if kind == "Rs" and not _CONTROL.fullmatch(simplified(label))
            }
        found = found.astype(str).where(found != "Rs", column.map(kinds).astype(str))
    return found


def relabelled(column: pd.Series, rename: Callable[[Any], str]) -> pd.Series:
    """A categorical column with each distinct label renamed, which may merge some."""
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    return pd.Series(pd.Categorical([*map(rename, labels)]).take(codes), column.index)


def _texts(column: pd.Series) -> pd.Series:
    return relabelled(column, tidy_label)


def _treatment(column: pd.Series) -> pd.Series:
    """The labels, with yes and no spelled out under a heading such as ``trenched``."""
    labels = _texts(column)
    if component_of(column.name) != "Rh":
        return labels
    meanings = dict.fromkeys(["1", "true", "yes", "y", "t", "x"], "trenched")
    meanings |= dict.fromkeys(["0", "false", "no", "n", "f"], "control")
    return relabelled(labels, lambda label: meanings.get(label.lower(), label))
