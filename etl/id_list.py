"""Lists of people: withdrawals, and restrictions of a cohort. UK Biobank's have no header."""

import csv
import gzip
import io
import re
import zlib
from itertools import zip_longest
from pathlib import Path

import polars as pl

from senesce.etl.converter import naming
from senesce.etl.dialect import GZIP, MAX_TITLE_ROWS, not_text
from senesce.etl.ids import clean_ids
from senesce.etl.names import ID_NAMES, key
from senesce.schemas.checks import refusal

MAX_BYTES = 200_000_000

_UK_BIOBANK_ID = re.compile(r"\b\d{7}\b")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e\+?\d+)?", re.IGNORECASE)


def read_id_list(path: Path) -> list[str]:
    """Each id once, in the file's order. A first line that could be an id is taken for one."""
    path = Path(path)
    with naming(path.name):
        cells = _id_column(_rows(_text(path)))
        ids = clean_ids(pl.Series(cells, dtype=pl.String)).drop_nulls().unique(maintain_order=True)
        if ids.str.contains(r"^\d[.,]\d+[eE]\+\d+$").any():
            raise refusal(
                "ids", "A spreadsheet has rounded some ids (as 9.00E+06). Use the original list."
            )
        if ids.is_empty():
            raise refusal("rows", "It holds no id.")
        if ids.str.contains(r"^\d+$").any() and ids.str.contains(r"\s\d{7}\b|\b\d{7}\s").any():
            raise refusal("ids", "A line holds more than an id. Leave one id alone on each line.")
    return ids.to_list()


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if content.startswith(GZIP):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "the gzip file is cut off or damaged"
        raise refusal("readable", f"It cannot be read: {reason}.") from None
    if len(content) > MAX_BYTES:
        raise refusal("limits", f"It is over {MAX_BYTES:,} bytes. Give the id column alone.")
    if b"\0" in content:
        raise not_text("Save it as CSV UTF-8, with one id a line.")
    # Lists that were joined end to end keep a byte order mark each.
    return content.decode(errors="replace").replace("\ufeff", "")


def _rows(text: str) -> list[list[str]]:
    last_line = text.rstrip("\r\n").rpartition("\n")[2]
    unquoted = re.sub(r'"[^"]*"', "", last_line)
    separator = next((each for each in "\t;|" if each in unquoted), ",")
    if re.fullmatch(r"\s*\d{4,}( +\d{4,})+\s*", last_line):  # PLINK's two columns
        separator = " "
    try:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
        )
        rows = [[cell.strip() for cell in row] for row in reader]
    except csv.Error:
        raise refusal(
            "format", "It has a stray quote or a very long line. Put one id a line."
        ) from None
    return [row for row in rows if any(row) and not re.match(r"#( |$)|sep=", row[0])]


def _id_column(rows: list[list[str]]) -> list[str]:
    # Titles and headers hold no number, where the ids are numbers.
    top = next((at for at, row in enumerate(rows) if any(map(_NUMBER.fullmatch, row))), len(rows))
    for at, row in enumerate(rows[: min(top, MAX_TITLE_ROWS)]):
        names = [key(cell) for cell in row]
        if known := [name for name in ID_NAMES if name in names]:
            place = names.index(known[0])
            cells = [each[place] for each in rows[at + 1 :] if len(each) > place]
            return [cell for cell in cells if cell != row[place]]
    # Among UK Biobank's ids, a word is a header. Among any others it may be somebody.
    are_numbers = top < len(rows) and all(
        _UK_BIOBANK_ID.search(" ".join(row)) for row in rows[top:]
    )
    could_be_id = r"\S*\d\S*" if are_numbers else r"\S+"
    if top < len(rows):
        above = [(row, " ".join(row).strip()) for row in rows[:top]]
        kept = [
            row
            for row, text in above
            if re.fullmatch(could_be_id, text) or _UK_BIOBANK_ID.search(text)
        ]
        rows = kept + rows[top:]
    if len(rows) == 1:
        return rows[0]
    columns = list(dict.fromkeys(each for each in zip_longest(*rows, fillvalue="") if any(each)))
    if len(columns) == 2 and _is_counter(columns[0]):
        return [cell for number, cell in zip(*columns, strict=True) if number]
    if len(columns) > 1:
        raise refusal(
            "header", "It has several columns, and none is named eid. Name it, or keep it alone."
        )
    return list(columns[0]) if columns else []


def _is_counter(cells: tuple[str, ...]) -> bool:
    """The row numbers that R and pandas write."""
    numbers = [cell for cell in cells if cell]
    return any(all(cell == str(at) for at, cell in enumerate(numbers, start)) for start in (0, 1))
