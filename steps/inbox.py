"""The inbox: the order in which its files are taken, and which have been dealt with.

Nothing here changes the user's files. What became of each is kept in the catalog, by its name,
size and times, so that a file which stays in the inbox is never read again.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from senesce.schemas.errors import InputError
from senesce.schemas.settings import IngestSettings, Settings
from senesce.steps.arrivals import Arrival, inbox_folder, offered, settled
from senesce.warehouse.catalog import Snapshot, digest
from senesce.warehouse.disk import checksum, opened
from senesce.warehouse.store import Warehouse

_MEMORY = "inbox"
_MOST_WITHDRAWN = 0.25
_BY_HAND = "If you are sure, give it to `senesce withdraw`."


class Inbox:
    """For one run, which holds `only_run`."""

    def __init__(self, warehouse: Warehouse, settings: Settings) -> None:
        self._warehouse, self._settings = warehouse, settings
        self._folder = inbox_folder(settings)
        self._ingest = _ingest_digest(settings.ingest)
        with warehouse.snapshot() as snapshot:
            self._memory = _memory(snapshot)

    def arrivals(self) -> Iterator[Arrival]:
        """Withdrawal lists first. Then the oldest first, so that the newest values stand."""
        mapping = self._settings.ingest.mapping
        ready = [
            arrival
            for path in offered(self._folder)
            if not (mapping and path.resolve() == mapping.resolve())
            and (arrival := self._settled(path))
            and not self._is_remembered(arrival)
        ]
        # A given censor date is refused until the deaths that bear it out are there.
        deaths_first = bool(self._settings.ingest.censor_date)

        def place(each: Arrival) -> tuple[int, float, str]:
            if each.is_withdrawal:
                return 0, each.changed_at, each.name
            is_later = len(ready) > 1 and self._is_death_table(each.path) != deaths_first
            return 1 + is_later, each.changed_at, each.name

        # Each is looked at again in its turn, which may come an hour later.
        return (each for each in sorted(ready, key=place) if self._settled(each.path) == each)

    def is_repeat(self, arrival: Arrival) -> bool:
        """Whether these very bytes were loaded, unloaded or refused before. If so, notes it."""
        from senesce.steps.loads import checksum_of

        with self._warehouse.snapshot() as snapshot:
            rows = snapshot.rows("SELECT sha256, status FROM loads WHERE bytes = ?", [arrival.size])
        if not rows:
            return False
        sha256 = checksum_of(arrival.path)
        if any(row["sha256"] == sha256 and row["status"] != "refused" for row in rows):
            self.remember(arrival)
            return True
        for entry in self._memory["files"].values():
            if sha256 and (entry.get("sha256"), entry.get("settings")) == (sha256, self._ingest):
                self._keep(arrival, entry)
                return True
        return False

    def require_withdrawal_list(self, arrival: Arrival) -> None:
        """Erasing cannot be undone and nobody is watching, so any doubt refuses the file."""
        from senesce.etl.id_list import read_id_list

        refused = f"{arrival.path.name} was refused, and nobody was erased."
        if {column.name for column in self._header(arrival.path)[1]} - {"eid"}:
            raise InputError(f"{refused} It holds more than ids, as an extract does. {_BY_HAND}")
        application, usual = arrival.application, self._memory.get("application")
        if application and usual and application != usual:
            raise InputError(
                f"{refused} It is for application {application} and earlier lists were for "
                f"{usual}, whose ids name other people. {_BY_HAND}"
            )
        ids = set(read_id_list(arrival.path))
        with self._warehouse.snapshot() as snapshot:
            people = snapshot.frame("SELECT eid FROM participants")["eid"]
        if people.is_in(list(ids)).sum() > max(1, _MOST_WITHDRAWN * len(people)):
            raise InputError(
                f"{refused} It names over {_MOST_WITHDRAWN:.0%} of the cohort. {_BY_HAND}"
            )

    def remember(self, arrival: Arrival, refusal: str | None = None) -> None:
        entry: dict[str, Any] = {"refusal": refusal} if refusal else {}
        if refusal and not arrival.is_withdrawal:
            query = (
                "SELECT sha256 FROM loads WHERE status = 'refused' AND file = ? AND detail = ? "
                "ORDER BY load_id DESC"
            )
            with self._warehouse.snapshot() as snapshot:
                sha256 = snapshot.value(query, [arrival.path.name, refusal])
            entry |= {"settings": self._ingest, "sha256": sha256}
        if not refusal and (application := arrival.application):
            self._memory["application"] = application
        self._keep(arrival, entry)

    def has_new_settings(self) -> bool:
        return self._memory.get("settings", _ingest_digest(IngestSettings())) != self._ingest

    def remember_settings(self) -> None:
        self._memory["settings"] = self._ingest
        self._publish()

    def _keep(self, arrival: Arrival, entry: dict[str, Any]) -> None:
        self._memory["files"][arrival.name] = entry | {"signature": arrival.signature}
        self._publish()

    def _publish(self) -> None:
        entries = self._memory["files"].items()
        present = {name: entry for name, entry in entries if (self._folder / name).exists()}
        with self._warehouse.publish() as transaction:
            transaction.set_property(_MEMORY, json.dumps(self._memory | {"files": present}))

    def _is_remembered(self, arrival: Arrival) -> bool:
        entry = self._memory["files"].get(arrival.name, {})
        is_same = entry.get("signature") == arrival.signature
        return is_same and entry.get("settings", self._ingest) == self._ingest

    def _settled(self, path: Path) -> Arrival | None:
        return settled(self._folder, path, self._settings.schedule.settle_seconds)

    def _is_death_table(self, path: Path) -> bool:
        from senesce.etl.header import is_death_table

        return is_death_table(*self._header(path))

    def _header(self, path: Path) -> tuple[list[str], list[Any]]:
        """A file's headers and known columns; none where it has none, or cannot be read."""
        from senesce.etl.header import is_known, read_header
        from senesce.etl.options import read_mapping
        from senesce.etl.tables import open_table

        with suppress(InputError):
            mapping = read_mapping(self._settings.ingest.mapping)
            headers = open_table(path, partial(is_known, mapping=mapping)).headers
            return headers, read_header(headers, mapping)
        return [], []


@contextmanager
def only_run(warehouse: Warehouse) -> Iterator[bool]:
    """Gives False where another scheduled run is at work on this warehouse."""
    with opened(warehouse.root / "schedule.lock", os.O_RDWR | os.O_CREAT) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_alone = True
        except BlockingIOError:
            is_alone = False
        yield is_alone


def refusals(snapshot: Snapshot) -> dict[str, str]:
    """Why each file was refused, of those that were in the inbox when it last brought news."""
    entries = _memory(snapshot)["files"].items()
    return {name: entry["refusal"] for name, entry in entries if "refusal" in entry}


def _memory(snapshot: Snapshot) -> dict[str, Any]:
    return json.loads(snapshot.get_property(_MEMORY) or '{"files": {}}')


def _ingest_digest(ingest: IngestSettings) -> str:
    mapping = ingest.mapping and ingest.mapping.is_file() and checksum(ingest.mapping)
    return digest(ingest.model_dump(mode="json", exclude_defaults=True), mapping)
