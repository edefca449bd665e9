"""Prefect events and artifacts. They hold names, outcomes and aggregates, and nobody's results."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from prefect.artifacts import create_table_artifact
from prefect.events import emit_event

from senesce.schemas.privacy import SMALLEST_GROUP
from senesce.warehouse.registry import Version
from senesce.warehouse.store import Warehouse


def emit(what: str, kind: str, name: str, warehouse: Warehouse, **payload: Any) -> None:
    """The event `senesce.<what>`, about the resource `senesce.<kind>.<name>`."""
    resource = {
        "prefect.resource.id": f"senesce.{kind}.{name}",
        "prefect.resource.name": name,
        "senesce.warehouse": str(warehouse.root),
    }
    emit_event(f"senesce.{what}", resource, payload=payload)


def leave_table(key: str, description: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        key = re.sub(r"[^a-z0-9]", "-", f"senesce-{key}")  # all that Prefect allows
        create_table_artifact([dict(row) for row in rows], key=key, description=description)


def leave_validation(warehouse: Warehouse, load: int) -> None:
    """Which checks passed and which did not. Their counts and medians stay in the warehouse."""
    with warehouse.snapshot() as snapshot:
        rows = snapshot.rows(
            """SELECT stage, name AS "check", outcome, count(*) AS checks,
                string_agg(DISTINCT field, ', ' ORDER BY field)
                    FILTER (outcome <> 'passed') AS fields
            FROM validation_results WHERE load_id = ? GROUP BY stage, name, outcome
            ORDER BY outcome = 'passed', outcome, stage, name""",
            [load],
        )
    leave_table("validation", f"The checks on load {load}", rows)


def leave_metrics(warehouse: Warehouse, version: Version) -> None:
    with warehouse.snapshot() as snapshot:
        rows = snapshot.rows(
            """SELECT split, subgroup, metric, round(value, 4) AS value,
                round(ci_low, 4) AS ci_low, round(ci_high, 4) AS ci_high, n
            FROM model_metrics WHERE clock = ? AND version = ? AND n >= ? ORDER BY rowid""",
            [*version.key, SMALLEST_GROUP],
        )
    leave_table(f"metrics-{version.clock}", f"The accuracy of {version}", rows)
