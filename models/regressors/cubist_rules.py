"""Cubist's rules: read off a model tree, simplified until they overlap, and averaged.

A rule is a box, `lower < x <= upper` in every column, with a linear model and limits on what that
model may predict. `Z` and the models are laid out as in `cubist_tree`.
"""

import numpy as np

from senesce.models.compiling import kernel
from senesce.models.regressors.cubist_tree import fitted_values

SLACK = 6
"""A condition or rule goes unless it saves this many mean errors: three parameters' adjustment."""
LIMIT_STEPS = 8
"""Limits lie a whole number of these parts of a standard deviation from the rule's mean."""


@kernel
def _limited(Z: np.ndarray, rows: np.ndarray, model: np.ndarray, limits: np.ndarray) -> np.ndarray:
    values = fitted_values(Z, rows, model)
    for k in range(len(rows)):
        values[k] = min(max(values[k], limits[0]), limits[1])
    return values


@kernel
def leaf_boxes(
    left: np.ndarray, split: np.ndarray, cuts: np.ndarray, p: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which nodes are leaves of the pruned tree, and each node's lower and upper bounds."""
    boxes = np.empty((len(left), 2 * p))
    reached, leaf = np.zeros(len(left), np.bool_), np.zeros(len(left), np.bool_)
    for j in range(p):
        boxes[0, j], boxes[0, p + j] = -np.inf, np.inf
    reached[0] = True
    for node in range(len(left)):
        child = left[node]
        leaf[node] = reached[node] and not child
        if reached[node] and child:
            reached[child] = reached[child + 1] = True
            for j in range(2 * p):
                boxes[child, j] = boxes[child + 1, j] = boxes[node, j]
            boxes[child, p + split[node]] = boxes[child + 1, split[node]] = cuts[node]
    return leaf, boxes


@kernel
def _tally(
    columns: np.ndarray, box: np.ndarray, bound: int, change: int, failed: np.ndarray
) -> None:
    """Adds `change` for each row that fails one bound of the box."""
    p = len(box) // 2
    values, cut, upper = columns[bound % p], box[bound], bound >= p
    for i in range(len(values)):
        failed[i] += change * ((values[i] > cut) == upper)


@kernel
def _failures(columns: np.ndarray, box: np.ndarray) -> np.ndarray:
    failed = np.zeros(columns.shape[1], np.int16)
    for bound in range(len(box)):
        if abs(box[bound]) < np.inf:
            _tally(columns, box, bound, np.int64(1), failed)
    return failed


@kernel
def _rows_with(failed: np.ndarray, count: int) -> np.ndarray:
    rows, found = np.empty(len(failed), np.int64), 0
    for i in range(len(failed)):
        rows[found] = i
        found += failed[i] == count
    return rows[:found]


@kernel
def _calibrate(
    targets: np.ndarray, fitted: np.ndarray, extrapolation: float, limits: np.ndarray
) -> float:
    """Sets the limits, and gives the shift that moves the intercept to the median residual."""
    count, residuals = len(targets), targets - fitted
    lowest, highest, mean, squares, reach = np.inf, -np.inf, 0.0, 0.0, 0.0
    for i in range(count):
        target = np.float64(targets[i])
        lowest, highest = min(lowest, target), max(highest, target)
        mean += target / count
        squares += target * target / count
        reach += 2 * abs(residuals[i]) / count
    # Bisection comes near enough, and never lands on the middle row's own residual.
    shift = 0.0
    for _ in range(8):
        balance = 0
        for i in range(count):
            balance += 1 if residuals[i] > shift else -1
        reach /= 2
        shift += reach * np.sign(balance)
    margin = extrapolation * (highest - lowest)
    step = np.sqrt(max(squares - mean * mean, 1e-12)) / LIMIT_STEPS
    limits[0] = mean + step * np.floor((lowest - margin - mean) / step)
    limits[1] = mean + step * np.ceil((highest + margin - mean) / step)
    return shift


@kernel
def simplify_rules(
    Z: np.ndarray,
    columns: np.ndarray,
    boxes: np.ndarray,
    models: np.ndarray,
    extrapolation: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Widens the leaves' boxes in place. Rule 0, the root, is only for rows that no other covers.

    Returns the rules' limits, the rows that each covers (0 if dropped) and the fitted values.
    """
    n, p = len(Z), len(columns)
    target = Z[:, -1].copy()
    limits, covered = np.empty((len(boxes), 2)), np.zeros(len(boxes), np.int64)
    total, votes, error = np.zeros(n), np.zeros(n), np.zeros(len(boxes))
    none, one = np.int64(0), np.int64(1)
    for rule in range(len(boxes)):
        rows = _rows_with(_failures(columns, boxes[rule]), none)
        fitted = fitted_values(Z, rows, models[rule])
        shift = _calibrate(target[rows], fitted, extrapolation, limits[rule])
        models[rule, -1] += shift
        for k, i in enumerate(rows):
            total[i], votes[i] = min(max(fitted[k] + shift, limits[rule, 0]), limits[rule, 1]), 1
            error[rule] += abs(target[i] - total[i]) / len(rows)

    for rule in range(1, len(boxes)):
        box, failed = boxes[rule], _failures(columns, boxes[rule])
        bounds = [bound for bound in range(2 * p) if abs(box[bound]) < np.inf]
        fitted = np.full(n, np.nan)
        for _ in range(len(bounds)):
            near = _rows_with(failed, one)
            new = near[np.isnan(fitted[near])]
            fitted[new] = _limited(Z, new, models[rule], limits[rule])
            harm = np.empty(len(near))
            for k, i in enumerate(near):
                joined = (total[i] + fitted[i]) / (votes[i] + 1)
                harm[k] = abs(target[i] - joined) - abs(target[i] - total[i] / votes[i])
            weakest, least = -1, SLACK * error[rule]
            for bound in bounds:
                if abs(box[bound]) < np.inf:
                    values, cost = columns[bound % p], 0.0
                    for k, i in enumerate(near):
                        cost += harm[k] * ((values[i] > box[bound]) == (bound >= p))
                    if cost < least:
                        weakest, least = bound, cost
            if weakest < 0:
                break
            _tally(columns, box, weakest, -one, failed)
            box[weakest] = np.inf if weakest >= p else -np.inf
            for i in near:
                if failed[i] == 0:
                    total[i] += fitted[i]
                    votes[i] += 1

    for rule in range(1, len(boxes)):
        rows = _rows_with(_failures(columns, boxes[rule]), none)
        covered[rule] = len(rows)
        if (votes[rows] == 1).any():
            continue
        own, cost = _limited(Z, rows, models[rule], limits[rule]), 0.0
        for k, i in enumerate(rows):
            without = (total[i] - own[k]) / (votes[i] - 1)
            cost += abs(target[i] - without) - abs(target[i] - total[i] / votes[i])
        if cost < SLACK * error[rule]:
            for k, i in enumerate(rows):
                total[i] -= own[k]
                votes[i] -= 1
            covered[rule] = 0
    for i in range(n):
        total[i] /= votes[i]
    return limits, covered, total


@kernel
def _predict(model: np.ndarray, limits: np.ndarray, row: np.ndarray) -> float:
    value = model[-1]
    for j in range(len(row)):
        value += model[j] * row[j]
    return min(max(value, limits[0]), limits[1])


@kernel
def member_predictions(
    X: np.ndarray,
    first_rule: np.ndarray,
    first_condition: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    above: np.ndarray,
    models: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    """Each member's mean over the rules that cover each row, shaped (members, rows)."""
    predictions = np.empty((len(first_rule) - 1, len(X)))
    for i in range(len(X)):
        row = X[i]
        for member in range(len(predictions)):
            root, total, votes = first_rule[member], 0.0, 0
            for rule in range(root + 1, first_rule[member + 1]):
                holds = True
                for c in range(first_condition[rule], first_condition[rule + 1]):
                    holds &= (row[columns[c]] > cuts[c]) == above[c]
                if holds:
                    total += _predict(models[rule], limits[rule], row)
                    votes += 1
            predictions[member, i] = (
                total / votes if votes else _predict(models[root], limits[root], row)
            )
    return predictions
