"""The layout of an experiment: each collar's treatment, its plot and its block."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from soilbayes.data.meaning.labels import UNLABELLED, in_order, is_control
from soilbayes.data.notation.names import role_of, simplified

#: The name of the only treatment, where a file gives none.
ALL = "all"
_REPLICATE = re.compile(r"rep(licate)?(_|id|no|nr|num|$)")
_SUBPLOT = re.compile(r"sub_?plot")
#: In a crossing of factors, such labels say nothing without their heading.
_BARE = re.compile(r"(?i)[\d.]+|yes|no|y|n|true|false")
#: A label that only counts the plots.
_COUNT = re.compile(r"(?i)(plot|rep|p|r)?[\W_]*(\d+|[a-z]|[ivx]+)")
_NOTHING_DONE = ("0", "no", "false")


def lay_out(
    labels: pd.DataFrame, facets: Mapping[str, str], kinds: pd.Series, notes: list[str]
) -> pd.DataFrame:
    """Return by collar its ``treatment``, ``component``, ``block`` and ``plot``.

    The plot is the unit of replication: the part of the coarsest place below the block that has
    one treatment. Its label is unique. Rows are in the order of the treatments, a control first.

    Args:
        labels: By collar, a column for each heading that describes it.
        facets: What each column of `labels` holds.
        kinds: By collar, its component.
        notes: The notes for the user, to which this appends what it took as plot and block.
    """
    labels, kinds = labels.rename_axis(None), kinds.rename_axis(None)
    factors = _factors(labels, facets, kinds)
    treatments = _treatment_names(factors)
    blocks, levels = _nesting(labels, facets, treatments)
    collars = labels.index.to_series()
    block = _joined(labels, blocks)
    if not levels:
        plot, meaning = collars, "each collar as a plot"
    else:
        whole = _named_apart(labels[levels[0]], [block])
        plot = _named_apart(labels[levels[0]], [block, treatments])
        meaning = f"each {levels[0]!r} as a plot"
        if plot.nunique() > whole.nunique():
            meaning = f"each {levels[0]!r} under each treatment as a plot"
            if (split := _split_plots(labels, levels, block, factors, kinds)) is not None:
                block, blocks = split, levels[:1]
                plot = block + " " + treatments
    if blocks:
        meaning += f", and each {' and '.join(map(repr, blocks))} as a block"
    notes.append(f"Took {meaning}. Plots are the replicates; name others with --design (design=).")

    layout = pd.DataFrame({"treatment": treatments, "component": kinds, "block": block})
    layout = layout.assign(plot=plot).astype(str)
    untreated = factors.map(_is_untreated).all(axis=1)
    ranks = layout.assign(collar=collars).apply(_natural_ranks).assign(treated=~untreated)
    return layout.loc[ranks.sort_values(["treated", "treatment", "block", "plot", "collar"]).index]


def _factors(labels: pd.DataFrame, facets: Mapping[str, str], kinds: pd.Series) -> pd.DataFrame:
    """Return the columns that make up a treatment, so that none mixes two components."""
    headings = [heading for heading, facet in facets.items() if facet == "treatment"]
    telling: list[str] = []
    for heading in headings:
        if _joined(labels, [*telling, heading]).nunique() > _joined(labels, telling).nunique():
            telling.append(heading)
    shown = telling or headings[: int(kinds.nunique() == 1)]
    factors = pd.DataFrame({h: _with_control(labels[h]) for h in shown}, labels.index)
    if kinds.groupby(_joined(factors, list(factors))).nunique().max() > 1:
        return factors.assign(component=kinds)
    return factors


def _with_control(factor: pd.Series) -> pd.Series:
    """Call ``None`` or a blank the control, unless there is another."""
    nothing = factor.str.lower().isin(["none", UNLABELLED])
    return factor if factor[~nothing].map(is_control).any() else factor.mask(nothing, "control")


def _is_untreated(label: str) -> bool:
    return label != UNLABELLED and (is_control(label) or label.lower() in _NOTHING_DONE)


def _treatment_names(factors: pd.DataFrame) -> pd.Series:
    """Name each collar's treatment by its label, or by those of all crossed factors."""
    if len(factors.columns) < 2:
        return _joined(factors, list(factors)).replace("", ALL)
    spelled = {
        heading: f"{heading} " + factor if factor.str.fullmatch(_BARE).all() else factor
        for heading, factor in factors.items()
    }
    names = pd.DataFrame(spelled).agg(" + ".join, axis=1)
    return names.str.replace(r"^(.+?)( \+ \1)+$", r"\1", regex=True)


