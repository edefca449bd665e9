"""Writing a result outside the warehouse, whole, and never over a file of another kind."""

import secrets
from pathlib import Path

from senesce.schemas.errors import InputError
from senesce.warehouse.disk import sync


def check_destination(path: Path, starts_with: bytes) -> None:
    """Only a file of the same kind may be replaced: never someone's data."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(starts_with)) != starts_with:
                raise InputError(f"{path} exists and is another kind of file. Choose a new name.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"{path} must name a file in a folder that exists.")


def write_whole(path: Path, content: bytes, starts_with: bytes) -> None:
    """Writes all or nothing."""
    check_destination(path, starts_with)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        temporary.write_bytes(content)
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
