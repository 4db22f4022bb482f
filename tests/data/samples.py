"""A small simulated record, and ways to write it."""

import numpy as np
import pandas as pd

import soilbayes as sb


def clean_table(hours=96, start="2021-06-11"):
    rng, hour = np.random.default_rng(0), np.arange(hours)
    return pd.DataFrame(
        {
            "time": pd.date_range(start, periods=hours, freq="h", unit="us"),
            "efflux": rng.gamma(4, 0.5, hours).round(3),
            "temperature": (18 + 6 * np.sin(2 * np.pi * hour / 24) + rng.random(hours)).round(2),
            "moisture": (0.2 + 0.05 * rng.random(hours)).round(3),
        }
    )


def read_text(folder, text, encoding="utf-8", **options):
    path = folder / "record.csv"
    path.write_bytes(text.encode(encoding) if isinstance(text, str) else text)
    return sb.read(path, **options)


def assert_holds(site, table):
    found = site.to_dataframe()[list(table)]
    pd.testing.assert_frame_equal(found, table.reset_index(drop=True), rtol=1e-9)
