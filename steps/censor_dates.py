"""The censor dates in force after a load: given now, remembered from before, or derived."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from senesce.etl import censoring, followup
from senesce.etl.censoring import EVERYWHERE, CensorDates, Deaths
from senesce.etl.overlay import Layer
from senesce.schemas.checks import Check, RefusedError
from senesce.warehouse.catalog import Snapshot
from senesce.warehouse.sql import read_parquet


@dataclass
class Censored:
    dates: CensorDates = field(default_factory=dict)
    given: CensorDates = field(default_factory=dict)
    """The user's dates among those."""
    checks: list[Check] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)

    @property
    def followed(self) -> str:
        """A relation of the people and their follow-up."""
        return f"({followup.followed('histories', self.dates, self.given)})"


def settle_censor_dates(
    snapshot: Snapshot,
    layers: Sequence[Layer],
    asked: CensorDates,
    remembered: tuple[int, CensorDates],
) -> Censored:
    """The snapshot's connection holds the table `histories`, made from the layers."""
    deaths = _deaths_by(snapshot, f"coalesce(country, '{EVERYWHERE}')")
    countries = snapshot.value(
        "SELECT coalesce(list(DISTINCT country), []) FROM histories WHERE country IS NOT NULL"
    )
    result = Censored(given=censoring.spelled_as(countries, asked))
    censoring.require_observed(deaths, result.given)
    load, dates = remembered
    if dates and not asked:
        if lapse := _why_lapsed(snapshot, layers, load, dates, deaths):
            result.messages.append(
                f"The censor date given with load {load} no longer holds: {lapse}."
            )
        else:
            result.given = dates
    result.dates = censoring.choose(deaths, result.given)
    if not result.dates:
        return result
    source = "derived from the deaths"
    if result.given:
        source = "as given" if asked else f"as given with load {load}"
        source += "" if result.given == result.dates else ", and otherwise derived"
    _note_effects(snapshot, result, f"{censoring.describe(result.dates)}, {source}")
    by_load = _deaths_by(snapshot, "load_id::VARCHAR")
    result.checks += censoring.doubts(deaths, by_load, result.given, result.dates)
    return result


def _note_effects(snapshot: Snapshot, result: Censored, described: str) -> None:
    (counts,) = snapshot.rows(f"""
        SELECT count(*) FILTER (died_later), count(*) FILTER (escapes_censor)
        FROM {result.followed}""")
    later, undated = counts.values()
    result.checks.append(Check("censor_date", count=later, detail=described))
    left_out = f" It leaves out {later:,} later death{'s' * (later > 1)}." if later else ""
    result.messages.append(f"Censor date: {described}.{left_out}")
    if undated:
        detail = "people with a duration but no baseline date, whom no censor date can cut"
        result.checks.append(Check("not_censored", None, None, "warning", undated, None, detail))


def _deaths_by(snapshot: Snapshot, group: str) -> dict[str, Deaths]:
    deaths: dict[str, Deaths] = defaultdict(Counter)
    for row in snapshot.rows(f"""
        SELECT {group} AS name, died_on, count(*) AS n
        FROM histories WHERE died_on IS NOT NULL AND NOT has_duration GROUP BY ALL"""):
        deaths[row["name"]][row["died_on"]] = row["n"]
    return deaths


def _why_lapsed(
    snapshot: Snapshot,
    layers: Sequence[Layer],
    load: int,
    dates: CensorDates,
    deaths: dict[str, Deaths],
) -> str | None:
    """Why dates that the user gave with an earlier load are not to be used, if they are not."""
    dated = [layer for layer in layers if "died_on" in layer.columns]

    def last_death(layers: list[Layer]) -> date:
        query = f"SELECT max(died_on) FROM {read_parquet(layer.path for layer in layers)}"
        return (layers and snapshot.value(query)) or date.min

    then = last_death([layer for layer in dated if layer.load <= load])
    if date.min < then < last_death(dated):
        return "a later load brought newer deaths"
    try:
        censoring.require_observed(deaths, dates)
    except RefusedError:
        return "it is long after the last death"
    return None
