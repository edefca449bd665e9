import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sksurv.linear_model import CoxPHSurvivalAnalysis

from senesce.models import StableElasticNetCox
from senesce.models.cox.cross_validation import TIE, cross_validate
from senesce.models.cox.outcome import FEWEST_DEATHS_TO_TRAIN
from senesce.models.cox.stability import ALPHAS, Study, draw
from senesce.models.cox.subsample import Cohort
from senesce.models.state import from_arrays, to_arrays
from senesce.schemas.errors import NotPossibleError
from tests.models.cox import plain_protocol as plain
from tests.models.cox.awkward_cohorts import AWKWARD, blood_and_nmr, cohort, nmr

pytestmark = pytest.mark.filterwarnings("error")


def fit(X, y, n_subsamples=10, **settings):
    return StableElasticNetCox(n_subsamples, **{"unpenalized": [0, 1], **settings}).fit(X, y)


@pytest.mark.parametrize("make", AWKWARD)
def test_cross_validation_makes_the_choice_of_brute_force(make):
    X, y = make()
    penalized, (drawn, folds) = np.arange(X.shape[1]) > 1, draw(1, len(y), 10)
    alphas = np.array([0.1, 0.5, 1.0])
    study = Study(Cohort(X, y["time"], y["event"]), penalized, alphas, 80, 10)
    choice = cross_validate(study.grid(1), study.pilot)
    totals, best, chosen, coef = plain.cross_validate(
        X[drawn], y[drawn], folds[drawn], penalized, alphas
    )
    assert totals[choice.best] < totals[best] + TIE
    assert choice.chosen == chosen
    assert np.std(plain.standardize(X[drawn]) @ (choice.coef - coef)) < 1e-3


def test_the_estimator_is_the_brute_force_protocol():
    X, y = cohort(900, 5, effects=(0.9, -0.7, 0.35, 0.2))
    seeds = []

    def recording_map(function, shared, units, label):
        seeds.extend(units)
        return (function(pickle.loads(pickle.dumps(shared)), unit) for unit in units)

    model = StableElasticNetCox(4, unpenalized=[0, 1]).fit(X, y, map=recording_map)
    kept = [
        plain.cross_validate(X[drawn], y[drawn], folds[drawn], np.arange(7) > 1, ALPHAS)[3] != 0
        for drawn, folds in (draw(seed, len(y), 10) for seed in seeds)
    ]
    proportions = np.mean(kept, axis=0)
    assert ((proportions > 0) & (proportions < 1)).any()
    assert model.selection_proportions_.tolist() == proportions.tolist()
    assert model.selected_.tolist() == (proportions > 0.8).tolist()
    refit = CoxPHSurvivalAnalysis(ties="efron", tol=1e-12).fit(X[:, model.selected_], y)
    assert model.coef_[model.selected_] == pytest.approx(refit.coef_, rel=1e-6)
    assert not model.coef_[~model.selected_].any()


def test_halves_and_folds_are_even():
    drawn, folds = draw(0, 1001, 10)
    assert np.bincount(folds[drawn]).tolist() == [50] * 10
    assert 200 < (drawn & draw(1, 1001, 10)[0]).sum() < 300


def test_strong_markers_are_recovered_and_noise_is_rejected():
    effects = (0.6, -0.6, 0.5, 0.4)
    model = fit(*cohort(8000, 24, effects=effects), 20)
    assert np.flatnonzero(model.selected_).tolist() == [0, 1, 2, 3, 4, 5]
    assert (np.abs(model.coef_[:6] - [0.08, 0.4, *effects]) < 4 * model.coef_se_[:6]).all()


def test_pure_noise_leaves_age_and_sex():
    model = fit(*cohort(3000, 20, effects=()), 20)
    assert np.flatnonzero(model.selected_).tolist() == [0, 1]
    assert model.selection_proportions_[2:].max() < 0.3


@pytest.mark.parametrize("make", [nmr, blood_and_nmr])
def test_wide_nearly_singular_cohorts_are_fitted(make):
    X, y = make()
    model = fit(X, y, 2)
    assert model.selected_[2:].any()
    assert model.score(X, y) > fit(X[:, :2], y, 1).score(X[:, :2], y)


def test_the_seed_alone_fixes_the_model():
    X, y = cohort(900, 8)
    one, three = (to_arrays(fit(X, y, n_jobs=n_jobs)) for n_jobs in (1, 3))
    assert all(np.array_equal(one[name], three[name]) for name in one)
    other = fit(X, y, random_state=1).selection_proportions_
    assert not np.array_equal(one["selection_proportions_"], other)


def test_units_do_not_change_the_selection():
    X, y = cohort(900, 8)
    rescaled = fit(X * np.geomspace(1e-6, 1e6, 10) + 50, y).selection_proportions_
    assert rescaled.tolist() == fit(X, y).selection_proportions_.tolist()


def test_a_wild_value_leaves_the_other_halves_alone():
    X, y = cohort(900, 5, effects=(0.9, -0.7))
    outside = np.flatnonzero(~draw(0, len(y), 10)[0] & y["event"])[0]
    coefs = []
    for value in (0, 1e9):
        X[outside, 2] = value
        study = Study(Cohort(X, y["time"], y["event"]), np.arange(7) > 1, np.array(ALPHAS), 80, 10)
        coefs.append(cross_validate(study.grid(0), study.pilot).coef)
    assert coefs[0][2] > 0
    assert coefs[1] == pytest.approx(coefs[0], abs=1e-4)


def test_a_stored_model_predicts_the_same():
    X, y = cohort(600, 4)
    model = clone(StableElasticNetCox(3, unpenalized=[0, 1])).fit(X, y)
    stored = from_arrays(StableElasticNetCox, to_arrays(model))
    assert stored.predict(X[:7]).tolist() == model.predict(X)[:7].tolist()


def test_frames_and_no_unpenalized_columns():
    X, y = cohort(2000, 3)
    assert fit(pl.DataFrame(X), y, 3, unpenalized=[]).selected_[[0, 2]].all()


@pytest.mark.parametrize("column", [0, 1], ids=["copies age", "constant"])
def test_a_redundant_unpenalized_column_changes_nothing(column):
    X, y = cohort(900, 5)
    without = fit(np.delete(X, 1, axis=1), y, 4, unpenalized=[0])
    X[:, 1] = 1 if column else 12 * X[:, 0]
    model = fit(X, y, 4)
    assert np.delete(model.coef_, 1) == pytest.approx(without.coef_)
    assert model.coef_[1] == 0
    assert np.isnan(model.coef_se_[1])


@pytest.mark.parametrize("markers", [1, 60])
def test_the_fewest_deaths_allowed(markers):
    X, y = cohort(400, markers, effects=(0.6,))
    y["event"][np.flatnonzero(y["event"])[FEWEST_DEATHS_TO_TRAIN:]] = False
    assert np.isfinite(fit(X, y, 5).coef_).all()
    y["event"][y["event"].argmax()] = False
    with pytest.raises(NotPossibleError, match="too few deaths"):
        fit(X, y)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_subsamples": 0},
        {"alphas": [0.0]},
        {"n_lambdas": 1},
        {"n_folds": 2},
        {"threshold": 80},
        {"unpenalized": [9]},
    ],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        fit(*cohort(300, 3), **settings)


def test_bad_data_is_refused():
    X, y = cohort(300, 3)
    for matrix, target, message in [
        (X[1:], y, "299 rows"),
        (X[:, 0], y, "two-dimensional"),
        (np.where(X > 69, np.nan, X), y, "NaN"),
        (X, y["time"], "structured array"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(matrix, target)
