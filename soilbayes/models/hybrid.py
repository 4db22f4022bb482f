"""Pool models in which a neural network corrects some of the rates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from soilbayes.exceptions import InputError, unknown
from soilbayes.models.biome import with_pulse_q10
from soilbayes.models.neural import Neural
from soilbayes.models.pools import PoolModel
from soilbayes.models.pulse import pulse_model


def with_network(
    model: PoolModel,
    factors: Mapping[str, str | Sequence[str]],
    inputs: Sequence[str] = Neural.inputs,
    hidden: int = Neural.hidden,
) -> PoolModel:
    """Return the model with some rates multiplied by a neural network of the drivers.

    A flux still takes from its source what it gives its destination, so carbon is conserved.

    Args:
        model: Any model of pools.
        factors: For each output's name, the fluxes that it multiplies, such as ``"soc -> CO2"``.
        inputs: The drivers that the network reads.
        hidden: The number of units in the network's hidden layer.
    """
    if not isinstance(model, PoolModel):
        raise InputError(
            "Only a PoolModel has fluxes to correct; choose one, such as sb.model('6C')."
        )
    fluxes = list(model.fluxes)
    labels = [f"{flux.source} -> {flux.destination}" for flux in fluxes]
    for name, chosen in factors.items():
        for label in [chosen] if isinstance(chosen, str) else chosen:
            wanted = " -> ".join(map(str.strip, str(label).split("->")))
            if wanted not in labels:
                raise unknown("flux", label, dict.fromkeys(labels))
            for index, flux in enumerate(fluxes):
                if labels[index] == wanted:
                    fluxes[index] = flux.times(_reader(name), name)
    networks = (*model.networks, Neural(tuple(factors), inputs, hidden))
    return replace(model, name=f"{model.name} hybrid", fluxes=tuple(fluxes), networks=networks)


def hybrid_model(
    temperature: str = "peaked", moisture: str = "sigmoid", *, no_moisture: bool = False
) -> PoolModel:
    """Build ``hybrid``: the pulse model, whose decay, roots and pulses a network corrects.

    With `no_moisture` it has no pulses, and its network reads only the temperature.
    """
    soil = pulse_model(temperature, moisture, no_moisture=no_moisture)
    factors = {"activity": ["input -> soc", "soc -> CO2"], "growth": ["input -> roots"]}
    if no_moisture:
        soil = with_network(soil, factors, ("temperature", "daily_temperature"))
    else:
        factors["release"] = ["protected -> labile"]
        inputs = ("temperature", "moisture", "daily_temperature")
        soil = with_network(with_pulse_q10(soil), factors, inputs)
    return replace(soil, name="hybrid", description="pulse, with rates that a network corrects")


def _reader(output: str) -> Callable[[Any, Any], Any]:
    return lambda d, _: d[output]
