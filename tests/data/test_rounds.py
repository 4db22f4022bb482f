"""Rounds and means of probes, against the passes and the offsets that made the readings."""

import numpy as np
import pandas as pd
import pytest

from soilbayes.data.cleaning.means import fill_by_offsets
from soilbayes.data.cleaning.rounds import number_rounds

DAY = 24.0
#: When each pass begins, and when in it each collar is read, in hours; and if in a random order.
SCHEDULES = {
    "multiplexer without a pause": (np.arange(60.0), np.arange(8) / 8, False),
    "multiplexer with a pause": (np.arange(60) / 2, np.arange(6) / 20, False),
    "all at once": (np.arange(60.0), np.zeros(5), False),
    "slower in winter": (np.r_[0:30, 30:120:3], np.arange(8) / 8, False),
    "a day's survey": (14 * DAY * np.arange(12), np.r_[0:3:0.25, 5:8:0.25], True),
    "a block a day": (
        14 * DAY * np.arange(12),
        np.add.outer([0, 24, 72], [0, 1, 2]).ravel(),
        False,
    ),
    "dates only": (7 * DAY * np.arange(12), np.repeat([0, DAY], 4), False),
    "two passes a day": (np.add.outer(720 * np.arange(6), [0, 8]).ravel(), np.arange(9) / 4, True),
}


def rounds_of(hours, collars):
    times = pd.Timestamp("2021-04-05 09:00") + pd.to_timedelta(hours, "h")
    rows = pd.DataFrame({"time": times, "collar": collars}).sort_values("time", kind="stable")
    return pd.Series(number_rounds(rows), rows.index).sort_index().to_numpy()


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("seed", range(3))
def test_a_round_is_a_pass_though_readings_are_missed(schedule, seed):
    starts, turns, shuffled = SCHEDULES[schedule]
    rng = np.random.default_rng(seed)
    passes = np.repeat(np.arange(len(starts)), len(turns))
    order = [rng.permutation(len(turns)) if shuffled else range(len(turns)) for _ in starts]
    read = rng.random(len(passes)) > 0.1
    found = rounds_of(np.add.outer(starts, turns).ravel()[read], np.ravel(order)[read] + 1)
    np.testing.assert_array_equal(found, pd.factorize(passes[read])[0])


def test_half_the_plots_on_each_of_two_days_are_passes_of_their_own():
    visits = np.add.outer(720 * np.arange(4), [0, 8, 24, 32]).ravel()
    collars = np.tile([1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6], 4)
    np.testing.assert_array_equal(rounds_of(visits.repeat(3), collars), np.arange(16).repeat(3))


def test_a_collar_that_is_read_again_stays_in_its_round():
    hours = np.add.outer(14 * DAY * np.arange(4), np.arange(7)).ravel()
    found = rounds_of(hours, np.tile([1, 2, 3, 4, 5, 6, 2], 4))
    np.testing.assert_array_equal(found, np.arange(4).repeat(7))


@pytest.mark.parametrize("seed", range(3))
def test_a_probes_gaps_are_filled_with_its_offset(seed):
    rng = np.random.default_rng(seed)
    truth = pd.DataFrame(np.add.outer(rng.normal(10, 8, 40), rng.normal(0, 3, 5)))
    read = rng.random(truth.shape) > 0.4
    read[truth[0] > 12, 0] = False  # This one fails in the warm season.
    expected = truth.where(np.broadcast_to(read.any(axis=1, keepdims=True), read.shape))
    pd.testing.assert_frame_equal(fill_by_offsets(truth.where(read), "temperature"), expected)
