"""A million rows through sb.read, against pandas.read_csv with date parsing."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import side_by_side, stack

import soilbayes as sb
from soilbayes.demo import dryland_weather

ROWS = 1_000_000


def simulated_table(collars, step):
    rng, each = np.random.default_rng(0), ROWS // collars
    weather = dryland_weather(int(each * pd.Timedelta(step) / pd.Timedelta("1D")) + 1, rng, step)[
        :each
    ]
    table = pd.concat(
        weather.assign(time=weather["time"] + pd.Timedelta(minutes=2 * port), port=port + 1)
        for port in range(collars)
    )
    table["efflux"] = rng.gamma(4, 0.5, len(table))
    return table.sort_values("time").round({"efflux": 3, "temperature": 3, "moisture": 4})


if __name__ == "__main__":
    print(stack())
    for collars, step, form in [
        (8, "30min", None),
        (1, "10min", None),
        (8, "30min", "%d/%m/%Y %H:%M"),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "record.csv")
            simulated_table(collars, step).to_csv(path, index=False, date_format=form)
            plain = partial(pd.read_csv, path, parse_dates=["time"], date_format=form)
            times = side_by_side({"pandas": plain, "ours": partial(sb.read, path)}, 3)
        ratio = times["ours"] / times["pandas"]
        print(
            f"{collars} collars, {form or 'ISO dates'}: {times['ours']:.2f} s, {ratio:.2f} x pandas"
        )
