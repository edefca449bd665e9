"""The planted hazard of death, and the dates that a death register would hold."""

from datetime import date

import numpy as np

from senesce.etl.simulate.blood import RECIPES
from senesce.etl.simulate.traits import MEAN_AGE, Floats, People
from senesce.schemas.fields import FIELDS
from senesce.schemas.units import DAYS_A_YEAR

CENSOR_DATE = date(2022, 11, 30)
"""The register is complete to this day, and holds a few of the deaths that came after it."""

AGE_COEFFICIENT = 0.075
MALE_COEFFICIENT = 0.45
COEFFICIENTS = {
    "cystatin_c": 1.7,
    "rdw": 0.22,
    "ggt": 0.36,
    "hba1c": 0.026,
    "neutrophil_count": 0.12,
    "vitamin_d": -0.42,
    "shbg": 0.26,
    "crp": 0.09,
    "albumin": -0.03,
    "mcv": 0.022,
    "alt": -0.25,
    "cholesterol": -0.07,
}
"""Log hazard ratios per unit, or per unit of the natural log where the field is logged."""

STRONG_MARKERS = ("cystatin_c", "rdw", "ggt", "hba1c", "neutrophil_count", "vitamin_d")
NOISE_MARKERS = ("calcium", "phosphate", "nucleated_rbc_count")
"""Independent of death, age, sex and every marker that is not calculated from them."""

U_SHAPED_MARKER = "igf1"
U_SHAPE_COEFFICIENT = 1.5
"""Multiplies the square of the log of the marker's ratio to its median."""

_GOMPERTZ_SLOPE = 0.1
_YEARLY_HAZARD = 0.00075
_LATE_DAYS = 75
_LATE_SHARE = 0.25


def log_hazard(people: People, blood: dict[str, Floats]) -> Floats:
    """The ageing rate acts only through the markers, so a Cox model can recover these exactly."""
    total = AGE_COEFFICIENT * (people.age - MEAN_AGE) + MALE_COEFFICIENT * people.male
    for name, coefficient in COEFFICIENTS.items():
        values, median = blood[name], float(RECIPES[name]["median"])
        total += coefficient * (np.log(values / median) if FIELDS[name].log else values - median)
    ratio = blood[U_SHAPED_MARKER] / float(RECIPES[U_SHAPED_MARKER]["median"])
    return total + U_SHAPE_COEFFICIENT * np.log(ratio) ** 2


def registered_deaths(
    assessed_on: np.ndarray, risk: Floats, mortality_scale: float, random: np.random.Generator
) -> np.ndarray:
    """Dates of death under a Gompertz hazard; NaT for those whom the register takes as alive."""
    hazard = mortality_scale * _YEARLY_HAZARD * np.exp(risk)
    years = np.log1p(_GOMPERTZ_SLOPE * random.exponential(1 / hazard)) / _GOMPERTZ_SLOPE
    died_on = assessed_on + np.ceil(years * DAYS_A_YEAR).astype("timedelta64[D]")
    days_late = (died_on - np.datetime64(CENSOR_DATE)).astype(int)
    reported_late = (days_late <= _LATE_DAYS) & (random.random(len(risk)) < _LATE_SHARE)
    return np.where((days_late <= 0) | reported_late, died_on, np.datetime64("NaT", "D"))
