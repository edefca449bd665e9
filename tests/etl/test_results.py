import subprocess
import sys
from datetime import datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from senesce.etl.options import ReadOptions
from senesce.etl.results import read_results
from senesce.etl.simulate import simulate_cohort, write_extract
from senesce.schemas.errors import InputError
from senesce.schemas.fields import BLOOD, NMR


@pytest.fixture
def read(tmp_path):
    def read(content, markers=BLOOD):
        path = tmp_path / "results.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_results(path, ReadOptions(), markers)

    return read


@pytest.mark.parametrize(
    ("header", "cell", "name", "expected"),
    [
        ("Albumin (g/dL)", 4.5, "albumin", 45),
        ("albumin_g_dl", 4.5, "albumin", 45),
        ("Serum albumin [g/L]", 45, "albumin", 45),
        ("Albumin", "4.5 g/dL", "albumin", 45),
        ("hs-CRP mg/dL", 0.2, "crp", 2),
        ("C-reactive protein (CRP)", 2, "crp", 2),
        ("HbA1c (%)", 5.4, "hba1c", 35.52),
        ("HbA1c%", 5.4, "hba1c", 35.52),
        ("Creatinine (mg/dL)", 0.9, "creatinine", 79.56),
        ("BUN (mg/dL)", 14, "urea", 5.0),
        ("Urea nitrogen (BUN) (mg/dL)", "14 mg/dL", "urea", 5.0),
        ("BUN (mmol/L)", 5, "urea", 5.0),
        ("Urea (mg/dL)", 30, "urea", 5.0),
        ("WBC (10^3/uL)", 6.1, "wbc_count", 6.1),
        ("Lymphocytes (%)", "30%", "lymphocyte_pct", 30),
        ("Lymph %", 30, "lymphocyte_pct", 30),
        ("Lymphocytes (x10^9/L)", 2, "lymphocyte_count", 2),
        ("ALT (SGPT) (IU/L)", 20, "alt", 20),
        ("Glucose (fasting) (mg/dL)", 90, "glucose", 5.0),
        ("Total cholesterol (mg/dL)", 200, "cholesterol", 5.172),
        ("Lp(a) (nmol/L)", 20, "lipoprotein_a", 20),
    ],
)
def test_names_and_units(read, header, cell, name, expected):
    frame = read(f"Age (years),{header}\n50,{cell}\n").frame
    assert frame.row(0, named=True) == {
        "id": "1",
        "visit": 0,
        "age": 50,
        "sex": None,
        name: pytest.approx(expected, rel=2e-3),
        "flags": None,
    }


def test_a_micro_sign_saved_by_excel(read):
    assert read(b"age,Creatinine (\xb5mol/L)\n50,70\n").frame["creatinine"][0] == 70


