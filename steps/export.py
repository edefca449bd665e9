"""One model as a file that scores elsewhere, with no warehouse."""

import json
from pathlib import Path

from senesce.models.model_file import MAGIC, relabelled
from senesce.schemas.errors import InputError
from senesce.steps.destination import write_whole
from senesce.warehouse.registry import Version, model_file, record, resolve
from senesce.warehouse.store import Warehouse

_ON_THE_CARD = ("created_at", "feature_version", "seed", "code_version", "training_rows")


def export(warehouse: Warehouse, reference: str, path: Path) -> Version:
    with warehouse.snapshot() as snapshot:
        version = resolve(snapshot, reference)
        entry, stored = record(snapshot, version), model_file(snapshot, version).verified()
    if entry["holds_rows"]:
        raise InputError(
            f"{version} holds participants' rows, so it cannot leave the warehouse. Train one "
            "that holds none: mileage without neighbours, mileage-xgboost or mileage-ridge."
        )
    card = {name: entry[name] for name in _ON_THE_CARD} | {"params": json.loads(entry["params"])}
    write_whole(path, relabelled(stored, version.number, card), starts_with=MAGIC)
    return version
