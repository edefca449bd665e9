"""The flows: ingest, validate, materialize, train and score, and the pipeline over them.

Without `settings` a flow reads them as the commands do. Each gives a list of what it did.
A flow or a task costs far more than finding that it has nothing to do, so callers look first.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path

from senesce.features.sets import FeatureSet
from senesce.flows.announce import emit, leave_metrics, leave_validation
from senesce.flows.cluster import local_map, training_map
from senesce.flows.progress import say
from senesce.flows.tasks import FAULTS, guarded_flow, recorded, run_step
from senesce.models.clocks.registry import Clock, clocks_named
from senesce.schemas.errors import InputError, NotPossibleError, UnexpectedError
from senesce.schemas.settings import Settings, load_settings
from senesce.steps import materialize as materializing
from senesce.steps import score as scoring
from senesce.steps import train as training
from senesce.steps.due import feature_sets_due, is_training_due, known_version
from senesce.warehouse.store import Warehouse
from senesce.warehouse.upkeep import verify


@guarded_flow
def pipeline(
    settings: Settings | None = None,
    paths: list[Path] | None = None,
    clocks: list[str] | None = [],  # noqa: B006
) -> list[str]:
    """Loads the files, and brings features, models and scores up to date.

    With `clocks` None nothing is trained; with an empty list, whatever the settings name.
    """
    settings = settings or load_settings()
    warehouse = Warehouse.create(settings.warehouse, settings.group)
    with recorded(warehouse) as events:
        if paths:
            ingest(settings, paths)
        try:
            if clocks is None:
                _materialize_if_due(settings, [])
            elif is_training_due(settings, clocks):
                train(settings, clocks)
            else:
                train.fn(settings, clocks)  # only says how each clock stands
        except FAULTS:
            with suppress(*FAULTS):  # the load and the other clocks still get their scores
                score_if_due(settings)
            raise
        score_if_due(settings)
    return events


@guarded_flow
def ingest(settings: Settings | None = None, paths: list[Path] | None = None) -> list[str]:
    """Loads the files as one load. With none, it applies a change in the ingest settings."""
    from senesce.steps import ingest as ingesting  # pandera is slow to import

    settings, paths = settings or load_settings(), paths or []
    warehouse = Warehouse.create(settings.warehouse, settings.group)
    files = [path.name for path in paths]
    name = ", ".join(files) or "the ingest settings"
    step = partial(ingesting.ingest, warehouse, paths, settings, partial(validate, settings))
    with recorded(warehouse) as events:
        say(f"Reading {name}")
        last = _last_load(warehouse)
        try:
            loaded = run_step("load", step)
        except (InputError, UnexpectedError) as error:
            emit("refused", "file", name, warehouse, files=files, reason=str(error))
            if (load := _last_load(warehouse)) != last:
                leave_validation(warehouse, load)
            raise
        say(*loaded.messages)
        if loaded.load_id:
            load = loaded.load_id
            events.append(f"load {load}")
            emit("loaded", "file", name, warehouse, files=files, load=load)
            leave_validation(warehouse, load)
    return events


@guarded_flow
def validate(settings: Settings | None = None, profile: Path | None = None) -> list[str]:
    """Checks the profile that a load has staged; or else, every stored file and reference."""
    if profile:
        from senesce.etl.expectations import validate_staged

        validate_staged(profile)
        return []
    warehouse = Warehouse((settings or load_settings()).warehouse)
    with recorded(warehouse) as events:
        events.append(f"verified {run_step('verify', partial(verify, warehouse)):,} files")
        leave_validation(warehouse, _last_load(warehouse))
    return events


@guarded_flow
def materialize(settings: Settings | None = None, also: list[str] | None = None) -> list[str]:
    """Makes each feature set that is kept, and those in `also`, where the data allow."""
    settings = settings or load_settings()
    warehouse = Warehouse(settings.warehouse)

    def attempt(feature_set: FeatureSet) -> None:
        with suppress(NotPossibleError):  # told when a clock needs this set
            made = materializing.materialize(warehouse, feature_set, settings)
            if made.is_new:
                say(f"Made feature version {made.feature_version}: {made.summary}.")
                events.append(made.feature_version)

    with recorded(warehouse) as events:
        for feature_set in feature_sets_due(settings, also or []):
            run_step(f"materialize {feature_set.name}", partial(attempt, feature_set))
    return events


@guarded_flow
def train(settings: Settings | None = None, clocks: list[str] | None = None) -> list[str]:
    """Trains each clock that the data allow. A named one that they do not fails it, at the end."""
    settings, named = settings or load_settings(), clocks or []
    warehouse, chosen = Warehouse(settings.warehouse), clocks_named(named or settings.clocks)

    def fit(clock: Clock) -> training.Registered:
        with training_map(settings) as map:
            return training.train(warehouse, clock, settings, map)

    def bring_up_to_date(clock: Clock) -> None:
        with warehouse.snapshot() as snapshot:
            version, is_new = known_version(snapshot, clock, settings), False
        if not version:
            registered = run_step(f"train {clock.name}", partial(fit, clock))
            version, is_new = registered.version, registered.is_new
        say(f"{version} is {'trained' if is_new else 'up to date'}.")
        if is_new:
            events.append(str(version))
            emit("trained", "clock", clock.name, warehouse, version=version.number)
            leave_metrics(warehouse, version)

    with recorded(warehouse) as events:
        _materialize_if_due(settings, [clock.feature_set for clock in chosen])
        failures: list[Exception] = []
        for clock in chosen:
            try:
                bring_up_to_date(clock)
            except NotPossibleError as error:
                if clock.name in named:
                    failures.append(NotPossibleError(f"{clock.name} cannot be trained: {error}."))
                else:
                    say(f"Skipped {clock.name}: {error}.")
            except (InputError, UnexpectedError) as error:
                failures.append(type(error)(f"{clock.name}: {error}"))
        if failures:
            raise type(failures[0])("\n".join(map(str, failures)))
    return events


@guarded_flow
def score(settings: Settings | None = None) -> list[str]:
    """Scores new and changed rows with every version that has an alias."""
    settings = settings or load_settings()
    warehouse = Warehouse(settings.warehouse)
    with recorded(warehouse) as events:
        step = partial(scoring.score, warehouse, None, local_map(settings))
        changed = [scored for scored in run_step("score", step) if scored.changed_rows]
        for scored in changed:
            say(f"Scored {scored.changed_rows:,} of {scored.rows:,} rows with {scored.version}.")
        if changed:
            events.append(f"scores of {', '.join(str(scored.version) for scored in changed)}")
    return events


def score_if_due(settings: Settings) -> None:
    with Warehouse(settings.warehouse).snapshot() as snapshot:
        is_due = scoring.unscored(snapshot)
    if is_due:
        score(settings)


def _materialize_if_due(settings: Settings, also: list[str]) -> None:
    if feature_sets_due(settings, also):
        materialize(settings, also)


def _last_load(warehouse: Warehouse) -> int:
    with warehouse.snapshot() as snapshot:
        return snapshot.last_load()
