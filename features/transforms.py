"""From results in natural units to a model's matrix, by limits that are frozen at training."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from senesce.schemas.codings import ABOVE_ASSAY_RANGE, BELOW_ASSAY_RANGE
from senesce.schemas.fields import FIELDS

AGE, MALE, FIRST_MARKER = 0, 1, 2
"""Every matrix holds age, sex and then the markers."""

_SDS_IN_4_IQRS = 5.4


@dataclass(frozen=True)
class Prepared:
    values: np.ndarray
    """NaN where nothing is known."""
    cautions: dict[str, np.ndarray]
    """For each kind of caution, the cells that it concerns."""


@dataclass(frozen=True)
class Transform:
    """Each array has an entry for each of `columns`. All but `floor` are after any logarithm."""

    markers: tuple[str, ...]
    floor: np.ndarray
    """What stands for a zero under a logarithm."""
    low: np.ndarray
    high: np.ndarray
    lower_fence: np.ndarray
    upper_fence: np.ndarray
    clip: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return ("age", "male", *self.markers)

    @property
    def logged(self) -> np.ndarray:
        return _logged(self.markers)

    def apply(self, frame: pl.DataFrame) -> Prepared:
        values = natural_values(frame, self.markers)
        is_zero = (values == 0) & self.logged
        _take_logs(values, self.logged, self.floor)
        cautions = {
            "zero": is_zero,
            "outside_training_range": (values < self.low) | (values > self.high),
            "outlier": (values < self.lower_fence) | (values > self.upper_fence),
            "below_assay_range": np.zeros_like(values, bool),
            "above_assay_range": np.zeros_like(values, bool),
        }
        for j, name in enumerate(self.columns):
            if (codes := frame.get_column(f"{name}_reportability", default=None)) is not None:
                lowest = max(self.low[j], np.log(self.floor[j])) if self.floor[j] else self.low[j]
                for side, beyond, extreme in (
                    ("below", BELOW_ASSAY_RANGE, lowest),
                    ("above", ABOVE_ASSAY_RANGE, self.high[j]),
                ):
                    marked = codes.is_in(beyond).fill_null(False).to_numpy()
                    values[marked & np.isnan(values[:, j]), j] = extreme
                    cautions[f"{side}_assay_range"][:, j] = marked
        if self.clip:
            np.clip(values, self.lower_fence, self.upper_fence, out=values)
        return Prepared(values, cautions)

    def limits(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def select(self, markers: Sequence[str]) -> Self:
        places = [AGE, MALE, *(self.columns.index(name) for name in markers)]
        limits = {name: values[places] for name, values in self.limits().items()}
        return replace(self, markers=tuple(markers), **limits)

    def natural_fences(self) -> dict[str, tuple[float, float]]:
        fences = np.stack([self.lower_fence, self.upper_fence], axis=1)
        fences[self.logged] = np.exp(fences[self.logged])
        fences[self.logged & (fences[:, 0] <= self.floor), 0] = 0  # a zero stands at the floor
        return {name: (low, high) for name, (low, high) in zip(self.columns, fences, strict=True)}

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        markers, *arrays, clip = (stored[field.name] for field in fields(cls))
        floor, low, high, lower_fence, upper_fence = map(np.array, arrays)
        return cls(tuple(markers), floor, low, high, lower_fence, upper_fence, clip)


def natural_values(frame: pl.DataFrame, markers: Sequence[str]) -> np.ndarray:
    """Column by column in memory, which is how frames hold them and how the limits are applied."""
    present = {"male": frame["sex"] == "male"} | frame.to_dict()
    values = np.full((frame.height, FIRST_MARKER + len(markers)), np.nan, order="F")
    for j, name in enumerate(("age", "male", *markers)):
        if name in present:
            values[:, j] = present[name].cast(pl.Float64).to_numpy()
    return values


def fit_transform(
    complete_rows: pl.DataFrame, markers: Sequence[str], iqrs: float, outliers: str
) -> Transform:
    """Learns the limits from at least one complete row, under an outlier policy."""
    columns = [complete_rows["age"], complete_rows["sex"] == "male", *complete_rows[list(markers)]]
    logged = _logged(markers)
    floor, lower_fence, upper_fence = np.zeros((3, len(columns)))
    inside = np.ones(complete_rows.height, bool)
    for j, column in enumerate(columns):
        values = column.cast(pl.Float64).to_numpy(writable=True)
        if logged[j]:
            smallest = values.min(where=values > 0, initial=values.max() or 1)
            floor[j] = _two_digits(np.array([smallest]), np.round)[0] / 2
            _take_logs(values[:, None], logged[[j]], floor[[j]])
        first, median, third = np.quantile(values, (0.25, 0.5, 0.75))
        reach = iqrs * (third - first) if third > first and j >= FIRST_MARKER else np.inf
        lower_fence[j], upper_fence[j] = median - reach, median + reach
        inside &= (values >= lower_fence[j]) & (values <= upper_fence[j])
    kept = pl.Series(inside if outliers == "exclude" and inside.any() else [True])
    least, most = np.array([(x.min(), x.max()) for c in columns for x in [c.filter(kept)]], float).T
    # Rounded outwards, because a minimum or a maximum is somebody's result.
    ends = [_two_digits(least, np.floor), _two_digits(most, np.ceil)]
    low, high = _take_logs(np.array(ends), logged, floor)
    return Transform(tuple(markers), floor, low, high, lower_fence, upper_fence, outliers == "clip")


def population_transform(markers: Sequence[str], ages: tuple[float, float]) -> Transform:
    """For a published clock, whose training range is unknown: 4 x IQR round a typical result."""
    typical = np.array([FIELDS[name].typical for name in markers], float)
    spread = np.array([FIELDS[name].spread for name in markers], float)
    logged = _logged(markers)
    floor = np.where(logged, np.r_[0, 0, typical * np.exp(-3 * spread)], 0)
    reach = np.exp(_SDS_IN_4_IQRS * spread)
    ends = np.array([[ages[0], 0, *typical / reach], [ages[1], 1, *typical * reach]])
    low, high = _take_logs(ends, logged, floor)
    unbounded = np.full(len(low), np.inf)
    return Transform(tuple(markers), floor, low, high, -unbounded, unbounded)


def _logged(markers: Sequence[str]) -> np.ndarray:
    return np.array([False, False, *(FIELDS[name].log for name in markers)])


def _take_logs(values: np.ndarray, logged: np.ndarray, floor: np.ndarray) -> np.ndarray:
    for j in np.flatnonzero(logged):
        column = values[:, j]
        column[column == 0] = floor[j]
        np.log(column, out=column)
    return values


def _two_digits(values: np.ndarray, rounding: np.ufunc | Any) -> np.ndarray:
    step = 10.0 ** (np.floor(np.log10(np.abs(np.where(values == 0, 1, values)))) - 1)
    return np.array([float(f"{value:.3g}") for value in rounding(values / step) * step])
