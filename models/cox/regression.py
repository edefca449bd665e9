"""Cox regression, its baseline hazard, and the test of proportional hazards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve
from scipy.special import chdtrc

from senesce.models.cox.risk_sets import RiskSets

# A column is aliased when the columns before it leave less than this share of its variance.
ALIASED = 1e-11
# Newton stops when its step's squared length, in standard errors, is below this.
CONVERGED = 1e-9
MAX_STEPS = 100


@dataclass(frozen=True)
class CoxFit:
    """Constant and aliased columns have coefficient 0, zero covariance and a NaN `se`."""

    coef: np.ndarray
    covariance: np.ndarray

    @property
    def se(self) -> np.ndarray:
        variance = np.diag(self.covariance)
        return np.sqrt(np.where(variance > 0, variance, np.nan))


def _design(X: ArrayLike, rows: int) -> tuple[np.ndarray, np.ndarray]:
    matrix = np.ascontiguousarray(X, np.float64)
    if matrix.ndim != 2 or len(matrix) != rows:
        raise ValueError("X must be two-dimensional, with one row for each time")
    centre = np.einsum("ij->j", matrix) / rows
    if not np.isfinite(centre).all():
        raise ValueError("X has missing or infinite values; drop or impute them first")
    return matrix, centre


def _inverse(information: np.ndarray, mean_squares: np.ndarray) -> np.ndarray:
    """Inverts by Cholesky, leaving zeros for each column that those before it determine."""
    factor, inverse = np.zeros_like(information), np.zeros_like(information)
    for j in range(len(factor)):
        column = information[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > ALIASED * mean_squares[j]:
            factor[j:, j] = column / np.sqrt(column[0])
    kept = np.flatnonzero(np.diag(factor))
    inverse[np.ix_(kept, kept)] = cho_solve((factor[np.ix_(kept, kept)], True), np.eye(len(kept)))
    return inverse


def fit_cox(X: ArrayLike, time: ArrayLike, event: ArrayLike) -> CoxFit:
    return fit_to_risk_sets(X, RiskSets(time, event))


def fit_to_risk_sets(X: ArrayLike, sets: RiskSets) -> CoxFit:
    """Maximizes the log partial likelihood by Newton's method."""
    matrix, centre = _design(X, len(sets.event))
    coef, evenly = np.zeros(len(centre)), np.ones(len(sets.times))
    likelihood, weight, denominator = sets.evaluate(np.zeros(len(matrix)))
    for _ in range(MAX_STEPS):
        score, information, squares = sets.derivatives(matrix, centre, weight, denominator, evenly)
        covariance = _inverse(information, squares)
        step = covariance @ score
        if step @ score < CONVERGED:
            return CoxFit(coef + step, covariance)
        # The slack is the likelihood's rounding error, which a last small step can fall within.
        floor = likelihood - 1e-12 * abs(likelihood)
        while (trial := sets.evaluate(matrix @ (coef + step)))[0] < floor:
            step /= 2
        coef, (likelihood, weight, denominator) = coef + step, trial
    raise ValueError("the Cox model did not converge; use fewer columns, or more deaths")


def baseline_cumulative_hazard(
    risk: ArrayLike, time: ArrayLike, event: ArrayLike, at: ArrayLike
) -> np.ndarray:
    """Breslow's cumulative hazard, up to and including the times `at`, for a `risk` of 0."""
    sets, values = RiskSets(time, event), np.asarray(risk, np.float64)
    hazard = sets.deaths / sets.at_risk(np.exp(values - values.max())) * np.exp(-values.max())
    return np.r_[0, np.cumsum(hazard)][np.searchsorted(sets.times, np.asarray(at), "right")]


def proportional_hazards_p(
    coef: np.ndarray, covariance: np.ndarray, X: ArrayLike, sets: RiskSets
) -> np.ndarray:
    """Each column's score test for drift with Kaplan-Meier time, as R's `cox.zph`.

    The fit is to these same rows. A column that was not fitted gets NaN.
    """
    matrix, centre = _design(X, len(sets.event))
    _, weight, denominator = sets.evaluate(matrix @ coef)
    survival = np.cumprod(1 - sets.deaths / sets.at_risk(np.ones(len(matrix))))
    clock = 1 - np.r_[1, survival[:-1]]
    score, cross, _ = sets.derivatives(matrix, centre, weight, denominator, clock)
    _, own, squares = sets.derivatives(matrix, centre, weight, denominator, clock**2)
    variance = own - cross @ covariance @ cross
    testable = (np.diag(covariance) > 0) & (np.diag(variance) > ALIASED * squares)
    return chdtrc(1, score**2 / np.where(testable, np.diag(variance), np.nan))
