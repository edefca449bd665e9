"""Ingest: files in, validated canonical tables out. And `unload`, which takes a load back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from senesce.etl import baskets
from senesce.etl.censoring import EVERYWHERE, CensorDates
from senesce.etl.expectations import require_passed, stage_profile, staged_results, validate_staged
from senesce.etl.extract import Extract, read_extract
from senesce.etl.options import ReadOptions
from senesce.etl.overlay import Layer
from senesce.schemas.checks import Check, RefusedError, refusal
from senesce.schemas.errors import StaleError, WarehouseError
from senesce.schemas.settings import Settings
from senesce.steps import loads
from senesce.steps.canonical import Builder, Canonical, health_settings, limit_resources
from senesce.warehouse.catalog import Transaction, digest, now
from senesce.warehouse.sql import read_parquet
from senesce.warehouse.store import Staging, Warehouse

Validate = Callable[[Path], object]

_ATTEMPTS = 10


@dataclass(frozen=True)
class Loaded:
    load_id: int | None
    """None where there was nothing to do."""
    people: int
    censor_dates: CensorDates
    """By country, with "*" for everywhere else; empty where no date applies."""
    messages: list[str]


def ingest(
    warehouse: Warehouse,
    paths: Iterable[Path | str],
    settings: Settings,
    validate: Validate = validate_staged,
) -> Loaded:
    """Loads the files as one load: all of them, or none. A refusal is recorded, and raised."""
    sources = list({Path(path).resolve(): Path(path) for path in paths}.values())

    def attempt(staging: Staging) -> Loaded:
        with ThreadPoolExecutor(1) as background:
            return _Load(warehouse, staging, settings, background).run(sources, validate)

    return _until_current(warehouse, settings, attempt)


def unload(warehouse: Warehouse, load: int, settings: Settings) -> Loaded:
    """Takes a load back, leaving the tables that the other loads give."""

    def attempt(staging: Staging) -> Loaded:
        snapshot = staging.snapshot
        if load not in (active := snapshot.active_loads()):
            listed = f"In force: {', '.join(map(str, active))}." if active else "No load is."
            raise WarehouseError(f"Load {load} is not in force, so it cannot be unloaded. {listed}")
        layers = loads.stored_layers(snapshot)
        gone = [layer for layer in layers if layer.load == load]
        kept = [layer for layer in layers if layer.load != load]
        others = [row for row in loads.loaded_files(snapshot) if row["load_id"] != load]
        tables = Builder(snapshot, staging.folder, kept, settings).build(
            {layer.table for layer in gone}, {}, loads.dates_last_given(others), unloading=True
        )
        with warehouse.publish(staging) as transaction:
            loads.require_unchanged(snapshot, transaction)
            for layer in gone:
                transaction.drop_files(loads.PART, loads.owner_of(layer))
            transaction.execute("UPDATE loads SET status = 'unloaded' WHERE load_id = ?", [load])
            tables.publish(transaction, {})
        messages = [f"Unloaded load {load}.", *tables.messages]
        return Loaded(load, tables.people, tables.censor_dates, messages)

    return _until_current(warehouse, settings, attempt)


def _until_current(
    warehouse: Warehouse, settings: Settings, attempt: Callable[[Staging], Loaded]
) -> Loaded:
    """Starts again whenever another writer's load or withdrawal gets in first."""

    def staged() -> Loaded:
        with warehouse.staging() as staging:
            limit_resources(staging.snapshot, settings)
            return attempt(staging)

    for _ in range(_ATTEMPTS - 1):
        with suppress(StaleError):
            return staged()
    return staged()


@dataclass
class _Source:
    path: Path
    size: int
    checksum: Future[str]
    extract: Extract | None = None


