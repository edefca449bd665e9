"""Bayesian additive regression trees (Chipman, George and McCulloch 2010).

Backfitting MCMC: each tree in turn proposes to grow or prune one split, with its leaves
integrated out, and then draws them; each sweep ends by drawing the noise variance. Nodes are
numbered as in a heap (the root is 1, the children of k are 2k and 2k + 1), so that a row's leaf
is one byte and every pass over the rows runs in vector registers.
"""

from numbers import Integral, Real
from typing import NamedTuple, Self

import numpy as np
from numba import njit
from scipy.special import chdtri
from sklearn.utils.validation import check_scalar, validate_data

from senesce.models.regressors.trees import LEAF, Trees, TreeSum
from senesce.schemas.privacy import SMALLEST_GROUP

_ABSENT = -2
_NODES = 256
# The paper's default priors: on splitting at each depth, and on the noise.
_SPLIT_BASE, _SPLIT_POWER = 0.95, 2.0
_NOISE_DEGREES, _NOISE_QUANTILE = 3.0, 0.9


class _Chain(NamedTuple):
    columns: np.ndarray
    cuts: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    """These four are shaped (trees, nodes)."""
    leaves: np.ndarray
    """Shaped (trees, rows)."""
    residuals: np.ndarray

    @classmethod
    def of_stumps(cls, n_trees: int, y: np.ndarray) -> "_Chain":
        columns = np.full((n_trees, _NODES), _ABSENT)
        cuts, counts = np.zeros_like(columns), np.zeros_like(columns)
        columns[:, 1], counts[:, 1] = LEAF, len(y)
        leaves = np.ones((n_trees, len(y)), np.uint8)
        return cls(columns, cuts, np.zeros(columns.shape), counts, leaves, y.astype(np.float32))

    def trees(self, scale: float) -> Trees:
        used = self.columns != _ABSENT
        values = scale * self.values[used]
        return Trees.of_nodes(used.sum(axis=1), self.columns[used], self.cuts[used], values)


