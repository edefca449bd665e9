"""Great Expectations on a load's aggregate profile, which holds no participant's id or value."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from senesce.etl.findings import FieldProfile
from senesce.schemas.checks import Check, RefusedError
from senesce.schemas.fields import FIELDS
from senesce.schemas.units import COHORT_SIZE, likely_unit, plausible_median

_PROFILE, _RESULTS = "profile.json", "results.json"
_FEWEST_ROWS_KEPT = 0.9
_MISSINGNESS_DRIFT = 0.1
_MEDIAN_DRIFT_IN_SDS = 0.25
_STANDARD_ERRORS = 4

Earlier = Mapping[tuple[str, str | None, int | None], Mapping[str, Any]]
"""The latest row of `validation_results` for each check, field and visit."""


class _Measure(NamedTuple):
    """A figure of the profile, its expected range, and the check if it lies outside that."""

    value: float
    low: float
    high: float
    otherwise: Check


def stage_profile(
    folder: Path,
    profiles: Sequence[tuple[str, Sequence[FieldProfile]]],
    earlier: Earlier,
    max_missing_shares: Mapping[str, float],
    trusted_units: Collection[str] = (),
) -> None:
    """Writes what `validate_staged` needs, from each file's name and profile."""
    measures = [
        measure
        for source, profile in profiles
        for measure in (
            *_missingness(profile, max_missing_shares),
            *_medians(source, profile, trusted_units),
            *_drift(profile, earlier),
        )
    ]
    rows = [each._asdict() | {"otherwise": asdict(each.otherwise)} for each in measures]
    (folder / _PROFILE).write_text(json.dumps(rows))


def validate_staged(folder: Path) -> None:
    """Checks the profile staged in `folder` and leaves the results beside it; raises on a fault."""
    rows = json.loads((Path(folder) / _PROFILE).read_text())
    unexpected = _unexpected(rows) if rows else set()
    results = [
        row["otherwise"] | ({} if place in unexpected else {"outcome": "passed", "detail": ""})
        for place, row in enumerate(rows)
    ]
    (Path(folder) / _RESULTS).write_text(json.dumps(results))
    require_passed(Check(**row) for row in results)


def require_passed(results: Iterable[Check]) -> None:
    if faults := [each.detail for each in results if each.outcome == "failed"]:
        others = f" validation_results lists {len(faults) - 1} more." if faults[1:] else ""
        raise RefusedError(faults[0] + others)


def staged_results(folder: Path) -> list[Check]:
    path = folder / _RESULTS
    return [Check(**row) for row in json.loads(path.read_text())] if path.exists() else []


def _unexpected(rows: list[dict[str, Any]]) -> set[int]:
    """The places of the measures that are out of range."""
    import great_expectations as gx
    import pandas as pd
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    asset = context.data_sources.add_pandas("load").add_dataframe_asset("profile")
    frame = pd.DataFrame(rows, columns=["value", "low", "high"], dtype=float)
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    in_order = gx.expectations.ExpectColumnPairValuesAToBeGreaterThanB
    suite = gx.ExpectationSuite(
        "profile",
        [
            in_order(column_A="value", column_B="low", or_equal=True),
            in_order(column_A="high", column_B="value", or_equal=True),
        ],
    )
    results = batch.validate(suite, result_format="COMPLETE").results
    return {place for each in results for place in each.result["unexpected_index_list"]}


def _missingness(
    profile: Sequence[FieldProfile], max_shares: Mapping[str, float]
) -> Iterator[_Measure]:
    """Only a share of UK Biobank has NMR, so a marker is set against the fullest in its table."""
    fullest: dict[tuple[str, int | None], int] = defaultdict(int)
    for each in profile:
        place = FIELDS[each.field].table, each.visit
        fullest[place] = max(fullest[place], each.present)
    for each in profile:
        table = FIELDS[each.field].table
        share = 1 - each.present / each.rows
        limit, detail = 1.0, ""
        if not each.visit and table in max_shares and fullest[table, each.visit]:
            limit = 1 - (1 - max_shares[table]) * fullest[table, each.visit] / each.rows
            detail = f"missing in over {max_shares[table]:.0%} of the people with results"
        elif not each.visit:
            limit, detail = 1 - 0.5 / each.rows, "blank for everyone"
        check = Check("missingness", each.field, each.visit, "warning", each.rows, share, detail)
        yield _Measure(share, 0, limit + 1e-12, check)


def _medians(
    source: str, profile: Iterable[FieldProfile], trusted: Collection[str]
) -> Iterator[_Measure]:
    for each in profile:
        field = FIELDS[each.field]
        if each.median is None or not field.is_marker:
            continue
        unit = None if field.name in trusted else likely_unit(field, each.median, each.present)
        is_cohort = each.present >= COHORT_SIZE
        if not (is_cohort or unit):
            continue
        # The median of a few people is too near to being one person's result to be kept.
        shown = _rounded(each.median) if is_cohort else None
        detail = "a median that is unusual for a cohort"
        if unit:
            detail = (
                f"{source} was refused. Its {field.name} looks to be in {unit}, not {field.unit}. "
                f'If so, name the column "{field.name} ({unit})" or give its unit in a mapping '
                f"file; if not, list {field.name} in the setting ingest.trusted_units."
            )
        outcome: Any = "failed" if unit else "warning"
        check = Check("median", field.name, each.visit, outcome, each.present, shown, detail)
        yield _Measure(each.median, *plausible_median(field), check)


def _drift(profile: Iterable[FieldProfile], earlier: Earlier) -> Iterator[_Measure]:
    """Against the last load that had the same field, allowing for chance in small files."""
    counted = False
    for each in profile:
        place = each.field, each.visit
        if before := earlier.get(("missingness", *place)):
            if not counted:
                detail = f"fewer people than the {before['count']:,} last loaded with these fields"
                check = Check("row_count", outcome="warning", count=each.rows, detail=detail)
                yield _Measure(each.rows, _FEWEST_ROWS_KEPT * before["count"], sys.maxsize, check)
                counted = True
            change = 1 - each.present / each.rows - before["observed"]
            margin = _MISSINGNESS_DRIFT + 0.5 * _chance(each.rows, before["count"])
            detail = "missing in a different share of people than when last loaded"
            check = Check("missingness_drift", *place, "warning", each.rows, change, detail)
            yield _Measure(change, -margin, margin, check)
        before = earlier.get(("median", *place))
        if before and before["observed"] and each.median and each.present >= COHORT_SIZE:
            sds = _MEDIAN_DRIFT_IN_SDS + 1.25 * _chance(each.present, before["count"])
            factor = math.exp(sds * (FIELDS[each.field].spread or 0))
            ratio = _rounded(each.median) / before["observed"]
            detail = "a median that has moved since it was last loaded"
            check = Check("median_drift", *place, "warning", each.present, ratio, detail)
            yield _Measure(ratio, 1 / factor, factor, check)


def _chance(rows: int, other_rows: int) -> float:
    """How far apart, in standard deviations, two samples' means may lie by chance."""
    return _STANDARD_ERRORS * math.sqrt(1 / rows + 1 / other_rows)


def _rounded(median: float) -> float:
    return float(f"{median:.3g}")