def test_rows_keep_their_order_and_one_bad_cell_stops_nothing(read):
    results = read(
        "Patient ID,Sex (M/F),age,albumin,CRP,notes,alt\n"
        "007,F,50,1000,<0.3,x,20\n,,,,,,\n=b,male,61,45,0,,20\n007,?!,500,haemolysed,>80,,20\n"
        "c,1,40,44,1,,20\n",
        ["albumin", "crp", "glucose"],
    )
    assert (results.id_column, results.unused) == ("Patient ID", ["notes", "alt"])
    assert results.frame.drop("flags").rows() == [
        ("007", 0, 50, "female", None, pytest.approx(0.3 / 2**0.5), 4),
        ("=b", 0, 61, "male", 45, 0, None),
        ("007", 0, None, None, None, 80, 5),
        ("c", 0, 40, "male", 44, 1, None),
    ]
    assert results.frame["flags"].to_list() == [
        "impossible:albumin;below_limit:crp",
        None,
        "impossible:age;unreadable:albumin;above_limit:crp;unreadable:sex",
        None,
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("age,albumin\n50,4.5\n", "in g/dL"),
        ("age,hba1c\n50,5.4\n", "in %"),
        ("age,creatinine\n50,0.9\n", "in mg/dL"),
        ("age,Creatinine\n50,0.07\n", "in mmol/L"),
        ("age,bilirubin\n50,0.6\n", "in mg/dL"),
        ("age,vitamin D (ng/mL)\n" + "50,500\n" * 40, "not possible"),
        ("age,testosterone\n" + "50,140\n" * 40, "in ng/dL"),
        ("age,sex,crp\n50,1,1\n50,2,1\n", "coded 1 and 2"),
        ("age,crp,alt\n50,1,20\n50,1", "Line 3 has fewer cells"),
        ("id,bmi\n1,25\n", "no age and none of these: wbc_count"),
        ("id,weight\n1,25\n", "no field that we know"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_single_value_in_another_unit_is_never_silent(read):
    frame = read("bilirubin,glucose\n8,5\n0.6,90\n9,30\n").frame
    assert frame["flags"].to_list() == [
        None,
        "impossible:glucose;doubtful_unit:total_bilirubin",
        None,
    ]


@pytest.mark.parametrize("header", ["Urea (mmol/L)", "30670-0.0"])
def test_a_stated_unit_is_believed_for_one_very_ill_person(read, header):
    assert read(f"age,{header}\n50,25\n").frame.select("urea", "flags").row(0) == (
        25,
        "doubtful_unit:urea",
    )


def test_a_mapping_file_vouches_for_a_very_ill_cohort(tmp_path):
    frame = pl.DataFrame({"Urea (mmol/L)": [25.0] * 40})
    with pytest.raises(InputError, match="mapping file"):
        read_results(frame, None, ["urea"])
    options = ReadOptions(tmp_path / "mapping.toml")
    options.mapping.write_text(
        '[columns]\n"Urea (mmol/L)" = "urea"\nBUN = {field="urea", unit="mg/dL"}'
    )
    assert read_results(frame, options, ["urea"]).frame["urea"][0] == 25
    nitrogen = read_results(pl.DataFrame({"BUN": [14]}), options, ["urea"]).frame
    assert nitrogen["urea"][0] == pytest.approx(5, rel=1e-3)


def test_a_frames_own_types():
    frame = pl.DataFrame(
        {
            "eid": [9000001.0, float("nan")],
            "sex": [1.0, float("nan")],
            "albumin": pl.Series([45.1, float("nan")], dtype=pl.Float32),
            "crp": [Decimal("1.5"), None],
            "alt": [None, None],
            "birth_year": [1950, 1960],
            "birth_month": pl.Series(["June", "July"], dtype=pl.Categorical),
            "assessed_on": [datetime(2009, 6, 15, 9), None],
        }
    )
    assert read_results(frame.lazy(), None, BLOOD).frame.rows() == [
        ("9000001", 0, 59, "male", 45.1, None, 1.5, None),
        (None, 0, None, None, None, None, None, None),
    ]


def test_visits_of_a_wide_file(read):
    frame = read(
        "eid,34-0.0,52-0.0,21022-0.0,21003-1.0,53-0.0,53-1.0,30710-0.0,30710-1.0\n"
        "9000002,1950,6,58,63,2008-06-14,2013-01-01,1,2\n"
        "9000001,1950,6,58,,2008-06-15,2013-01-01,,2\n"
        "9000003,,,45,,,,,\n"
        "9000004,,,45,,,,1,-2\n"
    ).frame
    assert frame.select("id", "visit", "age", "crp").rows() == [
        ("9000002", 0, 57, 1),
        ("9000002", 1, 63, 2),
        ("9000001", 1, 62, 2),
        ("9000003", 0, 45, None),
        ("9000004", 0, 45, 1),
        ("9000004", 1, None, None),
    ]


def test_an_extract_and_its_cohorts_frame_agree(tmp_path):
    markers = [*BLOOD, *NMR]
    from_file = read_results(write_extract(tmp_path / "a.csv", 200), None, markers).frame
    from_frame = read_results(simulate_cohort(200), None, markers).frame
    baseline = from_file.filter(visit=0)
    assert len(baseline) > 190
    assert baseline.equals(from_frame.join(baseline, on="id", how="semi", maintain_order="left"))


def test_polars_and_pandas_frames():
    columns = {"Age": [50, 61, None], "sex": ["F", "M", None], "CRP": ["<0.3", "2", None]}
    expected = read_results(pl.DataFrame({"id": [7, 8, 9], **columns}), None, ["crp"]).frame
    assert expected["id"].to_list() == ["7", "8", "9"]
    mixed = pd.DataFrame(
        columns | {"CRP": ["<0.3", 2, float("nan")]}, pd.Index([7, 8, 9], name="id")
    )
    mixed["sex"] = mixed["sex"].astype("category")
    mixed[5] = [object(), {}, None]
    assert read_results(mixed, None, ["crp"]).frame.equals(expected)
    assert read_results(mixed[:0], None, ["crp"]).frame.is_empty()
    with pytest.raises(InputError, match="not list"):
        read_results([1], None, ["crp"])


def test_reading_a_csv_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_text("id,age,sex,crp\n1,50,F,<0.3\n")
    code = (
        "import sys; from senesce.etl.results import read_results;"
        "read_results(sys.argv[1], None, ['crp']);"
        "print({'pandas', 'pandera', 'pyarrow', 'pydantic', 'sklearn', 'numba'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.csv"], text=True)
    assert output.strip() == "set()"


@pytest.mark.parametrize("has_ids", [True, False])
def test_batches_change_nothing(tmp_path, request, has_ids):
    path = write_extract(tmp_path / "cohort.csv", 6000, layout="platform", nmr_share=0)
    cells = pl.read_csv(path, infer_schema=False)
    cells[5000, "p30710_i0"], cells[5500, "p30600_i0"] = "<0.3", "900"
    cells.drop([] if has_ids else "eid").write_csv(path)
    whole = read_results(path, None, BLOOD).frame
    request.getfixturevalue("small_batches")
    assert_frame_equal(read_results(path, None, BLOOD).frame, whole)
    flagged = whole.filter(pl.col("flags").str.contains("limit|impossible"))
    assert flagged["id"].to_list() == (["9005001", "9005501"] if has_ids else ["5001", "5501"])
