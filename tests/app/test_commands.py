"""The commands that run no flow, typed as a user would."""

import csv
import io
import json
import subprocess
import sys

import pytest

from senesce.etl.simulate import write_extract
from tests.support import quick_settings, run

SHEET = """Patient,Age,Sex,Albumin (g/dL),Creatinine (mg/dL),Glucose (mg/dL),CRP (mg/L),\
Lymphocytes (%),MCV (fL),RDW (%),ALP (U/L),WBC (10^3/uL),Notes
=1+1,61,F,4.2,0.9,99,2.4,24,92,13.9,77,7.1,x
@b,45,M,4.6,1.0,90,<0.3,31,88,12.8,60,5.5,y
-7,45,M,100,1.0,90,1,31,88,12.8,60,5.5,z
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    extract = write_extract(folder / "extract.csv", 2500, nmr_share=0, mortality_scale=8)
    run(quick_settings(folder / "senesce-data"), [extract], ["baseline", "phenoage"])
    (folder / "sheet.csv").write_text(SHEET)
    return folder


def senesce(folder, *arguments, python=()):
    command = [sys.executable, *python, "-m", "senesce", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_predict_writes_inert_csv_and_keeps_messages_apart(home):
    done = senesce(home, "predict", "sheet.csv", "--model", "phenoage")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [row["Patient"] for row in rows] == ["'=1+1", "'@b", "-7"]
    assert [bool(row["biological_age"]) for row in rows] == [True, True, False]
    assert done.stderr.count("Notes") == done.stderr.count("not a diagnosis") == 1


def test_sql_formats(home):
    query = (
        "SELECT '=x' AS \"+t\", -1.5::DOUBLE AS n, [1, 2] AS l, NULL AS e, DATE '2020-01-02' AS d"
    )
    assert senesce(home, "sql", query, "--format", "csv").stdout == (
        "'+t,n,l,e,d\n'=x,-1.5,\"[1, 2]\",,2020-01-02\n"
    )
    assert json.loads(senesce(home, "sql", query, "--format", "json").stdout) == [
        {"+t": "=x", "n": -1.5, "l": [1, 2], "e": None, "d": "2020-01-02"}
    ]
    assert senesce(home, "sql", "SELECT count(*) FROM participants").stdout.split()[-1] == "2500"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["sql", "COPY participants TO 'out.csv'"], "reading statement"),
        (["sql", "SELECT 1; COPY participants TO 'out.csv'"], "reading statement"),
        (["sql", "EXPLAIN ANALYZE COPY participants TO 'out.csv'"], "reading statement"),
        (["sql", "SELECT nonsense FROM scores"], "nonsense"),
        (["sql", "SELECT (eid || 'x')::INTEGER FROM participants"], "withheld"),
        (["sql", "SELECT 1", "--warehouse", "elsewhere"], "no warehouse"),
        (["predict", "sheet.csv", "--model", "phenoage@production"], "phenoage@candidate"),
        (["predict", "sheet.csv", "--model", "enc-published"], "cystatin_c"),
        (["run", "extract.csv", "--clock", "encc"], "no clock 'encc'"),
        (["run", "extract.csv", "--censor-date", "31/12/2019"], "2022-11-30"),
        (["simulate", "extract.csv"], "exists"),
        (["promote", "baseline@1", "2"], "Name one version"),
        (["rollback", "baseline@production"], "--alias"),
        (["rollback", "baseline"], "no earlier version"),
    ],
)
def test_a_mistake_gives_a_short_message(home, arguments, says):
    done = senesce(home, *arguments)
    assert done.returncode == 1
    assert says in done.stderr
    assert "Traceback" not in done.stderr
    assert "900000" not in done.stderr
    assert not (home / "out.csv").exists()


def test_the_registry_from_the_command_line(home):
    assert (
        "is now phenoage@1"
        in senesce(home, "promote", "phenoage", "1", "--alias", "staging").stdout
    )
    assert "candidate, staging" in senesce(home, "models", "list").stdout
    assert "extract.csv (simulated)" in senesce(home, "models", "show", "phenoage@staging").stdout
    assert "female" in senesce(home, "models", "compare", "phenoage@1", "baseline@1").stdout
    assert "Stale models\nnone" in senesce(home, "status").stdout


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        (["--help"], set()),
        (["sql", "SELECT count(*) FROM scores"], set()),
        (["models", "list"], set()),
        (["predict", "sheet.csv", "--model", "phenoage@1"], {"numpy", "polars"}),
    ],
)
def test_quick_commands_import_no_training_library(home, arguments, allowed):
    done = senesce(home, *arguments, python=("-X", "importtime"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    heavy = {
        "numpy",
        "polars",
        "pandas",
        "numba",
        "scipy",
        "sklearn",
        "pandera",
        "prefect",
        "pydantic",
    }
    assert done.returncode == 0
    assert imported & heavy == allowed


def test_settings_come_from_the_file_and_mistakes_are_named(tmp_path, home):
    (tmp_path / "senesce.toml").write_text(
        f"warehouse = '{home}/senesce-data'\n[gates]\nmargin = 1\n"
    )
    assert "phenoage" in senesce(tmp_path, "models", "list").stdout
    assert "gates.margin: no such setting" in senesce(tmp_path, "promote", "phenoage").stderr
