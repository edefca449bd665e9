"""What an extract is on disk: one file, or a folder of Spark's parts."""

from pathlib import Path


def files_of(source: Path) -> list[Path]:
    if source.is_dir():
        return sorted(file for file in source.glob("part*") if file.is_file())
    return [source] if source.is_file() else []
