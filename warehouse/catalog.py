"""One state of the warehouse: a snapshot to read, or a transaction that makes the next."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from senesce.schemas.errors import WarehouseError
from senesce.warehouse.disk import Folder, checksum, seal
from senesce.warehouse.sql import identifier, literal, scan_parquet

if TYPE_CHECKING:
    import polars as pl

KEY_DIGEST, UNREDACTED = "key_digest", "unredacted_files"
# An id less what a spreadsheet or a typist changes: letter case, leading zeros and a final ".0".
LOOSE_ID = r"regexp_replace(lower(eid), '^0*(\d+)(\.00?)?$', '\1')"


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def digest(*parts: object) -> str:
    """A stable name for anything that JSON can spell."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class StoredFile:
    path: Path
    kind: str
    owner: str
    sha256: str
    made_from: str | None

    def fault(self) -> str | None:
        if not self.path.exists():
            fault = "is missing"
        elif checksum(self.path) != self.sha256:
            fault = "does not match its checksum"
        else:
            return None
        return f"{self.path} ({self.kind}, {self.owner}) {fault}. Restore it from a backup."

    def verified(self) -> Path:
        if fault := self.fault():
            raise WarehouseError(fault)
        return self.path

    def scan(self) -> pl.LazyFrame:
        """A table's rows, once its checksum has passed."""
        return scan_parquet(self.verified())


@dataclass(frozen=True)
class Snapshot:
    folder: Folder
    connection: duckdb.DuckDBPyConnection

    def frame(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        return self.connection.sql(query, params=parameters).pl()

    def rows(self, query: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
        result = self.connection.execute(query, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def value(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        """The first cell, or None where there is no row."""
        rows = self.connection.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    def columns(self, relation: str) -> list[str]:
        return self.connection.sql(f"SELECT * FROM {relation}").columns

    def get_property(self, key: str) -> str | None:
        return self.value(f"SELECT value FROM properties WHERE key = {literal(key)}")

    def files(self, kind: str | None = None, owner: str | None = None) -> list[StoredFile]:
        query = "SELECT path, kind, owner, sha256, made_from FROM files ORDER BY rowid"
        return [
            StoredFile(self.folder.root / path, its_kind, its_owner, *rest)
            for path, its_kind, its_owner, *rest in self.connection.execute(query).fetchall()
            if kind in (None, its_kind) and owner in (None, its_owner)
        ]

    def fingerprint(self, *kinds: str) -> str:
        """Changes whenever a file of these kinds does, so that unchanged inputs cost no work."""
        return digest(sorted((f.kind, f.sha256) for f in self.files() if f.kind in kinds))

    def active_loads(self) -> list[int]:
        query = "SELECT list(DISTINCT load_id ORDER BY load_id) FROM loads WHERE status = 'loaded'"
        return self.value(query) or []

    def last_load(self) -> int:
        """Whatever its fate; 0 before the first."""
        return self.value("SELECT coalesce(max(load_id), 0) FROM loads")

    def withdrawal_count(self) -> int:
        return self.value("SELECT count(*) FROM withdrawals")

    def key(self) -> str:
        """Ids are few enough to try them all, so their hashes take a key that is kept apart."""
        path = self.folder.key
        key = path.read_bytes().hex() if path.exists() else ""
        if not key or self.get_property(KEY_DIGEST) not in (None, digest(key)):
            raise WarehouseError(
                f"{path} is missing or has changed, so withdrawn people cannot be recognised. "
                "Restore it from a backup."
            )
        return key

    def keyed_hash(self, loose: bool) -> str:
        """SQL for the hash of `eid`, as it is spelled or in any of its spellings."""
        spelling = f"'~' || {LOOSE_ID}" if loose else "'=' || eid"
        return f"sha256({literal(self.key())} || {spelling})"

    def not_withdrawn(self) -> str:
        """An SQL condition on `eid`, which stands alone and so works on any connection."""
        hashes = self.value("SELECT string_agg(keyed_hash, ',') FROM withdrawn")
        if not hashes:
            return "true"
        listed = f"(SELECT unnest(string_split({literal(hashes)}, ',')))"
        return " AND ".join(f"{self.keyed_hash(loose)} NOT IN {listed}" for loose in (True, False))

    def unredacted(self) -> list[Path]:
        """The files that a withdrawal found damaged, and whose backups may hold its people."""
        paths = json.loads(self.get_property(UNREDACTED) or "[]")
        return [self.folder.root / path for path in paths]

    def require_redacted(self) -> None:
        for path in self.unredacted():
            if path.exists():
                raise WarehouseError(
                    f"{path} was restored after a withdrawal, and may hold people who withdrew. "
                    "Run `senesce withdraw` again, with the same list."
                )


class Transaction(Snapshot):
    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> None:
        self.connection.execute(statement, parameters)

    def insert(self, table: str, rows: Iterable[Mapping[str, Any]], **constants: Any) -> None:
        """Appends rows by column name, each with `constants`. NaN is stored as null."""
        import polars as pl

        records = [{**row, **constants} for row in rows]
        if records:
            frame = pl.DataFrame(records, infer_schema_length=None).fill_nan(None)
            self.connection.register("new_rows", frame)
            self.execute(f"INSERT INTO {identifier(table)} BY NAME SELECT * FROM new_rows")
            self.connection.unregister("new_rows")

    def set_property(self, key: str, value: str) -> None:
        key, value = literal(key), literal(value)
        if not self.value(f"UPDATE properties SET value = {value} WHERE key = {key}"):
            self.execute(f"INSERT INTO properties VALUES ({key}, {value})")

    def add_file(
        self, source: Path | StoredFile, kind: str, owner: str, made_from: str | None = None
    ) -> StoredFile:
        """Moves a staged file into the warehouse, or records a stored one a second time."""
        if isinstance(source, StoredFile):
            path, sha256 = source.path, source.sha256
        else:
            path, sha256 = self.take_in(source, kind)
        self.execute(
            "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, false)",
            [self.relative(path), kind, owner, sha256, path.stat().st_size, made_from],
        )
        return StoredFile(path, kind, owner, sha256, made_from)

    def vouch_for(self, kind: str, owner: str, made_from: str) -> None:
        """Records that other inputs give the very file that is stored."""
        statement = "UPDATE files SET made_from = ? WHERE kind = ? AND owner = ?"
        self.execute(statement, [made_from, kind, owner])

    def take_in(self, staged: Path, kind: str) -> tuple[Path, str]:
        path = staged.replace(self.folder.new_file(kind, staged.suffix))
        seal(path)
        return path, checksum(path)

    def drop_files(self, kind: str | None = None, owner: str | None = None) -> None:
        """They stay on disk, for open connections, until `gc` or a withdrawal."""
        for file in self.files(kind, owner):
            path = self.relative(file.path)
            self.execute(
                "DELETE FROM files WHERE path = ? AND kind = ? AND owner = ?",
                [path, file.kind, file.owner],
            )
            self.execute("INSERT INTO retired_files VALUES (?, ?)", [path, now()])

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder.root).as_posix()
