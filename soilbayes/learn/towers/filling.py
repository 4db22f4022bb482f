"""A tower's GPP without gaps, as a driver of a soil model's roots."""

from typing import Any

import pandas as pd

from soilbayes.data.tower import INPUTS, read_tower
from soilbayes.exceptions import InputError
from soilbayes.learn.learners import learner

_FEWEST_DAYS = 100


def fill_gpp(source: Any, model: Any = "ANN2", *, seed: int = 0, **reading: Any) -> pd.DataFrame:
    """Each day's ``gpp``, and in ``gpp_filled`` whether a learner gave it.

    The table goes to `soilbayes.read` as ``drivers=``. Measured days keep their value, and the
    learner is trained on them all. A day that lacks an input too stays empty.

    Args:
        source: A FLUXNET file, or a table.
        model: A learner's name, or a regressor.
        seed: The random seed.
        reading: For `read_tower`.
    """
    days = read_tower(source, **reading)
    gpp, inputs = days.get("GPP", days.iloc[:, 0] * float("nan")), days[list(INPUTS)].dropna()
    known = gpp[inputs.index].notna()
    if known.sum() < _FEWEST_DAYS:
        raise InputError(
            f"Only {known.sum()} days have GPP and all inputs; give {_FEWEST_DAYS} or more."
        )
    # Every fifth week goes last, so that the rows which stop the training span all seasons.
    seen = inputs[known].sort_index(
        key=lambda time: (time - time[0]).days // 7 % 5 == 4, kind="stable"
    )
    trained = learner(model).seeded(seed).fit(seen, gpp[seen.index])
    guessed = pd.Series(trained.predict(inputs), inputs.index).clip(0).reindex(days.index)
    table = {"gpp": gpp.fillna(guessed), "gpp_filled": (gpp.isna() & guessed.notna()).astype(int)}
    return pd.DataFrame(table)
