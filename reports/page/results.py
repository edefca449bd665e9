"""Everything that the page is made from: summaries only."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from senesce.models.clocks.registry import CLOCKS
from senesce.reports.findings import Tables

_AMPLE_DEATHS = 500


@dataclass(frozen=True)
class Results:
    tables: Tables
    """The analyses' tables, and the catalog's. The catalog's counts are not yet rounded."""
    versions: dict[str, int]
    """The reported version of each clock."""
    split_rule: str | None
    code_version: str
    made_at: datetime

    def get(self, name: str, /, *rules: pl.Expr, **equal: object) -> pl.DataFrame:
        """The matching rows, of which there may be none."""
        frame = self.tables.get(name, pl.DataFrame())
        return frame.filter(True, *rules, **equal) if frame.height else frame

    def first(self, name: str, /, **equal: object) -> dict[str, Any] | None:
        return next(self.get(name, **equal).iter_rows(named=True), None)

    @property
    def is_simulated(self) -> bool:
        return self.first("loads", status="loaded", simulated=True) is not None

    @property
    def age_clocks(self) -> list[str]:
        return [name for name in self.versions if CLOCKS[name].learns == "age"]

    @property
    def risk_clocks(self) -> list[str]:
        """Those that have an age acceleration."""
        clocks = (CLOCKS[name] for name in self.versions)
        return [clock.name for clock in clocks if clock.learns != "age" and clock.uses_markers]

    def reference(self, clock: str) -> str:
        return f"{clock}@{self.versions[clock]}" if clock in self.versions else clock

    def featured(self, clocks: Sequence[str]) -> str | None:
        """The first whose out-of-sample people are enough to draw in depth, else the largest."""
        samples = [row for name in clocks if (row := self.first("samples", clock=name, sex="all"))]
        if not samples:
            return None
        return max(samples, key=lambda row: min(row["deaths"] or 0, _AMPLE_DEATHS))["clock"]

    def parameters(self, clock: str) -> dict[str, Any]:
        entry = self.get("registry", clock=clock, version=self.versions[clock])
        return json.loads(entry["params"].item())

    def difference(self, row: Mapping[str, Any], versus: str) -> dict[str, Any] | None:
        """For a row of `concordance`, its paired difference from another clock."""
        keys = {name: row[name] for name in ("feature_set", "clock", "subgroup")}
        return self.first("differences", versus=versus, **keys)

    def ranking(self) -> pl.DataFrame:
        """The mortality clocks of the first feature set that has any, from the best."""
        rows = self.get("concordance", subgroup="all")
        if not rows.height:
            return rows
        rows = rows.filter(feature_set=rows["feature_set"][0])
        return rows.sort("c_index", descending=True, nulls_last=True, maintain_order=True)
