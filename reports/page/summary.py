"""The opening summary, and the closing list of what was not computed."""

from collections.abc import Iterator

import polars as pl

from senesce.models.clocks.registry import CLOCKS, MAIN_CLOCKS
from senesce.reports.discrimination import baseline_of
from senesce.reports.page import published
from senesce.reports.page.concordance import C_INDEX
from senesce.reports.page.data import SET_NAMES
from senesce.reports.page.layout import (
    NOT_ESTIMATED,
    Exhibit,
    Row,
    Section,
    Table,
    Tile,
    count,
    estimate,
    listed,
    number,
    percent,
    prose,
    shown,
    table,
)
from senesce.reports.page.metabolome import accuracy_rows
from senesce.reports.page.published import BORTZ, MUTZ
from senesce.reports.page.results import Results

_TEST_SPLITS = {"country": " (Scotland)", "hash": " (30%, by a hash of the id)"}
_TRUSTED_DEATHS = 100
_SPLITS = {"all": "", "train": ", training split", "test": ", test split"}
_STUDIES = {
    "blood": ("The blood study", "blood counts and biochemistry, fields 30000 to 30890"),
    "nmr": ("The metabolomic study", "NMR metabolites, fields 23400 to 23578"),
}


def summary(results: Results) -> Section:
    findings = [*_mortality(results), *_mileage(results)]
    paragraphs = [text for text, _ in findings]
    if not findings:
        paragraphs = ["No clock could be judged on these data, so this report describes them only."]
    if _not_computed(results):
        paragraphs.append("The last section names what could not be computed, and what it needs.")
    tiles = [tile for _, tiles in findings for tile in tiles]
    return Section("summary", "Summary", paragraphs, list(_cohorts(results)), tiles)


def _mortality(results: Results) -> Iterator[tuple[str, list[Tile]]]:
    ranking = results.ranking().to_dicts()
    if not ranking:
        return
    best = ranking[0]
    name, split = results.reference(best["clock"]), _TEST_SPLITS.get(results.split_rule or "", "")
    sentences = [
        f"Of the {SET_NAMES[best['feature_set']]} clocks, `{name}` ranks deaths best, with a C of "
        f"{C_INDEX(best).replace('(', '(95% CI ')} in the test split{split}: "
        f"{count(best['people'])} people, of whom {count(best['deaths'])} died."
    ]
    paper = {
        clock: published.CONCORDANCE[clock, "all"][0] for clock in ("enc", "baseline", "phenoage")
    }
    tiles = [Tile(number(best["c_index"], 3), f"Harrell's C of {name}", f"{BORTZ}: {paper['enc']}")]
    gains = []
    for clock, their, title in (
        (baseline_of(best["feature_set"]), paper["baseline"], "age and sex"),
        ("phenoage", paper["phenoage"], "PhenoAge"),
    ):
        if row := results.difference(best, clock):
            uplift = f", an uplift of {percent(row['uplift'])}" * (row["uplift"] is not None)
            gains.append(f"{estimate('difference', 3)(row)} over {title}{uplift}")
            detail = f"{BORTZ}: {number(paper['enc'] - their, 3, '+')}"
            tiles.append(Tile(number(row["difference"], 3, "+"), f"C gained over {title}", detail))
    if gains:
        sentences.append(f"It gains {', and '.join(gains)}.")
    close = [
        f"`{results.reference(other['clock'])}`"
        for other in ranking
        if (row := results.difference(best, other["clock"])) and not (row["ci_low"] or 0) > 0
    ]
    if close:
        sentences.append(f"These data cannot tell it apart from {listed(close, 'or')}.")
    elif len(ranking) > 1:
        sentences.append("The paired 95% interval of its lead over each other clock is above zero.")
    if best["clock"] == baseline_of(best["feature_set"]):
        sentences.insert(1, "That is age and sex alone.")
    if best["deaths"] < _TRUSTED_DEATHS:
        sentences.append("With so few deaths, the order of the clocks is uncertain.")
    yield " ".join(sentences), tiles


