"""The part of a site that a fit has used, which is all that its files may pass on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.site import Site
from soilbayes.exceptions import InputError
from soilbayes.results.contents import FitContents

#: The columns of a record that any fit reads.
_RECORD_COLUMNS = ("time", "efflux", "duration", *DRIVERS)


def used_site(fit: FitContents) -> Site:
    """Return the fit's site without other collars, and without columns that it did not read."""
    if not fit.kind.is_chamber:  # Their readers keep nothing else.
        return fit.site
    return fitted_series(_without_drivers(fit.site, _unread_drivers(fit)))


def fitted_series(site: Site) -> Site:
    """Return the site with only its own efflux and its drivers, which any model can be fit to."""
    record = site.record[[n for n in site.record if n in _RECORD_COLUMNS or n in site.drivers]]
    # Site.until shortens the record, but neither the readings nor what was set aside.
    last = max(record["time"].max(), site.known_drivers.index[-1])
    flagged = site.flagged[site.flagged["time"] <= last]
    readings = _own_readings(site) if site.treatment is None else site.readings
    return replace(site, record=record, readings=readings, flagged=flagged)


def holds_data_of(site: Site, fit: FitContents) -> bool:
    """Return whether `site` has the fit's observations and drivers. It may have further drivers."""
    further = site.drivers.columns.difference(fit.site.drivers.columns)
    return _without_drivers(site, further).digest() == fit.site.digest()


def _own_readings(site: Site) -> pd.DataFrame:
    """The record's efflux as one collar's readings. A mean or a difference is called combined."""
    series = site.record[["time", "efflux"]].dropna().reset_index(drop=True)
    matches = site.visits.merge(series)["collar"].value_counts()
    whole = matches.index[matches >= len(series)]
    if len(whole):
        of_collar = site.readings[site.readings["collar"] == whole[0]]
        labels = of_collar.drop(columns=series.columns).iloc[0].dropna().to_dict()
    else:
        labels = {"collar": "combined", "component": site.component}
    return series.assign(**labels).filter(site.readings.columns)


def _unread_drivers(fit: FitContents) -> list[str]:
    """The extra drivers without which the model runs just as with them.

    Rate laws are code, so the way to learn what they read is to run them without it.
    """
    extras = [name for name in fit.site.drivers.select_dtypes("floating") if name not in DRIVERS]
    if not extras:
        return []

    def outputs(site: Site) -> np.ndarray:
        run = fit.predictor(site).likelihood.run(fit.best)
        return np.vstack([run.efflux, *run.pools.values()])

    try:
        whole = outputs(fit.site)
    except InputError:  # As for a user's own model, in a fit that was loaded without it.
        return []
    unread: list[str] = []
    for name in extras:
        try:
            without = outputs(_without_drivers(fit.site, [*unread, name]))
        except Exception:  # However a model fails without it, it needs it.
            continue
        if np.allclose(without, whole, rtol=1e-12, atol=0, equal_nan=True):
            unread.append(name)
    return unread


def _without_drivers(site: Site, names: Iterable[str]) -> Site:
    dropped = list(names)
    tables = {name: getattr(site, name) for name in ("drivers", "baseline", "logged")}
    kept = {
        name: table.drop(columns=dropped, errors="ignore")
        for name, table in tables.items()
        if table is not None
    }
    return replace(site, **kept)
