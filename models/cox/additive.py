"""A penalized additive Cox model: each column has a smooth effect of its own.

The fit maximizes Breslow's log partial likelihood less a ridge penalty on the coefficients of
`basis.py`. It runs L-BFGS in coordinates where the information is nearly the identity, so a fit
takes about ten passes over the rows however collinear the columns are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from sklearn.utils import check_random_state, check_scalar

from senesce.models.cox.basis import BENDS, Basis
from senesce.models.cox.curves import Curves
from senesce.models.parallel import Map, ThreadMap, single_threaded_blas
from senesce.models.survival import SurvivalEstimator, checked_columns, checked_rows

# The search starts from these penalties on slopes and on bends, and moves by factors of STEP.
FIRST_PENALTIES = np.array([100.0, 5.0])
STEP = 4.0
MOST_STEPS = 6
# A step must add this much cross-validated log likelihood; smaller gains are mostly noise.
LEAST_GAIN = 4.0
# A prior SD of 10 log hazards per SD: nothing, unless a column is constant or separates the dead.
UNPENALIZED = 0.01
# A fit ends when no coordinate is further than this many standard errors from the optimum.
TOLERANCE = 1e-3
# Log risks further apart than this would underflow.
WIDEST_RISKS = 600
DEATHS_PER_FOLD = 4
NO_FOLD = -1


@dataclass(frozen=True)
class _Study:
    basis: Basis
    event: np.ndarray
    passed: np.ndarray  # by row: how many distinct death times it was at risk for
    folds: np.ndarray
    information: np.ndarray

    def likelihood(self, risk: np.ndarray, included: np.ndarray) -> tuple[float, np.ndarray]:
        """The included rows' log partial likelihood, and its gradient in `risk`."""
        shifted = np.maximum(risk - risk.max(), -WIDEST_RISKS)
        weight, died = np.exp(shifted) * included, self.event & included
        at_risk = np.cumsum(np.bincount(self.passed, weight)[::-1])[::-1]
        deaths = np.bincount(self.passed[died], minlength=len(at_risk))
        at_risk[deaths == 0] = 1
        value = shifted[died].sum() - deaths @ np.log(at_risk)
        return float(value), died - weight * np.cumsum(deaths / at_risk)[self.passed]


class _Fit(NamedTuple):
    coef: np.ndarray
    held_out: float
    """The log likelihood that the fold's rows add to the others'; -inf if the fit failed."""


def _converged(fits: list[_Fit]) -> list[_Fit]:
    if not all(np.isfinite(fit.held_out) for fit in fits):
        raise ValueError(
            "the additive model did not converge; leave out any column that gives the outcome away"
        )
    return fits


def _approximate_information(basis: Basis, event: np.ndarray) -> np.ndarray:
    """The dead are draws from the risk sets, so their scatter estimates the information."""
    dead = np.flatnonzero(event)
    mean = basis.transposed_times(event / len(dead))
    scatter = np.zeros((len(mean), len(mean)))
    for start in range(0, len(dead), 2048):
        block = basis.design(dead[start : start + 2048]) - mean
        scatter += block.T @ block
    return scatter


def _fit(study: _Study, unit: tuple[int, np.ndarray, np.ndarray]) -> _Fit:
    fold, penalties, start = unit
    basis, included = study.basis, study.folds != fold
    ridge = np.tile(np.repeat(penalties, [1, BENDS]), (len(basis.knots), 1))
    ridge[basis.straight, 0] = UNPENALIZED
    ridge = ridge.ravel()
    root = cholesky(included.mean() * study.information + np.diag(ridge), check_finite=False)

    def coefficients(move: np.ndarray) -> np.ndarray:
        return start + solve_triangular(root, move, check_finite=False)

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        coef = coefficients(move)
        value, residuals = study.likelihood(basis.times(coef), included)
        gradient = ridge * coef - basis.transposed_times(residuals)
        whitened = solve_triangular(root, gradient, trans="T", check_finite=False)
        return ridge @ coef**2 / 2 - value, whitened

    options = {"gtol": TOLERANCE, "ftol": 0, "maxcor": 30}
    found = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    coef = coefficients(found.x)
    risk, everyone = basis.times(coef), np.ones_like(included)
    # A fold stays well inside the limit, so that the final fit on more rows has room.
    widest = WIDEST_RISKS if fold == NO_FOLD else WIDEST_RISKS / 3
    if not (np.abs(found.jac).max() < 10 * TOLERANCE and np.ptp(risk) < widest):
        return _Fit(start, -np.inf)
    return _Fit(coef, study.likelihood(risk, everyone)[0] - study.likelihood(risk, included)[0])


