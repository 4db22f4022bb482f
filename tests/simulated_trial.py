"""Simulated long-term plots, from RothC in the monthly steps of its published description."""

from typing import NamedTuple

import numpy as np
import pandas as pd

#: Rothamsted's mean weather, with the evaporation from an open pan.
WEATHER = pd.DataFrame(
    {
        "month": range(1, 13),
        "temperature": [3.4, 3.6, 5.1, 7.3, 11.0, 13.9, 16.0, 16.0, 13.5, 10.2, 6.1, 4.6],
        "rain": [74, 59, 62, 51, 52, 57, 34, 55, 58, 56, 75, 71],
        "evaporation": [8, 10, 27, 49, 83, 99, 103, 91, 69, 34, 18, 8],
    }
)
#: The share of barley's input in each month. The soil is covered in those that have any.
BARLEY = np.array([0, 0, 0, 0.1, 0.2, 0.3, 0.4, 0, 0, 0, 0, 0])
TREATMENTS = {"control": (1.2, 0.0), "straw": (3.0, 0.0), "manure": (2.0, 2.5)}
_RATES = np.array([10, 0.3, 0.66, 0.02])


def monthly_rothc(months, pools, clay=23.4, depth=23.0, speed=1.0):
    """DPM, RPM, BIO and HUM after each month: decay, then the transfers, then the inputs."""
    greatest = (20 + 1.3 * clay - 0.01 * clay**2) * depth / 23
    kept = np.array([0, 0, 0.46, 0.54]) / (1 + 1.67 * (1.85 + 1.6 * np.exp(-0.0786 * clay)))
    plant, dung = np.array([1.44, 1, 0, 0]) / 2.44, np.array([0.49, 0.49, 0, 0.02])
    deficit, found = 0.0, []
    for month in months.itertuples():
        driest = greatest if month.cover else max(0.556 * greatest, deficit)
        deficit = min(max(deficit - month.rain + 0.75 * month.evaporation, 0), driest)
        water = min(1, 0.2 + 0.8 * (greatest - deficit) / (0.556 * greatest))
        warmth = 47.91 / (1 + np.exp(106.06 / (month.temperature + 18.27)))
        lost = pools * -np.expm1(
            -speed * warmth * water * (0.6 if month.cover else 1) * _RATES / 12
        )
        pools = pools - lost + lost.sum() * kept + month.input * plant + month.manure * dung
        found.append(pools)
    return np.array(found)


def balanced(year, **soil):
    """The pools to which a repeated year comes back. A year is an affine map of them."""
    offset = monthly_rothc(year, np.zeros(4), **soil)[-1]
    matrix = np.array([monthly_rothc(year, unit, **soil)[-1] - offset for unit in np.eye(4)]).T
    return np.linalg.solve(np.eye(4) - matrix, offset)


def managed(years, plant, manure, first=1960, warmer=0.0):
    """A table of months under barley, with any manure in February."""
    year = WEATHER.assign(
        temperature=WEATHER["temperature"] + warmer,
        input=plant * BARLEY,
        manure=manure * (WEATHER["month"] == 2),
        cover=(BARLEY > 0).astype(int),
    )
    return pd.concat([year.assign(year=first + n) for n in range(years)], ignore_index=True)


class Simulated(NamedTuple):
    """The two tables that a user has, and the truth: parameters, and stocks at each year's end."""

    stocks: pd.DataFrame
    months: pd.DataFrame
    parameters: dict
    truth: pd.DataFrame


def simulate(seed, sites=1, years=30, every=10, lasting=True):
    """Three treatments at each site, with parameters and errors drawn from the default priors.

    Without `lasting` errors the plots follow RothC exactly, and have only errors of sampling.
    """
    rng = np.random.default_rng(seed)

    def near(median, factor):
        return median * factor ** (rng.standard_normal() / 1.96)

    p = {"input_factor": near(1, 2), "manure_factor": near(1, 2), "speed": near(1, 3)}
    p |= {"inert_factor": near(1, 3), "sigma1": near(0.04, 4)}
    sizes = {"site": (0.15, 3), "treatment": (0.06, 5), "response": (0.2, 3), "campaign": (0.02, 5)}
    p |= {f"{name}_error": lasting * near(*prior) for name, prior in sizes.items()}

    def errors_of_balance(size):
        noise = np.repeat(rng.standard_normal(years // 5 + 1), 60)[: 12 * years]
        drift = size * (rng.standard_normal() + np.sqrt(20) * noise) / 600
        return (
            np.vstack(
                [drift, np.tile(0.25 * p["response_error"] * rng.normal(size=(2, 1)), 12 * years)]
            )
            / 2**0.5
        )

    stocks, tables, truths = [], [], []
    for site in range(sites):
        soil = {"clay": rng.uniform(10, 35), "depth": 23.0}
        of_site, usual = errors_of_balance(p["site_error"]), rng.uniform(35, 60)
        campaigns = p["campaign_error"] * rng.standard_normal(years + 1)
        for name, (plant, manure) in TREATMENTS.items():
            months = managed(years, plant, manure, warmer=2.0 * site)
            start = usual * rng.lognormal(0, 0.05)
            odds = p["inert_factor"] / (start / (0.049 * start**1.139) - 1)
            inert, running = start * odds / (1 + odds), soil | {"speed": p["speed"]}
            pools = balanced(months[:12].assign(input=0.2, manure=0, cover=1), **running)
            given = months.assign(
                input=p["input_factor"] * months["input"],
                manure=p["manure_factor"] * months["manure"],
            )
            run = monthly_rothc(given, pools * (start - inert) / pools.sum(), **running)
            forcing = np.array([np.full(len(months), start), months["input"], months["manure"]])
            gains = ((of_site + errors_of_balance(p["treatment_error"])) * forcing).sum(axis=0)
            errors = np.convolve(gains, np.exp(-np.arange(len(gains)) / 600))[: len(gains)]
            true = np.append(start, (run.sum(axis=1) + inert + errors)[11::12])
            labels = {"site": f"site {site + 1}", "treatment": name}
            rows = pd.DataFrame(labels | {"year": 1959 + np.arange(years + 1), "month": 12})
            read = true * (1 + campaigns + p["sigma1"] * rng.standard_normal(years + 1))
            stocks.append(rows.assign(**{"soc (t C ha-1)": read.clip(1)}, **soil)[::every])
            truths.append(rows.assign(stock=true))
            tables.append(months.assign(**labels))
    stocks, tables, truths = (
        pd.concat(each, ignore_index=True) for each in (stocks, tables, truths)
    )
    return Simulated(stocks, tables, p, truths)
