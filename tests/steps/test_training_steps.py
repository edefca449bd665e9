import json

import numpy as np
import polars as pl
import polars.testing
import pytest

from senesce.etl.simulate import NOISE_MARKERS, write_extract
from senesce.features.sets import FEATURE_SETS
from senesce.models.clocks.registry import CLOCKS, MAIN_CLOCKS
from senesce.models.parallel import ThreadMap
from senesce.schemas.errors import NotPossibleError
from senesce.schemas.fields import FIELDS
from senesce.steps.ingest import ingest, unload
from senesce.steps.materialize import materialize
from senesce.steps.refresh import refresh
from senesce.steps.score import score
from senesce.steps.train import train
from tests.support import ask, quick_settings, run

SCORES = "SELECT * EXCLUDE (loads) FROM scores ORDER BY clock, version, eid, visit"


def as_text(path):
    return pl.read_csv(path, infer_schema=False).with_columns(pl.all().replace("", None))


def test_every_main_clock_is_a_scored_candidate(trained):
    aliases = ask(trained, "SELECT clock FROM model_aliases WHERE alias = 'candidate'")
    assert set(aliases["clock"]) == set(MAIN_CLOCKS)
    scores = ask(trained, "FROM scores")
    assert set(scores["clock"]) == set(MAIN_CLOCKS)
    assert scores["visit"].max() == 1
    assert not scores.select("clock", "eid", "visit").is_duplicated().any()
    scored = scores.drop_nulls("biological_age")
    np.testing.assert_allclose(
        scored["biological_age"] - scored["age"], scored["age_acceleration"], atol=1e-9
    )
    assert scores.filter(pl.col("biological_age").is_null())["flags"].str.contains("no_score").all()


@pytest.mark.parametrize(
    ("clock", "basis"),
    [
        ("enc", "in_sample"),
        ("rsf", "out_of_bag"),
        ("spline", "out_of_fold"),
        ("mileage", "out_of_fold"),
    ],
)
def test_training_rows_are_centred_and_labelled(trained, clock, basis):
    rows = ask(
        trained,
        "SELECT s.*, sex, split FROM scores s JOIN participants USING (eid) "
        "WHERE clock = ? AND basis = ? AND visit = 0",
        clock,
        basis,
    )
    assert (
        rows.height
        == ask(trained, "FROM model_registry WHERE clock = ?", clock)["training_rows"][0]
    )
    assert rows["in_analysis_sample"].all()
    assert set(rows["split"]) == ({"train", "test"} if clock == "mileage" else {"train"})
    assert abs(rows["age_acceleration"].mean()) < 1e-6
    residual = rows["age_acceleration_residual"].to_numpy()
    for covariate in (rows["age"], rows["sex"] == "male"):
        assert abs(np.corrcoef(residual, covariate)[0, 1]) < 1e-6


def test_enc_follows_the_papers_formula_and_rejects_noise(trained):
    features = ask(trained, "FROM model_features WHERE clock = 'enc' AND coefficient IS NOT NULL")
    assert not set(features["feature"]) & set(NOISE_MARKERS)
    null_age = ask(trained, "FROM model_features WHERE clock = 'baseline'")["coefficient"][0]
    rows = ask(
        trained,
        "SELECT f.*, age_acceleration FROM features_blood f JOIN scores USING (eid) "
        "WHERE clock = 'enc' AND visit = 0 AND f.in_analysis_sample",
    )

    expected = 0
    for name, coefficient, centre in features.select(
        "feature", "coefficient", "training_mean"
    ).rows():
        if name != "male":
            values = rows[name].log() if FIELDS[name].log else rows[name]
            expected += 10 * (coefficient - null_age * (name == "age")) * (values - centre)
    np.testing.assert_allclose(rows["age_acceleration"], expected, atol=1e-8)


