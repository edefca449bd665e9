import gzip
import traceback
from datetime import date

import polars as pl
import pytest
import xlsxwriter

from senesce.etl.dialect import MAX_COLUMNS, MAX_LINE_BYTES
from senesce.etl.extract import read_extract
from senesce.etl.options import ReadOptions
from senesce.etl.results import read_results
from senesce.etl.simulate import simulate_cohort, write_extract
from senesce.schemas.checks import RefusedError
from senesce.schemas.errors import InputError
from senesce.schemas.fields import NMR


@pytest.fixture
def read(tmp_path):
    def read(content, mapping=None, **options):
        path = tmp_path / "in put's [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if mapping:
            options["mapping"] = tmp_path / "mapping.toml"
            options["mapping"].write_text(f"[columns]\n{mapping}")
        return read_extract(path, tmp_path / "parts", ReadOptions(**options))

    return read


def tables(extract):
    return {(part.table, part.visit): pl.read_parquet(part.path) for part in extract.parts}


def column(extract, name, visit=0):
    (part,) = (
        each for each in extract.parts if name in each.columns and each.visit in (None, visit)
    )
    return pl.read_parquet(part.path)[name].to_list()


def warnings(extract):
    return {
        (each.name, each.field): each.count for each in extract.checks if each.outcome != "passed"
    }


def lines(header, cells):
    return "".join([f"{header}\n", *(f"{9000001 + at},{each}\n" for at, each in enumerate(cells))])


@pytest.mark.parametrize("layout", ["ukbconv", "platform"])
def test_a_simulated_extract_reads_back_as_its_cohort(tmp_path, layout):
    path = write_extract(tmp_path / "extract.csv.gz", 300, layout=layout)
    extract = read_extract(path, tmp_path / "parts", ReadOptions())
    cohort = simulate_cohort(300).with_columns(
        pl.col(pl.List(pl.Int32), pl.List(pl.Int64)).list.sort()
    )
    assert (extract.rows, extract.simulated, warnings(extract)) == (300, True, {})
    for (table, visit), frame in tables(extract).items():
        assert frame["eid"].to_list() == cohort["eid"].to_list()
        for name in frame.columns if not visit else ():
            assert frame[name].to_list() == [
                each if each != [] else None for each in cohort[name].to_list()
            ], (table, name)
    (albumin,) = (each for each in extract.profile if (each.field, each.visit) == ("albumin", 0))
    assert (albumin.present, albumin.median) == (
        cohort["albumin"].count(),
        cohort["albumin"].median(),
    )


def test_real_blood_results_load_with_their_dirt(shared, tmp_path):
    extract = read_extract(shared / "data/nhanes_extract.csv.gz", tmp_path)
    assert (extract.rows, extract.simulated) == (17_373, False)
    assert tables(extract)["people", None]["died_on"].count() == 3487
    assert warnings(extract) == {("impossible", "hba1c"): 1}


