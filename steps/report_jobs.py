"""The report's analyses as jobs: what each reads from the warehouse, and what it is made from."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import polars as pl

from senesce.features.sets import FEATURE_SETS
from senesce.models.clocks.registry import CLOCKS
from senesce.models.parallel import Map
from senesce.reports import metabolome, population, refits
from senesce.reports.discrimination import baseline_of, compare_clocks
from senesce.reports.findings import Tables, attempt
from senesce.reports.outcomes import clock_outcomes
from senesce.steps.stored_model import stored_model
from senesce.warehouse.catalog import Snapshot, digest
from senesce.warehouse.registry import (
    CANDIDATE,
    PRODUCTION,
    Version,
    aliased,
    current_features,
    record,
)

REVISION = 4
"""Raised whenever the same data would give other results, which are then computed again."""

_PEOPLE = ("participants", "features_health")
_SAMPLE_COLUMNS = ("eid", "age", "sex", "split", "died", "followup_years")
_REFITS = {
    "Coefficients": refits.coefficients,
    "Refit without cystatin C or creatinine": refits.kidney_refits,
    "Blood panels": refits.panel_comparison,
    "Sex-specific models": refits.sex_specific,
}


@dataclass(frozen=True)
class Job:
    title: str
    feature_set: str
    version: Version | None
    """None where it concerns no one version."""
    inputs: list[object]
    compute: Callable[[Map], Tables]

    @property
    def owner(self) -> str:
        return str(self.version or self.feature_set)

    @property
    def made_from(self) -> str:
        return digest(self.title, self.owner, self.inputs, REVISION)

    def run(self, map: Map) -> Tables:
        """Its tables, each led by the columns that say what it is about."""
        key = {
            "feature_set": pl.lit(self.feature_set),
            "clock": pl.lit(self.version and self.version.clock, pl.String),
            "version": pl.lit(self.version and self.version.number, pl.Int32),
        }
        return {
            name: frame.with_columns(**{k: v for k, v in key.items() if k not in frame.columns})
            .cast({"version": pl.Int32})
            .select(*key, pl.exclude(*key))
            for name, frame in attempt(self.title, self.compute, map).items()
        }


def reported_versions(snapshot: Snapshot) -> list[Version]:
    """Each clock's production version, else its candidate."""
    chosen = (aliased(snapshot, n, PRODUCTION) or aliased(snapshot, n, CANDIDATE) for n in CLOCKS)
    return [version for version in chosen if version]


def jobs(snapshot: Snapshot) -> Iterator[Job]:
    """The reported versions' scores must be up to date."""
    versions = reported_versions(snapshot)
    for feature_set in FEATURE_SETS:
        if features := current_features(snapshot, feature_set):
            own = [v for v in versions if CLOCKS[v.clock].feature_set == feature_set]
            yield from _FeatureSetJobs(snapshot, feature_set, features, own).jobs()


@dataclass(frozen=True)
class _FeatureSetJobs:
    snapshot: Snapshot
    name: str
    features: dict[str, object]
    versions: list[Version]

    def jobs(self) -> Iterator[Job]:
        files = {(file.kind, file.owner): file.sha256 for file in self.snapshot.files()}
        table = files["features", str(self.features["feature_version"])]
        people = [table, self.snapshot.fingerprint(*_PEOPLE)]

        def scores(*versions: Version) -> list[object]:
            return [*people, *((str(v), files.get(("scores", str(v)))) for v in versions)]

        def job(title: str, inputs: list[object], compute: Callable[[Map], Tables]) -> Job:
            return Job(title, self.name, None, inputs, compute)

        yield job("Cohort", [table], lambda map: population.cohort_sizes(self.sample()))
        if self.name == "blood":
            yield job("Years for a unit of log hazard", [*people], self.year_scale)
        if self.name == "nmr":
            yield job("Metabolome-wide associations", [*people], self.metabolome)
        if ages := [v for v in self.versions if CLOCKS[v.clock].learns == "age"]:
            yield job(
                "Correlations of the algorithms", scores(*ages), partial(self.correlate, ages)
            )
        if risks := [v for v in self.versions if v not in ages]:
            yield job("Concordance", scores(*risks), partial(self.compare, risks))
        for version in self.versions:
            if CLOCKS[version.clock].uses_markers:
                compute = partial(self.outcomes, version)
                yield Job("Health and death", self.name, version, scores(version), compute)
            for title, analysis in _REFITS.items() if version.clock == "enc" else ():
                inputs: list[object] = [table, files["model", str(version)]]
                yield Job(title, self.name, version, inputs, partial(self.refit, version, analysis))

    def sample(self, markers: bool = False) -> pl.DataFrame:
        """The analysis sample, with either its markers or its health indicators."""
        columns = "f.*" if markers else f"f.{', f.'.join(_SAMPLE_COLUMNS)}, h.* EXCLUDE (eid)"
        return self.snapshot.frame(
            f"SELECT {columns}, exact_age FROM features_{self.name} f "
            "JOIN participants USING (eid) LEFT JOIN features_health h USING (eid) "
            "WHERE in_analysis_sample ORDER BY eid"
        )

    def scores(self, version: Version) -> pl.LazyFrame:
        (file,) = self.snapshot.files("scores", str(version))
        return file.scan().filter("in_analysis_sample")

    def side_by_side(self, versions: list[Version], column: str) -> pl.DataFrame:
        rows = self.sample().lazy()
        for version in versions:
            fair = self.scores(version).filter(pl.col("basis") != "in_sample")
            named = pl.col(column).alias(version.clock)
            rows = rows.join(fair.select("eid", named), "eid", "left", maintain_order="left")
        return rows.collect()

    def compare(self, versions: list[Version], map: Map) -> Tables:
        numbers = {version.clock: version.number for version in versions}
        return compare_clocks(
            self.side_by_side(versions, "risk_score"), numbers, baseline_of(self.name)
        )

    def correlate(self, versions: list[Version], map: Map) -> Tables:
        numbers = {version.clock: version.number for version in versions}
        rows = self.side_by_side(versions, "unadjusted_age")
        return metabolome.algorithm_correlations(rows, numbers)

    def outcomes(self, version: Version, map: Map) -> Tables:
        columns = ("eid", "basis", "age_acceleration", "biological_age", "unadjusted_age")
        scores = self.scores(version).select(columns).drop_nulls("age_acceleration").collect()
        return clock_outcomes(
            self.sample().join(scores, "eid", maintain_order="left").drop("eid"), map
        )

    def year_scale(self, map: Map) -> Tables:
        query = "SELECT age, exact_age, sex, died, followup_years FROM participants ORDER BY eid"
        return population.year_scale(self.snapshot.frame(query))

    def metabolome(self, map: Map) -> Tables:
        sample = self.sample(markers=True).drop("eid")
        markers = [name for name in FEATURE_SETS[self.name].markers if name in sample.columns]
        return metabolome.metabolome_wide(sample, markers, map)

    def refit(
        self, version: Version, analysis: Callable[[refits.Protocol], Tables], map: Map
    ) -> Tables:
        entry, model = record(self.snapshot, version), stored_model(self.snapshot, version)
        members = self.snapshot.files("members", str(version))[0].scan().collect()["eid"]
        trained_on = pl.col("eid").is_in(members.implode())
        sample = self.sample(markers=True).with_columns(trained_on=trained_on)
        parameters = json.loads(entry["params"])
        return analysis(refits.Protocol(model, parameters, entry["seed"], sample, map))
