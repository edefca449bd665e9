"""Erasing people: the one exception to immutability.

Every file that holds one of them is rewritten in a single publish, which also forgets all the
superseded files. The tidying that ends each publish then deletes the originals, so that an
interrupted withdrawal is finished by the next write of any kind.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from senesce.warehouse.catalog import (
    KEY_DIGEST,
    LOOSE_ID,
    UNREDACTED,
    StoredFile,
    Transaction,
    digest,
    now,
)
from senesce.warehouse.registry import Version, move_alias
from senesce.warehouse.sql import scan_parquet
from senesce.warehouse.store import Warehouse


@dataclass(frozen=True)
class Withdrawal:
    listed: int
    people_erased: int
    marked: list[Version]
    """Versions that were trained on them, and go on serving until they are replaced."""
    erased: list[Version]
    """Versions that held their rows."""
    lookalikes: int
    """Participants who were kept, though their id is a listed one's but for case or zeros."""
    damaged: list[StoredFile]
    """Files that could not be rewritten, and so are gone."""


def withdraw(warehouse: Warehouse, ids: Collection[str]) -> Withdrawal:
    listed = pl.DataFrame({"eid": sorted(set(ids))}, {"eid": pl.String})
    with warehouse.publish(afresh=True, erasing=True) as transaction:
        new = _among(transaction, listed, transaction.not_withdrawn())
        unredacted = transaction.unredacted()
        files = [
            file
            for file in transaction.files()
            if file.path.suffix == ".parquet" and (new.height or file.path in unredacted)
        ]
        sound = {path for path, file in {f.path: f for f in files}.items() if not file.fault()}
        damaged = [file for file in files if file.path not in sound]
        participants = (f.path for f in files if f.kind == "participants" and f.path in sound)
        lookalikes = _record(transaction, new, _ids_in(participants))
        people = _among(transaction, _ids_in(sound), f"NOT ({transaction.not_withdrawn()})")["eid"]

        kinds = {file.path: file.kind for file in reversed(files) if file.path in sound}
        clean = {p for p, kind in kinds.items() if not _redact(transaction, p, kind, people)}
        # A version whose list of members is damaged may have been trained on anyone.
        trained_on = {f.owner for f in files if f.kind == "members" and f.path not in clean}
        marked, erased = _mark_models(transaction, trained_on)
        transaction.execute(
            "UPDATE feature_versions SET redacted = true WHERE feature_version IN "
            "(SELECT owner FROM files WHERE kind = 'features' AND redacted)"
        )
        _give_up(transaction, damaged)
        if new.height:
            transaction.execute("DELETE FROM retired_files")
            transaction.execute(
                "INSERT INTO withdrawals SELECT count(*) + 1, ?, ?, ? FROM withdrawals",
                [now(), new.height, len(people)],
            )
    return Withdrawal(listed.height, len(people), marked, erased, lookalikes, damaged)


def _among(transaction: Transaction, ids: pl.DataFrame, condition: str) -> pl.DataFrame:
    transaction.connection.register("ids", ids)
    return transaction.frame(f"SELECT eid FROM ids WHERE {condition}")


def _ids_in(paths: Iterable[Path]) -> pl.DataFrame:
    ids = pl.DataFrame(schema={"eid": pl.String})
    for table in map(scan_parquet, paths):
        if "eid" in table.collect_schema():
            ids = pl.concat([ids.lazy(), table.select("eid")]).unique().collect()
    return ids


def _record(transaction: Transaction, new: pl.DataFrame, participants: pl.DataFrame) -> int:
    """Bars each id in all its spellings, unless one of the others is another participant's."""
    transaction.connection.register("new", new)
    transaction.connection.register("held", participants)
    lookalikes = f"""
        SELECT {LOOSE_ID} AS loose FROM held ANTI JOIN new USING (eid)
        WHERE loose IN (SELECT {LOOSE_ID} FROM new SEMI JOIN held USING (eid))"""
    transaction.execute(f"""
        INSERT INTO withdrawn
        SELECT DISTINCT CASE WHEN {LOOSE_ID} IN ({lookalikes})
            THEN {transaction.keyed_hash(loose=False)}
            ELSE {transaction.keyed_hash(loose=True)} END AS keyed_hash
        FROM new ORDER BY keyed_hash""")
    transaction.set_property(KEY_DIGEST, digest(transaction.key()))
    return transaction.value(f"SELECT count(*) FROM ({lookalikes})")


def _redact(transaction: Transaction, path: Path, kind: str, people: pl.Series) -> bool:
    """Replaces one file with a copy that lacks these people, if it has any of them."""
    table, is_listed = scan_parquet(path), pl.col("eid").is_in(people.implode())
    if "eid" not in table.collect_schema() or not table.select(is_listed.any()).collect().item():
        return False
    staged = transaction.folder.draft / path.name
    table.filter(~is_listed).sink_parquet(staged, row_group_size=50_000)
    copy, sha256 = transaction.take_in(staged, kind)
    transaction.execute(
        "UPDATE files SET path = ?, sha256 = ?, bytes = ?, redacted = true WHERE path = ?",
        [transaction.relative(copy), sha256, copy.stat().st_size, transaction.relative(path)],
    )
    return True


def _give_up(transaction: Transaction, damaged: list[StoredFile]) -> None:
    """A damaged file may hold anyone, and a rewritten copy would pass its damage off as sound.

    Scores can be computed again. Any other file keeps its record, so that it can be restored.
    """
    for file in damaged:
        file.path.unlink(missing_ok=True)
        if file.kind == "scores":
            transaction.drop_files(file.kind, file.owner)
    paths = {file.path for file in damaged} & {file.path for file in transaction.files()}
    transaction.set_property(UNREDACTED, json.dumps(sorted(map(transaction.relative, paths))))


def _mark_models(
    transaction: Transaction, trained_on: set[str]
) -> tuple[list[Version], list[Version]]:
    marked, erased = [], []
    for row in transaction.rows("SELECT * FROM model_registry ORDER BY clock, version"):
        version = Version(row["clock"], row["version"])
        if str(version) not in trained_on:
            continue
        transaction.execute(
            "UPDATE model_registry SET trained_on_withdrawn = true, "
            "status = if(holds_rows, 'erased', status) WHERE clock = ? AND version = ?",
            version.key,
        )
        if row["status"] != "stored":
            continue
        if not row["holds_rows"]:
            marked.append(version)
            continue
        erased.append(version)
        transaction.drop_files(owner=str(version))
        query = "SELECT alias FROM model_aliases WHERE clock = ? AND version = ?"
        for held in transaction.rows(query, version.key):
            reason = f"{version} held the rows of people who withdrew"
            move_alias(transaction, version.clock, held["alias"], None, "erase", reason)
    return marked, erased
