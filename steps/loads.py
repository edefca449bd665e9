"""The record of loads: their checksums, kept parts, censor dates and checks."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from senesce.etl.censoring import CensorDates
from senesce.etl.expectations import Earlier
from senesce.etl.overlay import KEYS, Layer
from senesce.etl.parts import Part
from senesce.etl.sources import files_of
from senesce.schemas.checks import Check
from senesce.schemas.errors import StaleError
from senesce.schemas.wording import first_few
from senesce.warehouse.catalog import Snapshot, digest
from senesce.warehouse.disk import checksum
from senesce.warehouse.sql import scan_parquet

PART = "part"
MARKER_TABLES = ("biomarkers", "metabolites")

_FIELDS_NAMED = 5


def size_of(source: Path) -> int:
    return sum(file.stat().st_size for file in files_of(source))


def checksum_of(source: Path) -> str:
    """A file's SHA-256, or one over a folder's parts. Empty where it cannot be read."""
    try:
        sums = [checksum(file) for file in files_of(source)]
    except OSError:
        return ""
    return digest(sorted(sums)) if len(sums) > 1 else "".join(sums)


def loaded_files(snapshot: Snapshot) -> list[dict[str, Any]]:
    return snapshot.rows("SELECT * FROM loads WHERE status = 'loaded' ORDER BY load_id")


def require_unchanged(before: Snapshot, now: Snapshot) -> None:
    if (before.active_loads(), before.last_load()) != (now.active_loads(), now.last_load()):
        raise StaleError("Another load overtook this one, so its work was dropped. Run it again.")


def as_layer(load: int, file: int, withdrawn: pl.Series, part: Part) -> Layer:
    """A part as it is kept. Markers get their visit, so that they can serve as canonical files."""
    path = part.path
    visit = [pl.lit(part.visit, pl.Int32).alias("visit")] if part.table in MARKER_TABLES else []
    if visit or len(withdrawn):
        path = path.with_suffix(".kept.parquet")
        rows = scan_parquet(part.path)
        if len(withdrawn):
            rows = rows.filter(~pl.col("eid").is_in(withdrawn.implode()))
        rows.select("eid", *visit, *part.columns).sink_parquet(
            path, compression="snappy", statistics=False, row_group_size=50_000
        )
        part.path.unlink()
    return Layer(load, file, part.table, part.visit, path, part.columns)


def owner_of(layer: Layer) -> str:
    return f"{layer.load}/{layer.file}/{layer.table}/{'' if layer.visit is None else layer.visit}"


def stored_layers(snapshot: Snapshot) -> list[Layer]:
    layers = []
    for stored in snapshot.files(PART):
        load, file, table, visit = stored.owner.split("/")
        columns = tuple(
            name for name in pq.read_schema(stored.verified()).names if name not in KEYS
        )
        at = int(visit) if visit else None
        layers.append(Layer(int(load), int(file), table, at, stored.path, columns))
    return sorted(layers, key=lambda layer: (layer.load, layer.file))


def dates_as_json(dates: CensorDates) -> str | None:
    return json.dumps(dates, default=str, sort_keys=True) if dates else None


def dates_from_json(text: str | None) -> CensorDates:
    return {country: date.fromisoformat(day) for country, day in json.loads(text or "{}").items()}


def dates_last_given(loads: Sequence[dict[str, Any]]) -> tuple[int, CensorDates]:
    """The last of these loads with which the user gave censor dates, and those dates."""
    for row in reversed(loads):
        if dates := dates_from_json(row["censor_given"]):
            return row["load_id"], dates
    return 0, {}


def earlier_profile(snapshot: Snapshot) -> Earlier:
    rows = snapshot.rows("""
        SELECT name, field, visit, count, observed FROM validation_results
        WHERE name IN ('missingness', 'median')
            AND load_id IN (SELECT load_id FROM loads WHERE status = 'loaded')
        QUALIFY row_number() OVER (PARTITION BY name, field, visit ORDER BY load_id DESC) = 1""")
    return {(row["name"], row["field"], row["visit"]): row for row in rows}


def warnings(stages: Iterable[Sequence[Check]]) -> list[str]:
    """A line for each kind of warning; `validation_results` has the rest."""
    kinds: dict[str, list[Check]] = defaultdict(list)
    for check in (check for stage in stages for check in stage if check.outcome == "warning"):
        kinds[check.detail].append(check)
    lines = []
    for detail, checks in kinds.items():
        fields = list(dict.fromkeys(check.field for check in checks if check.field))
        named = first_few(fields, _FIELDS_NAMED)
        is_tally = checks[0].count and checks[0].observed is None
        total = f" (count: {sum(check.count or 0 for check in checks):,})" if is_tally else ""
        lines.append(f"Warning: {named}{': ' * bool(named)}{detail}{total}.")
    return lines
