"""Who a clock scored, and how its scores are spread."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from senesce.features.health import LEVELS
from senesce.models.evaluation import SUBGROUPS
from senesce.reports.disclosure import inner_grid
from senesce.reports.findings import FEWEST_PEOPLE, Tables, size, tidy
from senesce.reports.groups import ACCELERATION, BY_SD
from senesce.schemas.privacy import SMALLEST_GROUP

_LEVELS = {
    "sex": ("female", "male"),
    **LEVELS,
    "menopause": ("no", "yes"),
    "morbidity_count": ("0", "1", "2", "3", "4", "5 or more"),
}
_FINE_FROM = 2000
_MEANS = ("age", ACCELERATION, "bmi", "fasting_hours")
# A mean and an SD say too much about a handful of people, and so do quartiles.
_FEWEST_SUMMARIZED = 4 * SMALLEST_GROUP


def distribution(rows: pl.DataFrame) -> Tables:
    """A bin of fewer than five people is left out, so that a tail shows nobody."""
    width = 1 if rows.height > _FINE_FROM else 2
    samples = []
    bins: list[dict[str, Any]] = []
    for sex, rule in SUBGROUPS.items():
        if len(part := rows.filter(rule)) < FEWEST_PEOPLE:
            continue
        values = part[ACCELERATION].to_numpy()
        spread = dict(
            zip(("q1", "median", "q3"), np.quantile(values, (0.25, 0.5, 0.75)), strict=True)
        )
        samples.append(
            {"sex": sex, **cohort(part), "mean": values.mean(), "sd": values.std(), **spread}
        )
        starts, counts = np.unique(np.floor(values / width) * width, return_counts=True)
        bins += (
            {"sex": sex, "years_from": start, "years_to": start + width, "people": count}
            for start, count in zip(starts, counts, strict=True)
            if count >= SMALLEST_GROUP
        )
    return tidy(samples=samples, distribution=bins)


def cohort(rows: pl.DataFrame) -> dict[str, Any]:
    """Its size, age and follow-up."""
    years = rows["followup_years"].drop_nulls().to_numpy()
    censored = rows.filter(~pl.col("died"))["followup_years"].to_numpy()
    return size(rows) | {
        "mean_age": rows["age"].mean(),
        "person_years": float(years.sum()),
        "mean_followup": years.mean() if len(years) >= _FEWEST_SUMMARIZED else np.nan,
        "median_followup_of_censored": (
            np.median(censored) if len(censored) >= _FEWEST_SUMMARIZED else np.nan
        ),
    }


def characteristics(rows: pl.DataFrame) -> Tables:
    """Mutz et al.'s Table 1."""
    rows = BY_SD.assign(rows).with_columns(
        pl.col("menopause").replace_strict({False: "no", True: "yes"}, return_dtype=pl.String),
        pl.col("morbidity_count").clip(0, 5).cast(pl.String).replace("5", "5 or more"),
    )
    groups = {"all": rows} | {name: rows.filter(group=i) for i, name in enumerate(BY_SD.labels)}
    means = [name for name in _MEANS if rows[name].count() >= _FEWEST_SUMMARIZED]
    factors = [name for name in _LEVELS if rows[name].count() >= _FEWEST_SUMMARIZED]

    def lines(group: pl.DataFrame) -> Iterator[dict[str, Any]]:
        yield {"variable": "people", "level": "", "people": group.height}
        for name in means:
            values = group[name].drop_nulls().to_numpy()
            known = len(values) >= _FEWEST_SUMMARIZED
            mean, sd = (values.mean(), values.std(ddof=1)) if known else (np.nan, np.nan)
            yield {"variable": name, "level": "", "people": len(values), "mean": mean, "sd": sd}
        for name in factors:
            counts = dict(group[name].value_counts().rows())
            for level in (*_LEVELS[name], *[None] * (name != "sex")):
                yield {
                    "variable": name,
                    "level": level or "missing",
                    "people": counts.get(level, 0),
                }

    return tidy(
        characteristics=(
            {"group_name": name} | line for name, group in groups.items() for line in lines(group)
        )
    )


def age_bias(rows: pl.DataFrame) -> Tables:
    """Predicted age before and after its correction, in bands of age."""
    width = 2 if rows.height > _FINE_FROM else 5
    edges = inner_grid(rows["age"].to_numpy(), width)
    found = []
    for start in edges[:-1]:
        band = rows.filter(pl.col("age").is_between(start, start + width, "left"))
        for stage, column in {"before": "unadjusted_age", "after": "biological_age"}.items():
            if band.height >= _FEWEST_SUMMARIZED:
                values = band[column].to_numpy()
                found.append(
                    {"correction": stage, "age_from": start, "age_to": start + width}
                    | {
                        "mean_age": band["age"].mean(),
                        "people": band.height,
                        "mean": values.mean(),
                        "sd": values.std(ddof=1),
                    }
                )
    return tidy(age_bias=found)