def test_nightingales_demonstration_set_loads(shared, tmp_path):
    extract = read_extract(shared / "data/nightingale_demo.csv.gz", tmp_path)
    assert {part.table: part.columns for part in extract.parts} == {
        "people": ("sex", "bmi"),
        "metabolites": NMR,
        "visits": ("age",),
    }
    assert tables(extract)["people", None]["eid"][0] == "0001"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("eid,v30720i0\n9000001,0.9\n", "starts 'eid', 'v30720i0'.*Accepted.*p30720_i0"),
        ("a,b\n9000001,0.9\n", "no field that we know"),
        ("9000001,0.9\n9000002,0.8\n", "holds numbers, not names"),
        ("", "empty"),
        ("eid,albumin\n", "no rows"),
        ("albumin,crp\n45,1\n", "no id column"),
        ("eid,albumin,crp\n9000001,45,1\n9000002,4", "Line 3 has fewer cells"),
        ("eid,albumin,crp\n9000001,45,1\n9000002,45,1,7\n", "Line 3 has more cells"),
        ('"eid","albumin"\n"9000001","45"\n"9000002","4', "Line 3 has a quote"),
        ('"eid"\t"albumin"\n"9000001"\t"45"\n"9000002"\t"4', "Line 3 has a quote"),
        ("eid,albumin\n9000001,45\n9000001,44\n", "1 person more than once"),
        ("eid,albumin\n9000001,45\n,44\n", "row 2 has values but no id"),
        ("eid,30600-0.0,p30600_i0\n9000001,45,44\n9000002,4e1,40\n", "albumin more .* 1 rows"),
        ("eid,p6150_i0,6150-0.0\n9000001,1|4,1\n", "vascular_problems more than once"),
        ("eid_x,eid_y,crp\n9000001,9000002,1\n", "eid more than once"),
        ("eid,Creatinine\n9000001,0.07\n", "in mmol/L, not umol/L"),
        ("eid,albumin\n9000001,4.5\n", "in g/dL, not g/L"),
        ("eid,albumin (g/dL)\n9000001,45\n", "in g/L, not g/dL"),
        ("eid,albumin\n9000001,-4\n9000002,x\n9000003,44\n", "2 of 3 values are not possible"),
        ("eid,albumin (mmol/L)\n9000001,0.6\n", "cannot convert.*g/L, g/dL"),
        ("eid,Follow-up\n9000001,14\n", "states no unit"),
        ("eid,BUN\n9000001,14\n", "states no unit"),
        ("eid,Lymphocytes\n9000001,14\n", "lymphocyte_count.* or lymphocyte_pct"),
        ("Participant ID,Creatinine | Instance 0\n9000001,70\n", "30700.* or .*23478.*FIELD-NAME"),
        ("eid,sex\n9000001,1\n9000002,2\n", 'row 2, "sex" does not hold an answer'),
        ("eid,53-0.0\n9000001,39000\n", "day numbers"),
        ("eid,53-0.0\n9000001,2009-02-30\n", "a date that we can read"),
        ("eid,53-0.0\n9000001,03/04/2009\n", "day or the month first"),
        ("eid,53-0.0\n9000001,13/04/2009\n9000002,04/13/2009\n", "others the month"),
        ("eid,visit,crp\n9000001,1,2\n9000001,2,3\n", "None of its visits is 0"),
        ("eid,visit,crp\n9000001,,2\n", "no visit number"),
        (lines("eid,p30710_i0,death.date_of_death", ["1,2019-01-01"] * 20), "inner join"),
        (lines("eid,p31,p30710_i0", [",1"] * 20), "EXCLUDE"),
        ("eid,albumin\n9000001,45\n".encode("utf-16"), "not UTF-8"),
        (b"eid,country\n9000001,Fran\xe7ais\n", "not UTF-8 in a column that we use"),
        (b"PAR1 and no more", "Parquet data is cut off"),
        (b"PK\x03\x04 and no more", "Excel workbook"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_refusals_name_the_cause_and_no_person(read, tmp_path, content, message):
    with pytest.raises(RefusedError, match=message) as refusal:
        read(content)
    assert refusal.value.checks[-1].outcome == "failed"
    said = "".join(traceback.format_exception(refusal.value)) + repr(refusal.value.checks)
    assert "900000" not in said.replace(str(tmp_path), "")


@pytest.mark.parametrize("kept", [slice(0, -4), slice(0, -30), slice(0, 5)])
def test_a_truncated_gzip_is_refused(read, kept):
    content = gzip.compress(lines("eid,crp", range(500)).encode())
    assert read(content).rows == 500
    with pytest.raises(RefusedError, match="cut off or damaged"):
        read(content[kept])


def test_a_late_fault_leaves_no_part_behind(read, tmp_path, small_batches):
    with pytest.raises(RefusedError, match="Line 30,002 has fewer"):
        read(lines("eid,crp,albumin", ["1,45"] * 30_000) + "9999999,1")
    assert not list((tmp_path / "parts").iterdir())


def test_a_cut_within_the_last_cell_cannot_be_proved_so_it_is_a_warning(read):
    assert ("last_line", None) in warnings(read("eid,crp\n9000001,1"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "eid,crp" + ",x" * MAX_COLUMNS + "\n", "over 100,000 columns"),
        (lambda: "eid,crp,x\n9000001,1," + "x" * 2 * MAX_LINE_BYTES + "\n", "line of over"),
        (lambda: "x" * 500_000, "line of over"),
        (lambda: "eid,country\n9000001," + "x" * 20_000 + "\n", "cell of over"),
    ],
)
def test_limits(read, content, message):
    with pytest.raises(RefusedError, match=message):
        read(content())


@pytest.mark.parametrize(
    ("header", "usual", "last", "name", "expected"),
    [
        ("30170-0.0", "0", "0.4", "nucleated_rbc_count", 0.4),
        ("30710-0.0", "", "NA", "crp", None),
        ("30710-0.0", "2", '"0,5"', "crp", 0.5),
        ("p2188_i0", "Yes", "Do not know", "long_standing_illness", -1),
        ("p2188_i0", "", "Yes", "long_standing_illness", 1),
        ("6150-0.0", "1", "4|1", "vascular_problems", [1, 4]),
    ],
)
def test_the_first_rows_decide_nothing(read, small_batches, header, usual, last, name, expected):
    values = column(read(lines(f"eid,{header}", [usual] * 30_000 + [last])), name)
    assert (len(values), values[-1]) == (30_001, expected)


