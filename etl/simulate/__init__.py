"""A UK Biobank-shaped cohort of invented people, with planted truths for tests and the demo."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from senesce.etl.simulate.blood import reported_blood, true_blood
from senesce.etl.simulate.deaths import (
    AGE_COEFFICIENT,
    CENSOR_DATE,
    COEFFICIENTS,
    MALE_COEFFICIENT,
    NOISE_MARKERS,
    STRONG_MARKERS,
    U_SHAPED_MARKER,
    log_hazard,
    registered_deaths,
)
from senesce.etl.simulate.health import health_answers
from senesce.etl.simulate.layout import Layout, write_chunks
from senesce.etl.simulate.nmr import true_nmr
from senesce.etl.simulate.traits import Floats, People, draw_people
from senesce.schemas.codings import COUNTRY_OF_CENTRE
from senesce.schemas.errors import InputError
from senesce.schemas.fields import BY_UKB_ID, NMR
from senesce.schemas.units import DAYS_A_YEAR

__all__ = [
    "AGE_COEFFICIENT",
    "CENSOR_DATE",
    "COEFFICIENTS",
    "MALE_COEFFICIENT",
    "NOISE_MARKERS",
    "STRONG_MARKERS",
    "U_SHAPED_MARKER",
    "simulate_cohort",
    "write_extract",
]

MAX_PARTICIPANTS = 5_000_000
FIRST_ID = 9_000_001
NMR_SHARE = 0.25

_CHUNK_ROWS = 20_000
_REPEAT_SHARE = 0.04
_LOST_SHARE = 0.0026
_REPEAT_CENTRE = 11024
_COUNTRY_SHARES = {"England": 0.887, "Scotland": 0.072, "Wales": 0.041}
_FIRST_VISIT = np.datetime64("2007-04-01")
_FIRST_REPEAT_VISIT = np.datetime64("2012-08-01")


class _Chunk(NamedTuple):
    baseline: pl.DataFrame
    repeat: pl.DataFrame


def simulate_cohort(
    participants: int, seed: int = 0, *, nmr_share: float = NMR_SHARE, mortality_scale: float = 1.0
) -> pl.DataFrame:
    """The baseline visit of the people whom `write_extract` writes, under canonical names.

    It also holds what no extract does: `ageing_rate` and `log_hazard`, and the `died`,
    `followup_years` and `country` that a load censored at `CENSOR_DATE` should derive.
    """
    chunks = _chunks(participants, seed, nmr_share, mortality_scale)
    end = pl.min_horizontal("died_on", "lost_on", pl.lit(CENSOR_DATE))
    return pl.concat(chunk.baseline for chunk in chunks).with_columns(
        died=pl.col("died_on").eq_missing(end),
        followup_years=(end - pl.col("assessed_on")).dt.total_days() / DAYS_A_YEAR,
        country=pl.col("centre").replace_strict(COUNTRY_OF_CENTRE),
    )


def write_extract(
    path: Path | str,
    participants: int,
    seed: int = 0,
    *,
    layout: Layout = "ukbconv",
    nmr_share: float = NMR_SHARE,
    mortality_scale: float = 1.0,
    repeat_nmr: bool = True,
) -> Path:
    """Writes a csv, or a gzipped one where the name ends in `.gz`.

    `mortality_scale` multiplies the hazard, so that a small cohort has enough deaths to learn from.
    """
    chunks = _chunks(participants, seed, nmr_share, mortality_scale)
    unmeasured = () if repeat_nmr else NMR
    visits = ((baseline, repeat.drop(unmeasured, strict=False)) for baseline, repeat in chunks)
    write_chunks(Path(path), visits, layout)
    return Path(path)


def _chunks(count: int, seed: int, nmr_share: float, mortality_scale: float) -> Iterator[_Chunk]:
    if not 1 <= count <= MAX_PARTICIPANTS:
        raise InputError(f"Simulate from 1 to {MAX_PARTICIPANTS:,} participants, not {count:,}.")
    if seed < 0:
        raise InputError("The seed must not be negative.")
    if not 0 <= nmr_share <= 1:
        raise InputError("The share of people with NMR measures must lie between 0 and 1.")
    if not 0 < mortality_scale <= 1000:
        raise InputError("The mortality scale must be above 0 and at most 1,000.")
    return (
        _chunk(start, min(_CHUNK_ROWS, count - start), seed, nmr_share, mortality_scale)
        for start in range(0, count, _CHUNK_ROWS)
    )


def _chunk(start: int, count: int, seed: int, nmr_share: float, mortality_scale: float) -> _Chunk:
    random = np.random.default_rng([seed, start])
    people = draw_people(count, random)
    blood = true_blood(people)
    risk = log_hazard(people, blood)
    assessed_on = _FIRST_VISIT + random.integers(1200, size=count)
    born_on = assessed_on - (people.age * DAYS_A_YEAR).astype(int)
    died_on = registered_deaths(assessed_on, risk, mortality_scale, random)
    lost_on = assessed_on + random.integers(30, 2500, size=count)
    lost = (random.random(count) < _LOST_SHARE) & ~(died_on <= lost_on)
    answers = health_answers(people, blood["hba1c"], random)
    has_nmr = random.random(count) < nmr_share
    sex = {0: "female", 1: "male"}
    baseline = _frame(
        eid=pl.int_range(FIRST_ID + start, FIRST_ID + start + count, eager=True).cast(pl.String),
        sex=people.male.astype(int),
        age_at_recruitment=people.age.astype(int),
        birth_year=pl.Series(born_on).dt.year(),
        birth_month=pl.Series(born_on).dt.month(),
        age=people.age.astype(int),
        assessed_on=assessed_on,
        centre=_centres(count, random),
        died_on=np.where(lost, np.datetime64("NaT", "D"), died_on),
        lost_on=np.where(lost, lost_on, np.datetime64("NaT", "D")),
        ageing_rate=people.ageing_rate,
        log_hazard=risk,
        **{BY_UKB_ID[field].name: values for field, values in answers.items()},
        **reported_blood(blood, random),
    ).with_columns(pl.col("sex", "genetic_sex").replace_strict(sex, return_dtype=pl.String))

    returned_on = _FIRST_REPEAT_VISIT + random.integers(300, size=count)
    rows = np.flatnonzero((random.random(count) < _REPEAT_SHARE) & ~lost & ~(died_on < returned_on))
    older = people.subset(rows).later(
        (returned_on - assessed_on)[rows].astype(int) / DAYS_A_YEAR, random
    )
    repeat = _frame(
        eid=baseline["eid"].gather(rows),
        age=older.age.astype(int),
        assessed_on=returned_on[rows],
        centre=np.full(len(rows), _REPEAT_CENTRE),
        **reported_blood(true_blood(older), random),
    )
    if nmr_share:
        baseline = baseline.with_columns(**_nmr(people, has_nmr))
        repeat = repeat.with_columns(**_nmr(older, has_nmr[rows]))
    return _Chunk(baseline, repeat)


def _frame(**columns: np.ndarray | pl.Series) -> pl.DataFrame:
    frame = pl.DataFrame(columns, nan_to_null=True)
    return frame.with_columns(pl.col("^.*_reportability$").cast(pl.Int32))


def _centres(count: int, random: np.random.Generator) -> np.ndarray:
    centres = [centre for centre in COUNTRY_OF_CENTRE if centre < _REPEAT_CENTRE]
    countries = [COUNTRY_OF_CENTRE[centre] for centre in centres]
    shares = [_COUNTRY_SHARES[country] / countries.count(country) for country in countries]
    return random.choice(centres, count, p=shares)


def _nmr(people: People, measured: np.ndarray) -> dict[str, pl.Series]:
    nmr = true_nmr(people.subset(np.flatnonzero(measured)))

    def spread_out(values: Floats) -> pl.Series:
        column = np.full(len(people), np.nan)
        column[measured] = values
        return pl.Series(column, nan_to_null=True)

    return {name: spread_out(nmr[name]) for name in NMR}
