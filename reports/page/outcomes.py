"""Exhibits of any clocks' associations with health and death."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from senesce.models.clocks.registry import CLOCKS
from senesce.reports.groups import ACCELERATION, PER_SD
from senesce.reports.health import INDICATORS
from senesce.reports.names import name_of, named
from senesce.reports.page import figures, published
from senesce.reports.page.concordance import C_INDEX, gain
from senesce.reports.page.layout import (
    PEOPLE,
    PH,
    SIZE,
    Cells,
    Exhibit,
    P,
    Row,
    beside_theirs,
    count,
    estimate,
    number,
    shown,
    table,
    theirs,
)
from senesce.reports.page.published import MUTZ, Published
from senesce.reports.page.results import Results
from senesce.reports.page.scores import grouped_survival, measure, whom

Paper = Callable[[Row], Published | None]

_CUBIST = "mileage"
_PAPER = f"{MUTZ} (theirs)"
_HAZARD_AXIS = "Hazard ratio against the low group, with 95% interval"
_RATIO: Cells = {
    "Group": "group_name",
    **SIZE,
    "HR (95% CI)": estimate("hazard_ratio"),
    **P,
    **PH,
}
_SERIES = pl.col("group_name").replace(
    {"high": "High group", "positive": "High group", "middle": "Middle group"}
)
_IS_CONTRAST = pl.col("group_name").is_in(["middle", "high", "positive"])
_CUTS = {"1 SD": "Cut at 1 SD from the mean", "10%": "Cut at the outer 10%", "sign": "Cut at zero"}
_COX = (
    "Cox models with age as the time axis, entered at baseline or at 40, adjusted for sex and "
    "baseline age."
)


def outcome_exhibits(results: Results, clocks: Sequence[str]) -> Iterator[Exhibit]:
    def source(figure: str) -> str:
        return f"{MUTZ}, {figure}" * (clocks[0] in results.age_clocks)

    if featured := results.featured(clocks):
        yield from _health(results, clocks, source("Figure 3a"))
        yield from _curves(results, featured, source("Figures 3b and S58"))
        yield from grouped_survival(results, featured, source("Figure 4"))
        yield from _hazards(results, clocks, source("Figures S55 to S57"))
        yield from _strata(results, featured, source("Figure 4 and Table S17"))
        yield from _markers(results, featured, source("Figure 5"))


def _of(results: Results, name: str, clocks: Sequence[str], **equal: object) -> pl.DataFrame:
    return pl.concat([results.get(name, clock=clock, **equal) for clock in clocks])


def _points(rows: pl.DataFrame, value: str, paper: Paper, **roles: pl.Expr | str) -> pl.DataFrame:
    """The groups that were compared with the lowest, the high one first, and the paper's."""
    rows = rows.filter(_IS_CONTRAST, pl.col("ci_low").is_not_null())
    rows = rows.with_columns(x=value, series=_SERIES, **roles).sort("series", maintain_order=True)
    return beside_theirs(rows, f"{MUTZ}, high group", lambda row: _of_high(paper, row))


def _of_high(paper: Paper, row: Row) -> Published | None:
    return paper(row) if row["group_name"] == "high" else None


def _their_health(row: Row) -> Published | None:
    is_theirs = (row["clock"], row["group_name"]) == (_CUBIST, "high")
    return published.HEALTH[row["indicator"]] if is_theirs else None


def _their_hazard(row: Row) -> Published | None:
    key = row["cut_at"], row["stratum"], row["group_name"]
    return published.HAZARDS.get(key) if row["clock"] == _CUBIST else None


def _their_marker(row: Row) -> Published | None:
    is_theirs = (row["clock"], row["group_name"]) == (_CUBIST, "high")
    return published.MARKER_HAZARDS[row["marker"]] if is_theirs else None


def _in_sample_note(clocks: Sequence[str]) -> str:
    fitted = [f"`{name}`" for name in clocks if CLOCKS[name].basis == "in_sample"]
    return f" For {' and '.join(fitted)}, only the people left out of training count." * bool(
        fitted
    )


def _indicator_title(name: str) -> str:
    scale = {"linear": "difference"}.get(INDICATORS.get(name, ""), "odds ratio")
    titles = {
        "telomere_length": "Shorter telomeres",
        "unhealthy": "Unhealthy status",
        "self_rated_health": "Worse self-rated health",
    }
    return (
        "Death\nhazard ratio" if name == "death" else f"{titles.get(name, name_of(name))}\n{scale}"
    )


_RATIO_TITLES = [
    _indicator_title(n) for n in (*INDICATORS, "death") if INDICATORS.get(n) != "linear"
]


def _health(results: Results, clocks: Sequence[str], source: str) -> Iterator[Exhibit]:
    rows = _of(results, "health", clocks)
    if not rows.height:
        return

    def digits(row: Row) -> int:
        return 3 if row["model"] == "linear" else 2

    cells: Cells = {
        "Clock": "clock",
        "Indicator": shown("indicator", name_of),
        "Group": "group_name",
        **PEOPLE,
        "Estimate (95% CI)": lambda row: estimate("estimate", digits(row))(row),
        **P,
        "As years of age": lambda r: number(r["years_of_age"], 1) if r["years_of_age"] else "",
        _PAPER: lambda row: theirs(_their_health(row), digits(row)),
    }
    points = _points(
        rows, "estimate", _their_health, label="clock", facet=named("indicator", _indicator_title)
    )
    yield Exhibit(
        f"{measure(clocks[0])} and health at baseline",
        "The high group is over 1 SD above the mean and the low group, the reference, 1 SD or more "
        "below it. Linear, logistic and ordinal models, adjusted for age and sex. Higher is worse "
        "throughout, so telomere length is negated. P values are not corrected for multiple tests."
        + _in_sample_note(clocks),
        [table(rows, cells)],
        figures.dots(points, "Against the low group, with 95% interval", ratios=_RATIO_TITLES)
        if points.height
        else "",
        source,
    )


