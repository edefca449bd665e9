"""What every analysis shares: its tidy tables, its estimates, and its reason for giving none."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr

from senesce.features.health import UKB_FIELDS
from senesce.models.cox.concordance import Concordance, Estimate
from senesce.models.evaluation import NOT_AVAILABLE
from senesce.reports.disclosure import protected
from senesce.schemas.errors import NotPossibleError
from senesce.schemas.privacy import SMALLEST_GROUP

Tables = dict[str, pl.DataFrame]
"""Tidy frames by name; the warehouse shows each as `report_<name>`."""

FEWEST_PEOPLE = 50
_FIELDS_LISTED = 12


def tidy(**rows: Iterable[Mapping[str, Any]]) -> Tables:
    """The only way out of an analysis, so no count leaves one unrounded."""
    frames = {
        name: pl.DataFrame(list(each), infer_schema_length=None) for name, each in rows.items()
    }
    return {name: protected(frame) for name, frame in frames.items() if frame.height}


def absent(analysis: str, reason: object) -> Tables:
    return tidy(absent=[{"analysis": analysis, "reason": str(reason)}])


def attempt(analysis: str, compute: Callable[..., Tables], *inputs: Any) -> Tables:
    try:
        return compute(*inputs) or absent(analysis, "there are too few people")
    except NotPossibleError as error:
        return absent(analysis, error)


def merged(parts: Iterable[Tables]) -> Tables:
    frames: dict[str, list[pl.DataFrame]] = {}
    for part in parts:
        for name, frame in part.items():
            frames.setdefault(name, []).append(frame)
    return {name: pl.concat(each, how="diagonal_relaxed") for name, each in frames.items()}


def interval(name: str, estimate: Estimate, ratio: bool = False) -> dict[str, float]:
    """`ratio` says that the estimate is its logarithm."""
    values = np.array([estimate.value, estimate.low, estimate.high])
    with np.errstate(over="ignore"):
        values = np.exp(values) if ratio else values
    return dict(zip((name, "ci_low", "ci_high"), values.tolist(), strict=True))


def with_p(name: str, estimate: Estimate, ratio: bool = False) -> dict[str, float]:
    """The same with Wald's two-sided p."""
    p = 2 * ndtr(-abs(estimate.value / estimate.se)) if estimate.se > 0 else np.nan
    return interval(name, estimate, ratio) | {"p": float(p)}


def against_first(c: Concordance, place: int) -> dict[str, float]:
    """One risk's C, and its paired gain over the first risk's."""
    gain = c.difference(place, 0) if place else NOT_AVAILABLE
    gains = {f"gain_{key}": value for key, value in with_p("value", gain).items()}
    return interval("c_index", c.interval(place)) | gains


def size(rows: pl.DataFrame) -> dict[str, int]:
    return {"people": rows.height, "deaths": int(rows["died"].sum())}


def followed(rows: pl.DataFrame) -> pl.DataFrame:
    """The people with follow-up, if enough of them died."""
    rows = rows.drop_nulls(["died", "followup_years"])
    if not rows.height:
        raise NotPossibleError("it needs deaths: load fields 53 and 40000, or the death table")
    if rows["died"].sum() < SMALLEST_GROUP:
        raise NotPossibleError("there are too few deaths")
    return rows


def is_measured(rows: pl.DataFrame, column: str) -> bool:
    return rows[column].count() >= FEWEST_PEOPLE and rows[column].drop_nulls().n_unique() > 1


def needs(column: str) -> str:
    """Why an analysis of this column of `features_health` was not made."""
    fields = UKB_FIELDS[column]
    listed = f"field{'s' * (len(fields) > 1)} {', '.join(map(str, fields))}"
    if len(fields) > _FIELDS_LISTED:
        listed = f"the {len(fields)} fields of its items, which `senesce fields` lists"
    if column == "unhealthy":
        listed += ", and your own list of codes in the setting ingest.unhealthy_illness_codes"
    return f"it needs {listed}"
