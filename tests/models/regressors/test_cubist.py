import cubist
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from senesce.models.regressors.cubist import Cubist
from senesce.models.regressors.cubist_tree import cross_products, fit_model
from tests.models.regressors.cubist_mars_cases import (
    GENERATED,
    generated,
    mae,
    nightingale,
    piecewise,
    skewed,
)

# The package warns about feature names that it made up itself.
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def assert_as_good_as_the_package(cases, committees, neighbours):
    theirs = mae(cubist.Cubist(n_committees=committees, neighbors=neighbours or None), cases)
    assert mae(Cubist(committees, neighbours), cases) <= 1.02 * theirs


@pytest.mark.parametrize("neighbours", [0, 5])
@pytest.mark.parametrize("committees", [1, 5])
@pytest.mark.parametrize("name", GENERATED)
def test_error_is_at_most_two_percent_above_the_package(name, committees, neighbours):
    assert_as_good_as_the_package([generated(name)], committees, neighbours)


@pytest.mark.parametrize(("committees", "neighbours"), [(1, 0), (3, 5)])
def test_error_on_nightingale_metabolites(shared, committees, neighbours):
    assert_as_good_as_the_package(nightingale(shared), committees, neighbours)


def test_recovers_planted_planes_where_a_line_fails():
    X, y = piecewise(3000, noise=0.1)
    X_test, truth = piecewise(2000, seed=1, noise=0)
    model = Cubist().fit(X, y)
    assert model.n_rules_[0] <= 5
    assert np.median(abs(model.predict(X_test) - truth)) < 0.02
    assert np.median(abs(LinearRegression().fit(X, y).predict(X_test) - truth)) > 1
    assert abs(model.cuts_[model.columns_ == 0] - 0.4).min() < 0.01
    assert model.condition_usage_[0] == 1
    assert model.model_usage_[2] > 0.8
    assert model.condition_usage_[4:].max() < 0.05


def test_noise_is_pruned_to_one_rule():
    rng = np.random.default_rng(0)
    sizes = [Cubist().fit(rng.normal(size=(1000, 5)), rng.normal(size=1000)) for _ in range(9)]
    assert np.median([model.n_rules_[0] for model in sizes]) == 1


def test_node_model_is_least_squares_on_the_columns_that_it_keeps():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 12)) + rng.normal(size=(500, 1))
    X[:, 11] = X[:, 0] + X[:, 1]
    y = 1 + X[:, 0] - 2 * X[:, 4] + X[:, 7] + rng.normal(size=500)
    Z = np.column_stack([X, np.ones(500), y]).astype(np.float32)
    for start in (np.zeros(13), np.ones(13)):
        model = np.empty(13)
        size = fit_model(cross_products(Z, np.arange(500)), start, model)
        kept = np.flatnonzero(model)
        assert {4, 7, 12} <= set(kept)
        assert size == len(kept) < 9
        exact = np.linalg.lstsq(Z[:, kept].astype(float), Z[:, -1].astype(float))[0]
        np.testing.assert_allclose(model[kept], exact, rtol=1e-8)


def test_prediction_is_the_mean_of_overlapping_rules():
    X, y, X_test, _ = generated("friedman1")
    model = Cubist().fit(X, y)
    holds = (X_test[:, model.columns_] > model.cuts_) == model.above_
    covers = np.array([c.all(axis=1) for c in np.split(holds, model.first_condition_[1:-1], 1)])
    covers[0] = ~covers[1:].any(axis=0)
    fitted = model.models_[:, :-1] @ X_test.T + model.models_[:, -1:]
    fitted = fitted.clip(model.limits_[:, :1], model.limits_[:, 1:])
    assert covers.sum(axis=0).max() > 1
    np.testing.assert_allclose(model.predict(X_test), np.average(fitted, 0, weights=covers))


def test_second_member_is_fitted_to_the_reflected_errors():
    X, y, X_test, _ = generated("hinged")
    first = Cubist().fit(X, y)
    second = Cubist().fit(X, 2 * y - first.predict(X))
    mean = (first.predict(X_test) + second.predict(X_test)) / 2
    np.testing.assert_allclose(Cubist(2).fit(X, y).predict(X_test), mean, atol=1e-3)


def test_neighbours_add_their_weighted_errors():
    X, y, X_test, _ = generated("friedman1")
    plain, X_test = Cubist().fit(X, y), X_test[:40]
    distances = np.linalg.norm((X_test[:, None] - X) / X.std(axis=0), axis=2)
    ordered = np.sort(distances)
    reach = np.minimum(1.05 * ordered[:, 2], ordered[:, 5])
    weights = (distances <= reach[:, None] + 1e-12) / (distances + 0.5)
    expected = plain.predict(X_test) + weights @ (y - plain.predict(X)) / weights.sum(axis=1)
    np.testing.assert_allclose(Cubist(n_neighbors=3).fit(X, y).predict(X_test), expected)


def test_only_a_fit_with_neighbours_holds_rows():
    X, y = skewed(200)
    model = Cubist(n_neighbors=3).fit(X, y)
    assert model.holds_rows
    assert model.set_params(n_neighbors=0).holds_rows
    assert not model.fit(X, y).holds_rows
    assert model.rows_.size == model.targets_.size == 0


@pytest.mark.parametrize("max_rules", [1, 2, 7])
def test_max_rules(max_rules):
    X, y, _, _ = generated("friedman1")
    assert Cubist(3, max_rules=max_rules).fit(X, y).n_rules_.max() <= max_rules


@pytest.mark.parametrize("extrapolation", [0, 0.5])
def test_extrapolation_is_limited(extrapolation):
    x = np.random.default_rng(2).uniform(0, 1, (500, 1))
    far = Cubist(extrapolation=extrapolation).fit(x, x[:, 0]).predict([[-9], [9]])
    np.testing.assert_allclose(far, [-extrapolation, 1 + extrapolation], atol=0.05)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([1.25, 7.75], [1, 2]),
        ([["7.75 mg"], ["1"]], [1, 2]),
        ([[1], [2]], np.array(["7.75 y", 1], object)),
    ],
)
def test_an_error_quotes_no_value(X, y):
    with pytest.raises(ValueError, match=r"only numbers|two-dimensional") as raised:
        Cubist().fit(X, y)
    assert "7.75" not in str(raised.value)
    assert raised.value.__context__ is None
