"""One feature set's table: the markers that it keeps, and who is in its analysis sample."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from senesce.features.sets import FeatureSet
from senesce.features.transforms import Transform, fit_transform
from senesce.schemas.checks import Check
from senesce.schemas.errors import InputError, NotPossibleError
from senesce.schemas.frames import check, feature_schema
from senesce.schemas.privacy import SMALLEST_GROUP
from senesce.schemas.settings import FeatureSetSettings
from senesce.schemas.units import DAYS_A_YEAR

_PREGNANT_OR_UNSURE = (1, 2)


@dataclass(frozen=True)
class Cohort:
    table: pl.DataFrame
    """Baseline rows of the people who have a result, in order of id and in natural units."""
    markers: list[str]
    dropped_markers: list[str]
    transform: Transform | None
    """None where nobody is complete."""
    exclusions: pl.DataFrame
    checks: list[Check]


def build_cohort(
    feature_set: FeatureSet,
    participants: pl.DataFrame,
    results: pl.DataFrame,
    settings: FeatureSetSettings,
    ids: Collection[str] | None = None,
) -> Cohort:
    """`results` has, in order of id, the baseline markers of those who have any."""
    participants = _censored(participants, settings.censor_date)
    is_listed = pl.lit(True) if ids is None else pl.col("eid").is_in(ids)
    results = results.filter(is_listed)
    if results.is_empty():
        among = "" if ids is None else " among the listed ids"
        wanted = " and ".join(feature_set.tables)
        raise NotPossibleError(f"the data hold nobody with baseline {wanted}{among}")
    present = [name for name in feature_set.markers if name in results.columns]
    shares = {name: results[name].null_count() / results.height for name in present}
    markers = [name for name in present if shares[name] <= settings.max_missing_share]
    dropped = [name for name in present if name not in markers]

    # Joined on the ids alone, so that the markers are not copied.
    people = results.select("eid").join(participants, "eid", "left", maintain_order="left")
    people = people.hstack(results.select(markers))
    outside = {"not in the id list": ~is_listed} if ids is not None else {}
    outside["no result"] = pl.lit(True)
    others = participants.join(people, "eid", "anti").with_columns(exclusion=_first(outside))
    reasons = _reasons(feature_set, markers)
    people = people.with_columns(exclusion=_first(reasons), is_outlier=False)
    reference = pl.col("exclusion").is_null()
    if feature_set.for_mortality:
        reference &= pl.col("split").ne_missing("test")
    policy = settings.outliers or feature_set.outliers
    transform = None
    if people.select(reference.any()).item():
        transform = fit_transform(people.filter(reference), markers, settings.outlier_iqrs, policy)
        people = people.with_columns(is_outlier=_outliers(people, transform))
        if policy == "exclude":
            reasons["outlier"] = pl.col("is_outlier")
            excluded = pl.when("is_outlier").then(pl.lit("outlier"))
            people = people.with_columns(pl.col("exclusion").fill_null(excluded))

    table = people.select(
        *("eid", "age", "sex", "split", "died", "followup_years", *markers, "is_outlier"),
        "exclusion",
        in_analysis_sample=pl.col("exclusion").is_null(),
    )
    checks = [
        Check("marker_dropped", name, 0, "warning", observed=shares[name], detail="share missing")
        for name in dropped
    ]
    checks += _validate(table, markers, settings.max_missing_share, transform, policy)
    everyone = pl.concat([others, people.select(others.columns)])
    return Cohort(
        table, markers, dropped, transform, _counts(everyone, [*outside, *reasons]), checks
    )


def _first(reasons: dict[str, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(rule).then(pl.lit(name)) for name, rule in reasons.items())


def _reasons(feature_set: FeatureSet, markers: list[str]) -> dict[str, pl.Expr]:
    reasons = {"age or sex unknown": pl.col("age").is_null() | pl.col("sex").is_null()}
    if "metabolites" in feature_set.tables:
        reasons["pregnant or unsure"] = pl.col("pregnant").is_in(_PREGNANT_OR_UNSURE)
        reasons["genetic sex differs"] = pl.col("genetic_sex") != pl.col("sex")
    reasons["missing a marker"] = pl.any_horizontal(not markers, pl.col(markers).is_null())
    if feature_set.for_mortality:
        # A cohort with no deaths on record can still be described and scored.
        unknown = pl.col("followup_years").is_null()
        reasons["no usable follow-up"] = unknown & ~unknown.all()
    return reasons


def _censored(people: pl.DataFrame, censor_date: date | None) -> pl.DataFrame:
    """Ends follow-up at a feature set's own, earlier, date."""
    if censor_date is None:
        return people
    if people.select((pl.col("died").is_not_null() & pl.col("assessed_on").is_null()).any()).item():
        raise NotPossibleError("a feature set's censor_date needs everyone's date of assessment")
    days = (pl.lit(censor_date) - pl.col("assessed_on")).dt.total_days()
    is_cut = (pl.col("followup_years") * DAYS_A_YEAR).round() > days
    years = pl.when(is_cut).then(days / DAYS_A_YEAR).otherwise("followup_years")
    return people.with_columns(
        died=pl.when(days > 0).then(pl.col("died") & ~is_cut),
        followup_years=pl.when(days > 0).then(years),
    )


def _outliers(people: pl.DataFrame, transform: Transform) -> pl.Series:
    return pl.concat(
        pl.Series(transform.apply(rows).cautions["outlier"].sum(axis=1) > 0)
        for rows in people.iter_slices(50_000)
    )


def _validate(
    table: pl.DataFrame,
    markers: list[str],
    max_missing_share: float,
    transform: Transform | None,
    policy: str,
) -> list[Check]:
    fences = transform.natural_fences() if transform else None
    schema = feature_schema(markers, max_missing_share=max_missing_share, fences=fences)
    # Every large cohort has outliers, so they are counted and draw no warning.
    checks = [
        replace(each, outcome="passed", detail=f"outliers, which training will {policy}")
        if (each.name, each.outcome) == ("fences", "failed")
        else each
        for each in check(schema, table)
    ]
    gate = check(schema, table.filter("in_analysis_sample")) if policy == "exclude" else []
    for each in (*checks, *gate):
        if each.outcome == "failed":
            raise InputError(f"The feature table failed its check of {each.field}: {each.name}.")
    return checks


def _counts(people: pl.DataFrame, reasons: list[str]) -> pl.DataFrame:
    steps = pl.DataFrame({"reason": [*reasons, "included"]}).with_row_index("step", 1)
    counts = (
        people.sort("eid")
        .group_by(reason=pl.col("exclusion").fill_null("included"))
        .agg(
            people=pl.len(),
            mean_age=pl.col("age").mean(),
            male_share=(pl.col("sex") == "male").mean(),
            deaths=pl.when(pl.col("died").count() > 0).then(pl.col("died").sum()),
        )
    )
    # The mean of a few people is as good as their own values.
    few = pl.col("people") < SMALLEST_GROUP
    return (
        steps.join(counts, "reason", "left")
        .with_columns(pl.when(~few).then(pl.col("mean_age", "male_share", "deaths")))
        .with_columns(pl.col("people").fill_null(0))
        .sort("step")
    )
