"""Simulated blood biochemistry and blood counts, and the ways in which they go missing."""

import numpy as np

from senesce.etl.simulate.traits import Floats, People, parse_loadings, read_recipes
from senesce.schemas.fields import FIELDS

RECIPES = read_recipes("blood.csv")
BIOCHEMISTRY = tuple(name for name, recipe in RECIPES.items() if recipe["reportable_low"])
REPORTABLE, TOO_LOW, TOO_HIGH = 1, 4, 5

# An assay fails for all its markers at once: its own chance, and the step that it depends on.
_ASSAYS = {
    "sample": (0.03, None),
    "count": (0.017, "sample"),
    "reticulocyte": (0.017, "count"),
    "first": (0.03, "sample"),
    "second": (0.083, "first"),
    "hormone": (0.01, "first"),
    "vitamin": (0.04, "first"),
    "hba1c": (0.038, "sample"),
}
_LONE_FAILURE = 0.001
_WHITE_CELLS = ("lymphocyte", "monocyte", "neutrophil", "eosinophil", "basophil")


def true_blood(people: People) -> dict[str, Floats]:
    """All 61 fields, with nothing missing."""
    blood = {name: _marker(people, name) for name in RECIPES}
    in_men = 11.6 * blood["testosterone"] ** 0.68
    blood["testosterone"] = np.where(people.male, in_men, blood["testosterone"])
    blood = {name: _as_printed(name, values) for name, values in blood.items()}
    return blood | _calculated(blood)


def _as_printed(name: str, values: Floats) -> Floats:
    """A marker whose logarithm enters the hazard must not round to zero."""
    field, decimals = FIELDS[name], int(RECIPES[name]["decimals"])
    rounded = np.clip(values, field.low, field.high).round(decimals)
    return rounded.clip(min=10.0**-decimals) if field.log else rounded


def _marker(people: People, name: str) -> Floats:
    recipe = RECIPES[name]
    score = people.blend(name, parse_loadings(recipe["loadings"]))
    score += float(recipe["tail"]) * np.clip(score - 1, 0, 3) ** 2
    return float(recipe["median"]) * np.exp(float(recipe["log_sd"]) * score)


def _calculated(blood: dict[str, Floats]) -> dict[str, Floats]:
    """The fields that an analyser works out from the ones that it measures."""
    white = np.sum([blood[f"{cell}_count"] for cell in _WHITE_CELLS], axis=0)
    haematocrit = blood["rbc_count"] * blood["mcv"] / 10
    immature = blood["reticulocyte_pct"] * blood["immature_reticulocyte_fraction"]
    coarse = {
        "wbc_count": white,
        "haematocrit": haematocrit,
        "haemoglobin": haematocrit * blood["mchc"] / 100,
        "mch": blood["mcv"] * blood["mchc"] / 100,
        "nucleated_rbc_pct": np.minimum(100 * blood["nucleated_rbc_count"] / white, 100),
        **{f"{cell}_pct": 100 * blood[f"{cell}_count"] / white for cell in _WHITE_CELLS},
    }
    fine = {
        "platelet_crit": blood["platelet_count"] * blood["mean_platelet_volume"] / 1e4,
        "reticulocyte_count": blood["reticulocyte_pct"] * blood["rbc_count"] / 100,
        "hls_reticulocyte_pct": immature,
        "hls_reticulocyte_count": immature * blood["rbc_count"] / 100,
    }
    return {name: values.round(2) for name, values in coarse.items()} | {
        name: values.round(3) for name, values in fine.items()
    }


def reported_blood(blood: dict[str, Floats], random: np.random.Generator) -> dict[str, Floats]:
    """What the laboratory returns: NaN for blanks, and `<marker>_reportability` codes."""
    count = len(blood["albumin"])
    failed: dict[str, np.ndarray] = {}
    for assay, (chance, parent) in _ASSAYS.items():
        failed[assay] = (random.random(count) < chance) | (failed[parent] if parent else False)

    reported, codes = {}, {}
    for name, values in blood.items():
        blank = failed[_assay_of(name)]
        if name in BIOCHEMISTRY:
            blank = blank | (random.random(count) < _LONE_FAILURE)
            code = np.select(
                [
                    blank,
                    values < float(RECIPES[name]["reportable_low"]),
                    values > float(RECIPES[name]["reportable_high"]),
                ],
                [np.nan, TOO_LOW, TOO_HIGH],
                REPORTABLE,
            )
            codes[f"{name}_reportability"] = code
            blank = code != REPORTABLE
        reported[name] = np.where(blank, np.nan, values)
    return reported | codes


def _assay_of(name: str) -> str:
    if name in RECIPES:
        return RECIPES[name]["assay"]
    return "reticulocyte" if "reticulocyte" in name else "count"
