"""Efron's partial likelihood and its derivatives, with delayed entry.

Rows are never sorted: each is at risk over a range of the distinct death times, so risk-set sums
are grouped sums and a running total. The information is X'VX less the cross-product of the risk
sets' means, which is two BLAS calls.
"""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from senesce.models.cox.outcome import checked_outcome

BLOCK_ROWS = 1024


class RiskSets:
    """Row i is at risk at the death times `first[i]` up to, but not including, `stop[i]`."""

    def __init__(self, time: ArrayLike, event: ArrayLike, entry: ArrayLike | None = None) -> None:
        times, self.event = checked_outcome(time, event)
        if not self.event.any():
            raise ValueError("a Cox model needs at least one death, and these rows have none")
        self.times, self.deaths = np.unique(times[self.event], return_counts=True)
        self.stop = np.searchsorted(self.times, times, "right")
        self.first = np.zeros_like(self.stop)
        if entry is not None:
            entries = np.asarray(entry, np.float64)
            if entries.shape != times.shape or not (entries < times).all():
                raise ValueError("each row needs an entry before its time; drop the other rows")
            self.first = np.searchsorted(self.times, entries, "right")
        # One entry a death: its time, and the share of the tied deaths that Efron takes as gone.
        self.slot = np.repeat(np.arange(len(self.times)), self.deaths)
        place = np.arange(len(self.slot)) - (np.cumsum(self.deaths) - self.deaths)[self.slot]
        self.gone = place / self.deaths[self.slot]

    def at_risk(self, weight: np.ndarray) -> np.ndarray:
        size = len(self.times) + 1
        change = np.bincount(self.stop, weight, size) - np.bincount(self.first, weight, size)
        return _from_the_end(change)

    def evaluate(self, risk: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log partial likelihood, each row's weight and each death's denominator."""
        shifted = risk - risk.max()
        weight = np.exp(shifted)
        dying = np.bincount(self.stop[self.event] - 1, weight[self.event])
        denominator = self.at_risk(weight)[self.slot] - self.gone * dying[self.slot]
        if not (denominator > 0).all():
            return -np.inf, weight, denominator
        return float(shifted[self.event].sum() - np.log(denominator).sum()), weight, denominator

    def derivatives(
        self,
        X: np.ndarray,
        centre: np.ndarray,
        weight: np.ndarray,
        denominator: np.ndarray,
        emphasis: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Score, information and the columns' mean squares, each death time times `emphasis`."""
        hazard = emphasis[self.slot] / denominator
        cumulative = np.r_[0, np.cumsum(np.bincount(self.slot, hazard))]
        spared = np.r_[0, np.bincount(self.slot, hazard * self.gone)]
        exposure = cumulative[self.stop] - cumulative[self.first] - self.event * spared[self.stop]
        root = np.sqrt(np.maximum(weight * exposure, 0))

        width = X.shape[1]
        sums = np.zeros((3, len(self.times) + 1, width))
        moments = np.zeros((width, width))
        buffer = np.empty((BLOCK_ROWS, width))
        for start in range(0, len(X), BLOCK_ROWS):
            block = buffer[: len(X) - start]
            _sweep(X, centre, start, weight, root, self.first, self.stop, self.event, sums, block)
            moments += block.T @ block

        # Each time's sum over its deaths of the mean, (at_risk - gone * dying) / denominator, and
        # of its square, which completing the square turns into two cross-products.
        at_risk, dying = _from_the_end(sums[0]), sums[1, 1:]
        first, first_gone = np.bincount(self.slot, hazard), spared[1:]
        score = emphasis @ sums[2, 1:] - first @ at_risk + first_gone @ dying
        square = 1 / denominator**2
        total = np.bincount(self.slot, square)
        mean_gone = np.bincount(self.slot, square * self.gone) / total
        spread = np.bincount(self.slot, square * (self.gone - mean_gone[self.slot]) ** 2)
        means = (at_risk - mean_gone[:, None] * dying) * np.sqrt(emphasis * total)[:, None]
        tied = (dying * np.sqrt(emphasis * spread)[:, None])[self.deaths > 1]
        return score, moments - means.T @ means - tied.T @ tied, np.diag(moments)


def _from_the_end(change: np.ndarray) -> np.ndarray:
    return np.cumsum(change[:0:-1], axis=0)[::-1]


@njit(cache=True, nogil=True)
def _sweep(
    X: np.ndarray,
    centre: np.ndarray,
    start: int,
    weight: np.ndarray,
    root: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    event: np.ndarray,
    sums: np.ndarray,
    block: np.ndarray,
) -> None:
    """Fills `block` with centred rows times `root`, and adds them to the sums by death time."""
    for row in range(len(block)):
        i = start + row
        x, out, leaving = X[i], block[row], sums[0, stop[i]]
        w, r = weight[i], root[i]
        for j in range(len(x)):
            value = x[j] - centre[j]
            leaving[j] += w * value
            out[j] = r * value
        if first[i]:
            for j in range(len(x)):
                sums[0, first[i], j] -= w * (x[j] - centre[j])
        if event[i]:
            for j in range(len(x)):
                sums[1, stop[i], j] += w * (x[j] - centre[j])
                sums[2, stop[i], j] += x[j] - centre[j]
