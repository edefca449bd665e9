import gzip
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from threading import Barrier

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from senesce.etl.expectations import validate_staged
from senesce.etl.simulate import CENSOR_DATE, simulate_cohort, write_extract
from senesce.schemas.checks import RefusedError
from senesce.schemas.errors import WarehouseError
from senesce.schemas.settings import IngestSettings, Settings
from senesce.steps.canonical import KINDS
from senesce.steps.ingest import ingest, unload
from senesce.warehouse.store import Warehouse
from senesce.warehouse.withdrawal import withdraw


class Site:
    """A warehouse, in a folder whose name would break careless SQL or globbing."""

    def __init__(self, folder):
        self.folder = folder
        self.warehouse = Warehouse.create(folder / "it's [a] house=1")
        self.written = 0

    def file(self, *lines):
        self.written += 1
        path = self.folder / f"file{self.written}.csv"
        path.write_text("\n".join(lines) + "\n")
        return path

    def settings(self, **options):
        return Settings(warehouse=self.warehouse.root, threads=1, ingest=IngestSettings(**options))

    def load(self, *paths, validate=validate_staged, **options):
        return ingest(self.warehouse, paths, self.settings(**options), validate)

    def unload(self, load):
        return unload(self.warehouse, load, self.settings())

    def frame(self, query):
        with self.warehouse.snapshot() as snapshot:
            return snapshot.frame(query)

    def rows(self, query):
        return self.frame(query).rows()

    def tables(self):
        return {kind: self.frame(f"FROM {kind} ORDER BY ALL").rows(named=True) for kind in KINDS}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def people(count, cells, start=0):
    return [f"{9000001 + n},{cells(n)}" for n in range(start, start + count)]


def test_nhanes_gives_the_known_cohort(site, shared):
    loaded = site.load(shared / "data/nhanes_extract.csv.gz", censor_date=date(2019, 12, 31))
    assert (loaded.load_id, loaded.people) == (1, 17_373)
    assert site.rows("SELECT count(*) FILTER (died) FROM participants") == [(3_487,)]
    assert site.rows("SELECT DISTINCT country FROM participants WHERE split = 'test'") == [
        ("Scotland",)
    ]


def test_a_simulated_extract_gives_its_planted_truth(site):
    options = {"seed": 2, "mortality_scale": 15}
    site.load(write_extract(site.folder / "cohort.csv", 3_000, **options), censor_date=CENSOR_DATE)
    truth = simulate_cohort(3_000, **options)
    found = site.frame("""
        SELECT eid, sex, age, country, died, followup_years, bmi,
            albumin, crp_reportability, total_c
        FROM participants JOIN biomarkers USING (eid) JOIN metabolites USING (eid, visit)
        JOIN features_health USING (eid) WHERE visit = 0 ORDER BY eid""")
    assert_frame_equal(found, truth.select(found.columns), check_dtypes=False)
    health = site.frame("SELECT * EXCLUDE (unhealthy) FROM features_health")
    assert max(health.null_count().row(0)) < 1_700
    repeats = site.rows("SELECT count(*), count(age) FROM visits WHERE visit = 1")[0]
    assert 50 < repeats[0] == repeats[1] < 150
    assert site.rows("SELECT max(abs(exact_age - age - 0.5)) < 0.6 FROM participants") == [(True,)]
    twice = "SELECT count(*) FROM files JOIN files AS kept USING (path) WHERE kept.kind = 'part'"
    assert site.rows(f"{twice} AND files.kind = 'biomarkers'") == [(2,)]
    assert site.rows("SELECT simulated, rows FROM loads") == [(True, 3_000)]


def test_simulated_people_share_a_warehouse_with_no_others(site):
    simulated = write_extract(site.folder / "practice.csv", 40, nmr_share=0)
    others = site.file("eid,sex,age,albumin", "A1,male,50,41")
    with pytest.raises(RefusedError, match="simulated people and others"):
        site.load(simulated, others)
    load = site.load(others).load_id
    with pytest.raises(RefusedError, match="simulated people and others"):
        site.load(simulated)
    site.unload(load)
    site.load(simulated)
    with pytest.raises(RefusedError, match="simulated people and others"):
        site.load(others)
    assert site.load(site.file("eid,albumin", "9000001,33")).people == 40


