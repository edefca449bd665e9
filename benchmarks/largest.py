"""The default pipeline at the limit of 5 million people."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import in_fresh_process
from benchmarks.session import Session
from senesce.etl.simulate import MAX_PARTICIPANTS, write_extract

# As many people with NMR as UK Biobank has participants.
NMR_SHARE = 0.1


def run(scale: float = 1.0) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        session, people = Session(Path(folder)), round(MAX_PARTICIPANTS * scale)
        write = partial(write_extract, seed=21, nmr_share=NMR_SHARE)
        extract = in_fresh_process(write, session.folder / "extract.csv", people)
        yield f"{people:,} people, {extract.stat().st_size / 1e9:.1f} GB"
        yield session.command("ingest extract.csv --censor-date 2022-11-30")
        yield session.command("run extract.csv")
        yield session.training_times()
        for text in ("run extract.csv", "promote spline"):
            yield session.command(text)
