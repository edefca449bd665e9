"""Cubist: committees of rule-based linear models (Quinlan 1992, 1993; Kuhn and Johnson 2013)."""

from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, check_scalar

from senesce.models.binning import MAX_BINS, bin_edges, to_bins
from senesce.models.parallel import single_threaded_blas
from senesce.models.regressors.cubist_rules import leaf_boxes, member_predictions, simplify_rules
from senesce.models.regressors.cubist_tree import MIN_ROWS, bin_means, cross_products, grow_tree
from senesce.models.regressors.neighbours import nearest
from senesce.models.validation import validated

HISTOGRAM_CELLS = 4096
"""Bins times columns: few enough for a node's histograms to stay in the processor's cache."""
NEAR_TIE = 1.05
"""A row at most this many times as far away as the last neighbour is a neighbour too."""


class _Rules(NamedTuple):
    """Rules in standardized units, laid out as in `cubist_rules`."""

    boxes: np.ndarray
    models: np.ndarray
    limits: np.ndarray
    covered: np.ndarray


class Cubist(RegressorMixin, BaseEstimator):
    """Overlapping rules, each with a linear model; docs/methods/cubist.md has the method.

    Parameters
    ----------
    n_committees
        The number of rule sets averaged. Each is fitted to make up for the errors of the last.
    n_neighbors
        Corrects a prediction by the model's errors on this many nearest training rows. Above 0,
        the model holds the training rows.
    max_rules
        The most rules in one member of the committee.
    extrapolation
        How far a rule may predict beyond the targets that it was fitted to, as a share of their
        range.

    Attributes
    ----------
    n_rules_
        The number of rules in each member.
    condition_usage_, model_usage_
        For each column, the share of rule applications to training rows in which a condition, or
        the linear model, uses it.
    feature_importances_
        The sum of the two usages, scaled to add up to one.
    """

    path_parameter = "n_committees"

    def __init__(
        self,
        n_committees: int = 1,
        n_neighbors: int = 0,
        max_rules: int = 100,
        extrapolation: float = 0.05,
    ) -> None:
        self.n_committees = n_committees
        self.n_neighbors = n_neighbors
        self.max_rules = max_rules
        self.extrapolation = extrapolation

    @property
    def holds_rows(self) -> bool:
        return self.n_neighbors > 0 or len(getattr(self, "rows_", ())) > 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_scalar(self.n_committees, "n_committees", Integral, min_val=1)
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=0)
        check_scalar(self.max_rules, "max_rules", Integral, min_val=1)
        check_scalar(self.extrapolation, "extrapolation", Real, min_val=0)
        rows, target = validated(self, X, y, order="C", y_numeric=True)
        target = target.astype(np.float64)

        of_rows, of_target = StandardScaler().fit(rows), StandardScaler().fit(target[:, None])
        centres, scales = of_rows.mean_, of_rows.scale_
        centre, scale = of_target.mean_[0], of_target.scale_[0]
        with single_threaded_blas():
            members = list(self._members(rows, centres, scales, (target - centre) / scale))
        rules = _Rules(*map(np.concatenate, zip(*members, strict=True)))

        self.n_rules_ = np.array([len(member.boxes) - 1 for member in members])
        bounds = rules.boxes.reshape(len(rules.boxes), 2, -1)
        tested = np.isfinite(bounds)
        rule, side, column = np.nonzero(tested)
        self.first_condition_ = np.searchsorted(rule, np.arange(len(bounds) + 1))
        self.columns_ = np.ascontiguousarray(column)
        self.cuts_ = centres[column] + scales[column] * bounds[tested]
        self.above_ = side == 0
        slopes = scale * rules.models[:, :-1] / scales
        intercepts = centre + scale * rules.models[:, -1] - (slopes * centres).sum(axis=1)
        self.models_ = np.column_stack([slopes, intercepts])
        self.limits_ = centre + scale * rules.limits

        self.condition_usage_ = np.average(tested.any(axis=1), axis=0, weights=rules.covered)
        self.model_usage_ = np.average(slopes != 0, axis=0, weights=rules.covered)
        usage = self.condition_usage_ + self.model_usage_
        self.feature_importances_ = usage / (usage.sum() or 1)

        # Always set, so that a refit without neighbours leaves no rows behind.
        held = len(rows) if self.n_neighbors else 0
        self.rows_, self.targets_ = rows[:held].copy(), target[:held].copy()
        return self

    def _members(
        self, X: np.ndarray, centres: np.ndarray, scales: np.ndarray, y: np.ndarray
    ) -> Iterator[_Rules]:
        n, p = X.shape
        # Single precision halves the memory traffic; every sum is taken in double.
        Z = np.ones((n, p + 2), np.float32)
        for start in range(0, n, 1024):
            Z[start : start + 1024, :p] = (X[start : start + 1024] - centres) / scales
        columns = np.ascontiguousarray(Z[:, :p].T)
        edges = bin_edges(columns.T, min(max(HISTOGRAM_CELLS // p, 16), MAX_BINS))
        bins = to_bins(Z[:, :p], edges)
        middles = bin_means(Z, bins, edges.shape[1] + 1)
        max_leaves = min(int(self.max_rules), max(n // MIN_ROWS, 1))

        Z[:, -1] = y
        gram = cross_products(Z, np.arange(n))
        for _ in range(self.n_committees):
            left, split, cuts, models = grow_tree(
                Z, columns, bins, edges, middles, gram, max_leaves
            )
            leaf, boxes = leaf_boxes(left, split, cuts, p)
            nodes = np.append(0, np.flatnonzero(leaf))
            boxes, models = boxes[nodes], models[nodes]
            limits, covered, fitted = simplify_rules(
                Z, columns, boxes, models, float(self.extrapolation)
            )
            kept = np.append(0, np.flatnonzero(covered))
            yield _Rules(boxes[kept], models[kept], limits[kept], covered[kept])
            Z[:, -1] = 2 * y - fitted
            gram[-1] = gram[:, -1] = np.einsum("ij,i->j", Z, Z[:, -1], dtype=np.float64)

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.predict_path(X, [len(self.n_rules_)])[0]

    def predict_path(self, X: ArrayLike, values: Sequence[int]) -> np.ndarray:
        """What a fit with each of these `n_committees` would predict, shaped (values, rows)."""
        check_is_fitted(self)
        for value in values:
            check_scalar(value, "n_committees", Integral, min_val=1, max_val=len(self.n_rules_))
        rows = validated(self, X, order="C", reset=False)
        sizes = np.array(values, np.int64)
        predictions = self._committee_means(rows, sizes)
        if self.n_neighbors and len(self.rows_):
            # The first rule is the first tree's root, whose limits span every training row.
            predictions = np.clip(predictions + self._corrections(rows, sizes), *self.limits_[0])
        return predictions

    def _committee_means(self, X: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        first_rule = np.append(0, np.cumsum(self.n_rules_ + 1))
        members = member_predictions(
            X,
            first_rule,
            self.first_condition_,
            self.columns_,
            self.cuts_,
            self.above_,
            self.models_,
            self.limits_,
        )
        return members.cumsum(axis=0)[sizes - 1] / sizes[:, None]

    def _corrections(self, X: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The model's errors on each row's neighbours, weighted by 1 / (distance + 0.5)."""
        scaler = StandardScaler().fit(self.rows_)
        centres, scales = scaler.mean_, scaler.scale_
        k = min(2 * self.n_neighbors, len(self.rows_))
        distances, indices = nearest((X - centres) / scales, (self.rows_ - centres) / scales, k)
        used, position = np.unique(indices, return_inverse=True)
        errors = self.targets_[used] - self._committee_means(self.rows_[used], sizes)
        reach = NEAR_TIE * distances[:, : self.n_neighbors].max(axis=1, keepdims=True)
        weights = (distances <= reach) / (distances + 0.5)
        return (errors[:, position] * weights).sum(axis=2) / weights.sum(axis=1)