def test_a_later_load_wins_and_unload_restores_the_others(site):
    site.load(site.file("eid,sex,age,albumin,urea", "1,male,50,41,5", "2,female,60,42,6"))
    first = site.tables()
    site.load(site.file("eid,albumin,crp,bmi", "2,,3,25", "3,43,4,26"))
    assert site.rows("SELECT eid, albumin, urea, crp FROM biomarkers ORDER BY eid") == [
        ("1", 41, 5, None),
        ("2", None, 6, 3),
        ("3", 43, None, 4),
    ]
    assert site.rows("SELECT sex, load_id FROM participants ORDER BY eid") == [
        ("male", 1),
        ("female", 2),
        (None, 2),
    ]
    site.unload(2)
    assert site.tables() == first
    with pytest.raises(WarehouseError, match=r"Load 2 is not in force.*In force: 1\."):
        site.unload(2)


def test_unloading_the_first_load_leaves_the_second_and_then_nothing(site):
    first = site.file("eid,sex,albumin,total_c", "1,male,41,5")
    site.load(first)
    site.load(site.file("eid,age,urea", "2,60,6"))
    assert site.unload(1).people == 1
    assert site.frame("FROM biomarkers").rows(named=True) == [{"eid": "2", "visit": 0, "urea": 6}]
    assert site.rows("FROM metabolites") == []
    assert site.unload(2).people == 0
    assert site.rows("FROM files") == []
    assert site.load(first).load_id == 3


def test_a_file_already_loaded_is_a_no_op_under_any_name(site):
    lines = "eid,albumin", "1,41"
    site.load(site.file(*lines))
    catalog = site.warehouse.folder.current_catalog.resolve()
    again = site.load(site.file(*lines))
    assert (again.load_id, again.people) == (None, 1)
    assert "already loaded (load 1)" in again.messages[0]
    assert site.warehouse.folder.current_catalog.resolve() == catalog
    assert site.load(site.file("eid,albumin", "1,42")).load_id == 2


def test_files_of_one_load_are_joined_and_a_value_outranks_a_blank(site):
    site.load(
        site.file("eid,sex,albumin", "1,male,41", "2,female,42"),
        site.file("eid,sex,albumin,urea", "2,female,,6", "3,male,43,7"),
    )
    assert site.rows("SELECT eid, albumin, urea FROM biomarkers ORDER BY eid") == [
        ("1", 41, None),
        ("2", 42, 6),
        ("3", 43, 7),
    ]


def test_conflicting_files_are_refused_naming_the_field_and_a_count(site):
    one = site.file("eid,albumin", *people(3, lambda n: 41.25))
    other = site.file("eid,albumin", *people(3, lambda n: 41.25 + n))
    with pytest.raises(RefusedError, match="albumin for 2 people") as refused:
        site.load(one, other)
    assert "9000" not in str(refused.value)
    assert site.rows("SELECT file, status FROM loads") == [
        (one.name, "refused"),
        (other.name, "refused"),
    ]
    assert site.rows("SELECT field, count FROM validation_results WHERE outcome = 'failed'") == [
        ("albumin", 2)
    ]


def test_files_from_another_application_are_refused_but_a_correction_is_not(site):
    ours = site.file("eid,sex,albumin", *people(20, lambda n: f"{n % 2},41"))
    theirs = site.file("eid,sex,urea", *people(20, lambda n: f"{n // 2 % 2},5"))
    with pytest.raises(RefusedError, match="applications"):
        site.load(ours, theirs)
    site.load(ours)
    with pytest.raises(RefusedError, match="10 have a different sex"):
        site.load(theirs)
    with pytest.raises(RefusedError, match="None of its deaths"):
        site.load(site.file("eid,date_of_death", *people(10, lambda n: "2020-01-01", start=50)))
    assert site.load(site.file("eid,sex", *people(20, lambda n: n % 2 or int(n == 0)))).load_id


