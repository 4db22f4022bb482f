"""A simulated dryland site, whose true parameters are known."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from soilbayes.data import Site, read
from soilbayes.inference import error_model
from soilbayes.models import model

DEMO_NAME = "Demo dryland"

#: The 6C and WSEP parameters behind `simulated_site`. The others keep their defaults.
TRUTH = {
    "cue": 0.35,
    "decay_rate": 8.0,
    "uptake_rate": 0.02,
    "uptake_energy": 40.0,
    "uptake_km": 0.6,
    "microbe_turnover": 6e-4,
    "enzyme_turnover": 2e-3,
    "dry_efficiency": 0.45,
    "dry_enzyme_turnover": 2e-5,
    "doc_input": 1.5e-5,
    "initial_doc": 0.6,
    "initial_biomass": 0.8,
    "initial_enzyme": 0.002,
    "sigma0": 0.04,
    "sigma1": 0.12,
    "xi": 1.3,
    "beta": 0.4,
}


def simulated_site(days: int = 120, seed: int = 0) -> Site:
    """Simulate hourly efflux through a dry spring and a monsoon: 6C with WSEP errors at `TRUTH`."""
    weather = read(dryland_weather(days, np.random.default_rng(seed)).assign(efflux=0.0))
    soil = model("6C")
    efflux = soil.simulate(
        weather, {k: v for k, v in TRUTH.items() if k in soil.defaults}, substeps=8
    ).efflux
    observed = error_model("WSEP").distribution(efflux, TRUTH).sample(jax.random.key(seed))
    site = read(weather.record.assign(efflux=np.asarray(observed)), name=DEMO_NAME)
    note = "The weather and the efflux are simulated; nothing here was measured."
    return replace(site, notes=(note,), simulated=True)


def dryland_weather(days: int, rng: np.random.Generator, step: str = "1h") -> pd.DataFrame:
    """Simulated topsoil temperature and moisture from the first of June, with summer storms."""
    time = pd.date_range(
        "2021-06-01", periods=int(pd.Timedelta(days=days) / pd.Timedelta(step)), freq=step
    )
    day = ((time - time[0]) / pd.Timedelta(days=1)).to_numpy()
    length = day[1]

    storms_per_day = np.where((day % 365 > 20) & (day % 365 < 110), 0.16, 0.02)
    rain = (rng.random(len(day)) < storms_per_day * length) * rng.uniform(0.2, 1.2, len(day))
    # Rain soaks in over two hours, and the soil dries over five days.
    soaking, drying = np.exp(-length * 12), np.exp(-length / 5)
    water = lfilter([1], [1, -drying], lfilter([1 - soaking], [1, -soaking], rain))
    wetness = 1 - np.exp(-water)

    spells = lfilter([2.5 * np.sqrt(1 - drying**2)], [1, -drying], rng.standard_normal(len(day)))
    season = 20 + 9 * np.cos(2 * np.pi * (day - 40) / 365)
    daily = (8 - 4 * wetness) * np.cos(2 * np.pi * (day - 0.6))
    return pd.DataFrame(
        {
            "time": time,
            "temperature": season + spells + daily - 5 * wetness,
            "moisture": 0.04 + 0.22 * wetness,
        }
    )
