"""One model as a file that scores elsewhere, with no warehouse."""

import json
from dataclasses import replace
from pathlib import Path

from senesce.models.model_file import model_bytes
from senesce.schemas.errors import InputError
from senesce.steps.destination import write_whole
from senesce.steps.stored_model import stored_model
from senesce.warehouse.registry import Version, record, resolve
from senesce.warehouse.store import Warehouse

_ON_THE_CARD = ("created_at", "feature_version", "seed", "code_version", "training_rows")


def export(warehouse: Warehouse, reference: str, path: Path) -> Version:
    with warehouse.snapshot() as snapshot:
        version = resolve(snapshot, reference)
        entry, model = record(snapshot, version), stored_model(snapshot, version)
    if entry["holds_rows"]:
        raise InputError(
            f"{version} holds participants' rows, so it cannot leave the warehouse. Train one "
            "that holds none: mileage without neighbours, mileage-xgboost or mileage-ridge."
        )
    card = {name: entry[name] for name in _ON_THE_CARD} | {"params": json.loads(entry["params"])}
    write_whole(path, model_bytes(replace(model, card=card)), starts_with=b"senesce-model")
    return version
