"""The section on Bortz et al.'s study."""

from collections.abc import Iterator

import polars as pl

from senesce.models.clocks.published import PUBLISHED
from senesce.models.predictor import LinearPredictor
from senesce.reports.names import feature_name, name_of, named
from senesce.reports.page import concordance, figures, published, scores
from senesce.reports.page.concordance import C_INDEX, gain
from senesce.reports.page.data import exclusion_flow
from senesce.reports.page.layout import (
    PH,
    SIZE,
    Cells,
    Exhibit,
    P,
    Section,
    count,
    estimate,
    number,
    percent,
    shown,
    table,
    theirs,
)
from senesce.reports.page.published import BORTZ
from senesce.reports.page.results import Results
from senesce.reports.refits import FULL, KIDNEY_MARKERS

_LABEL = named("feature", feature_name)
_PER_SD = "Hazard ratio per SD, with 95% interval"
_HAZARDS: Cells = {
    "Log hazard per unit": shown("coefficient", number, 4),
    "SD": shown("sd", number, 2),
    "HR per SD (95% CI)": estimate("hazard_ratio"),
    **P,
    **PH,
    f"{BORTZ} (theirs)": lambda r: theirs(published.HAZARD_PER_SD.get((r["model"], r["feature"]))),
}
_IMPORTANCE = {
    "rsf": ("the forest", "Loss of out-of-bag C when the input is permuted", 4),
    "spline": ("the spline clock", "SD of the input's effect (years)", 2),
}
_SMALL_COHORT = 50_000


def blood_study(results: Results) -> Section:
    paragraphs = [
        f"After {BORTZ} (2023), Biological age estimation using circulating blood biomarkers, "
        "Communications Biology. Clocks learn the hazard of death from blood counts and "
        "biochemistry in a training split, and are judged in a test split."
    ]
    if not results.first("features", feature_set="blood"):
        paragraphs.append("There is no blood feature table, so none of this study was computed.")
    train = results.first("cohorts", feature_set="blood", split="train")
    if (
        train
        and train["deaths"]
        and results.versions.keys() & {"enc", "spline"}
        and train["people"] < _SMALL_COHORT
    ):
        paragraphs.append(
            f"The Elastic-Net protocol was made for 283,000 people, and {count(train['people'])} "
            "train it here. In a cohort this small it keeps few markers; `spline` suits one better."
        )
    exhibits = [
        *exclusion_flow(results, "blood"),
        *_selection(results),
        *concordance.concordance(results, "blood"),
        *concordance.panels(results),
        *_coefficients(results),
        *_beside_published(results),
        *_importance(results),
        *_kidney(results),
        *_by_sex(results),
        *_year_scale(results),
    ]
    preferred = ("enc", "spline", "rsf", "enc-published", "phenoage")
    if clock := results.featured(preferred):
        exhibits += scores.distribution(results, clock, f"{BORTZ}, Figure 4a")
        exhibits += scores.quintile_survival(results, clock)
    return Section("blood", "The blood study", paragraphs, exhibits)


def _selection(results: Results) -> Iterator[Exhibit]:
    rows = results.get("model_features", ~pl.col("feature").is_in(["age", "male"]), clock="enc")
    if not rows.height:
        return
    settings = results.parameters("enc")
    is_kept = pl.col("selection_proportion") > settings["threshold"]
    rows = rows.sort("selection_proportion", descending=True, maintain_order=True).with_columns(
        label=_LABEL,
        x=100 * pl.col("selection_proportion"),
        series=pl.when(is_kept).then(pl.lit("Kept")).otherwise(pl.lit("Not kept")),
    )
    cells: Cells = {
        "Marker": "label",
        "Selected in": shown("selection_proportion", percent),
        "Fate": "series",
    }
    yield Exhibit(
        "Which markers the Elastic-Net selects",
        f"{results.reference('enc')} kept {len(rows.filter(is_kept))} of {rows.height} markers: "
        f"those selected in over {settings['threshold']:.0%} of {settings['n_subsamples']} random "
        f"halves of the training split ({BORTZ}: 25 of 57). Age and sex are always kept. A marker "
        "that was never selected is only in the table.",
        [table(rows, cells)],
        figures.bars(
            rows.filter(pl.col("x") > 0),
            "Halves in which the marker was selected (%)",
            {"Threshold": 100 * settings["threshold"]},
        ),
        f"{BORTZ}, Figure 1a",
    )


def _coefficients(results: Results) -> Iterator[Exhibit]:
    if (rows := results.get("coefficients", model=FULL)).height:
        rows = rows.sort("hazard_ratio", descending=True).with_columns(
            label=_LABEL, x="hazard_ratio"
        )
        yield Exhibit(
            "The selected markers' hazard ratios",
            f"One unpenalized Cox model of the inputs of {results.reference('enc')}, in the "
            "training split. The axis is logarithmic, so distance from 1 is the standardized "
            "coefficient; as in the paper, sex too is per SD. Intervals and p take no account of "
            "the selection. A small p in the test of proportional hazards (PH) says that the "
            "effect changes over follow-up, and the ratio is then its average.",
            [table(rows, {"Input": "label"} | _HAZARDS)],
            figures.dots(rows, _PER_SD, {"": 1}, ratios=True),
            f"{BORTZ}, Figure 3a",
        )