@pytest.mark.parametrize(
    "content",
    [
        b'f.eid\tf.1.0.0\tf.30710.0.0\n9000001\t"5\\" scar"\t1.5\n9000002\t"x"\tNA\n',
        b'eid,note,crp\n9000001,"5\\" scar",1.5\n9000002,"caf\xe9",\n',
        b'eid,note,crp\n9000001,5\\" scar,1.5\n9000002,"two\nlines ""quoted""",\n',
        b'eid\tnote\tcrp\n9000001\t"big" scar\t1.5\n9000002\t5"\t\n',
        b"eid\t30710-0.0\n\t9000001\t1.5\n\t9000002\t\n",
        b'"eid"\t"crp"\n"1"\t9000001\t1.5\n"2"\t9000002\tNA\n',
        b",f.eid_x,f.eid_y,f.30710.0.0\n0,9000001.0,9000001,1.5\n1,,9000002,\n",
        b"\xef\xbb\xbfExport, 2024\r\n\r\nEID;CRP\r\n9000001;1,5\r\n;\r\n9000002;\r\n\r\n",
        b"eid,crp\r\n9000001,1.5\n  \n9000002,.\r\n",
        b"eid,crp\n9000001,1.5\neid,crp\n9000002,\n9000001,1.5\n-3,2\n",
        b'id,CRP\n,mg/dL\n"9,000,001", 0.15 \n9.000002e+06,TAG\n',
        b"eid,crp\n9000001,1.5\n9000002,\nTotal,1.5\n",
        b"eid,crp,\r9000001,1.5 mg/L\r9000002,\r",
    ],
)
def test_files_as_people_save_them(read, tmp_path, content):
    frame = tables(read(content))["biomarkers", 0]
    assert frame.rows() == [("9000001", 1.5), ("9000002", None)]
    assert [each.name for each in (tmp_path / "parts").iterdir()] == ["biomarkers_0.parquet"]


def test_codes_that_a_spreadsheet_formatted(read):
    extract = read('eid,54-0.0,34-0.0,2178-0.0\n9000001,"11,004",1 950,\N{MINUS SIGN}1.00\n')
    names = ("centre", "birth_year", "self_rated_health")
    assert [column(extract, name) for name in names] == [[11004], [1950], [-1]]


def test_dropped_rows_are_counted(read):
    extract = read("eid,p6150_i0\n9000001,1|2\n-1,3\n-2,3\n9000001,2|1\n")
    assert warnings(extract) == {("negative_ids", None): 2, ("repeated_rows", None): 1}
    assert (extract.rows, column(extract, "vascular_problems")) == (1, [[1, 2]])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2.5"], [1234.5, 2.5]),
        (["1.234,5", "2,5", "1.234"], [1234.5, 2.5, 1234]),
        (["2,5"] * 2000 + ["1.234"], [2.5] * 2000 + [1234]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "7", "8"], [None, 7, 8]),
    ],
)
def test_decimal_marks(read, cells, expected):
    content = lines("eid,oestradiol", cells).replace(",", ";", 1)
    content = "\n".join(
        line if ";" in line else line.replace(",", ";", 1) for line in content.split("\n")
    )
    assert column(read(content), "oestradiol") == expected


@pytest.mark.parametrize(
    "cell", ["2009-06-03", "03jun2009", "3 June 2009", "Jun 3rd, 2009", "03-JUN-09", "20090603",
             "2009/6/3", "2009-06-03T10:30:00Z", "03JUN2009:00:00:00"]
)  # fmt: skip
def test_dates(read, cell):
    assert column(read(f'eid,53-0.0\n9000001,"{cell}"\n'), "assessed_on") == [date(2009, 6, 3)]


def test_the_order_of_day_and_month_comes_from_the_file_or_the_user(read):
    content = "eid,53-0.0,40000-0.0\n9000001,03/04/2009,{}\n"
    assert column(read(content.format("13/01/2020")), "assessed_on") == [date(2009, 4, 3)]
    assert column(read(content.format("1/13/2020")), "assessed_on") == [date(2009, 3, 4)]
    assert column(read(content.format(""), date_order="mdy"), "assessed_on") == [date(2009, 3, 4)]


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("p6150_i0", "1|4"),
        ("p6150_i0", '"[4,1]"'),
        ("p6150_i0", "Heart attack|High blood pressure"),
        ("p6150_i0", '"[""Heart attack"",""High blood pressure""]"'),
        ("6150-0.0,6150-0.1,6150-0.2", "4,1,"),
    ],
)
def test_several_answers_packed_or_split(read, header, cell):
    blank = "," * header.count(",")
    assert column(read(lines(f"eid,{header}", [cell, blank])), "vascular_problems") == [
        [1, 4],
        None,
    ]


