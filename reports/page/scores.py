"""Exhibits of one clock: its scores' spread, who has them, their survival, and its inputs."""

from collections.abc import Iterator

import polars as pl

from senesce.models.clocks.registry import CLOCKS
from senesce.reports.names import feature_name, name_of, named
from senesce.reports.page import figures
from senesce.reports.page.layout import (
    NOT_ESTIMATED,
    PEOPLE,
    Cell,
    Cells,
    Exhibit,
    Row,
    count,
    number,
    p_value,
    percent,
    shown,
    table,
    with_interval,
)
from senesce.reports.page.published import BORTZ, MUTZ
from senesce.reports.page.results import Results

SD_GROUPS = {"low": "1 SD or more below", "middle": "Within 1 SD", "high": "Over 1 SD above"}
_MOST_IMPORTANT = 20
_STEPS = (
    "Kaplan-Meier estimates with 95% bands, unadjusted, and rounded to the share that five people "
    "make. They are shown at whole years, once five more have died; a group with fewer deaths has "
    "no curve."
)


def measure(clock: str) -> str:
    return "MileAge delta" if CLOCKS[clock].learns == "age" else "Age acceleration"


def whom(results: Results, clock: str) -> str:
    """Whose scores the outcome analyses use."""
    if CLOCKS[clock].learns == "nothing":
        people = "the whole analysis sample"
    elif CLOCKS[clock].basis == "in_sample":
        people = "the people that it was not trained on"
    else:
        people = "the whole analysis sample, each scored by a fit that left them out"
    return f"{results.reference(clock)}, in {people}."


def distribution(results: Results, clock: str, source: str) -> Iterator[Exhibit]:
    bins, samples = (results.get(name, clock=clock) for name in ("distribution", "samples"))
    if not bins.height:
        return
    bins = bins.with_columns(facet=named("sex"))
    summary: Cells = {
        "Group": shown("sex", name_of),
        **PEOPLE,
        "Mean": shown("mean"),
        "SD": shown("sd"),
        "Median (quartiles)": lambda row: with_interval(row["median"], row["q1"], row["q3"], 1),
    }
    cells: Cells = {
        "Group": "facet",
        "Years": lambda row: f"{number(row['years_from'], 0)} to {number(row['years_to'], 0)}",
        **PEOPLE,
    }
    paper = {
        "enc": f" {BORTZ} found a median of {number(-0.61)} and an interquartile range of 7 years.",
        "mileage": f" {MUTZ} found an SD of 3.75 years.",
    }
    yield Exhibit(
        f"{measure(clock)}: its distribution",
        f"{whom(results, clock)} Bins of fewer than five people are left out."
        + paper.get(clock, ""),
        [table(samples, summary), table(bins, cells, "Bins")],
        figures.histogram(bins, f"{measure(clock)} (years)"),
        source,
    )


def quintile_survival(results: Results, clock: str) -> Iterator[Exhibit]:
    if (rows := results.get("survival", clock=clock, comparison="quintiles")).height:
        names = {"low": "Bottom quintile", "high": "Top quintile"}
        rows = rows.with_columns(
            title="Aged " + pl.col("stratum"), series=pl.col("group_name").replace(names)
        )
        caption = f"{whom(results, clock)} Quintiles are cut within each age group."
        title = "Survival in the top and bottom quintiles of age acceleration"
        yield _survival(rows, title, caption, f"{BORTZ}, Figure 4b to d")


def grouped_survival(results: Results, clock: str, source: str) -> Iterator[Exhibit]:
    if (rows := results.get("survival", pl.col("comparison") != "quintiles", clock=clock)).height:
        titles = {
            "1 SD": measure(clock),
            "age": "Chronological age",
            "biological_age": "Biological age",
        }
        tiers = {
            "Low, or under 50": ("low", "under 50"),
            "Middle, or 50 to 59": ("middle", "50 to 59"),
            "High, or 60 and over": ("high", "60 and over"),
        }
        series = {group: tier for tier, groups in tiers.items() for group in groups}
        rows = rows.with_columns(
            title=pl.col("comparison").replace(titles), series=pl.col("group_name").replace(series)
        )
        caption = f"{whom(results, clock)} Low and high are over 1 SD from the mean."
        yield _survival(
            rows,
            f"Survival by {measure(clock).replace('Age a', 'age a')}, and by age",
            caption,
            source,
        )


