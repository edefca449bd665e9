"""Any clock's hazard ratios, with age as the time axis (Mutz et al., Figures 4 and 5)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from senesce.models.cox.concordance import Estimate, concordance
from senesce.models.cox.risk_sets import RiskSets
from senesce.models.evaluation import has_enough_deaths, outcome
from senesce.reports.findings import (
    Tables,
    absent,
    against_first,
    followed,
    interval,
    is_measured,
    merged,
    needs,
    size,
    tidy,
    with_p,
)
from senesce.reports.groups import (
    ACCELERATION,
    BY_DECILE,
    BY_SD,
    BY_SIGN,
    PER_SD,
    SDS_A_STEP,
    STRATA,
    YEARS_A_STEP,
    Grouping,
    standardized,
    worse_is_higher,
)
from senesce.reports.names import name_of
from senesce.reports.regression import Fit, adjusted, fit_hazards, smooth, tested_hazards
from senesce.schemas.errors import NotPossibleError

FIRST_AGE = 40
AGEING_MARKERS = ("grip_strength", "telomere_length", "frailty_index")
# A spline and its covariates have five coefficients, and each needs a few deaths.
_FEWEST_DEATHS = 25


def age_risk_sets(rows: pl.DataFrame) -> RiskSets:
    """For rows that are `on_age_scale`."""
    return RiskSets(*(rows[name].to_numpy() for name in ("leaving", "died", "entry")))


def on_age_scale(rows: pl.DataFrame) -> pl.DataFrame:
    """People are at risk from their baseline visit or their fortieth birthday, if that is later."""
    age = pl.coalesce("exact_age", "age")
    rows = followed(rows).with_columns(
        entry=age.clip(FIRST_AGE), leaving=age + pl.col("followup_years")
    )
    rows = rows.filter(pl.col("leaving") > pl.col("entry"))
    if rows["died"].sum() < _FEWEST_DEATHS:
        raise NotPossibleError(f"it needs {_FEWEST_DEATHS} deaths")
    return rows


def hazard_ratios(rows: pl.DataFrame) -> Tables:
    """The groups are cut in the whole sample, so they are the same in every stratum."""
    standard = rows.with_columns(standard=standardized(rows[ACCELERATION]))
    everyone = {"stratified_by": "nothing", "stratum": "all"}
    found = [
        everyone | row
        for grouping in (BY_SD, BY_DECILE, BY_SIGN)
        for row in _by_group(on_age_scale(grouping.assign(rows)), grouping)
    ]
    sample = on_age_scale(BY_SD.assign(standard))
    found.append(everyone | _per_sd(sample))
    for name, strata in STRATA.items():
        parts = {label: part for label, rule in strata.items() if len(part := sample.filter(rule))}
        for label, part in parts.items() if len(parts) > 1 else ():
            found += ({"stratified_by": name, "stratum": label} | r for r in _by_group(part, BY_SD))
    curve = (
        {"outcome": "death", ACCELERATION: x, **interval("estimate", estimate, ratio=True)}
        for x, estimate in _smooth(sample, ACCELERATION, YEARS_A_STEP)
    )
    tables = tidy(hazards=found, curves=curve)
    if rows["self_rated_health"].count():
        return tables
    return tables | absent("Mortality by self-rated health", needs("self_rated_health"))


def ageing_markers(rows: pl.DataFrame) -> Tables:
    """The clock beside other measures of ageing, in the people who have them all."""
    measured = [name for name in AGEING_MARKERS if is_measured(followed(rows), name)]
    notes = [
        absent(f"Comparison with {name_of(name).lower()}", needs(name))
        for name in AGEING_MARKERS
        if name not in measured
    ]
    sample = on_age_scale(worse_is_higher(rows).drop_nulls(measured))
    names = [ACCELERATION, *measured]
    hazards: list[dict[str, Any]] = []
    curves: list[dict[str, Any]] = []
    since_baseline = RiskSets(*outcome(sample))

    def risk(marker: np.ndarray) -> np.ndarray:
        """With time since baseline as the axis, so that age is a predictor."""
        X = adjusted(marker, sample)
        return X @ fit_hazards(X, since_baseline).coef

    risks = [risk(np.empty((sample.height, 0)))]
    for name in names:
        part = BY_SD.assign(sample, name).with_columns(standard=standardized(sample[name]))
        hazards += ({"marker": name} | row for row in (*_by_group(part, BY_SD), _per_sd(part)))
        curves += (
            {"marker": name, "sds": x, **interval("hazard_ratio", estimate, ratio=True)}
            for x, estimate in _smooth(part, "standard", SDS_A_STEP)
        )
        risks.append(risk(part["standard"].to_numpy()))
    c = concordance(*outcome(sample), np.column_stack(risks))
    added = (
        {"marker": name, **size(sample), **against_first(c, place)}
        for place, name in enumerate(["age_and_sex", *names])
    )
    tables = tidy(marker_hazards=hazards, marker_curves=curves, marker_concordance=added)
    return merged([tables, *notes])


def _by_group(rows: pl.DataFrame, grouping: Grouping) -> Iterator[dict[str, Any]]:
    ph_p: list[float] = []

    def fit(X: np.ndarray, rows: pl.DataFrame) -> Fit:
        fitted, p = tested_hazards(X, age_risk_sets(rows))
        ph_p.extend(p.tolist())
        return fitted

    for label, group, estimate in grouping.contrasts(rows, has_enough_deaths, fit):
        yield _row(
            grouping.name, label, group, estimate, ph_p.pop(0) if estimate.se > 0 else np.nan
        )


def _per_sd(rows: pl.DataFrame) -> dict[str, Any]:
    fit, ph_p = tested_hazards(adjusted(rows["standard"].to_numpy(), rows), age_risk_sets(rows))
    return _row(PER_SD, PER_SD, rows, fit.term(0), float(ph_p[0]))


def _row(
    grouping: str, label: str, rows: pl.DataFrame, estimate: Estimate, ph_p: float
) -> dict[str, Any]:
    ratio = with_p("hazard_ratio", estimate, ratio=True)
    return {"cut_at": grouping, "group_name": label, **size(rows), **ratio, "ph_p": ph_p}


def _smooth(rows: pl.DataFrame, column: str, step: float) -> Iterator[tuple[float, Estimate]]:
    sets = age_risk_sets(rows)
    return smooth(rows[column].to_numpy(), step, lambda X: fit_hazards(adjusted(X, rows), sets))
