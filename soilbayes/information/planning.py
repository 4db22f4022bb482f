"""Rank campaigns by what they would teach, before anything is measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from soilbayes.arguments import checked
from soilbayes.data.measurements import read_atmosphere
from soilbayes.data.notation.units import GRAMS_PER_HOUR
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.exceptions import InputError, check_distinct
from soilbayes.information.campaign import Campaign, is_dated
from soilbayes.information.linear import Linearised, gain, linearise, sd_along
from soilbayes.information.noise import Fisher
from soilbayes.models import PoolModel
from soilbayes.results.fit import Fit

#: A quantity, and when it is measured.
Sample: TypeAlias = tuple[str, pd.Timestamp]
#: The row for what is known now.
RECORD = "the record"

_SEASONS = ((12, 1, 2), (3, 4, 5), (6, 7, 8), (9, 10, 11))
_NUDGE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """Some campaigns, best first, and the record itself.

    Attributes:
        title: The fit, and the question asked of it.
        converged: Whether the fit did.
        target: The prediction that is to be narrowed.
        table: Each one's ``readings`` and their ``independent`` worth; its expected ``gain`` in
            nats, with the ``gain_sd`` between draws; the ``target_sd``; and its ``narrowing`` in %.
        parameters: Each soil parameter's expected sd, over its sd from the record.
    """

    title: str
    converged: bool
    target: str
    table: pd.DataFrame
    parameters: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self._heading}\n{self.table.to_string(float_format=_number)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading)}</p>{self.table.to_html(float_format=_number)}"

    @property
    def _heading(self) -> str:
        return (
            f"{'NOT CONVERGED: ' * (not self.converged)}{self.title}. The target is {self.target}."
        )


@checked
def design(
    fit: Fit,
    campaigns: Campaign | Sequence[Campaign] | Mapping[str, Campaign] | None = None,
    *,
    instead: bool = False,
    target: Callable[[pd.Series], float] | None = None,
    atmosphere: Any = None,
) -> Design:
    """The expected gain of each campaign, and how far it would narrow a prediction.

    A campaign lasts a year, with the weather and the errors of the record's first. The gain is
    ``log(det(I + F_record + F_campaign) / det(I + F_record)) / 2`` (Lindley 1956), where F is
    Fisher's information about the soil parameters in units of their prior sd.

    Args:
        fit: What is known now.
        campaigns: The alternatives, with or without names. By default some usual ones.
        instead: Ask what would have been learnt had the campaign replaced the record's readings.
        target: A prediction, as a function of that year's efflux. By default, its budget.
        atmosphere: Its Δ14C by year, for a radiocarbon sample, if the site has none.
    """
    fit.kind.require_chamber("This")
    fit.warn_if_unconverged()
    site = (
        fit.site
        if atmosphere is None
        else replace(fit.site, atmosphere=read_atmosphere(atmosphere))
    )
    named = _named(_usual(fit, site, instead) if campaigns is None else campaigns)
    times = pd.DatetimeIndex(fit.best_residuals["time"] if instead else site.first_year.index)
    usable = np.arange(len(times)) if instead else np.flatnonzero(~site.first_year["filled"])
    picks = {name: usable[campaign.picks(site, times[usable])] for name, campaign in named.items()}
    due = {
        name: {(q, campaign.sampling_time(site)): sd for q, sd in campaign.samples.items()}
        for name, campaign in named.items()
    }
    sampled = list(dict.fromkeys(sample for samples in due.values() for sample in samples))
    if atmosphere is not None and not any(is_dated(quantity) for quantity, _ in sampled):
        raise InputError(
            "The atmosphere serves a radiocarbon sample, and no campaign has one; add one such as "
            "radiocarbon=5 for a model with pools, or leave the atmosphere out."
        )
    linear = linearise(fit, _with_samples(site, sampled))

    # What is added comes on top of every reading, the held-out ones too.
    seen = site.observations["time"][: len(times) if instead else None]
    hours = {RECORD: ((seen - site.time[0]) / HOUR).to_numpy()}
    efflux = linear.noise.fisher(linear.in_errors(linear.readings, slice(len(seen))), hours[RECORD])
    known = efflux + sum(linear.measured.values())
    kept, informed = known - efflux * instead, {RECORD: known}
    for name, campaign in named.items():
        hours[name] = ((times[picks[name]] - site.time[0]) / HOUR).to_numpy()
        slopes = linear.in_errors(linear.readings if instead else linear.year, picks[name])
        read = campaign.effective_collars * linear.noise.fisher(slopes, hours[name])
        informed[name] = kept + read + _of_samples(linear, sampled, due[name])

    days = len(site.first_year) * (site.step / HOUR) / 24
    outputs = np.concatenate(
        [_target_slopes(linear, target), np.eye(len(linear.names)) + 0 * known], 1
    )
    now, rows, ratios = sd_along(known, outputs), {}, {}
    for name, fisher in informed.items():
        campaign, gains, sd = (
            named.get(name, Campaign()),
            gain(fisher) - gain(known),
            sd_along(fisher, outputs),
        )
        count = linear.noise.drift.effective_count(hours[name]) if len(hours[name]) else 0.0
        ratios[name] = (sd / now)[:, 1:].mean(axis=0)
        rows[name] = {
            "readings": len(hours[name]) * campaign.collars,
            "independent": round(count * campaign.effective_collars),
            "gain": gains.mean(),
            "gain_sd": gains.std(ddof=1),
            "target_sd": sd[:, 0].mean(),
            "narrowing": 100 * (1 - sd[:, 0].mean() / now[:, 0].mean()),
        }
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="campaign"))
    if campaigns is None:  # The efflux of some models does not depend on their stocks.
        table = table[(table["readings"] > 0) | (table["gain"] > 0.005)]
    table = table.sort_values("gain", ascending=False, kind="stable")
    return Design(
        f"{fit.title}: campaigns {'in place of' if instead else 'added to'} the record",
        fit.converged,
        "your own" if target else f"the model's budget for {days:.0f} days, in g C m-2",
        table,
        pd.DataFrame(ratios, linear.names).T.reindex(table.index),
    )


def _number(value: float) -> str:
    return f"{value:.3g}" if 1e-4 < abs(value) < 1000 else f"{value:.0f}"


def _usual(fit: Fit, site: Site, instead: bool) -> list[Campaign]:
    interval = site.observation_interval * site.step
    times = fit.best_residuals["time"] if instead else site.first_year.query("~filled").index
    days = pd.DatetimeIndex(times).normalize().unique().month.value_counts()
    months = set(days.index[days >= 7])
    usual = [
        Campaign(every=every) for every in ("6h", "1D", "7D") if pd.Timedelta(every) > interval
    ]
    usual += [
        Campaign(months=season) for season in _SEASONS if months & {*season} and months - {*season}
    ]
    if instead:
        return usual
    usual += [Campaign(), Campaign(collars=3)]
    if isinstance(soil := fit.predictor(site).model, PoolModel):
        stocks = {"soc"} | {"biomass"} & {pool.name.split("_")[0] for pool in soil.pools}
        usual += [Campaign(samples={stock: 0.1}) for stock in sorted(stocks)]
        usual += [Campaign(samples={"radiocarbon": 5})] * (site.atmosphere is not None)
    return usual


def _named(campaigns: Any) -> dict[str, Campaign]:
    campaigns = [campaigns] if isinstance(campaigns, Campaign) else campaigns
    listed = list(campaigns.values() if isinstance(campaigns, Mapping) else campaigns)
    if not listed or not all(isinstance(campaign, Campaign) for campaign in listed):
        raise InputError("Give one or more campaigns, such as [Campaign(every='6h')].")
    check_distinct("campaign", [RECORD, *map(str, campaigns)])
    return dict(zip(map(str, campaigns), listed, strict=True))


def _with_samples(site: Site, sampled: Sequence[Sample]) -> Site:
    rows = pd.DataFrame(sampled, columns=["quantity", "time"]).assign(value=np.nan, sd=1.0, unit="")
    return replace(site, measurements=rows if sampled else None)


def _of_samples(
    linear: Linearised, sampled: Sequence[Sample], due: Mapping[Sample, float]
) -> Fisher:
    rows = len(linear.measurements) + np.array([*map(sampled.index, due)], int)
    sizes = np.where(
        [is_dated(quantity) for quantity, _ in due], 1.0, linear.stocks.values[:, rows]
    )
    return linear.of_stocks(rows, sizes * np.array([*due.values()]))


def _target_slopes(linear: Linearised, target: Callable[[pd.Series], float] | None) -> np.ndarray:
    site, (values, slopes) = linear.fit.site, linear.year
    if target is None:
        return slopes.sum(axis=1, keepdims=True) * GRAMS_PER_HOUR * (site.step / HOUR)

    def of(efflux: np.ndarray) -> float:
        if np.ndim(value := target(pd.Series(efflux, site.first_year.index))) or pd.isna(value):
            raise InputError("The target must give one number for a year's efflux, such as a mean.")
        return value

    changes = [
        [of(v + _NUDGE * s) - of(v) for s in each.T] for v, each in zip(values, slopes, strict=True)
    ]
    return np.array(changes)[:, None] / _NUDGE
