"""The field dictionary: every field is declared once, in the csv files beside this one.

Types, ranges, unit conversions, header names, the export request and docs/fields.md derive from it.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from senesce.schemas.codings import Coding

TABLES = ("people", "visits", "biomarkers", "metabolites")
SQL_TYPES = {
    "number": "DOUBLE",
    "count": "INTEGER",  # a whole number, or -1 or -3 for no answer
    "choice": "INTEGER",
    "choices": "INTEGER[]",
    "date": "DATE",
    "flag": "BOOLEAN",
    "sex": "VARCHAR",
    "text": "VARCHAR",
}
SUPERSEDED_IDS = {189: "townsend"}  # used where the current field is blank or absent


class Conversion(NamedTuple):
    """From another unit to the field's own: value x factor + offset."""

    unit: str
    factor: float
    offset: float = 0.0


@dataclass(frozen=True)
class Field:
    """One quantity or answer. `low` and `high` bound what a living person can show."""

    name: str
    ukb_id: int | None
    title: str
    table: str
    kind: str = "number"
    unit: str = ""
    low: float | None = None
    high: float | None = None
    typical: float | None = None  # a population median, for markers
    spread: float | None = None  # roughly the SD of the logarithm; it only tells units apart
    log: bool = False
    coding: Coding | None = None
    aliases: tuple[str, ...] = ()
    conversions: tuple[Conversion, ...] = ()
    sum_of: tuple[str, ...] = ()
    instances: int = 0  # UK Biobank's visits (or certificates); 0 where columns carry no instance
    slots: int = 0  # array columns on the Research Analysis Platform; 0 where it packs one cell

    def __post_init__(self) -> None:
        bounds = [value for value in (self.low, self.typical, self.high) if value is not None]
        rules = {
            "an unknown table or kind": self.table in TABLES and self.kind in SQL_TYPES,
            "low, typical and high out of order": bounds == sorted(bounds),
            "no range": self.kind not in ("number", "count") or None not in (self.low, self.high),
            "no coding": self.kind not in ("choice", "choices", "sex") or self.coding is not None,
            "no typical value": not self.is_marker or None not in (self.typical, self.spread),
            "a logarithm of negative values": not self.log or min(bounds, default=-1) >= 0,
        }
        for fault, holds in rules.items():
            if not holds:
                raise ValueError(f"field {self.name} has {fault}")

    @property
    def sql_type(self) -> str:
        return SQL_TYPES[self.kind]

    @property
    def is_marker(self) -> bool:
        return self.table in ("biomarkers", "metabolites")

    @property
    def reportability_id(self) -> int | None:
        """The field that says why a result is blank. Only biochemistry has one."""
        is_biochemistry = self.table == "biomarkers" and self.ukb_id and self.ukb_id >= 30600
        return self.ukb_id + 6 if self.ukb_id and is_biochemistry else None


def _conversion(text: str) -> Conversion:
    unit, _, numbers = text.partition("=")
    return Conversion(unit, *map(float, numbers.split()))


_PARSERS: dict[str, Any] = {
    **dict.fromkeys(("ukb_id", "instances", "slots"), int),
    **dict.fromkeys(("low", "typical", "high", "spread"), float),
    **dict.fromkeys(("aliases", "sum_of"), lambda text: tuple(text.split("|"))),
    "log": bool,
    "coding": Coding,
    "conversions": lambda text: tuple(map(_conversion, text.split("|"))),
}


def _records(file_name: str) -> Iterator[dict[str, Any]]:
    with Path(__file__).with_name(file_name).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            yield {key: _PARSERS.get(key, str)(text) for key, text in row.items() if text}


# Each lipoprotein subclass has these seven measures, with consecutive field ids.
_LIPIDS = (
    ("p", "Concentration of {} Particles", ()),
    ("l", "Total Lipids in {}", ("c", "pl", "tg")),
    ("pl", "Phospholipids in {}", ()),
    ("c", "Cholesterol in {}", ("ce", "fc")),
    ("ce", "Cholesteryl Esters in {}", ()),
    ("fc", "Free Cholesterol in {}", ()),
    ("tg", "Triglycerides in {}", ()),
)


def _lipoprotein_records() -> Iterator[dict[str, Any]]:
    for row in _records("lipoproteins.csv"):
        subclass = row["subclass"]
        for place, (lipid, title, parts) in enumerate(_LIPIDS):
            yield {
                "name": f"{subclass}_{lipid}",
                "ukb_id": int(row["first_ukb_id"]) + place,
                "title": title.format(row["title"]),
                "unit": "mmol/L",
                "typical": float(row.get(lipid, 0)),
                "sum_of": tuple(f"{subclass}_{part}" for part in parts),
            }


def _metabolites() -> Iterator[Field]:
    """Typical values are those of Nightingale's demonstration set, so the bounds are wide."""
    records = {row["name"]: row for row in (*_records("metabolites.csv"), *_lipoprotein_records())}

    def typical(name: str) -> float:
        return records[name].get("typical") or sum(map(typical, records[name]["sum_of"]))

    for name, record in records.items():
        median = float(f"{typical(name):.3g}")
        skewed = name.startswith(("xxl_", "xl_")) or "spread" in record
        high = float(f"{median * (1000 if skewed else 50):.1g}")
        defaults = {"low": 0.0, "high": high, "spread": 1.5 if skewed else 1.0}
        facts: dict[str, Any] = {**defaults, **record, "typical": median}
        yield Field(**facts, table="metabolites", instances=2)


def _fields() -> Iterator[Field]:
    for record in _records("participants.csv"):
        yield Field(ukb_id=record.pop("ukb_id", None), **record)
    for record in _records("blood.csv"):
        is_blood_count = record["ukb_id"] < 30600
        yield Field(**record, table="biomarkers", instances=3 if is_blood_count else 2)
    yield from _metabolites()


FIELDS: dict[str, Field] = {field.name: field for field in _fields()}
BY_UKB_ID: dict[int, Field] = {
    **{field.ukb_id: field for field in FIELDS.values() if field.ukb_id},
    **{ukb_id: FIELDS[name] for ukb_id, name in SUPERSEDED_IDS.items()},
}
BLOOD = tuple(name for name, field in FIELDS.items() if field.table == "biomarkers")
NMR = tuple(name for name, field in FIELDS.items() if field.table == "metabolites")
