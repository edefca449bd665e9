"""The compiled loops that grow survival trees and send rows down them.

Training rows run from the latest time to the earliest, with the censored before the dead at equal
times, and every partition is stable. So in any node, a death's risk set is the rows up to it.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from senesce.models.compiling import prefetch

LANES = 64  # Columns compared at once: one cache line of bytes.
LEAF = -1
ROWS_AHEAD = 128
GROUP = 3  # In each group of this many trees, exactly one leaves a given row out.


class Sample(NamedTuple):
    """The training rows, latest first."""

    bins: np.ndarray  # uint8, with columns padded to a multiple of LANES
    last_cut: np.ndarray  # each column's highest threshold
    row_ids: np.ndarray  # each row's place in the caller's order
    death: np.ndarray  # 0 if censored; otherwise from 1, and equal for tied deaths
    grid_point: np.ndarray  # by `death`: the first point of the time grid after it
    grid_size: int


class Tree(NamedTuple):
    """A node comes before its children, which are adjacent."""

    feature: np.ndarray  # by node; LEAF where there is no split
    threshold: np.ndarray  # bins up to this go left
    left: np.ndarray  # the left child
    risk: np.ndarray  # a leaf's cumulative hazard, summed over the grid
    step_counts: np.ndarray  # the number of steps in a leaf's cumulative hazard
    step_points: np.ndarray  # by step, in the order of the leaves: where on the grid it comes
    step_heights: np.ndarray


@njit(cache=True, nogil=True)
def _hash(key: int, counter: int) -> np.uint64:
    """The `counter`th number of the SplitMix64 stream that starts at `key`."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@njit(cache=True, nogil=True)
