"""A model as one file without pickle: a line naming the format, a SHA-256, then NumPy's npz."""

import hashlib
import io
import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from senesce.features.transforms import Transform
from senesce.models.model import Model
from senesce.models.partial_panel import PartialPanel
from senesce.models.state import Arrays, nest, unnest
from senesce.schemas.errors import InputError

MAGIC, FORMAT_VERSION = b"senesce-model ", 1
# A file names its predictor by one of these keys, and so can make us import nothing else.
_PREDICTORS = {
    "linear": ("predictor", "LinearPredictor"),
    "forest": ("clocks.rsf", "ForestPredictor"),
    "additive": ("clocks.spline", "AdditivePredictor"),
    "age": ("clocks.mileage", "AgePredictor"),
}


def model_bytes(model: Model) -> bytes:
    trend = model.age_and_sex_trend
    header = {
        "clock": model.clock,
        "version": model.version,
        "card": model.card,
        "predictor": model.predictor.kind,
        "transform": model.transform.to_json(),
        "age_and_sex_trend": None if trend is None else trend.tolist(),
    }
    arrays = nest("predictor", model.predictor.to_arrays())
    arrays |= nest("partial_panel", vars(model.partial_panel) if model.partial_panel else {})
    return _packed(header, arrays)


def relabelled(path: Path, version: int, card: dict[str, Any]) -> bytes:
    """A model file with its provenance, made without loading its estimator's libraries."""
    header, arrays = _unpacked(path)
    return _packed(header | {"version": version, "card": card}, arrays)


def _packed(header: dict[str, Any], arrays: Arrays) -> bytes:
    arrays = {"header": np.frombuffer(json.dumps(header, default=str).encode(), np.uint8)} | arrays
    body = io.BytesIO()
    np.savez_compressed(body, allow_pickle=False, **arrays)
    checksum = hashlib.sha256(body.getbuffer()).hexdigest().encode()
    return b"%s%d\n%s\n%s" % (MAGIC, FORMAT_VERSION, checksum, body.getvalue())


def _unpacked(path: Path) -> tuple[dict[str, Any], Arrays]:
    with path.open("rb") as file:
        first_line = file.readline(64)
        if not first_line.startswith(MAGIC):
            raise InputError(f"{path} is not a senesce model. Make one with `senesce export`.")
        if first_line.split()[1:] != [b"%d" % FORMAT_VERSION]:
            raise InputError(f"{path} is damaged, or in a newer format: then upgrade senesce.")
        checksum, body = file.readline(65).strip(), file.read()
    if hashlib.sha256(body).hexdigest().encode() != checksum:
        raise InputError(f"{path} does not match its checksum. Export or copy it again.")
    arrays = dict(np.load(io.BytesIO(body), allow_pickle=False))
    return json.loads(arrays.pop("header").tobytes()), arrays


def read_model(path: Path) -> Model:
    header, arrays = _unpacked(path)
    module, name = _PREDICTORS[header["predictor"]]
    kind = getattr(import_module(f"senesce.models.{module}"), name)
    panel, trend = unnest("partial_panel", arrays), header["age_and_sex_trend"]
    return Model(
        clock=header["clock"],
        transform=Transform.from_json(header["transform"]),
        predictor=kind.from_arrays(unnest("predictor", arrays)),
        partial_panel=PartialPanel(**panel) if panel else None,
        age_and_sex_trend=None if trend is None else np.array(trend),
        version=header["version"],
        card=header["card"],
    )