class _Load:
    """One attempt at a load, against one state of the warehouse."""

    def __init__(
        self, warehouse: Warehouse, staging: Staging, settings: Settings, pool: ThreadPoolExecutor
    ) -> None:
        self._warehouse, self._staging, self._settings = warehouse, staging, settings
        self._pool, self._snapshot = pool, staging.snapshot
        self._id = self._snapshot.last_load() + 1
        self._held = loads.loaded_files(self._snapshot)
        self._sources: list[_Source] = []
        self._checks: dict[str, list[Check]] = defaultdict(list)
        self._messages: list[str] = []

    def run(self, paths: Sequence[Path], validate: Validate) -> Loaded:
        for path in paths:
            self._offer(path)
        asked = self._settings.ingest.censor_date or {}
        asked = {EVERYWHERE: asked} if isinstance(asked, date) else asked
        if not self._sources and not self._settings_changed(asked):
            people = self._snapshot.value("SELECT count(*) FROM participants")
            dates = loads.dates_from_json(self._snapshot.get_property("censor_dates"))
            return Loaded(None, people, dates, self._messages)
        held = loads.stored_layers(self._snapshot)
        try:
            parts = [part for each in enumerate(self._sources) for part in self._read(*each)]
            self._validate(validate)
            new = [part.result() for part in parts]
            names = [source.path.name for source in self._sources]
            baskets.require_one_kind(
                self._snapshot.connection, held + new, self._simulated(held, new)
            )
            baskets.require_same_people(self._snapshot.connection, held, new, names)
            baskets.require_known_dead(self._snapshot.connection, held, new, names)
            new = baskets.reconciled(self._snapshot.connection, new, names)
            builder = Builder(self._snapshot, self._staging.folder, held + new, self._settings)
            changed = {layer.table for layer in new}
            tables = builder.build(changed, asked, loads.dates_last_given(self._held))
        except RefusedError as error:
            self._record_refusal(error)
            raise
        self._checks["cohort"] += tables.checks
        self._publish(new, tables, tables.given if asked else {})
        messages = [*self._messages, *loads.warnings(self._checks.values()), *tables.messages]
        return Loaded(self._id, tables.people, tables.censor_dates, messages)

    def _offer(self, path: Path) -> None:
        """Only a file of a size already loaded has to wait for its checksum."""
        source = _Source(path, loads.size_of(path), self._pool.submit(loads.checksum_of, path))
        for row in self._held:
            if row["bytes"] == source.size and row["sha256"] == source.checksum.result():
                self._messages.append(f"{path.name} is already loaded (load {row['load_id']}).")
                return
        self._sources.append(source)

    def _settings_changed(self, asked: CensorDates) -> bool:
        snapshot = self._snapshot
        if not snapshot.files("participants"):
            return False
        given = loads.dates_from_json(snapshot.get_property("censor_given"))
        is_new = bool(asked) and _folded(asked) != _folded(given)
        return is_new or snapshot.get_property("health_settings") != health_settings(self._settings)

    def _read(self, file: int, source: _Source) -> list[Future[Layer]]:
        """The parts are made ready for keeping in the background, while the profile is checked."""
        ingest, name = self._settings.ingest, source.path.name
        options = ReadOptions(ingest.mapping, ingest.date_order, ingest.max_impossible_share)
        extract = read_extract(source.path, self._staging.folder / str(file), options)
        self._checks["file"] += extract.checks
        if loads.size_of(source.path) != source.size:
            message = f"{name} changed while it was read. Load it once it is fully written."
            raise refusal("complete", message)
        source.extract = extract
        self._messages.append(f"Load {self._id}: read {extract.rows:,} people from {name}.")
        withdrawn = self._snapshot.frame(f"""
            SELECT DISTINCT eid FROM {read_parquet(part.path for part in extract.parts)}
            WHERE NOT ({self._snapshot.not_withdrawn()})""").to_series()
        if len(withdrawn):
            detail = "withdrawn people, who were left out"
            self._checks["file"].append(
                Check("withdrawn", outcome="warning", count=len(withdrawn), detail=detail)
            )
        keep = partial(loads.as_layer, self._id, file, withdrawn)
        return [self._pool.submit(keep, part) for part in extract.parts]

    def _simulated(self, held: Sequence[Layer], new: Sequence[Layer]) -> list[Layer]:
        loaded = {row["load_id"] for row in self._held if row["simulated"]}
        files = {
            n for n, each in enumerate(self._sources) if each.extract and each.extract.simulated
        }
        return [each for each in held if each.load in loaded] + [
            each for each in new if each.file in files
        ]

    def _validate(self, validate: Validate) -> None:
        if not self._sources:
            return
        folder, features = self._staging.folder / "profile", self._settings.features
        folder.mkdir()
        stage_profile(
            folder,
            [(each.path.name, each.extract.profile) for each in self._sources if each.extract],
            loads.earlier_profile(self._snapshot),
            {
                "biomarkers": features.blood.max_missing_share,
                "metabolites": features.nmr.max_missing_share,
            },
            self._settings.ingest.trusted_units,
        )
        try:
            validate(folder)
        finally:
            self._checks["profile"] += staged_results(folder)
        # Whatever wraps the validation may hand back its error instead of raising it.
        require_passed(self._checks["profile"])

    def _publish(self, new: Sequence[Layer], tables: Canonical, given: CensorDates) -> None:
        record = self._recorder(
            status="loaded",
            censor_given=loads.dates_as_json(given),
            censor_dates=loads.dates_as_json(tables.censor_dates),
        )
        with self._warehouse.publish(self._staging) as transaction:
            loads.require_unchanged(self._snapshot, transaction)
            record(transaction)
            moved = {
                layer.path: transaction.add_file(layer.path, loads.PART, loads.owner_of(layer)).path
                for layer in new
            }
            tables.publish(transaction, moved)

    def _record_refusal(self, error: RefusedError) -> None:
        was_read = all(source.extract for source in self._sources)
        self._checks["cohort" if was_read else "file"] += error.checks
        record = self._recorder(status="refused", detail=str(error))
        with self._warehouse.publish() as transaction:
            record(transaction)

    def _recorder(self, **fate: Any) -> Callable[[Transaction], None]:
        """Waits for the checksums now, so as not to wait while holding the lock."""
        rows: list[dict[str, Any]] = [
            {
                "file": source.path.name,
                "sha256": source.checksum.result(),
                "bytes": source.size,
                "rows": source.extract and source.extract.rows,
                "simulated": bool(source.extract and source.extract.simulated),
            }
            for source in self._sources
        ]
        checks = [
            asdict(c) | {"stage": stage} for stage, each in self._checks.items() for c in each
        ]

        def record(transaction: Transaction) -> None:
            load = transaction.last_load() + 1
            files = rows or [{"file": "(new settings)", "sha256": digest(self._settings.ingest)}]
            transaction.insert("loads", files, load_id=load, loaded_at=now(), **fate)
            transaction.insert("validation_results", checks, load_id=load)

        return record


def _folded(dates: CensorDates) -> CensorDates:
    return {country.casefold(): day for country, day in dates.items()}
