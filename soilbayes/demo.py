"""A simulated dryland site, whose true parameters are known."""

from dataclasses import replace
from numbers import Real

import jax
import numpy as np
import pandas as pd
import scipy

from soilbayes.bayes.likelihood import Likelihood
from soilbayes.data import Site, read
from soilbayes.errors import error_model
from soilbayes.exceptions import InputError, check_whole_number
from soilbayes.models import model

DEMO_NAME = "Demo dryland"

#: The parameters behind `simulated_site`, of the default soil model and its errors.
TRUTH = {
    "soil_efflux": 0.9,
    "sensitivity": 280.0,
    "heat_stress": 1.2e-3,
    "half_moisture": 0.11,
    "steepness": 3.0,
    "dry_floor": 0.06,
    "moisture_gain": 0.2,
    "waterlogging": 0.1,
    "surface_drying": 0.01,
    "lead": 0.3,
    "root_ratio": 0.8,
    "root_time": 15.0,
    "pulse_store": 10.0,
    "pulse_time": 30.0,
    "pulse_q10": 1.8,
    "sigma0": 0.04,
    "sigma1": 0.12,
    "xi": 1.3,
    "beta": 0.4,
}
_DRIFT = {"fast_share": 0.8, "slow_share": 0.0, "fast_time": 4.0, "slow_time": 100.0}


def simulated_site(days: int = 120, seed: int = 0) -> Site:
    """Simulate hourly efflux through a dry spring and a monsoon, with the defaults at `TRUTH`."""
    check_whole_number("seed", seed, 0, 2**63 - 1)
    if not (isinstance(days, Real) and 1 <= float(days) < np.inf):
        raise InputError(f"days is {days!r}; give a number from 1 up.")
    weather = read(dryland_weather(days, np.random.default_rng(seed)).assign(efflux=0.0))
    likelihood = Likelihood.of(weather, model(), error_model(), substeps=4)
    values = {**likelihood.model.defaults, **TRUTH, **_DRIFT}
    observed = jax.jit(lambda key: likelihood.distribution(values).sample(key))(
        jax.random.key(seed)
    )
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
    lfilter = scipy.signal.lfilter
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
