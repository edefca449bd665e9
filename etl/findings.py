"""What one pass over an extract found: its profile, its warnings, and reasons to refuse it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from senesce.etl.converter import Target
from senesce.etl.header import Column, table_of
from senesce.etl.names import REPORTABILITY
from senesce.etl.tally import Tally, mostly_unusable, other_unit, wrong_unit
from senesce.etl.values import Cells
from senesce.schemas.checks import Check, RefusedError, refusal
from senesce.schemas.codings import BEYOND_ASSAY, LIMIT_CODES

# Among fewer people, all may have died, or left a question blank, by chance.
SMALLEST_COHORT = 10
_REMARKS = {
    "impossible": "values that no living person has; now missing",
    "unreadable": "cells that are not numbers; now missing",
    "below_limit": "results given as below a limit; now the limit over the square root of 2",
    "above_limit": "results given as above a limit; now the limit",
    "unclassified": "people with a code that we do not know; now 99999, unclassifiable",
    "certificates_differ": "people with two dates of death; the earlier is kept",
}


@dataclass(frozen=True)
class FieldProfile:
    """A numeric field at one visit (None for the people table), in the field's own unit.

    `median` takes in the impossible values, and is None where fewer than five are present.
    """

    field: str
    visit: int | None
    rows: int
    present: int
    median: float | None
    impossible: int
    beyond_assay: int


class Findings:
    def __init__(self) -> None:
        self._tallies: dict[Target, Tally] = defaultdict(Tally)
        self._columns: dict[Target, Column] = {}

    def add(self, columns: dict[Column, Cells], visit: int) -> None:
        """One batch of one part."""
        values = {column.name: cells.values for column, cells in columns.items()}
        for column, cells in columns.items():
            self._columns[column.name, visit] = column
            tally = self._tallies[column.name, visit].add(cells)
            if (codes := values.get(column.name + REPORTABILITY)) is not None:
                beyond = codes.is_in(BEYOND_ASSAY) & cells.values.is_null()
                tally.remarks["beyond_assay"] += int(beyond.sum())

    def profile(self) -> Iterator[FieldProfile]:
        for (name, visit), tally in self._tallies.items():
            if self._columns[name, visit].field.kind == "number":
                beyond = sum(tally.remarks[each] for each in ("beyond_assay", *LIMIT_CODES))
                yield FieldProfile(
                    name,
                    _part_visit(name, visit),
                    tally.rows,
                    tally.present,
                    tally.median,
                    tally.remarks["impossible"],
                    beyond,
                )

    def warnings(self) -> Iterator[Check]:
        for (name, visit), tally in self._tallies.items():
            for remark, detail in _REMARKS.items():
                if count := tally.remarks[remark]:
                    yield Check(
                        remark, name, _part_visit(name, visit), "warning", count, None, detail
                    )

    def require_possible(self, max_impossible_share: float) -> None:
        for target, tally in self._tallies.items():
            column, filled = self._columns[target], tally.present + tally.unusable
            if tally.unusable > max_impossible_share * filled:
                if unit := other_unit(column, tally):
                    raise wrong_unit(column, unit)
                raise mostly_unusable(column, tally.unusable, filled)

    def require_sound_export(self, people: int) -> None:
        """The platform's two traps."""
        if people < SMALLEST_COHORT:
            return
        deaths, sex = self._tallies.get(("died_on", 0)), self._tallies.get(("sex", 0))
        has_markers = any(column.field.is_marker for column in self._columns.values())
        if deaths and has_markers and deaths.present == deaths.rows:
            raise no_survivors("Everyone in it")
        if sex and not sex.present:
            raise refusal(
                "coded_values",
                "Its sex column is empty, as when Table Exporter's coding option is EXCLUDE. "
                "Export again with RAW or REPLACE, or remove the column.",
                "sex",
            )


def no_survivors(who: str) -> RefusedError:
    return refusal(
        "survivors",
        f"{who} has died. dx extract_dataset makes an inner join, so asking for a field of the "
        "death table drops the living. Export the death table on its own.",
        "died_on",
    )


def unknown_value(column: Column, row: int) -> RefusedError:
    field = column.field
    if field.kind == "date":
        expected = (
            "a date that we can read. Write dates as 2009-04-03 and not as day numbers, which "
            "Excel, R and Stata count from different days"
        )
    else:
        answers = field.coding.answers if field.coding else {0: "No", 1: "Yes"}
        listed = ", ".join(f"{code} or {label}" for code, label in list(answers.items())[:6])
        expected = (
            f"an answer for {field.name} ({listed}{', ...' if len(answers) > 6 else ''}). In a "
            'mapping file, translate its values or map the column to "ignore"'
        )
    message = f'In data row {row:,}, "{column.header}" does not hold {expected}.'
    return refusal("known_values", message, field.name, column.visit)


def _part_visit(name: str, visit: int) -> int | None:
    return None if table_of(name) == "people" else visit
