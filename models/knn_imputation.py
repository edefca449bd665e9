"""Bortz et al.'s imputation, which the report sets against the conditional expectation."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from senesce.models.regressors.neighbours import nearest


class NeighbourImputer(TransformerMixin, BaseEstimator):
    """Fills each NaN with the median of the nearest among `n_donors` complete training rows.

    Distance is Euclidean, over the standardized columns that the row has.
    """

    def __init__(
        self, n_neighbors: int = 5, n_donors: int = 10_000, random_state: int | None = 0
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_donors = n_donors
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        matrix = validate_data(self, X, dtype=np.float64, ensure_min_samples=self.n_neighbors)
        order = check_random_state(self.random_state).permutation(len(matrix))
        self.donors_ = matrix[order[: self.n_donors]]
        self.mean_, spread = matrix.mean(axis=0), matrix.std(axis=0)
        self.scale_ = np.where(spread > 0, spread, 1)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        filled = validate_data(
            self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False, copy=True
        )
        donors, standard = ((each - self.mean_) / self.scale_ for each in (self.donors_, filled))
        is_missing = np.isnan(filled)
        waiting = np.flatnonzero(is_missing.any(axis=1))
        while len(waiting):
            missing = is_missing[waiting[0]]
            if missing.all():
                raise ValueError("a row with no value has no neighbours; leave it out")
            is_alike = (is_missing[waiting] == missing).all(axis=1)
            rows, waiting = waiting[is_alike], waiting[~is_alike]
            _, near = nearest(standard[rows][:, ~missing], donors[:, ~missing], self.n_neighbors)
            filled[np.ix_(rows, missing)] = np.median(self.donors_[:, missing][near], axis=1)
        return filled
