"""The 168 simulated NMR measures, which carry a non-linear signal of metabolic age."""

import numpy as np

from senesce.etl.simulate.traits import (
    AGE_SD,
    MEAN_AGE,
    Floats,
    People,
    parse_loadings,
    read_recipes,
)

METABOLIC_YEARS_PER_SD = 3.0
"""Metabolic age is age plus this many years for each SD of the ageing rate."""

_MOLECULES = read_recipes("nmr.csv")
_SUBCLASSES = read_recipes("lipoproteins.csv")
_PARTS = ("p", "pl", "ce", "fc", "tg")
_COMPOSITION_SD = 0.05
_SIGNIFICANT_FIGURES = 5


def true_nmr(people: People) -> dict[str, Floats]:
    signals = _age_signals(people)
    nmr = {}
    for name, recipe in _MOLECULES.items():
        score = people.blend(name, parse_loadings(recipe["loadings"]))
        if recipe["signal"]:
            score += float(recipe["weight"]) * signals[recipe["signal"]]
        nmr[name] = float(recipe["median"]) * np.exp(float(recipe["log_sd"]) * score)
    nmr["total_bcaa"] = nmr["leu"] + nmr["ile"] + nmr["val"]
    nmr["pufa"] = nmr["omega_3"] + nmr["omega_6"]
    nmr["total_fa"] = nmr["pufa"] + nmr["mufa"] + nmr["sfa"]
    for subclass in _SUBCLASSES:
        nmr |= _subclass(people, subclass, signals["menopause"])
    nmr |= _class_totals(nmr)
    nmr |= _summaries(people, nmr)
    return {name: _round(values) for name, values in nmr.items()}


def _age_signals(people: People) -> dict[str, Floats]:
    """The shapes in which metabolic age shows; a linear model can use only some of them."""
    years = people.age + METABOLIC_YEARS_PER_SD * people.ageing_rate
    straight = (years - MEAN_AGE) / AGE_SD
    return {
        "straight": straight,
        "late": 2 * np.maximum(straight, 0) - 0.9,
        "menopause": np.where(people.male, -0.7 * straight, 1.4 * np.tanh((years - 52) / 5) - 0.5),
        "switched": straight * np.tanh(3 * people.trait("triglyceride")),
    }


def _subclass(people: People, name: str, menopause: Floats) -> dict[str, Floats]:
    """One lipoprotein subclass: its particles and lipids rise and fall almost as one."""
    recipe = _SUBCLASSES[name]
    score = people.blend(name, parse_loadings(recipe["loadings"]))
    level = float(recipe["log_sd"]) * (score + float(recipe["menopause"]) * menopause)
    parts = {}
    for part in _PARTS:
        shift = _COMPOSITION_SD * people.blend(f"{name}_{part}", {f"{part}_share": 0.8})
        if part == "tg" and "vldl" not in name:
            shift = shift + 0.15 * people.trait("triglyceride")
        parts[part] = float(recipe[part]) * np.exp(level + shift)
    parts["c"] = parts["ce"] + parts["fc"]
    parts["l"] = parts["c"] + parts["pl"] + parts["tg"]
    return {f"{name}_{part}": values for part, values in parts.items()}


def _class_totals(nmr: dict[str, Floats]) -> dict[str, Floats]:
    totals = {}
    for group in ("vldl", "ldl", "hdl", "total"):
        members = [name for name in _SUBCLASSES if group == "total" or name.endswith(f"_{group}")]
        for part in (*_PARTS, "c", "l"):
            totals[f"{group}_{part}"] = np.sum([nmr[f"{name}_{part}"] for name in members], axis=0)
        if group != "total":
            weighted = [nmr[f"{name}_p"] * float(_SUBCLASSES[name]["diameter"]) for name in members]
            totals[f"{group}_size"] = np.sum(weighted, axis=0) / totals[f"{group}_p"]
    return totals


def _summaries(people: People, nmr: dict[str, Floats]) -> dict[str, Floats]:
    def measured(name: str, values: Floats) -> Floats:
        return values * np.exp(0.015 * people.trait(name))

    non_hdl = nmr["total_c"] - nmr["hdl_c"]
    return {
        "non_hdl_c": non_hdl,
        "remnant_c": non_hdl - nmr["ldl_c"],
        "clinical_ldl_c": measured("clinical_ldl_c", nmr["ldl_c"] + nmr["idl_c"]),
        "apob": measured("apob", 513 * (nmr["total_p"] - nmr["hdl_p"])),
        "apoa1": measured("apoa1", 0.49 * nmr["hdl_l"]),
    }


def _round(values: Floats) -> Floats:
    scale = 10.0 ** (_SIGNIFICANT_FIGURES - 1 - np.floor(np.log10(values)))
    return np.round(values * scale) / scale
