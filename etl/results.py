"""Anyone's blood results, from a file or a frame, ready to score. Nothing is written to disk."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from senesce.etl.age import AGE_FIELDS
from senesce.etl.batches import Batches
from senesce.etl.converter import Converter, Target, ambiguous_dates, naming
from senesce.etl.dialect import no_known_field
from senesce.etl.header import Column, is_known, read_header, unused
from senesce.etl.ids import is_person
from senesce.etl.names import REPORTABILITY
from senesce.etl.options import ReadOptions, read_mapping
from senesce.etl.tables import Frame, Table, open_table
from senesce.etl.tally import Tally, mostly_unusable, other_unit, wrong_unit
from senesce.etl.values import Cells, is_filled
from senesce.etl.visit_rows import visit_rows
from senesce.schemas.checks import refusal
from senesce.schemas.errors import InputError
from senesce.schemas.units import COHORT_SIZE, doubtful_ranges


@dataclass(frozen=True)
class Results:
    """`frame` has `id, visit, age, sex`, the markers found, their reportability, and `flags`.

    A flag is `kind:field`. After `impossible` and `unreadable` the value is null;
    after `below_limit`, `above_limit` and `doubtful_unit` it is kept. `id_column` is None where the
    ids are row numbers.
    """

    frame: pl.DataFrame
    id_column: str | None
    unused: list[str]


def read_results(source: Any, options: ReadOptions | None, markers: Sequence[str]) -> Results:
    """Reads a path, or a polars or pandas frame, keeping the order of its rows."""
    options = options or ReadOptions()
    mapping = read_mapping(options.mapping)
    is_path = isinstance(source, str | PathLike)
    is_pandas = hasattr(source, "iloc") and source.ndim == 2
    if not (is_path or is_pandas or isinstance(source, pl.DataFrame | pl.LazyFrame)):
        raise InputError(f"Give a path, or a polars or pandas frame, not {type(source).__name__}.")
    with naming(Path(source).name if is_path else "The frame"):
        table: Table = (
            open_table(Path(source), partial(is_known, mapping=mapping))
            if is_path
            else Frame(source)
        )
        wanted = {"eid", "visit", "sex", *AGE_FIELDS, *markers}
        columns = read_header(table.headers, mapping, wanted | {m + REPORTABILITY for m in markers})
        if all(column.name in ("eid", "visit") for column in columns):
            if sum(is_known(each, mapping) for each in table.headers) <= len(columns):
                raise no_known_field(table.headers)
            raise refusal("header", f"It has no age and none of these: {', '.join(markers)}.")
        converter = Converter(table, columns, options)

        def consume(batches: Batches) -> pl.DataFrame:
            reading = _Reading(converter, markers)
            frames = [
                reading.add(_with_people_only(batch, columns) if is_path else batch)
                for batch in batches
            ]
            if is_path and not reading.rows:
                raise refusal("rows", "It has a header but no rows of data.")
            reading.require_sound_columns(options.max_impossible_share)
            return pl.concat(frames, how="diagonal")

        frame = table.read(converter.request(), consume)
    names = [*markers, *(name + REPORTABILITY for name in markers)]
    found = [name for name in dict.fromkeys(names) if name in frame.columns]
    return Results(
        frame.select("id", "visit", "age", "sex", *found, "flags"),
        next((column.header for column in columns if column.name == "eid"), None),
        unused(table.headers, columns),
    )


def _with_people_only(raw: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
    """Drops rows that are nobody. A blank row stays only where its number is its id."""
    for column in columns:
        if column.name == "eid":
            ids = raw[f"c{column.place}"]
            if ids.dtype != pl.String:
                return raw
            keep = is_person(ids, column.header)
            blank = (ids.fill_null("") == "").arg_true()
            keep = keep.scatter(blank, is_filled(raw[blank])) if len(blank) else keep
            return raw if keep.all() else raw.filter(keep)
    return raw


class _Reading:
    """The state of one pass. A bad cell is flagged; what is wrong with a column is refused."""

    def __init__(self, converter: Converter, markers: Sequence[str]) -> None:
        self._converter, self._markers = converter, markers
        self._tallies: dict[Target, Tally] = defaultdict(Tally)
        self._has_sex_2 = self._has_women = False
        self.rows = 0

    def add(self, raw: pl.DataFrame) -> pl.DataFrame:
        cells, rows = self._converter.convert(raw), range(self.rows, self.rows + len(raw))
        self.rows = rows.stop
        for target, each in cells.items():
            column = self._converter.targets[target][0]
            if "ambiguous" in each.remarks:
                raise ambiguous_dates(column, rows[each.remarks["ambiguous"][0]] + 1)
            if column.name == "sex":
                self._note_sexes(each, raw[f"c{column.place}"])
            if each.measured is not None:
                self._tallies[target].add(each)
                cells[target] = _with_doubts(each, column)
        return visit_rows(cells, self._converter, self._markers, rows)

    def _note_sexes(self, cells: Cells, raw: pl.Series) -> None:
        self._has_women |= "female" in cells.values
        if "unknown" in cells.remarks:
            unknown = raw.gather(cells.remarks["unknown"]).cast(pl.Float64, strict=False)
            self._has_sex_2 |= (unknown == 2).any()

    def require_sound_columns(self, max_impossible_share: float) -> None:
        if self._has_sex_2 and not self._has_women:
            header = self._converter.targets["sex", 0][0].header
            raise refusal(
                "known_values",
                f'"{header}" seems to be coded 1 and 2, and either could be female. Write F and M, '
                "or 0 (female) and 1 (male), or give its values in a mapping file.",
                "sex",
            )
        for target, tally in self._tallies.items():
            column = self._converter.targets[target][0]
            if unit := other_unit(column, tally):
                raise wrong_unit(column, unit)
            impossible = tally.remarks["impossible"]
            count = tally.present + impossible
            if count >= COHORT_SIZE and impossible > max_impossible_share * count:
                raise mostly_unusable(column, impossible, count)


def _with_doubts(cells: Cells, column: Column) -> Cells:
    """Marks the values that suggest another unit."""
    values, remarks = cells.values, dict(cells.remarks)
    lowest, highest = values.min(), values.max()
    suspects = [
        values.is_between(low, high).arg_true()
        for low, high in doubtful_ranges(column.field)
        if lowest is not None and lowest <= high and highest >= low  # type: ignore[operator]
    ]
    if any(map(len, suspects)):
        remarks["doubtful_unit"] = pl.concat(suspects).unique()
    return Cells(values, remarks)
