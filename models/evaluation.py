"""How well a mortality clock ranks and calibrates. Frames here have `died` and `followup_years`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from senesce.features.transforms import natural_values
from senesce.models.clocks.base import Metric
from senesce.models.clocks.published import PUBLISHED
from senesce.models.cox.concordance import Estimate, concordance
from senesce.models.cox.outcome import survival_target
from senesce.models.cox.regression import baseline_cumulative_hazard, fit_cox
from senesce.models.scoring import score
from senesce.schemas.privacy import SMALLEST_GROUP

HORIZON_YEARS = (5, 10)
NOT_AVAILABLE = Estimate(np.nan, np.nan)
SUBGROUPS = {"all": pl.lit(True), "female": pl.col.sex == "female", "male": pl.col.sex == "male"}


def outcome(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows["followup_years"].to_numpy(), rows["died"].to_numpy()


def has_enough_deaths(rows: pl.DataFrame) -> bool:
    return rows["died"].sum() >= SMALLEST_GROUP


def c_index(rows: pl.DataFrame, risk: str) -> Estimate:
    if not has_enough_deaths(rows):
        return NOT_AVAILABLE
    return concordance(*outcome(rows), rows[risk].to_numpy()).interval()


def c_index_gain(rows: pl.DataFrame, risk: str, over: str) -> Estimate:
    """Paired, on the rows that have both risks."""
    rows = rows.drop_nulls([risk, over])
    if not has_enough_deaths(rows):
        return NOT_AVAILABLE
    return concordance(*outcome(rows), np.column_stack([rows[risk], rows[over]])).difference(0, 1)


def calibration_slope(rows: pl.DataFrame, risk: str) -> Estimate:
    """1 where a unit of the risk is a unit of log hazard."""
    if not has_enough_deaths(rows):
        return NOT_AVAILABLE
    fit = fit_cox(rows.select(risk).to_numpy(), *outcome(rows))
    return Estimate(float(fit.coef[0]), float(fit.se[0]))


def age_and_sex_risk(train: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """The trivial baseline, fitted on `train`; age alone where that has too few deaths."""
    if not has_enough_deaths(train):
        return rows["age"]
    coefficients = fit_cox(natural_values(train, ()), *outcome(train)).coef
    return pl.Series(natural_values(rows, ()) @ coefficients)


def mortality_metrics(clock: str, sample: pl.DataFrame) -> Iterator[Metric]:
    """`sample` is the analysis sample, with its `risk_score`."""
    sample = sample.drop_nulls(["died", "risk_score"])
    train, test = (sample.filter(split=split) for split in ("train", "test"))
    if train.height:
        yield _metric("train", "c_index", c_index(train, "risk_score"), train)
    if not test.height:
        return
    rivals = {"baseline": age_and_sex_risk(train, test)}
    rivals["phenoage"] = score(PUBLISHED["phenoage"](), test)["risk_score"]
    rivals = {name: risk for name, risk in rivals.items() if name != clock and risk.count()}
    test = test.select("sex", "died", "followup_years", "risk_score", **rivals)
    for subgroup, rule in SUBGROUPS.items():
        rows = test.filter(rule)
        yield _metric("test", "c_index", c_index(rows, "risk_score"), rows, subgroup)
        for name in rivals:
            gain = c_index_gain(rows, "risk_score", name)
            yield _metric("test", f"c_index_over_{name}", gain, rows.drop_nulls(name), subgroup)
    yield _metric("test", "calibration_slope", calibration_slope(test, "risk_score"), test)
    for years in HORIZON_YEARS:
        for name, estimate in _at_horizon(train, test, years).items():
            yield _metric("test", f"{name}_{years}y", estimate, test)


def _metric(
    split: str, name: str, estimate: Estimate, rows: pl.DataFrame, subgroup: str = "all"
) -> Metric:
    return Metric(split, name, estimate.value, rows.height, estimate.low, estimate.high, subgroup)


def _at_horizon(train: pl.DataFrame, test: pl.DataFrame, years: float) -> dict[str, Estimate]:
    """Absolute risks come from a Cox model of the risk score in the training split."""
    from sksurv.metrics import brier_score, cumulative_dynamic_auc
    from sksurv.nonparametric import kaplan_meier_estimator

    time, died = outcome(test)
    died = died & (time <= years)
    if died.sum() < SMALLEST_GROUP or time.max() <= years or not has_enough_deaths(train):
        return dict.fromkeys(("auc", "brier", "observed_over_expected"), NOT_AVAILABLE)
    slope, risk = calibration_slope(train, "risk_score").value, test["risk_score"].to_numpy()
    (hazard,) = baseline_cumulative_hazard(slope * train["risk_score"], *outcome(train), [years])
    survival = np.exp(-hazard * np.exp(slope * risk))
    # The test split gives its own censoring weights: Scotland's follow-up is not England's.
    y = survival_target(time, died)
    observed = 1 - kaplan_meier_estimator(died, time)[1][-1]
    ratio = observed / (1 - survival.mean()) if hazard else np.nan
    return {
        "auc": Estimate(cumulative_dynamic_auc(y, y, risk, years)[0][0], np.nan),
        "brier": Estimate(brier_score(y, y, survival, years)[1][0], np.nan),
        "observed_over_expected": Estimate(ratio, ratio * np.sqrt((1 - observed) / died.sum())),
    }
