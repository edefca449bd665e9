import io
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from senesce.models.parallel import ThreadMap, single_threaded_blas
from senesce.models.regressors.algorithms import ALGORITHMS
from senesce.models.regressors.fitted import FittedAlgorithm
from senesce.models.regressors.nested import assign_folds, nested_cross_validation
from senesce.models.regressors.tuning import Search, space_filling_grid
from senesce.schemas.errors import InputError, NotPossibleError

SMALL = {
    "mars-ensemble": {"n_estimators": 3},
    "svr-polynomial": {"n_centres": 100},
    "svr-radial": {"n_centres": 100},
    "bagging": {"n_estimators": 10},
    "random-forest": {"n_estimators": 10},
    "xgboost": {"n_estimators": 40, "learning_rate": 0.2},
    "bart": {"n_sweeps": 60},
    "rulefit": {"max_rules": 120},
}
each_algorithm = pytest.mark.parametrize("name", ALGORITHMS)


def cohort(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 5))
    age = 55 + 6 * X[:, 1] + 2 * np.abs(X[:, 3]) + 2 * rng.normal(size=rows)
    return X * [1, 0.01, 100, 1, 0] + [0, 5, 0, 2, 0.1], age


X, AGE = cohort(360)
FOLDS = assign_folds(AGE, 3, 0)


def run(name, X=X, age=AGE, folds=FOLDS, **options):
    options = {"inner_folds": 2, "budget": 2, "fixed": SMALL.get(name)} | options
    return nested_cross_validation(name, X, age, folds, **options)


@cache
def result_of(name):
    return run(name)


def test_the_table_and_the_names_agree():
    assert len(ALGORITHMS) == 17


