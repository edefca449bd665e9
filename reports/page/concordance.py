"""Exhibits of how well the mortality clocks rank people: overall, in subgroups, and by panel."""

from collections.abc import Callable, Iterator

import polars as pl

from senesce.reports.discrimination import baseline_of
from senesce.reports.names import name_of, named
from senesce.reports.page import figures, published
from senesce.reports.page.data import SET_NAMES
from senesce.reports.page.layout import (
    SIZE,
    Cell,
    Cells,
    Exhibit,
    P,
    Row,
    beside_theirs,
    count,
    estimate,
    listed,
    number,
    percent,
    plural,
    shown,
    table,
    theirs,
)
from senesce.reports.page.published import BORTZ
from senesce.reports.page.results import Results

C_AXIS = "Harrell's C, with 95% interval"
C_INDEX = estimate("c_index", 3)
_METHODS = {
    "bespoke": "Bespoke model",
    "knn": "kNN imputation",
    "conditional": "Conditional imputation",
}


def gain(row: Row) -> str:
    """Blank for the model that the others are set against."""
    return "" if row["gain_value"] is None else estimate("value", 3, "+", "gain_")(row)


def _published(row: Row) -> published.Published | None:
    is_blood = row["feature_set"] == "blood"
    return published.CONCORDANCE.get((row["clock"], row["subgroup"])) if is_blood else None


def _points(rows: pl.DataFrame) -> pl.DataFrame:
    return beside_theirs(rows.with_columns(x="c_index"), f"{BORTZ}, UK Biobank", _published)


def concordance(results: Results, feature_set: str) -> Iterator[Exhibit]:
    rows = results.get("concordance", feature_set=feature_set)
    if not rows.height:
        return
    ours = "These data (simulated)" if results.is_simulated else "These data"
    rows = rows.with_columns(series=pl.lit(ours), label="clock")
    overall = rows.filter(subgroup="all").sort("c_index", descending=True, maintain_order=True)
    gains = results.get("differences", feature_set=feature_set)
    size, source = overall.row(0, named=True), f"{BORTZ}, Figure 1" * (feature_set == "blood")

    baseline = baseline_of(feature_set)

    def over_baseline(cell: Callable[[Row], str]) -> Cell:
        return lambda row: cell(found) if (found := results.difference(row, baseline)) else ""

    cells: Cells = {
        "Clock": shown("clock", results.reference),
        "C (95% CI)": C_INDEX,
        "Gain over age and sex": over_baseline(estimate("difference", 3, "+")),
        "Uplift": over_baseline(shown("uplift", percent, 0, "+")),
        f"C, {BORTZ} (theirs)": lambda row: theirs(_published(row), 3),
    }
    pairs: Cells = {
        "Clock": "clock",
        "Against": "versus",
        "Difference in C (95% CI)": estimate("difference", 4, "+"),
        **P,
        "Uplift": shown("uplift", percent, 1, "+"),
    }
    better = gains.filter(pl.col("difference") > 0, subgroup="all") if gains.height else gains
    yield Exhibit(
        f"How well each {SET_NAMES[feature_set]} clock predicts death",
        f"The same {count(size['people'])} people of the test split, with {count(size['deaths'])} "
        f"deaths, for every clock; none was trained on them. `{baseline}` is age and sex alone. "
        "Differences are paired, so they can be clear where the intervals overlap. Uplift is the "
        "relative gain in C above 0.5.",
        [
            table(overall, cells),
            table(better, pairs, "Every paired difference"),
        ],
        figures.dots(_points(overall), C_AXIS),
        source and source + "b",
    )
    groups = rows.filter(pl.col("subgroup") != "all")
    if groups.height:
        groups = groups.with_columns(facet=named("subgroup"))
        order = pl.col("clock").replace_strict(overall["clock"], range(overall.height))
        yield Exhibit(
            "The same within subgroups",
            "The sick reported a long-standing illness, disability or infirmity. Deprivation is "
            "Townsend's index, split at the test split's median. C depends on how varied a group "
            "is, so compare clocks within a group and not groups with each other.",
            [table(groups, {"Group": "facet", **SIZE} | cells)],
            figures.dots(_points(groups.sort(order, maintain_order=True)), C_AXIS, across=2),
            source and source + "c",
        )


def _numbered(panels: list[int]) -> str:
    return f"panel{'s' * (len(panels) > 1)} {listed(map(str, sorted(panels)), 'and')}"


def panels(results: Results) -> Iterator[Exhibit]:
    rows = results.get("panels")
    if not rows.height:
        return
    rows = rows.with_columns(
        label=pl.format("{}. {} [{}]", "panel", "name", pl.col("markers").list.len()),
        series=pl.col("method").replace(_METHODS),
        x="c_index",
    )
    rules = {
        title: row["c_index"]
        for clock, title in {"baseline": "Age and sex", "enc": "Every marker"}.items()
        if (row := results.first("concordance", feature_set="blood", clock=clock, subgroup="all"))
    }
    distinct = rows.unique(["markers", "method"], keep="first", maintain_order=True)
    mean = dict(distinct.group_by("method").agg(pl.col("gain_value").mean()).rows())
    cautions = ""
    if repeats := rows.join(distinct, "panel", "anti")["panel"].unique().to_list():
        cautions += f" These data reduce {_numbered(repeats)} to the markers of an earlier panel; "
        cautions += "the means leave repeats out."
    if empty := distinct.filter(bespoke_markers=0)["panel"].unique().to_list():
        cautions += f" For {_numbered(empty)} the protocol kept no marker, so the bespoke model is "
        cautions += "age and sex alone, which flatters imputation."
    cells: Cells = {
        "Panel": "label",
        "Method": "series",
        "C (95% CI)": C_INDEX,
        "Against bespoke": gain,
    }
    contents: Cells = {
        "Panel": "label",
        "Information": shown("information", percent),
        "Bespoke model": lambda row: f"keeps {plural(row['bespoke_markers'], 'marker')}",
        "Markers in these data": lambda row: ", ".join(map(name_of, row["markers"])),
    }
    yield Exhibit(
        "Ten common blood panels",
        f"For each panel, the whole Elastic-Net protocol on its markers alone, against "
        f"{results.reference('enc')} with the other markers imputed. Brackets give how many of its "
        f"markers these data hold. Against the bespoke models, mean C changed by "
        f"{number(mean['knn'], 3, '+')} with the 5 nearest of up to 10,000 training rows ({BORTZ}: "
        f"{number(-0.008, 3)}), and by {number(mean['conditional'], 3, '+')} with the conditional "
        "expectation that `senesce predict` uses. The panels are ours, from common practice. "
        "Information is the share of the age acceleration's variance that a panel explains."
        + cautions,
        [
            table(rows, cells),
            table(rows.filter(method="bespoke"), contents, "What each panel holds"),
        ],
        figures.dots(rows, C_AXIS, rules),
        f"{BORTZ}, Figure 2",
    )
