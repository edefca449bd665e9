"""The NHANES extract that is kept beside the checkout, as the mortality clocks' arrays."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from senesce.models.cox.outcome import survival_target
from senesce.schemas.codings import COUNTRY_OF_CENTRE
from senesce.schemas.fields import BY_UKB_ID

EXTRACT = Path(__file__).parents[2] / "shared" / "data" / "nhanes_extract.csv.gz"
CENSOR_DATE = date(2019, 12, 31)
MOST_MISSING = 0.2


def nhanes_cohort(split: str) -> tuple[np.ndarray, np.ndarray]:
    """Age, male and the markers of the complete cases in "train" or "test"; time is in days."""
    frame = pl.read_csv(EXTRACT, infer_schema=False).drop("eid")
    frame = frame.rename(lambda name: name.removesuffix("-0.0"))
    fields = [BY_UKB_ID[int(name)] for name in frame.columns]
    markers = {str(field.ukb_id): field for field in fields if field.is_marker}
    values = frame.select(pl.col(markers).cast(pl.Float64, strict=False)).to_numpy(writable=True)
    values[values < 0] = np.nan
    measured = ~np.isnan(values)
    kept = measured[measured.any(axis=1)].mean(axis=0) >= 1 - MOST_MISSING
    complete = measured[:, kept].all(axis=1)
    countries = [COUNTRY_OF_CENTRE[int(centre)] for centre in frame["54"]]
    is_test = np.char.lower(countries) == "scotland"
    for column, field in zip(values.T, markers.values(), strict=True):
        if field.log:
            column[column == 0] = column[complete & ~is_test & (column > 0)].min() / 2
            np.log(column, out=column)

    died_on = pl.col("40000").str.to_date(strict=False)
    people = frame.select(
        age=pl.col("21022").cast(pl.Float64),
        male=pl.col("31").cast(pl.Float64),
        died=(died_on <= CENSOR_DATE).fill_null(False),
        days=(pl.min_horizontal(died_on, CENSOR_DATE) - pl.col("53").str.to_date()).dt.total_days(),
    )
    rows = complete & (is_test == (split == "test"))
    X = np.column_stack([people["age"], people["male"], values[:, kept]])
    return X[rows], survival_target(people["days"], people["died"])[rows]
