"""A file or frame as headers and batches of raw cells. Columns go by place, never by name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from senesce.etl.batches import Batches, DuckDBError, Request, Result, query
from senesce.etl.delimited import DelimitedText
from senesce.etl.dialect import (
    MAX_TITLE_ROWS,
    SAMPLE_ROWS,
    IsKnown,
    find_header,
)
from senesce.etl.sources import files_of
from senesce.schemas.checks import Check, RefusedError, refusal
from senesce.warehouse.sql import path_literal, scan_parquet

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Table(Protocol):
    headers: list[str]
    warnings: list[Check]

    def sample(self, place: int) -> list[str]:
        """The first cells of a column, if it holds text."""

    def read(self, request: Request, consume: Callable[[Batches], Result]) -> Result:
        """Passes batches to `consume`, and again from the top if a first reading proves wrong."""


def open_table(path: Path, is_known: IsKnown) -> Table:
    """The kind of file is told by its content, since names mislead."""
    try:
        files = _parts(path) if path.is_dir() else [path]
        if files[0].exists() and not files[0].is_file():
            raise refusal("format", "It is a pipe or a device. Save the data to a file first.")
        with files[0].open("rb") as file:
            start = file.read(4)
        if start == b"PAR1":
            return _Parquet(files)
        if start in _WORKBOOKS and len(files) == 1:
            return _sheet(files[0], is_known)
        return DelimitedText(files, is_known)
    except OSError as error:
        raise refusal("readable", f"It cannot be read: {error.strerror}.") from None


class Frame:
    """A polars or pandas frame. Only the columns asked for are converted."""

    def __init__(self, frame: Any, headers: list[str] | None = None) -> None:
        if isinstance(frame, pl.LazyFrame):
            frame = frame.collect()
        if not isinstance(frame, pl.DataFrame) and any(frame.index.names):
            named = [name for name in frame.index.names if name and name not in frame.columns]
            frame = frame.reset_index(named)
        self._frame = frame
        self.warnings: list[Check] = []
        self.headers = headers or [str(name) for name in frame.columns]

    def sample(self, place: int) -> list[str]:
        cells = _series(self._frame.head(SAMPLE_ROWS), place)
        return cells.drop_nulls().to_list() if cells.dtype == pl.String else []

    def read(self, request: Request, consume: Callable[[Batches], Result]) -> Result:
        columns = {f"c{place}": _series(self._frame, place) for place in request.places}
        return consume(iter([pl.DataFrame(columns)]))


def _series(frame: Any, place: int) -> pl.Series:
    if isinstance(frame, pl.DataFrame):
        cells = frame.to_series(place)
    else:
        column = frame.iloc[:, place]
        if column.dtype == object:  # may mix numbers and text
            column = column.map(_packed, na_action="ignore").astype("string")
        cells = pl.Series(column)
    return cells


def _packed(cell: Any) -> str:
    return str(cell.tolist() if hasattr(cell, "tolist") else cell)


class _Parquet:
    def __init__(self, files: list[Path]) -> None:
        self.warnings: list[Check] = []
        self._files = files
        paths = ", ".join(map(path_literal, files))
        self._source = f"read_parquet([{paths}], hive_partitioning=false)"
        try:
            self.headers = scan_parquet(files[0]).collect_schema().names()
        except pl.exceptions.PolarsError:
            raise self._damaged() from None

    def sample(self, place: int) -> list[str]:
        return []

    def read(self, request: Request, consume: Callable[[Batches], Result]) -> Result:
        columns = ", ".join(f"#{place + 1} AS c{place}" for place in request.places)
        try:
            return consume(query(f"SELECT {columns} FROM {self._source}", self._files, request))
        except DuckDBError:
            pass
        raise self._damaged()

    @staticmethod
    def _damaged() -> RefusedError:
        return refusal(
            "complete",
            "The Parquet data is cut off or damaged, or its parts differ. Copy it again.",
        )


def _parts(folder: Path) -> list[Path]:
    parts = [file for file in files_of(folder) if file.stat().st_size]
    if not parts:
        raise refusal("format", "It is a folder with no part files from Spark. Name a file.")
    return parts


def _sheet(path: Path, is_known: IsKnown) -> Frame:
    """The sheet whose header has the most known names."""
    import fastexcel

    def cells(name: str, count: int | None, dtype: Any = "string") -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, n_rows=count, dtypes=dtype).to_polars()

    def merit(name: str) -> int:
        return max((sum(map(is_known, row)) for row in tops[name]), default=0)

    try:
        book = fastexcel.read_excel(path.read_bytes())
        tops = {
            name: cells(name, 2 * MAX_TITLE_ROWS).fill_null("").rows() for name in book.sheet_names
        }
        name = max(tops, key=merit)
        skip, headers = find_header(tops[name], is_known)
        # As text, a number keeps only nine decimals: too few for particle concentrations.
        texts, numbers = cells(name, None), cells(name, None, "float")
        exact = [
            numbers[each.name]
            .cast(pl.String)
            .zip_with(
                (each.cast(pl.Float64, strict=False) != numbers[each.name]).fill_null(False), each
            )
            for each in texts
        ]
        return Frame(pl.DataFrame(exact).slice(skip), headers)
    except fastexcel.FastExcelError:
        raise refusal(
            "format", "It is not a whole, unencrypted Excel workbook. If it is a zip, unpack it."
        ) from None
