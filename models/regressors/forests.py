"""A pruned regression tree, and forests of unpruned ones (Breiman 1996, 2001)."""

from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_scalar, validate_data

from senesce.models.binning import to_bins
from senesce.models.parallel import Map, ThreadMap
from senesce.models.regressors import cart
from senesce.models.regressors.trees import LEAF, Trees, TreeSum
from senesce.schemas.privacy import SMALLEST_GROUP

_NO_DEPTH_LIMIT = -1


class _Sample(NamedTuple):
    by_row: np.ndarray
    by_column: np.ndarray
    y: np.ndarray
    min_leaf: int


class _Cart(TreeSum):
    min_samples_leaf: int

    @property
    def holds_rows(self) -> bool:
        return self.min_samples_leaf < SMALLEST_GROUP

    def _sample(self, X: np.ndarray, y: np.ndarray) -> _Sample:
        check_scalar(self.min_samples_leaf, "min_samples_leaf", Integral, min_val=1)
        X, y = validate_data(self, X, y, y_numeric=True)
        bins = self._bin(X)
        return _Sample(bins, bins.T.copy(), y.astype(np.float64), int(self.min_samples_leaf))


def _importances(columns: np.ndarray, gains: np.ndarray, width: int) -> np.ndarray:
    split = columns != LEAF
    return np.bincount(columns[split], gains[split], width).astype(np.float64)


class RegressionTree(_Cart):
    """Each leaf must pay for itself by explaining the share `complexity` of the variance."""

    path_parameter = "complexity"

    def __init__(
        self, complexity: float = 0.001, min_samples_leaf: int = 20, max_depth: int = 30
    ) -> None:
        self.complexity = complexity
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth

    def _subtrees(
        self, X: np.ndarray, y: np.ndarray, complexities: Sequence[float]
    ) -> Iterator[tuple[Trees, np.ndarray]]:
        check_scalar(min(complexities), "complexity", Real, min_val=0)
        check_scalar(self.max_depth, "max_depth", Integral, min_val=1)
        by_row, by_column, y, min_leaf = self._sample(X, y)
        width, once = len(by_column), np.ones(len(y), np.int64)
        rng = np.random.default_rng(0)  # It only breaks ties.
        columns, cuts, means, gains = cart.grow(
            by_row, by_column, y, once, width, min_leaf, int(self.max_depth), rng
        )
        left = Trees.of_nodes([len(columns)], columns, cuts, means).left_children()
        for complexity in complexities:
            kept, split = cart.prune(left, gains, complexity * y.var() * len(y))
            tested = np.where(split, columns, LEAF)
            tree = Trees.of_nodes([kept.sum()], tested[kept], cuts[kept], means[kept])
            yield tree, _importances(tested, gains, width)

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        [(tree, importances)] = self._subtrees(X, y, [self.complexity])
        self._keep(tree, 0.0, importances)
        return self

    def fit_predict_path(
        self, X: np.ndarray, y: np.ndarray, X_new: np.ndarray, values: Sequence[float]
    ) -> np.ndarray:
        trees = [tree for tree, _ in self._subtrees(X, y, values)]
        bins = to_bins(X_new, self.edges_)
        return np.concatenate([tree.sums(bins, [1]) for tree in trees])


class RandomForest(_Cart):
    """Each split tries the share `max_features` of the columns; at 1 this is bagging."""

    def __init__(
        self,
        n_estimators: int = 150,
        max_features: float = 0.33,
        min_samples_leaf: int = 5,
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, map: Map | None = None) -> Self:
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        check_scalar(
            self.max_features,
            "max_features",
            Real,
            min_val=0,
            max_val=1,
            include_boundaries="right",
        )
        sample = self._sample(X, y)
        n_tried = max(1, int(self.max_features * self.n_features_in_))
        seeds = np.random.SeedSequence(self.random_state).spawn(self.n_estimators)
        grown = (map or ThreadMap(self.n_jobs))(_bootstrap_tree, (sample, n_tried), seeds, "Trees")
        parts, importances = zip(*grown, strict=True)
        trees = Trees.join(parts)
        averaged = trees._replace(values=trees.values / np.float32(len(parts)))
        self._keep(averaged, 0.0, np.sum(importances, axis=0))
        return self


def _bootstrap_tree(
    shared: tuple[_Sample, int], seed: np.random.SeedSequence
) -> tuple[Trees, np.ndarray]:
    (by_row, by_column, y, min_leaf), n_tried = shared
    rng = np.random.default_rng(seed)
    weights = np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
    columns, cuts, means, gains = cart.grow(
        by_row, by_column, y, weights, n_tried, min_leaf, _NO_DEPTH_LIMIT, rng
    )
    tree = Trees.of_nodes([len(columns)], columns, cuts, means)
    return tree, _importances(columns, gains, len(by_column))
