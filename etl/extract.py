"""One extract, in whatever layout, to canonical and validated Parquet parts."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from senesce.etl.batches import Batches
from senesce.etl.converter import Converter, Target, ambiguous_dates, naming
from senesce.etl.dialect import no_known_field
from senesce.etl.findings import FieldProfile, Findings, unknown_value
from senesce.etl.header import Column, is_death_table, is_known, read_header, table_of, unused
from senesce.etl.ids import clean_ids, is_person
from senesce.etl.names import REPORTABILITY, key
from senesce.etl.options import ReadOptions, read_mapping
from senesce.etl.parts import Part, PartWriter
from senesce.etl.tables import open_table
from senesce.etl.values import Cells, as_text, is_filled, simplified
from senesce.schemas.checks import Check, refusal
from senesce.schemas.codings import LIMIT_CODES
from senesce.schemas.fields import FIELDS
from senesce.schemas.wording import first_few

_PLACE = {name: place for place, name in enumerate(FIELDS)}
_COLUMNS_NAMED = 12
_DROPPED = {
    "negative_ids": "rows with a negative id, which stands for a withdrawn person; dropped",
    "repeated_rows": "rows that repeat another exactly; dropped",
}


@dataclass(frozen=True)
class Extract:
    """`rows` counts the people in the file."""

    parts: list[Part]
    rows: int
    checks: list[Check]
    profile: list[FieldProfile]
    simulated: bool


def read_extract(path: Path, folder: Path, options: ReadOptions | None = None) -> Extract:
    """Reads a file or a Spark folder. Nothing is written outside `folder`."""
    path, options = Path(path), options or ReadOptions()
    mapping = read_mapping(options.mapping)
    checks: list[Check] = []
    with naming(path.name, checks):
        table = open_table(path, partial(is_known, mapping=mapping))
        columns = read_header(table.headers, mapping)
        names = {column.name for column in columns}
        if names <= {"eid", "visit", "simulated"}:
            raise no_known_field(table.headers)
        if "eid" not in names:
            raise refusal(
                "header",
                'It has no id column. Name that column eid, or map it to "eid" in a mapping file.',
            )
        checks.append(_header_check(len(columns), unused(table.headers, columns)))
        converter = Converter(
            table, [each for each in columns if each.name != "simulated"], options
        )
        folder.mkdir(parents=True, exist_ok=True)

        def consume(batches: Batches) -> Extract:
            reading = _Pass(converter, folder, is_death_table(table.headers, columns))
            try:
                for batch in batches:
                    reading.add(batch)
                parts, people = reading.finish(checks, options.max_impossible_share)
            except BaseException:
                reading.discard()
                raise
            profile = list(reading.findings.profile())
            return Extract(parts, people, checks + table.warnings, profile, "simulated" in names)

        return table.read(converter.request(folder), consume)


def _header_check(read: int, left_out: list[str]) -> Check:
    names = first_few(left_out, _COLUMNS_NAMED)
    detail = f"columns read; {len(left_out):,} not read: {names}" if left_out else "columns read"
    return Check("header", count=read, detail=detail)


class _Pass:
    """The state of one pass over a file."""

    def __init__(self, converter: Converter, folder: Path, is_register: bool) -> None:
        self._converter, self._folder, self._is_register = converter, folder, is_register
        self._writers: dict[tuple[str, int | None], PartWriter] = {}
        self.findings = Findings()
        self._keys: list[pl.DataFrame] = []
        self._dropped: Counter[str] = Counter()
        self._rows_read = 0

    def add(self, batch: pl.DataFrame) -> None:
        rows = pl.int_range(self._rows_read + 1, self._rows_read + len(batch) + 1, eager=True)
        self._rows_read += len(batch)
        batch, rows = self._with_people_only(batch, rows)
        if batch.is_empty():
            return
        cells = self._converter.convert(batch)
        self._refuse_unknown(cells, rows)
        ids = cells.pop(("eid", 0)).values.alias("eid")
        if ("visit", 0) not in cells:
            self._keys.append(ids.to_frame())
            self._write(ids, cells, None)
            return
        visits = cells.pop(("visit", 0)).values.alias("visit")
        if visits.has_nulls():
            raise refusal(
                "visits",
                f"Data row {rows.filter(visits.is_null())[0]:,} has no visit number. Number visits "
                'from 0 (baseline), or map the visit column to "ignore".',
            )
        self._keys.append(pl.DataFrame([ids, visits]))
        for visit in visits.unique().sort():
            chosen = visits == visit
            subset = {target: each.subset(chosen) for target, each in cells.items()}
            self._write(ids.filter(chosen), subset, visit)

    def _with_people_only(
        self, batch: pl.DataFrame, rows: pl.Series
    ) -> tuple[pl.DataFrame, pl.Series]:
        """Cleans the ids, and drops blank rows, negative ids and whatever else is nobody."""
        columns = self._converter.targets["eid", 0]
        names = [f"c{column.place}" for column in columns]
        batch = batch.with_columns(clean_ids(as_text(simplified(batch[name]))) for name in names)
        ids = batch.select(pl.coalesce(names)).to_series()
        if ids.has_nulls():
            filled = is_filled(batch.filter(ids.is_null()))
            if count := int(filled.sum()):
                raise refusal(
                    "ids",
                    f"Data row {rows.filter(ids.is_null()).filter(filled)[0]:,} has values but no "
                    "id. Give every row an id, or remove those that are not people.",
                    count=count,
                )
        negative = ids.str.contains(r"^-[0-9]+$")
        self._dropped["negative_ids"] += int(negative.sum())
        keep = (~negative & is_person(ids, columns[0].header)).fill_null(False)
        return (batch, rows) if keep.all() else (batch.filter(keep), rows.filter(keep))

    def _refuse_unknown(self, cells: dict[Target, Cells], rows: pl.Series) -> None:
        """A date or an answer that we cannot read must not pass for a blank."""
        for target, each in cells.items():
            column = self._converter.targets[target][0]
            if "ambiguous" in each.remarks:
                raise ambiguous_dates(column, rows[each.remarks["ambiguous"][0]])
            if "unknown" in each.remarks:
                raise unknown_value(column, rows[each.remarks["unknown"][0]])

    def _write(self, ids: pl.Series, cells: dict[Target, Cells], row_visit: int | None) -> None:
        parts: dict[tuple[str, int | None], dict[Column, Cells]] = defaultdict(dict)
        for target in sorted(cells, key=_dictionary_order):
            column = self._converter.targets[target][0]
            if place := self._place(column, row_visit):
                parts[place][column] = cells[target]
        for (table, visit), columns in parts.items():
            self.findings.add(columns, visit or 0)
            frame = pl.DataFrame(
                {"eid": ids} | {each.name: columns[each].values for each in columns}
            )
            if (table, visit) not in self._writers:
                self._writers[table, visit] = PartWriter(self._folder, table, visit, frame)
            writer = self._writers[table, visit]
            writer.write(frame)
            for column, each in columns.items():
                for remark, code in LIMIT_CODES.items():
                    if remark in each.remarks and column.field.reportability_id:
                        writer.mark(column.name + REPORTABILITY, ids[each.remarks[remark]], code)

    def _place(self, column: Column, row_visit: int | None) -> tuple[str, int | None] | None:
        """The table and visit for a column's cells. A file with a visit column has `row_visit`."""
        table = table_of(column.name)
        if column.name == "died_on" and self._is_register:
            return "deaths", None
        if table == "people":
            return None if row_visit else (table, None)
        if row_visit is None:
            return table, column.visit or 0
        return (table, row_visit) if column.visit in (None, row_visit) else None

    def finish(self, checks: list[Check], max_impossible_share: float) -> tuple[list[Part], int]:
        if not self._keys:
            raise refusal("rows", "It has a header but no rows of data.")
        keys = pl.concat(self._keys)
        people = keys["eid"].n_unique()
        checks.append(Check("complete", count=len(keys), detail="rows read"))
        self.findings.require_possible(max_impossible_share)
        checks += self.findings.warnings()
        self.findings.require_sound_export(people)
        self._require_baseline(keys)
        repeats = len(keys) - (people if keys.width == 1 else keys.n_unique())
        self._dropped["repeated_rows"] = 0 if self._is_register else repeats
        parts = []
        for place in sorted(self._writers, key=lambda place: (place[1] is not None, place)):
            part, found = self._writers[place].finish(has_repeats=repeats > 0)
            parts.append(part)
            checks += found
        checks.append(Check("unique_ids", count=people, detail="people"))
        checks.append(Check("types_and_ranges", count=len(parts), detail="tables validated"))
        checks += [
            Check(name, outcome="warning", count=count, detail=_DROPPED[name])
            for name, count in self._dropped.items()
            if count
        ]
        return parts, people

    def discard(self) -> None:
        for writer in self._writers.values():
            writer.discard()

    def _require_baseline(self, keys: pl.DataFrame) -> None:
        """Other cohorts often number visits from 1, which would leave nobody to train on."""
        for column in self._converter.targets.get(("visit", 0), ()):
            is_ours = key(column.header) == "visit" and column.style != "mapped"
            if is_ours and keys["visit"].min() != 0:
                raise refusal(
                    "visits",
                    "None of its visits is 0, the baseline. Number visits from 0; or, if these are "
                    'all later visits, write visit = "visit" under [columns] in a mapping file.',
                )


def _dictionary_order(target: Target) -> tuple[int, bool, int]:
    name, visit = target
    return visit, name.endswith(REPORTABILITY), _PLACE[name.removesuffix(REPORTABILITY)]
