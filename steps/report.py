"""Computes the analyses that the warehouse lacks, stores them, and writes them out as one page."""

from collections.abc import Callable, Collection
from pathlib import Path

import polars as pl

from senesce.models.parallel import Map, single_threaded_blas
from senesce.reports.findings import Tables, merged
from senesce.reports.page.render import render
from senesce.reports.page.results import Results
from senesce.reports.page.signature import FIRST_LINES
from senesce.schemas.errors import StaleError
from senesce.steps.destination import write_whole
from senesce.steps.provenance import code_version
from senesce.steps.report_jobs import jobs, reported_versions
from senesce.steps.score import score, unscored
from senesce.warehouse.catalog import Snapshot, StoredFile, Transaction, now
from senesce.warehouse.store import Warehouse
from senesce.warehouse.views import REPORT_RELATIONS

_CHANGED = "The warehouse changed while the report was made. Run it again."
_OF_REPORTED = "SEMI JOIN reported USING (clock, version)"
_OF_CURRENT = """
    JOIN (SELECT feature_version, feature_set FROM feature_versions WHERE is_current)
    USING (feature_version)"""
_CATALOG = {
    "loads": "FROM loads ORDER BY load_id, file",
    "checks": f"""
        FROM validation_results WHERE load_id IN (SELECT load_id FROM loads WHERE status = 'loaded')
        UNION ALL BY NAME FROM validation_results {_OF_CURRENT}
        ORDER BY load_id, feature_set, name, field, visit""",
    "exclusions": f"FROM exclusions {_OF_CURRENT} ORDER BY feature_set, step",
    "features": "FROM feature_versions WHERE is_current ORDER BY feature_set",
    "registry": """
        SELECT *, (SELECT string_agg(alias, ', ' ORDER BY alias DESC) FROM model_aliases a
            WHERE a.clock = r.clock AND a.version = r.version) AS aliases
        FROM model_registry r ORDER BY clock, version""",
    "untrained": "SELECT clock, reason FROM training_outcomes WHERE reason NOTNULL ORDER BY 1",
    "promotions": "FROM promotions ORDER BY promotion_id",
    "metrics": f"FROM model_metrics {_OF_REPORTED} ORDER BY ALL",
    "model_features": f"FROM model_features {_OF_REPORTED} ORDER BY clock, feature",
}


def analyse(warehouse: Warehouse, map: Map, tell: Callable[[str], None] = lambda text: None) -> int:
    """Brings the `report_*` relations up to date, and gives the number of analyses that it ran."""
    with warehouse.snapshot() as snapshot:
        versions = reported_versions(snapshot)
    score(warehouse, versions)
    with warehouse.staging() as staging, single_threaded_blas():
        snapshot = staging.snapshot
        if unscored(snapshot, reported_versions(snapshot)):
            raise StaleError(_CHANGED)
        wanted = {job.made_from: job for job in jobs(snapshot)}
        stored = {file.made_from for file in _result_files(snapshot)}
        done: dict[str, Tables] = {}
        try:
            for made_from, job in wanted.items():
                if made_from not in stored:
                    tell(job.title)
                    done[made_from] = job.run(map)
        finally:  # an interrupted report keeps the analyses that it finished
            if done or stored - wanted.keys():
                with warehouse.publish(staging) as transaction:
                    if {job.made_from for job in jobs(transaction)} != wanted.keys():
                        raise StaleError(_CHANGED)
                    _keep_only(transaction, wanted.keys() - done.keys())
                    for made_from, tables in done.items():
                        for name, frame in tables.items():
                            frame.write_parquet(path := staging.folder / "result.parquet")
                            owner = wanted[made_from].owner
                            transaction.add_file(path, f"report_{name}", owner, made_from)
    return len(done)


def write_report(warehouse: Warehouse, out: Path) -> Path:
    with warehouse.snapshot() as snapshot:
        results = read_results(snapshot)
    write_whole(out, render(results).encode(), starts_with=FIRST_LINES.encode())
    return out


def read_results(snapshot: Snapshot) -> Results:
    places = {job.made_from: place for place, job in enumerate(jobs(snapshot))}
    files = _result_files(snapshot)
    if {file.made_from for file in files} != places.keys():
        raise StaleError(_CHANGED)
    tables = merged(
        {file.kind.removeprefix("report_"): file.scan().collect()}
        for file in sorted(files, key=lambda file: places[str(file.made_from)])
    )
    versions = {version.clock: version.number for version in reported_versions(snapshot)}
    schema = {"clock": pl.String, "version": pl.Int32}
    snapshot.connection.register(
        "reported", pl.DataFrame(list(versions.items()), schema, orient="row")
    )
    catalog = {name: snapshot.frame(query) for name, query in _CATALOG.items()}
    return Results(
        tables | catalog, versions, snapshot.get_property("split_rule"), code_version(), now()
    )


def _result_files(snapshot: Snapshot) -> list[StoredFile]:
    return [file for file in snapshot.files() if file.kind in REPORT_RELATIONS]


def _keep_only(transaction: Transaction, current: Collection[str]) -> None:
    """Files are dropped by kind and owner, which two analyses may share."""
    files = _result_files(transaction)
    dropped = {(file.kind, file.owner) for file in files if file.made_from not in current}
    for kind, owner in dropped:
        transaction.drop_files(kind, owner)
    for file in files:
        if (file.kind, file.owner) in dropped and file.made_from in current:
            transaction.add_file(file, file.kind, file.owner, file.made_from)
