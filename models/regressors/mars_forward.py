"""The forward pass of MARS, on an orthonormal basis of the terms so far.

A candidate multiplies a parent term by a column (`u`) and by its hinge at a knot (`v`); the two
span the same space as the mirrored pair of hinges. For every candidate we keep what is left of
u.u, u.v, v.v, u.y and v.y outside the basis. A new basis vector lowers them all at the cost of one
histogram a column, because a hinge's inner product is a sum over the bins above its knot.
"""

import numpy as np

from senesce.models.compiling import kernel

COLLINEAR = 1e-7
"""A term is refused if the others leave less than this share of its sum of squares."""

# The sums kept for each knot's hinge. The slot after the last knot holds those of the column.
SQUARES, WITH_COLUMN, WITH_TARGET, FLOOR = range(4)


@kernel
def _support(term: np.ndarray) -> np.ndarray:
    rows, found = np.empty(len(term), np.uint32), 0
    for i in range(len(term)):
        rows[found] = i
        found += term[i] != 0
    return rows[:found]


@kernel
def _open_candidates(
    columns: np.ndarray,
    bins: np.ndarray,
    knots: np.ndarray,
    parent: np.ndarray,
    y: np.ndarray,
    end_span: int,
) -> np.ndarray:
    """A new parent's sums against an empty basis, shaped (columns, knots + 1, 4)."""
    n_knots, rows = knots.shape[1], _support(parent)
    sums = np.zeros((len(columns), n_knots + 1, 4))
    for j in range(len(columns)):
        moments = np.zeros((n_knots + 1, 6))
        for i in rows:
            b, x = bins[j, i], columns[j, i]
            weight, product = parent[i] * parent[i], parent[i] * y[i]
            moments[b, 0] += 1.0
            moments[b, 1] += weight
            moments[b, 2] += weight * x
            moments[b, 3] += weight * x * x
            moments[b, 4] += product
            moments[b, 5] += product * x
        count = w = wx = wxx = wy = wxy = 0.0
        for b in range(n_knots, -1, -1):
            count += moments[b, 0]
            w += moments[b, 1]
            wx += moments[b, 2]
            wxx += moments[b, 3]
            wy += moments[b, 4]
            wxy += moments[b, 5]
            t = knots[j, b - 1] if b else 0.0
            slot = sums[j, b - 1]
            slot[SQUARES] = wxx - 2 * t * wx + t * t * w
            slot[WITH_COLUMN] = wxx - t * wx
            slot[WITH_TARGET] = wxy - t * wy
            usable = b == 0 or (moments[b, 0] > 0 and end_span <= count <= len(rows) - end_span)
            rounding = 1e-11 * (wxx + t * t * w)
            slot[FLOOR] = COLLINEAR * slot[SQUARES] + rounding if usable else np.inf
    return sums


