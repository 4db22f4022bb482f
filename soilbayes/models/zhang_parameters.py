"""Values and priors for the models of Zhang et al. (2014).

Efflux pins products, such as decay rate times enzyme production, and not their factors. So by
default one factor of each is estimated and the others stay at Allison's values.
"""

import math
from collections.abc import Sequence

from numpyro.distributions import Beta, Uniform

from soilbayes.models.parameter import Parameter, Prior, within_factor

_ALLISON = "Allison et al. 2010"
_LI = "Allison et al. 2010; prior from Li et al. 2014"
_ELSHALL = "middle of the prior of Elshall et al. 2019"
_STEADY = "steady state of Allison et al. 2010 at 20 °C"
_OURS = "our default; set it for the site"

_STOCK, _RATE, _INPUT, _ENERGY = "mg C cm-3", "h-1", "mg C cm-3 h-1", "kJ mol-1"
_FRACTION = (0.0, 1.0)

# Allison's 1e8 exp(-Ea / RT) h-1 at 20 °C. The prefactor itself would be confounded with Ea.
_AT_20 = 1e8 * math.exp(-47 / (0.008314 * 293))


def zhang_parameters(dry_enzymes: bool, oxygen: bool, porosity: bool) -> tuple[Parameter, ...]:
    """Return the parameters that all five Zhang models share, and those of the features named."""
    # fmt: off
    parameters = [
        Parameter("cue", 0.31, "-", "carbon use efficiency",
                  _ALLISON, Uniform(0.1, 0.7), bounds=_FRACTION),
        Parameter("decay_rate", _AT_20, _RATE, "maximum SOC decay per enzyme, at 20 °C",
                  _LI, within_factor(1.0, 100)),
        Parameter("decay_energy", 47.0, _ENERGY, "activation energy of decay",
                  _ALLISON, Uniform(0.0, 120.0), estimated=False),
        Parameter("decay_km", 600.0, _STOCK, "half-saturation of decay, at 20 °C",
                  _ALLISON, within_factor(600.0, 3), estimated=False),
        Parameter("decay_km_slope", 5 / 600, "K-1", "relative rise of decay_km",
                  _ALLISON, within_factor(5 / 600, 3), estimated=False),
        Parameter("uptake_rate", _AT_20, _RATE, "maximum DOC uptake per biomass, at 20 °C",
                  _LI, within_factor(0.01, 30)),
        Parameter("uptake_energy", 47.0, _ENERGY, "activation energy of uptake",
                  _ALLISON, Uniform(0.0, 120.0)),
        Parameter("uptake_km", 0.3, _STOCK, "half-saturation of uptake, at 20 °C",
                  _ALLISON, within_factor(0.3, 10)),
        Parameter("uptake_km_slope", 0.01 / 0.3, "K-1", "relative rise of uptake_km",
                  _ALLISON, within_factor(0.01 / 0.3, 3), estimated=False),
        Parameter("microbe_turnover", 2e-4, _RATE, "microbial death rate",
                  _ALLISON, within_factor(2e-4, 10)),
        Parameter("necromass_to_soc", 0.5, "-", "share of dead microbes that becomes SOC",
                  _ALLISON, Beta(4.0, 4.0), estimated=False, bounds=_FRACTION),
        Parameter("enzyme_production", 5e-6, _RATE, "enzyme made per biomass",
                  _ALLISON, within_factor(5e-6, 10), estimated=False),
        Parameter("enzyme_turnover", 1e-3, _RATE, "enzyme decay rate",
                  _ALLISON, within_factor(1e-3, 10)),
        Parameter("dry_efficiency", 0.5, "-", "catalysis in dry pores, relative to wet",
                  _ELSHALL, Uniform(0.2, 0.8), bounds=_FRACTION),
        Parameter("dry_enzyme_turnover", 1.8e-5, _RATE, "enzyme decay rate in dry pores",
                  _ELSHALL, Uniform(3.6e-9, 3.6e-5)),
        Parameter("soc_input", 5e-4, _INPUT, "input to SOC",
                  _ALLISON, within_factor(5e-4, 10), estimated=False),
        Parameter("doc_input", 5e-4, _INPUT, "input to DOC",
                  _LI, within_factor(1e-5, 10)),
        Parameter("initial_soc", 111.8764499, _STOCK, "SOC at the start",
                  _STEADY, within_factor(112.0, 10), estimated=False),
        Parameter("initial_doc", 4.758167673e-4, _STOCK, "DOC at the start",
                  _STEADY + "; prior from its spin-up", within_factor(0.5, 30)),
        Parameter("initial_biomass", 2.191587133, _STOCK, "biomass at the start",
                  _STEADY, within_factor(2.2, 10)),
        Parameter("initial_enzyme", 0.01095793567, _STOCK, "enzymes at the start",
                  _STEADY, within_factor(0.01, 30)),
        Parameter("oxygen_km", 0.121, "m3 m-3", "half-saturation for oxygen",
                  "Davidson et al. 2012", within_factor(0.121, 3), estimated=False),
        Parameter("porosity", 0.45, "m3 m-3", "pore space",
                  _OURS, Beta(9.0, 11.0), estimated=False, bounds=(0.01, 1.0)),
        Parameter("depth", 0.1, "m", "depth of the respiring layer",
                  _OURS, within_factor(0.1, 3), estimated=False),
    ]
    # fmt: on
    used = {
        "dry_efficiency": dry_enzymes,
        "dry_enzyme_turnover": dry_enzymes,
        "oxygen_km": oxygen,
        "porosity": porosity,
    }
    return tuple(parameter for parameter in parameters if used.get(parameter.name, True))


def elshall_preset(parameters: Sequence[Parameter]) -> dict[str, Prior]:
    """Return the uniform priors of Elshall et al. (2019, section 2.4), and Allison's values.

    A parameter that has no such prior is fixed, unless it describes the site or the oxygen term.
    """

    def per_second(low: float, high: float) -> Uniform:
        return Uniform(3600 * low, 3600 * high)

    uniform = {
        "cue": Uniform(0.2, 1.0),
        # Printed in g m-3 s-1, but only as a rate per biomass does it cover Allison's value.
        "enzyme_production": per_second(1e-12, 1e-7),
        "microbe_turnover": per_second(1e-12, 1e-5),
        "enzyme_turnover": per_second(1e-11, 1e-6),
        "dry_efficiency": Uniform(0.2, 0.8),
        "dry_enzyme_turnover": per_second(1e-12, 1e-8),
    }
    # oxygen_km is fixed anyway, and a fit to a record without moisture has no such parameter.
    named = [p for p in parameters if p.source != _OURS and p.name != "oxygen_km"]
    return {p.name: uniform.get(p.name, p.default) for p in named}
