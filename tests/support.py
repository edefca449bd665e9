"""The pipeline without Prefect, and small simulated cohorts, for tests of the layers below it."""

from senesce.etl.simulate import CENSOR_DATE
from senesce.features.sets import FEATURE_SETS
from senesce.models.clocks.registry import clocks_named
from senesce.models.parallel import ThreadMap
from senesce.schemas.settings import Settings
from senesce.steps.ingest import ingest
from senesce.steps.materialize import materialize
from senesce.steps.score import score
from senesce.steps.train import train
from senesce.warehouse.store import Warehouse

QUICK = {
    "enc": {"n_subsamples": 10},
    "rsf": {"n_estimators": 30, "min_samples_leaf": 30},
    "mileage": {"outer_folds": 3, "inner_folds": 2, "budget": 2},
}


def quick_settings(root, censor_date=CENSOR_DATE, **changes):
    return Settings(
        warehouse=root,
        **{"ingest": {"censor_date": censor_date, "min_split_deaths": 50}, **QUICK, **changes},
    )


def run(settings, paths=(), clocks=("main",)):
    """Gives the warehouse and, for each clock, what training registered."""
    warehouse = Warehouse.create(settings.warehouse)
    if paths:
        ingest(warehouse, paths, settings)
    chosen = clocks_named(clocks)
    for name in dict.fromkeys(clock.feature_set for clock in chosen):
        materialize(warehouse, FEATURE_SETS[name], settings)
    registered = {c.name: train(warehouse, c, settings, ThreadMap(2)) for c in chosen}
    score(warehouse)
    return warehouse, registered


def ask(warehouse, query, *parameters):
    with warehouse.snapshot() as snapshot:
        return snapshot.frame(query, parameters)