def test_mileage_is_bias_adjusted_and_its_metrics_are_those_of_its_scores(trained):
    rows = ask(trained, "FROM scores WHERE clock = 'mileage' AND in_analysis_sample")
    slope, intercept = np.polyfit(rows["age"], rows["unadjusted_age"], 1)
    adjusted = rows["unadjusted_age"] + rows["age"] - (slope * rows["age"] + intercept)
    np.testing.assert_allclose(rows["biological_age"], adjusted, atol=1e-6)
    stored = ask(trained, "FROM model_metrics").filter(
        clock="mileage", split="test", subgroup="all"
    )
    metrics = dict(stored.select("metric", "value").rows())
    assert metrics["mae"] == pytest.approx((rows["unadjusted_age"] - rows["age"]).abs().mean())
    assert metrics["mae_adjusted"] < metrics["mae"] < metrics["mae_of_mean_predictor"]


def test_every_mortality_clock_has_its_metrics(trained):
    metrics = ask(trained, "FROM model_metrics WHERE split = 'test' AND subgroup = 'all'")
    wanted = {"c_index", "auc_5y", "auc_10y", "brier_5y", "brier_10y", "observed_over_expected_10y"}
    for clock in set(MAIN_CLOCKS) - {"mileage"}:
        assert wanted <= set(metrics.filter(clock=clock).drop_nulls("value")["metric"])


def test_the_same_input_in_another_order_makes_nothing_new(copied, extract, tmp_path):
    before = ask(copied, SCORES)
    as_text(extract).sample(fraction=1, shuffle=True, seed=1).write_csv(tmp_path / "shuffled.csv")
    settings = quick_settings(copied.root, threads=1)
    ingest(copied, [tmp_path / "shuffled.csv"], settings)
    assert not materialize(copied, FEATURE_SETS["blood"], settings).is_new
    assert {each.changed_rows for each in score(copied)} <= {0}
    _, registered = run(settings)
    assert not any(each.is_new for each in registered.values())
    assert ask(copied, SCORES).equals(before)
    assert score(copied) == []


def test_threads_do_not_change_a_model(trained, extract, tmp_path):
    settings = quick_settings(tmp_path / "one")
    alone, _ = run(settings, [extract], ["baseline", "baseline-nmr"])
    for clock in ("enc", "rsf", "spline", "mileage"):
        train(alone, CLOCKS[clock], settings, ThreadMap(1))
        query = "SELECT sha256 FROM model_registry WHERE clock = ?"
        assert ask(alone, query, clock).equals(ask(trained, query, clock))


def test_new_deaths_retrain_mortality_clocks_and_not_mileage(copied, tmp_path):
    query = "SELECT eid FROM features_nmr WHERE split = 'train' AND NOT died ORDER BY eid LIMIT 30"
    deaths = ask(copied, query).with_columns(ins_index=0, date_of_death=pl.lit("2021-06-15"))
    deaths.write_csv(tmp_path / "death.txt", separator="\t")
    _, registered = run(
        quick_settings(copied.root), [tmp_path / "death.txt"], ["baseline", "phenoage", "mileage"]
    )
    assert {name for name, each in registered.items() if each.is_new} == {"baseline"}
    current = ask(copied, "SELECT feature_version FROM feature_versions WHERE is_current")
    assert set(current["feature_version"]) == {"blood_v2", "nmr_v2"}


def test_a_load_rescores_only_its_changed_rows_and_unload_takes_that_back(
    copied, extract, tmp_path
):
    before, settings = ask(copied, SCORES), quick_settings(copied.root)
    ids = ask(copied, "SELECT eid FROM features_blood WHERE in_analysis_sample LIMIT 7")
    ids.with_columns(pl.lit(31.5).alias("30600-0.0")).write_csv(tmp_path / "albumin.csv")
    ingest(copied, [tmp_path / "albumin.csv"], settings)
    changed = {each.version.clock: each.changed_rows for each in score(copied)}
    assert (changed["phenoage"], changed["rsf"], changed["baseline"]) == (7, 7, 0)
    assert ask(copied, "FROM scores WHERE clock = 'phenoage' AND loads = [1, 2]").height == 7
    unload(copied, 2, settings)
    refresh(copied, settings)
    pl.testing.assert_frame_equal(ask(copied, SCORES), before)