def test_only_the_files_fields_appear_and_blank_people_keep_their_row(read):
    extract = read("eid,31-0.0,20002-1.0,30710-1.0\n9000001,,1065,\n")
    assert {place: frame.rows(named=True) for place, frame in tables(extract).items()} == {
        ("people", None): [{"eid": "9000001", "sex": None}],
        ("biomarkers", 1): [{"eid": "9000001", "crp": None}],
    }


def test_a_new_illness_code_still_counts_as_an_illness(read):
    extract = read("eid,20002-0.0,20002-0.40\n9000001,1999,1065\n")
    assert column(extract, "illness_codes") == [[1065, 99999]]
    assert warnings(extract) == {("unclassified", "illness_codes"): 1}


def test_impossible_values_become_missing_and_are_counted(read):
    extract = read(lines("eid,albumin,22189-0.0", ["1000,-3", "inf,-1", *["45,2"] * 5]))
    assert column(extract, "albumin")[:3] == [None, None, 45]
    assert column(extract, "townsend")[:2] == [-3, -1]
    (albumin,) = (each for each in extract.profile if each.field == "albumin")
    assert (albumin.rows, albumin.present, albumin.impossible, albumin.median) == (7, 5, 2, 45)
    with pytest.raises(RefusedError, match="2 of 7"):
        read(lines("eid,albumin", ["1000", "inf", *["45"] * 5]), max_impossible_share=0.1)


def test_results_beyond_the_assay_read_as_they_score(read, tmp_path):
    extract = read(lines("eid,30710-0.0,30800-0.0,30806-0.0", ["<0.3,,4", "2,300,1", ">80,,"]))
    results = read_results(next(tmp_path.glob("*.csv")), ReadOptions(), ["crp", "oestradiol"])
    stored = tables(extract)["biomarkers", 0].drop("eid")
    assert stored.equals(results.frame.select(stored.columns))
    assert stored["crp_reportability"].to_list() == [4, None, 5]
    assert {each.field: each.beyond_assay for each in extract.profile} == {
        "crp": 2,
        "oestradiol": 1,
    }
    assert {each.median for each in extract.profile} == {None}


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Glucose | Instance 0,Cystatin C | Instance 0", "5,1", {"glucose", "cystatin_c"}),
        ("Glucose | Instance 0,Alanine | Instance 0", "5,1", {"nmr_glucose", "ala"}),
        ("Creatinine | Instance 0(participant - p23478_i0)", "0.07", {"nmr_creatinine"}),
        ("Creatinine,Serum-C,L-LDL-C_%,PUFA (%)", "0.07,5,60,40", {"nmr_creatinine", "total_c"}),
        (
            "ALBUMIN,NMR_ALBUMIN,Ala,Gln,Gly",
            "45,40,1,1,1",
            {"albumin", "nmr_albumin", "ala", "gln", "gly"},
        ),
        ("HDL-C,ApoB,CRP", "1,1,1", {"hdl_cholesterol", "apolipoprotein_b", "crp"}),
    ],
)
def test_names_that_blood_and_nmr_share(read, header, cells, expected):
    extract = read(lines(f"eid,{header}", [cells]))
    assert {name for part in extract.parts for name in part.columns} == expected


def test_a_shared_title_in_a_file_of_both_kinds_is_refused(read):
    header = "Participant ID,Albumin | Instance 0,Alanine | Instance 0,Urea | Instance 0"
    with pytest.raises(RefusedError, match=r"30600.* or .*23479"):
        read(lines(header, ["45,1,5"]))
    extract = read(lines(header, ["45,1,5"]), '"Albumin | Instance 0" = "nmr_albumin"')
    assert column(extract, "nmr_albumin") == [45]


def test_the_current_townsend_field_replaces_the_old(read):
    assert column(read(lines("eid,189-0.0,22189-0.0", ["1,2", "3,"])), "townsend") == [2, 3]


