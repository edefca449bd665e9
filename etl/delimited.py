"""Comma, tab and semicolon separated text, strictly parsed: a ragged or cut-off row is refused."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory

from senesce.etl.batches import Batches, DuckDBError, Request, Result, query
from senesce.etl.dialect import (
    MAX_LINE_BYTES,
    UNQUOTED,
    Dialect,
    IsKnown,
    ends_mid_line,
    is_untidy,
    long_line,
    read_dialect,
    write_tidy,
)
from senesce.etl.numbers import BLANKS
from senesce.schemas.checks import Check, RefusedError, refusal
from senesce.warehouse.sql import literal, path_literal


class DelimitedText:
    def __init__(self, files: list[Path], is_known: IsKnown) -> None:
        self._dialects = {file: read_dialect(file, is_known) for file in files}
        first = self._dialects[files[0]]
        self.headers = first.headers
        self._sample = [row for row in first.sample if len(row) >= len(self.headers)]
        if any(each.headers != self.headers for each in self._dialects.values()):
            raise refusal(
                "header",
                "The files in this folder have different headers, so they are not parts of one "
                "table. Name the files themselves.",
            )
        detail = "the last line has no line ending: if the file was cut off, its last cell is wrong"
        is_cut = [ends_mid_line(*each) for each in self._dialects.items()]
        self.warnings = (
            [Check("last_line", outcome="warning", detail=detail)] if any(is_cut) else []
        )

    def sample(self, place: int) -> list[str]:
        return [row[place] for row in self._sample]

    def read(self, request: Request, consume: Callable[[Batches], Result]) -> Result:
        dialects = self._dialects
        with ExitStack() as cleanup:
            outcome = self._attempts(dialects, request, consume)
            if isinstance(outcome, DuckDBError) and any(starmap(is_untidy, dialects.items())):
                folder = Path(cleanup.enter_context(TemporaryDirectory(dir=request.folder)))
                copies = {
                    folder / str(number): each for number, each in enumerate(dialects.items())
                }
                tidy = {copy: write_tidy(*original, copy) for copy, original in copies.items()}
                outcome = self._attempts(tidy, request, consume)
        if isinstance(outcome, DuckDBError):
            raise _malformed(outcome.text)
        return outcome

    def _attempts(
        self, dialects: dict[Path, Dialect], request: Request, consume: Callable[[Batches], Result]
    ) -> "Result | DuckDBError":
        """The first rows suggest types and quoting. A later row may prove either wrong."""
        quotings = list(next(iter(dialects.values())).quotings)
        faults = []
        while quotings:
            try:
                return consume(self._batches(dialects, request, *quotings[0]))
            except DuckDBError as error:
                fault = DuckDBError(error.text)
            if request.numeric and "when converting column" in fault.text:
                request = request._replace(numeric=())
                continue
            faults.append(fault)
            is_about_quotes = re.search("unterminated quote|line size|state machine", fault.text)
            if quotings.pop(0) != UNQUOTED and not is_about_quotes:
                break
        return faults[0]

    def _batches(
        self, dialects: dict[Path, Dialect], request: Request, quote: str, escape: str
    ) -> Batches:
        numeric = set(request.numeric)
        types = ", ".join(
            f"c{place}: '{'DOUBLE' if place in numeric else 'VARCHAR'}'"
            for place in range(len(self.headers))
        )
        # Each spelling of a blank slows every cell, so name only those that the file uses.
        seen = {cell for place in numeric for cell in self.sample(place)}
        blanks = ", ".join(literal(cell) for cell in seen | {""} if cell.casefold() in BLANKS)
        for file, dialect in dialects.items():
            options = {
                "auto_detect": "false",
                "header": "false",
                "hive_partitioning": "false",
                "skip": dialect.skip,
                "columns": f"{{{types}}}",
                "delim": literal(dialect.separator),
                "quote": literal(quote),
                "escape": literal(escape),
                "nullstr": f"[{blanks}]",
                "decimal_separator": "','" if request.decimal_comma and numeric else "'.'",
                "compression": "'gzip'" if dialect.gzipped else "'none'",
                "max_line_size": MAX_LINE_BYTES,
                "buffer_size": 2 * MAX_LINE_BYTES,
            }
            settings = ", ".join(f"{name}={value}" for name, value in options.items())
            columns = ", ".join(f"c{place}" for place in request.places)
            source = f"read_csv({path_literal(file)}, {settings})"
            yield from query(f"SELECT {columns} FROM {source}", [file], request)


def _malformed(fault: str) -> RefusedError:
    number = re.search(r"CSV Error on Line: (\d+)", fault)
    line = f"Line {int(number[1]):,}" if number else "A line"
    again = "If the file was cut off, export or copy it again; otherwise mend that line."
    if "Maximum line size" in fault:
        return long_line()
    if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", fault):
        more = "more" if int(counts[2]) > int(counts[1]) else "fewer"
        return refusal(
            "complete", f"{line} has {more} cells than the header's {counts[1]}. {again}"
        )
    if "unterminated quote" in fault:
        return refusal("complete", f"{line} has a quote that is not closed. {again}")
    if "nicode" in fault:
        return refusal("format", f"{line} is not UTF-8 in a column that we use. Save as CSV UTF-8.")
    return refusal(
        "format",
        f"{line} is not valid CSV: look for stray quotes or mixed line endings, or save it again.",
    )
