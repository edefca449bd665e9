"""The Elastic-Net Cox protocol again: for each panel, for each sex, and without a marker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from senesce.features.transforms import AGE, FIRST_MARKER, MALE
from senesce.models.cox.concordance import Estimate, concordance
from senesce.models.cox.outcome import survival_target
from senesce.models.cox.risk_sets import RiskSets
from senesce.models.cox.stability import StableElasticNetCox
from senesce.models.evaluation import has_enough_deaths, outcome
from senesce.models.knn_imputation import NeighbourImputer
from senesce.models.model import Model
from senesce.models.panels import PANELS
from senesce.models.parallel import Map
from senesce.reports.findings import (
    Tables,
    absent,
    against_first,
    attempt,
    followed,
    merged,
    size,
    tidy,
    with_p,
)
from senesce.reports.names import name_of
from senesce.reports.regression import tested_hazards
from senesce.schemas.errors import NotPossibleError
from senesce.schemas.fields import FIELDS

KIDNEY_MARKERS = ("cystatin_c", "creatinine")
METHODS = ("bespoke", "knn", "conditional")
FULL, BOTH_KIDNEY_MARKERS = "full", "with both"


@dataclass(frozen=True)
class Split:
    rows: pl.DataFrame
    """`died` and `followup_years`."""
    X: np.ndarray

    def only(self, sex: str) -> "Split":
        kept = self.X[:, MALE] == (sex == "male")
        return Split(self.rows.filter(kept), self.X[kept])


@dataclass(frozen=True)
class Protocol:
    """A version of `enc`, with the settings and seed that it was trained with."""

    model: Model
    parameters: dict[str, Any]
    seed: int
    sample: pl.DataFrame
    """The analysis sample, and whether the version `trained_on` each person."""
    map: Map

    @cached_property
    def train(self) -> Split:
        return self._split(pl.col("split") == "train")

    @cached_property
    def test(self) -> Split:
        return self._split((pl.col("split") == "test") & ~pl.col("trained_on"))

    def _split(self, rule: pl.Expr) -> Split:
        markers = self.model.transform.markers
        if lacking := [name for name in markers if name not in self.sample.columns]:
            raise NotPossibleError(f"the features no longer hold {', '.join(lacking)}; train again")
        rows = followed(self.sample.filter(rule))
        X = np.ascontiguousarray(self.model.transform.apply(rows).values)
        return Split(rows.select("died", "followup_years"), X)

    def columns(self, markers: Sequence[str]) -> list[int]:
        """Age, sex, and those of the markers that the version was offered."""
        names = self.model.transform.columns
        return [j for j, name in enumerate(names) if j < FIRST_MARKER or name in markers]

    def run(self, train: Split, columns: list[int]) -> StableElasticNetCox:
        estimator = StableElasticNetCox(
            **self.parameters, unpenalized=[AGE, MALE], random_state=self.seed
        )
        return estimator.fit(train.X[:, columns], survival_target(*outcome(train.rows)), self.map)


def panel_comparison(protocol: Protocol) -> Tables:
    """Each panel's own model, against the full one with the other markers imputed (Figure 2)."""
    model, train, test = protocol.model, protocol.train, protocol.test
    partial_panel = model.partial_panel
    assert partial_panel is not None
    imputer = NeighbourImputer(random_state=protocol.seed).fit(train.X)
    # Panels that the data reduce to the same markers share one run of the protocol.
    done: dict[tuple[int, ...], list[dict[str, Any]]] = {}
    found: list[dict[str, Any]] = []
    notes = []

    def compare(columns: list[int]) -> Iterator[dict[str, Any]]:
        hidden = np.full_like(test.X, np.nan)
        hidden[:, columns] = test.X[:, columns]
        completed = partial_panel.complete(hidden, model.transform)
        bespoke = protocol.run(train, columns)
        kept = int(bespoke.selected_[FIRST_MARKER:].sum())
        risks = [
            bespoke.predict(test.X[:, columns]),
            model.predictor.predict(imputer.transform(hidden)).risk,
            model.predictor.predict(completed.values).risk,
        ]
        c = concordance(*outcome(test.rows), np.column_stack(risks))
        information = float(partial_panel.information(completed).mean())
        for place, method in enumerate(METHODS):
            yield (
                {"method": method, "information": information, "bespoke_markers": kept}
                | size(test.rows)
                | against_first(c, place)
            )

    for panel in PANELS:
        columns = protocol.columns(panel.markers)
        if len(columns) == FIRST_MARKER:
            notes.append(absent(f"Panel {panel.number}, {panel.name}", _needs(panel.markers)))
            continue
        if tuple(columns) not in done:
            done[tuple(columns)] = list(compare(columns))
        measured = [model.transform.columns[j] for j in columns[FIRST_MARKER:]]
        key = {"panel": panel.number, "name": panel.name, "markers": measured}
        found += (key | row for row in done[tuple(columns)])
    return merged([tidy(panels=found), *notes])


