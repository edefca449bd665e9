"""The section on Mutz et al.'s study."""

import textwrap
from collections.abc import Iterator

import polars as pl

from senesce.reports.disclosure import rounded
from senesce.reports.names import name_of, named
from senesce.reports.page import figures, published, scores
from senesce.reports.page.data import exclusion_flow
from senesce.reports.page.layout import (
    PEOPLE,
    Cell,
    Cells,
    Exhibit,
    Row,
    Section,
    count,
    estimate,
    number,
    p_value,
    shown,
    table,
    with_interval,
)
from senesce.reports.page.outcomes import outcome_exhibits
from senesce.reports.page.published import MUTZ
from senesce.reports.page.results import Results

_SMOOTHS, _STRONGEST, _LONGEST_TITLE = 8, 20, 22


def metabolomic_study(results: Results) -> Section:
    paragraphs = [
        f"After {MUTZ} (2024), Metabolomic Age (MileAge) predicts health and lifespan, medRxiv. "
        "Clocks learn age from NMR metabolites under nested cross-validation. MileAge delta is "
        "the predicted age, corrected for its bias by age, less the true one."
    ]
    if not results.first("features", feature_set="nmr"):
        paragraphs.append(
            "There is no metabolomic feature table, so none of this study was computed."
        )
    clocks = results.age_clocks
    exhibits = list(exclusion_flow(results, "nmr", f"{MUTZ}, Figure S1"))
    for clock in clocks[:1]:
        exhibits += scores.characteristics(results, clock)
    exhibits += [
        *_smooths(results),
        *_associations(results),
        *_accuracy(results),
        *_correlations(results),
    ]
    for clock in clocks[:1]:
        exhibits += _age_bias(results, clock)
        exhibits += scores.distribution(results, clock, f"{MUTZ}, Figures 2g and 4f")
        axis = "Share of the importance, by the algorithm's own measure"
        exhibits += scores.importance(results, clock, "MileAge", axis, 3, f"{MUTZ}, Figure S44")
    exhibits += outcome_exhibits(results, clocks)
    return Section("metabolome", "The metabolomic study", paragraphs, exhibits)


def _short(name: str) -> str:
    return textwrap.fill(name_of(name), _LONGEST_TITLE)


