"""The papers' own figures, from UK Biobank. They are shown beside ours, always marked as theirs."""

BORTZ, MUTZ = "Bortz et al.", "Mutz et al."
THEIRS = " (theirs)"
"""A figure's series whose name ends so is drawn hollow and grey."""

Published = tuple[float, float | None, float | None]
"""A value and its 95% interval, where the paper's text gives one."""

CONCORDANCE: dict[tuple[str, str], Published] = {
    ("baseline", "all"): (0.726, 0.715, 0.737),
    ("phenoage", "all"): (0.750, 0.739, 0.761),
    ("rsf", "all"): (0.773, 0.758, 0.787),
    ("enc", "all"): (0.778, 0.767, 0.788),
    ("baseline", "healthy"): (0.735, 0.720, 0.750),
    ("enc", "healthy"): (0.761, 0.746, 0.776),
    ("baseline", "sick"): (0.687, 0.671, 0.704),
    ("enc", "sick"): (0.760, 0.744, 0.776),
    ("baseline", "lower deprivation"): (0.725, 0.707, 0.742),
    ("enc", "lower deprivation"): (0.757, 0.740, 0.774),
    ("baseline", "higher deprivation"): (0.732, 0.718, 0.745),
    ("enc", "higher deprivation"): (0.786, 0.773, 0.799),
}
HAZARD_PER_SD: dict[tuple[str, str], Published] = {
    ("full", "age"): (1.84, 1.80, 1.88),
    ("full", "cystatin_c"): (1.31, 1.28, 1.33),
    ("full", "rdw"): (1.18, 1.16, 1.20),
    ("with both", "cystatin_c"): (1.31, 1.28, 1.33),
    ("without creatinine", "cystatin_c"): (1.22, 1.20, 1.24),
    ("without cystatin_c", "creatinine"): (1.00, 0.98, 1.02),
}
MAE = {
    "mileage": 5.42,
    "mileage-svr-radial": 5.31,
    "mileage-elastic-net": 5.70,
    "mileage-mars-ensemble": 6.36,
}

# Of Cubist's MileAge: by cut, stratum and group.
HAZARDS: dict[tuple[str, str, str], Published] = {
    ("1 SD", "all", "high"): (1.52, 1.41, 1.64),
    ("10%", "all", "high"): (1.63, 1.48, 1.79),
    ("1 SD", "female", "high"): (1.26, 1.11, 1.43),
    ("1 SD", "male", "high"): (1.73, 1.57, 1.91),
    ("1 SD", "male", "middle"): (1.14, 1.05, 1.23),
    ("1 SD", "poor", "high"): (1.41, 1.11, 1.78),
}
HEALTH: dict[str, Published] = {
    "frailty_index": (0.023, 0.021, 0.024),
    "telomere_length": (0.052, 0.030, 0.073),
    "long_standing_illness": (1.82, 1.73, 1.91),
    "unhealthy": (1.85, 1.76, 1.94),
    "frailty_phenotype": (1.29, 1.23, 1.35),
    "self_rated_health": (1.72, 1.65, 1.80),
}
MARKER_HAZARDS: dict[str, Published] = {
    "age_acceleration": HAZARDS["1 SD", "all", "high"],
    "grip_strength": (1.90, None, None),
    "telomere_length": (1.31, None, None),
    "frailty_index": (2.90, None, None),
}
MARKER_CONCORDANCE: dict[str, Published] = {
    "age_and_sex": (0.716, 0.711, 0.722),
    "age_acceleration": (0.719, None, None),
    "frailty_index": (0.737, 0.732, 0.742),
}

COHORTS = {
    "blood": (f"{BORTZ} 2023 (theirs)", "306,116", "18,688", "56.3", "11.6", ""),
    "nmr": (f"{MUTZ} 2024 (theirs)", "101,359", "8,113", "56.4", "", "13.9"),
}
"""People, deaths, mean age, mean follow-up, and the censored people's median follow-up."""
