"""From a feature table to a model that is ready to score. Every clock takes this path."""

from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from senesce.features.transforms import FIRST_MARKER, MALE, Transform
from senesce.models.clocks.base import Fitted, Metric, Training
from senesce.models.clocks.published import PUBLISHED
from senesce.models.clocks.registry import Clock
from senesce.models.cox.outcome import FEWEST_DEATHS_TO_TRAIN
from senesce.models.evaluation import mortality_metrics, outcome
from senesce.models.model import Model
from senesce.models.parallel import Map, single_threaded_blas
from senesce.models.partial_panel import rehearse
from senesce.models.predictor import NOT_TRAINED_ON, LinearPredictor
from senesce.models.scoring import score
from senesce.schemas.errors import NotPossibleError

# Fewer rows than this give no trend worth having, and one that could be solved for their values.
_MIN_TREND_ROWS = 30


@dataclass(frozen=True)
class Trained:
    model: Model
    members: pl.DataFrame
    """The `eid` and `slot` of each person trained on."""
    chosen: dict[str, Any]
    features: list[dict[str, Any]]
    metrics: list[Metric]


def clock_transform(clock: Clock, feature_transform: Transform | None) -> Transform:
    if clock.learns == "nothing":
        return PUBLISHED[clock.name]().transform
    if feature_transform is None:
        raise NotPossibleError("nobody is left to train on; the table `exclusions` says why")
    return feature_transform if clock.uses_markers else feature_transform.select(())


def usable_rows(clock: Clock, table: pl.DataFrame, transform: Transform) -> pl.DataFrame:
    """The analysis sample, as far as this clock can learn from it or be tested on it."""
    rows = table.filter("in_analysis_sample").drop_nulls(["eid", *transform.markers])
    return rows.drop_nulls("died") if clock.learns == "mortality" else rows


def training_rows(clock: Clock, table: pl.DataFrame, transform: Transform) -> pl.DataFrame:
    """Only the rows and columns that can change the model, so that they identify its version."""
    rows = usable_rows(clock, table, transform)
    if clock.learns != "age":
        rows = rows.filter(pl.col("split").ne_missing("test"))
    if clock.learns != "mortality":
        return rows.select("eid", "age", "sex", *transform.markers)
    if table["died"].is_null().all():
        raise NotPossibleError("the data hold no deaths; load field 40000 or the death table")
    if rows["died"].sum() < FEWEST_DEATHS_TO_TRAIN:
        raise NotPossibleError(
            f"it needs {FEWEST_DEATHS_TO_TRAIN} deaths among the complete training rows"
        )
    return rows.select("eid", "age", "sex", *transform.markers, "died", "followup_years")


def train(
    clock: Clock,
    table: pl.DataFrame,
    transform: Transform,
    parameters: dict[str, Any],
    seed: int,
    map: Map,
    checkpoints: Path | None = None,
) -> Trained:
    rows = training_rows(clock, table, transform)
    X = np.ascontiguousarray(transform.apply(rows).values)
    time, event = outcome(rows) if clock.learns == "mortality" else (np.empty(0), np.empty(0))
    with single_threaded_blas():
        fitted = _fit(clock, Training(X, time, event, parameters, seed, map, checkpoints))
        predictor = fitted.predictor
        model = Model(clock.name, transform, predictor)
        if clock.learns != "nothing" and clock.uses_markers:
            weights = predictor.years if isinstance(predictor, LinearPredictor) else None
            panel = rehearse(X, transform, lambda X: predictor.predict(X)[1], weights, seed)
            model = replace(model, partial_panel=panel)

        slots = np.zeros(len(X), int) if fitted.slots is None else fitted.slots
        members = rows.select("eid").with_columns(slot=pl.Series(slots, dtype=pl.Int32))
        sample = usable_rows(clock, table, transform).join(
            members, "eid", "left", maintain_order="left"
        )
        is_member = sample["slot"].is_not_null()
        sample = sample.with_columns(pl.col("slot").fill_null(NOT_TRAINED_ON))
        scores = score(model, sample)
        if len(X) >= _MIN_TREND_ROWS:
            acceleration = scores["age_acceleration"].filter(is_member).to_numpy()
            model = replace(model, age_and_sex_trend=_trend(X, acceleration))
        metrics = fitted.metrics
        if clock.learns != "age":
            metrics = list(mortality_metrics(clock.name, sample.hstack([scores["risk_score"]])))
    return Trained(model, members, fitted.chosen, _features(transform, X, fitted), metrics)


def _fit(clock: Clock, training: Training) -> Fitted:
    if clock.learns != "nothing":
        return import_module(f"senesce.models.clocks.{clock.module}").fit(training)
    predictor = PUBLISHED[clock.name]().predictor
    assert isinstance(predictor, LinearPredictor)
    return Fitted(predictor, features={"coefficient": predictor.coefficients})


def _trend(X: np.ndarray, acceleration: np.ndarray) -> np.ndarray:
    centre = X[:, :FIRST_MARKER].mean(axis=0)
    slopes = np.linalg.lstsq(X[:, :FIRST_MARKER] - centre, acceleration)[0]
    return np.r_[acceleration.mean() - centre @ slopes, slopes]


def _features(transform: Transform, X: np.ndarray, fitted: Fitted) -> list[dict[str, Any]]:
    columns = dict(fitted.features)
    if len(X) >= _MIN_TREND_ROWS:
        columns |= {"training_mean": X.mean(axis=0), "training_sd": X.std(axis=0)}
    one_sex = transform.low[MALE] == transform.high[MALE]
    return [
        {"feature": name} | {column: float(values[j]) for column, values in columns.items()}
        for j, name in enumerate(transform.columns)
        if j != MALE or not (one_sex or fitted.predictor.predicts_age)
    ]
