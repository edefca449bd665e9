"""The canonical tables, worked out afresh from the parts of the loads in force."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from senesce.etl import followup
from senesce.etl.age import age_at_visit
from senesce.etl.censoring import CensorDates
from senesce.etl.findings import SMALLEST_COHORT, no_survivors
from senesce.etl.overlay import Layer, by_table, columns_of, holds, ids_of, overlay
from senesce.features.health import health_query
from senesce.models.parallel import thread_count
from senesce.schemas.checks import Check
from senesce.schemas.fields import FIELDS
from senesce.schemas.settings import Settings
from senesce.steps.censor_dates import settle_censor_dates
from senesce.steps.loads import MARKER_TABLES, PART, dates_as_json
from senesce.warehouse.catalog import Snapshot, Transaction, digest
from senesce.warehouse.sql import literal, read_parquet, scan_parquet

CURRENT = "current"
KINDS = ("participants", "visits", *MARKER_TABLES, "answers", "features_health")

_MEMORY_LIMIT = "1200MB"
_MOST_THREADS = 4  # each buffers its own wide rows, which cannot spill
_VISIT_FIELDS = ("age", "assessed_on", "centre")
_BIRTH_FIELDS = ("birth_year", "birth_month", "age_at_recruitment")
_SPLITS = {
    "country": f"{followup.TEST_COUNTRY} is the test split, and everyone else trains.",
    "hash": f"{followup.TEST_COUNTRY} or the rest has too few deaths for a split by country, so a "
    f"hash of the id sends {followup.HASHED_TEST_SHARE:.0%} of people to the test split.",
}


@dataclass
class Canonical:
    """Staged tables and what was learned in making them. A kind that is not here is unchanged."""

    files: dict[str, list[Path]] = field(default_factory=dict)
    properties: dict[str, str] = field(default_factory=dict)
    people: int = 0
    censor_dates: CensorDates = field(default_factory=dict)
    given: CensorDates = field(default_factory=dict)
    """The user's dates among those in force."""
    checks: list[Check] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)

    def publish(self, transaction: Transaction, moved: dict[Path, Path]) -> None:
        """`moved` says where this transaction has stored the new load's parts."""
        parts = {file.path: file for file in transaction.files(PART)}
        for kind, paths in self.files.items():
            transaction.drop_files(kind, CURRENT)
            for path in paths:
                transaction.add_file(parts.get(moved.get(path, path), path), kind, CURRENT)
        dates = {"censor_dates": self.censor_dates, "censor_given": self.given}
        for key, value in self.properties.items():
            transaction.set_property(key, value)
        for key, each in dates.items():
            transaction.set_property(key, dates_as_json(each) or "")


def limit_resources(snapshot: Snapshot, settings: Settings) -> None:
    """Beyond the limit DuckDB spills to the staging folder."""
    snapshot.connection.execute(f"SET memory_limit = '{_MEMORY_LIMIT}'")
    snapshot.connection.execute("SET preserve_insertion_order = false")
    threads = min(thread_count(settings.threads or -1), _MOST_THREADS)
    snapshot.connection.execute(f"SET threads = {threads}")


def health_settings(settings: Settings) -> str:
    """Changes when `features_health` would, though the loads had not."""
    ingest = settings.ingest
    return digest(sorted(ingest.unhealthy_illness_codes), sorted(ingest.unhealthy_cancer_codes))


