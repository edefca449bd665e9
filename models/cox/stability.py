"""Stability selection with an Elastic-Net Cox model, after Bortz et al. 2023."""

from collections.abc import Sequence
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar

from senesce.models.cox.cross_validation import cross_validate
from senesce.models.cox.outcome import FEWEST_DEATHS_TO_TRAIN
from senesce.models.cox.path import Grid
from senesce.models.cox.regression import fit_cox
from senesce.models.cox.screen import pilot
from senesce.models.cox.subsample import Cohort, Subsample
from senesce.models.parallel import Map, ThreadMap, single_threaded_blas
from senesce.models.survival import SurvivalEstimator, checked_columns
from senesce.schemas.errors import NotPossibleError

ALPHAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def draw(seed: int, size: int, n_folds: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row is in a random half, and its fold there."""
    place = np.random.default_rng(seed).permutation(size)
    return place < size // 2, place % n_folds


class Study:
    """What the subsamples share: the data, the settings, and starts from fits to everyone."""

    def __init__(
        self,
        cohort: Cohort,
        penalized: np.ndarray,
        alphas: np.ndarray,
        n_lambdas: int,
        n_folds: int,
    ) -> None:
        self.cohort, self.n_folds = cohort, n_folds
        self.settings = penalized, alphas, n_lambdas
        size = len(cohort.time)
        everyone = Subsample(cohort, np.ones(size, bool), np.zeros(size, np.int64), 1)
        grid = Grid(everyone, *self.settings, np.zeros(len(penalized)))
        self.null, self.pilot = grid.null, pilot(grid, grid.null)[1]

    def grid(self, seed: int) -> Grid:
        drawn, folds = draw(seed, len(self.cohort.time), self.n_folds)
        sample = Subsample(self.cohort, drawn, folds, self.n_folds)
        return Grid(sample, *self.settings, self.null * (sample.scale > 0))


def _select(study: Study, seed: int) -> np.ndarray:
    """The columns that cross-validation keeps on a random half of the rows."""
    return cross_validate(study.grid(seed), study.pilot).coef != 0


class StableElasticNetCox(SurvivalEstimator):
    """An unpenalized Cox model of the columns that the elastic net selects again and again.

    Each of `n_subsamples` random halves of the rows is cross-validated in `n_folds` folds over
    `alphas` and `n_lambdas` penalties, and keeps the columns of the best alpha's largest lambda
    within one standard error. Columns kept in more than the share `threshold` of the halves, and
    those at the positions `unpenalized`, enter the final model.

    Attributes:
        selection_proportions_: The share of halves that kept each column; 1 if unpenalized.
        selected_: Whether each column is in the final model.
        coef_, coef_se_: Its log hazard ratios per unit of X and their standard errors, zero for
            the columns left out. A selected column that is constant, or that earlier ones
            determine, has coefficient 0 and a NaN standard error.
    """

    def __init__(
        self,
        n_subsamples: int = 100,
        *,
        unpenalized: Sequence[int] = (),
        alphas: Sequence[float] = ALPHAS,
        n_lambdas: int = 80,
        n_folds: int = 10,
        threshold: float = 0.8,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_subsamples = n_subsamples
        self.unpenalized = unpenalized
        self.alphas = alphas
        self.n_lambdas = n_lambdas
        self.n_folds = n_folds
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, map: Map | None = None) -> Self:
        study = self._study(X, y)
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_subsamples)
        fan_out = map or ThreadMap(self.n_jobs)
        kept = list(fan_out(_select, study, seeds.tolist(), "Elastic-Net Cox subsamples"))
        self.selection_proportions_ = np.mean(kept, axis=0)
        self.selection_proportions_[list(self.unpenalized)] = 1
        self.selected_ = self.selection_proportions_ > self.threshold
        cohort = study.cohort
        with single_threaded_blas():
            final = fit_cox(cohort.X.compress(self.selected_, axis=1), cohort.time, cohort.event)
        self.coef_, self.coef_se_ = np.zeros((2, len(self.selected_)))
        self.coef_[self.selected_], self.coef_se_[self.selected_] = final.coef, final.se
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Log relative hazards: higher is worse."""
        return np.einsum("ij,j->i", np.ascontiguousarray(self._new_data(X)), self.coef_)

    def _study(self, X: ArrayLike, y: ArrayLike) -> Study:
        check_scalar(self.n_subsamples, "n_subsamples", Integral, min_val=1)
        check_scalar(self.n_lambdas, "n_lambdas", Integral, min_val=2)
        check_scalar(self.n_folds, "n_folds", Integral, min_val=3)
        if not 0 <= self.threshold < 1:
            raise ValueError("threshold must be a share of the subsamples, from 0 to below 1")
        alphas = np.asarray(self.alphas, np.float64)
        if alphas.ndim != 1 or not len(alphas) or not ((alphas > 0) & (alphas <= 1)).all():
            raise ValueError("alphas must be a list of numbers above 0 and at most 1")

        matrix, time, event = self._training_data(X, y, least_deaths=0)
        width = matrix.shape[1]
        penalized = ~np.isin(np.arange(width), checked_columns(self.unpenalized, width))
        if event.sum() < FEWEST_DEATHS_TO_TRAIN:
            raise NotPossibleError(
                "too few deaths: cross-validation on half the rows needs at least "
                f"{FEWEST_DEATHS_TO_TRAIN} in all; use more people or longer follow-up"
            )
        with single_threaded_blas():
            cohort = Cohort(np.ascontiguousarray(matrix), time, event)
            return Study(cohort, penalized, alphas, self.n_lambdas, self.n_folds)
