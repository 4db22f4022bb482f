"""The variation between plots, against the t intervals of the textbooks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from soilbayes.answers.replication import Design
from soilbayes.data.replicates import mean_efflux, plot_efflux

DRAWS = 10_000


def design_of(sizes, blocks=None):
    tables = {name: pd.DataFrame(np.ones((1, size))) for name, size in sizes.items()}
    return Design(tables, blocks or [""] * sum(sizes.values()), True)


def errors_of(design, treatment, values, **options):
    return design.errors(treatment, values[:, None], DRAWS, 0, most=np.inf, **options)[:, 0]


def assert_holds_95_percent(errors, half_width):
    outside = np.mean(abs(errors) > half_width)
    assert outside == pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / DRAWS))


@settings(max_examples=10)
@given(st.integers(2, 8), st.integers(0, 99))
def test_one_treatment_gets_students_interval(plots, seed):
    values = np.random.default_rng(seed).normal(size=plots)
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert_holds_95_percent(errors_of(design_of({"a": plots}), "a", values), np.ptp(interval) / 2)


@settings(max_examples=10)
@given(st.integers(1, 6), st.integers(2, 6), st.integers(0, 99))
def test_a_contrast_gets_the_interval_of_the_two_sample_t(first, second, seed):
    values = np.random.default_rng(seed).normal(size=first + second)
    design = design_of({"a": first, "b": second})
    interval = stats.ttest_ind(values[:first], values[first:]).confidence_interval()
    difference = errors_of(design, "a", values) - errors_of(design, "b", values)
    assert_holds_95_percent(difference, np.ptp(interval) / 2)


@settings(max_examples=10)
@given(st.integers(2, 6), st.integers(0, 99))
def test_blocks_drop_out_of_a_contrast_and_stay_in_a_mean(blocks, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(2, blocks)) + 1000 * np.arange(blocks)
    design = design_of({"a": blocks, "b": blocks}, [*map(str, range(blocks))] * 2)
    first, second = (errors_of(design, name, values.ravel()) for name in "ab")
    paired = stats.ttest_rel(*values).confidence_interval()
    assert_holds_95_percent(first - second, np.ptp(paired) / 2)
    alone = stats.ttest_1samp(values[0], 0).confidence_interval()
    assert_holds_95_percent(first, np.ptp(alone) / 2)


def test_blocks_within_treatments_are_the_replicates():
    of_blocks = np.random.default_rng(0).normal(size=(2, 3))
    values = np.repeat(of_blocks, 4) + 1e-4 * np.random.default_rng(1).normal(size=24)
    design = design_of({"a": 12, "b": 12}, [str(n // 4) for n in range(24)])
    difference = errors_of(design, "a", values) - errors_of(design, "b", values)
    interval = stats.ttest_ind(*of_blocks).confidence_interval()
    assert_holds_95_percent(difference, np.ptp(interval) / 2)


def test_what_the_posterior_already_holds_is_not_added_again():
    values, design = np.random.default_rng(0).normal(size=30), design_of({"a": 30})
    whole = errors_of(design, "a", values).var()
    assert errors_of(design, "a", values, counted=whole / 4).var() == pytest.approx(
        0.75 * whole, rel=0.02
    )
    assert not errors_of(design, "a", values, counted=100 * whole).any()


@settings(max_examples=10)
@given(st.integers(0, 999), st.floats(0, 0.5))
def test_a_mean_does_not_jump_when_collars_are_missed(seed, lost):
    rng = np.random.default_rng(seed)
    course, factors = rng.lognormal(size=30), rng.lognormal(0, 0.5, 5)
    rows = pd.DataFrame(np.outer(course, factors)).rename_axis(index="time", columns="collar")
    rows = rows.stack().rename("efflux").reset_index()
    rows["plot"] = rows["collar"].map(dict(enumerate("aaabc")))
    rows = rows[(rng.random(len(rows)) >= lost) | (rows["collar"] == rows["time"] % 5)]
    plots = np.array([factors[:3].mean(), *factors[3:]])
    np.testing.assert_allclose(plot_efflux(rows), np.outer(course, plots), rtol=1e-3)
    np.testing.assert_allclose(mean_efflux(rows), course * plots.mean(), rtol=1e-3)
