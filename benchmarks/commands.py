"""A whole piece of work through the command line and Python, with default settings.

It loads an extract in the platform's layout, trains, reports, promotes, loads more deaths,
withdraws ten people and rolls back, first for 1,000 people and then for 500,000.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import senesce
from benchmarks.harness import in_fresh_process, timed
from benchmarks.session import Session

LIVING = "SELECT eid FROM features_blood WHERE split = 'train' AND in_analysis_sample AND NOT died"


def run(scale: float = 1.0) -> Iterator[str]:
    for people in (1000, round(500_000 * scale)):
        with TemporaryDirectory() as name:
            yield f"{people:,} people"
            yield from _work(Session(Path(name)), people)


def _work(session: Session, people: int) -> Iterator[str]:
    command, folder = session.command, session.folder
    # So few people have too few deaths to train on, or to pass the gates with.
    clock, force = ("spline", "") if people > 20_000 else ("baseline", " --force --reason few")
    yield command(f"simulate extract.csv --participants {people} --seed 31 --layout platform")
    yield command("ingest extract.csv --censor-date 2022-11-30")
    yield command("run extract.csv")
    yield session.training_times()
    trained = session.training_seconds()
    clock = clock if clock in trained else "phenoage"
    yield command("run extract.csv")
    for text in (
        "--help",
        "fields",
        "status",
        "models list",
        f"models show {clock}@1",
        f"models compare {clock}@1 phenoage@1",
        f"promote {clock} 1{force}",
        "sql 'SELECT clock, avg(age_acceleration) FROM scores GROUP BY clock'",
        f"export {clock}@production clock.senesce",
        "predict extract.csv --model clock.senesce",
        "report",
        "report",
    ):
        yield command(text)
    yield f"    the report has {(folder / 'senesce-report.html').stat().st_size / 1e6:.1f} MB"

    for name in trained:
        yield in_fresh_process(_in_python, session, name)

    with session.client() as warehouse:
        deaths = f"SELECT eid, 0 AS ins_index, DATE '2022-06-15' AS date_of_death FROM ({LIVING})"
        warehouse.sql(f"{deaths} ORDER BY eid LIMIT {people // 500}").write_csv(
            str(folder / "death.csv")
        )
        ten = warehouse.sql(f"{LIVING} ORDER BY eid DESC LIMIT 10").fetchall()
        (folder / "withdrawn.csv").write_text("".join(f"{eid}\n" for (eid,) in ten))

        # The client stays open, and must block none of these.
        for text in (
            "ingest death.csv --censor-date 2022-11-30",
            "withdraw withdrawn.csv",
            f"train {clock}",
            "score",
            f"promote {clock} 2{force}",
            f"rollback {clock}",
            "unload 2",
            "verify",
            "gc",
        ):
            yield command(text)


def _in_python(session: Session, clock: str) -> str:
    table = "metabolites" if clock == "mileage" else "biomarkers"
    with session.client() as warehouse:
        frame = warehouse.sql(f"FROM {table} JOIN participants USING (eid) WHERE visit = 0").pl()
    scorer, loading = timed(senesce.load, f"{clock}@1", session.folder / "senesce-data")
    frame = frame.select("eid", "age", "sex", *scorer.model.transform.markers)
    seconds = timed(scorer.predict, frame)[1]
    return f"  Python, {clock}: load {loading:.2g} s, {len(frame):,} rows {seconds:.2g} s"
