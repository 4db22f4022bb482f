"""Set aside the readings that no soil gave, and keep account of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from soilbayes.data.cleaning import outliers
from soilbayes.data.cleaning.collars import AS_READ
from soilbayes.data.cleaning.screening import listed, screen_drivers
from soilbayes.data.columns import DRIVERS
from soilbayes.data.notation.times import describe_span
from soilbayes.data.replicates import mean_efflux
from soilbayes.data.spacing import HOUR


class Cleaned(NamedTuple):
    """A record with its faults blanked. `Site` describes the other fields."""

    record: pd.DataFrame
    flagged: pd.DataFrame
    disputed: pd.DataFrame | None
    replicates: pd.DataFrame | None = None


def screen_collars(readings: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Blank each collar's faulty efflux before any mean is taken, and list it with its collar."""
    reasons = outliers.faulty_efflux(readings)
    flagged = listed(readings, "efflux", reasons).assign(collar=readings["collar"][reasons.index])
    efflux = readings["efflux"]
    return readings.assign(efflux=efflux.drop(reasons.index), **{AS_READ: efflux}), flagged


def screen_record(record: pd.DataFrame, kept: pd.Series, earlier: pd.DataFrame | None) -> Cleaned:
    """Blank the faulty drivers, and then the spikes of efflux that the drivers do not explain.

    `earlier` lists what `screen_collars` set aside. Without it, the efflux stays as it was read.
    """
    record, flagged = screen_drivers(record, kept)
    if earlier is None:
        return Cleaned(record, flagged, None)
    as_read = record.pop(AS_READ)
    spikes, doubts = outliers.spikes_and_doubts(record)
    flagged = pd.concat([flagged, earlier, listed(record, "efflux", pd.Series("spike", spikes))])
    record = record.assign(efflux=record["efflux"].drop(spikes))
    return Cleaned(record, flagged, _disputed(record, kept, as_read, doubts))


def screen_mean(
    record: pd.DataFrame, kept: pd.Series, earlier: pd.DataFrame | None, replicates: pd.DataFrame
) -> Cleaned:
    """Do as `screen_record` does for each collar among the `replicates`, and then take their mean.

    The record's efflux as it was read stands only in the rounds in which some was set aside.
    """
    record, flagged = screen_drivers(record, kept)
    if earlier is None:
        efflux = mean_efflux(replicates).reindex(record["time"]).to_numpy()
        return Cleaned(record.assign(efflux=efflux), flagged, None, replicates)
    reasons = pd.Series("spike", outliers.spikes_by_collar(replicates, record))
    own_times = (replicates["time"] + replicates["delay"] * HOUR).dt.round("s").dt.as_unit("us")
    spikes = listed(replicates.assign(time=own_times), "efflux", reasons)
    spiked = replicates[replicates["time"].isin(replicates["time"][reasons.index])]
    replicates = replicates.drop(reasons.index).reset_index(drop=True)
    record = record.assign(efflux=mean_efflux(replicates).reindex(record["time"]).to_numpy())

    with_spikes = spiked.groupby("time")["efflux"].mean().reindex(record["time"])
    as_read = record.pop(AS_READ).fillna(with_spikes.set_axis(record.index))
    doubts = pd.Index.union(*outliers.spikes_and_doubts(record))
    disputed = _disputed(record, kept, as_read.fillna(record["efflux"]), doubts)
    return Cleaned(record, pd.concat([flagged, earlier, spikes]), disputed, replicates)


def _disputed(
    record: pd.DataFrame, kept: pd.Series, as_read: pd.Series, doubts: pd.Index
) -> pd.DataFrame | None:
    changed = ~np.isclose(as_read, record["efflux"]) & as_read.between(*outliers.POSSIBLE)
    rows = kept & (changed | record.index.isin(doubts))
    disputed = pd.DataFrame({"time": record["time"], "efflux": as_read, "kept": ~changed})[rows]
    return disputed.reset_index(drop=True) if rows.any() else None


def check_units(readings: pd.DataFrame, record: pd.DataFrame) -> None:
    """Refuse `readings` in which any collar's unit changes, given the record's drivers."""
    weather = record.reindex(columns=DRIVERS).groupby(_days(record)).mean()
    rows = readings[["time", "collar", AS_READ]].dropna()
    rows = rows[rows.groupby("collar")[AS_READ].diff() != 0]  # A logger's code repeats itself.
    sizes = rows[AS_READ].abs().groupby([rows["collar"], _days(rows)]).median()
    daily = weather.reindex(sizes.index.get_level_values(1)).assign(size=sizes.to_numpy())
    by_collar = sizes.groupby(level=0).indices
    for collar, days in by_collar.items():
        outliers.check_one_unit(daily.iloc[days], f" of collar {collar}" * (len(by_collar) > 1))


def _days(rows: pd.DataFrame) -> pd.Series:
    return rows["time"].dt.tz_localize(None).dt.floor("D")


def describe_flagged(flagged: pd.DataFrame) -> list[str]:
    """Return a note for each kind of reading that was set aside."""
    notes = []
    for role in (*DRIVERS, "efflux"):
        for reason, rows in flagged[flagged["driver"] == role].groupby("reason"):
            what = f"{role} spike" if reason == "spike" else f"{reason} {role} reading"
            what += "s" * (len(rows) > 1)
            low, high = rows["value"].min(), rows["value"].max()
            values = f"{low:.4g}" + f" to {high:.4g}" * bool(high > low)
            sizes = f", of {values}" * (role == "efflux")
            notes.append(f"Set aside {len(rows):,} {what}{sizes}, {describe_span(rows['time'])}.")
    if (flagged["driver"] == "efflux").any():
        notes.append(
            "If those fluxes are real, keep them with --keep-outliers (keep_outliers=True)."
        )
    return notes
