"""One nested cross-validation for every algorithm, which resumes where it was interrupted."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from senesce.models.parallel import Map, ThreadMap
from senesce.models.regressors.algorithms import find_algorithm
from senesce.models.regressors.fitted import FittedAlgorithm, finite_matrix
from senesce.models.regressors.tuning import Params, Search, stratified_folds
from senesce.models.state import Arrays
from senesce.schemas.errors import InputError, NotPossibleError

LEAST_TRAINING_ROWS = 50
LARGEST_BUDGET = 500
_PERMUTED_ROWS = 300
_FINAL = -1  # No row is in this fold, so its model trains on all of them.


@dataclass(frozen=True)
class OuterFold:
    model: FittedAlgorithm
    params: Params
    train_prediction: np.ndarray
    """For the rows outside the fold, in row order."""
    tuning_seconds: float


@dataclass(frozen=True)
class NestedResult:
    out_of_fold: np.ndarray
    folds: list[OuterFold]
    final: FittedAlgorithm
    """Tuned and fitted on all rows, by the same inner cross-validation as each fold's model."""
    final_params: Params
    importances: np.ndarray
    """Each column's share of the importance; all zero for a model that uses none."""


@dataclass(frozen=True)
class _Job:
    algorithm: str
    search: Search
    X: np.ndarray
    age: np.ndarray
    folds: np.ndarray