def _nesting(
    labels: pd.DataFrame, facets: Mapping[str, str], treatments: pd.Series
) -> tuple[list[str], list[str]]:
    """Return the headings of the blocks, and of the places between block and collar.

    Both run from the coarsest to the finest.
    """
    varying = [heading for heading in labels if labels[heading].nunique() > 1]
    sites, blocks, plots, finer = (
        [heading for heading in varying if facets[heading] == facet]
        for facet in ("site", "block", "plot", "collar")
    )
    replicates = [heading for heading in finer if _REPLICATE.match(simplified(heading))]
    for heading in replicates if plots else []:
        # A replicate may be a block of plots, or one of the collars in a plot.
        holds_plots = labels.groupby(plots)[heading].nunique().max() == 1
        if holds_plots or varying.index(heading) < varying.index(plots[0]):
            blocks.append(heading)
    places = [
        heading
        for heading in finer
        if heading not in blocks
        and len(labels.groupby(heading)) < len(labels)
        and (heading in replicates or _holds_collars(heading, len(finer)))
    ]
    blocks, levels = sites + blocks, plots + places
    if treatments.nunique() == 1:
        return blocks, levels
    # A block holds several treatments. A place that holds only one is their replicate, or if
    # each treatment has just one such place, another name for that treatment.
    for depth in range(1, len(blocks) + 1):
        place = _joined(labels, blocks[:depth])
        if treatments.groupby(place).nunique().max() == 1:
            first = depth - 1 if place.nunique() > treatments.nunique() else depth
            return blocks[: depth - 1], blocks[first:] + levels
    return blocks, levels


def _holds_collars(heading: str, n_headings: int) -> bool:
    """Whether a heading names a place with several collars, and not a position in each place."""
    name = simplified(heading)
    unknown = role_of(heading) is None and not re.match("label|sample|spot|id|name|file", name)
    return n_headings > 1 and bool(unknown or _SUBPLOT.match(name) or name.startswith("location"))


def _split_plots(
    labels: pd.DataFrame,
    levels: Sequence[str],
    block: pd.Series,
    factors: pd.DataFrame,
    kinds: pd.Series,
) -> pd.Series | None:
    """Name the whole plots, if a label under several treatments is one place, and not several.

    Each treatment may as well number its own plots from 1. So it takes some sign of a split: a
    trenched collar beside an intact one, subplots, names, or numbers that run on through blocks.
    """
    plot = labels[levels[0]]
    whole = _named_apart(plot, [block])
    treatments = _joined(factors, list(factors))
    has_subplots = any(
        _SUBPLOT.match(simplified(heading))
        and treatments.groupby([whole, labels[heading]]).nunique().max() == 1
        for heading in labels
        if heading != levels[0]
    )
    run_on = block.nunique() > 1 and plot.nunique() == whole.nunique()
    run_on |= not plot.str.fullmatch(_COUNT).all()
    if has_subplots or run_on or (factors.groupby(whole).nunique().max() == 1).any():
        return whole
    if kinds.groupby(whole).nunique().max() == 1:
        return None
    others = [factor for _, factor in factors.items() if factor.groupby(kinds).nunique().min() > 1]
    return _named_apart(plot, [block, *others])


def _joined(labels: pd.DataFrame, headings: Sequence[str]) -> pd.Series:
    if not headings:
        return pd.Series("", labels.index)
    return labels[list(headings)].agg(" ".join, axis=1)


def _named_apart(labels: pd.Series, broader: Sequence[pd.Series]) -> pd.Series:
    """Put before the `labels` each of the `broader` ones under which some of them recur."""
    names = labels
    for column in broader:
        if column.groupby(names).nunique().max() > 1:
            names = column + " " + names
    return names


def _natural_ranks(labels: pd.Series) -> pd.Series:
    return labels.map({label: rank for rank, label in enumerate(in_order(labels.unique()))})
