"""Commands that bring data in, train on it and take it out again."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from senesce.cli.options import (
    ANY_PATH,
    EXISTING_FILE,
    censor_dates_option,
    clocks_option,
    current_settings,
    date_order_option,
    files_argument,
    given_warehouse,
    mapping_option,
    open_warehouse,
    senesce,
)
from senesce.cli.output import tell
from senesce.schemas.errors import InputError
from senesce.schemas.location import named_warehouse

if TYPE_CHECKING:
    from senesce.etl.simulate.layout import Layout
    from senesce.schemas.settings import Settings


@senesce.command()
@click.argument("out", type=ANY_PATH)
@click.option("--participants", default=10_000, help="Up to 5 million.")
@click.option("--seed", default=0)
@click.option("--layout", type=click.Choice(["ukbconv", "platform"]), default="ukbconv")
def simulate(out: Path, participants: int, seed: int, layout: Layout) -> None:
    """Write a UK Biobank-shaped extract of invented people, as .csv or .csv.gz."""
    from senesce.etl.simulate import CENSOR_DATE, write_extract

    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose a new name.")
    write_extract(out, participants, seed, layout=layout)
    tell(f"Wrote {participants:,} simulated people to {out}, followed up to {CENSOR_DATE}.")


@senesce.command()
@clocks_option
@click.option("--health/--no-health", default=True, help="Also the report's health indicators.")
def fields(clocks: tuple[str, ...], health: bool) -> None:
    """Print the field list and export command for the Research Analysis Platform."""
    from senesce.etl.export_request import export_request
    from senesce.models.clocks.needs import markers_needed
    from senesce.models.clocks.registry import clocks_named

    print(export_request(markers_needed(clocks_named(clocks)), health=health))


@senesce.command()
@files_argument
@clocks_option
@censor_dates_option
@mapping_option
@date_order_option
def run(files: tuple[Path, ...], clocks: tuple[str, ...], **reading: Any) -> None:
    """Ingest, validate, materialize, train and score. Several files are joined by id."""
    from senesce.models.clocks.registry import clocks_named

    settings = current_settings(**reading)
    clocks_named(clocks or settings.clocks)  # a typing slip should not wait for Prefect to start
    _pipeline(settings, files, list(clocks))


@senesce.command()
@files_argument
@censor_dates_option
@mapping_option
@date_order_option
def ingest(files: tuple[Path, ...], **reading: Any) -> None:
    """Load files, and score their rows with the versions that have an alias."""
    _pipeline(current_settings(**reading), files, None)


def _pipeline(settings: Settings, files: tuple[Path, ...], clocks: list[str] | None) -> None:
    keep_demo_apart(settings)
    from senesce.flows.pipeline import pipeline

    pipeline(settings, list(files), clocks)


def keep_demo_apart(settings: Settings) -> None:
    from senesce.steps.demo import set_demo_aside

    if not named_warehouse(given_warehouse()) and (moved := set_demo_aside(settings.warehouse)):
        tell(f"Moved the demo's warehouse to {moved}, so that it does not mix with your data.")


@senesce.command()
@click.argument("clocks", nargs=-1, required=True)
def train(clocks: tuple[str, ...]) -> None:
    """Train clocks on the current data. A new version becomes the candidate."""
    from senesce.models.clocks.registry import clocks_named

    clocks_named(clocks)
    open_warehouse()
    settings = current_settings()
    from senesce.flows import pipeline

    if pipeline.train(settings, list(clocks)):
        tell("`senesce score` adds the scores.")


@senesce.command()
def score() -> None:
    """Score new and changed rows with every version that has an alias."""
    open_warehouse()
    settings = current_settings()
    from senesce.flows import pipeline

    if not pipeline.score(settings):
        tell("Every score is up to date.")


@senesce.command()
@click.argument("load", type=int)
def unload(load: int) -> None:
    """Take a mistaken load back. `senesce status` shows its number."""
    from senesce.steps import ingest, refresh

    opened, settings = open_warehouse(), current_settings()
    tell(*ingest.unload(opened, load, settings).messages)
    refresh.refresh(opened, settings)


@senesce.command()
@click.argument("file", type=EXISTING_FILE)
def withdraw(file: Path) -> None:
    """Erase participants from the warehouse, for good. FILE has one id a line."""
    from senesce.steps.withdraw import withdraw

    tell(*withdraw(open_warehouse(), file))
