"""The one place where a table's columns become canonical fields, for loading and for scoring."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from senesce.etl.batches import Request
from senesce.etl.dates import proved_orders
from senesce.etl.header import Column, has_register_columns
from senesce.etl.numbers import BLANKS, decimal_mark
from senesce.etl.options import ReadOptions
from senesce.etl.tables import Table
from senesce.etl.values import Cells, read_cells
from senesce.schemas.checks import Check, RefusedError, refusal

Target = tuple[str, int]  # a field's name and a visit

_CODED = ("count", "choice", "choices")
_CODE_SPAN = 1 << 20  # more than twice the largest code


@contextmanager
def naming(source: str, checks: Sequence[Check] = ()) -> Iterator[None]:
    """Puts the file's name, and the checks made so far, into a refusal."""
    try:
        yield
    except RefusedError as error:
        message, failed = f"{source} was refused. {error}", error.checks
    else:
        return
    # Raised out here so that it carries no earlier exception, which might quote a row.
    raise RefusedError(message, [*checks, *failed]) from None


class Converter:
    """Turns batches of a table's raw cells into values by field and visit."""

    def __init__(self, table: Table, columns: Sequence[Column], options: ReadOptions) -> None:
        self.columns = columns
        self.targets: dict[Target, list[Column]] = defaultdict(list)
        for column in columns:
            self.targets[column.name, column.visit or 0].append(column)
        self._samples = {
            column.place: {cell[:100] for cell in table.sample(column.place)} for column in columns
        }
        self._mark = decimal_mark(self._sampled("number"))
        # A spreadsheet leaves a column of text, such as one that holds <0.3, as it was typed.
        self._marks = {
            place: decimal_mark(cells) or self._mark for place, cells in self._samples.items()
        }
        self._order = options.date_order
        if not self._order and has_register_columns(table.headers):
            self._order = "mdy" if proved_orders(self._sampled("date")) == {"mdy"} else "dmy"

    def request(self, folder: Path | None = None) -> Request:
        """Asks for numbers wherever the first rows hold nothing else, which is much faster."""
        number = re.compile(rf"(?m)^-?\d*[{self._mark or '.'}]?\d+(?:[eE][-+]?\d+)?$")

        def is_numeric(cells: set[str]) -> bool:
            return set(number.sub("", "\n".join(cells)).casefold().split("\n")) <= BLANKS

        # A column that starts with blanks may go on to labels or packed answers, if others have.
        has_only_codes = is_numeric(self._sampled(*_CODED, "sex"))
        numeric = [
            column.place
            for column in self.columns
            if (column.field.kind == "number" and is_numeric(self._samples[column.place]))
            or (column.field.kind in _CODED and has_only_codes and not _may_be_packed(column))
        ]
        places = [column.place for column in self.columns]
        return Request(places, numeric, self._mark == ",", folder)

    def convert(self, batch: pl.DataFrame) -> dict[Target, Cells]:
        raw = dict(zip((column.place for column in self.columns), batch.get_columns(), strict=True))
        self._settle_date_order(raw)

        def read(column: Column) -> Cells:
            return read_cells(raw[column.place], column, self._marks[column.place], self._order)

        return {
            target: _combined(target, [(column, read(column)) for column in group])
            for target, group in self.targets.items()
        }

    def _sampled(self, *kinds: str) -> set[str]:
        samples = (self._samples[each.place] for each in self.columns if each.field.kind in kinds)
        return set().union(*samples)

    def _settle_date_order(self, raw: dict[int, pl.Series]) -> None:
        if self._order:
            return
        orders = set()
        for column in self.columns:
            cells = raw[column.place]
            if column.field.kind == "date" and cells.dtype == pl.String:
                orders |= proved_orders(cells.filter(~cells.str.contains(r"^\d{4}|^$")).unique())
        if len(orders) > 1:
            raise refusal(
                "dates",
                "Some dates have the day first and others the month, as happens when a "
                "spreadsheet has changed some of them. Export it again with dates as 2009-04-03.",
            )
        self._order = next(iter(orders), None)


