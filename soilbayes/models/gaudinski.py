"""The model of Gaudinski et al. (2000), for the radiocarbon of Harvard Forest's soil."""

from typing import NamedTuple

from soilbayes.models import parts
from soilbayes.models.declaration import CO2, Flux
from soilbayes.models.modifiers import climate
from soilbayes.models.parameter import Parameter, within_factor
from soilbayes.models.parts import STOCK, fixed_share, process, split
from soilbayes.models.pools import PoolModel

_SOURCE = "Gaudinski et al. 2000, as coded in SoilR"


class _Fraction(NamedTuple):
    """A fraction of the soil: its turnover time in years, its stock, and where its decay goes."""

    meaning: str
    turnover: float
    stock: float
    passes: dict[str, float]


_FRACTIONS = {
    "dead_roots": _Fraction("dead roots", 1.5, 390, {"oea_h": 35 / 255, "light_1": 30 / 255}),
    "oi": _Fraction("leaf litter, Oi", 1.5, 220, {"oea_l": 98 / 152, "mineral": 3 / 152}),
    "oea_l": _Fraction("recognisable litter in Oe and Oa", 4, 390, {"oea_h": 4 / 98}),
    "oea_h": _Fraction("humified matter in Oe and Oa", 80, 1370, {}),
    "light_1": _Fraction("the A horizon's fast light fraction", 3, 90, {"light_2": 24 / 30}),
    "light_2": _Fraction("its slow light fraction", 75, 1800, {"mineral": 3 / 25}),
    "mineral": _Fraction("mineral-associated carbon", 110, 560, {}),
}


def gaudinski(temperature: str = "lloyd-taylor", moisture: str = "sigmoid") -> PoolModel:
    """Build the seven first-order pools of Gaudinski et al. (2000).

    Each decays at ``speed / turnover`` times a `temperature` and a `moisture` response. With both
    ``none`` and the start ``given``, at the measured stocks, it is the original. Rates are per
    year, and pools in g C m-2.
    """
    response = climate(temperature, moisture)

    def decay(pool: str) -> list[Flux]:
        passes = _FRACTIONS[pool].passes
        return process(
            "decay",
            pool,
            {**passes, CO2: 1 - sum(passes.values())},
            lambda d, p: p.speed / p[f"turnover_{pool}"] * response.factor(d.temperature, d, p),
        )

    def turnover(pool: str) -> Parameter:
        years = _FRACTIONS[pool].turnover
        meaning, prior = f"turnover time of {pool}", within_factor(years, 3)
        estimated = pool == "dead_roots"  # The least certain: SoilR's example doubles it.
        return Parameter(f"turnover_{pool}", years, "yr", meaning, _SOURCE, prior, estimated)

    fluxes = parts.litter(split("dead_roots", "root_share", "oi"), "yr")
    fluxes += [flux for pool in _FRACTIONS for flux in decay(pool)]
    stocks = {pool: (fraction.meaning, fraction.stock) for pool, fraction in _FRACTIONS.items()}
    pools, starts = parts.pools_and_starts(stocks, _SOURCE)
    parameters = (
        parts.litter_input(405.0, _SOURCE),
        parts.speed("every decay rate"),
        *map(turnover, _FRACTIONS),
        fixed_share("root_share", 255 / 405, "share of the litter that is roots", _SOURCE),
    )
    return PoolModel(
        name="Gaudinski",
        description=f"seven fractions of a forest soil, with {response.description}",
        pools=pools,
        fluxes=fluxes,
        parameters=(*parameters, *response.parameters, *starts),
        thermal=response.thermal,
        unit=STOCK,
        time_unit="yr",
        start="steady",
    )
