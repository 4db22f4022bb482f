"""Choose the form of a model that records without moisture can drive."""

from collections.abc import Sequence

from soilbayes.data.site import Site
from soilbayes.exceptions import InputError
from soilbayes.models.base import Model
from soilbayes.models.catalogue import NEED_MOISTURE, model, moisture_options
from soilbayes.models.forcing import MissingMoisture


def model_for(soil: Model, sites: Sequence[Site]) -> Model:
    """Return the model to fit to these sites: without its moisture terms, if they have no moisture.

    That form is the catalogue's option ``no_moisture``, so a fit's settings name it and rebuild
    it like any other. A model that has no such form is refused.
    """
    lacking = [site for site in sites if not site.has_moisture]
    if not lacking or not _reads_moisture(soil, lacking[0]):
        return soil
    refusal = (
        f"{lacking[0].name} has no moisture, which {soil.name} reads; give it with --drivers "
        "(drivers=), or"
    )
    if not soil.recipe:
        raise InputError(
            f"{refusal} write the model's rate laws and any network's inputs without it, starting "
            "from sb.model(name, no_moisture=True) if you build on the catalogue."
        )
    if soil.recipe["name"] in NEED_MOISTURE:
        raise InputError(f"{refusal} choose a model that can do without, such as biome, 4C or Q10.")
    if asked := moisture_options(soil.recipe):
        raise InputError(f"{refusal} leave out the option {' and '.join(asked)}.")
    without = model(soil, no_moisture=True)
    if len(lacking) < len(sites):  # Dropping what the other records measured is the user's choice.
        raise InputError(f"{refusal} fit all the records without it, by the model {without.name}.")
    return without


def _reads_moisture(soil: Model, site: Site) -> bool:
    """Trace the model's equations on a site without moisture, to learn whether they ask for it."""
    try:
        soil.reads(site)
    except MissingMoisture:
        return True
    return False
