"""Commands on the model registry."""

from pathlib import Path

import click

from senesce.cli.options import ANY_PATH, current_settings, open_warehouse, senesce
from senesce.cli.output import print_rows, print_sections, tell
from senesce.schemas.errors import InputError

alias_option = click.option("--alias", default="production", help="Or another, such as staging.")
reason_option = click.option("--reason", help="Recorded in the history.")


@senesce.group()
def models() -> None:
    """List, show and compare model versions."""


@models.command("list")
def list_models() -> None:
    """Every version, with its aliases and accuracy."""
    from senesce.steps.describe import list_models

    with open_warehouse().snapshot() as snapshot:
        print_rows(list_models(snapshot))


@models.command()
@click.argument("reference", metavar="REF")
def show(reference: str) -> None:
    """The model card of a version, such as enc@production or enc@3."""
    from senesce.steps.describe import model_card
    from senesce.warehouse.registry import resolve

    with open_warehouse().snapshot() as snapshot:
        print_sections(model_card(snapshot, resolve(snapshot, reference)))


@models.command()
@click.argument("first", metavar="REF")
@click.argument("second", metavar="REF")
def compare(first: str, second: str) -> None:
    """Two versions on the current data and the same unseen people."""
    from senesce.steps.compare import compare

    print_rows(compare(open_warehouse(), first, second))


@senesce.command()
@click.argument("clock")
@click.argument("version", required=False)
@alias_option
@click.option("--force", is_flag=True, help="Overrule the gates.")
@reason_option
def promote(clock: str, version: str | None, alias: str, force: bool, reason: str | None) -> None:
    """Move production to a version (by default the candidate), if it passes the gates."""
    from senesce.steps.promote import promote

    if "@" in clock and version:
        raise InputError(f"Name one version: {clock}, or {clock.partition('@')[0]} {version}.")
    reference = clock if "@" in clock else f"{clock}@{version or 'candidate'}"
    opened, gates = open_warehouse(), current_settings().gates
    promotion = promote(opened, reference, gates, alias=alias, force=force, reason=reason)
    tell(
        *(f"{'passed' if g.passed else 'OVERRULED'}  {g.name}: {g.detail}" for g in promotion.gates)
    )
    print(promotion)


@senesce.command()
@click.argument("clock")
@alias_option
@reason_option
def rollback(clock: str, alias: str, reason: str | None) -> None:
    """Undo a clock's last promotion."""
    from senesce.steps.promote import rollback

    if "@" in clock:
        raise InputError(
            f"Name the clock alone, as {clock.partition('@')[0]}, and any alias with --alias."
        )
    print(rollback(open_warehouse(), clock, alias, reason))


@senesce.command()
@click.argument("reference", metavar="REF")
@click.argument("path", type=ANY_PATH)
def export(reference: str, path: Path) -> None:
    """Write a version, such as enc@production, as one file that scores anywhere."""
    from senesce.steps.export import export

    tell(f"Wrote {export(open_warehouse(), reference, path)} to {path}.")
