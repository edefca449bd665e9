"""An algorithm's preprocessing and estimator, fitted together and stored as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from senesce.models import state
from senesce.models.regressors.algorithms import Algorithm, find_algorithm
from senesce.schemas.errors import InputError


@dataclass(frozen=True)
class Scaler:
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, algorithm: Algorithm, X: np.ndarray) -> Self:
        if algorithm.preprocessing == "none":
            return cls(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        centre, spread = X.mean(axis=0), X.std(axis=0)
        # What spread a constant column shows is rounding, and must not be magnified.
        return cls(centre, np.where(spread > 1e-10 * np.abs(centre), spread, 1.0))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        scaled = np.subtract(X, self.centre, order="C")
        scaled /= self.scale
        return scaled


@dataclass(frozen=True)
class FittedAlgorithm:
    algorithm: str
    scaler: Scaler
    estimator: Any

    @classmethod
    def fit(
        cls, algorithm: str, params: Mapping[str, Any], X: np.ndarray, y: np.ndarray, seed: int = 0
    ) -> Self:
        declared = find_algorithm(algorithm)
        scaler = Scaler.fit(declared, X)
        return cls(algorithm, scaler, declared.build(params, seed).fit(scaler(X), y))

    @property
    def holds_rows(self) -> bool:
        return bool(self.estimator.holds_rows)

    def predict(self, X: np.ndarray) -> np.ndarray:
        X, width = finite_matrix(X), len(self.scaler.centre)
        if X.shape[1] != width:
            raise InputError(f"The model takes {width} columns, not {X.shape[1]}.")
        return self.estimator.predict(self.scaler(X)) if len(X) else np.empty(0)

    def to_arrays(self) -> state.Arrays:
        return {
            "algorithm": np.frombuffer(self.algorithm.encode(), np.uint8),
            "centre": self.scaler.centre,
            "scale": self.scaler.scale,
            **state.nest("estimator", state.to_arrays(self.estimator)),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        algorithm = arrays["algorithm"].tobytes().decode()
        fitted = state.unnest("estimator", arrays)
        estimator = state.from_arrays(find_algorithm(algorithm).estimator_class(), fitted)
        return cls(algorithm, Scaler(arrays["centre"], arrays["scale"]), estimator)


def finite_matrix(X: np.ndarray) -> np.ndarray:
    """Checked here, because scikit-learn's own messages can quote the rows."""
    X = np.ascontiguousarray(X, np.float64)
    if X.ndim != 2 or not X.shape[1]:
        raise InputError("The measures must be a table, with a row for each person.")
    if not np.isfinite(X).all():
        raise InputError("Some measures are missing or infinite: impute them or drop those rows.")
    return X
