"""Linear, logistic, ordinal and Cox fits with one shape of answer, and their designs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logit

from senesce.features.transforms import natural_values
from senesce.models.cox.concordance import Estimate
from senesce.models.cox.regression import fit_to_risk_sets, proportional_hazards_p
from senesce.models.cox.risk_sets import RiskSets
from senesce.reports.disclosure import inner_grid
from senesce.schemas.errors import NotPossibleError

_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
_MAX_STEPS, _CONVERGED = 100, 1e-9


class Fit(NamedTuple):
    """Without intercepts. The exposure's columns come first, then the covariates."""

    coef: np.ndarray
    covariance: np.ndarray

    def contrast(self, weights: np.ndarray) -> Estimate:
        width = len(weights)
        variance = weights @ self.covariance[:width, :width] @ weights
        return Estimate(float(weights @ self.coef[:width]), float(np.sqrt(max(variance, 0))))

    def term(self, column: int) -> Estimate:
        return self.contrast(np.eye(column + 1)[column])


def adjusted(exposure: np.ndarray, rows: pl.DataFrame) -> np.ndarray:
    """The exposure's columns, then age and sex unless everyone has the same."""
    covariates = natural_values(rows, ())
    return np.column_stack([exposure, covariates[:, np.ptp(covariates, axis=0) > 0]])


def fit_linear(X: np.ndarray, y: np.ndarray) -> Fit:
    """Least squares. Standardized first, so that the normal equations lose few digits."""
    centred, spread = X - X.mean(axis=0), X.std(axis=0)
    scale = np.outer(*[np.where(spread > 0, spread, 1)] * 2)
    products = centred.T @ centred / scale
    inverse = np.linalg.pinv(products, hermitian=True) / scale
    coef = inverse @ (centred.T @ y)
    residuals = y - y.mean() - centred @ coef
    freedom = len(y) - 1 - np.linalg.matrix_rank(products, hermitian=True)
    return Fit(coef, inverse * (residuals @ residuals) / freedom)


def fit_ordinal(X: np.ndarray, y: np.ndarray) -> Fit:
    """Proportional odds, logit P(y <= k) = cut[k] - X @ coef, by Newton's method.

    With two levels this is logistic regression. statsmodels' OrderedModel differentiates
    numerically, which is too slow for hundreds of fits to a biobank.
    """
    _, level, counts = np.unique(y, return_inverse=True, return_counts=True)
    width, steps = X.shape[1], np.eye(len(counts), len(counts) - 1)
    centred = X.mean(axis=0) - X
    # The derivatives of the logits at the cuts above and below each person's level.
    above = np.column_stack([centred, steps[level]])
    below = np.column_stack([centred, steps[level - 1]])

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        cuts, shift = np.r_[-np.inf, theta[width:], np.inf], centred @ theta[:width]
        upper, lower = expit(cuts[level + 1] + shift), expit(cuts[level] + shift)
        likelihood = np.log(upper - lower).sum() if (upper > lower).all() else -np.inf
        return likelihood, upper, lower

    theta = np.r_[np.zeros(width), logit(counts.cumsum()[:-1] / len(y))]
    likelihood, upper, lower = evaluate(theta)
    for _ in range(_MAX_STEPS):
        rise, fall = (each * (1 - each) / (upper - lower) for each in (upper, lower))
        cross = (above.T * (rise * fall)) @ below
        information = (
            (above.T * (rise * (rise - 1 + 2 * upper))) @ above
            + (below.T * (fall * (fall + 1 - 2 * lower))) @ below
            - cross
            - cross.T
        )
        score, covariance = rise @ above - fall @ below, np.linalg.pinv(information, hermitian=True)
        step = covariance @ score
        if step @ score < _CONVERGED:
            return Fit((theta + step)[:width], covariance[:width, :width])
        floor = likelihood - 1e-12 * abs(likelihood)
        while (trial := evaluate(theta + step))[0] < floor:
            step /= 2
        theta, (likelihood, upper, lower) = theta + step, trial
    raise NotPossibleError("an ordinal model did not converge; there are too few people")


def fit_hazards(X: np.ndarray, sets: RiskSets) -> Fit:
    try:
        fit = fit_to_risk_sets(X, sets)
    except ValueError as error:  # it did not converge, which must not stop the other analyses
        raise NotPossibleError(str(error)) from None
    return Fit(fit.coef, fit.covariance)


def tested_hazards(X: np.ndarray, sets: RiskSets) -> tuple[Fit, np.ndarray]:
    """A Cox model, and each column's p for the test of proportional hazards."""
    fit = fit_hazards(X, sets)
    return fit, proportional_hazards_p(*fit, X, sets)


def spline_basis(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A restricted cubic spline: straight beyond its outer knots, with Harrell's quantiles."""
    knots = np.unique(np.quantile(values, _KNOT_QUANTILES))

    def basis(x: np.ndarray) -> np.ndarray:
        cubes = np.maximum(x[:, None] - knots, 0) ** 3
        slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
        return np.column_stack([x, (slopes[:, :-1] - slopes[:, -1:]) / np.ptp(knots)])

    return basis


def smooth(
    values: np.ndarray, step: float, fit: Callable[[np.ndarray], Fit]
) -> Iterator[tuple[float, Estimate]]:
    """The spline's effect along a grid, against the median. `fit` is given its columns."""
    grid, basis = inner_grid(values, step), spline_basis(values)
    if len(grid) > 1:
        fitted, reference = fit(basis(values)), basis(np.median(values, keepdims=True))
        yield from zip(grid.tolist(), map(fitted.contrast, basis(grid) - reference), strict=True)