def _curves(results: Results, clock: str, source: str) -> Iterator[Exhibit]:
    rows = results.get("curves", clock=clock)
    if not rows.height:
        return
    rows = rows.with_columns(facet=named("outcome", _indicator_title), x=ACCELERATION, y="estimate")
    cells: Cells = {
        "Outcome": lambda row: row["facet"].replace("\n", ", "),
        "Years": shown("x", number, 0),
        "Against the median (95% CI)": estimate("estimate", 3),
    }
    yield Exhibit(
        "Health and death along the whole scale",
        f"{whom(results, clock)} Restricted cubic splines with four knots and 95% bands, adjusted "
        "for age and sex, from the 1st to the 99th percentile.",
        [table(rows.filter(pl.col("x") % 1 == 0), cells)],
        figures.curves(rows, f"{measure(clock)} (years)", "Against the median", _RATIO_TITLES),
        source,
    )


def _hazard_figure(points: pl.DataFrame) -> str:
    return figures.dots(points, _HAZARD_AXIS, {"": 1}, ratios=True) if points.height else ""


def _hazards(results: Results, clocks: Sequence[str], source: str) -> Iterator[Exhibit]:
    if (rows := _of(results, "hazards", clocks, stratum="all")).height:
        cut: Cells = {
            "Clock": "clock",
            "Cut at": lambda row: row["cut_at"] * (row["cut_at"] != PER_SD),
        }
        points = _points(
            rows,
            "hazard_ratio",
            _their_hazard,
            label="clock",
            facet=pl.col("cut_at").replace(_CUTS),
        )
        yield Exhibit(
            f"{measure(clocks[0])} and death",
            f"{_COX} Cut at zero, the high group is the positive one. A small p in the test of "
            "proportional hazards (PH) says that the ratio changes with age, and it is then an "
            "average. A group with fewer than five deaths has no estimate."
            + _in_sample_note(clocks),
            [table(rows, cut | _RATIO | {_PAPER: lambda row: theirs(_their_hazard(row))})],
            _hazard_figure(points),
            source,
        )


def _strata(results: Results, clock: str, source: str) -> Iterator[Exhibit]:
    if (rows := results.get("hazards", pl.col("stratum") != "all", clock=clock)).height:
        stratum = pl.col("stratum")
        label = pl.coalesce(
            pl.when(stratified_by="age").then("Aged " + stratum),
            pl.when(stratified_by="sex").then(named("stratum")),
            stratum.str.to_titlecase() + " health",
        )
        rows = rows.with_columns(label=label)
        yield Exhibit(
            "The same by sex, self-rated health and age",
            f"{whom(results, clock)} The groups are those of the whole sample, cut at 1 SD. "
            "A stratum whose low group has fewer than five deaths is only in the table.",
            [
                table(
                    rows,
                    {"Stratum": "label"}
                    | _RATIO
                    | {_PAPER: lambda row: theirs(_their_hazard(row))},
                )
            ],
            _hazard_figure(_points(rows, "hazard_ratio", _their_hazard)),
            source,
        )


def _markers(results: Results, clock: str, source: str) -> Iterator[Exhibit]:
    hazards, curves, added = (
        results.get(f"marker_{name}", clock=clock) for name in ("hazards", "curves", "concordance")
    )
    if not added.height:
        return
    titles = {
        ACCELERATION: measure(clock),
        "grip_strength": "Weaker grip",
        "telomere_length": "Shorter telomeres",
    }
    label = named("marker", lambda name: titles.get(name, name_of(name)))
    their_c = published.MARKER_CONCORDANCE if clock == _CUBIST else {}
    concordance: Cells = {
        "Model": lambda row: "+ " * (row["marker"] != "age_and_sex") + row["label"],
        "C (95% CI)": C_INDEX,
        "Gain (95% CI)": gain,
        _PAPER: lambda row: theirs(their_c.get(row["marker"]), 3),
    }
    ratios: Cells = {"Marker": "label", **_RATIO, _PAPER: lambda row: theirs(_their_marker(row))}
    hazards, size = hazards.with_columns(label=label), added.row(0, named=True)
    tables = [table(added.with_columns(label=label), concordance)]
    people = f"{count(size['people'])} people ({count(size['deaths'])} deaths)"
    method = "is added to age and sex, with time since baseline as the axis, in these same people."
    if hazards["marker"].n_unique() == 1:
        caption = f"{results.reference(clock)}, in {people}. It {method}"
        yield Exhibit(
            "What it adds to age and sex", caption, tables, source=source and source + "b"
        )
        return
    yield Exhibit(
        "Beside other markers of ageing",
        f"{results.reference(clock)}, in the {people} who have every marker. {_COX} The groups "
        f"are cut at 1 SD. For C, each marker {method}",
        [*tables, table(hazards, ratios, "Hazard ratios")],
        _hazard_figure(_points(hazards, "hazard_ratio", _their_marker)),
        source and source + "a and b",
    )
    if curves.height:
        curves = curves.with_columns(facet=label, x="sds", y="hazard_ratio")
        cells: Cells = {
            "Marker": "facet",
            "SDs": shown("x", number, 1),
            "HR (95% CI)": estimate("hazard_ratio"),
        }
        yield Exhibit(
            "The markers of ageing as splines",
            "The same people and models, with a restricted cubic spline and its 95% band.",
            [table(curves.filter(pl.col("x") % 0.5 == 0), cells)],
            figures.curves(
                curves, "SDs from the mean", "Hazard ratio against the median", True, across=4
            ),
            source and source + "c",
        )
