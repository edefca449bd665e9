"""Each metabolite against age and death, and the algorithms against each other (Mutz et al.)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from senesce.models.cox.concordance import Z_95
from senesce.models.evaluation import NOT_AVAILABLE
from senesce.models.parallel import Map
from senesce.reports.disclosure import inner_grid
from senesce.reports.findings import FEWEST_PEOPLE, Tables, absent, merged, size, tidy, with_p
from senesce.reports.groups import standardized
from senesce.reports.mortality import age_risk_sets, on_age_scale
from senesce.reports.regression import adjusted, fit_linear, spline_basis, tested_hazards
from senesce.schemas.errors import NotPossibleError

ALPHA = 0.05
_A_UNIT = 12


def metabolome_wide(sample: pl.DataFrame, markers: Sequence[str], map: Map) -> Tables:
    """Metabolites are in SDs. `significant` is after Bonferroni's correction for those tested."""
    names = [name for name in markers if _varies(sample[name])]
    if sample.height < FEWEST_PEOPLE or sample["age"].n_unique() == 1 or not names:
        raise NotPossibleError(f"it needs {FEWEST_PEOPLE} people, of different ages")
    units = [names[start : start + _A_UNIT] for start in range(0, len(names), _A_UNIT)]
    parts = list(map(_with_age, sample, units, "Metabolites and age"))
    try:
        parts += map(_with_death, on_age_scale(sample), units, "Metabolites and death")
    except NotPossibleError as error:
        parts.append(absent("Metabolome-wide associations with death", error))
    tables = merged(parts)
    significant = pl.col("p") < ALPHA / len(names)
    return tables | {"metabolites": tables["metabolites"].with_columns(significant=significant)}


def _varies(values: pl.Series) -> bool:
    return values.min() != values.max()


def _with_age(sample: pl.DataFrame, names: Sequence[str]) -> Tables:
    age = sample["age"].to_numpy()
    grid, basis = inner_grid(age, 1), spline_basis(age)
    linear, curved = adjusted(np.empty((len(age), 0)), sample), basis(age)
    along = basis(grid) - curved.mean(axis=0)
    slopes = []
    curves: list[dict[str, Any]] = []
    for name in names:
        level = standardized(sample[name])
        decade = fit_linear(linear / 10, level).term(0)
        key = {"metabolite": name, "outcome": "age", "people": len(age)}
        slopes.append(key | with_p("estimate", decade))
        fit = fit_linear(curved, level)
        # The mean of the level is estimated too, which adds about 1/n to the variance.
        reach = Z_95 * np.sqrt(((along @ fit.covariance) * along).sum(axis=1) + 1 / len(age))
        curves += (
            {"metabolite": name, "age": x, "sds": y, "ci_low": y - half, "ci_high": y + half}
            for x, y, half in np.column_stack([grid, along @ fit.coef, reach]).tolist()
        )
    return tidy(metabolites=slopes, metabolite_curves=curves)


def _with_death(sample: pl.DataFrame, names: Sequence[str]) -> Tables:
    found, sets = [], age_risk_sets(sample)
    X = adjusted(np.zeros(sample.height), sample)
    for name in names:
        estimate, ph_p = NOT_AVAILABLE, np.nan
        if _varies(sample[name]):
            X[:, 0] = standardized(sample[name])
            fit, (ph_p, *_) = tested_hazards(X, sets)
            estimate = fit.term(0)
        key = {"metabolite": name, "outcome": "death", **size(sample)}
        found.append(key | with_p("estimate", estimate, ratio=True) | {"ph_p": ph_p})
    return tidy(metabolites=found)


def algorithm_correlations(predictions: pl.DataFrame, versions: Mapping[str, int]) -> Tables:
    """`predictions` has each clock's predicted age, before its correction, under its name."""
    if len(versions) < 2:
        raise NotPossibleError("it needs two algorithms: run `senesce train mileage-all`")
    rows = predictions.select(list(versions)).drop_nulls()
    if rows.height < FEWEST_PEOPLE:
        raise NotPossibleError("there are too few people")
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant has no correlation
        r = np.corrcoef(rows.to_numpy().T)
    return tidy(
        correlations=(
            {"clock": one, "version": version, "versus": other, "r": r[i, j], "people": rows.height}
            for i, (one, version) in enumerate(versions.items())
            for j, other in enumerate(versions)
        )
    )