def _smooths(results: Results) -> Iterator[Exhibit]:
    rows = results.get("metabolite_curves")
    if not rows.height or rows["age"].n_unique() < 2:
        return
    slopes = results.get("metabolites", outcome="age").sort("estimate")
    wide = slopes.select("metabolite").join(
        rows.pivot("age", index="metabolite", values="sds"), "metabolite", maintain_order="left"
    )
    ages = rows["age"].unique(maintain_order=True).to_numpy()
    cells: Cells = {"Metabolite": shown("metabolite", name_of)}
    cells |= {f"At {age:.0f}": shown(str(age)) for age in ages if age % 5 == 0}
    method = "A restricted cubic spline of age for each metabolite, in SDs from its mean"
    yield Exhibit(
        "Every metabolite by age",
        f"{method}; both sexes together.",
        [table(wide, cells)],
        figures.heatmap(wide.drop("metabolite").to_numpy(), ages, "SDs from the mean"),
        f"{MUTZ}, Figure 1c",
    )
    ends = pl.concat([slopes.tail(_SMOOTHS // 2).reverse(), slopes.head(_SMOOTHS // 2)])
    chosen = ends.select(pl.col("metabolite").unique(maintain_order=True)).join(
        rows, "metabolite", maintain_order="left_right"
    )
    chosen = chosen.with_columns(facet=named("metabolite", _short), x="age", y="sds")
    points: Cells = {
        "Metabolite": shown("metabolite", name_of),
        "Age": shown("age", number, 0),
        "SDs (95% CI)": estimate("sds"),
    }
    yield Exhibit(
        "The metabolites that rise and fall most",
        "The four whose slopes on age are highest, and the four lowest, with 95% bands. "
        "`report_metabolite_curves` holds them all.",
        [table(chosen.filter(pl.col("age") % 5 == 0), points)],
        figures.curves(chosen, "Age", "SDs from the mean", across=4),
        f"{MUTZ}, Figures S2 to S33",
    )


def _associations(results: Results) -> Iterator[Exhibit]:
    rows, deaths = (results.get("metabolites", outcome=name) for name in ("age", "death"))
    if not rows.height:
        return

    def starred(suffix: str) -> Cell:
        return lambda row: p_value(row[f"p{suffix}"]) + " *" * bool(row[f"significant{suffix}"])

    cells: Cells = {
        "Metabolite": shown("metabolite", name_of),
        "SDs a decade (95% CI)": estimate("estimate", 3),
        "p, age": starred(""),
    }
    caption = (
        f"Metabolites significant at p < 0.05/{rows.height} (*). With age, adjusted for sex: "
        f"{rows['significant'].sum()} of {rows.height} ({MUTZ}: 165 of 168)."
    )
    if deaths.height:
        rows = rows.join(deaths.drop_nulls("estimate"), "metabolite", suffix="_death")
        age, death = pl.col("significant"), pl.col("significant_death")
        caption += (
            " With death, on the age scale and adjusted for sex and baseline age: "
            f"{len(rows.filter(death))} (theirs: 119). With both: {len(rows.filter(age, death))} "
            "(theirs: 116). Each point is a metabolite."
        )
        cells |= {
            "HR per SD (95% CI)": lambda r: with_interval(
                r["estimate_death"], r["ci_low_death"], r["ci_high_death"]
            ),
            "p, death": starred("_death"),
            "PH test p": shown("ph_p_death", p_value),
        }
        kinds = {
            "Age and death": age & death,
            "Age only": age,
            "Death only": death,
            "Neither": pl.lit(True),
        }
        extremes = [
            pl.col(name) == end for name in "xy" for end in (pl.col(name).min(), pl.col(name).max())
        ]
        points = rows.with_columns(x="estimate", y="estimate_death").with_columns(
            series=pl.coalesce(pl.when(rule).then(pl.lit(name)) for name, rule in kinds.items()),
            label=pl.when(pl.any_horizontal(extremes) & (age | death)).then(
                named("metabolite", _short)
            ),
        )
        order = pl.col("series").replace_strict(list(kinds), range(len(kinds)))
        axes = "Change with age (SDs a decade)", "Hazard ratio per SD"
        svg = figures.scatter(points.sort(order, descending=True), list(kinds), *axes)
    else:
        caption += f" The figure shows the {_STRONGEST} steepest."
        points = rows.top_k(_STRONGEST, by=pl.col("estimate").abs()).sort(
            "estimate", descending=True
        )
        points = points.with_columns(label=named("metabolite"), x="estimate")
        svg = figures.dots(points, "Change with age (SDs a decade), with 95% interval", {"": 0})
    yield Exhibit(
        "Metabolome-wide associations",
        caption,
        [table(rows.sort("p"), cells)],
        svg,
        f"{MUTZ}, Figure 1d",
    )


def accuracy_rows(results: Results) -> list[Row]:
    """The metrics of each clock of age, as `test_mae` and so on, from the most accurate."""
    found = []
    for clock in results.age_clocks:
        metrics = results.get("metrics", clock=clock, subgroup="all")
        is_count = pl.col("metric").str.starts_with("predictions_")
        metrics = metrics.with_columns(
            value=pl.when(is_count).then(rounded(pl.col("value"))).otherwise("value"),
            people=rounded(pl.col("n")),
        )
        mae = metrics.filter(split="test", metric="mae").row(0, named=True)
        found.append(
            mae | {f"{s}_{m}": v for s, m, v in metrics.select("split", "metric", "value").rows()}
        )
    return sorted(found, key=lambda row: row["value"])


def _accuracy(results: Results) -> Iterator[Exhibit]:
    if not (rows := accuracy_rows(results)):
        return

    def outside(name: str) -> Cell:
        return lambda row: count(row[name] and int(row[name]))

    cells: Cells = {
        "Clock": shown("clock", results.reference),
        "MAE (95% CI)": estimate("value"),
        "RMSE": shown("test_rmse"),
        "r": shown("test_r"),
        "R\N{SUPERSCRIPT TWO}": shown("test_r2"),
        "Training MAE": shown("train_mae"),
        "Optimism": lambda row: number(row["value"] - row["train_mae"]),
        f"MAE, {MUTZ} (theirs)": lambda r: (
            number(published.MAE[r["clock"]]) if r["clock"] in published.MAE else ""
        ),
    }
    bias: Cells = {
        "Clock": "clock",
        "Slope on age": shown("test_age_bias_slope"),
        "Intercept": shown("test_age_bias_intercept", number, 1),
        "Corrected MAE": shown("test_mae_adjusted"),
        "Below all ages": outside("test_predictions_below_age_range"),
        "Above all ages": outside("test_predictions_above_age_range"),
        "Tuning (s)": shown("train_tuning_seconds", number, 1),
    }
    points = [
        {"label": row["clock"], "series": series, "x": x, "ci_low": low, "ci_high": high}
        for row in rows
        for series, x, low, high in (
            ("Test folds", row["value"], row["ci_low"], row["ci_high"]),
            ("Training folds", row["train_mae"], None, None),
        )
    ]
    trivial = rows[0]["test_mae_of_mean_predictor"]
    yield Exhibit(
        "How well each algorithm predicts age",
        "Before the correction for age bias, as measured when each version was trained. `mileage` "
        f"is Cubist. Guessing the mean age gives an MAE of {number(trivial)} years ({MUTZ}: 6.96, "
        "with algorithms from 5.31 to 6.36). Optimism is test less training MAE. The corrected MAE "
        "uses the true age, so it flatters a weak model.",
        [table(rows, cells), table(rows, bias, "Age bias, extrapolation and cost")],
        figures.dots(
            pl.DataFrame(points),
            "Mean absolute error (years), with 95% interval",
            {"Guessing the mean": trivial},
        ),
        f"{MUTZ}, Figure 2a and f",
    )


def _correlations(results: Results) -> Iterator[Exhibit]:
    if (rows := results.get("correlations")).height:
        clocks = rows["clock"].unique(maintain_order=True).to_list()
        pairs = rows.filter(pl.col("clock") < pl.col("versus"))
        values = rows["r"].to_numpy().reshape(len(clocks), -1)
        yield Exhibit(
            "How far the algorithms agree",
            "Pearson's correlation of out-of-fold predicted ages, before correction "
            f"({MUTZ}: 0.48 to over 0.99).",
            [table(pairs, {"Clock": "clock", "With": "versus", "r": shown("r", number, 3)})],
            figures.matrix(values, clocks) if len(clocks) > 2 else "",
            f"{MUTZ}, Figure 2b",
        )


def _age_bias(results: Results, clock: str) -> Iterator[Exhibit]:
    if (rows := results.get("age_bias", clock=clock)).height:
        mean, sd = pl.col("mean"), pl.col("sd")
        rows = rows.sort("correction", descending=True, maintain_order=True).with_columns(
            facet=pl.col("correction").str.to_titlecase() + " correction",
            x="mean_age",
            y=mean,
            ci_low=mean - sd,
            ci_high=mean + sd,
        )
        cells: Cells = {
            "Stage": "facet",
            "Age": lambda row: f"{row['age_from']:.0f} to {row['age_to'] - 1:.0f}",
            **PEOPLE,
            "Mean MileAge": shown("mean", number, 1),
            "SD": shown("sd", number, 1),
        }
        yield Exhibit(
            "Age bias, before and after its correction",
            f"{results.reference(clock)}: the mean prediction in bands of age, with one "
            "SD either side. The grey line is equality. Any model of age makes the young too old "
            "and the old too young.",
            [table(rows, cells)],
            figures.curves(
                rows, "Chronological age", "MileAge (years)", diagonal=True, marked=True
            ),
            f"{MUTZ}, Figure 2c to e",
        )
