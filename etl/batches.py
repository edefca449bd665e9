"""Raw cells from DuckDB, with no guessed types, no extensions and no row quoted in an error."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import polars as pl

from senesce.warehouse.sql import connect

Result = TypeVar("Result")
Batches = Iterator[pl.DataFrame]

_BATCH_CELLS = 16_000_000
# Smaller files are read at once, which spares a single person's score the import of pyarrow.
_SMALL_BYTES = 500_000


class Request(NamedTuple):
    """The columns to read. Those in `numeric` may come back as numbers, if every cell is one."""

    places: Sequence[int]
    numeric: Collection[int] = ()
    decimal_comma: bool = False
    folder: Path | None = None  # for temporary files


class DuckDBError(Exception):
    """DuckDB's message quotes the row, so it is kept out of anything that is printed."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


def query(sql: str, files: Iterable[Path], request: Request) -> Batches:
    """`files` are those that `sql` reads."""
    try:
        with connect(request.folder and request.folder / "spill") as connection:
            connection.execute(f"SET threads = {pl.thread_pool_size()}")
            if sum(file.stat().st_size for file in files) < _SMALL_BYTES:
                yield pl.DataFrame(connection.sql(sql))
                return
            rows = min(_BATCH_CELLS // len(request.places), 500_000)
            batches = gathered(connection.sql(sql).to_arrow_reader(rows), rows)
            # The next batch is parsed while this one is converted.
            with ThreadPoolExecutor(1) as pool:
                coming = pool.submit(next, batches, None)
                while (batch := coming.result()) is not None:
                    coming = pool.submit(next, batches, None)
                    yield batch
    except (duckdb.Error, OSError, UnicodeDecodeError, pl.exceptions.ComputeError) as error:
        raise DuckDBError(str(error)) from None


def gathered(pieces: Iterable[Any], rows: int) -> Batches:
    """DuckDB may hand over far fewer rows than asked, and each batch costs a call a column."""
    import pyarrow as pa

    waiting, count = [], 0
    for piece in pieces:
        waiting.append(piece)
        if (count := count + piece.num_rows) >= rows:
            yield pl.DataFrame(pa.Table.from_batches(waiting).combine_chunks())
            waiting, count = [], 0
    if count:
        yield pl.DataFrame(pa.Table.from_batches(waiting).combine_chunks())