def _beside_published(results: Results) -> Iterator[Exhibit]:
    rows = results.get("model_features", pl.col("training_sd") > 0, clock="enc")
    if not rows.height:
        return
    models = {
        results.reference("enc"): "coefficient",
        "PhenoAge": "phenoage",
        "Published ENC": "enc-published",
    }
    for clock, make in PUBLISHED.items():
        model = make()
        assert isinstance(model.predictor, LinearPredictor)
        pairs = zip(model.transform.columns, model.predictor.coefficients.tolist(), strict=True)
        used = {name: value for name, value in pairs if value}
        rows = rows.with_columns(pl.col("feature").replace_strict(used, default=None).alias(clock))
    rows = rows.filter(pl.any_horizontal(pl.col(list(models.values())).is_not_null()))
    order = pl.coalesce(list(models.values())) * pl.col("training_sd")
    rows = rows.sort(order, descending=True).with_columns(label=_LABEL)
    points = pl.concat(
        rows.select("label", series=pl.lit(name), x=pl.col(column) * pl.col("training_sd"))
        for name, column in models.items()
    )
    order = pl.col("label").replace_strict(rows["label"], range(rows.height))
    points = (
        points.drop_nulls().sort(order, maintain_order=True).with_columns(ci_low=None, ci_high=None)
    )
    cells: Cells = {name: shown(column, number, 4) for name, column in models.items()}
    yield Exhibit(
        "Coefficients beside the published clocks'",
        f"PhenoAge's come from Levine et al. (2018) and the published ENC's from {BORTZ} (2023). "
        "The figure multiplies each by the marker's SD here; the table is per unit. Each is "
        "adjusted for the rest of its own model, so they need not agree. Markers that these data "
        "lack are left out, and a dash is one that a model does not use.",
        [table(rows, {"Input": "label"} | cells)],
        figures.dots(points, "Log hazard per SD", {"": 0}),
        f"{BORTZ}, Figure 3b",
    )


def _importance(results: Results) -> Iterator[Exhibit]:
    for clock, (title, measure, digits) in _IMPORTANCE.items():
        source = f"{BORTZ}, Supplementary Figure 2" * (clock == "rsf")
        yield from scores.importance(results, clock, title, measure, digits, source)


def _kidney(results: Results) -> Iterator[Exhibit]:
    is_refit = pl.col("model").str.starts_with("with") & pl.col("feature").is_in(KIDNEY_MARKERS)
    if (rows := results.get("coefficients", is_refit)).height:
        model = pl.col("model").str.replace("cystatin_c", "cystatin C")
        yield Exhibit(
            "Cystatin C and creatinine, with and without each other",
            "Both measure the kidneys, so each one's effect depends on the other. The selected "
            "markers' model is fitted with both, selected or not, and then without each.",
            [
                table(
                    rows.with_columns(label=_LABEL, fit=model),
                    {"Model": "fit", "Marker": "label"} | _HAZARDS,
                )
            ],
            source=f"{BORTZ}, Results",
        )


def _by_sex(results: Results) -> Iterator[Exhibit]:
    if not (accuracy := results.get("sex_models")).height:
        return
    rows = results.get("coefficients", pl.col("model").is_in(["female", "male"]))
    rows = rows.with_columns(label=_LABEL, series=named("model"), x="hazard_ratio")
    rows = rows.sort(-pl.col("x").mean().over("label"), "model")
    cells: Cells = {
        "Tested in": shown("sex", name_of),
        **SIZE,
        "Model": lambda row: "both sexes" if row["model"] == "pooled" else "own sex",
        "C (95% CI)": C_INDEX,
        "Against both sexes": gain,
    }
    inputs: Cells = {
        "Sex": "series",
        "Input": "label",
        "Selected in": shown("selection_proportion", percent),
    }
    yield Exhibit(
        "A model for each sex",
        f"The whole protocol again in women and in men, set against {results.reference('enc')} in "
        f"the same sex's test split. {BORTZ} found no gain. A missing point was not selected.",
        [
            table(accuracy, cells),
            table(rows.sort("model", maintain_order=True), inputs | _HAZARDS, "Coefficients"),
        ],
        figures.dots(rows, _PER_SD, {"": 1}, ratios=True),
        f"{BORTZ}, Supplementary Note",
    )


def _year_scale(results: Results) -> Iterator[Exhibit]:
    slopes, rates = results.get("year_scale"), results.get("death_rates")
    if not rates.height:
        return
    rates = rates.with_columns(
        series=named("sex"), x=(pl.col("age_from") + pl.col("age_to")) / 2, y="per_1000_years"
    )
    by_sex = rates.filter(pl.col("sex") != "all")
    years: Cells = {
        "Group": shown("sex", name_of),
        **SIZE,
        "Log hazard a year (95% CI)": estimate("log_hazard_a_year", 3),
        "Years a unit": shown("years_a_unit", number, 1),
        **PH,
    }
    bands: Cells = {
        "Group": "series",
        "Age": lambda row: f"{row['age_from']:.0f} to {row['age_to']:.0f}",
        "Deaths": shown("deaths", count),
        "Person-years": shown("person_years", count),
        "Per 1,000 (95% CI)": estimate("per_1000_years", 1),
    }
    found = slopes["years_a_unit"][0]
    yield Exhibit(
        "Is one unit of log hazard ten years?",
        "The clocks turn log hazard into years by multiplying by ten. That holds if death rates "
        "rise in a straight line on this axis, by 0.1 a year. In everyone with follow-up, a Cox "
        f"model of age and sex puts one unit at {number(found, 1)} years.",
        [table(slopes, years), table(rates, bands, "Death rates")],
        figures.curves(
            by_sex if by_sex.height else rates,
            "Attained age",
            "Deaths per 1,000 person-years",
            ratios=True,
            rule=False,
            marked=True,
        ),
        f"{BORTZ}, Supplementary Tables 5 to 7",
    )
