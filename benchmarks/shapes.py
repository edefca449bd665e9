"""`run` on 500,000 people in shapes that the defaults were not chosen for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import in_fresh_process
from benchmarks.session import Session
from senesce.etl.simulate import write_extract

BLOOD = r"^30\d\d0-\d\.0$"
MORTALITY_CLOCKS = ("enc", "rsf", "spline")


def _with_ties(extract: pl.LazyFrame) -> pl.LazyFrame:
    """Dates to the year, which leaves 15 lengths of follow-up, and results to two figures."""
    return extract.with_columns(
        pl.col(r"^(53|191)-\d\.0$").str.extract(r"^(\d{4})") + "-01-01",
        pl.col(r"^40000-\d\.0$").str.extract(r"^(\d{4})") + "-07-01",
        pl.col(BLOOD).cast(pl.Float64, strict=False).round_sig_figs(2),
    )


def _with_holes(extract: pl.LazyFrame) -> pl.LazyFrame:
    """A further 4% of each marker, at random: nearly everyone lacks a different few."""
    markers = extract.select(pl.col(BLOOD)).collect_schema().names()
    return extract.with_columns(
        pl.when((pl.col("eid") + name).hash(0) % 100 >= 4).then(name).alias(name)
        for name in markers
    )


@dataclass(frozen=True)
class Shape:
    clocks: tuple[str, ...] = MORTALITY_CLOCKS
    nmr_share: float = 0
    mortality_scale: float = 1
    change: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None


SHAPES = {
    "few deaths": Shape(mortality_scale=0.02),
    "many ties": Shape(change=_with_ties),
    "heavy missingness": Shape(change=_with_holes),
    "226 markers": Shape(tuple(f"{clock}-both" for clock in MORTALITY_CLOCKS), nmr_share=1),
}


def run(scale: float = 1.0) -> Iterator[str]:
    for seed, (name, shape) in enumerate(SHAPES.items(), start=41):
        with TemporaryDirectory() as folder:
            session = Session(Path(folder))
            in_fresh_process(write, session.folder, shape, round(500_000 * scale), seed)
            yield name
            clocks = " ".join(f"--clock {clock}" for clock in shape.clocks)
            yield session.command(f"run extract.csv --censor-date 2022-11-30 {clocks}")
            yield session.training_times()


def write(folder: Path, shape: Shape, people: int, seed: int) -> None:
    plain = write_extract(
        folder / "plain.csv",
        people,
        seed,
        nmr_share=shape.nmr_share,
        mortality_scale=shape.mortality_scale,
    )
    if shape.change:
        shape.change(pl.scan_csv(plain, infer_schema=False)).sink_csv(folder / "extract.csv")
    else:
        plain.rename(folder / "extract.csv")
