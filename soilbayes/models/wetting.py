"""When a soil counts as wetted."""

import numpy as np
from jaxtyping import Bool

from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.exceptions import InputError
from soilbayes.models.forcing import trailing_mean

#: The soil counts as wetted while its moisture is this far above the last day's, in m3 m-3.
_WETTED = 0.01


def wetted(site: Site) -> Bool[np.ndarray, " step"]:
    """Whether the soil was wetted, or 1 mm of rain fell, in the day up to each step."""
    drivers, step = site.drivers, site.step / HOUR
    wet = np.zeros(len(drivers), bool)
    if site.has_moisture:
        moisture = drivers["moisture"].to_numpy()
        wet |= moisture - trailing_mean(moisture, 24, step) > _WETTED
    if "rain" in drivers:
        wet |= 24 * trailing_mean(drivers["rain"].to_numpy(), 24, step) > 1
    return wet


def shows_wettings(site: Site) -> bool:
    """Whether the site has a driver from which `wetted` can tell."""
    return site.has_moisture or "rain" in site.drivers


def check_wettings(site: Site, alternative: str) -> None:
    """Refuse a site that shows no wettings, and offer the `alternative`."""
    if not shows_wettings(site):
        raise InputError(
            f"{site.name} has neither moisture nor rain to tell when the soil was wetted; give "
            f"one of them with --drivers (drivers=), or {alternative}."
        )