@kernel
def _project_out(
    columns: np.ndarray,
    bins: np.ndarray,
    knots: np.ndarray,
    parent: np.ndarray,
    basis: np.ndarray,
    loadings: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Takes new basis vectors out of a parent's sums, two in each pass over the columns."""
    n_knots, rows = knots.shape[1], _support(parent)
    weights = np.empty((len(rows), 2))
    moments = np.empty((n_knots + 1, 4))
    for first in range(0, len(basis), 2):
        second = min(first + 1, len(basis) - 1)
        for k in range(len(rows)):
            i = rows[k]
            weights[k, 0] = parent[i] * basis[first, i]
            weights[k, 1] = parent[i] * basis[second, i] * (second - first)
        for j in range(len(columns)):
            moments.fill(0.0)
            values, binned = columns[j], bins[j]
            for k in range(len(rows)):
                b, x, a, c = binned[rows[k]], values[rows[k]], weights[k, 0], weights[k, 1]
                moments[b, 0] += a
                moments[b, 1] += c
                moments[b, 2] += a * x
                moments[b, 3] += c * x
            ua = uc = 0.0
            for b in range(n_knots + 1):
                ua += moments[b, 2]
                uc += moments[b, 3]
            a = c = ax = cx = 0.0
            for b in range(n_knots, -1, -1):
                a += moments[b, 0]
                c += moments[b, 1]
                ax += moments[b, 2]
                cx += moments[b, 3]
                t = knots[j, b - 1] if b else 0.0
                va, vc = ax - t * a, cx - t * c
                sums[j, b - 1, SQUARES] -= va * va + vc * vc
                sums[j, b - 1, WITH_COLUMN] -= va * ua + vc * uc
                sums[j, b - 1, WITH_TARGET] -= va * loadings[first] + vc * loadings[second]


@kernel
def _best_knot(sums: np.ndarray) -> tuple[float, int]:
    """The largest fall in the residual sum of squares that one parent and column offer."""
    uu, uy = sums[-1, SQUARES], sums[-1, WITH_TARGET]
    inverse = 1 / uu if uu > sums[-1, FLOOR] else 0.0
    best, knot = 0.0, -1
    for k in range(len(sums) - 1):
        if sums[k, FLOOR] < np.inf:
            slope = sums[k, WITH_COLUMN] * inverse
            vv = sums[k, SQUARES] - slope * sums[k, WITH_COLUMN]
            vy = sums[k, WITH_TARGET] - slope * uy
            gain = uy * uy * inverse + (vy * vy / vv if vv > sums[k, FLOOR] else 0.0)
            if gain > best:
                best, knot = gain, k
    return best, knot


@kernel
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _extend(term: np.ndarray, basis: np.ndarray, size: int, factor: np.ndarray) -> bool:
    """Writes `basis[size]` and `factor[size]` by Gram-Schmidt; false if the term adds nothing."""
    vector = basis[size]
    for i in range(len(term)):
        vector[i] = term[i]
    factor[size].fill(0.0)
    # Twice, since once loses orthogonality on nearly singular columns.
    for _ in range(2):
        for m in range(size):
            earlier = basis[m]
            along = _dot(vector, earlier)
            factor[size, m] += along
            for i in range(len(vector)):
                vector[i] -= along * earlier[i]
    squares = _dot(vector, vector)
    if squares <= COLLINEAR * _dot(term, term):
        return False
    norm = factor[size, size] = np.sqrt(squares)
    for i in range(len(vector)):
        vector[i] /= norm
    return True


@kernel
def forward_pass(
    columns: np.ndarray,
    bins: np.ndarray,
    knots: np.ndarray,
    root: np.ndarray,
    y: np.ndarray,
    steps: int,
    degree: int,
    end_span: int,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Adds up to `steps` pairs of hinges to `root`, the square roots of the rows' weights.

    `y` is centred and already multiplied by `root`. Returns each term's hinges as (column, knot,
    sign), padded with sign 0; the lower triangular `factor` for which terms = factor @ basis; and
    the target's loadings on that basis.
    """
    capacity, n = 2 * steps + 1, len(y)
    hinges = np.zeros((capacity, degree, 3), np.int64)
    order = np.zeros(capacity, np.int64)
    basis, factor = np.empty((capacity, n)), np.zeros((capacity, capacity))
    loadings = np.zeros(capacity)
    _extend(root, basis, order[0], factor)
    size, total = 1, _dot(y, y)
    unexplained = total

    # Terms that may be multiplied further, each with its values and its candidates' sums.
    parents, values = [0], [root]
    sums = [_open_candidates(columns, bins, knots, root, y, end_span)]
    projected = np.zeros(capacity, np.int64)
    for _ in range(steps):
        best, chosen, column, knot = 0.0, -1, -1, -1
        for a, parent in enumerate(parents):
            if a == len(sums):
                # Products have thin corners, so their knots keep further from the ends.
                sums.append(_open_candidates(columns, bins, knots, values[a], y, 3 * end_span))
            new = slice(projected[a], size)
            _project_out(columns, bins, knots, values[a], basis[new], loadings[new], sums[a])
            projected[a] = size
            for j in range(len(columns)):
                gain, k = _best_knot(sums[a][j])
                for h in range(order[parent]):
                    gain *= hinges[parent, h, 0] != j
                if gain > best:
                    best, chosen, column, knot = gain, a, j, k
        if best <= 1e-12 * total:
            break

        parent, before = parents[chosen], size
        for sign in (1, -1):
            term = values[chosen].copy()
            for i in range(n):
                term[i] *= max(sign * (columns[column, i] - knots[column, knot]), 0.0)
            if _extend(term, basis, size, factor):
                loadings[size] = _dot(basis[size], y)
                unexplained -= loadings[size] ** 2
                for h in range(order[parent]):
                    for part in range(3):
                        hinges[size, h, part] = hinges[parent, h, part]
                added = hinges[size, order[parent]]
                added[0], added[1], added[2] = column, knot, sign
                order[size] = order[parent] + 1
                if order[size] < degree:
                    parents.append(size)
                    values.append(term)
                size += 1
        if size == before:
            sums[chosen][column, knot, FLOOR] = np.inf
        elif best < threshold * total or unexplained < threshold * total:
            break
    return hinges[:size], factor[:size, :size], loadings[:size]


@kernel
def evaluate(
    X: np.ndarray, columns: np.ndarray, knots: np.ndarray, signs: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each row of `weights` applied to the terms at each row of `X`, shaped (weights, rows)."""
    predictions = np.empty((len(weights), len(X)))
    terms = np.empty(len(columns))
    for i in range(len(X)):
        for m in range(len(terms)):
            value = 1.0
            for h in range(columns.shape[1]):
                if signs[m, h]:
                    value *= max(signs[m, h] * (X[i, columns[m, h]] - knots[m, h]), 0.0)
            terms[m] = value
        for k in range(len(weights)):
            predictions[k, i] = _dot(weights[k], terms)
    return predictions
