import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senesce.models.parallel import ThreadMap
from senesce.reports.description import distribution
from senesce.reports.disclosure import COUNTS, inner_grid, protected, safe_steps
from senesce.reports.outcomes import clock_outcomes
from senesce.reports.page.layout import count
from senesce.reports.survival import survival_curves
from tests.reports.planted_rows import planted_rows


def test_counts_are_rounded_and_small_ones_look_like_zero():
    people = protected(pl.DataFrame({"people": [0, 1, 4, 5, 7, 8, 1002, None]}))["people"]
    assert list(map(count, people)) == ["<5", "<5", "<5", "5", "5", "10", "1,000", "<5"]
    with pytest.raises(ValueError, match="without being rounded"):
        count(1002)


@given(st.lists(st.integers(-20, 20), max_size=60), st.sampled_from([0.5, 1, 5]))
def test_a_grid_has_five_people_beyond_each_end(values, step):
    values = np.array(values, float)
    for x in inner_grid(values, step):
        assert min((values < x).sum(), (values > x).sum()) >= 5


def test_steps_wait_for_five_deaths_and_five_at_risk():
    deaths, at_risk = np.array([0, 1, 5, 9, 10, 30]), np.array([60, 59, 55, 50, 40, 4])
    assert safe_steps(deaths, at_risk) == [0, 2, 4]


def test_every_drawn_step_is_five_real_deaths():
    rows = planted_rows(400)
    curve = survival_curves(rows)["survival"].filter(comparison="age", group_name="50 to 59")
    times = rows.filter("died", pl.col("age").is_between(50, 59))["followup_years"]
    steps = np.histogram(times, curve["years"])[0]
    assert len(steps) > 1
    assert steps.min() >= 5
    # Nor does the curve's height give an exact count back.
    fives = (curve["survival"] * curve["at_risk"][0] / 5).to_numpy()
    np.testing.assert_allclose(fives, fives.round())


def test_a_histogram_shows_no_outlier():
    rows = planted_rows(500)
    rows[0, "age_acceleration"] = 40
    assert distribution(rows)["distribution"]["years_to"].max() <= 12


@pytest.mark.parametrize("people", [50, 120, 300])
def test_small_samples_give_no_small_count_and_no_estimate_from_few_deaths(people):
    tables = clock_outcomes(planted_rows(people, people), ThreadMap())
    assert "characteristics" in tables
    for frame in tables.values():
        for name in set(COUNTS) & set(frame.columns):
            assert ((frame[name] % 5 == 0) & (frame[name] >= 5)).all()
        if {"deaths", "hazard_ratio"} <= set(frame.columns):
            assert frame.filter(pl.col("deaths").is_null())["hazard_ratio"].count() == 0
