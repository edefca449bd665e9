"""What keeps a result from showing one person.

Hiding small cells is not enough where many tables share their people: two totals that differ by
three show three people. So every count is rounded, and every difference is a multiple of five.
"""

import numpy as np
import polars as pl

from senesce.schemas.privacy import SMALLEST_GROUP

COUNTS = ("people", "deaths", "at_risk", "person_years")
_TAIL_SHARE = 0.01


def rounded(count: pl.Expr) -> pl.Expr:
    """To the nearest five, and null below five."""
    return pl.when(count >= SMALLEST_GROUP).then(
        (count / SMALLEST_GROUP).round().cast(pl.Int64) * SMALLEST_GROUP
    )


def protected(frame: pl.DataFrame) -> pl.DataFrame:
    """With its counts rounded, and null for what could not be estimated."""
    counts = {name: rounded(pl.col(name)) for name in COUNTS if name in frame.columns}
    return frame.fill_nan(None).with_columns(**counts)


def inner_grid(values: np.ndarray, step: float) -> np.ndarray:
    """Multiples of `step` with 1% of people, and at least five, strictly beyond each end."""
    tail = max(SMALLEST_GROUP, int(_TAIL_SHARE * len(values)))
    if len(values) < 2 * tail:
        return np.empty(0)
    ordered = np.sort(values) / step
    return (np.arange(np.floor(ordered[tail - 1]) + 1, np.ceil(ordered[-tail])) * step).round(6)


def safe_steps(deaths: np.ndarray, at_risk: np.ndarray) -> list[int]:
    """The places on a survival curve that are five deaths apart, from cumulative `deaths`."""
    kept = [0]
    for place in range(1, len(deaths)):
        if deaths[place] - deaths[kept[-1]] >= SMALLEST_GROUP and at_risk[place] >= SMALLEST_GROUP:
            kept.append(place)
    return kept


def nearest_five(count: int) -> int:
    return SMALLEST_GROUP * round(count / SMALLEST_GROUP)


def coarse_survival(curve: np.ndarray, people: int) -> np.ndarray:
    """Survival and its bounds, in steps that are worth five people; the bounds round outwards.

    An exact curve gives exact deaths back, and from two groupings of the same people a step that
    one of them hides could be found by subtraction.
    """
    steps = max(1, nearest_five(people) // SMALLEST_GROUP)
    survival, low, high = curve.T * steps
    return np.column_stack([survival.round(), np.floor(low), np.ceil(high)]) / steps
