"""Scoring a file or a frame with any model. Nothing in the warehouse changes."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from senesce.etl.options import ReadOptions
from senesce.etl.results import read_results
from senesce.models.clocks.published import PUBLISHED, imputing_from
from senesce.models.drift import drifted
from senesce.models.model import Model
from senesce.models.model_file import read_model
from senesce.models.scoring import score
from senesce.schemas.errors import InputError
from senesce.schemas.location import warehouse_path
from senesce.schemas.wording import first_few

_COLUMNS_NAMED = 20


@dataclass(frozen=True)
class Predicted:
    scores: pl.DataFrame
    id_column: str | None
    notes: list[str]


def load_model(
    reference: str | Path,
    warehouse: Path | str | None = None,
    impute_from: str | Path | None = None,
) -> Model:
    """A published clock's name, `clock@alias`, `clock@version`, or an exported file."""
    name = str(reference)
    if impute_from:
        return imputing_from(load_model(name, warehouse), load_model(impute_from, warehouse))
    if name in PUBLISHED:
        return PUBLISHED[name]()
    if Path(name).is_file():
        return read_model(Path(name))
    if "." in name or "/" in name:
        raise InputError(f"There is no model file {name}.")
    from senesce.steps.stored_model import stored_model
    from senesce.warehouse.registry import resolve
    from senesce.warehouse.store import Warehouse

    with Warehouse(warehouse_path(warehouse)).snapshot() as snapshot:
        return stored_model(snapshot, resolve(snapshot, name))


def predict(model: Model, source: Any, options: ReadOptions, explain: bool = False) -> Predicted:
    results = read_results(source, options, model.transform.markers)
    frame = results.frame
    absent = [name for name in model.used_markers if name not in frame.columns]
    if absent and model.partial_panel is None:
        raise InputError(
            f"{model.clock} needs every one of its markers, and there is no column for "
            f"{', '.join(absent)}. Add them, or name a trained version with --impute-from."
        )
    scores = score(model, frame, explain=explain)
    scores = pl.concat([frame.select("id", "visit"), scores], how="horizontal").select(
        pl.col("id").alias(results.id_column or "row"),
        pl.lit(model.clock).alias("clock"),
        pl.lit(model.version, pl.Int32).alias("version"),
        "visit",
        *scores.columns[: (split := scores.columns.index("n_imputed"))],
        pl.lit("external").alias("basis"),
        pl.lit(False).alias("in_analysis_sample"),
        *scores.columns[split:],
    )
    notes = []
    if results.unused:
        notes.append(f"Columns not used: {first_few(results.unused, _COLUMNS_NAMED)}.")
    if shifts := drifted(model, frame):
        listed = ", ".join(f"{name} {shift:+.1f} SD" for name, shift in shifts.items())
        notes.append(f"This cohort has drifted from the training data: {listed}.")
    if unscored := scores["biological_age"].null_count():
        notes.append(f"{unscored:,} of {scores.height:,} rows have no score; their flags say why.")
    return Predicted(scores, results.id_column, notes)


@dataclass(frozen=True, repr=False)
class Scorer:
    """A model ready to use, as `senesce.load` gives it. For research; no score is a diagnosis."""

    model: Model

    def __repr__(self) -> str:
        return f"Scorer({self.clock}{f'@{self.version}' if self.version else ''})"

    @property
    def clock(self) -> str:
        return self.model.clock

    @property
    def version(self) -> int | None:
        return self.model.version

    @property
    def markers(self) -> list[str]:
        """The markers that the score depends on."""
        return self.model.used_markers

    def predict(
        self, data: Any, *, explain: bool = False, mapping: Path | str | None = None
    ) -> Any:
        """Scores a polars frame, a pandas frame or a file, in the order of its rows.

        A pandas frame gives a pandas frame with its index; the others give a polars frame. Unused
        columns and drift are reported to the `senesce` logger.
        """
        options = ReadOptions(mapping=Path(mapping) if mapping else None)
        predicted = predict(self.model, data, options, explain)
        for note in predicted.notes:
            logging.getLogger("senesce").warning(note)
        scores, ids = predicted.scores, predicted.id_column
        is_pandas = hasattr(data, "iloc")
        is_aligned = (is_pandas or isinstance(data, pl.DataFrame)) and len(data) == len(scores)
        keeps_own_ids = is_aligned and ids in data.columns  # they need not be text
        if not is_pandas:
            return scores.with_columns(data[ids]) if keeps_own_ids else scores
        table = scores.to_pandas()
        if is_aligned:
            table.index = data.index
        if keeps_own_ids:
            table[ids] = data[ids].array
        return table