class Bart(TreeSum):
    """Predicts the posterior mean, from about `n_draws` spread over the last half of the sweeps.

    `shrinkage` is the paper's k: half the range of the target is k prior standard deviations.
    `noise_` holds each draw's residual standard deviation.
    """

    holds_rows = False

    def __init__(
        self,
        n_trees: int = 200,
        shrinkage: float = 2.0,
        n_sweeps: int = 1000,
        n_draws: int = 50,
        random_state: int | None = None,
    ) -> None:
        self.n_trees = n_trees
        self.shrinkage = shrinkage
        self.n_sweeps = n_sweeps
        self.n_draws = n_draws
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        for name in ("n_trees", "n_sweeps", "n_draws"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_scalar(self.shrinkage, "shrinkage", Real, min_val=0, include_boundaries="neither")
        X, y = validate_data(self, X, y, y_numeric=True)
        by_column, n_cuts = self._bin(X).T.copy(), np.isfinite(self.edges_).sum(axis=1)
        spread = y.std()
        target = (y - y.mean()) / (spread or 1.0)
        leaf_variance = ((np.ptp(target) or 1.0) / (2 * self.shrinkage)) ** 2 / self.n_trees
        prior_squares = chdtri(_NOISE_DEGREES, _NOISE_QUANTILE)
        thinning = max(1, self.n_sweeps // 2 // self.n_draws)
        kept = range(self.n_sweeps - 1, self.n_sweeps // 2 - 1, -thinning)

        chain, rng = (
            _Chain.of_stumps(self.n_trees, target),
            np.random.default_rng(self.random_state),
        )
        variance, draws, noise = 1.0, [], []
        for sweep in range(self.n_sweeps):
            _sweep(chain, by_column, n_cuts, leaf_variance, variance, rng)
            squares = prior_squares + np.square(chain.residuals).sum(dtype=np.float64)
            variance = squares / rng.chisquare(_NOISE_DEGREES + len(y))
            if sweep in kept:
                draws.append(chain.trees(spread / len(kept)))
                noise.append(spread * np.sqrt(variance))
        trees = Trees.join(draws)
        self.noise_ = np.array(noise)
        uses = np.bincount(trees.columns[trees.columns != LEAF], minlength=X.shape[1])
        self._keep(trees, y.mean(), uses)
        return self


@njit(cache=True, nogil=True, fastmath=True)
def _tally(
    leaves: np.ndarray, residuals: np.ndarray, node: int, column: np.ndarray, cut: int
) -> tuple[int, float]:
    """The number of the leaf's rows at or below the cut, and the sum of their residuals."""
    count, total, leaf, last = np.int32(0), np.float32(0), np.uint8(node), np.uint8(cut)
    for i in range(len(leaves)):
        inside = (leaves[i] == leaf) & (column[i] <= last)
        count = np.int32(count + inside)
        total += residuals[i] * np.float32(inside)
    return int(count), float(total)


@njit(cache=True, nogil=True, fastmath=True)
def _sum(leaves: np.ndarray, residuals: np.ndarray, node: int) -> float:
    total, leaf = np.float32(0), np.uint8(node)
    for i in range(len(leaves)):
        residual = residuals[i]
        total += residual if leaves[i] == leaf else np.float32(0)
    return float(total)


@njit(cache=True, nogil=True, fastmath=True)
def _shift(leaves: np.ndarray, residuals: np.ndarray, node: int, change: float) -> None:
    step, leaf = np.float32(change), np.uint8(node)
    for i in range(len(leaves)):
        residuals[i] += step if leaves[i] == leaf else np.float32(0)


@njit(cache=True, nogil=True)
def _movable(columns: np.ndarray, leaves: np.ndarray, twigs: np.ndarray) -> tuple[int, int]:
    """Lists the leaves, and the twigs (splits with two leaves), and returns how many of each."""
    n_leaves = n_twigs = 0
    node, last = 0, 1
    while node < last:
        node += 1
        if columns[node] == LEAF:
            leaves[n_leaves] = node
            n_leaves += 1
        elif columns[node] != _ABSENT:
            last = 2 * node + 1
            if columns[last - 1] == columns[last] == LEAF:
                twigs[n_twigs] = node
                n_twigs += 1
    return n_leaves, n_twigs


@njit(cache=True, nogil=True)
def _log_odds_of_growing(node: int, n_leaves: int, n_twigs: int) -> float:
    """The prior and proposal ratios of a split, given the leaves without it and twigs with it."""
    depth = np.floor(np.log2(node + 0.5))
    splits = _SPLIT_BASE / (1 + depth) ** _SPLIT_POWER
    child_splits = _SPLIT_BASE / (2 + depth) ** _SPLIT_POWER
    prior = splits * (1 - child_splits) ** 2 / (1 - splits)
    # A lone root can only grow; any other tree grows or prunes with equal chance.
    return np.log(prior * n_leaves / n_twigs * (0.5 if node == 1 else 1.0))


@njit(cache=True, nogil=True)
def _log_evidence(count: int, total: float, leaf_variance: float, variance: float) -> float:
    precision = count / variance + 1 / leaf_variance
    return ((total / variance) ** 2 / precision - np.log(precision * leaf_variance)) / 2


@njit(cache=True, nogil=True)
def _sweep(
    chain: _Chain,
    by_column: np.ndarray,
    n_cuts: np.ndarray,
    leaf_variance: float,
    variance: float,
    rng: np.random.Generator,
) -> None:
    residuals, sums = chain.residuals, np.zeros(_NODES)
    tips, twigs = np.empty(_NODES, np.int64), np.empty(_NODES, np.int64)
    for tree in range(len(chain.columns)):
        columns, values, counts = chain.columns[tree], chain.values[tree], chain.counts[tree]
        leaves = chain.leaves[tree]
        n_leaves, n_twigs = _movable(columns, tips, twigs)
        # `sums` are of the other trees' residuals, so this tree's own fit is added back.
        for node in tips[:n_leaves]:
            sums[node] = _sum(leaves, residuals, node) + counts[node] * values[node]

        growing = n_twigs == 0 or rng.random() < 0.5
        node = (tips if growing else twigs)[int(rng.random() * (n_leaves if growing else n_twigs))]
        left, right, possible = 2 * node, 2 * node + 1, node < _NODES // 2
        j = int(rng.random() * len(by_column))
        cut = int(rng.random() * n_cuts[j])
        if growing and possible:
            counts[left], total = _tally(leaves, residuals, node, by_column[j], cut)
            sums[left] = total + counts[left] * values[node]
            counts[right], sums[right] = counts[node] - counts[left], sums[node] - sums[left]
            possible = min(counts[left], counts[right]) >= SMALLEST_GROUP
        if possible:
            sums[node] = sums[left] + sums[right]
            if growing:
                # The new twig ends its parent's time as one, if its sibling is a leaf.
                odds = _log_odds_of_growing(node, n_leaves, n_twigs + (columns[node ^ 1] != LEAF))
            else:
                odds = _log_odds_of_growing(node, n_leaves - 1, n_twigs)
            for each, sign in ((left, 1), (right, 1), (node, -1)):
                odds += sign * _log_evidence(counts[each], sums[each], leaf_variance, variance)
            if rng.random() < np.exp(odds if growing else -odds):
                if growing:
                    column, leaf, last = by_column[j], np.uint8(node), np.uint8(cut)
                    for i in range(len(leaves)):
                        leaves[i] += (leaves[i] == leaf) * (leaf + (column[i] > last))
                    columns[node], chain.cuts[tree, node] = j, cut
                    columns[left] = columns[right] = LEAF
                    values[left] = values[right] = values[node]
                else:
                    _shift(leaves, residuals, right, values[right] - values[left])
                    for i in range(len(leaves)):
                        leaves[i] >>= leaves[i] >> 1 == node
                    columns[node], values[node] = LEAF, values[left]
                    columns[left] = columns[right] = _ABSENT
                n_leaves, _ = _movable(columns, tips, twigs)

        for node in tips[:n_leaves]:
            precision = counts[node] / variance + 1 / leaf_variance
            drawn = (sums[node] / variance + rng.standard_normal() * precision**0.5) / precision
            _shift(leaves, residuals, node, values[node] - drawn)
            values[node] = drawn
