"""Runs and times `senesce` commands in one folder, as a user at a shell would."""

import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb


@dataclass(frozen=True)
class Session:
    folder: Path

    def command(self, text: str) -> str:
        """A child inherits its parent's peak memory, so callers keep large data out of this one."""
        arguments = [sys.executable, "-m", "senesce", *shlex.split(text)]
        messages = self.folder / "messages"
        start = time.perf_counter()
        with (self.folder / "out").open("wb") as out, messages.open("wb") as errors:
            process = subprocess.Popen(arguments, cwd=self.folder, stdout=out, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
        seconds, peak = time.perf_counter() - start, usage.ru_maxrss / 1024**2
        fault = f" FAILED: {messages.read_text()[-600:]}" if status else ""
        return f"  {text}: {seconds:.3g} s, {peak:.2f} GB{fault}"

    def client(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(self.folder / "senesce-data" / "warehouse.duckdb", read_only=True)

    def training_seconds(self) -> dict[str, float]:
        with self.client() as warehouse:
            query = "SELECT clock, training_seconds FROM model_registry ORDER BY created_at"
            return dict(warehouse.sql(query).fetchall())

    def training_times(self) -> str:
        times = (f"{clock} {seconds:.3g} s" for clock, seconds in self.training_seconds().items())
        return f"    of which {', '.join(times)}"
