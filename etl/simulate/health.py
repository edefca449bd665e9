"""Simulated answers and physical measures, keyed by UK Biobank field id."""

from statistics import NormalDist

import numpy as np
import polars as pl
import pyarrow as pa

from senesce.etl.simulate.traits import Floats, People

NONE_OF_THESE, DECLINED = -7, -3
_DECLINED_SHARE = 0.003

# Answers from the healthiest to the frailest, with their shares.
_GRADED = {
    2178: {1: 0.165, 2: 0.58, 3: 0.21, 4: 0.045},
    2188: {0: 0.67, 1: 0.33},
    2306: {0: 0.56, 2: 0.29, 3: 0.15},
    2080: {1: 0.47, 2: 0.4, 3: 0.06, 4: 0.07},
    924: {3: 0.39, 2: 0.53, 1: 0.08},
    1011: {6: 0.06, 5: 0.05, 4: 0.16, 3: 0.23, 2: 0.31, 1: 0.19},
    2227: {0: 0.85, 1: 0.15},
    2247: {0: 0.744, 1: 0.255, 99: 0.001},
    2296: {1: 0.8, 2: 0.135, 3: 0.065},
    2316: {0: 0.79, 1: 0.21},
    2473: {0: 0.79, 1: 0.21},
    2335: {0: 0.84, 1: 0.16},
    2463: {0: 0.905, 1: 0.095},
    2050: {1: 0.76, 2: 0.19, 3: 0.03, 4: 0.02},
    1970: {0: 0.76, 1: 0.24},
    1930: {0: 0.57, 1: 0.43},
    2020: {0: 0.815, 1: 0.185},
    1200: {1: 0.24, 2: 0.48, 3: 0.28},
    20116: {0: 0.55, 1: 0.345, 2: 0.105},
    738: {5: 0.055, 4: 0.2, 3: 0.26, 2: 0.255, 1: 0.23},
}
_CLOSE_TO_FRAILTY = {2178: 0.75, 2188: 0.65, 924: 0.6}
_USUAL_LINK = 0.42

# The share who tick each box.
_TICKED = {
    6148: {1: 0.015, 2: 0.02, 4: 0.05, 5: 0.012},
    6150: {1: 0.023, 2: 0.032, 3: 0.015, 4: 0.27},
    6149: {1: 0.1, 2: 0.03, 3: 0.13, 4: 0.044, 5: 0.044, 6: 0.17},
    6152: {5: 0.021, 6: 0.017, 7: 0.008, 8: 0.116, 9: 0.23},
    6159: {1: 0.2, 2: 0.019, 3: 0.23, 4: 0.26, 5: 0.09, 6: 0.11, 7: 0.21, 8: 0.018},
    6153: {1: 0.13, 2: 0.18, 3: 0.008},
    6177: {1: 0.23, 2: 0.245, 3: 0.014},
}
_TICKED_BY_THE_FIT = {
    6164: {1: 0.7, 2: 0.47, 3: 0.1, 4: 0.5, 5: 0.41},
    6138: {1: 0.32, 2: 0.27, 3: 0.46, 4: 0.13, 5: 0.19, 6: 0.28},
}
_ILLNESSES = {
    1065: 0.1, 1074: 0.01, 1111: 0.04, 1138: 0.042, 1162: 0.016, 1220: 0.005, 1226: 0.048,
    1265: 0.029, 1277: 0.011, 1278: 0.014, 1287: 0.014, 1309: 0.016, 1398: 0.014, 1453: 0.011,
    1458: 0.011, 1464: 0.011, 1465: 0.081, 1466: 0.014, 1474: 0.023, 1476: 0.009,
}  # fmt: skip
_CANCERS = {1003: 0.077, 1001: 0.008}
_ETHNICITIES = {1001: 0.887, 1002: 0.026, 1003: 0.033, 2004: 0.006, 3001: 0.02, 4001: 0.016}
_ETHNICITIES |= {5: 0.003, 6: 0.009}


class _Questionnaire:
    """Answers that follow one hidden level of frailty."""

    def __init__(self, people: People, random: np.random.Generator) -> None:
        self.random = random
        self.frailty = people.blend("frailty", {"age": 0.2, "ageing": 0.5, "adiposity": 0.3})

    def liability(self, link: float) -> Floats:
        noise = self.random.standard_normal(len(self.frailty))
        return link * self.frailty + np.sqrt(1 - link**2) * noise

    def declined(self) -> np.ndarray:
        return self.random.random(len(self.frailty)) < _DECLINED_SHARE

    def graded(self, shares: dict[int, float], link: float) -> np.ndarray:
        cuts = [NormalDist().inv_cdf(share) for share in np.cumsum(list(shares.values()))[:-1]]
        answers = np.array(list(shares))[np.searchsorted(cuts, self.liability(link))]
        return np.where(self.declined(), DECLINED, answers)

    def ticks(self, shares: dict[int, float], link: float) -> np.ndarray:
        return np.column_stack(
            [self.liability(link) > NormalDist().inv_cdf(1 - share) for share in shares.values()]
        )

    def boxes(self, shares: dict[int, float], link: float) -> pl.Series:
        declined = self.declined()
        ticks = self.ticks(shares, link) & ~declined[:, None]
        chosen = np.column_stack([ticks, ~ticks.any(axis=1) & ~declined, declined])
        return _lists(chosen, [*shares, NONE_OF_THESE, DECLINED])


