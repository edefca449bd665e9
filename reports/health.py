"""Any clock's associations with the baseline health indicators (Mutz et al., Figure 3)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from senesce.reports.findings import (
    Tables,
    absent,
    interval,
    is_measured,
    merged,
    needs,
    tidy,
    with_p,
)
from senesce.reports.groups import (
    ACCELERATION,
    BY_SD,
    PER_SD,
    YEARS_A_STEP,
    standardized,
    worse_is_higher,
)
from senesce.reports.names import name_of
from senesce.reports.regression import Fit, adjusted, fit_linear, fit_ordinal, smooth
from senesce.schemas.privacy import SMALLEST_GROUP

INDICATORS = {
    "frailty_index": "linear",
    "telomere_length": "linear",
    "long_standing_illness": "logistic",
    "unhealthy": "logistic",
    "frailty_phenotype": "ordinal",
    "self_rated_health": "ordinal",
}
# A spline and its covariates have five coefficients, and each needs a few cases.
_FEWEST_CASES = 25


def health_associations(rows: pl.DataFrame) -> Tables:
    rows = BY_SD.assign(worse_is_higher(rows))
    rows = rows.with_columns(standard=standardized(rows[ACCELERATION]))
    return merged(_indicator(rows, name) for name in INDICATORS)


def _indicator(rows: pl.DataFrame, name: str) -> Tables:
    title = f"Association with {name_of(name).lower()}"
    if not is_measured(rows, name):
        return absent(title, needs(name))
    rows = rows.select("age", "sex", ACCELERATION, "standard", "group", y=name).drop_nulls()
    if _cases(rows) < _FEWEST_CASES:
        return absent(title, "too few people differ from the rest")
    is_ratio = INDICATORS[name] != "linear"

    def fit(X: np.ndarray, rows: pl.DataFrame) -> Fit:
        return (fit_ordinal if is_ratio else fit_linear)(X, rows["y"].to_numpy())

    def associations() -> Iterator[dict[str, Any]]:
        trend = fit(adjusted(rows["standard"].to_numpy(), rows), rows).term(0)
        groups = BY_SD.contrasts(rows, lambda group: _cases(group) >= SMALLEST_GROUP, fit)
        yearly = np.nan if is_ratio else _yearly_change(rows)
        for label, group, estimate in (*groups, (PER_SD, rows, trend)):
            yield {
                "indicator": name,
                "model": INDICATORS[name],
                "group_name": label,
                "people": group.height,
                **with_p("estimate", estimate, is_ratio),
                "years_of_age": estimate.value / yearly,
            }

    curve = smooth(
        rows[ACCELERATION].to_numpy(), YEARS_A_STEP, lambda X: fit(adjusted(X, rows), rows)
    )
    return tidy(
        health=associations(),
        curves=(
            {"outcome": name, ACCELERATION: x, **interval("estimate", estimate, is_ratio)}
            for x, estimate in curve
        ),
    )


def _cases(rows: pl.DataFrame) -> int:
    """The people who do not have the commonest value."""
    return rows.height - int(rows["y"].unique_counts().to_numpy().max(initial=0))


def _yearly_change(rows: pl.DataFrame) -> float:
    """How much the indicator worsens with a year of age, if it clearly does."""
    if rows["age"].n_unique() == 1:
        return np.nan
    slope = fit_linear(rows.select("age").to_numpy(), rows["y"].to_numpy()).term(0)
    return slope.value if slope.low > 0 else np.nan