def coefficients(protocol: Protocol) -> Tables:
    """The selected markers' model, fitted to today's training split (Figure 3a)."""
    columns = protocol.columns(protocol.model.used_markers)
    return tidy(coefficients=_cox(protocol, protocol.train, columns, FULL))


def kidney_refits(protocol: Protocol) -> Tables:
    """Cystatin C and creatinine together, selected or not, and then each without the other."""
    if lacking := [name for name in KIDNEY_MARKERS if name not in protocol.model.transform.markers]:
        raise NotPossibleError(_needs(lacking))
    markers = {*protocol.model.used_markers, *KIDNEY_MARKERS}
    variants = {BOTH_KIDNEY_MARKERS: markers} | {
        f"without {n}": markers - {n} for n in KIDNEY_MARKERS
    }
    return tidy(
        coefficients=(
            row
            for name, kept in variants.items()
            for row in _cox(protocol, protocol.train, protocol.columns(list(kept)), name)
        )
    )


def sex_specific(protocol: Protocol) -> Tables:
    if not np.ptp(protocol.train.X[:, MALE]):
        raise NotPossibleError("everyone is of one sex")
    return merged(
        attempt(f"Model of {name_of(sex).lower()}", _one_sex, protocol, sex)
        for sex in ("female", "male")
    )


def _one_sex(protocol: Protocol, sex: str) -> Tables:
    train, test = protocol.train.only(sex), protocol.test.only(sex)
    if not has_enough_deaths(test.rows):
        raise NotPossibleError("there are too few deaths in the test split")
    own = protocol.run(train, list(range(train.X.shape[1])))
    risks = {"pooled": protocol.model.predictor.predict(test.X).risk, sex: own.predict(test.X)}
    c = concordance(*outcome(test.rows), np.column_stack(list(risks.values())))
    columns = [j for j in np.flatnonzero(own.selected_).tolist() if j != MALE]
    shares = dict(zip(protocol.model.transform.columns, own.selection_proportions_, strict=True))
    return tidy(
        coefficients=(
            row | {"selection_proportion": shares[row["feature"]]}
            for row in _cox(protocol, train, columns, sex)
        ),
        sex_models=(
            {"sex": sex, "model": name, **size(test.rows), **against_first(c, place)}
            for place, name in enumerate(risks)
        ),
    )


def _cox(
    protocol: Protocol, train: Split, columns: list[int], name: str
) -> Iterator[dict[str, Any]]:
    """Hazard ratios are per SD of these rows, after any logarithm."""
    X = train.X[:, columns]
    fit, ph_p = tested_hazards(X, RiskSets(*outcome(train.rows)))
    for place, sd in enumerate(X.std(axis=0)):
        if (per_unit := fit.term(place)).se > 0:
            per_sd = Estimate(per_unit.value * sd, per_unit.se * sd)
            yield {
                "model": name,
                "feature": protocol.model.transform.columns[columns[place]],
                "coefficient": per_unit.value,
                "coefficient_se": per_unit.se,
                "sd": sd,
                **with_p("hazard_ratio", per_sd, ratio=True),
                "ph_p": ph_p[place],
            }


def _needs(markers: Sequence[str]) -> str:
    listed = ", ".join(f"{FIELDS[name].ukb_id} ({name})" for name in markers)
    return f"it needs field{'s' * (len(markers) > 1)} {listed}"