def test_no_library_is_imported_before_its_algorithm_is_used():
    code = (
        "import sys, senesce.models.regressors.nested;"
        "print({'sklearn', 'numba', 'xgboost'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_folds_are_even_in_size_and_age_and_follow_the_seed():
    age = np.random.default_rng(0).integers(40, 70, 1003)
    folds = assign_folds(age, 10, 0)
    assert np.ptp(np.bincount(folds)) == 1
    for limit in range(40, 70):
        assert np.ptp(np.bincount(folds[age <= limit], minlength=10)) <= 1
    np.testing.assert_array_equal(folds, assign_folds(age, 10, 0))
    assert (folds != assign_folds(age, 10, 1)).mean() > 0.8


@each_algorithm
def test_learns_and_reports_each_fold(name):
    result = result_of(name)
    assert np.abs(result.out_of_fold - AGE).mean() < 0.75 * np.abs(AGE - np.median(AGE)).mean()
    for index, fold in enumerate(result.folds):
        prediction = fold.model.predict(X)
        np.testing.assert_allclose(result.out_of_fold[index == FOLDS], prediction[index == FOLDS])
        np.testing.assert_allclose(fold.train_prediction, prediction[index != FOLDS])
        assert fold.params.items() <= fold.model.estimator.get_params().items()
    assert result.importances.shape == (5,)
    assert result.importances.sum() == pytest.approx(1)
    assert result.importances[1] > max(0.3, result.importances[0], result.importances[2])
    assert result.importances[4] < 1e-6


@each_algorithm
def test_round_trips_without_pickle_and_scores_each_row_alone(name):
    result, file = result_of(name), io.BytesIO()
    with single_threaded_blas():  # as in the folds; single precision shows the order of sums
        fresh = FittedAlgorithm.fit(name, result.final_params, X, AGE)
    np.savez(file, **fresh.to_arrays())
    file.seek(0)
    loaded = FittedAlgorithm.from_arrays(np.load(file, allow_pickle=False))
    np.testing.assert_array_equal(loaded.predict(X), fresh.predict(X))
    np.testing.assert_allclose(loaded.predict(X), result.final.predict(X))
    np.testing.assert_allclose(loaded.predict(X[7:8]), fresh.predict(X)[7:8], rtol=1e-8)
    assert loaded.predict(X[:0]).shape == (0,)


@each_algorithm
def test_only_models_that_say_so_hold_a_persons_value(name):
    model = result_of(name).final
    assert model.holds_rows == (name in ("knn", "svr-polynomial", "svr-radial"))
    stored = np.concatenate([each.ravel() for each in model.to_arrays().values()])
    values = np.concatenate([X[:, :4].ravel(), model.scaler(X)[:, :4].ravel(), AGE])
    found = np.isin(values, stored) | np.isin(values.astype(np.float32), stored)
    assert found.any() == model.holds_rows


@each_algorithm
def test_a_folds_ages_do_not_reach_its_predictions(name):
    before = result_of(name)
    after = run(name, age=np.where(FOLDS == 1, 120 - AGE, AGE), map=ThreadMap(2))
    np.testing.assert_array_equal(after.out_of_fold[FOLDS == 1], before.out_of_fold[FOLDS == 1])
    assert after.folds[1].params == before.folds[1].params
    assert not np.allclose(after.out_of_fold[FOLDS == 0], before.out_of_fold[FOLDS == 0])


def test_a_folds_measures_do_not_reach_its_preprocessing():
    after = run("ridge", X=np.where(FOLDS[:, None] == 1, 10 * X, X)).folds[1]
    before = result_of("ridge").folds[1]
    np.testing.assert_array_equal(after.model.scaler.scale, before.model.scaler.scale)
    np.testing.assert_array_equal(after.train_prediction, before.train_prediction)


@each_algorithm
def test_nothing_beats_the_median_on_shuffled_ages(name):
    age = np.random.default_rng(1).permutation(AGE)
    gain = np.abs(age - np.median(age)) - np.abs(age - run(name, age=age).out_of_fold)
    assert gain.mean() < 3 * gain.std() / np.sqrt(len(age))


@each_algorithm
def test_a_constant_age_is_predicted(name):
    model = FittedAlgorithm.fit(name, SMALL.get(name, {}), X, np.full(len(X), 50.0))
    np.testing.assert_allclose(model.predict(X), 50, atol=1e-4)


@each_algorithm
def test_one_fit_scores_a_path_as_separate_fits_would(name):
    algorithm = ALGORITHMS[name]
    fixed = {} if name == "xgboost" else SMALL.get(name, {})
    search = Search.plan(algorithm, fixed, 1, 2, 0)
    path = search._predict_path(0, X[:300, :4], AGE[:300], X[300:, :4])
    for step in 0, len(path) // 2:
        alone = algorithm.build(search.params(0, step), 0).fit(X[:300, :4], AGE[:300])
        np.testing.assert_allclose(path[step], alone.predict(X[300:, :4]), atol=0.01)


def test_ridge_chooses_as_a_scikit_learn_grid_search_does():
    noisy = np.hstack([X, np.random.default_rng(1).normal(size=(len(X), 80))])
    alphas = ALGORITHMS["ridge"].space["alpha"]
    peer = GridSearchCV(
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": [alpha * len(X) * 4 / 5 for alpha in alphas]},
        scoring="neg_mean_absolute_error",
        cv=PredefinedSplit(assign_folds(AGE, 5, 0)),
    ).fit(noisy, AGE)
    assert 0 < peer.best_index_ < len(alphas) - 1
    assert run("ridge", noisy, inner_folds=5).final_params == {"alpha": alphas[peer.best_index_]}


def test_halving_finds_the_planted_best_for_a_fraction_of_the_work():
    fitted_rows = []

    class Counting(Search):
        def _predict_path(self, candidate, X, y, X_new):
            fitted_rows.append(len(X))
            return super()._predict_path(candidate, X, y, X_new)

    X, age = cohort(20_000)
    depths = [{"max_depth": depth} for depth in (1, 2, 3, 1, 7, 2, 3, 4, 4)]
    search = Counting(ALGORITHMS["tree"], depths, "complexity", (1e-5, 0.1), 5, 0)
    assert search.tune(X, age) == {"max_depth": 7, "complexity": 1e-5}
    assert sum(fitted_rows) < 0.35 * 9 * 5 * 16_000


def test_the_grid_spreads_over_every_parameter():
    grid = space_filling_grid({"a": range(10), "b": range(10), "c": "xy"}, 10, 0)
    assert {each["a"] for each in grid} == {each["b"] for each in grid} == set(range(10))
    assert sum(each["c"] == "x" for each in grid) == 5
    assert len(space_filling_grid({"a": range(3), "b": range(2)}, 100, 0)) == 6


def test_an_interrupted_run_resumes_to_the_same_result(tmp_path):
    fitted = []

    def stopping_after(count):
        def map(function, shared, units, label):
            for unit in units:
                if len(fitted) == count:
                    raise KeyboardInterrupt
                fitted.append(unit)
                # A cluster sends its work as a pickle.
                sent, arguments = pickle.loads(pickle.dumps((function, (shared, unit))))
                yield sent(*arguments)

        return map

    with pytest.raises(KeyboardInterrupt):
        run("knn", map=stopping_after(2), checkpoints=tmp_path)
    resumed, whole = run("knn", map=stopping_after(4), checkpoints=tmp_path), result_of("knn")
    assert len(set(fitted)) == len(fitted) == 4
    np.testing.assert_array_equal(resumed.out_of_fold, whole.out_of_fold)
    np.testing.assert_array_equal(resumed.importances, whole.importances)
    assert [path.suffix for path in tmp_path.iterdir()] == [".npz"] * 4

    changes = {"age": AGE + 1}, {"X": X + 1}, {"seed": 1}, {"fixed": {"n_neighbors": 3}}
    for change in changes:
        with pytest.raises(KeyboardInterrupt):
            run("knn", map=stopping_after(4), checkpoints=tmp_path, **change)


def test_pinned_parameters_are_used():
    assert result_of("cubist").final_params["n_neighbors"] == 0
    result = run("cubist", fixed={"n_neighbors": np.int64(3), "n_committees": 2}, budget=None)
    assert result.final_params == {"n_neighbors": 3, "n_committees": 2, "max_rules": 100}
    assert result.final.holds_rows


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ridges", {}, "Choose from ridge, lasso"),
        ("cubist", {"fixed": {"neighbours": 3}}, "no parameter 'neighbours'.*n_neighbors"),
        ("ridge", {"fixed": {"l1_ratio": 1}}, "no parameter 'l1_ratio'"),
        ("ridge", {"fixed": {"alpha": -1}}, "alpha == -1"),
        ("knn", {"fixed": {"n_neighbors": "many"}}, "n_neighbors must be"),
        ("xgboost", {"fixed": {"subsample": 7}}, "subsample"),
        ("ridge", {"budget": 0}, "budget must be"),
        ("ridge", {"inner_folds": 1}, "inner folds must be"),
        ("ridge", {"X": X * np.nan}, "measures are missing"),
        ("ridge", {"age": AGE * np.nan}, "ages are missing"),
        ("ridge", {"age": AGE[1:]}, "one age and one fold"),
        ("ridge", {"folds": FOLDS + 1}, "numbered from 0"),
    ],
)
def test_bad_requests_are_refused_clearly(name, options, message):
    with pytest.raises(InputError, match=message):
        run(name, **options)


def test_too_few_people_are_refused():
    with pytest.raises(NotPossibleError, match="at least 50"):
        run("ridge", X[:60], AGE[:60], FOLDS[:60])


@pytest.fixture(scope="module")
def nightingale(shared):
    people = pl.read_csv(shared / "data/nightingale_demo.csv.gz", infer_schema_length=None)
    return people[:, 6 : 6 + 168].to_numpy(), people["baseline_age"].to_numpy()


def test_ridge_on_the_nightingale_set(nightingale):
    X, age = nightingale
    result = nested_cross_validation("ridge", X, age, assign_folds(age, 10, 0))
    assert np.abs(result.out_of_fold - age).mean() <= 7.9


@each_algorithm
def test_every_algorithm_beats_the_median_on_the_nightingale_set(nightingale, name):
    X, age = nightingale
    result = run(name, X, age, assign_folds(age, 2, 0), budget=1)
    assert np.abs(result.out_of_fold - age).mean() < np.abs(age - np.median(age)).mean()
