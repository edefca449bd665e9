"""The parts of the page, and how numbers are written in them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from markupsafe import Markup, escape

from senesce.reports.page.published import THEIRS, Published
from senesce.schemas.privacy import SMALLEST_GROUP

Row = Mapping[str, Any]
Cell = str | Callable[[Row], str]
"""A column of text, or how to write a cell from its row."""

Cells = dict[str, Cell]
"""By header."""

NOT_ESTIMATED = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
_NUMERIC = re.compile(r"reference|([^A-Za-z]| to )*")
_LONGEST_BESIDE, _LONGEST_PRINTED, _LONGEST_CELL = 14, 120, 200


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""

    @property
    def numeric(self) -> list[bool]:
        return [all(map(_NUMERIC.fullmatch, cells)) for cells in zip(*self.rows, strict=True)]

    @property
    def is_printed(self) -> bool:
        return len(self.rows) <= _LONGEST_PRINTED

    def is_folded(self, has_figure: bool) -> bool:
        """A figure or an earlier table comes first, unless this one is brief."""
        is_wordy = any(len(cell) > _LONGEST_CELL for row in self.rows for cell in row)
        is_long = is_wordy or len(self.rows) > _LONGEST_BESIDE
        return not self.is_printed or (is_long and (has_figure or bool(self.title)))


@dataclass(frozen=True)
class Exhibit:
    """A figure with its tables, or tables alone."""

    title: str
    caption: str
    tables: Sequence[Table]
    svg: str = ""
    source: str = ""
    """Its counterpart in a paper."""


@dataclass(frozen=True)
class Tile:
    value: str
    label: str
    detail: str


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    paragraphs: Sequence[str]
    exhibits: Sequence[Exhibit] = ()
    tiles: Sequence[Tile] = ()


def table(rows: pl.DataFrame | Iterable[Row], cells: Mapping[str, Cell], title: str = "") -> Table:
    """Leaves out a column that is blank all the way down."""
    records = rows.to_dicts() if isinstance(rows, pl.DataFrame) else list(rows)
    columns = {
        header: [cell(row) if callable(cell) else str(row[cell] or "") for row in records]
        for header, cell in cells.items()
    }
    columns = {header: texts for header, texts in columns.items() if any(texts)}
    return Table(list(columns), list(zip(*columns.values(), strict=True)), title)


def prose(text: str) -> Markup:
    """Our own words, with what is between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def number(value: float | None, digits: int = 2, sign: str = "") -> str:
    if value is None:
        return NOT_ESTIMATED
    return f"{round(value, digits) + 0.0:{sign},.{digits}f}".replace("-", MINUS)


def percent(share: float | None, digits: int = 0, sign: str = "") -> str:
    return NOT_ESTIMATED if share is None else number(100 * share, digits, sign) + "%"


def count(value: int | None) -> str:
    """Refuses one that has not been rounded, so that no slip can publish it."""
    if value is not None and (value % SMALLEST_GROUP or not value):
        raise ValueError("a count reached the report without being rounded")
    return f"<{SMALLEST_GROUP}" if value is None else f"{value:,}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p, 3)


def with_interval(
    value: float | None, low: float | None, high: float | None, digits: int = 2, sign: str = ""
) -> str:
    if value is None or low is None or high is None:
        return number(value, digits, sign)
    return f"{number(value, digits, sign)} ({number(low, digits)} to {number(high, digits)})"


def estimate(name: str, digits: int = 2, sign: str = "", prefix: str = "") -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        value, low, high = (row[prefix + key] for key in (name, "ci_low", "ci_high"))
        if value is not None and low is None:
            return "reference"
        return with_interval(value, low, high, digits, sign)

    return cell


def shown(name: str, write: Callable[..., str] = number, *options: Any) -> Callable[[Row], str]:
    return lambda row: write(row[name], *options)


def theirs(published: Published | None, digits: int = 2) -> str:
    return with_interval(*published, digits) if published else ""


def beside_theirs(
    points: pl.DataFrame, authors: str, published: Callable[[Row], Published | None]
) -> pl.DataFrame:
    """A figure's points, and after them a paper's for any that it has."""
    added = [
        row
        | dict(zip(("x", "ci_low", "ci_high"), values, strict=True))
        | {"series": authors + THEIRS}
        for row in points.iter_rows(named=True)
        if (values := published(row))
    ]
    return pl.concat([points, pl.DataFrame(added, points.schema)])


def listed(words: Iterable[str], conjunction: str) -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def plural(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


PEOPLE: Cells = {"People": shown("people", count)}
SIZE: Cells = PEOPLE | {"Deaths": shown("deaths", count)}
P: Cells = {"p": shown("p", p_value)}
PH: Cells = {"PH test p": shown("ph_p", p_value)}