def test_batches_change_no_score_and_new_deaths_rewrite_none(copied, tmp_path, monkeypatch):
    monkeypatch.setattr("senesce.steps.score_table._CELLS_AT_ONCE", 50_000)
    before, files = ask(copied, SCORES), "SELECT path FROM files WHERE kind = 'scores' ORDER BY 1"
    with copied.publish() as transaction:
        transaction.drop_files("scores")
    assert len(score(copied)) == len(MAIN_CLOCKS)
    pl.testing.assert_frame_equal(ask(copied, SCORES), before)

    stored = ask(copied, files)
    deaths = ask(copied, "SELECT eid FROM participants WHERE NOT died ORDER BY eid LIMIT 30")
    deaths.with_columns(date_of_death=pl.lit("2021-06-15")).write_csv(tmp_path / "death.csv")
    ingest(copied, [tmp_path / "death.csv"], quick_settings(copied.root))
    assert [each.changed_rows for each in score(copied)] == [0] * len(MAIN_CLOCKS)
    assert ask(copied, files).equals(stored)
    assert score(copied) == []


def test_a_setting_makes_a_version_and_going_back_reuses_the_old_one(copied):
    changed = quick_settings(copied.root, rsf={"n_estimators": 12})
    assert str(run(changed, clocks=["rsf"])[1]["rsf"].version) == "rsf@2"
    params = ask(copied, "SELECT params FROM model_registry WHERE clock = 'rsf' AND version = 2")
    assert json.loads(params.item())["n_estimators"] == 12
    again = run(quick_settings(copied.root), clocks=["rsf"])[1]["rsf"]
    assert (again.version.number, again.is_new) == (1, False)


def test_a_mortality_clock_trains_on_the_other_feature_sets(copied):
    run(quick_settings(copied.root), clocks=["spline-nmr", "rsf-both"])
    widths = ask(copied, "SELECT clock, count(*) FROM model_features GROUP BY clock").rows()
    assert (dict(widths)["spline-nmr"], dict(widths)["rsf-both"]) == (170, 228)
    assert ask(copied, "FROM scores WHERE clock = 'rsf-both' AND in_analysis_sample").height > 300


def test_without_deaths_published_clocks_score_and_mortality_clocks_say_why(extract, tmp_path):
    as_text(extract).head(400).drop("^(40000|191)-.*$").write_csv(tmp_path / "alive.csv")
    settings = quick_settings(tmp_path / "w", censor_date=None)
    warehouse, _ = run(settings, [tmp_path / "alive.csv"], ["phenoage"])
    assert ask(warehouse, "SELECT count(biological_age) FROM scores").item() > 250
    with pytest.raises(NotPossibleError, match="no deaths"):
        train(warehouse, CLOCKS["enc"], settings, ThreadMap())


def test_enc_with_no_stable_marker_is_not_registered(extract, tmp_path):
    frame = as_text(extract)
    blood = frame.select("^30...-0.0$").sample(fraction=1, shuffle=True, seed=0)
    frame.drop("^(30|23)...-.*$").hstack(blood).write_csv(tmp_path / "noise.csv")
    settings = quick_settings(tmp_path / "w")
    warehouse, _ = run(settings, [tmp_path / "noise.csv"], ["baseline"])
    with pytest.raises(NotPossibleError, match="no marker was selected"):
        train(warehouse, CLOCKS["enc"], settings, ThreadMap(2))
    assert ask(warehouse, "FROM model_registry WHERE clock = 'enc'").is_empty()


def test_a_women_only_cohort_drops_sex(tmp_path):
    everyone = write_extract(tmp_path / "all.csv", 9000, seed=5, mortality_scale=8, nmr_share=0)
    as_text(everyone).filter(pl.col("31-0.0") == "0").write_csv(tmp_path / "women.csv")
    clocks = ["baseline", "enc", "rsf", "spline"]
    warehouse, _ = run(quick_settings(tmp_path / "w"), [tmp_path / "women.csv"], clocks)
    assert ask(warehouse, "FROM model_features WHERE feature = 'male'").is_empty()
    c_index = ask(warehouse, "FROM model_metrics WHERE metric = 'c_index' AND split = 'test'")
    assert c_index.filter(subgroup="male")["value"].is_null().all()
    assert c_index.filter(subgroup="female")["value"].min() > 0.6
