"""The model tree behind one member of a Cubist committee: growing, smoothing and pruning.

Each row of `Z` holds the standardized columns, a one and the target. A node's cross-products give
its linear model without a pass over its rows, and a child's are its parent's less its sibling's.
A model is a coefficient for each column, then the intercept.
"""

import numpy as np

from senesce.models.compiling import kernel, prefetch

COLLINEAR = 1e-7
"""A column stays out of a model whose other columns leave less than this share of its variance."""
MIN_ROWS = 20
MIN_SHARE = 0.03
"""The least share of a node that a split may cut off, which bounds the depth."""
LEAF_COST = 4
"""The parameters that pruning charges each leaf for the search that found its cut."""
GRID = 512
"""A cut may slide this many steps either way, which is half a standard deviation."""
BLOCK = 128
ROWS_AHEAD = 6


@kernel
def cross_products(Z: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The columns go in two halves, since symmetry gives one of the four products for nothing."""
    width = Z.shape[1]
    half = -(-width // 16) * 8  # whole vector registers
    sums, product = np.zeros((3, half, half)), np.empty((half, half))
    halves = np.zeros((2, min(BLOCK, len(rows)), half))
    for start in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - start)
        for i in range(count):
            prefetch(Z, rows[min(start + i + ROWS_AHEAD, len(rows) - 1)])
            row = np.uint64(rows[start + i])
            for a in range(2):
                for j in range(min(half, width - a * half)):
                    halves[a, i, j] = Z[row, np.uint64(a * half + j)]
        for a in range(2):
            for b in range(a + 1):
                np.dot(halves[a][:count].T, halves[b][:count], product)
                _add(sums[a + b].ravel(), 1.0, product.ravel())
    gram = np.empty((width, width))
    for j in range(width):
        a = int(j >= half)
        for k in range(j + 1):
            b = int(k >= half)
            gram[j, k] = gram[k, j] = sums[a + b, j - a * half, k - b * half]
    return gram


@kernel
def bin_means(Z: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
    means, counts = np.zeros((bins.shape[1], n_bins)), np.zeros((bins.shape[1], n_bins))
    for i in range(len(bins)):
        for j in range(bins.shape[1]):
            b = bins[i, j]
            counts[j, b] += 1
            means[j, b] += (Z[i, j] - means[j, b]) / counts[j, b]
    return means


@kernel
def _add(to: np.ndarray, factor: float, values: np.ndarray) -> None:
    for j in range(len(to)):
        to[j] += factor * values[j]


@kernel
def _sweep(
    gram: np.ndarray, A: np.ndarray, diagonal: np.ndarray, inside: np.ndarray, k: int
) -> None:
    """The sweep operator, which moves variable `k` into the regression or out of it.

    Only the diagonal, the target's row and the rows of variables inside are kept up to date, so
    the cost follows the size of the model.
    """
    row, width = A[k], len(A)
    if not inside[k]:
        for j in range(width):
            row[j] = gram[k, j]
        for i in range(width):
            if inside[i]:
                _add(row, -gram[k, i], A[i])
        for i in range(width):
            if inside[i]:
                row[i] = -A[i, k]
    pivot = row[k]
    for j in range(width):
        diagonal[j] -= row[j] ** 2 / pivot * (1 if inside[j] == inside[k] else -1)
        row[j] /= pivot
    for i in range(width):
        if i != k and (inside[i] or i == width - 1):
            factor = A[i, k]
            _add(A[i], -factor, row)
            A[i, k] = -factor / pivot
    row[k] = diagonal[k] = 1 / pivot
    inside[k] = not inside[k]


@kernel
def fit_model(gram: np.ndarray, start: np.ndarray, model: np.ndarray) -> int:
    """Stepwise least squares from the columns that are nonzero in `start`; returns its size.

    A column stays if its F statistic is 2. To enter it must also beat the best of so many by luck.
    """
    p = len(gram) - 2
    n, A, inside = gram[p, p], np.empty_like(gram), np.zeros(p + 2, np.bool_)
    target, diagonal, floor = A[-1], np.empty(p + 2), np.empty(p + 2)
    for j in range(p + 2):
        target[j], diagonal[j] = gram[-1, j], gram[j, j]
    _sweep(gram, A, diagonal, inside, p)
    for j in range(p + 2):
        floor[j] = COLLINEAR * diagonal[j] + 1e-11 * (gram[j, j] + n)
    size = 1
    for j in range(p):
        if start[j] != 0 and diagonal[j] > floor[j] and 2 * size < n:
            _sweep(gram, A, diagonal, inside, j)
            size += 1
    for _ in range(4 * p):
        weakest, loss, strongest, gain = -1, np.inf, -1, 0.0
        for j in range(p):
            change = target[j] ** 2 / diagonal[j]
            if inside[j]:
                if change < loss:
                    weakest, loss = j, change
            elif diagonal[j] > floor[j] and change > gain:
                strongest, gain = j, change
        if loss * (n - size) < 2 * max(target[-1], floor[-1]):
            step = weakest
        elif 2 * size < n and gain * (n - size - 1) > (2 + 2 * np.log(p)) * max(
            target[-1] - gain, floor[-1]
        ):
            step = strongest
        else:
            break
        _sweep(gram, A, diagonal, inside, step)
        size += 1 if inside[step] else -1
    for j in range(p + 1):
        model[j] = -target[j] if inside[j] else 0.0
    return size


@kernel
def _smooth(
    gram: np.ndarray, model: np.ndarray, size: int, parent: np.ndarray, out: np.ndarray
) -> float:
    """Blends a model with its parent's to least squared error; returns the weight that it keeps."""
    target = len(model)
    apart, along, squares = 0.0, 0.0, gram[target, target]
    for i in range(target):
        if model[i] != 0 or parent[i] != 0:
            own, inherited, row = 0.0, 0.0, gram[i]
            for j in range(target):
                own += row[j] * model[j]
                inherited += row[j] * parent[j]
            apart += (model[i] - parent[i]) * (own - inherited)
            along += (model[i] - parent[i]) * (row[target] - inherited)
            squares -= model[i] * row[target]
    # On its own rows a model flatters itself: once by fitting, about once more by selection.
    optimism = 2 * size * max(squares, 0.0) / (gram[target - 1, target - 1] - size)
    weight = min(max((along - optimism) / apart, 0.0), 1.0) if apart > 0 else 0.0
    for j in range(target):
        out[j] = weight * model[j] + (1 - weight) * parent[j]
    return weight


@kernel
def fitted_values(Z: np.ndarray, rows: np.ndarray, model: np.ndarray) -> np.ndarray:
    fitted = np.empty(len(rows))
    for k in range(len(rows)):
        prefetch(Z, rows[min(k + ROWS_AHEAD, len(rows) - 1)])
        i, total = np.uint64(rows[k]), 0.0
        for j in range(len(model)):
            total += model[j] * Z[i, j]
        fitted[k] = total
    return fitted


@kernel
def _find_split(
    bins: np.ndarray, middles: np.ndarray, rows: np.ndarray, residuals: np.ndarray, least: int
) -> tuple[int, int]:
    """The column, and the last bin on the left, that most reduce the residuals' standard deviation.

    Each side's is taken about a line on the column, so that a bend counts as well as a step.
    """
    p, n_bins = middles.shape
    moments = np.zeros((p, n_bins, 3))
    for i in range(len(rows)):
        prefetch(bins, rows[min(i + ROWS_AHEAD, len(rows) - 1)])
        row, residual = bins[rows[i]], residuals[i]
        for j in range(p):
            b = row[j]
            moments[j, b, 0] += 1.0
            moments[j, b, 1] += residual
            moments[j, b, 2] += residual * residual
    spreads = np.zeros((p, n_bins - 1))
    for j in range(p):
        for from_right in range(2):
            n = r = rr = x = xx = xr = 0.0
            for step in range(n_bins - 1):
                b = n_bins - 1 - step if from_right else step
                count, total, middle = moments[j, b, 0], moments[j, b, 1], middles[j, b]
                n, r, rr = n + count, r + total, rr + moments[j, b, 2]
                x, xx, xr = x + count * middle, xx + count * middle**2, xr + total * middle
                across = n * xx - x * x
                explained = (n * xr - x * r) ** 2 / across if across > 1e-9 * n * xx else 0.0
                spread = np.sqrt(max(n * rr - r * r - explained, 0.0))
                spreads[j, b - from_right] += spread if n >= least else np.inf
    column, edge, lowest = -1, -1, np.inf
    for j in range(p):
        for b in range(n_bins - 1):
            if spreads[j, b] < lowest:
                column, edge, lowest = j, b, spreads[j, b]
    return column, edge


@kernel
def _settle_cut(
    Z: np.ndarray,
    target: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    cut: float,
    step: float,
    sides: np.ndarray,
    least: int,
) -> float:
    """Slides a cut to the middle of the gap where the models of the two `sides` err least."""
    counts, excess = np.zeros(2 * GRID + 2), np.zeros(2 * GRID + 2)
    near, cells, n_near = np.empty_like(rows), np.empty_like(rows), 0
    for i in rows:
        cell = int(min(max(np.ceil((values[i] - cut) / step) + GRID, 0), 2 * GRID + 1))
        counts[cell] += 1
        near[n_near], cells[n_near] = i, cell
        n_near += 0 < cell <= 2 * GRID
    for start in range(0, n_near, BLOCK):  # so that the second model finds the rows in the cache
        block = near[start : min(start + BLOCK, n_near)]
        below, above = fitted_values(Z, block, sides[0]), fitted_values(Z, block, sides[1])
        for k, i in enumerate(block):
            excess[cells[start + k]] += abs(target[i] - below[k]) - abs(target[i] - above[k])
    first = last = GRID
    count, error, lowest = 0.0, 0.0, np.inf
    for cell in range(2 * GRID + 1):
        count += counts[cell]
        error += excess[cell]
        if least <= count <= len(rows) - least and error < lowest:
            first, last, lowest = cell, cell, error
        elif cell == last + 1 and counts[cell] == 0:
            last = cell
    return cut + ((first + last) / 2 - GRID) * step


@kernel
def _partition(rows: np.ndarray, values: np.ndarray, cut: float) -> int:
    """Stable, so that nodes read `Z` in long rising runs. Returns the size of the left side."""
    right = np.empty_like(rows)
    n_left = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[n_left] = right[i - n_left] = row
        n_left += values[row] <= cut
    for i in range(n_left, len(rows)):
        rows[i] = right[i - n_left]
    return n_left


@kernel
def grow_tree(
    Z: np.ndarray,
    columns: np.ndarray,
    bins: np.ndarray,
    edges: np.ndarray,
    middles: np.ndarray,
    root_gram: np.ndarray,
    max_leaves: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each node's left child (0 for a leaf; the right one is next), column, cut and model."""
    n, p = bins.shape
    capacity = 2 * max_leaves
    left, split = np.zeros(capacity, np.int64), np.zeros(capacity, np.int64)
    cuts, errors = np.zeros(capacity), np.zeros(capacity)
    models, smoothed = np.zeros((capacity, p + 1)), np.zeros((capacity, p + 1))
    order, target = np.arange(n), Z[:, -1].copy()
    models[0].fill(1.0)
    # Node, parent, range in `order`, leaves allowed, and cross-products.
    pending = [(0, 0, 0, n, max_leaves, root_gram.copy())]
    n_nodes = 1
    while pending:
        node, parent, start, stop, leaves, gram = pending.pop()
        rows, count = order[start:stop], stop - start
        size = fit_model(gram, models[node], models[node])
        weight = 1.0
        if node:
            weight = _smooth(gram, models[node], size, smoothed[parent], smoothed[node])
        else:
            _add(smoothed[0], 1.0, models[0])
        residuals, error = fitted_values(Z, rows, smoothed[node]), 0.0
        for i in range(count):
            residuals[i] = target[rows[i]] - residuals[i]
            error += abs(residuals[i])
        spent = weight * size + LEAF_COST
        errors[node] = error * (count + spent) / max(count - spent, 0.5)
        # With many columns to choose from, a small node's best split is luck.
        least = max(MIN_ROWS, 2 * size, p // 2)
        if leaves < 2 or count < 2 * least or error < 1e-6 * count:
            continue
        column, edge = _find_split(
            bins, middles, rows, residuals, max(least, int(count * MIN_SHARE))
        )
        if column < 0:
            continue

        values, rough = columns[column], edges[column, edge]
        variance = gram[column, column] / count - (gram[column, p] / count) ** 2
        n_left = _partition(rows, values, rough)
        # Only the smaller side is summed; `gram` becomes the larger side's.
        left_is_small = 2 * n_left <= count
        part = cross_products(Z, rows[:n_left] if left_is_small else rows[n_left:])
        _add(gram.ravel(), -1.0, part.ravel())
        below, above = (part, gram) if left_is_small else (gram, part)
        fit_model(below, models[node], models[n_nodes])
        fit_model(above, models[node], models[n_nodes + 1])
        step = np.sqrt(max(variance, 1e-12)) / (2 * GRID)
        cut = _settle_cut(Z, target, rows, values, rough, step, models[n_nodes:], least)
        before, n_left = n_left, _partition(rows, values, cut)
        moved = cross_products(Z, rows[min(before, n_left) : max(before, n_left)]).ravel()
        _add(below.ravel(), 1.0 if n_left > before else -1.0, moved)
        _add(above.ravel(), -1.0 if n_left > before else 1.0, moved)

        left[node], split[node], cuts[node] = n_nodes, column, cut
        share = min(max(int(leaves * n_left / count + 0.5), 1), leaves - 1)
        pending.append((n_nodes, node, start, start + n_left, share, below))
        pending.append((n_nodes + 1, node, start + n_left, stop, leaves - share, above))
        n_nodes += 2

    for node in range(n_nodes - 1, -1, -1):
        if left[node]:
            subtree = errors[left[node]] + errors[left[node] + 1]
            if subtree < errors[node]:
                errors[node] = subtree
            else:
                left[node] = 0
    return left[:n_nodes], split[:n_nodes], cuts[:n_nodes], smoothed[:n_nodes]
