"""Unchanged data is never trained on twice, so a change of method must raise a revision.

If a figure here moves, raise the clock's or the feature set's `revision` and record the new
figure beside it. If it was the simulator that changed, record the figure alone.
"""

import pytest

from senesce.features.sets import FEATURE_SETS
from senesce.models.clocks.registry import CLOCKS
from tests.support import ask

# A revision, then the mean absolute acceleration, risk score and interval width.
CLOCK_RESULTS = {
    "baseline": (1, 0, 0.67786, 0),
    "phenoage": (1, 7.3336, 8.3383, 0),
    "enc-published": (1, 5.7594, 0.90099, 0),
    "enc": (1, 5.6671, 0.90744, 1.1203),
    "rsf": (1, 6.3614, 0.90027, 2.2367),
    "spline": (1, 5.9605, 0.93009, 1.7061),
    "mileage": (2, 3.4776, 56.930, 0),
}
# A revision, then the people in the analysis sample, the outliers and the markers.
FEATURE_RESULTS = {
    "blood": (1, 3134, 420, 58),
    "nmr": (1, 1254, 35, 168),
}


@pytest.mark.parametrize("clock", CLOCK_RESULTS)
def test_a_clocks_results_belong_to_its_revision(trained, clock):
    figures = "avg(abs(age_acceleration)), avg(abs(risk_score)), avg(ci_high - ci_low)"
    found = ask(trained, f"SELECT {figures} FROM scores WHERE clock = ?", clock).row(0)
    # Trees can take another split where a processor rounds differently.
    tolerance = 0.03 if clock in ("rsf", "mileage") else 1e-3
    revision, *scores, width = CLOCK_RESULTS[clock]
    assert CLOCKS[clock].revision == revision
    assert found[:2] == pytest.approx(scores, rel=tolerance)
    # The quantile regression stops at steps of 0.001, so rounding moves a width by more.
    assert found[2] == pytest.approx(width, rel=max(tolerance, 0.01))


@pytest.mark.parametrize("name", FEATURE_RESULTS)
def test_a_feature_sets_results_belong_to_its_revision(trained, name):
    table = ask(trained, f"FROM features_{name}")
    markers = set(FEATURE_SETS[name].markers) & set(table.columns)
    found = (table["in_analysis_sample"].sum(), table["is_outlier"].sum(), len(markers))
    assert (FEATURE_SETS[name].revision, *found) == FEATURE_RESULTS[name]
