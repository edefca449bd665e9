"""Each of MileAge's algorithms at the paper's size: one outer fold, scaled to the whole run."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.cohorts import metabolite_cohort
from benchmarks.harness import CORES, in_fresh_process, peak_gigabytes, timed
from senesce.models.parallel import single_threaded_blas
from senesce.models.regressors.algorithms import ALGORITHMS
from senesce.models.regressors.nested import assign_folds, nested_cross_validation

ROWS, FOLDS = 101_359, 10
# The main clock, then the quickest first.
ORDER = (
    "cubist", "ridge", "lasso", "pls", "elastic-net", "tree", "svr-linear", "mars",
    "mars-ensemble", "rulefit", "bart", "knn", "xgboost", "random-forest", "bagging",
    "svr-radial", "svr-polynomial",
)  # fmt: skip


def run(scale: float = 1.0, algorithms: Sequence[str] = tuple(ALGORITHMS)) -> Iterator[str]:
    rows, total = max(500, round(ROWS * scale)), 0.0
    # The folds and the final fit each take one core, so they run in this many rounds.
    rounds = math.ceil((FOLDS + 1) / CORES)
    yield (
        f"{rows:,} simulated people, default budgets. Each line times one outer fold (tuning, fit,"
        f" predictions, importance) on one core, {CORES} algorithms at a time. The whole run on"
        f" {CORES} cores is scaled from it: {rounds} times as long, with at most {CORES} times the"
        " memory."
    )
    ordered = sorted(algorithms, key=ORDER.index)
    with ThreadPoolExecutor(CORES) as pool:
        results = pool.map(lambda name: in_fresh_process(_one_fold, name, rows), ordered)
        for name, (seconds, mae, peak) in zip(ordered, results, strict=True):
            total += rounds * seconds
            yield (
                f"{name}: one fold {seconds:.3g} s, MAE {mae:.2f} years, peak {peak:.1f} GB; "
                f"whole run {rounds * seconds / 60:.3g} min (scaled)"
            )
    yield f"These {len(ordered)} together: {total / 3600:.2g} h (scaled)"


def _one_fold(name: str, rows: int) -> tuple[float, float, float]:
    X, age = metabolite_cohort(rows)
    with single_threaded_blas():
        _first_fold(name, X[:200], age[:200], budget=1)
        mae, seconds = timed(_first_fold, name, X, age, budget=None)
    return seconds, mae, peak_gigabytes()


def _first_fold(name: str, X: np.ndarray, age: np.ndarray, budget: int | None) -> float:
    def first_only(function: Callable[..., Any], shared: Any, units: Any, label: str) -> Any:
        """A map that fits the first outer fold, and lets that stand for all."""
        return [function(shared, 0)] * len(units)

    folds = assign_folds(age, FOLDS, 0)
    result = nested_cross_validation(name, X, age, folds, budget=budget, map=first_only)
    return np.abs(result.out_of_fold - age)[folds == 0].mean()
