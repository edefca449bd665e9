"""scikit-learn's checks of an estimator's input, less the messages that quote values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

_QUOTING = {
    "could not convert": "the data must hold only numbers; code any text as numbers",
    "Expected 2D array": "Reshape your data: X must be two-dimensional, with a row for each person",
    "Complex data": "Complex data not supported",
}


def validated(estimator: BaseEstimator, X: ArrayLike, *y: ArrayLike, **options: Any) -> Any:
    """X in double precision, and with it any `y`, as `validate_data` gives them."""
    try:
        return validate_data(estimator, X, *y, dtype=np.float64, **options)
    except ValueError as error:
        safe = next((ours for theirs, ours in _QUOTING.items() if theirs in str(error)), None)
        if safe is None:
            raise
    raise ValueError(safe)
