"""Name a table's series, and say what each measures, where, and under which treatment."""

from collections.abc import Mapping

import pandas as pd

from soilbayes.data.meaning.identity import DESCRIPTION, FACETS
from soilbayes.data.meaning.labels import (
    UNLABELLED,
    are_treatments,
    component_of,
    components_in,
    is_control,
)

#: The facets by which drivers are matched to collars. The last is the collar's own label.
PLACES = ("site", "block", "plot", "treatment", "collar")


def collar_names(labels: pd.DataFrame, facets: Mapping[str, str]) -> pd.Series | None:
    """Name each series by its finest label, after as many broader ones as make it unique.

    `labels` has a row for each series, and `facets` says what each of its columns holds. The
    result is None if they name no collar.
    """
    finest_first = [heading for facet in FACETS for heading in facets if facets[heading] == facet]
    places = [h for h in finest_first if facets[h] not in ("treatment", "component")]
    if len(labels) == 1:
        return labels[places[0]] if places else None
    # Without a multiplexer, every reading is of port 0.
    needed = [h for h in places if set(labels[h]) - {"0", UNLABELLED}][:1]
    for heading in finest_first:
        told = len(labels[needed].drop_duplicates()) if needed else 1
        if heading not in needed and len(labels[[*needed, heading]].drop_duplicates()) > told:
            needed.append(heading)
    broader = sorted(needed[1:], key=lambda h: (h in places, labels.columns.get_loc(h)))
    names = labels[[*broader, needed[0]]].agg(" ".join, axis=1)
    return names.mask(names.duplicated(keep=False), labels[needed].agg("/".join, axis=1))


def components(labels: pd.DataFrame, facets: Mapping[str, str], names: pd.Series) -> pd.Series:
    """Return each series' component, such as Rs or Rh, from its name or its labels.

    A treatment other than the control is a component of its own, or follows that of a rootless
    collar, so that it is never averaged with another.
    """
    kinds = names.map(component_of)
    telling = [
        heading
        for facet in ("component", "treatment", "collar")
        for heading in facets
        if facets[heading] == facet
        and (facet != "collar" or are_treatments(labels[heading].unique()))
    ]
    for heading in telling:
        column = labels[heading]
        named = components_in(column.unique()) or {}
        said = column.map(lambda label: named.get(label) or component_of(label))  # noqa: B023
        kinds = kinds.where(kinds != "Rs", said)
    for heading in (h for h in telling if facets[h] != "collar"):
        column = labels[heading]
        if components_in(column.unique()):
            continue
        # Among rootless collars, the shortest label is taken to mean just that.
        plain = min((label for label in column if component_of(label) == "Rh"), key=len, default="")
        varies = column.groupby(kinds).transform("nunique") > 1
        varies |= kinds.eq("Rs") & (column.nunique() > 1)
        treated = varies & ~column.map(is_control) & (column != plain)
        kinds = kinds.mask(treated, column.where(kinds == "Rs", kinds + ", " + column))
    return kinds


def design(labels: pd.DataFrame, facets: Mapping[str, str]) -> pd.DataFrame:
    """Return each series' labels for the `PLACES`, and further labels under their headings."""
    kept = {
        facet: labels[headings].agg(" ".join, axis=1)
        for facet in PLACES
        if (headings := [h for h in facets if facets[h] == facet])
    }
    collars = [h for h in facets if facets[h] == "collar" and labels[h].nunique() > 1]
    further = collars * (len(collars) > 1) + [h for h in facets if facets[h] == DESCRIPTION]
    kept |= {f"{h} (as read)" if h in (*FACETS, "time") else h: labels[h] for h in further}
    return pd.DataFrame(kept, labels.index)
