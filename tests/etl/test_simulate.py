import gzip
from collections import Counter

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale
from statsmodels.api import OLS, add_constant

from senesce.etl import simulate
from senesce.etl.censoring import derive
from senesce.etl.extract import read_extract
from senesce.etl.simulate import simulate_cohort, write_extract
from senesce.etl.simulate.deaths import U_SHAPE_COEFFICIENT
from senesce.features.health import health_query
from senesce.models.cox.regression import fit_cox
from senesce.schemas.errors import InputError
from senesce.schemas.fields import BLOOD, BY_UKB_ID, FIELDS, NMR
from senesce.warehouse.sql import connect


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort(60_000, seed=1, mortality_scale=3)


def test_blood_results_resemble_the_published_summaries(cohort, shared):
    for row in pl.read_csv(shared / "reference/ukb_blood_summaries.csv").iter_rows(named=True):
        values = cohort[BY_UKB_ID[row["field_id"]].name]
        # The real testosterone assay also failed for reasons that are not simulated.
        margin = 0.1 if values.name == "testosterone" else 0.02
        missing = values.is_null().mean()
        assert missing == pytest.approx(row["fraction_without_value"], abs=margin), values.name
        if row["showcase_mean"]:
            assert values.mean() == pytest.approx(row["showcase_mean"], rel=0.15), values.name
        if row["published_sd"]:
            assert values.std() == pytest.approx(row["published_sd"], rel=0.33), values.name


def test_the_missingness_rule_keeps_58_of_61_blood_fields(cohort):
    measured = cohort.filter(pl.any_horizontal(pl.col(BLOOD).is_not_null()))
    dropped = [name for name in BLOOD if measured[name].is_null().mean() > 0.2]
    assert (len(BLOOD), dropped) == (61, ["lipoprotein_a", "oestradiol", "rheumatoid_factor"])


def test_every_value_is_possible_and_sums_add_up(cohort):
    for name in (*BLOOD, *NMR):
        field, values = FIELDS[name], cohort[name].drop_nulls()
        assert field.low <= values.min() <= values.max() <= field.high, name
        if field.sum_of:
            parts = cohort.drop_nulls(name).select(pl.sum_horizontal(field.sum_of)).to_series()
            np.testing.assert_allclose(values, parts, rtol=1e-3, err_msg=name)


def test_a_cox_model_recovers_the_planted_hazard(cohort):
    markers = simulate.COEFFICIENTS | dict.fromkeys(simulate.NOISE_MARKERS, 0)
    truth = [simulate.AGE_COEFFICIENT, simulate.MALE_COEFFICIENT, U_SHAPE_COEFFICIENT]
    people = cohort.drop_nulls([*markers, simulate.U_SHAPED_MARKER])
    X = people.select(
        "age",
        pl.col("sex") == "male",
        (pl.col(simulate.U_SHAPED_MARKER) / 20.9).log() ** 2,
        *(pl.col(name).log() if FIELDS[name].log else name for name in markers),
    ).cast(pl.Float64)
    model = fit_cox(X.to_numpy(), people["followup_years"], people["died"])
    errors = (model.coef - [*truth, *markers.values()]) / model.se
    assert np.abs(errors).max() < 3.5


def test_the_register_is_complete_to_the_censor_date_and_thin_after_it(cohort):
    deaths = cohort["died_on"].drop_nulls()
    assert deaths.max() > simulate.CENSOR_DATE
    # By chance a complete month can fall short of the rule's 90%.
    assert 0 <= (simulate.CENSOR_DATE - derive(Counter(deaths))).days <= 61


def test_the_age_signal_in_nmr_is_partly_non_linear(cohort):
    people = cohort.drop_nulls("total_c")
    X, age = scale(people.select(NMR).to_numpy()), people["age"].to_numpy()

    def error(model):
        return np.abs(model.fit(X[3000:], age[3000:]).predict(X[:3000]) - age[:3000]).mean()

    trees = HistGradientBoostingRegressor(
        max_iter=80, max_leaf_nodes=15, max_bins=32, random_state=0
    )
    assert error(trees) < error(RidgeCV()) < 0.9 * np.abs(age - np.median(age)).mean()


def test_faster_ageing_goes_with_worse_health(cohort):
    connection = connect()
    connection.register("cohort", cohort)
    health = connection.sql(health_query("cohort", cohort.columns, lambda _: "true")).pl()
    people = health.join(
        cohort.select("eid", "ageing_rate", "age", male=pl.col("sex") == "male"), "eid"
    )
    worse = ("long_standing_illness", "self_rated_health", "townsend", "frailty_phenotype")
    signs = dict.fromkeys((*worse, "frailty_index"), 1) | {
        "grip_strength": -1,
        "telomere_length": -1,
    }
    for name, sign in signs.items():
        rows = (
            people.select(name, "ageing_rate", "age", "male").drop_nulls().to_numpy().astype(float)
        )
        assert sign * OLS(rows[:, 0], add_constant(rows[:, 1:])).fit().tvalues[1] > 10, name
    assert health["frailty_index"].mean() == pytest.approx(0.125, abs=0.01)


def test_a_seed_fixes_the_bytes(tmp_path):
    plain, zipped, other = (
        write_extract(tmp_path / name, 50, seed).read_bytes()
        for name, seed in (("a.csv", 0), ("a.csv.gz", 0), ("b.csv", 1))
    )
    assert plain == gzip.decompress(zipped) != other


def test_both_layouts_hold_the_same_people(tmp_path):
    def tables(layout):
        path = write_extract(tmp_path / f"{layout}.csv", 300, layout=layout)
        parts = read_extract(path, tmp_path / layout).parts
        return {(part.table, part.visit): pl.read_parquet(part.path).rows() for part in parts}

    assert tables("ukbconv") == tables("platform")


@pytest.mark.parametrize(
    ("name", "participants", "cause"),
    [
        ("a.csv", 0, "from 1 to 5,000,000"),
        ("a.csv", 5_000_001, "from 1 to 5,000,000"),
        ("a.xlsx", 1, r"ending in \.csv"),
        ("no/such/a.csv", 1, "Cannot write"),
    ],
)
def test_a_bad_request_writes_nothing(tmp_path, name, participants, cause):
    with pytest.raises(InputError, match=cause):
        write_extract(tmp_path / name, participants)
    assert not [*tmp_path.iterdir()]
