"""DuckDB connections, and text and paths made safe to stand in a query."""

from __future__ import annotations

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

if TYPE_CHECKING:
    import polars as pl


def connect(spill: Path | None = None) -> duckdb.DuckDBPyConnection:
    """An in-memory database that fetches no extension and spills only where it is told to."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "temp_directory": str(spill or ""),
            # R and DuckDB 1.x refuse later formats.
            "storage_compatibility_version": "v1.0.0",
        }
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def path_literal(path: Path) -> str:
    """This very file, whatever `[` or `*` its folders hold."""
    return literal(glob.escape(str(path.absolute())))


def read_parquet(paths: Iterable[Path]) -> str:
    """A table expression that takes no folder named `a=b` for a column."""
    listed = ", ".join(map(path_literal, paths))
    return f"read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"


def scan_parquet(path: Path) -> pl.LazyFrame:
    """The same for polars."""
    import polars as pl

    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