class Builder:
    """Stages the tables under `folder`, from `layers` and the state in `snapshot`."""

    def __init__(
        self, snapshot: Snapshot, folder: Path, layers: Sequence[Layer], settings: Settings
    ) -> None:
        self._snapshot, self._folder, self._settings = snapshot, folder, settings
        self._layers = layers
        self._cohort = [layer for layer in layers if layer.table != "deaths"]
        self._people = [layer for layer in layers if layer.table == "people"]
        self._result = Canonical()

    def build(
        self,
        changed: Collection[str],
        asked: CensorDates,
        remembered: tuple[int, CensorDates],
        unloading: bool = False,
    ) -> Canonical:
        """`changed` names the tables whose layers differ from those last published."""
        result = self._result
        if not self._cohort:
            result.files = {kind: [] for kind in KINDS}
            result.properties, result.given = {"split_rule": ""}, asked
            result.messages.append("The warehouse holds no participants.")
            return result
        everyone = " UNION ALL ".join(
            f"SELECT eid, {layer.load} AS load_id FROM {layer.sql}" for layer in self._cohort
        )
        self._keep(
            "everyone", f"SELECT eid, max(load_id) AS load_id FROM ({everyone}) GROUP BY eid"
        )
        for table in MARKER_TABLES:
            if table in changed:
                result.files[table] = self._markers(table)
        self._keep("histories", followup.histories(self._layers, "everyone", self._visits()))
        censored = settle_censor_dates(self._snapshot, self._layers, asked, remembered)
        result.censor_dates, result.given = censored.dates, censored.given
        result.checks += censored.checks
        result.messages += censored.messages
        self._participants(censored.followed, unloading)
        health = health_settings(self._settings)
        if {*changed} - {"deaths"} or health != self._snapshot.get_property("health_settings"):
            self._answers()
            result.properties["health_settings"] = health
        return result

    def _keep(self, name: str, query: str) -> None:
        self._snapshot.connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")

    def _write(self, name: str, query: str) -> Path:
        path = self._folder / f"{name}.parquet"
        options = "FORMAT parquet, ROW_GROUP_SIZE 50000"
        self._snapshot.connection.execute(f"COPY ({query}) TO {literal(path)} ({options})")
        return path

    def _markers(self, table: str) -> list[Path]:
        """A file a visit. Where one load gave all of it, that load's part is the file."""
        stacks = by_table([layer for layer in self._layers if layer.table == table])
        return [
            stack[0].path
            if len(stack) == 1
            else self._write(
                f"{table}_{visit}",
                f"SELECT eid, {visit} AS visit, * EXCLUDE (eid) FROM {overlay(stack)}",
            )
            for (_, visit), stack in sorted(stacks.items())
        ]

    def _visits(self) -> str:
        """Everyone's baseline, and each later visit at which anything was recorded."""
        stacks = by_table(self._layers)
        queries = []
        for visit in sorted({0, *(layer.visit or 0 for layer in self._layers)}):
            attended = " UNION ".join(
                f"SELECT eid FROM {overlay(stack)} WHERE "
                + " OR ".join(f"{name} IS NOT NULL" for name in columns_of(stack))
                for (_, at), stack in stacks.items()
                if at == visit
            )
            details = followup.with_blanks(stacks.get(("visits", visit), []), _VISIT_FIELDS)
            queries.append(f"""
                SELECT eid, {visit} AS visit, {", ".join(_VISIT_FIELDS)}
                FROM {f"(SELECT DISTINCT eid FROM ({attended}))" if visit else "everyone"}
                LEFT JOIN {details} USING (eid)""")
        births = followup.with_blanks(self._people, _BIRTH_FIELDS)
        stated = self._write(
            "visits_as_stated",
            f"FROM ({' UNION ALL '.join(queries)}) LEFT JOIN {births} USING (eid) ORDER BY 1, 2",
        )
        path = self._folder / "visits.parquet"
        age = age_at_visit(_VISIT_FIELDS + _BIRTH_FIELDS)
        visits = scan_parquet(stated)
        visits.select("eid", "visit", age, "assessed_on", "centre").sink_parquet(path)
        self._result.files["visits"] = [path]
        return read_parquet([path])

    def _participants(self, followed: str, unloading: bool) -> None:
        result, snapshot = self._result, self._snapshot
        rule: Any = snapshot.get_property("split_rule")
        if not rule or unloading:
            minimum = self._settings.ingest.min_split_deaths
            suited = snapshot.value(followup.split_rule_query(followed, minimum))
            if suited and not rule:
                result.messages.append(_SPLITS[suited])
            rule = suited and (rule or suited)
        result.properties["split_rule"] = rule or ""
        path = self._write("participants", followup.participants(followed, rule, "participants"))
        result.files["participants"] = [path]
        self._count(read_parquet([path]), unloading)

    def _count(self, participants: str, unloading: bool) -> None:
        result, snapshot = self._result, self._snapshot
        (counts,) = snapshot.rows(f"""
            SELECT count(*) AS people, count(died) AS followed, count(*) FILTER (died) AS deaths,
                count(died_on) AS dated
            FROM {participants}""")
        result.people = counts["people"]
        if counts["dated"] == result.people >= SMALLEST_COHORT and not unloading:
            raise no_survivors("The load was refused: everyone in the cohort")
        follow_up = f"{counts['deaths']:,} deaths among the {counts['followed']:,} with follow-up"
        if not counts["followed"]:
            follow_up = "none has follow-up, so no mortality clock can be trained"
        result.messages.append(f"The warehouse holds {result.people:,} people: {follow_up}.")
        register = ids_of([layer for layer in self._layers if layer.table == "deaths"])
        remarks = snapshot.rows(f"""
            SELECT 'followup_exclusion' AS name, count(*) AS count,
                'people left out of follow-up: ' || followup_exclusion AS detail
            FROM {participants} WHERE followup_exclusion IS NOT NULL GROUP BY followup_exclusion
            UNION ALL SELECT 'death_sources_differ', count(*),
                'people whose date of death differs in the death table; the earlier is kept'
            FROM histories WHERE sources_differ
            UNION ALL SELECT 'unmatched_deaths', count(DISTINCT eid),
                'people in the death table who are in no other file; not participants'
            FROM {register} ANTI JOIN everyone USING (eid)
            ORDER BY ALL""")
        result.checks += [Check(**row, outcome="warning") for row in remarks if row["count"]]

    def _answers(self) -> None:
        columns = [name for name in FIELDS if name in columns_of(self._people)]
        people = f"(FROM (SELECT eid FROM everyone) LEFT JOIN {overlay(self._people)} USING (eid))"
        shown = ["eid", *(name for name in columns if name not in followup.PARTICIPANT_FIELDS)]
        ingest = self._settings.ingest
        health = health_query(
            people,
            columns,
            partial(holds, self._cohort),
            ingest.unhealthy_illness_codes,
            ingest.unhealthy_cancer_codes,
        )
        queries = {"answers": f"SELECT {', '.join(shown)} FROM {people}", "features_health": health}
        self._result.files |= {kind: [self._write(kind, query)] for kind, query in queries.items()}
