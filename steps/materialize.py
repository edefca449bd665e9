"""Canonical tables to a versioned feature table."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from senesce.etl.id_list import read_id_list
from senesce.features.content import content_hash
from senesce.features.sets import FeatureSet
from senesce.schemas.errors import NotPossibleError, StaleError
from senesce.schemas.settings import Settings
from senesce.steps.provenance import code_version
from senesce.warehouse.catalog import Snapshot, Transaction, digest, now
from senesce.warehouse.registry import current_features
from senesce.warehouse.store import Warehouse

if TYPE_CHECKING:
    from senesce.features.cohort import Cohort

_PARTICIPANTS = """
    SELECT eid, age, sex, split, died, followup_years, assessed_on, pregnant, genetic_sex
    FROM participants"""


@dataclass(frozen=True)
class Materialized:
    feature_version: str
    is_new: bool
    summary: str = ""
    """Of a new version: how many people it leaves to train on."""


def known_version(snapshot: Snapshot, feature_set: FeatureSet, settings: Settings) -> str | None:
    """The version that answers the current data and settings, if that is already settled."""
    _, chosen = _choices(feature_set, settings)
    if snapshot.get_property(_memo(feature_set)) != _request(snapshot, feature_set, chosen):
        return None
    if current := current_features(snapshot, feature_set.name):
        return current["feature_version"]
    if reason := snapshot.get_property(_memo(feature_set, "lacking")):
        raise NotPossibleError(reason)
    return None


def _choices(
    feature_set: FeatureSet, settings: Settings
) -> tuple[list[str] | None, dict[str, object]]:
    options = getattr(settings.features, feature_set.name)
    ids = sorted(set(read_id_list(options.ids))) if options.ids else None
    return ids, options.model_dump(mode="json", exclude={"ids"}) | {"ids": ids and digest(ids)}


def _request(snapshot: Snapshot, feature_set: FeatureSet, chosen: dict[str, object]) -> str:
    inputs = snapshot.fingerprint("participants", *feature_set.tables)
    return digest(inputs, chosen, feature_set.revision)


def _memo(feature_set: FeatureSet, fact: str = "made_from") -> str:
    return f"features_{feature_set.name}_{fact}"


def materialize(warehouse: Warehouse, feature_set: FeatureSet, settings: Settings) -> Materialized:
    """Makes the set's current version agree with the data; equal content keeps its old version."""
    options, memo = getattr(settings.features, feature_set.name), _memo(feature_set)
    ids, chosen = _choices(feature_set, settings)
    request = partial(_request, feature_set=feature_set, chosen=chosen)

    with warehouse.staging() as staging:
        snapshot = staging.snapshot
        if known := known_version(snapshot, feature_set, settings):
            return Materialized(known, is_new=False)
        try:
            results = _results(snapshot, feature_set)
            from senesce.features.cohort import build_cohort  # pandera is slow to import

            cohort = build_cohort(feature_set, snapshot.frame(_PARTICIPANTS), results, options, ids)
            del results
        except NotPossibleError as error:
            with warehouse.publish(staging) as transaction:
                if request(transaction) == request(snapshot):
                    _make_current(transaction, feature_set, None)
                    transaction.set_property(memo, request(snapshot))
                    transaction.set_property(_memo(feature_set, "lacking"), str(error))
            raise
        counts = cohort.exclusions.select("reason", "people").rows()
        identity = digest(content_hash(cohort.table), counts, chosen, feature_set.revision)
        cohort.table.write_parquet(staged := staging.folder / "features.parquet")

        with warehouse.publish(staging) as transaction:
            if request(transaction) != request(snapshot):
                raise StaleError("Another load arrived while features were made. Run it again.")
            name = _stored_version(transaction, feature_set, identity)
            is_new = name is None
            if name is None:
                count = "SELECT count(*) FROM feature_versions WHERE feature_set = ?"
                name = f"{feature_set.name}_v{transaction.value(count, [feature_set.name]) + 1}"
                transaction.add_file(staged, "features", name)
                facts = {"settings": json.dumps(chosen), "identity": identity}
                _record(transaction, name, feature_set, cohort, facts)
            _make_current(transaction, feature_set, name)
            transaction.set_property(memo, request(snapshot))
    return Materialized(name, is_new, _summary(cohort) if is_new else "")


def _summary(cohort: Cohort) -> str:
    """The commonest reason is named where it costs most of the people."""
    people, included = cohort.table.height, int(cohort.table["in_analysis_sample"].sum())
    summary = (
        f"{len(cohort.markers)} markers; {included:,} of the {people:,} people with a result are "
        "in its analysis sample"
    )
    if included < people / 2:
        reason = cohort.table["exclusion"].drop_nulls().mode().min()
        summary += f" (the commonest exclusion: {reason!s}; see the table `exclusions`)"
    return summary


def _record(
    transaction: Transaction,
    name: str,
    feature_set: FeatureSet,
    cohort: Cohort,
    facts: dict[str, str],
) -> None:
    entry = facts | {
        "feature_set": feature_set.name,
        "created_at": now(),
        "is_current": True,
        "people": cohort.table.height,
        "markers": cohort.markers,
        "dropped_markers": cohort.dropped_markers,
        "transform": cohort.transform and json.dumps(cohort.transform.to_json()),
        "loads": transaction.active_loads(),
        "code_version": code_version(),
    }
    transaction.insert("feature_versions", [entry], feature_version=name)
    transaction.insert("exclusions", cohort.exclusions.to_dicts(), feature_version=name)
    checks = map(asdict, cohort.checks)
    transaction.insert("validation_results", checks, feature_version=name, stage="features")


def _results(snapshot: Snapshot, feature_set: FeatureSet) -> pl.DataFrame:
    """The baseline rows of the people who have a result in each of the set's tables."""
    parts = []
    for table in feature_set.tables:
        present = ", ".join(name for name in snapshot.columns(table) if name in feature_set.markers)
        if not present:
            raise NotPossibleError(f"the data hold no {table}")
        parts.append(
            f"(SELECT eid, {present} FROM {table} WHERE visit = 0 AND coalesce({present}) NOTNULL)"
        )
    joined = parts[0] + "".join(f" JOIN {part} USING (eid)" for part in parts[1:])
    return snapshot.frame(f"FROM {joined} ORDER BY eid").rechunk()


def _stored_version(snapshot: Snapshot, feature_set: FeatureSet, identity: str) -> str | None:
    return snapshot.value(
        "SELECT feature_version FROM feature_versions WHERE feature_set = ? AND identity = ? "
        "AND NOT redacted AND feature_version IN (SELECT owner FROM files WHERE kind = 'features')",
        [feature_set.name, identity],
    )


def _make_current(transaction: Transaction, feature_set: FeatureSet, name: str | None) -> None:
    transaction.execute(
        "UPDATE feature_versions SET is_current = feature_version IS NOT DISTINCT FROM ? "
        "WHERE feature_set = ?",
        [name, feature_set.name],
    )
