"""Simulated, analysis-ready arrays that the benchmarks share."""

import numpy as np
import polars as pl

from senesce.etl.simulate import simulate_cohort
from senesce.schemas.fields import BLOOD, FIELDS, NMR

_LEFT_OUT = ("direct_bilirubin", "lipoprotein_a", "oestradiol", "rheumatoid_factor")
MARKERS = tuple(name for name in BLOOD if name not in _LEFT_OUT)


def survival_cohort(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Complete rows of age, sex and `MARKERS`, logs applied, and a survival target in days."""
    people = simulate_cohort(2 * rows + 100, seed, nmr_share=0).drop_nulls(MARKERS).head(rows)
    markers = (pl.col(name).log() if FIELDS[name].log else pl.col(name) for name in MARKERS)
    X = people.select("age", pl.col("sex") == "male", *markers).cast(pl.Float64).to_numpy(order="c")
    y = np.empty(rows, dtype=[("event", bool), ("time", float)])
    y["event"] = people["died"].to_numpy()
    y["time"] = (people["followup_years"] * 365.25).round().to_numpy()
    return X, y


def metabolite_cohort(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The 168 NMR measures, in the order of `NMR`, and age in whole years."""
    people = simulate_cohort(rows, seed, nmr_share=1)
    return people.select(NMR).to_numpy(order="c"), people["age"].cast(pl.Float64).to_numpy()
