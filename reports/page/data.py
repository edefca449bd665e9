"""The sections on data quality and on the registry, from the catalog's tables."""

from collections.abc import Iterator

import polars as pl

from senesce.models.clocks.registry import CLOCKS
from senesce.reports.disclosure import protected, rounded
from senesce.reports.findings import FEWEST_PEOPLE
from senesce.reports.names import name_of, named
from senesce.reports.page import figures
from senesce.reports.page.layout import (
    NOT_ESTIMATED,
    PEOPLE,
    Cells,
    Exhibit,
    Row,
    Section,
    count,
    number,
    percent,
    plural,
    shown,
    table,
)
from senesce.reports.page.results import Results
from senesce.schemas.fields import BLOOD, FIELDS

SET_NAMES = {"blood": "blood", "nmr": "metabolomic", "both": "blood and metabolomic"}
_STAGES = {
    "file": "Rows and cells of each file (pandera)",
    "profile": "Aggregate profile (Great Expectations)",
    "cohort": "Follow-up and censoring",
    "features": "Feature tables (pandera)",
}
# The stored words of these two hold an exact count, or lean on a column that is not shown.
_WORDING = {
    "row_count": "people, fewer than were last loaded with the same fields",
    "marker_dropped": "left out of the features: too often missing",
}
_MOST_MISSING = 20


def quality(results: Results) -> Section:
    checks = results.get("checks")
    warnings = checks.filter(pl.col("outcome") != "passed")
    opening = "No extract has been loaded. Run `senesce run FILE`."
    if checks.height:
        opening = (
            f"The data in force went through {plural(checks.height, 'check')}, which gave "
            f"{plural(warnings.height, 'warning')}. A file that fails a check is refused whole."
        )
    exhibits = [*_loads(results), *_checks(checks, warnings), *_profile(checks)]
    return Section("quality", "Data quality", [opening], exhibits)


def _loads(results: Results) -> Iterator[Exhibit]:
    if (loads := results.get("loads")).height:
        cells: Cells = {
            "Load": "load_id",
            "File": "file",
            "Day": lambda row: f"{row['loaded_at']:%d %b %Y}",
            "Fate": lambda row: row["status"] + " (simulated)" * row["simulated"],
            "Rows": lambda row: "" if row["rows"] is None else count(row["people"]),
            "Checksum": lambda row: f"sha256:{row['sha256'][:6]}" if row["sha256"] else "",
        }
        caption = "Every file that was offered; `senesce status` says why any was refused."
        for check in results.get("checks", name="censor_date").tail(1).to_dicts():
            caption += f" Censor date: {check['detail']}."
        yield Exhibit(
            "Loads", caption, [table(protected(loads.with_columns(people="rows")), cells)]
        )


def _checks(checks: pl.DataFrame, warnings: pl.DataFrame) -> Iterator[Exhibit]:
    if not checks.height:
        return
    stages = checks.group_by("stage", maintain_order=True).agg(
        checks=pl.len(),
        warned=(pl.col("outcome") != "passed").sum(),
        kinds=pl.col("name").unique().sort().str.replace_all("_", " ").str.join(", "),
    )
    stages = stages.sort(pl.col("stage").replace_strict(list(_STAGES), range(4), default=4))
    summary: Cells = {
        "Stage": lambda row: _STAGES.get(row["stage"]) or row["stage"],
        "What is checked": "kinds",
        "Outcome": lambda row: (
            f"{plural(row['warned'], 'warning')} in {plural(row['checks'], 'check')}"
        ),
    }
    counted = pl.col("count").is_not_null() & (
        (pl.col("stage") != "profile") | (pl.col("name") == "row_count")
    )
    cells: Cells = {
        "Where": lambda row: f"load {row['load_id']}" if row["load_id"] else row["feature_version"],
        "Field": "field",
        "Visit": "visit",
        "Count": lambda row: count(row["people"]) if row["counted"] else "",
        "Finding": lambda row: _WORDING.get(row["name"]) or row["detail"] or row["name"],
    }
    listed = table(
        protected(warnings.with_columns(people="count", counted=counted)), cells, "Warnings"
    )
    caption = "The relation `validation_results` holds every check."
    yield Exhibit("Checks", caption, [table(stages, summary), listed])


