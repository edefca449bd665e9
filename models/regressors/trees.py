"""Sums of regression trees on binned columns: the stored form of every tree learner here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from senesce.models.binning import MAX_BINS, bin_edges, to_bins
from senesce.schemas.privacy import SMALLEST_GROUP

LEAF = -1


class Trees(NamedTuple):
    """One or more trees, each in breadth-first order, so that no child needs a pointer."""

    sizes: np.ndarray
    """The number of nodes in each tree."""
    columns: np.ndarray
    """For each node, the column that it tests, or `LEAF`."""
    cuts: np.ndarray
    """For each split, the last bin that goes left."""
    values: np.ndarray
    """For each leaf, what it adds to the prediction."""

    @classmethod
    def of_nodes(
        cls, sizes: Sequence[int], columns: np.ndarray, cuts: np.ndarray, values: np.ndarray
    ) -> "Trees":
        """From arrays that all have an entry for every node."""
        leaf = columns == LEAF
        return cls(
            np.array(sizes, np.int32),
            columns.astype(np.int16),
            cuts[~leaf].astype(np.uint8),
            values[leaf].astype(np.float32),
        )

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def left_children(self) -> np.ndarray:
        """For each node, its left child, which the right one follows; for a leaf, itself."""
        split = self.columns != LEAF
        tree = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return np.where(split, 2 * split.cumsum() - 1 + tree, np.arange(len(split)))

    def sums(self, bins: np.ndarray, counts: Sequence[int]) -> np.ndarray:
        """For each of `counts`, the sum of that many first trees, shaped (counts, rows)."""
        split = self.columns != LEAF
        # No bin is above a leaf's cut, so a row that has reached a leaf stays there.
        cuts, values = np.full(len(split), MAX_BINS - 1, np.uint8), np.zeros(len(split), np.float32)
        cuts[split], values[~split] = self.cuts, self.values
        columns, left = self.columns.clip(min=0).astype(np.uint16), self.left_children()
        ends = self.sizes.cumsum(dtype=np.int64)
        return _sums(bins, ends, left.astype(np.uint32), columns, cuts, values, np.array(counts))


class TreeSum(RegressorMixin, BaseEstimator):
    """An estimator that predicts an offset plus a sum of trees."""

    def _bin(self, X: np.ndarray, max_bins: int = MAX_BINS) -> np.ndarray:
        if X.shape[1] > np.iinfo(np.int16).max:
            raise ValueError("Trees take at most 32,767 columns.")
        self.edges_ = bin_edges(X, max(2, min(max_bins, len(X) // SMALLEST_GROUP)))
        return to_bins(X, self.edges_)

    def _keep(self, trees: Trees, offset: float, importances: np.ndarray) -> None:
        self.sizes_, self.columns_, self.cuts_, self.values_ = trees
        self.offset_ = float(offset)
        self.feature_importances_ = importances / (importances.sum() or 1.0)

    def _staged(self, X: np.ndarray, counts: Sequence[int]) -> np.ndarray:
        bins = to_bins(validate_data(self, X, reset=False), self.edges_)
        trees = Trees(self.sizes_, self.columns_, self.cuts_, self.values_)
        return self.offset_ + trees.sums(bins, counts)

    def predict(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        return self._staged(X, [len(self.sizes_)])[0]


@njit(cache=True, nogil=True)
def _sums(
    bins: np.ndarray,
    ends: np.ndarray,
    left: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """A block of rows descends a tree in step, so that no branch is guessed and no load waits."""
    depths = np.zeros(len(left), np.int32)
    for node in range(len(left)):
        if left[node] != node:
            depths[left[node]] = depths[left[node] + 1] = depths[node] + 1
    sums = np.zeros((len(counts), len(bins)))
    for start in range(0, len(bins), 1024):
        block = bins[start : start + 1024]
        at, total = np.empty(len(block), np.uint32), np.zeros(len(block))
        for tree in range(len(ends)):
            at[:] = ends[tree - 1] if tree else 0
            for _ in range(depths[ends[tree] - 1]):
                for i in range(len(block)):
                    here = at[i]
                    at[i] = left[here] + (block[i, columns[here]] > cuts[here])
            for i in range(len(block)):
                total[i] += values[at[i]]
            for place in range(len(counts)):
                if counts[place] == tree + 1:
                    for i in range(len(block)):
                        sums[place, start + i] = total[i]
    return sums
