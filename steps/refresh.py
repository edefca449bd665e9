"""Keeps what is derived from the canonical tables in step with them."""

from contextlib import suppress

from senesce.schemas.errors import NotPossibleError
from senesce.schemas.settings import Settings
from senesce.steps.due import feature_sets_to_keep
from senesce.steps.materialize import materialize
from senesce.steps.score import score
from senesce.warehouse.registry import Version
from senesce.warehouse.store import Warehouse


def refresh(warehouse: Warehouse, settings: Settings) -> None:
    """After an unload: no version, aliased or not, may keep scores from the mistaken rows."""
    for feature_set in feature_sets_to_keep(warehouse):
        with suppress(NotPossibleError):
            materialize(warehouse, feature_set, settings)
    with warehouse.snapshot() as snapshot:
        rows = snapshot.rows(
            "SELECT clock, version FROM model_registry "
            "WHERE clock || '@' || version IN (SELECT owner FROM files WHERE kind = 'scores')"
        )
    score(warehouse, [Version(row["clock"], row["version"]) for row in rows])