def _survival(rows: pl.DataFrame, title: str, caption: str, source: str) -> Exhibit:
    def heading(row: Row) -> str:
        p = p_value(row["log_rank_p"])
        return f"{row['title']}\nlog-rank p {p.replace('<', '< ') if '<' in p else f'= {p}'}"

    rows = rows.with_columns(
        pl.col("survival", "ci_low", "ci_high") * 100,
        facet=pl.Series([heading(row) for row in rows.iter_rows(named=True)]),
    )
    cells: Cells = {
        "Comparison": "title",
        "Group": "group_name",
        "Years": shown("years", number, 0),
        "At risk": shown("at_risk", count),
        "Deaths so far": lambda row: count(row["deaths"]) if row["years"] else "",
        "Alive, % (95% CI)": lambda r: with_interval(r["survival"], r["ci_low"], r["ci_high"], 1),
        "Log-rank p": lambda row: "" if row["years"] else p_value(row["log_rank_p"]),
    }
    has_steps = pl.col("years").max().over("facet") > 0
    points = rows.with_columns(x="years", y="survival").filter(has_steps)
    svg = ""
    if points.height:
        svg = figures.curves(points, "Years since baseline", "Alive (%)", rule=False, marked=True)
    return Exhibit(title, f"{caption} {_STEPS}", [table(rows, cells)], svg, source)


def characteristics(results: Results, clock: str) -> Iterator[Exhibit]:
    rows = results.get("characteristics", clock=clock)
    if not rows.height:
        return
    found = {(r["group_name"], r["variable"], r["level"]): r for r in rows.iter_rows(named=True)}

    def column(group: str) -> Cell:
        def cell(line: Row) -> str:
            row, total = found[group, line["variable"], line["level"]], found[group, "people", ""]
            if line["variable"] == "people" or (line["level"] and not row["people"]):
                return count(row["people"])
            if line["level"]:
                return f"{count(row['people'])} ({percent(row['people'] / total['people'], 1)})"
            return (
                NOT_ESTIMATED
                if row["sd"] is None
                else f"{number(row['mean'], 1)} ({number(row['sd'], 1)})"
            )

        return cell

    lines = rows.filter(group_name="all").with_columns(opens=pl.col("variable").is_first_distinct())
    cells: Cells = {
        "Characteristic": lambda row: name_of(row["variable"]) * row["opens"],
        "": lambda row: row["level"] or "mean (SD)" * (row["variable"] != "people"),
        **{title: column(group) for group, title in ({"all": "Everyone"} | SD_GROUPS).items()},
    }
    yield Exhibit(
        f"Sample characteristics, by {measure(clock)}",
        f"{whom(results, clock)} Percentages are of the rounded counts. Missing includes those who "
        "were not asked, such as men about the menopause.",
        [table(lines, cells)],
        source=f"{MUTZ}, Table 1",
    )


def importance(
    results: Results, clock: str, title: str, axis: str, digits: int, source: str
) -> Iterator[Exhibit]:
    rows = results.get("model_features", pl.col("importance").is_not_null(), clock=clock)
    if rows.height:
        rows = rows.sort("importance", descending=True, maintain_order=True)
        rows = rows.with_columns(label=named("feature", feature_name), x="importance")
        yield Exhibit(
            f"What matters most to {title}",
            f"The leading inputs of {results.reference(clock)}; the table has them all. Correlated "
            "inputs share their importance.",
            [table(rows, {"Input": "label", "Importance": shown("x", number, digits)})],
            figures.bars(rows.head(_MOST_IMPORTANT), axis),
            source,
        )