def health_answers(
    people: People, hba1c: Floats, random: np.random.Generator
) -> dict[int, pl.Series]:
    asked = _Questionnaire(people, random)
    count = len(people)
    answers: dict[int, np.ndarray | pl.Series] = {
        field: asked.graded(shares, _CLOSE_TO_FRAILTY.get(field, _USUAL_LINK))
        for field, shares in _GRADED.items()
    }
    answers |= {field: asked.boxes(shares, _USUAL_LINK) for field, shares in _TICKED.items()}
    answers |= {field: asked.boxes(shares, -0.45) for field, shares in _TICKED_BY_THE_FIT.items()}
    cancers = asked.ticks(_CANCERS, 0.25)
    illnesses = asked.ticks(_ILLNESSES, _USUAL_LINK)
    answers |= (
        _measurements(people)
        | _home_life(people, random.spawn(1)[0])
        | {
            20002: _lists(illnesses, list(_ILLNESSES)),
            135: illnesses.sum(axis=1),
            20001: _lists(cancers, list(_CANCERS)),
            134: cancers.sum(axis=1),
            2453: cancers.any(axis=1).astype(int),
            2443: (hba1c + 4 * random.standard_normal(count) > 49).astype(int),
            21000: random.choice(list(_ETHNICITIES), count, p=list(_ETHNICITIES.values())),
            74: 1 + random.poisson(2.7, count),
            22001: (people.male ^ (random.random(count) < 0.0008)).astype(int),
            3140: np.where(people.age < 48, random.choice(3, count, p=[0.992, 0.003, 0.005]), 0),
        }
    )
    series = {field: pl.Series(values) for field, values in answers.items()}
    not_asked = {
        1011: ~series[6164].list.contains(4).to_numpy(),
        20002: series[20002].list.len().to_numpy() == 0,
        20001: ~cancers.any(axis=1),
        6141: series[709].to_numpy() == 1,
        2724: people.male,
        6148: random.random(count) < 0.5,
        6153: people.male,
        6177: ~people.male,
        3140: people.male,
        22001: random.random(count) < 0.028,
        22192: random.random(count) < 0.057,
        **dict.fromkeys((46, 47, 21001), random.random(count) < 0.006),
    }
    for field, blank in not_asked.items():
        series[field] = pl.select(pl.when(pl.Series(~blank)).then(series[field])).to_series()
    return series


def _measurements(people: People) -> dict[int, np.ndarray]:
    strength = people.blend("strength", {"age": -0.28, "ageing": -0.25})
    grip = np.where(people.male, 39.5 + 8.6 * strength, 23.4 + 6.1 * strength)
    hands = {
        field: np.maximum(grip + lead + 2.5 * people.trait(f"hand_{field}"), 0).round().astype(int)
        for field, lead in ((46, -1), (47, 1))
    }
    deprivation = people.blend("deprivation", {"age": -0.09, "ageing": 0.2})
    size = people.blend("size", {"male": 0.08, "adiposity": 0.85, "ageing": 0.15})
    return hands | {
        21001: (14 + 12.7 * np.exp(0.34 * size)).round(4),
        22189: np.minimum(-7.3 + 5.2 * np.exp(0.52 * deprivation), 11).round(2),
        22192: people.blend("telomeres", {"age": -0.19, "male": -0.09, "ageing": -0.12}).round(4),
    }


def _home_life(people: People, random: np.random.Generator) -> dict[int, np.ndarray | pl.Series]:
    """Household, and menopause."""
    partner = random.random(len(people)) < 0.73
    children = random.poisson(np.where(people.age < 55, 1.1, 0.25))
    return {
        709: 1 + partner + children,
        6141: _lists(np.column_stack([partner, children > 0]), [1, 2]),
        2724: (people.age > random.normal(51, 4, len(people))).astype(int),
    }


def _lists(chosen: np.ndarray, codes: list[int]) -> pl.Series:
    """For each row, the codes of the columns that are true."""
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(axis=1))])
    values = np.array(codes, dtype=np.int32)[np.nonzero(chosen)[1]]
    return pl.Series(pa.LargeListArray.from_arrays(offsets, values))
