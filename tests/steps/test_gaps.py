"""Everything once, on a cohort in which any answer about a person may be blank."""

import polars as pl

from senesce.models.parallel import ThreadMap
from senesce.steps.promote import promote
from senesce.steps.report import analyse, write_report
from tests.support import ask, quick_settings, run

MARKERS = r"^(23[4-9]\d\d|30\d\d\d)-.*$"
AGES = r"^(21003|21022|34)-.*$"


def test_people_of_unknown_age_or_sex_stop_nobody_else(extract, tmp_path):
    cells = pl.read_csv(extract, infer_schema=False)
    answers = cells.drop(MARKERS, "eid", "simulated").columns
    cells = cells.with_columns(
        pl.when((pl.int_range(pl.len()) + place) % 41 > 0).then(name).alias(name)
        for place, name in enumerate(answers)
    )
    ageless = pl.when(pl.int_range(pl.len()) % 50 > 0).then(pl.col(AGES)).name.keep()
    cells.with_columns(ageless).write_csv(tmp_path / "gaps.csv")
    settings = quick_settings(tmp_path / "warehouse")
    warehouse, registered = run(settings, [tmp_path / "gaps.csv"])

    unknown = "(p.age IS NULL OR p.sex IS NULL)"
    expected = (
        f"SELECT count(*) FROM features_blood JOIN participants p USING (eid) WHERE {unknown}"
    )
    counted = "SELECT people FROM exclusions WHERE feature_version = 'blood_v1' AND reason = ?"
    assert (
        150
        < ask(warehouse, expected).item()
        == ask(warehouse, counted, "age or sex unknown").item()
    )
    flags = ask(
        warehouse,
        "SELECT flags, biological_age FROM scores JOIN participants p USING (eid) "
        f"WHERE clock = 'spline' AND visit = 0 AND {unknown}",
    )
    assert flags["flags"].str.contains("no_score:(age|sex)_unknown").all()
    assert flags["biological_age"].count() == 0

    for clock in ("spline", "mileage"):
        promote(
            warehouse, str(registered[clock].version), settings.gates, force=True, reason="test"
        )
    analyse(warehouse, ThreadMap(2))
    assert "age or sex unknown" in write_report(warehouse, tmp_path / "report.html").read_text()
