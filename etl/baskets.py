"""Whether files agree with one another, and with the people whom the warehouse already holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from duckdb import DuckDBPyConnection

from senesce.etl.findings import SMALLEST_COHORT
from senesce.etl.overlay import Layer, by_table, columns_of, ids_of, overlay
from senesce.schemas.checks import refusal
from senesce.warehouse.sql import literal

_IDENTITY = ("sex", "birth_year", "age_at_recruitment")
# Strangers differ in sex half the time; corrections to a real cohort are far rarer.
_STRANGERS_SHARE = 0.2
_FEWEST_STRANGERS = 3


def require_same_people(
    connection: DuckDBPyConnection,
    held: Sequence[Layer],
    new: Sequence[Layer],
    names: Sequence[str],
) -> None:
    """UK Biobank gives each application its own ids, drawn from the same range."""
    people = [layer for layer in held if layer.table == "people"]
    for layer in (layer for layer in new if layer.table == "people"):
        for field, (compared, differ) in _compare(connection, people, layer, _IDENTITY).items():
            if differ >= _FEWEST_STRANGERS and differ > _STRANGERS_SHARE * compared:
                raise refusal(
                    "same_people",
                    f"{names[layer.file]} was refused. Of {compared:,} ids that it shares with "
                    f"other files, {differ:,} have a different {field}, so they are not the same "
                    "people. Ids differ between UK Biobank applications: give each application "
                    "its own warehouse, or unload the file that is wrong.",
                    field,
                    count=differ,
                )
        people.append(layer)


def require_known_dead(
    connection: DuckDBPyConnection,
    held: Sequence[Layer],
    new: Sequence[Layer],
    names: Sequence[str],
) -> None:
    """A death table that names nobody in the cohort would make everyone a survivor."""
    cohort = ids_of([layer for layer in (*held, *new) if layer.table != "deaths"])
    for layer in (layer for layer in new if layer.table == "deaths"):
        ((is_foreign,),) = connection.sql(f"""
            SELECT (SELECT count(*) FROM {layer.sql}) >= {SMALLEST_COHORT} AND EXISTS {cohort}
                AND NOT EXISTS (FROM {layer.sql} SEMI JOIN {cohort} USING (eid))""").fetchall()
        if is_foreign:
            raise refusal(
                "same_people",
                f"{names[layer.file]} was refused. None of its deaths is of anyone in the cohort. "
                "Ids differ between UK Biobank applications: use this application's death table.",
                "died_on",
            )


def require_one_kind(
    connection: DuckDBPyConnection, layers: Sequence[Layer], simulated: Sequence[Layer]
) -> None:
    """Invented people must not train, or be counted in, a real cohort's models.

    Any file may add fields to them, since that brings in nobody real.
    """
    others = [layer for layer in layers if layer.table != "deaths" and layer not in simulated]
    query = f"SELECT 1 FROM {ids_of(others)} ANTI JOIN {ids_of(simulated)} USING (eid) LIMIT 1"
    if simulated and connection.sql(query).fetchall():
        raise refusal(
            "simulated",
            "The load was refused: it would put simulated people and others in one warehouse. Name "
            "another with --warehouse, or take the earlier files back with `senesce unload`.",
        )


def reconciled(
    connection: DuckDBPyConnection, layers: Sequence[Layer], names: Sequence[str]
) -> list[Layer]:
    """The layers of one load, in which no file outranks another.

    Two values for one person and field are refused. Where one file has a value and another a blank
    the value stands; of two death tables' dates, the earlier.
    """
    settled: list[Layer] = []
    for (table, visit), stack in by_table(layers).items():
        below: list[Layer] = []
        for layer in stack:
            counts = _compare(connection, below, layer, layer.columns)
            for field, (_, differ) in counts.items():
                if differ and table != "deaths":
                    others = ", ".join(names[each.file] for each in below if field in each.columns)
                    raise refusal(
                        "files_agree",
                        f"The load was refused. {names[layer.file]} and {others} give different "
                        f"values of {field}{f' at visit {visit}' if visit else ''} for {differ:,} "
                        f"{'person' if differ == 1 else 'people'}. Leave one out, or load them one "
                        "after the other so that the later wins.",
                        field,
                        visit,
                        differ,
                    )
            below.append(_filled(connection, below, layer, [*counts]) if counts else layer)
        settled += below
    return sorted(settled, key=lambda layer: layer.file)


def _compare(
    connection: DuckDBPyConnection, below: Sequence[Layer], layer: Layer, fields: Sequence[str]
) -> Mapping[str, tuple[int, int]]:
    """For each field in common: the people with two values, and with two different ones."""
    shared = [name for name in columns_of(below) if name in fields and name in layer.columns]
    overlap = f"FROM {layer.sql} SEMI JOIN {ids_of(below)} USING (eid) SELECT eid LIMIT 1"
    if not shared or not connection.sql(overlap).fetchall():
        return {}
    counts = (f"count(a.{name} = b.{name}), count_if(a.{name} <> b.{name})" for name in shared)
    (row,) = connection.sql(f"""
        SELECT {", ".join(counts)}
        FROM {overlay(below, shared)} AS a JOIN {layer.sql} AS b USING (eid)""").fetchall()
    return {name: (row[2 * n], row[2 * n + 1] or 0) for n, name in enumerate(shared)}


def _filled(
    connection: DuckDBPyConnection, below: Sequence[Layer], layer: Layer, shared: Sequence[str]
) -> Layer:
    # The values agree, death tables aside, so the least is whichever is not blank.
    merged = ", ".join(f"least(a.{name}, b.{name}) AS {name}" for name in shared)
    path = layer.path.with_suffix(".filled.parquet")
    connection.execute(f"""
        COPY (SELECT b.* REPLACE ({merged})
            FROM {layer.sql} AS b LEFT JOIN {overlay(below, shared)} AS a USING (eid))
        TO {literal(path)} (FORMAT parquet)""")
    return replace(layer, path=path)