def _search(study: _Study, n_folds: int, fan_out: Map) -> tuple[np.ndarray, list[_Fit]]:
    """Climbs the cross-validated likelihood; gives the best penalties and the folds' fits there."""

    def cross_validate(steps: tuple[int, int], starts: list[_Fit]) -> list[_Fit]:
        penalties = FIRST_PENALTIES * STEP ** np.array(steps)
        units = [(fold, penalties, start.coef) for fold, start in enumerate(starts)]
        return list(fan_out(_fit, study, units, "Additive Cox folds"))

    best, previous = (0, 0), None
    fits = _converged(cross_validate(best, [_Fit(np.zeros(len(study.information)), 0)] * n_folds))
    tried = {best}
    while best != previous:
        previous = best
        for slope, bend in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            while (steps := (best[0] + slope, best[1] + bend)) not in tried:
                tried.add(steps)
                if max(map(abs, steps)) <= MOST_STEPS:
                    trial = cross_validate(steps, fits)
                    gain = sum(fit.held_out for fit in trial) - sum(fit.held_out for fit in fits)
                    if gain > LEAST_GAIN:
                        best, fits = steps, trial
    return FIRST_PENALTIES * STEP ** np.array(best), fits


class AdditiveCox(SurvivalEstimator):
    """A Cox model whose log risk is a sum of smooth curves, one for each column.

    A curve is level beyond the outermost 0.1% of training values. The columns at the positions
    `unpenalized`, such as age and sex, have a free slope that does go on beyond them; only their
    bends are penalized. Cross-validation in `n_folds` folds chooses the penalties.

    Attributes:
        knots_, values_, slopes_: The curves, as `Curves` describes them.
        penalties_: The chosen penalties on slopes and on bends.
        out_of_fold_prediction_: Each training row's log risk by the fit that left its fold out.
    """

    per_row = ("out_of_fold_prediction_",)

    def __init__(
        self,
        unpenalized: Sequence[int] = (),
        *,
        n_folds: int = 5,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.unpenalized = unpenalized
        self.n_folds = n_folds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, map: Map | None = None) -> Self:
        check_scalar(self.n_folds, "n_folds", Integral, min_val=2)
        matrix, time, event = self._training_data(X, y, DEATHS_PER_FOLD * self.n_folds)
        straight = checked_columns(self.unpenalized, matrix.shape[1])
        self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.n_rows_ = len(matrix)
        passed = np.searchsorted(np.unique(time[event]), time, "right")
        with single_threaded_blas():
            basis = Basis.of(matrix, straight)
            information = _approximate_information(basis, event)
            study = _Study(basis, event, passed, self._folds(), information)
            self.penalties_, fits = _search(study, self.n_folds, map or ThreadMap(self.n_jobs))
            start = np.mean([fit.coef for fit in fits], axis=0)
            (final,) = _converged([_fit(study, (NO_FOLD, self.penalties_, start))])
            risks = np.array([basis.times(fit.coef) for fit in fits])
        self.knots_, self.values_, self.slopes_ = basis.curves(final.coef)
        by_fold = [basis.curves(fit.coef) for fit in fits]
        self.fold_values_ = np.array([curves.values for curves in by_fold])
        self.fold_slopes_ = np.array([curves.slopes for curves in by_fold])
        self.out_of_fold_prediction_ = risks[study.folds, np.arange(self.n_rows_)]
        return self

    @property
    def curves(self) -> Curves:
        return Curves(self.knots_, self.values_, self.slopes_)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Log relative hazards, with mean zero over the training rows: higher is worse."""
        matrix = self._new_data(X)
        return self.curves.total(matrix)

    def contributions(self, X: ArrayLike) -> np.ndarray:
        """Each column's part of `predict`, with mean zero over the training rows."""
        matrix = self._new_data(X)
        return self.curves.contributions(matrix)

    def predict_out_of_fold(self, X: ArrayLike, rows: ArrayLike) -> np.ndarray:
        """The log risk of each `X[i]` by the fit that left out the training row `rows[i]`.

        `rows[i]` is -1 for someone who was not trained on, whom the final fit scores.
        """
        matrix = self._new_data(X)
        folds = np.append(self._folds(), NO_FOLD)[checked_rows(rows, len(matrix), self.n_rows_)]
        lines = zip(self.fold_values_, self.fold_slopes_, strict=True)
        by_fold = {fold: Curves(self.knots_, *line) for fold, line in enumerate(lines)}
        risk = np.empty(len(matrix))
        for fold, curves in (by_fold | {NO_FOLD: self.curves}).items():
            risk[folds == fold] = curves.total(matrix[folds == fold])
        return risk

    def _folds(self) -> np.ndarray:
        # NumPy promises that RandomState's stream never changes, so folds need not be stored.
        return np.random.RandomState(self.seed_).permutation(self.n_rows_) % self.n_folds
