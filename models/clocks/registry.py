"""Every clock's name and needs. Importing this loads no training library."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from senesce.features.sets import FEATURE_SETS
from senesce.models.regressors.algorithms import ALGORITHMS
from senesce.schemas.errors import InputError

if TYPE_CHECKING:
    from senesce.schemas.settings import Settings


@dataclass(frozen=True)
class Clock:
    name: str
    module: str
    """Under `senesce.models.clocks`."""
    title: str
    learns: Literal["mortality", "age", "nothing"] = "mortality"
    basis: str = "in_sample"
    """How the scores of its training participants relate to it."""
    feature_set: str = "blood"
    parameters: Callable[[Settings], dict[str, Any]] = lambda settings: {}
    uses_markers: bool = True
    revision: int = 1
    """Raised whenever the same data would give another model, which then makes a new version."""


def _mileage(name: str, algorithm: str) -> Clock:
    def parameters(settings: Settings) -> dict[str, Any]:
        chosen = settings.mileage.model_dump(exclude={"fixed"})
        return chosen | {"algorithm": algorithm, "fixed": settings.mileage.fixed.get(algorithm, {})}

    title = f"MileAge (Mutz et al. 2024), by {algorithm}"
    return Clock(
        name,
        "mileage",
        title,
        "age",
        "out_of_fold",
        "nmr",
        parameters,
        revision=2 if algorithm == "cubist" else 1,
    )


_MAIN = (
    Clock("baseline", "baseline", "Cox model of age and sex", uses_markers=False),
    Clock("phenoage", "published", "PhenoAge (Levine et al. 2018)", "nothing", "external"),
    Clock("enc-published", "published", "Bortz et al.'s published ENC", "nothing", "external"),
    Clock("enc", "enc", "Elastic-Net Cox", parameters=lambda settings: settings.enc.model_dump()),
    Clock(
        "rsf",
        "rsf",
        "Random survival forest",
        basis="out_of_bag",
        parameters=lambda settings: settings.rsf.model_dump(exclude_none=True),
    ),
    Clock("spline", "spline", "Penalized additive Cox model", basis="out_of_fold"),
    _mileage("mileage", "cubist"),
)
_ON_OTHER_SETS = [
    replace(clock, name=f"{clock.name}-{name}", title=f"{clock.title} ({name})", feature_set=name)
    for clock in _MAIN
    for name in FEATURE_SETS
    if clock.learns == "mortality" and name != clock.feature_set
]
_OTHER_ALGORITHMS = [_mileage(f"mileage-{n}", n) for n in ALGORITHMS if n != "cubist"]

CLOCKS = {clock.name: clock for clock in (*_MAIN, *_ON_OTHER_SETS, *_OTHER_ALGORITHMS)}
MAIN_CLOCKS = tuple(clock.name for clock in _MAIN)
_SHORTHANDS = {
    "main": MAIN_CLOCKS,
    "mileage-cubist": ("mileage",),
    "mileage-all": tuple(name for name, clock in CLOCKS.items() if clock.learns == "age"),
}


def _clock_named(name: str) -> Clock:
    if name not in CLOCKS:
        raise InputError(
            f"There is no clock {name!r}. The main ones are {', '.join(MAIN_CLOCKS)}. Add -nmr or "
            "-both to a mortality clock for another feature set, or use mileage-<algorithm> with "
            f"one of {', '.join(ALGORITHMS)}."
        )
    return CLOCKS[name]


def clocks_named(names: Iterable[str]) -> list[Clock]:
    """Expands `main` and `mileage-all`; no name at all means the main clocks."""
    expanded = [each for name in names for each in _SHORTHANDS.get(name, (name,))]
    return [_clock_named(name) for name in dict.fromkeys(expanded or MAIN_CLOCKS)]
