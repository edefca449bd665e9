"""Comparing two versions on the same people, and the gates that a promotion must pass.

The frames have `sex`, `age`, `died`, `followup_years`, and a risk score in each of `candidate`,
`trivial` and, if there is a version to beat, `incumbent`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from senesce.models import evaluation
from senesce.models.accuracy import mean_with_interval
from senesce.models.cox.concordance import Estimate
from senesce.schemas.privacy import SMALLEST_GROUP
from senesce.schemas.settings import GateSettings

# Miscalibration is clear when the slope's whole interval lies outside these.
CALIBRATED_SLOPES = (2 / 3, 3 / 2)


@dataclass(frozen=True)
class Gate:
    name: str
    passed: bool
    detail: str


class Yardstick(Protocol):
    name: str
    evidence: str

    def value(self, rows: pl.DataFrame, risk: str) -> Estimate: ...
    def gain(self, rows: pl.DataFrame, risk: str, over: str) -> Estimate: ...
    def calibration(self, rows: pl.DataFrame, risk: str) -> Estimate: ...
    def count(self, rows: pl.DataFrame) -> int: ...
    def margin(self, settings: GateSettings) -> float: ...


class Concordance:
    name, evidence = "C", "deaths"
    value = staticmethod(evaluation.c_index)
    gain = staticmethod(evaluation.c_index_gain)
    calibration = staticmethod(evaluation.calibration_slope)

    def count(self, rows: pl.DataFrame) -> int:
        return int(rows["died"].sum())

    def margin(self, settings: GateSettings) -> float:
        return settings.c_margin


class AbsoluteError:
    name, evidence = "MAE", "people"

    def value(self, rows: pl.DataFrame, risk: str) -> Estimate:
        return mean_with_interval(_errors(rows, risk))

    def gain(self, rows: pl.DataFrame, risk: str, over: str) -> Estimate:
        return mean_with_interval(_errors(rows, over) - _errors(rows, risk))

    def calibration(self, rows: pl.DataFrame, risk: str) -> Estimate:
        """The slope of age on predicted age."""
        if rows[risk].n_unique() < 2:
            return evaluation.NOT_AVAILABLE
        (slope, _), covariance = np.polyfit(rows[risk], rows["age"], 1, cov=True)
        return Estimate(slope, np.sqrt(covariance[0, 0]))

    def count(self, rows: pl.DataFrame) -> int:
        return rows.height

    def margin(self, settings: GateSettings) -> float:
        return settings.mae_margin


def _errors(rows: pl.DataFrame, risk: str) -> np.ndarray:
    return (rows[risk] - rows["age"]).abs().to_numpy()


def describe(estimate: Estimate, sign: str = "+") -> str:
    if np.isnan(estimate.value):
        return "not available"
    return f"{estimate.value:{sign}.4f} ({estimate.low:{sign}.4f} to {estimate.high:{sign}.4f})"


def gates(rows: pl.DataFrame, yardstick: Yardstick, settings: GateSettings) -> Iterator[Gate]:
    """A gain is positive when the candidate is better, whichever the yardstick."""
    count, needed = yardstick.count(rows), settings.min_deaths
    among = f"{yardstick.evidence} to judge by (at least {needed} are needed)"
    shown = count if count >= SMALLEST_GROUP else f"under {SMALLEST_GROUP}"
    yield Gate("evidence", count >= needed, f"{shown} {among}")
    if count < needed:
        return
    gain = yardstick.gain(rows, "candidate", "trivial")
    detail = f"gain in {yardstick.name} over the trivial baseline: {describe(gain)}"
    yield Gate("beats its baseline", bool(gain.value > 0), detail)

    slope, (low, high) = yardstick.calibration(rows, "candidate"), CALIBRATED_SLOPES
    detail = f"slope {describe(slope, '')}, which must reach {low:.2f} to {high:.2f}"
    yield Gate("calibration", bool(slope.high >= low and slope.low <= high), detail)

    if "incumbent" not in rows.columns:
        return
    margin = yardstick.margin(settings)
    for subgroup, rule in evaluation.SUBGROUPS.items():
        gain = yardstick.gain(rows.filter(rule), "candidate", "incumbent")
        # Half the people give a noisy estimate, so one sex fails only on its whole interval.
        is_worse = (gain.value if subgroup == "all" else gain.high) < -margin
        detail = f"gain in {yardstick.name} over the incumbent: {describe(gain)}; margin {margin}"
        yield Gate(f"no worse ({subgroup})", not is_worse, detail)
