"""What the survival estimators share: their input checks, their score and their tags."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from senesce.models.cox.concordance import c_index
from senesce.models.cox.outcome import time_and_event
from senesce.models.validation import validated


class SurvivalEstimator(BaseEstimator):
    """An estimator whose target is an event and a time, and whose predictions are risks."""

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Harrell's C."""
        return c_index(*time_and_event(y), self.predict(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, least_deaths: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        time, event = time_and_event(y)
        matrix = validated(self, X)
        if len(matrix) != len(time):
            raise ValueError(f"X has {len(matrix)} rows but y has {len(time)}")
        if event.sum() < least_deaths:
            raise ValueError(
                f"too few deaths: {type(self).__name__} needs at least {least_deaths}; "
                "use more people or longer follow-up"
            )
        return matrix, time, event

    def _new_data(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validated(self, X, reset=False)


def checked_columns(unpenalized: Sequence[int], width: int) -> np.ndarray:
    """The positions, each once and in order."""
    if not all(isinstance(j, int | np.integer) and 0 <= j < width for j in unpenalized):
        raise ValueError(f"unpenalized must list column positions from 0 to {width - 1}")
    return np.unique(np.array(unpenalized, int))


def checked_rows(rows: ArrayLike, count: int, training_rows: int) -> np.ndarray:
    """`count` indices of training rows, with -1 for someone who was not trained on."""
    indices = np.asarray(rows)
    if indices.shape != (count,) or indices.dtype.kind not in "iu":
        raise ValueError("rows must hold one whole number for each row of X")
    if indices.min() < -1 or indices.max() >= training_rows:
        raise ValueError(f"rows must be training rows from 0 to {training_rows - 1}, or -1")
    return indices.astype(np.int64)