def test_two_certificates_give_the_earlier_date(read):
    portal = "eid\tins_index\tdsource\tdate_of_death\n9000001\t0\tE/W\t03/04/2019\n"
    extract = read(portal + "9000001\t1\tE/W\t02/04/2019\n9000002\t0\tSCOT\t01/02/2020\n")
    assert tables(extract)["deaths", None].rows() == [
        ("9000001", date(2019, 4, 2)),
        ("9000002", date(2020, 2, 1)),
    ]
    assert (extract.rows, warnings(extract)) == (2, {("certificates_differ", "died_on"): 1})
    wide = read(lines("eid,40000-0.0,40000-1.0", ["2019-04-03,2019-04-02", "2020-02-01,"]))
    assert tables(wide)["people", None].equals(tables(extract)["deaths", None])
    assert warnings(wide) == warnings(extract)


def test_a_row_for_each_visit(read, tmp_path):
    extract = read(
        "eid,visit_index,31-0.0,21003-0.0,21003-1.0,Total_C\n"
        "9000001,0,1,50,55,5.1\n9000002,0,0,60,,-1\n9000001,1,1,50,55,5.3\n"
    )
    assert {place: frame.rows() for place, frame in tables(extract).items()} == {
        ("people", None): [("9000001", "male"), ("9000002", "female")],
        ("metabolites", 0): [("9000001", 5.1), ("9000002", None)],
        ("metabolites", 1): [("9000001", 5.3)],
        ("visits", 0): [("9000001", 50), ("9000002", 60)],
        ("visits", 1): [("9000001", 55)],
    }
    results = read_results(next(tmp_path.glob("*.csv")), None, ["total_c"]).frame
    assert results.select("visit", "age").rows() == [(0, 50), (0, 60), (1, 55)]


def test_another_cohort_with_a_mapping_file(read):
    mapping = """
        code = "eid"
        RIAGENDR = { field = "sex", values = { 1 = "male", 2 = "female" } }
        lbxsal = { field = "albumin", unit = "g/dL", values = { 999 = "" } }
        ALB2 = { field = "albumin", unit = "g/dL", visit = 1 }
        permth = { field = "followup_years", unit = "months" }
        smoking = "ignore"
    """
    extract = read(
        "code,id,RIAGENDR,LBXSAL,ALB2,permth,DIED,Smoking,Country\n"
        "A-01,1,2,4.5,4,18,yes,often,Wales\nA-02,2,1,999,,6,0,,\n",
        mapping,
    )
    assert tables(extract)["people", None].rows() == [
        ("A-01", "female", 1.5, True, "Wales"),
        ("A-02", "male", 0.5, False, None),
    ]
    assert (column(extract, "albumin"), column(extract, "albumin", 1)) == ([45, None], [40, None])
    assert not warnings(extract)
    assert extract.checks[0].detail == "columns read; 2 not read: id, Smoking"


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ('a = "albumen"', "Did you mean albumin"),
        ('a = { field = "albumin", units = "g/dL" }', "any of unit"),
        ('a = { field = "albumin", unit = "stones" }', "cannot convert"),
        ('a = { field = "sex", unit = "kg" }', "no unit"),
        ('a = { field = "albumin", visit = -1 }', "visit from 0"),
        ("a = albumin", "as TOML"),
    ],
)
def test_mistakes_in_a_mapping_file(read, mapping, message):
    with pytest.raises(InputError, match=message):
        read("eid,a\n9000001,45\n", mapping)


def test_nightingales_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "results.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Quantified biomarker data")
        sheet = book.add_worksheet("Results")
        for number, row in enumerate(
            [
                ["Results of the analysis"],
                [],
                [None, "Total-C", "XXL-VLDL-P", "Creatinine", "Sample date"],
                ["Sample id", "mmol/l", "mmol/l", "\N{MICRO SIGN}mol/l"],
                ["0007", 5.25, 1.23456789e-10, 70],
                [9000002, "TAG", "NDEF", 80],
            ]
        ):
            sheet.write_row(number, 0, row)
        sheet.write_datetime(4, 4, date(2009, 4, 3), book.add_format({"num_format": "dd/mm/yy"}))
    extract = read_extract(tmp_path / "results.xlsx", tmp_path / "parts")
    assert tables(extract)["metabolites", 0].rows() == [
        ("0007", 5.25, 0.07, 1.23456789e-10),
        ("9000002", None, 0.08, None),
    ]
    assert column(extract, "assessed_on") == [date(2009, 4, 3), None]


def test_a_folder_of_unrelated_files_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="no part files"):
        read_extract(tmp_path, tmp_path / "out")
    (tmp_path / "part-0.csv").write_text("eid,crp\n9000001,1\n")
    (tmp_path / "part-1.csv").write_text("eid,alt\n9000002,1\n")
    with pytest.raises(RefusedError, match="different headers"):
        read_extract(tmp_path, tmp_path / "out")
    with pytest.raises(RefusedError, match="No such file"):
        read_extract(tmp_path / "absent.csv", tmp_path / "out")