def _mileage(results: Results) -> Iterator[tuple[str, list[Tile]]]:
    if not (rows := accuracy_rows(results)):
        return
    best, lead = rows[0], results.age_clocks[0]
    name = results.reference(best["clock"])
    opening = f"From metabolites, `{name}` predicts age"
    if len(rows) > 1:
        opening += " best of the algorithms,"
    text = (
        f"{opening} with a mean absolute error of {estimate('value')(best)} years out of fold in "
        f"{count(best['people'])} people; guessing the mean gives "
        f"{number(best['test_mae_of_mean_predictor'])}."
    )
    tiles = [Tile(number(best["value"]), f"Years of error, {name}", f"{MUTZ}: 5.31 to 6.36")]
    hazard = results.first("hazards", clock=lead, stratum="all", cut_at="1 SD", group_name="high")
    if hazard and hazard["hazard_ratio"]:
        text += (
            f" People whose MileAge delta by `{results.reference(lead)}` is over 1 SD above the "
            f"mean died at {estimate('hazard_ratio')(hazard)} times the rate of those 1 SD or more "
            "below it, at the same age and sex."
        )
        label = f"Hazard ratio, high to low {results.reference(lead)}"
        tiles.append(Tile(number(hazard["hazard_ratio"]), label, f"{MUTZ}: 1.52"))
    yield text, tiles


def _cohorts(results: Results) -> Iterator[Exhibit]:
    lines: list[tuple[str, ...]] = []
    for feature_set, title in SET_NAMES.items():
        rows = results.get("cohorts", feature_set=feature_set).to_dicts()
        lines += (
            (
                title.capitalize() + " sample" + _SPLITS[row["split"]],
                count(row["people"]),
                count(row["deaths"]) if row["person_years"] else NOT_ESTIMATED,
                *(
                    number(row[key], 1)
                    for key in ("mean_age", "mean_followup", "median_followup_of_censored")
                ),
            )
            for row in rows
            if row["split"] == "all" or (feature_set != "nmr" and row["person_years"])
        )
        if rows and feature_set in published.COHORTS:
            lines.append(published.COHORTS[feature_set])
    if lines:
        headers = (
            "Cohort",
            "People",
            "Deaths",
            "Mean age",
            "Mean follow-up",
            "Survivors' median follow-up",
        )
        caption = (
            "Ages and follow-up are in years. The papers' figures, here and throughout, are "
            "theirs, from UK Biobank: they give context, and another cohort need not match them."
        )
        yield Exhibit("These cohorts, and the papers'", caption, [Table(headers, lines)])


def _not_computed(results: Results) -> list[Row]:
    rows: list[Row] = [
        {
            "analysis": title,
            "clocks": "",
            "reason": f"it needs {fields}, and then `senesce train main`",
        }
        for feature_set, (title, fields) in _STUDIES.items()
        if not results.first("features", feature_set=feature_set)
    ]
    reasons = dict(results.get("untrained").rows())
    uses = {
        "enc": "Selection, coefficients, panels and sex-specific models",
        "rsf": "The forest and its importance",
        "mileage": "MileAge by Cubist",
    }
    rows += (
        {
            "analysis": uses.get(clock, "Everything of this clock"),
            "clocks": clock,
            "reason": reasons.get(clock, f"it has not been trained: run `senesce train {clock}`"),
        }
        for clock in dict.fromkeys([*MAIN_CLOCKS, *reasons])
        if clock not in results.versions
        and results.first("features", feature_set=CLOCKS[clock].feature_set)
    )
    if (absent := results.get("absent")).height:
        clocks = pl.col("clock").drop_nulls().str.join(", ")
        rows += (
            absent.group_by("analysis", "reason", maintain_order=True).agg(clocks=clocks).to_dicts()
        )
    return rows


def not_computed(results: Results) -> Section:
    if not (rows := _not_computed(results)):
        return Section("absent", "Not computed", ["Every analysis was computed."])
    absent = table(
        rows, {"Analysis": "analysis", "Clocks": "clocks", "Why": shown("reason", prose)}
    )
    caption = (
        "Numbers are UK Biobank's field ids. `senesce fields` prints the command to export them."
    )
    return Section(
        "absent",
        "Not computed",
        [],
        [Exhibit("What is absent, and what it needs", caption, [absent])],
    )