def ambiguous_dates(column: Column, row: int) -> RefusedError:
    return refusal(
        "dates",
        f'The dates in "{column.header}" could have the day or the month first (data row {row:,}). '
        "Set the date order (--date-order) to dmy or mdy, or write dates as 2009-04-03.",
        column.name,
    )


def _may_be_packed(column: Column) -> bool:
    return column.field.kind == "choices" and column.slot is None


def _combined(target: Target, read: list[tuple[Column, Cells]]) -> Cells:
    """One field from its array slots, its death certificates, or the copies that a merge left."""
    name, visit = target
    kind = read[0][0].field.kind
    if len(read) == 1 and kind != "choices":
        return read[0][1]
    copies: dict[tuple[bool, int], list[pl.Series]] = defaultdict(list)
    occurrences: Counter[int | None] = Counter()
    older, remarks = [], defaultdict(list)
    for column, cells in read:
        for remark, rows in cells.remarks.items():
            remarks[remark].append(rows)
        if column.style == "superseded":
            older.append(cells.values)
            continue
        slot = column.slot if kind == "choices" or name == "died_on" else None
        copies[slot is None, occurrences[slot]].append(cells.values)
        occurrences[slot] += 1

    versions = []
    for slots in copies.values():
        frame = pl.DataFrame({str(place): values for place, values in enumerate(slots)})
        if len(slots) > 1 and name == "died_on":
            disagree = frame.min_horizontal() != frame.max_horizontal()
            remarks["certificates_differ"].append(disagree.arg_true())
        versions.append(_answers(frame) if kind == "choices" else _earliest(frame))
    values, *others = versions + older
    for place, other in enumerate(others, 1):
        if place < len(versions) and (count := int(_differ(values, other).sum())):
            headers = " and ".join(dict.fromkeys(f'"{column.header}"' for column, _ in read[:4]))
            raise refusal(
                "repeated_field",
                f"It holds {name} more than once ({headers}), with different values in at least "
                f"{count:,} rows. Remove one of the columns.",
                name,
                visit,
                count,
            )
        values = values.zip_with(values.is_not_null(), other)
    merged = {remark: pl.concat(rows).unique().sort() for remark, rows in remarks.items()}
    measured = read[0][1].measured
    if measured is not None:
        measured = values.zip_with(values.is_not_null(), measured)
    return Cells(values, {remark: rows for remark, rows in merged.items() if len(rows)}, measured)


def _earliest(frame: pl.DataFrame) -> pl.Series:
    return frame.to_series() if frame.width == 1 else frame.min_horizontal()


def _differ(one: pl.Series, other: pl.Series) -> pl.Series:
    """Copies in two units agree only to their rounding."""
    if one.dtype == pl.Float64:
        return (one - other).abs() > 1e-9 * one.abs()
    return (one != other) & one.is_not_null() & other.is_not_null()


def _answers(slots: pl.DataFrame) -> pl.Series:
    """Each row's distinct codes in ascending order, or null where it has none."""
    codes = pl.concat(
        slot.to_frame("code").with_row_index("row").drop_nulls().explode("code")
        if slot.dtype == pl.List
        else slot.to_frame("code").with_row_index("row").drop_nulls()
        for slot in slots
    )
    # One integer sort is several times faster than sorting each row's list.
    packed = pl.col("row").cast(pl.Int64) * _CODE_SPAN + pl.col("code") + _CODE_SPAN // 2
    row, code = pl.first() // _CODE_SPAN, pl.first() % _CODE_SPAN - _CODE_SPAN // 2
    lists = (
        codes.select(packed.sort().unique(maintain_order=True))
        .select(row=row, code=code.cast(pl.Int32))
        .group_by(pl.col("row").set_sorted(), maintain_order=True)
        .agg("code")
    )
    place = pl.repeat(None, len(slots), dtype=pl.UInt32, eager=True)
    return lists["code"].gather(place.scatter(lists["row"], pl.int_range(len(lists), eager=True)))
