"""XGBoost, trained on our bins and stored as our trees, so that no split is a person's value."""

import json
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from senesce.models.regressors.trees import LEAF, Trees, TreeSum
from senesce.schemas.privacy import SMALLEST_GROUP

BOOSTING_BINS = 64


def boost(
    bins: np.ndarray, y: np.ndarray, n_rounds: int, params: dict[str, Any]
) -> tuple[Trees, np.ndarray]:
    """Trees whose sum predicts `y` less its mean, and each column's total gain."""
    import xgboost  # Scoring needs only the trees.

    ours = {"tree_method": "hist", "max_bin": 256, "base_score": 0.0, "nthread": 1}
    data = xgboost.QuantileDMatrix(bins, y - y.mean(), max_bin=256, nthread=1)
    model = json.loads(xgboost.train(params | ours, data, n_rounds).save_raw("json"))
    parts, gains = [], np.zeros(bins.shape[1])
    for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
        left, right, order = tree["left_children"], tree["right_children"], [0]
        for node in order:
            if left[node] >= 0:
                order += left[node], right[node]
        split = np.take(left, order) >= 0
        columns = np.where(split, np.take(tree["split_indices"], order), LEAF)
        # At a split, rows below this number go left; at a leaf, it is the value.
        numbers = np.take(tree["split_conditions"], order)
        parts.append(Trees.of_nodes([len(order)], columns, np.ceil(numbers) - 1, numbers))
        np.add.at(gains, columns[split], np.take(tree["loss_changes"], order)[split])
    return Trees.join(parts), gains


class BoostedTrees(TreeSum):
    """Gradient boosting for squared error. The parameters are XGBoost's."""

    path_parameter = "n_estimators"

    def __init__(
        self,
        n_estimators: int = 300,
        learning_rate: float = 0.05,
        max_depth: int = 5,
        min_child_weight: float = 20,
        subsample: float = 0.7,
        colsample_bytree: float = 0.5,
        reg_lambda: float = 1.0,
        reg_alpha: float = 0.0,
        random_state: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_child_weight = min_child_weight
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.reg_lambda = reg_lambda
        self.reg_alpha = reg_alpha
        self.random_state = random_state

    @property
    def holds_rows(self) -> bool:
        return self.min_child_weight < SMALLEST_GROUP

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        params = self.get_params()
        n_rounds = check_scalar(params.pop("n_estimators"), "n_estimators", Integral, min_val=1)
        X, y = validate_data(self, X, y, y_numeric=True)
        trees, gains = boost(self._bin(X, BOOSTING_BINS), y, n_rounds, params)
        self._keep(trees, y.mean(), gains)
        return self

    def predict_path(self, X: np.ndarray, values: Sequence[int]) -> np.ndarray:
        check_is_fitted(self)
        for value in values:
            check_scalar(value, "n_estimators", Integral, min_val=1, max_val=len(self.sizes_))
        return self._staged(X, values)
