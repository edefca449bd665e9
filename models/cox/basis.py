"""The basis of the additive Cox model: for each column, one slope and a few bends.

Every basis function is a broken line over the column's knots. So a row is stored only as its
places among the knots, and the design matrix, nine times as large as X, is never formed.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.special import ndtr, ndtri

from senesce.models.binning import points_between
from senesce.models.cox.curves import Curves
from senesce.schemas.privacy import SMALLEST_GROUP

KNOTS = 32
BENDS = 8
# Curves are level over each outermost share of people, and over no fewer than the smallest group.
TAIL_SHARE = 0.001
# How far apart, in standard deviations, two values are before their effects are loosely tied.
LENGTH_SCALE = 3.5
# A long tail is scaled to end within this many units, or a chance slope would be huge out there.
MOST_REACH = 6


def place_knots(column: np.ndarray) -> np.ndarray:
    """Points between the column's values, evenly spaced in normal scores."""
    ordered, size = np.sort(column), len(column)
    gaps = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    gaps = gaps[np.minimum(gaps, size - gaps) >= SMALLEST_GROUP]
    if len(gaps):
        reach = ndtri(max(TAIL_SHARE, SMALLEST_GROUP / size))
        ranks = size * ndtr(np.linspace(reach, -reach, KNOTS))
        gaps = gaps[np.unique(np.searchsorted((gaps[:-1] + gaps[1:]) / 2, ranks))]
    below, above = ordered[gaps - 1], ordered[gaps]
    if len(gaps) > KNOTS // 2:
        return points_between(below, above)
    # With few values, two knots in each gap let every value have an effect of its own.
    middle = below / 2 + above / 2
    return np.sort(points_between(np.r_[below, middle], np.r_[middle, above]))


def _functions(knots: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The slope and the bends at the knots, each with mean zero over the people.

    The bends are the leading components of a Matern 5/2 process, scaled so that a ridge penalty
    on them is that process as a prior: the more a bend wiggles, the more it costs.
    """
    standard = knots - mass @ knots
    standard /= max(np.sqrt(mass @ standard**2), np.abs(standard).max() / MOST_REACH)
    # Half-way to normal scores, so that a long tail does not squeeze everyone else together.
    scale = (standard + ndtri(np.clip(np.cumsum(mass) - mass / 2, 1e-6, 1 - 1e-6))) / 2
    distance = np.sqrt(5) * np.abs(scale[:, None] - scale) / LENGTH_SCALE
    centring, root = np.eye(len(knots)) - mass, np.sqrt(mass)
    prior = centring @ ((1 + distance + distance**2 / 3) * np.exp(-distance)) @ centring.T
    variances, components = np.linalg.eigh(root[:, None] * prior * root)
    leading = np.flatnonzero(variances > 1e-10)[::-1][:BENDS]
    bends = (prior * root) @ components[:, leading] / np.sqrt(variances[leading])
    return np.column_stack([standard, bends])


@dataclass(frozen=True)
class Basis:
    """Coefficients are shaped (columns, 1 + BENDS), the slope first, and passed flat."""

    knots: np.ndarray  # (columns, KNOTS), padded with +inf
    functions: np.ndarray  # (columns, KNOTS + 1, 1 + BENDS); padding repeats the last knot
    places: np.ndarray  # (rows, columns): 2.25 is a quarter of the way from knot 2 to knot 3
    straight: np.ndarray  # the columns whose slope goes on beyond the knots
    standardized: np.ndarray  # (rows, straight columns)
    means: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, straight: np.ndarray) -> "Basis":
        knots = np.full((X.shape[1], KNOTS), np.inf)
        places = np.zeros(X.shape, np.float32)
        for j in range(X.shape[1]):
            column = np.ascontiguousarray(X[:, j])
            if len(points := place_knots(column)) > 1:
                knots[j, : len(points)] = points
                places[:, j] = np.interp(column, points, np.arange(len(points)))
        masses = _sum_by_knot(places, np.full(len(X), 1 / len(X)))
        functions = np.zeros((X.shape[1], KNOTS + 1, 1 + BENDS))
        for j, count in enumerate(np.isfinite(knots).sum(axis=1)):
            if count:
                found = _functions(knots[j, :count], masses[j, :count])
                functions[j, :count, : found.shape[1]] = found
                functions[j, count:] = functions[j, count - 1]
        functions[straight, :, 0] = 0
        columns = X[:, straight]
        means = columns.mean(axis=0)
        scales = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.inf)
        return cls(knots, functions, places, straight, (columns - means) / scales, means, scales)

    def times(self, coef: np.ndarray) -> np.ndarray:
        """The design matrix times `coef`."""
        values, slopes = self._lines(coef)
        return _sum_by_row(self.places, values) + self.standardized @ slopes

    def transposed_times(self, weights: np.ndarray) -> np.ndarray:
        sums = np.einsum("jk,jkb->jb", _sum_by_knot(self.places, weights), self.functions)
        sums[self.straight, 0] = weights @ self.standardized
        return sums.ravel()

    def design(self, rows: np.ndarray) -> np.ndarray:
        """Some rows of the design matrix."""
        share, knot = np.modf(self.places[rows].astype(np.float64))
        columns, knot, share = np.arange(len(self.knots)), knot.astype(int), share[..., None]
        matrix = (1 - share) * self.functions[columns, knot]
        matrix += share * self.functions[columns, knot + 1]
        matrix[:, self.straight, 0] = self.standardized[rows]
        return matrix.reshape(len(rows), -1)

    def curves(self, coef: np.ndarray) -> Curves:
        values, standard_slopes = self._lines(coef)
        slopes = np.zeros(len(values))
        slopes[self.straight] = standard_slopes / self.scales
        values[self.straight] -= (slopes[self.straight] * self.means)[:, None]
        return Curves(self.knots, values[:, :KNOTS], slopes)

    def _lines(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shaped = coef.reshape(-1, 1 + BENDS)
        return np.einsum("jkb,jb->jk", self.functions, shaped), shaped[self.straight, 0]


@njit(cache=True, nogil=True)
def _sum_by_row(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums, rises = np.empty(len(places)), values[:, 1:] - values[:, :-1]
    for i in range(len(places)):
        total = 0.0
        for j in range(places.shape[1]):
            knot = np.uint32(places[i, j])
            total += values[j, knot] + (places[i, j] - np.float32(knot)) * rises[j, knot]
        sums[i] = total
    return sums


@njit(cache=True, nogil=True)
def _sum_by_knot(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shares each row's weight between the two knots around it, in every column."""
    sums = np.zeros((places.shape[1], KNOTS + 1))
    for i, weight in enumerate(weights):
        if weight == 0:
            continue
        for j in range(places.shape[1]):
            knot = np.uint32(places[i, j])
            upper = weight * (places[i, j] - np.float32(knot))
            sums[j, knot] += weight - upper
            sums[j, knot + np.uint32(1)] += upper
    return sums
