"""Pandera schemas, derived from the field dictionary: the row-level gate on types and ranges."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaErrors

from senesce.schemas.checks import Check
from senesce.schemas.codings import DO_NOT_KNOW, PREFER_NOT_TO_ANSWER, Coding
from senesce.schemas.fields import FIELDS, Field

DTYPES: dict[str, Any] = {
    "DOUBLE": pl.Float64,
    "INTEGER": pl.Int32,
    "INTEGER[]": pl.List(pl.Int32),
    "DATE": pl.Date,
    "BOOLEAN": pl.Boolean,
    "VARCHAR": pl.String,
}
SEXES = ("female", "male")


def part_schema(fields: Iterable[Field]) -> pa.DataFrameSchema:
    """The rule for rows of a canonical table: an id, and only values that the fields allow.

    All columns are tested in one query, which for hundreds is many times faster than one each.
    """
    rules = {field.name: _allowed(field) for field in fields}
    rules["eid"] = pl.col("eid").is_not_null()
    holds = [rule.all().alias(name) for name, rule in rules.items()]
    allowed = pa.Check(
        lambda data: data.lazyframe.select(holds).select(pl.all_horizontal(pl.all())),
        name="allowed_values",
    )
    return pa.DataFrameSchema(checks=[allowed])


def type_schema(fields: Iterable[Field]) -> pa.DataFrameSchema:
    """The columns of a canonical table and their types."""
    columns = {field.name: pa.Column(DTYPES[field.sql_type], nullable=True) for field in fields}
    return pa.DataFrameSchema({"eid": pa.Column(pl.String), **columns}, strict=True)


def feature_schema(
    markers: Iterable[str],
    *,
    max_missing_share: float,
    fences: Mapping[str, tuple[float, float]] | None = None,
) -> pa.DataFrameSchema:
    """The rule for a feature table in natural units. It may have further columns."""
    columns = {
        "eid": pa.Column(pl.String),
        "age": pa.Column(pl.Float64, _rule("range", _allowed(FIELDS["age"])), nullable=True),
        "sex": pa.Column(pl.String, _rule("coding", _allowed(FIELDS["sex"])), nullable=True),
    }
    for name in markers:
        marker = pl.col(name)
        checks = [
            _rule("range", _allowed(FIELDS[name])),
            _rule("missing_share", marker.is_null().mean().fill_null(0) <= max_missing_share),
        ]
        if FIELDS[name].log:
            checks.append(_rule("log_domain", marker >= 0))
        if fences and name in fences:
            checks.append(_rule("fences", marker.is_between(*fences[name])))
        columns[name] = pa.Column(pl.Float64, checks, nullable=True)
    return pa.DataFrameSchema(columns)


def check(schema: pa.DataFrameSchema, frame: pl.DataFrame) -> list[Check]:
    """Every check of the schema, passed or failed. Pandera's errors quote rows; these do not."""
    failed: dict[tuple[str, str | None], Check] = {}
    try:
        schema.validate(frame, lazy=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            found = _failure(error, frame)
            failed[found.name, found.field] = found
    declared: list[tuple[str, str | None]] = [(each.name, None) for each in schema.checks]
    for name, column in schema.columns.items():
        if name in frame.columns:
            declared += [("type", name), *((each.name, name) for each in column.checks)]
    return [Check(*each) for each in declared if each not in failed] + list(failed.values())


def _failure(error: Any, frame: pl.DataFrame) -> Check:
    reason, column = error.reason_code.name, error.schema.name
    if reason in ("COLUMN_NOT_IN_DATAFRAME", "COLUMN_NOT_IN_SCHEMA"):
        detail = "absent" if reason.endswith("DATAFRAME") else "not expected"
        return Check("columns", str(error.failure_cases), outcome="failed", detail=detail)
    if reason == "WRONG_DATATYPE":
        detail = f"{frame.schema[column]}, not {error.schema.dtype}"
        return Check("type", column, outcome="failed", detail=detail)
    if reason == "SERIES_CONTAINS_NULLS":
        return Check("present", column, outcome="failed", count=len(error.failure_cases))
    name = error.check.name
    if name == "missing_share" and reason != "CHECK_ERROR":
        count = frame[column].null_count()
        return Check(name, column, outcome="failed", count=count, observed=count / len(frame))
    cases = error.failure_cases
    count = len(cases) if column and isinstance(cases, pl.DataFrame) else None
    return Check(name, column, outcome="failed", count=count)


def _rule(name: str, holds: pl.Expr) -> pa.Check:
    return pa.Check(lambda data: data.lazyframe.select(holds), name=name)


def _allowed(field: Field) -> pl.Expr:
    """True or null for a value that the field can have."""
    values = pl.col(field.name)
    codes = list(field.coding.labels) if isinstance(field.coding, Coding) else []
    match field.kind:
        case "number":
            return values.is_between(field.low, field.high)
        case "count":
            no_answer = values.is_in([DO_NOT_KNOW, PREFER_NOT_TO_ANSWER])
            return values.is_between(field.low, field.high) | no_answer
        case "choice":
            return values.is_in(codes)
        case "choices":
            return values.list.eval(pl.element().is_in(codes)).list.all()
        case "sex":
            return values.is_in(SEXES)
    return pl.lit(True)
