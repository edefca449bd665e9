"""The cohorts' sizes, and Bortz et al.'s check that a unit of log hazard is about ten years."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from senesce.models.cox.concordance import Estimate
from senesce.models.cox.risk_sets import RiskSets
from senesce.models.evaluation import SUBGROUPS, outcome
from senesce.reports.description import cohort
from senesce.reports.disclosure import inner_grid, nearest_five
from senesce.reports.findings import FEWEST_PEOPLE, Tables, interval, size, tidy
from senesce.reports.mortality import on_age_scale
from senesce.reports.regression import adjusted, tested_hazards
from senesce.schemas.errors import NotPossibleError
from senesce.schemas.privacy import SMALLEST_GROUP

_BAND_YEARS = 5


def cohort_sizes(sample: pl.DataFrame) -> Tables:
    parts = {"all": sample} | {split: sample.filter(split=split) for split in ("train", "test")}
    return tidy(
        cohorts=(
            {"split": name} | cohort(part)
            for name, part in parts.items()
            if len(part) >= FEWEST_PEOPLE
        )
    )


def year_scale(people: pl.DataFrame) -> Tables:
    """Death rates by attained age, and the years of age that raise the log hazard by one."""
    people = on_age_scale(people.drop_nulls(["age", "sex"]))
    if people["age"].n_unique() == 1:
        raise NotPossibleError("everyone is the same age")
    slopes = []
    rates: list[dict[str, Any]] = []
    for sex, rule in SUBGROUPS.items():
        rows = people.filter(rule)
        if rows["died"].sum() < 2 * SMALLEST_GROUP or (sex != "all" and len(rows) == len(people)):
            continue
        X = adjusted(np.empty((len(rows), 0)), rows)
        fit, ph_p = tested_hazards(X, RiskSets(*outcome(rows)))
        slope = fit.term(0)
        slopes.append(
            {"sex": sex, **size(rows), **interval("log_hazard_a_year", slope)}
            | {"years_a_unit": 1 / slope.value if slope.low > 0 else np.nan}
            | {"ph_p": ph_p[0]}
        )
        rates += ({"sex": sex} | band for band in _death_rates(rows))
    return tidy(year_scale=slopes, death_rates=rates)


def _death_rates(rows: pl.DataFrame) -> Iterator[dict[str, Any]]:
    entry, leaving, died = (rows[name].to_numpy() for name in ("entry", "leaving", "died"))
    for start in inner_grid(np.r_[entry, leaving], _BAND_YEARS):
        end = start + _BAND_YEARS
        years = (leaving.clip(start, end) - entry.clip(start, end)).sum()
        deaths = (died & (leaving > start) & (leaving <= end)).sum()
        if deaths >= SMALLEST_GROUP:
            # From the rounded count: the exact rate would give the exact one back.
            shown = nearest_five(deaths)
            rate = Estimate(np.log(1000 * shown / years), 1 / np.sqrt(shown))
            band = {"age_from": start, "age_to": end, "deaths": deaths, "person_years": years}
            yield band | interval("per_1000_years", rate, ratio=True)