def _profile(checks: pl.DataFrame) -> Iterator[Exhibit]:
    profile = checks.filter(pl.col("visit").fill_null(0) == 0, stage="profile")
    latest = profile.unique(["name", "field"], keep="last", maintain_order=True)
    medians = latest.filter(name="median").select("field", median="observed", verdict="outcome")
    rows = (
        latest.filter(name="missingness")
        .join(medians, "field", "left", maintain_order="left")
        .with_columns(missing=rounded((pl.col("observed") * pl.col("count")).round()))
        .with_columns(share=pl.col("missing") / rounded(pl.col("count")))
        .sort("share", descending=True, nulls_last=True, maintain_order=True)
    )
    if not rows.height:
        return
    cells: Cells = {
        "Field": shown("field", name_of),
        "Missing": shown("missing", count),
        "Share": shown("share", percent, 1),
        "Median": lambda row: "" if row["median"] is None else f"{row['median']:g}",
        "Unit": lambda row: FIELDS[row["field"]].unit,
        "Expectations": lambda r: "warning" if "warning" in (r["outcome"], r["verdict"]) else "met",
    }
    worst = rows.filter(pl.col("field").is_in(BLOOD)).drop_nulls("share").head(_MOST_MISSING)
    worst = worst.select(label=named("field"), x=100 * pl.col("share"))
    yield Exhibit(
        "Great Expectations: missingness and medians at baseline",
        "Each field as it was last loaded. A median is checked against the range that is usual "
        "for a cohort, which catches a wrong unit."
        + " The figure shows the blood markers that are most often missing."
        * bool(worst.height),
        [table(rows, cells)],
        figures.bars(worst, "Missing (% of all rows)") if worst.height else "",
    )


def exclusion_flow(results: Results, feature_set: str, source: str = "") -> Iterator[Exhibit]:
    steps = results.get("exclusions", feature_set=feature_set)
    if not steps.height:
        return
    people, men = pl.col("people"), (pl.col("male_share") * pl.col("people")).round()
    is_last = pl.col("reason") == "included"
    is_mixed = rounded(people - men).is_not_null() & (people >= FEWEST_PEOPLE)
    steps = steps.with_columns(
        at_risk=pl.when(is_last).then(people).otherwise(people.sum() - people.cum_sum()),
        male_share=pl.when(is_mixed).then(rounded(men) / rounded(people)),
        mean_age=pl.when(people >= FEWEST_PEOPLE).then("mean_age"),
        has_deaths=pl.col("deaths").is_not_null(),
    )
    everyone = pl.DataFrame({"reason": "participants", "people": steps["people"].sum()})
    steps = protected(
        pl.concat([everyone.with_columns(at_risk=people), steps], how="diagonal_relaxed")
    )
    titles = {"participants": "All participants", "included": "Analysis sample"}
    cells: Cells = {
        "Step": lambda row: titles.get(row["reason"], f"Left out: {row['reason']}"),
        **PEOPLE,
        "Remaining": shown("at_risk", count),
        "Mean age": shown("mean_age", number, 1),
        "Men": shown("male_share", percent),
        "Deaths": lambda row: count(row["deaths"]) if row["has_deaths"] else NOT_ESTIMATED,
    }
    features = results.first("features", feature_set=feature_set) or {}
    markers = plural(len(features["markers"]), "marker")
    dropped = ", ".join(map(name_of, features["dropped_markers"]))
    yield Exhibit(
        f"Who is in the {SET_NAMES[feature_set]} analysis sample",
        f"Feature version {features['feature_version']}, of {markers}. Each person is counted "
        "under the first reason that applies."
        + f" Markers dropped as too often missing: {dropped}."
        * bool(dropped),
        [table(steps, cells)],
        source=source,
    )


def registry(results: Results) -> Section:
    versions, exhibits = results.get("registry"), []
    if not versions.height:
        return Section(
            "registry", "Registry", ["No clock has been trained. Run `senesce train main`."]
        )

    def role(row: Row) -> str:
        marks = [row["aliases"], row["status"] != "stored" and row["status"]]
        marks.append(row["trained_on_withdrawn"] and "trained on people who withdrew")
        return "; ".join(mark for mark in marks if mark)

    cells: Cells = {
        "Version": lambda row: f"{row['clock']}@{row['version']}",
        "Model": lambda row: CLOCKS[row["clock"]].title,
        "Reported": lambda row: "yes" * (results.versions.get(row["clock"]) == row["version"]),
        "Standing": role,
        "Features": "feature_version",
        "Training rows": shown("people", count),
        "Trained": lambda row: f"{row['created_at']:%d %b %Y}",
    }
    rows = protected(versions.with_columns(people="training_rows"))
    exhibits.append(
        Exhibit(
            "Versions",
            "`senesce models show` gives each one's settings and metrics.",
            [table(rows, cells)],
        )
    )
    if (promotions := results.get("promotions")).height:
        history: Cells = {
            "Day": lambda row: f"{row['promoted_at']:%d %b %Y}",
            "Action": "action",
            "Version": lambda row: f"{row['clock']}@{row['version'] or 'none'}",
            "Reason": "reason",
        }
        exhibits.append(Exhibit("Promotions", "In order of time.", [table(promotions, history)]))
    opening = "Each clock is reported at its production version, or else at its candidate."
    return Section("registry", "Registry", [opening], exhibits)
