"""Simulated incubations of two parallel pools, from their closed form."""

import numpy as np
import pandas as pd

DAYS = np.array([1, 2, 4, 7, 11, 16, 23, 35, 50, 75, 110, 160], float)
CARBON = 25_000  # µg C g-1
TRUTH = {"turnover1": 8.0, "turnover2": 2500.0, "fraction_pool1": 0.02, "q10": 2.3}


def closed_form(days, temperature=20.0, truth=TRUTH):
    """The rate in µg C g-1 d-1, and the amount respired so far."""
    warmth = truth["q10"] ** ((temperature - 20) / 10)
    rates = warmth / np.array([truth["turnover1"], truth["turnover2"]])
    pools = CARBON * np.array([truth["fraction_pool1"], 1 - truth["fraction_pool1"]])
    left = pools * np.exp(-np.outer(days, rates))
    return left @ rates, CARBON - left.sum(axis=1)


def simulated_jars(
    rng, temperatures=(10, 20, 30), jars=3, cumulative=False, spread=0.1, misfit=0.0, truth=TRUTH
):
    """A long table. Each jar's parameters vary by `spread`, and each reading or interval by 6 %.

    The jars of a temperature share a smooth `misfit`, a sum of two waves in log time.
    """
    tables = []
    for temperature in temperatures:
        phases = np.outer(np.log(DAYS), rng.uniform(1, 3, 2)) + rng.uniform(0, 2 * np.pi, 2)
        lasting = 1 + misfit * np.sin(phases).sum(axis=1)
        for jar in range(jars):
            own = {k: v * np.exp(spread * rng.normal() * (k != "q10")) for k, v in truth.items()}
            rate, amount = closed_form(DAYS, temperature, own)
            errors = lasting * (1 + 0.06 * rng.normal(size=len(DAYS)))
            read = np.cumsum(np.diff(amount, prepend=0) * errors) if cumulative else rate * errors
            heading = "respiration (µg C g-1)" if cumulative else "respiration"
            columns = {"jar": f"{temperature}-{jar}", "day": DAYS, "temperature": temperature}
            tables.append(pd.DataFrame({**columns, heading: read}))
    return pd.concat(tables, ignore_index=True)