def _draw(key: int, counter: int, limit: int) -> np.int64:
    return np.int64((_hash(key, counter) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@njit(cache=True, nogil=True)
def select_rows(seed: int, tree: int, row_ids: np.ndarray, in_bag: bool) -> np.ndarray:
    """The positions in `row_ids` of the rows in, or out of, a tree's bag. Id -1 is in no bag."""
    key = _hash(seed, 2 * (tree // GROUP))
    rows, count = np.empty(len(row_ids), np.uint32), 0
    for i, row in enumerate(row_ids):
        rows[count] = i
        count += ((row >= 0) & (_draw(key, row, GROUP) != tree % GROUP)) == in_bag
    return rows[:count]


@intrinsic
def _count_left(_: Any, *arguments: Any) -> Any:
    """`_count_left(bins, column, rows, start, stop, thresholds, counts, lane)`, for 64 lanes k:

        counts[lane + k] += sum(bins[rows[start:stop], column + k] <= thresholds[lane + k])

    Written as vectors so that the counts stay in registers, which numba does not arrange itself.
    """
    packed = types.StarArgTuple.from_types(arguments)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        bins, column, rows, start, stop, thresholds, counts, lane = (
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.intp)
            for kind, value in zip(packed, cgutils.unpack_tuple(builder, values[0]), strict=True)
        )
        octets, integers = (ir.VectorType(ir.IntType(bits), LANES) for bits in (8, 32))

        def pointer(array: Any, offset: Any, vector: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        width = builder.extract_value(bins.shape, 1)
        cuts = builder.load(pointer(thresholds, lane, octets), align=1)
        stored = pointer(counts, lane, integers)
        total, most = cgutils.alloca_once(builder, octets), start.type(255)
        # Bytes count four times as fast, for as many rows as they can hold.
        with cgutils.for_range_slice(builder, start, stop, most) as (first, _):
            last = builder.add(first, most)
            last = builder.select(builder.icmp_signed("<", last, stop), last, stop)
            builder.store(octets(None), total)
            with cgutils.for_range(builder, last, start=first) as loop:
                row = builder.zext(builder.load(builder.gep(rows.data, [loop.index])), width.type)
                offset = builder.add(builder.mul(row, width), column)
                line = builder.load(pointer(bins, offset, octets), align=1)
                is_left = builder.zext(builder.icmp_unsigned("<=", line, cuts), octets)
                builder.store(builder.add(builder.load(total), is_left), total)
            counted = builder.zext(builder.load(total), integers)
            builder.store(builder.add(builder.load(stored, align=4), counted), stored, align=4)

    return types.void(packed), generate


@njit(cache=True, nogil=True, error_model="numpy")
def log_rank(
    bins: np.ndarray, death: np.ndarray, rows: np.ndarray, thresholds: np.ndarray, min_leaf: int
) -> np.ndarray:
    """The log-rank chi-squared of every split of `rows`, or 0 if a side would be too small.

    `thresholds` holds one or more rows as wide as `bins`, end to end.
    """
    lanes, width = len(thresholds), bins.shape[1]
    counts, sums = np.zeros((2, lanes), np.int32), np.zeros((2, lanes))
    censored, dead, expected, variance = counts[0], counts[1], sums[0], sums[1]
    at_risk = fetched = 0
    while at_risk < len(rows):
        start = at_risk
        while fetched < min(at_risk + ROWS_AHEAD, len(rows)):
            prefetch(bins, rows[fetched])
            prefetch(death, rows[fetched])
            fetched += 1
        while at_risk < len(rows) and death[rows[at_risk]] == 0:
            at_risk += 1
        first = at_risk
        while at_risk < len(rows) and death[rows[at_risk]] == death[rows[first]]:
            at_risk += 1
        column = 0
        for group in range(lanes // LANES):
            _count_left(bins, column, rows, start, first, thresholds, censored, group * LANES)
            _count_left(bins, column, rows, first, at_risk, thresholds, dead, group * LANES)
            column = column + LANES if column + LANES < width else 0
        deaths = at_risk - first
        hazard = deaths / at_risk
        spread = hazard * (at_risk - deaths) / (at_risk * max(at_risk - 1, 1))
        for k in range(lanes):
            left = np.float64(np.int32(censored[k] + dead[k]))
            expected[k] += hazard * left
            variance[k] += spread * left * (at_risk - left)
    for k in range(lanes):
        size = censored[k] + dead[k]
        allowed = (min(size, len(rows) - size) >= min_leaf) & (variance[k] > 0)
        expected[k] = (dead[k] - expected[k]) ** 2 / variance[k] if allowed else 0.0
    return expected


@njit(cache=True, nogil=True)
def _draw_thresholds(
    sample: Sample, rows: np.ndarray, key: int, max_features: int, thresholds: np.ndarray
) -> None:
    """Cuts random columns at random rows' bins. The rest get 255, which sends every row left."""
    bins, last_cut = sample.bins, sample.last_cut
    columns = np.arange(len(last_cut))
    thresholds[:] = 255
    for i in range(max_features):
        pick = i + _draw(key, i, len(columns) - i)
        column, columns[pick] = columns[pick], columns[i]
        for lane in range(column, len(thresholds), bins.shape[1]):
            row = rows[_draw(key, max_features + lane, len(rows))]
            thresholds[lane] = min(bins[row, column], last_cut[column])


@njit(cache=True, nogil=True, inline="always")
def _partition(column: np.ndarray, threshold: int, rows: np.ndarray, spare: np.ndarray) -> int:
    """Moves the rows that go left to the front, stably and without branches, and counts them."""
    left = right = np.uint64(0)
    for row in rows:
        rows[left] = spare[right] = row
        goes_left = np.uint64(column[row] <= threshold)
        left += goes_left
        right += np.uint64(1) - goes_left
    for i in range(right):
        rows[left + np.uint64(i)] = spare[i]
    return np.int64(left)  # type: ignore[return-value]


@njit(cache=True, nogil=True)
def _nelson_aalen(sample: Sample, rows: np.ndarray, points: np.ndarray, heights: np.ndarray) -> int:
    """Writes the steps of a leaf's cumulative hazard, one at most per grid point; counts them."""
    death, grid_point = sample.death, sample.grid_point
    steps = tied = 0
    for i, row in enumerate(rows):
        if death[row] == 0:
            continue
        tied += 1
        if i + 1 < len(rows) and death[rows[i + 1]] == death[row]:
            continue
        if steps == 0 or points[steps - 1] != grid_point[death[row]]:
            points[steps], heights[steps] = grid_point[death[row]], 0
            steps += 1
        heights[steps - 1] += tied / (i + 1)
        tied = 0
    return steps


@njit(cache=True, nogil=True)
def grow_tree(
    sample: Sample, seed: int, tree: int, max_features: int, min_leaf: int, n_splits: int
) -> Tree:
    bins, key = sample.bins, _hash(seed, 2 * tree + 1)
    bag = select_rows(seed, tree, sample.row_ids, True)
    spare = np.empty_like(bag)
    most = 2 * (len(bag) // min_leaf) + 1
    feature, left = np.full(most, LEAF, np.int32), np.zeros(most, np.int32)
    threshold, step_counts = np.zeros(most, np.uint8), np.zeros(most, np.uint8)
    points, heights = np.empty(len(bag), np.uint8), np.empty(len(bag), np.float32)
    candidates = np.empty(n_splits * bins.shape[1], np.uint8)
    spans = np.empty((most, 2), np.int64)
    spans[0, 0], spans[0, 1] = 0, len(bag)
    # Depth first, so that a node's rows are still in the cache for its children.
    size, pending = 1, [0]
    while pending:
        node = pending.pop()
        start, stop = spans[node, 0], spans[node, 1]
        rows = bag[start:stop]
        if len(rows) < 2 * min_leaf:
            continue
        _draw_thresholds(sample, rows, _hash(key, node), max_features, candidates)
        statistics = log_rank(bins, sample.death, rows, candidates, min_leaf)
        best = np.argmax(statistics)
        if statistics[best] > 0:
            feature[node], threshold[node] = best % bins.shape[1], candidates[best]
            middle = start + _partition(bins[:, feature[node]], threshold[node], rows, spare)
            spans[size, 0], spans[size, 1] = start, middle
            spans[size + 1, 0], spans[size + 1, 1] = middle, stop
            left[node] = size
            pending.append(size + 1)
            pending.append(size)
            size += 2
    risk, steps = np.zeros(size, np.float32), 0
    for node in range(size):
        if feature[node] == LEAF:
            rows = bag[spans[node, 0] : spans[node, 1]]
            step_counts[node] = _nelson_aalen(sample, rows, points[steps:], heights[steps:])
            for _ in range(step_counts[node]):
                risk[node] += heights[steps] * (sample.grid_size - points[steps])
                steps += 1
    return Tree(
        feature[:size].copy(),
        threshold[:size].copy(),
        left[:size].copy(),
        risk,
        step_counts[:size].copy(),
        points[:steps].copy(),
        heights[:steps].copy(),
    )


@njit(cache=True, nogil=True)
def find_leaves(
    tree: Tree, columns: np.ndarray, rows: np.ndarray, leaves: np.ndarray
) -> list[tuple[int, int, int]]:
    """Sends `rows` down the tree together, and writes where each ends in `leaves`.

    Leaves `rows` sorted by leaf, and gives each split that any met and its span, leftmost first.
    """
    feature, threshold, left = tree.feature, tree.threshold, tree.left
    spare, pending = np.empty_like(rows), [(0, 0, len(rows))]
    splits = pending[:0]
    while pending:
        node, start, stop = pending.pop()
        j = feature[node]
        if j == LEAF:
            for row in rows[start:stop]:
                leaves[row] = node
        elif start < stop:
            splits.append((node, start, stop))
            column, child = columns[j], left[node]
            middle = start + _partition(column, threshold[node], rows[start:stop], spare)
            pending.append((child + 1, middle, stop))
            pending.append((child, start, middle))
    return splits


@njit(cache=True, nogil=True)
def add_risks(
    tree: Tree, columns: np.ndarray, rows: np.ndarray, totals: np.ndarray, counts: np.ndarray
) -> None:
    leaves, risk = np.empty(columns.shape[1], np.int32), tree.risk
    find_leaves(tree, columns, rows.copy(), leaves)
    for row in rows:
        totals[row] += risk[leaves[row]]
        counts[row] += 1


@njit(cache=True, nogil=True)
def add_hazards(tree: Tree, columns: np.ndarray, hazards: np.ndarray) -> None:
    """Adds the steps of each row's leaf to its row of `hazards`."""
    leaves = np.empty(len(hazards), np.int32)
    find_leaves(tree, columns, np.arange(len(hazards)).astype(np.uint32), leaves)
    counts, points, heights = tree.step_counts, tree.step_points, tree.step_heights
    ends = np.cumsum(counts.astype(np.int64))
    for row, leaf in enumerate(leaves):
        for step in range(ends[leaf] - counts[leaf], ends[leaf]):
            hazards[row, points[step]] += heights[step]


@njit(cache=True, nogil=True)
def add_changes(tree: Tree, columns: np.ndarray, rows: np.ndarray, changes: np.ndarray) -> None:
    """Adds to `changes[j]` how each row's risk moves when column j is replaced by its stand-in.

    The stand-ins are the second half of `columns`. Only the rows that meet a split on j can move,
    and only from the first such split down, so most of each path is never walked again.
    """
    feature, threshold, left, risk = tree.feature, tree.threshold, tree.left, tree.risk
    before, after = np.empty(columns.shape[1], np.int32), np.empty(columns.shape[1], np.uint32)
    moving, width = np.empty_like(rows), len(changes)
    done_to = np.zeros(width, np.int64)
    for top, start, stop in find_leaves(tree, columns, rows, before):
        j = feature[top]
        if start < done_to[j]:  # it lies beneath another split on j
            continue
        done_to[j], count = stop, stop - start
        for k in range(count):
            moving[k] = rows[start + k]
            after[moving[k]] = top
        # A level at a time, since in a large tree too few rows share a node to be worth sorting.
        while count:
            still = 0
            for k in range(count):
                row = moving[k]
                node = after[row]
                value = columns[np.uint64(feature[node] + width * (feature[node] == j)), row]
                after[row] = child = np.uint32(left[node] + (value > threshold[node]))
                moving[np.uint64(still)] = row
                still += feature[child] != LEAF
            count = still
        for k in range(start, stop):
            row = rows[k]
            changes[j, row] += np.float64(risk[after[row]]) - risk[before[row]]
