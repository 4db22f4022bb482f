"""Labels as people type them: only where they change, and in capitals or not."""

import pandas as pd

from soilbayes.data.meaning.labels import UNLABELLED, relabelled


def fill_blanks(labels: pd.DataFrame, heading: str, lasting: bool, notes: list[str]) -> pd.Series:
    """One column of `labels`, with the blanks filled where they can only mean "as before".

    That is so under merged cells, and where a collar's other rows have one label. Only a
    `lasting` label, such as a plot's and unlike a treatment's, also holds before it was written.
    """
    column = labels[heading]
    written = column != UNLABELLED
    if written.all() or not written.any():
        return column
    known = column.where(written)
    others = [labels[other] for other in labels if other != heading]
    if others and (by_collar := known.groupby(others)).nunique().eq(1).all():
        filled = by_collar.transform("first") if lasting else by_collar.ffill()
    elif written.iloc[0] and known.nunique() > 1 and not (written & written.shift()).any():
        filled = known.ffill()
    else:
        return column
    if filled.count() > known.count():
        notes.append(f"Took each blank in {heading!r} to repeat the label before it.")
    return filled.fillna(UNLABELLED).cat.remove_unused_categories()


def fold_case(labels: pd.DataFrame, heading: str, times: pd.Series, notes: list[str]) -> pd.Series:
    """One column with ``e`` taken for ``E``, unless a day has both beside the same other labels."""
    column = labels[heading]
    spellings = {label.casefold(): label for label in column.value_counts().index[::-1]}
    if len(spellings) == column.nunique():
        return column
    folded = relabelled(column, lambda label: spellings[label.casefold()])
    read = labels.assign(_day=times.dt.floor("D"))
    if len(read.assign(**{heading: folded}).drop_duplicates()) < len(read.drop_duplicates()):
        return column
    notes.append(f"Took capitals and small letters in {heading!r} as the same.")
    return folded
