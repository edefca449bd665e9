"""One batch of cells to score, as a row for each person and visit, with its flags."""

from collections.abc import Sequence

import polars as pl

from senesce.etl.age import age_at_visit
from senesce.etl.converter import Converter, Target
from senesce.etl.header import field_named, table_of
from senesce.etl.names import REPORTABILITY
from senesce.etl.values import Cells
from senesce.schemas.codings import LIMIT_CODES

_FLAG_NAMES = {"unknown": "unreadable"}


def visit_rows(
    cells: dict[Target, Cells], converter: Converter, markers: Sequence[str], rows: range
) -> pl.DataFrame:
    """`rows` are the batch's places in its file, which number the people who have no id."""
    if ("visit", 0) in cells:
        frame = _long(cells, converter, markers, len(rows))
    else:
        frame = _wide(cells, markers, len(rows))
    ids = pl.col("eid") if ("eid", 0) in cells else (pl.col("row") + rows.start + 1).cast(pl.String)
    return frame.with_columns(id=ids)


def _wide(cells: dict[Target, Cells], markers: Sequence[str], count: int) -> pl.DataFrame:
    """A row for each person and visit that has results, and at least one for each input row."""
    visits = sorted({visit for name, visit in cells if name in markers}) or [0]
    frames = [
        _visit_frame(
            {
                name: each
                for (name, at), each in cells.items()
                if at == visit or table_of(name) == "people"
            },
            visit,
            markers,
            count,
        )
        for visit in visits
    ]
    if len(frames) == 1:
        return frames[0]
    # Few people come back, so the empty rows go before the visits are put together.
    kept = [_has_results(frame, markers) for frame in frames]
    kept[0] |= ~pl.DataFrame({str(place): rows for place, rows in enumerate(kept)}).max_horizontal()
    frames = [frame.filter(rows) for frame, rows in zip(frames, kept, strict=True)]
    return pl.concat(frames, how="diagonal").sort("row", maintain_order=True)


def _has_results(frame: pl.DataFrame, markers: Sequence[str]) -> pl.Series:
    names = [name for name in dict.fromkeys(markers) if name in frame.columns]
    is_flagged = pl.col("flags").str.contains(f":({'|'.join(names)})(;|$)").fill_null(False)
    return frame.select(pl.any_horizontal(pl.col(names).is_not_null(), is_flagged)).to_series()


def _long(
    cells: dict[Target, Cells], converter: Converter, markers: Sequence[str], count: int
) -> pl.DataFrame:
    """Each row has its visit. A column whose header names a visit counts in that visit's rows."""
    visits = cells["visit", 0].values
    by_name: dict[str, Cells] = {}
    for (name, visit), each in cells.items():
        if table_of(name) != "people" and converter.targets[name, visit][0].visit is not None:
            applies = visits.eq_missing(visit)
            blank = Cells(each.values.clear(count), {})
            values, remarks, _ = by_name.get(name, blank)
            for remark, rows in each.remarks.items():
                earlier = remarks.get(remark, rows.clear())
                remarks[remark] = pl.concat([earlier, rows.filter(applies.gather(rows))])
            each = Cells(each.values.zip_with(applies, values), remarks)
        by_name[name] = each
    return _visit_frame(by_name, 0, markers, count)


def _visit_frame(
    cells: dict[str, Cells], visit: int, markers: Sequence[str], count: int
) -> pl.DataFrame:
    frame = pl.DataFrame({name: each.values for name, each in cells.items()}).with_row_index("row")
    for name in markers:
        for remark, code in LIMIT_CODES.items():
            if (
                name in cells
                and remark in cells[name].remarks
                and field_named(name).reportability_id
            ):
                blank = pl.Series(name + REPORTABILITY, dtype=pl.Int32).extend_constant(None, count)
                codes = frame.get_column(blank.name, default=blank)
                frame = frame.with_columns(codes.scatter(cells[name].remarks[remark], code))
    frame = frame.with_columns(
        visit=pl.col("visit") if "visit" in cells else pl.lit(visit, pl.Int32),
        sex=pl.col("sex") if "sex" in cells else pl.lit(None, pl.String),
        flags=_flags(cells, count),
    )
    return frame.with_columns(age_at_visit(cells))


def _flags(cells: dict[str, Cells], count: int) -> pl.Series:
    """Most rows have no flag, so the text is built for the others alone."""
    flags = pl.Series(dtype=pl.String).extend_constant(None, count)
    found = [
        rows.to_frame("row").with_columns(flag=pl.lit(f"{_FLAG_NAMES.get(remark, remark)}:{name}"))
        for name in sorted(cells)
        for remark, rows in cells[name].remarks.items()
    ]
    if not found:
        return flags
    joined = pl.concat(found).group_by("row").agg("flag").sort("row")
    return flags.scatter(joined["row"], joined["flag"].list.join(";"))
