"""Find the columns of unknown meaning that could hold labels."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from soilbayes.data.meaning.tidying import is_merged
from soilbayes.data.notation.names import FLAG, simplified
from soilbayes.data.spacing import HOUR

_REMARK = re.compile(r"(field_)?(note|comment|remark|observer|operator|crew|weather|sky)s?")
#: Headings of numbers that count the closures of one collar at a visit.
_REPEAT = re.compile(
    r"(run|obs(ervation)?|repeat|repetition|trial|closure|meas(urement)?|reading)_?(no|num(ber)?)?"
    r"|rep_?num"
)
#: Words that make a column of numbers a measurement.
_MEASURED = re.compile(
    r"(^|_)(t?air|ta|tcham|rh|par|ppfd|vpd|r_?2|rsq|cv|d?co2|h2o|gpp|flow|wind|hour\w*|[vt]\d)(_|$)"
    r"|temp|humid|press|batt|volt|rain|precip|flux|slope"
)
_CALENDAR = re.compile(
    r"(?i)jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
    r"|spring|summer|autumn|fall|winter|day|night|morning|afternoon|evening|[ap]m"
    r"|\d\d?:\d\d(:\d\d)?|\d+[-/.]\d+[-/.]\d+"
)
_MOST_LABELS = 5000


def possible_labels(cells: pd.DataFrame, times: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """Yield the columns whose values recur and are no remark, date or measurement, text first."""
    one_day = times.max() - times.min() < 16 * HOUR
    for heading in sorted(cells, key=lambda h: cells[h].dtype.kind != "O"):
        column, name = cells[heading], simplified(heading)
        most = min(len(column) / (1 if one_day and name == "label" else 1.5), _MOST_LABELS)
        if column.dtype.kind in "mM" or _REMARK.fullmatch(name) or FLAG.search(name):
            continue
        if column.dtype == object:
            column = column.astype(str)
        if column.iloc[: 2 * _MOST_LABELS].nunique() > most or column.nunique() > most:
            continue
        if column.dtype.kind == "O":
            column = column.ffill() if is_merged(column) else column
            texts = pd.Series(column.dropna().unique()).astype(str)
            if texts.str.fullmatch(_CALENDAR).all():
                continue
            if texts.str.fullmatch(r"\d{1,9}").all():
                column = pd.to_numeric(column.astype(str))
        is_number = column.dtype.kind in "if"
        if column.notna().mean() > 0.8 and not (is_number and _is_measured(name, column, times)):
            yield heading, column


def _is_measured(name: str, numbers: pd.Series, times: pd.Series) -> bool:
    """Whether numbers are a count or a measurement, by their heading or their smooth course."""
    if _REPEAT.fullmatch(name) or _MEASURED.search(name):
        return True
    values = numbers.dropna().unique()
    # A label may be such as 3.2, for plot 3 and collar 2.
    if (values % 1).any() and (len(values) > 200 or values.min() < 1):
        return True
    first = numbers.iloc[:2000].astype(float)
    if ((first // 1 - times.iloc[:2000].dt.hour) % 24).nunique() == 1 < first.nunique() - 5:
        return True  # The hour, in some zone.
    steps = first[times.iloc[:2000].sort_values(kind="stable").index].diff().dropna()
    # Collars in their order go up by steps too, but come down at once.
    wanders = min((steps > 0).sum(), (steps < 0).sum()) > max(2, (steps != 0).sum() / 4)
    return bool(len(values) >= 5 and wanders and np.abs(steps).mean() < 0.6 * first.std())
