"""Which of the inbox's files are whole, and which are withdrawal lists. It only reads."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from senesce.etl.sources import files_of
from senesce.schemas.errors import InputError
from senesce.schemas.settings import Settings
from senesce.warehouse.catalog import digest

WITHDRAWALS = "withdrawals"

_WITHDRAWAL_NAME = re.compile(r"w(\d+)_20\d\d-?\d\d-?\d\d\.csv", re.IGNORECASE)
_UNFINISHED = (
    *(".part", ".partial", ".filepart", ".crdownload", ".download", ".opdownload", ".aria2"),
    *(".tmp", ".temp", ".lock", ".swp"),
)
_NOT_DATA = (*_UNFINISHED, "~", ".bak", ".md5", ".sha256", "thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Arrival:
    path: Path
    name: str
    """Relative to the inbox."""
    size: int
    signature: str
    changed_at: float
    is_withdrawal: bool

    @property
    def application(self) -> str | None:
        """The number in the name of one of UK Biobank's withdrawal lists."""
        match = _WITHDRAWAL_NAME.fullmatch(self.path.name)
        return match[1] if match else None


def inbox_folder(settings: Settings) -> Path:
    folder = settings.schedule.inbox.expanduser().resolve()
    if folder.is_relative_to(settings.warehouse.resolve()):
        raise InputError("Setting schedule.inbox: the inbox must lie outside the warehouse.")
    return folder


def offered(inbox: Path) -> list[Path]:
    return [*_offered_in(inbox), *_offered_in(inbox / WITHDRAWALS)]


def settled(inbox: Path, path: Path, settle_seconds: float) -> Arrival | None:
    """None while it is empty, or has changed too lately."""
    try:
        states = [file.stat() for file in ([path] if path.is_file() else _spark_parts(path))]
    except FileNotFoundError:  # renamed since it was listed
        return None
    if not (size := sum(state.st_size for state in states)):
        return None
    # A copy may be given its original's time, or a future one, but cannot choose st_ctime.
    if time.time() - max(state.st_ctime for state in states) < settle_seconds:
        return None
    return Arrival(
        path,
        path.relative_to(inbox).as_posix(),
        size,
        digest([(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states]),
        max(state.st_mtime for state in states),
        path.parent != inbox or bool(_WITHDRAWAL_NAME.fullmatch(path.name)),
    )


def _offered_in(folder: Path) -> list[Path]:
    """Some downloaders write under the final name, with a marker beside it until they finish."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    return [
        folder / name
        for name in names
        if not name.startswith((".", "~", "#", "_"))
        and not name.lower().endswith(_NOT_DATA)
        and not any(name + suffix in names for suffix in _UNFINISHED)
    ]


def _spark_parts(folder: Path) -> list[Path]:
    """Spark leaves `_SUCCESS` when it is done. Any other folder is the user's own business."""
    is_done = folder.name != WITHDRAWALS and (folder / "_SUCCESS").exists()
    return files_of(folder) if is_done else []
