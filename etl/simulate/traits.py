"""The hidden make-up of simulated people, from which every measure is drawn."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MEAN_AGE = 57.0
AGE_SD = 8.0
MALE_SHARE = 0.456
RETEST_CORRELATION = 0.85


@dataclass(frozen=True)
class People:
    """People at one visit. `trait(name)` is a standard normal that belongs to each of them."""

    age: Floats
    male: NDArray[np.bool_]
    trait: Callable[[str], Floats]

    def __len__(self) -> int:
        return len(self.age)

    @property
    def ageing_rate(self) -> Floats:
        return self.trait("ageing")

    def subset(self, rows: NDArray[np.intp]) -> "People":
        return People(self.age[rows], self.male[rows], cache(lambda name: self.trait(name)[rows]))

    def later(self, years: Floats, random: np.random.Generator) -> "People":
        """The same people at another visit, their traits having drifted."""

        @cache
        def trait(name: str) -> Floats:
            drift = np.sqrt(1 - RETEST_CORRELATION**2) * random.standard_normal(len(self))
            return RETEST_CORRELATION * self.trait(name) + drift

        return People(self.age + years, self.male, trait)

    def blend(self, name: str, loadings: dict[str, float]) -> Floats:
        """A standardized mix of age, sex and shared traits; the trait `name` is the remainder."""
        score = np.sqrt(1 - sum(value**2 for value in loadings.values())) * self.trait(name)
        for source, loading in loadings.items():
            score += loading * self._source(source)
        return score

    def _source(self, name: str) -> Floats:
        if name == "age":
            return (self.age - MEAN_AGE) / AGE_SD
        if name == "male":
            return (self.male - MALE_SHARE) / np.sqrt(MALE_SHARE * (1 - MALE_SHARE))
        return self.trait(name)


def draw_people(count: int, random: np.random.Generator) -> People:
    """Ages run from 40 to 70 and, as in UK Biobank, are commonest in the early sixties."""
    age = np.interp(random.random(count), [0, 0.235, 0.565, 0.81, 1], [40, 50, 60, 65, 70.3])
    male = random.random(count) < MALE_SHARE
    return People(age, male, cache(lambda _: random.standard_normal(count)))


@cache
def read_recipes(file_name: str) -> dict[str, dict[str, str]]:
    """A table of the simulator's parameters, by its first column."""
    with Path(__file__).with_name(file_name).open(encoding="utf-8") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def parse_loadings(text: str) -> dict[str, float]:
    """Reads `age=0.2 kidney=0.6`."""
    return {name: float(value) for name, value in (term.split("=") for term in text.split())}
