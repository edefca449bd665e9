"""Cox regression and Harrell's C against R's survival 3.8, whose answers golden.R prints."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senesce.models.cox.concordance import c_index, concordance
from senesce.models.cox.regression import (
    baseline_cumulative_hazard,
    fit_cox,
    fit_to_risk_sets,
    proportional_hazards_p,
)
from senesce.models.cox.risk_sets import RiskSets

FROM_BASELINE = {
    "coef": [0.696075033, -0.613878163, 0.133857689],
    "se": [0.0869184453, 0.15884754, 0.0530264782],
    "log_likelihood": -958.67709,
    "zph_p": [0.970146961, 0.788128937, 0.207444898],
}
DELAYED_ENTRY = {
    "coef": [0.587515419, -0.458200326, 0.0528159858],
    "se": [0.0837720267, 0.159629953, 0.053554001],
    "log_likelihood": -835.928813,
    "zph_p": [0.441240143, 0.550542283, 0.075925916],
}
HAZARD = [0.0643880695, 0.300226375, 0.749600692]
C = [0.671285377, 0.535604136]
COVARIANCE = [0.000431587758, -4.03844598e-06, -4.03844598e-06, 0.000603006645]


def cohort():
    rng = np.random.default_rng(7)
    X = np.column_stack([rng.normal(size=400), rng.random(400) < 0.4, rng.integers(0, 5, 400)])
    death = np.ceil(rng.exponential(12 * np.exp(-X @ [0.7, -0.5, 0.1])))
    end = rng.integers(1, 20, 400)
    time = np.minimum(death, end)
    return X, time, death <= end, np.floor(time * rng.random(400))


@pytest.mark.parametrize("delayed", [False, True])
def test_fit_and_proportional_hazards_test(delayed):
    X, time, event, entry = cohort()
    entry, golden = (entry, DELAYED_ENTRY) if delayed else (None, FROM_BASELINE)
    sets = RiskSets(time, event, entry)
    fit = fit_to_risk_sets(X, sets)
    assert fit.coef == pytest.approx(golden["coef"], rel=1e-7)
    assert fit.se == pytest.approx(golden["se"], rel=1e-5)
    assert sets.evaluate(X @ fit.coef)[0] == pytest.approx(golden["log_likelihood"], rel=1e-8)
    p = proportional_hazards_p(fit.coef, fit.covariance, X, sets)
    assert p == pytest.approx(golden["zph_p"], rel=1e-4)


def test_baseline_hazard():
    X, time, event, _ = cohort()
    assert baseline_cumulative_hazard(X[:, 0], time, event, [1, 5, 12]) == pytest.approx(HAZARD)


def test_constant_and_aliased_columns_are_left_out():
    X, time, event, _ = cohort()
    wider = np.column_stack([X, np.full(len(X), 0.1), X[:, 0] - 3 * X[:, 2]])
    fit = fit_cox(wider, time, event)
    assert fit.coef == pytest.approx([*FROM_BASELINE["coef"], 0, 0])
    assert np.isnan(fit.se).tolist() == [False, False, False, True, True]


def test_bad_input_is_refused():
    X, time, event, _ = cohort()
    with pytest.raises(ValueError, match="at least one death"):
        fit_cox(X, time, event & False)
    with pytest.raises(ValueError, match="entry before its time"):
        RiskSets(time, event, entry=time)
    with pytest.raises(ValueError, match="missing or infinite"):
        fit_cox(np.where(X > 3, np.nan, X), time, event)
    with pytest.raises(ValueError, match="not negative"):
        concordance(-time, event, X)
    with pytest.raises(ValueError, match="must not be missing"):
        concordance(time, event, X * np.nan)


def test_concordance_and_its_covariance():
    X, time, event, _ = cohort()
    both = concordance(time, event, X[:, [0, 2]])
    assert both.c == pytest.approx(C, rel=1e-8)
    assert both.covariance.ravel() == pytest.approx(COVARIANCE, rel=1e-7)
    assert both.interval(1).se == pytest.approx(COVARIANCE[3] ** 0.5)
    assert both.difference(0, 1).se == pytest.approx(np.dot(COVARIANCE, [1, -1, -1, 1]) ** 0.5)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(0, 4)), min_size=1))
def test_c_equals_a_count_of_pairs(people):
    scores = [
        (1 + np.sign(risk - other_risk)) / 2
        for time, died, risk in people
        for other_time, other_died, other_risk in people
        if died and (other_time > time or (other_time == time and not other_died))
    ]
    expected = pytest.approx(np.mean(scores) if scores else np.nan, nan_ok=True)
    columns = list(zip(*people, strict=True))
    assert c_index(*columns) == expected
    assert concordance(*columns).c[0] == expected


if __name__ == "__main__":
    print("a,b,c,time,event,entry")
    for row in np.column_stack(cohort()):
        print(*row, sep=",")
