import polars as pl
import pytest

from senesce.schemas.fields import FIELDS
from senesce.schemas.frames import check, feature_schema, part_schema, type_schema

FEATURES = pl.DataFrame(
    {
        "eid": ["9000001", "9000002", "9000003", "9000004"],
        "age": [50.0, 61.0, 45.0, 70.0],
        "sex": ["female", "male", "male", "female"],
        "albumin": [45.0, 41.0, None, 47.0],
        "crp": [0.0, 1.5, 2.0, 30.0],
        "further": [1, 2, 3, 4],
    }
)


def failures(frame, max_missing_share=0.25, fences=None):
    schema = feature_schema(["albumin", "crp"], max_missing_share=max_missing_share, fences=fences)
    return {
        (each.name, each.field): each for each in check(schema, frame) if each.outcome == "failed"
    }


def test_a_sound_feature_table_passes_every_check():
    schema = feature_schema(["albumin", "crp"], max_missing_share=0.25, fences={"crp": (0, 50)})
    checks = check(schema, FEATURES)
    assert {each.outcome for each in checks} == {"passed"}
    names = [each.name for each in checks if each.field == "crp"]
    assert names == ["type", "range", "missing_share", "log_domain", "fences"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"crp": [-1.0, -2.0, 1.0, 1.0]}, {("range", "crp"): 2, ("log_domain", "crp"): 2}),
        ({"albumin": [45.0, 1234.5, 40.0, 40.0]}, {("range", "albumin"): 1}),
        ({"albumin": [45.0, float("nan"), 40.0, 40.0]}, {("range", "albumin"): 1}),
        ({"albumin": [45.0, None, None, 40.0]}, {("missing_share", "albumin"): 2}),
        ({"albumin": [45, 41, 42, 40]}, {("type", "albumin"): None}),
        ({"sex": ["F", "male", "male", "male"]}, {("coding", "sex"): 1}),
        ({"eid": [None, "2", "3", "4"]}, {("present", "eid"): 1}),
    ],
)
def test_each_fault_is_named_and_counted(change, expected):
    found = failures(FEATURES.with_columns(pl.DataFrame(change)))
    assert {name: each.count for name, each in found.items()} == expected
    assert "1234" not in repr(found)


def test_fences_and_absent_columns():
    assert failures(FEATURES, fences={"crp": (0, 10)})["fences", "crp"].count == 1
    assert set(failures(FEATURES.drop("crp"))) == {("columns", "crp")}
    assert failures(FEATURES, max_missing_share=0.2)["missing_share", "albumin"].observed == 0.25


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("albumin", 45.0, 1000.0),
        ("centre", 11004, 5),
        ("cancer_count", -1, -2),
        ("vascular_problems", [1, 4], [1, 9]),
        ("sex", "male", "M"),
    ],
)
def test_a_part_holds_only_what_its_fields_allow(name, good, bad):
    schema = part_schema([FIELDS[name]])
    for value, outcome in ((good, "passed"), (None, "passed"), (bad, "failed")):
        frame = pl.DataFrame({"eid": ["9000001", "9000002"], name: [good, value]})
        assert [each.outcome for each in check(schema, frame)] == [outcome]


def test_a_part_has_its_fields_types():
    frame = pl.DataFrame({"eid": ["9000001"], "centre": [11004.0]})
    failed = [
        each for each in check(type_schema([FIELDS["centre"]]), frame) if each.outcome != "passed"
    ]
    assert [(each.name, each.field) for each in failed] == [("type", "centre")]
