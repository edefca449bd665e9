"""The three narrowing rounds of Bortz et al. 2023, which maximize out-of-bag C."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from senesce.models.forest import ensemble
from senesce.models.forest.ensemble import Query, Settings, Training
from senesce.models.forest.estimator import SurvivalForest
from senesce.models.forest.trees import GROUP
from senesce.models.parallel import Map, ThreadMap
from senesce.schemas.privacy import SMALLEST_GROUP

ROUNDS = 3
PAPER_ROWS, PAPER_COLUMNS, PAPER_FEATURES, PAPER_LEAF = 283_000, 59, 21, 130
FIRST_TREES = 75
# The first round tries each centre divided and multiplied by these; later rounds take their roots.
FIRST_RATIOS = (2.0, 2.5, 3.0)


class Trial(NamedTuple):
    round: int
    n_estimators: int
    max_features: int
    min_samples_leaf: int
    oob_c: float


@dataclass(frozen=True)
class Tuning:
    """Every forest tried, in order."""

    trials: tuple[Trial, ...]

    @property
    def best(self) -> Trial:
        """The highest out-of-bag C; of equals, the first."""
        return max(self.trials, key=lambda trial: np.nan_to_num(trial.oob_c))

    @property
    def params(self) -> dict[str, int]:
        """The best trial, as arguments for `SurvivalForest`."""
        names = ("n_estimators", "max_features", "min_samples_leaf")
        return {name: getattr(self.best, name) for name in names}


def tune_forest(X: ArrayLike, y: ArrayLike, *, seed: int = 0, map: Map | None = None) -> Tuning:
    """Searches the number of trees, the variables per split and the node size.

    `SurvivalForest(**params, random_state=seed)` is the very forest of the best trial.
    """
    template = SurvivalForest(random_state=seed)
    training, settings = template.prepare(X, y)
    rows, columns = training.bins.shape
    centre: tuple[float, ...] = (
        FIRST_TREES,
        PAPER_FEATURES * columns / PAPER_COLUMNS,
        PAPER_LEAF * np.sqrt(rows / PAPER_ROWS),
    )
    fan_out = map or ThreadMap(template.n_jobs)
    trials: list[Trial] = []
    for number in range(1, ROUNDS + 1):
        ratios = np.power(FIRST_RATIOS, 0.5 ** (number - 1))
        sizes = [GROUP * groups for groups in _around(centre[0] / GROUP, ratios[0], 1, np.inf)]
        features = _around(centre[1], ratios[1], 1, columns)
        leaves = _around(centre[2], ratios[2], SMALLEST_GROUP, np.inf)
        units = [
            settings._replace(max_features=count, min_samples_leaf=leaf)
            for leaf, count in product(leaves, features)
        ]
        scores = fan_out(_score, (training, sizes), units, f"Forest tuning, round {number}")
        for unit, by_size in zip(units, scores, strict=True):
            trials += [
                Trial(number, size, unit.max_features, unit.min_samples_leaf, c)
                for size, c in zip(sizes, by_size, strict=True)
            ]
        centre = tuple(Tuning(tuple(trials)).params.values())
    return Tuning(tuple(trials))


def _around(centre: float, ratio: float, least: int, most: float) -> list[int]:
    values = np.clip(np.round(centre * ratio ** np.arange(-1, 2)), least, most)
    return np.unique(values.astype(int)).tolist()


def _score(shared: tuple[Training, list[int]], settings: Settings) -> list[float]:
    """A smaller forest is the start of a larger one, so one fit scores every size."""
    training, sizes = shared
    trees = ensemble.grow((training.sample, settings), range(max(sizes)))
    query = Query(trees, settings.seed, training.bins, np.arange(len(training.bins)))
    parts = [
        ensemble.nested_risks(query, block, sizes) for block in ensemble.blocks(len(query.bins))
    ]
    return [
        ensemble.out_of_bag_c(
            (training.time, training.event), np.maximum(risk, ensemble.least_risk(trees[:size]))
        )
        for size, risk in zip(sizes, np.hstack(parts), strict=True)
    ]
