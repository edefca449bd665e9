"""Mutz et al.'s MileAge: age predicted from metabolites, less the prediction's bias by age."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from senesce.features.transforms import AGE, FIRST_MARKER, MALE
from senesce.models.accuracy import age_bias, age_metrics
from senesce.models.clocks.base import Fitted, Metric, Training
from senesce.models.predictor import NOT_TRAINED_ON, Prediction, Predictor
from senesce.models.regressors.fitted import FittedAlgorithm
from senesce.models.regressors.nested import assign_folds, nested_cross_validation
from senesce.models.state import Arrays, nest, unnest
from senesce.schemas.errors import NotPossibleError

MIN_PEOPLE = 200


@dataclass(frozen=True)
class AgePredictor(Predictor):
    kind: ClassVar[str] = "age"
    predicts_age: ClassVar[bool] = True

    models: dict[int, FittedAlgorithm]
    """By the outer fold that each left out; the fit on everyone is under `NOT_TRAINED_ON`."""
    bias: np.ndarray

    def predict(self, X: np.ndarray, slots: np.ndarray | None = None) -> Prediction:
        folds = np.full(len(X), NOT_TRAINED_ON) if slots is None else slots
        predicted = np.empty(len(X))
        for fold in np.unique(folds):
            rows = folds == fold
            predicted[rows] = self.models[fold].predict(X[rows, FIRST_MARKER:])
        return Prediction(predicted, predicted - np.polyval(self.bias, X[:, AGE]))

    def uses(self, width: int) -> np.ndarray:
        return np.arange(width) != MALE

    @property
    def holds_rows(self) -> bool:
        return any(model.holds_rows for model in self.models.values())

    def to_arrays(self) -> Arrays:
        arrays = {"bias": self.bias, "folds": np.array(list(self.models))}
        for fold, model in self.models.items():
            arrays |= nest(str(fold), model.to_arrays())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        folds = arrays["folds"].tolist()
        models = {fold: FittedAlgorithm.from_arrays(unnest(str(fold), arrays)) for fold in folds}
        return cls(models, arrays["bias"])


def fit(training: Training) -> Fitted:
    age, options = training.X[:, AGE].copy(), dict(training.parameters)
    if len(age) < MIN_PEOPLE:
        raise NotPossibleError(f"it needs {MIN_PEOPLE} people in the analysis sample")
    if np.ptp(age) == 0:
        raise NotPossibleError("everyone is the same age")
    folds = assign_folds(age, options.pop("outer_folds"), training.seed)
    result = nested_cross_validation(
        options.pop("algorithm"),
        np.ascontiguousarray(training.X[:, FIRST_MARKER:]),
        age,
        folds,
        **options,
        seed=training.seed,
        map=training.map,
        checkpoints=training.checkpoints,
    )
    models = {fold: outer.model for fold, outer in enumerate(result.folds)}
    in_training = [outer.train_prediction for outer in result.folds]
    seconds = sum(outer.tuning_seconds for outer in result.folds)
    return Fitted(
        AgePredictor(models | {NOT_TRAINED_ON: result.final}, age_bias(age, result.out_of_fold)),
        slots=folds,
        chosen={"final": result.final_params, "folds": [outer.params for outer in result.folds]},
        features={"importance": np.r_[np.nan, np.nan, result.importances]},
        metrics=[
            *age_metrics(age, training.X[:, MALE] == 1, folds, result.out_of_fold, in_training),
            Metric("train", "tuning_seconds", seconds, len(age)),
        ],
    )
