"""Writes simulated people as UK Biobank's export tools would."""

import gzip
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Literal, cast

import polars as pl

from senesce.schemas.errors import InputError
from senesce.schemas.fields import FIELDS, Field

Layout = Literal["ukbconv", "platform"]

_ILLNESS_SLOTS = 12
_REPORTABILITY_LABELS = {
    1: "Reportable at assay and after aliquot correction, if attempted",
    4: "Not reportable at assay (too low)",
    5: "Not reportable at assay (too high)",
}


def write_chunks(
    path: Path, chunks: Iterable[tuple[pl.DataFrame, pl.DataFrame]], layout: Layout
) -> None:
    """Each chunk is a baseline and a repeat visit. The file appears only once it is whole."""
    if layout not in ("ukbconv", "platform"):
        raise InputError("The layout must be ukbconv or platform.")
    if not path.name.endswith((".csv", ".csv.gz")):
        raise InputError(f"Cannot write {path.name}: give it a name ending in .csv or .csv.gz.")
    unfinished = path.with_name(f".{path.name}.part")
    try:
        with unfinished.open("wb") as file:
            # No name or time in the header, so that a seed always gives the same bytes.
            zipped = partial(gzip.GzipFile, "", "wb", 1, file, mtime=0)
            with zipped() if path.suffix == ".gz" else file as output:
                for number, visits in enumerate(chunks):
                    _wide(*visits, layout).write_csv(
                        cast(IO[bytes], output),
                        include_header=number == 0,
                        quote_style="always" if layout == "ukbconv" else "necessary",
                    )
        unfinished.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        unfinished.unlink(missing_ok=True)


def _wide(baseline: pl.DataFrame, repeat: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    first, second = (
        frame.select("eid", *_columns(frame.columns, visit, layout))
        for visit, frame in enumerate((baseline, repeat))
    )
    return first.join(second, on="eid", how="left", maintain_order="left").with_columns(simulated=1)


def _columns(names: list[str], visit: int, layout: Layout) -> Iterator[pl.Expr]:
    for field in (FIELDS[name] for name in names if name in FIELDS):
        yield from (_ukbconv if layout == "ukbconv" else _platform)(field, visit)
        if field.reportability_id:
            code = pl.col(f"{field.name}_reportability")
            if layout == "ukbconv":
                yield code.alias(f"{field.reportability_id}-{visit}.0")
            else:
                label = code.replace_strict(_REPORTABILITY_LABELS, return_dtype=pl.String)
                yield label.alias(f"p{field.reportability_id}_i{visit}")


def _ukbconv(field: Field, visit: int) -> Iterator[pl.Expr]:
    values = pl.col(field.name)
    if field.kind == "choices":
        for slot in range(_slots(field)):
            yield values.list.get(slot, null_on_oob=True).alias(f"{field.ukb_id}-{visit}.{slot}")
    else:
        codes = (values == "male").cast(pl.Int8) if field.kind == "sex" else values
        yield codes.alias(f"{field.ukb_id}-{visit}.0")


def _platform(field: Field, visit: int) -> Iterator[pl.Expr]:
    has_instances = field.instances or field.name == "died_on"
    header = f"p{field.ukb_id}_i{visit}" if has_instances else f"p{field.ukb_id}"
    values = pl.col(field.name)

    def labelled(codes: pl.Expr) -> pl.Expr:
        if not field.coding:
            return codes
        return codes.replace_strict(field.coding.labels, return_dtype=pl.String)

    if field.kind == "sex":
        yield values.str.to_titlecase().alias(header)
    elif field.slots:
        for slot in range(_slots(field)):
            yield labelled(values.list.get(slot, null_on_oob=True)).alias(f"{header}_a{slot}")
    elif field.kind == "choices":
        yield values.list.eval(labelled(pl.element())).list.join("|").alias(header)
    else:
        yield labelled(values).alias(header)


def _slots(field: Field) -> int:
    return min(field.slots, _ILLNESS_SLOTS) or len(field.coding.answers if field.coding else ())
