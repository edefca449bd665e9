"""Brings stored scores up to date, scoring only the rows that are new or have changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from senesce.features.sets import FEATURE_SETS
from senesce.models.clocks.registry import CLOCKS
from senesce.models.parallel import Map
from senesce.schemas.errors import StaleError
from senesce.steps.score_table import ScoreTable, result_batches
from senesce.warehouse.catalog import Snapshot, digest
from senesce.warehouse.registry import Version, aliased_versions, current_features
from senesce.warehouse.store import Staging, Warehouse


@dataclass(frozen=True)
class Scored:
    version: Version
    rows: int
    changed_rows: int


def is_up_to_date(snapshot: Snapshot, version: Version) -> bool:
    files = snapshot.files("scores", str(version))
    return bool(files) and files[0].made_from == _inputs(snapshot, version)


def unscored(snapshot: Snapshot, versions: Sequence[Version] | None = None) -> list[Version]:
    """Those of `versions`, or of all the aliased ones, whose scores are behind the data."""
    wanted = aliased_versions(snapshot) if versions is None else dict.fromkeys(versions)
    return [version for version in wanted if not is_up_to_date(snapshot, version)]


def score(
    warehouse: Warehouse, versions: Sequence[Version] | None = None, map: Map | None = None
) -> list[Scored]:
    with warehouse.staging() as staging:
        snapshot, due = staging.snapshot, unscored(staging.snapshot, versions)
        done: dict[Version, tuple[Scored, Path | None]] = {}
        for feature_set in dict.fromkeys(CLOCKS[version.clock].feature_set for version in due):
            own = [version for version in due if CLOCKS[version.clock].feature_set == feature_set]
            done |= _rescore(staging, feature_set, own, map)
        if done:
            with warehouse.publish(staging) as transaction:
                for version, (_, path) in done.items():
                    inputs, owner = _inputs(snapshot, version), str(version)
                    if inputs != _inputs(transaction, version):
                        raise StaleError("The data changed during scoring. Run it again.")
                    if path:
                        transaction.drop_files("scores", owner)
                        transaction.add_file(path, "scores", owner, made_from=inputs)
                    elif transaction.files("scores", owner) == snapshot.files("scores", owner):
                        transaction.vouch_for("scores", owner, made_from=inputs)
                    else:
                        raise StaleError("Another run changed these scores. Run it again.")
    return [done[version][0] for version in due]


def _inputs(snapshot: Snapshot, version: Version) -> str:
    feature_set = FEATURE_SETS[CLOCKS[version.clock].feature_set]
    features = current_features(snapshot, feature_set.name)
    return digest(
        snapshot.fingerprint("participants", "visits", *feature_set.tables),
        features and features["feature_version"],
        [file.sha256 for file in snapshot.files("model", str(version))],
    )


def _rescore(
    staging: Staging, feature_set: str, versions: list[Version], map: Map | None
) -> dict[Version, tuple[Scored, Path | None]]:
    """One pass over the results serves every version."""
    tables = {version: ScoreTable(staging, version) for version in versions}
    markers = {name for table in tables.values() for name in table.markers}
    for batch in result_batches(staging.snapshot, feature_set, markers):
        for table in tables.values():
            table.add(batch, map)
    return {
        version: (Scored(version, table.rows, table.changed_rows), table.write())
        for version, table in tables.items()
    }
