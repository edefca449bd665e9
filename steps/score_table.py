"""One version's table of scores, from the stored one and the rows that have changed since."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from senesce.etl.batches import gathered
from senesce.etl.names import REPORTABILITY
from senesce.features.sets import FEATURE_SETS
from senesce.models.clocks.registry import CLOCKS
from senesce.models.parallel import Map
from senesce.models.predictor import NOT_TRAINED_ON
from senesce.models.scoring import score as score_frame
from senesce.schemas.fields import FIELDS
from senesce.steps.stored_model import stored_model
from senesce.warehouse.catalog import Snapshot
from senesce.warehouse.registry import Version, current_features
from senesce.warehouse.sql import scan_parquet
from senesce.warehouse.store import Staging
from senesce.warehouse.views import SCORE_COLUMNS

_KEY = ["eid", "visit"]
_PERSON = [*_KEY, "age", "sex", "is_analysed"]
_CELLS_AT_ONCE = 20_000_000


def result_batches(
    snapshot: Snapshot, feature_set: str, markers: Collection[str]
) -> Iterator[pl.DataFrame]:
    """Each visit that has a result in the feature set; at least one batch.

    In order, because a row's place in a matrix product decides the last bit of its score.
    """
    wanted = _with_reportability(markers)
    columns, joins, measured = [], [], []
    for table in FEATURE_SETS[feature_set].tables:
        present = snapshot.columns(table)
        columns += [name for name in present if name in wanted]
        measured += [name for name in present if name in FIELDS]
        joins.append(f"LEFT JOIN {table} USING (eid, visit)")
    is_analysed = "false"
    if current_features(snapshot, feature_set):
        sample = f"SELECT eid FROM features_{feature_set} WHERE in_analysis_sample"
        is_analysed = f"visit = 0 AND eid IN ({sample})"
    person = f"eid, visit::INTEGER AS visit, visits.age, sex, {is_analysed} AS is_analysed"
    query = (
        f"SELECT {', '.join([person, *columns])} "
        f"FROM visits JOIN participants USING (eid) {' '.join(joins)} "
        f"WHERE coalesce({', '.join([*measured, 'NULL'])}) IS NOT NULL ORDER BY eid, visit"
    )
    rows = _CELLS_AT_ONCE // (len(_PERSON) + len(columns))
    reader = snapshot.connection.sql(query).to_arrow_reader(rows)
    yield pl.DataFrame(reader.schema.empty_table())
    yield from gathered(reader, rows)


def _with_reportability(markers: Collection[str]) -> set[str]:
    return {*markers, *(name + REPORTABILITY for name in markers)}


def _around(stored: pl.LazyFrame, rows: pl.DataFrame) -> pl.LazyFrame:
    """Both are in order of id, so this reads one stretch of the file and not all of it."""
    first, last = (pl.lit(end, pl.String) for end in (rows["eid"].min(), rows["eid"].max()))
    return stored.filter(pl.col("eid").is_between(first, last))


class ScoreTable:
    """A stored row's `input_hash` covers its id and all else that its score depends on."""

    def __init__(self, staging: Staging, version: Version) -> None:
        snapshot, owner = staging.snapshot, str(version)
        self._version, self._folder = version, staging.folder
        self._model = stored_model(snapshot, version)
        self._members = snapshot.files("members", owner)[0].scan()
        self._loads = snapshot.active_loads()
        self._stored = [file.scan() for file in snapshot.files("scores", owner)]
        self._still_true = pl.Series(dtype=pl.UInt64)
        self._new_parts: list[Path] = []
        self.markers = self._model.transform.markers
        self.changed_rows = 0

    @property
    def rows(self) -> int:
        return len(self._still_true) + self.changed_rows

    def add(self, batch: pl.DataFrame, map: Map | None) -> None:
        wanted = _with_reportability(self.markers)
        rows = batch.select(*_PERSON, *(name for name in batch.columns if name in wanted))
        hashes = rows.hash_rows().alias("input_hash")
        known = self._still_true.clear()
        for stored in self._stored:
            known.append(_around(stored, rows).select("input_hash").collect().to_series())
        is_known = hashes.is_in(known.implode())
        self._still_true.append(hashes.filter(is_known))
        if self._stored and is_known.all():
            return
        rows = rows.with_columns(hashes).filter(~is_known)
        self.changed_rows += rows.height
        path = self._folder / f"{self._version}-{len(self._new_parts)}.parquet"
        self._scored(rows, map).write_parquet(path, compression="uncompressed", statistics=False)
        self._new_parts.append(path)

    def write(self) -> Path | None:
        """None where the stored file is still right."""
        stored_rows = sum(each.select(pl.len()).collect().item() for each in self._stored)
        if not self._new_parts and len(self._still_true) == stored_rows:
            return None
        is_true = pl.col("input_hash").is_in(self._still_true.implode())
        parts = [
            *(each.filter(is_true) for each in self._stored),
            *map(scan_parquet, self._new_parts),
        ]
        path = self._folder / f"{self._version}.parquet"
        pl.concat(parts).collect().sort(_KEY).write_parquet(path)
        for part in self._new_parts:
            part.unlink()
        return path

    def _scored(self, rows: pl.DataFrame, map: Map | None) -> pl.DataFrame:
        clock = CLOCKS[self._version.clock]
        members = _around(self._members, rows).collect()
        slots = rows.select("eid").join(members, "eid", "left", maintain_order="left")["slot"]
        outside = "external" if clock.learns == "nothing" else "held_out"
        scores = score_frame(
            self._model, rows.with_columns(slots.fill_null(NOT_TRAINED_ON)), map=map
        )
        return scores.with_columns(
            *rows[[*_KEY, "input_hash"]],
            clock=pl.lit(clock.name),
            version=pl.lit(self._version.number, pl.Int32),
            basis=pl.when(slots.is_null()).then(pl.lit(outside)).otherwise(pl.lit(clock.basis)),
            in_analysis_sample=rows["is_analysed"] & (scores["information"] == 1).fill_null(False),
            loads=pl.lit(self._loads, pl.List(pl.Int32)),
        ).select(*SCORE_COLUMNS, "input_hash")
