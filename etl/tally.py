"""Counts what a column held, a batch at a time, and judges its unit from its middle."""

from collections import Counter

import polars as pl

from senesce.etl.header import Column
from senesce.etl.values import Cells
from senesce.schemas.checks import RefusedError, refusal
from senesce.schemas.fields import Conversion
from senesce.schemas.privacy import SMALLEST_GROUP
from senesce.schemas.units import COHORT_SIZE, likely_unit, plausible_median

# Up to this many values the median is exact; beyond, it is that of evenly spaced ones.
MEDIAN_SAMPLE = 20_000


class Tally:
    def __init__(self) -> None:
        self.rows = 0
        self.present = 0
        self.remarks: Counter[str] = Counter()
        self._sample = pl.Series(dtype=pl.Float64)
        self._stride = 1

    def add(self, cells: Cells) -> "Tally":
        self.rows += len(cells.values)
        self.present += cells.values.count()
        self.remarks.update({remark: len(rows) for remark, rows in cells.remarks.items()})
        if cells.measured is not None and (count := cells.measured.count()):
            while len(self._sample) + count // self._stride > MEDIAN_SAMPLE:
                self._sample = self._sample.gather_every(2)
                self._stride *= 2
            spaced = cells.measured.drop_nulls()
            self._sample.append(spaced if self._stride == 1 else spaced[:: self._stride])
        return self

    @property
    def middle(self) -> list[float]:
        """The one or two values in the middle, the impossible ones included."""
        count = len(self._sample)
        return self._sample.sort()[(count - 1) // 2 : count // 2 + 1].to_list()

    @property
    def median(self) -> float | None:
        return self._sample.median() if self.present >= SMALLEST_GROUP else None  # type: ignore[return-value]

    @property
    def unusable(self) -> int:
        return self.remarks["impossible"] + self.remarks["unreadable"]


def other_unit(column: Column, tally: Tally) -> str | None:
    """The unit that most of a column seems to be in, if it is not the one stated or assumed."""
    units = {_unit_at(column, value, tally.present + tally.unusable) for value in tally.middle}
    return units.pop() if len(units) == 1 else None


def _unit_at(column: Column, median: float, count: int) -> str | None:
    field, stated = column.field, column.unit
    if not stated and column.style in ("named", "mapped"):
        return likely_unit(field, median, count)
    stated = stated or Conversion(field.unit, 1.0)
    # People may be very ill: a header's word is taken for a few, and a mapping file's for all.
    is_believed = count < COHORT_SIZE or column.style == "mapped"
    is_possible = field.low <= median <= field.high  # type: ignore[operator]
    low, high = plausible_median(field)
    if low <= median <= high or (is_possible and is_believed):
        return None
    written = (median - stated.offset) / stated.factor
    unit = field.unit if low <= written <= high else likely_unit(field, written, count)
    return None if unit == stated.unit else unit


def wrong_unit(column: Column, unit: str) -> RefusedError:
    field = column.field
    assumed = column.unit.unit if column.unit else field.unit
    return refusal(
        "unit",
        f'The values in "{column.header}" look like {field.name} in {unit}, not {assumed}. If so, '
        f'name the column "{field.name} ({unit})". Or state the true unit in a mapping file.',
        field.name,
        column.visit,
    )


def mostly_unusable(column: Column, unusable: int, filled: int) -> RefusedError:
    field = column.field
    limits = f" ({field.low:g} to {field.high:g} {field.unit}".rstrip() if field.high else ""
    return refusal(
        "impossible_share",
        f'In "{column.header}", {unusable:,} of {filled:,} values are not possible for '
        f"{field.name}{limits}{')' if limits else ''}. Check the column's unit, its decimal mark "
        'and what it measures; a mapping file can give its unit or "ignore" it.',
        field.name,
        column.visit,
        unusable,
    )