def assign_folds(age: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold, from 0. Folds differ in size by one at most, and share the ages evenly."""
    _check_count("The number of folds", n_folds, 2)
    if len(age) < n_folds:
        raise NotPossibleError(f"There are too few people to fill {n_folds} folds.")
    return stratified_folds(np.asarray(age), n_folds, seed)


def nested_cross_validation(
    algorithm: str,
    X: np.ndarray,
    age: np.ndarray,
    folds: np.ndarray,
    *,
    inner_folds: int = 5,
    budget: int | None = None,
    fixed: Mapping[str, Any] | None = None,
    seed: int = 0,
    map: Map | None = None,
    checkpoints: Path | None = None,
) -> NestedResult:
    """Tunes and fits `algorithm` without each of `folds` in turn, and once on all rows.

    `budget` is the most parameter combinations to try (by default the algorithm's own), and
    `fixed` pins parameters. Finished fits are kept in the folder `checkpoints`, named by a digest
    of the data and settings. They hold a prediction for each row: the caller clears them.
    """
    X, age, folds = _checked_data(X, age, folds, inner_folds)
    search = _checked_search(algorithm, dict(fixed or {}), budget, inner_folds, seed, X.shape[1])
    job = _Job(algorithm, search, X, age, folds)
    final, *outer = _run(job, [_FINAL, *range(folds.max() + 1)], map or ThreadMap(), checkpoints)

    out_of_fold, results = np.empty(len(age)), []
    for fold, arrays in enumerate(outer):
        prediction, held_out = arrays["prediction"], folds == fold
        out_of_fold[held_out] = prediction[held_out]
        model, seconds = FittedAlgorithm.from_arrays(arrays), float(arrays["tuning_seconds"])
        results.append(OuterFold(model, _chosen(arrays), prediction[~held_out], seconds))
    model = FittedAlgorithm.from_arrays(final)
    if find_algorithm(algorithm).ranks_by_permutation:
        importances = np.mean([arrays["permutation"] for arrays in outer], axis=0).clip(min=0)
    else:
        importances = model.estimator.feature_importances_
    shares = importances / (importances.sum() or 1.0)
    return NestedResult(out_of_fold, results, model, _chosen(final), shares)


def _run(job: _Job, folds: list[int], map: Map, checkpoints: Path | None) -> list[Arrays]:
    done: dict[int, Arrays] = {}
    paths: dict[int, Path] = {}
    if checkpoints is not None:
        checkpoints.mkdir(mode=0o700, parents=True, exist_ok=True)
        stem = f"{job.algorithm}-{_digest(job)}"
        for fold in folds:
            paths[fold] = checkpoints / f"{stem}-{'final' if fold == _FINAL else fold}.npz"
            if paths[fold].exists():
                with np.load(paths[fold], allow_pickle=False) as stored:
                    done[fold] = dict(stored)
    if due := [fold for fold in folds if fold not in done]:
        label = f"{job.search.algorithm.title}: folds"
        for fold, arrays in zip(due, map(_fit_fold, job, due, label), strict=True):
            done[fold] = arrays
            if paths:
                _save(paths[fold], arrays)
    return [done[fold] for fold in folds]


def _fit_fold(job: _Job, fold: int) -> Arrays:
    held_out, seed = job.folds == fold, job.search.seed
    X, age = job.X[~held_out], job.age[~held_out]
    start = time.perf_counter()
    params = job.search.tune(X, age)
    seconds = time.perf_counter() - start
    model = FittedAlgorithm.fit(job.algorithm, params, X, age, seed)
    arrays = model.to_arrays()
    arrays["chosen"] = np.frombuffer(json.dumps(params, sort_keys=True).encode(), np.uint8)
    arrays["tuning_seconds"] = np.asarray(seconds)
    if fold != _FINAL:
        arrays["prediction"] = model.predict(job.X)
        if find_algorithm(job.algorithm).ranks_by_permutation:
            arrays["permutation"] = _permutation(model, job.X[held_out], job.age[held_out], seed)
    return arrays


def _permutation(model: FittedAlgorithm, X: np.ndarray, age: np.ndarray, seed: int) -> np.ndarray:
    """How far the MAE on a sample of the rows rises when each column is shuffled."""
    rows = np.random.default_rng(seed).permutation(len(X))[:_PERMUTED_ROWS]
    X, age = X[rows], age[rows]
    copies = np.tile(X, (X.shape[1] + 1, 1, 1))
    for column, values in enumerate(X.T):
        copies[column, :, column] = np.roll(values, 1)
    predictions = model.predict(copies.reshape(-1, X.shape[1])).reshape(-1, len(X))
    errors = np.abs(predictions - age).mean(axis=1)
    return errors[:-1] - errors[-1]


def _chosen(arrays: Arrays) -> Params:
    return json.loads(arrays["chosen"].tobytes())


def _digest(job: _Job) -> str:
    digest = hashlib.sha256(repr((job.search, job.X.shape)).encode())
    for array in (job.X, job.age, job.folds):
        digest.update(array.data)
    return digest.hexdigest()[:16]


def _save(path: Path, arrays: Mapping[str, Any]) -> None:
    with NamedTemporaryFile(dir=path.parent, suffix=".partial", delete=False) as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def _check_count(what: str, value: Any, least: int, most: float = np.inf) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
        raise InputError(f"{what} must be a whole number {limits}, not {value!r}.")


def _checked_data(
    X: np.ndarray, age: np.ndarray, folds: np.ndarray, inner_folds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    X, age, folds = finite_matrix(X), np.ascontiguousarray(age, np.float64), np.asarray(folds)
    _check_count("The number of inner folds", inner_folds, 2)
    if age.shape != (len(X),) or folds.shape != (len(X),):
        raise InputError("There must be one age and one fold for each row.")
    if not np.isfinite(age).all():
        raise InputError("Some ages are missing or infinite: drop those rows.")
    labels, sizes = np.unique(folds, return_counts=True)
    if len(labels) < 2 or not np.array_equal(labels, np.arange(len(labels))):
        raise InputError("Give two or more folds, numbered from 0 with none empty.")
    if len(X) - sizes.max() < (least := max(LEAST_TRAINING_ROWS, inner_folds)):
        raise NotPossibleError(f"Every outer fold must leave at least {least} people to train on.")
    return X, age, folds.astype(np.int64)


def _checked_search(
    name: str, fixed: Params, budget: int | None, inner_folds: int, seed: int, width: int
) -> Search:
    algorithm = find_algorithm(name)
    budget = algorithm.budget if budget is None else budget
    _check_count("The budget", budget, 1, LARGEST_BUDGET)
    _check_count("The seed", seed, 0, 2**32 - 1)
    known = algorithm.parameters()
    if unknown := sorted(fixed.keys() - known):
        raise InputError(f"{name} has no parameter {unknown[0]!r}. It has {', '.join(known)}.")
    fixed = {key: np.asarray(fixed[key]).tolist() for key in sorted(fixed)}
    search = Search.plan(algorithm, fixed, budget, inner_folds, seed)
    if fixed:
        # The estimator judges the values, on noise: at once, and with no row to quote.
        noise = np.random.default_rng(0).normal(size=(LEAST_TRAINING_ROWS, width + 1))
        try:
            algorithm.build(search.params(0, 0), seed).fit(noise[:, 1:], noise[:, 0])
        except (TypeError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{name} cannot use the parameters {fixed}: {reason}") from None
    return search