@pytest.mark.parametrize("name", ["cut.csv", "cut.csv.gz", "absent.csv"])
def test_a_refused_file_adds_only_its_record(site, name):
    site.load(site.file("eid,albumin", "1,41"))
    before = site.tables(), site.rows("FROM files"), {*site.warehouse.folder.data.iterdir()}
    text = "\n".join(["eid,albumin,urea", *people(500, lambda n: f"41,{5 + n / 500}")]).encode()
    (site.folder / "cut.csv").write_bytes(text + b"\n9100000,4")
    (site.folder / "cut.csv.gz").write_bytes(gzip.compress(text)[:-200])
    with pytest.raises(RefusedError, match=name):
        site.load(site.file("eid,crp", "1,2"), site.folder / name)
    assert before == (
        site.tables(),
        site.rows("FROM files"),
        {*site.warehouse.folder.data.iterdir()},
    )
    assert site.rows("SELECT DISTINCT status FROM loads WHERE load_id = 2") == [("refused",)]
    assert site.rows("SELECT load_id FROM validation_results WHERE outcome = 'failed'") == [(2,)]
    assert not [*site.warehouse.folder.work.iterdir()]


def test_a_possible_value_in_the_wrong_unit_stops_the_load(site, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    path = site.file("eid,crp", *people(40, lambda n: 0.1 + n / 400))
    with pytest.raises(RefusedError, match=r"crp looks to be in mg/dL, not mg/L"):
        site.load(path)
    failed = "SELECT stage, name, field FROM validation_results WHERE outcome = 'failed'"
    assert site.rows(failed) == [("profile", "median", "crp")]
    assert site.rows("FROM participants") == []
    assert "unusual" in " ".join(site.load(path, trusted_units=("crp",)).messages)
    assert not attempts


def test_a_failed_validation_stops_the_load_even_if_its_wrapper_does_not_raise(site):
    def swallowing(folder):
        with suppress(RefusedError):
            validate_staged(folder)

    with pytest.raises(RefusedError, match="mg/dL"):
        site.load(site.file("eid,crp", *people(40, lambda n: 0.1)), validate=swallowing)


def test_drift_from_the_previous_load_is_reported(site):
    site.load(site.file("eid,albumin,urea,urate", *people(3000, lambda n: "45,5,300")))
    site.load(
        site.file("eid,albumin,urea,urate", *people(900, lambda n: f"40,{'5' * (n % 2)},305"))
    )
    warned = "SELECT name, field FROM validation_results WHERE outcome = 'warning' ORDER BY ALL"
    assert site.rows(warned) == [
        ("median_drift", "albumin"),
        ("missingness", "urea"),
        ("missingness_drift", "urea"),
        ("row_count", None),
    ]


def test_follow_up_ends_at_the_first_of_death_loss_and_censoring(site):
    loaded = site.load(
        site.file(
            "eid,53-0.0,54-0.0,40000-0.0,191-0.0",
            "alive,2010-01-01,11001,,",
            "before,2010-01-01,11001,2009-12-31,",
            "dead,2010-01-01,11001,2010-01-11,",
            "late,2010-01-01,11001,2010-02-01,",
            "lost,2010-01-01,11001,2010-01-11,2010-01-06",
            "on_the_day,2010-01-01,11001,2010-01-31,",
            "recruited_after,2010-02-01,11001,,",
            "scot,2010-01-01,11004,2010-01-25,",
            "undated,,11001,,",
        ),
        censor_date={"england": date(2010, 1, 31), "Scotland": date(2010, 1, 21)},
    )
    assert site.rows("""
        SELECT eid, died, round(followup_years * 365.25, 6), followup_exclusion
        FROM participants ORDER BY eid""") == [
        ("alive", False, 30, None),
        ("before", None, None, "died before baseline"),
        ("dead", True, 10, None),
        ("late", False, 30, None),
        ("lost", False, 5, None),
        ("on_the_day", True, 30, None),
        ("recruited_after", None, None, "baseline after the censor date"),
        ("scot", False, 20, None),
        ("undated", None, None, "no baseline date"),
    ]
    assert "leaves out 2 later deaths" in " ".join(loaded.messages)


def test_the_death_table_joins_the_wide_file_with_the_earliest_date(site):
    site.load(
        site.file(
            "eid,53-0.0,40000-0.0", "1,2010-01-01,2015-01-20", "2,2010-01-01,", "3,2010-01-01,"
        )
    )
    site.load(
        site.file(
            "eid\tins_index\tdsource\tsource\tdate_of_death",
            "1\t0\tE/W\t2\t25/01/2015",
            "2\t0\tE/W\t2\t14/03/2016",
            "2\t1\tE/W\t2\t13/03/2016",
            "4\t0\tE/W\t2\t13/03/2016",
        )
    )
    assert site.rows("SELECT eid, died, died_on FROM participants ORDER BY eid") == [
        ("1", True, date(2015, 1, 20)),
        ("2", True, date(2016, 3, 13)),
        ("3", False, None),
    ]
    counted = dict(site.rows("SELECT name, count FROM validation_results WHERE load_id = 2"))
    assert counted["death_sources_differ"] == counted["unmatched_deaths"] == 1


def test_the_death_table_may_come_first(site):
    given = date(2015, 3, 1)
    assert site.load(site.file("eid,date_of_death", "1,2015-01-01"), censor_date=given).people == 0
    loaded = site.load(site.file("eid,assessed_on", "1,2010-01-01", "2,2010-01-01"))
    assert loaded.censor_dates == {"*": given}
    assert site.rows("SELECT died FROM participants ORDER BY eid") == [(True,), (False,)]


def test_people_whose_file_had_no_deaths_are_not_taken_for_survivors(site):
    loaded = site.load(site.file("eid,53-0.0,30600-0.0", "1,2010-01-01,41"))
    assert "no mortality clock" in loaded.messages[-1]
    assert site.rows("SELECT died, followup_years, split FROM participants") == [(None,) * 3]
    site.load(site.file("eid,53-0.0,40000-0.0", "2,2010-01-01,2015-01-01", "3,2010-01-01,"))
    assert site.rows("SELECT died FROM participants ORDER BY eid") == [(None,), (True,), (False,)]


def test_follow_up_as_a_duration_is_cut_only_by_the_users_date(site):
    path = site.file(
        "eid,assessed_on,followup_years,died", "a,2010-01-01,8,1", "b,2010-01-01,2,1", "c,,3,"
    )
    outcome = "SELECT died, followup_years, followup_exclusion FROM participants ORDER BY eid"
    site.load(path)
    unknown = None, None, "event flag or duration missing"
    assert site.rows(outcome) == [(True, 8, None), (True, 2, None), unknown]
    assert "1 later death." in " ".join(site.load(path, censor_date=date(2014, 1, 1)).messages)
    assert site.rows(outcome) == [(False, 4, None), (True, 2, None), unknown]


def test_the_users_censor_date_holds_until_newer_deaths_arrive(site):
    path = site.file("eid,53-0.0,40000-0.0", "1,2010-01-01,2015-06-01", "2,2010-01-01,")
    given = date(2015, 3, 1)
    assert site.load(path).censor_dates == {"*": date(2015, 6, 1)}
    assert site.load(path, censor_date=given).load_id == 2
    assert site.load(path, censor_date=given).load_id is None
    assert site.load(site.file("eid,albumin", "1,41")).censor_dates == {"*": given}
    newer = site.load(site.file("eid,date_of_death", "2,2016-01-01"))
    assert newer.censor_dates == {"*": date(2016, 1, 1)}
    assert site.unload(newer.load_id).censor_dates == {"*": given}
    assert site.unload(2).censor_dates == {"*": date(2015, 6, 1)}


@pytest.mark.parametrize(
    ("censor_date", "cause"),
    [(date(2022, 11, 30), "long after the last death"), ({"Walse": date(2015, 1, 1)}, "Walse")],
)
def test_an_impossible_censor_date_is_refused(site, censor_date, cause):
    path = site.file("eid,53-0.0,40000-0.0", "1,2010-01-01,2015-06-01", "2,2010-01-01,")
    with pytest.raises(RefusedError, match=cause):
        site.load(path, censor_date=censor_date)
    assert site.rows("SELECT status FROM loads") == [("refused",)]


def test_a_cohort_in_which_everyone_died_is_refused(site):
    with pytest.raises(RefusedError, match="inner join"):
        site.load(
            site.file("eid,assessed_on,albumin", *people(12, lambda n: "2010-01-01,41")),
            site.file("eid,date_of_death", *people(12, lambda n: "2015-01-01")),
        )


def cohort_lines(count, start=0, scots=lambda n: n % 4 == 0):
    def cells(n):
        return f"{'Scotland' if scots(n) else 'England'},5,{int(n % 3 == 0)}"

    return "eid,country,followup_years,died", *people(count, cells, start)


def test_the_hashed_split_outlasts_a_load_that_would_allow_the_other(site):
    site.load(site.file(*cohort_lines(100)))
    sides = site.rows("SELECT eid, split FROM participants ORDER BY eid")
    site.load(site.file(*cohort_lines(3000, start=100)))
    assert site.rows("SELECT eid, split FROM participants ORDER BY eid LIMIT 100") == sides
    shares = site.rows("SELECT avg((split = 'test')::INT) FROM participants GROUP BY country")
    assert [share for (share,) in shares] == pytest.approx([0.3, 0.3], abs=0.05)


def test_nobody_changes_sides_when_their_country_does(site):
    site.load(site.file(*cohort_lines(1000)), min_split_deaths=50)
    tested = "SELECT eid FROM participants WHERE split = 'test' ORDER BY eid"
    before = site.rows(tested)
    assert len(before) == 250
    site.load(site.file(*cohort_lines(1001, scots=lambda n: True)))
    assert site.rows(tested) == [*before, ("9001001",)]


def test_a_later_visit_has_a_row_only_where_something_was_recorded(site):
    site.load(
        site.file(
            "eid,34-0.0,52-0.0,21022-0.0,53-1.0,30600-0.0,30600-1.0",
            "1,1950,6,58,2013-06-20,41,42",
            "2,1950,6,58,,41,42",
            "3,1950,6,58,,41,",
        )
    )
    assert site.rows("SELECT eid, age FROM visits WHERE visit = 1 ORDER BY eid") == [
        ("1", 63),
        ("2", None),
    ]


def test_the_code_list_takes_effect_without_a_new_file(site):
    path = site.file("eid,20002-0.0,20002-0.1", "1,1111,1075", "2,,")
    unhealthy = "SELECT unhealthy FROM features_health ORDER BY eid"
    site.load(path, site.file("eid,albumin", "3,41"))
    assert site.rows(unhealthy) == [(None,)] * 3
    site.load(path, unhealthy_illness_codes=(1075,))
    assert site.rows(unhealthy) == [(1,), (0,), (None,)]


def test_withdrawn_people_never_enter_even_if_withdrawn_during_the_load(site):
    pending = ["9000002"]

    def withdraw_meanwhile(folder):
        validate_staged(folder)
        if pending:
            withdraw(site.warehouse, [pending.pop()])

    loaded = site.load(
        site.file("eid,sex,age,albumin", *people(3, lambda n: "male,50,41")),
        site.file("eid,date_of_death", "9000002,2015-01-01"),
        validate=withdraw_meanwhile,
    )
    assert loaded.people == 2
    assert "withdrawn people" in " ".join(loaded.messages)
    stored = [pl.read_parquet(path, glob=False) for path in site.warehouse.folder.data.iterdir()]
    assert {eid for frame in stored for eid in frame["eid"]} == {"9000001", "9000003"}


@pytest.mark.parametrize(("second_id", "loads"), [(2, [1, 2]), (1, [1])])
def test_two_writers_at_once_lose_nothing_and_load_nothing_twice(site, second_id, loads):
    both_read = Barrier(2, timeout=60)

    def load(path):
        waits = [both_read.wait]
        return site.load(path, validate=lambda _: waits and waits.pop()()).load_id

    paths = [site.file("eid,albumin", f"{eid},41") for eid in (1, second_id)]
    with ThreadPoolExecutor(2) as pool:
        assert sorted(filter(None, pool.map(load, paths))) == loads
    assert site.rows("SELECT count(*) FROM biomarkers") == [(len(loads),)]


def test_a_damaged_part_is_not_built_upon(site):
    site.load(site.file("eid,albumin", "1,41"))
    with site.warehouse.snapshot() as snapshot:
        (part,) = snapshot.files("biomarkers")
    part.path.unlink()
    pl.DataFrame({"eid": "1", "visit": 0, "albumin": 14.0}).write_parquet(part.path)
    with pytest.raises(WarehouseError, match="checksum"):
        site.load(site.file("eid,urea", "1,5"))
