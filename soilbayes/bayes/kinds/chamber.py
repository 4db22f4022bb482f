"""The efflux of collars in the field: one, several, or the treatments of an experiment."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from soilbayes.bayes.hierarchy import Sharing, describe_trenched
from soilbayes.bayes.kinds.base import Strategy
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.priors import Priors
from soilbayes.choices import DEFAULT_ERRORS, DEFAULT_MODEL, RANKED_MODELS
from soilbayes.data.cleaning.daily import hour_of_day
from soilbayes.data.holdout import form_an_experiment
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors import ErrorModel
from soilbayes.exceptions import InputError
from soilbayes.models import Model
from soilbayes.models.catalogue import NEED_MOISTURE
from soilbayes.models.without_moisture import model_for

_NOTABLE_MINUTES = 20


class Chambers(Strategy):
    """Readings of the efflux itself. A fit is scored on their last third."""

    model, errors, holdout = DEFAULT_MODEL, DEFAULT_ERRORS, None
    likelihood = staticmethod(Likelihood.of)

    def ranked(self, sites: Sequence[Site]) -> Sequence[str]:  # noqa: D102
        has_moisture = all(site.has_moisture for site in sites)
        return [name for name in RANKED_MODELS if has_moisture or name not in NEED_MOISTURE]

    def adapt(self, model: Model, sites: Sequence[Site]) -> Model:  # noqa: D102
        return model_for(model, sites)

    def check(self, errors: ErrorModel, sites: Sequence[Site], streams: bool) -> None:  # noqa: D102
        if errors.correlation.widens:
            raise InputError(f"{errors.name} errors are not for chambers; choose {self.errors}.")

    def sharing(self, model: Model, estimated: Sequence[str], sites: Sequence[Site]) -> Sharing:
        """Pool collars. Treatments are not pooled, so that nothing draws them together."""
        usual = super().sharing(model, estimated, sites)
        if not form_an_experiment(sites):
            return usual
        names = {*usual.names, *(model.thermal or estimated)}
        if len({site.component for site in sites}) == 1 and model.local is not None:
            # The share of roots would only blur the level, unless some plots are trenched.
            names.difference_update(model.presets.get("trenched", ()))
        return Sharing(names, pooled=False, own_scales=False)

    def notes(  # noqa: D102
        self, sites: Mapping[str, Site], model: Model, errors: ErrorModel, priors: Priors
    ) -> Iterator[Finding]:
        yield from describe_trenched(sites, model, priors)
        if len(sites) > 1 and form_an_experiment(sites.values()):
            yield from _check_hours(sites)


def _check_hours(treatments: Mapping[str, Site]) -> Iterator[Finding]:
    """Say if one treatment was usually read later in the day than another."""
    waves = {
        name: np.exp(2j * np.pi * hour_of_day(pd.DatetimeIndex(s.observations["time"])) / 24).mean()
        for name, s in treatments.items()
    }
    if min(map(abs, waves.values())) < 0.5:  # They were read round the clock.
        return
    minutes = (
        pd.Series({k: np.angle(w / sum(waves.values())) for k, w in waves.items()}) * 720 / np.pi
    )
    if (apart := minutes.max() - minutes.min()) > _NOTABLE_MINUTES:
        yield Finding(
            "note",
            "hours",
            f"{minutes.idxmax()} was read {apart:.0f} minutes later in the day than "
            f"{minutes.idxmin()}, on average. Contrasts allow for the daily cycle, so are wider "
            "than if the plots had been read in a changing order.",
        )
