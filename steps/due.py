"""What is behind the data or the settings, found from the catalog alone."""

from collections.abc import Iterable
from contextlib import suppress

from senesce.features.sets import FEATURE_SETS, FeatureSet
from senesce.models.clocks.registry import Clock, clocks_named
from senesce.schemas.errors import InputError, NotPossibleError
from senesce.schemas.settings import Settings
from senesce.steps import materialize as materializing
from senesce.steps import train as training
from senesce.warehouse.catalog import Snapshot
from senesce.warehouse.registry import Version
from senesce.warehouse.store import Warehouse


def feature_sets_to_keep(warehouse: Warehouse, also: Iterable[str] = ()) -> list[FeatureSet]:
    """Blood and NMR always; the two together only once a clock has asked for them."""
    with warehouse.snapshot() as snapshot:
        made = snapshot.value("SELECT list(feature_set) FROM feature_versions") or []
    return [each for name, each in FEATURE_SETS.items() if name in {"blood", "nmr", *made, *also}]


def is_training_due(settings: Settings, clocks: list[str]) -> bool:
    chosen = clocks_named(clocks or settings.clocks)
    if feature_sets_due(settings, [clock.feature_set for clock in chosen]):
        return True
    with Warehouse(settings.warehouse).snapshot() as snapshot:
        for clock in chosen:
            with suppress(NotPossibleError):
                if not known_version(snapshot, clock, settings):
                    return True
    return False


def known_version(snapshot: Snapshot, clock: Clock, settings: Settings) -> Version | None:
    """Raises the feature set's own reason, where it could not be made."""
    materializing.known_version(snapshot, FEATURE_SETS[clock.feature_set], settings)
    return training.known_outcome(snapshot, clock, settings)


def feature_sets_due(settings: Settings, also: list[str]) -> list[FeatureSet]:
    if unknown := set(also) - set(FEATURE_SETS):
        raise InputError(
            f"There is no feature set {min(unknown)!r}: use {', '.join(FEATURE_SETS)}."
        )
    warehouse, due = Warehouse(settings.warehouse), []
    with warehouse.snapshot() as snapshot:
        for feature_set in feature_sets_to_keep(warehouse, also):
            with suppress(NotPossibleError):
                if not materializing.known_version(snapshot, feature_set, settings):
                    due.append(feature_set)
    return due
