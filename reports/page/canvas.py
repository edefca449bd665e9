"""The figures' style, and their way into the page as inline SVG."""

import io
import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

Parameters = ParamSpec("Parameters")

# Okabe and Ito's palette. Series differ in their marker or dash too, for grey print.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
INK, GREY, PALE, FAINT, WASH = "#1c2430", "#6b7480", "#b4bbc4", "#e4e7eb", "#f4f6f8"
WIDTH = 8.4

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "senesce",
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.labelsize": 8.5,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {"color": GREY, "labelcolor": INK}.items()
    },
}
_RATIO_TICKS = (
    tuple(10.0**power for power in range(-6, 7)),
    (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500),
    (0.25, 0.35, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50),
    (0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.25, 1.5, 2, 2.5, 3, 4),
)
_FEWEST_TICKS, _LONGEST_LEGEND = 4, 85


def drawing(draw: Callable[Parameters, Figure]) -> Callable[Parameters, str]:
    """Draws in our style whatever the user's matplotlibrc, and gives an element for the page."""

    @wraps(draw)
    def as_svg(*args: Parameters.args, **kwargs: Parameters.kwargs) -> str:
        text = io.StringIO()
        with matplotlib.rc_context():
            matplotlib.rcdefaults()
            matplotlib.rcParams.update(_STYLE)
            draw(*args, **kwargs).savefig(text, format="svg", transparent=True)
        svg = text.getvalue()
        # HTML needs none of the namespaces, and the page gives the size.
        box = re.findall(r'viewBox="[^"]+"', svg)[0]
        svg = f"<svg {box}>" + svg.partition("</metadata>")[2]
        svg = re.sub(r'(?<=<g) id="[^"]+"|<style.*?</style>', "", svg)
        svg = re.sub(r"<[^>]+>", lambda tag: re.sub(r"(\.\d\d\d)\d+", r"\1", tag[0]), svg)
        return re.sub(r"\s+", " ", svg)

    return as_svg


def with_own_ids(svg: str, prefix: str) -> str:
    """Figures share one page, so their markers and clips must not share names."""
    return re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", svg)


def facets(
    titles: Sequence[str], row_height: float, across: int = 3, extra: float = 0.75, **shared: Any
) -> tuple[Figure, list[Axes]]:
    columns = min(across, len(titles))
    rows = -(-len(titles) // columns)
    figure = Figure((WIDTH, rows * row_height + extra), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **shared).ravel().tolist()
    for axes in grid[len(titles) :]:
        axes.remove()
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5 if columns > 2 else 7, steps=[1, 2, 5, 10]))
    return figure, grid[: len(titles)]


def legend(figure: Figure) -> None:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if len(entries) > 1:
        columns = len(entries) if sum(map(len, entries)) <= _LONGEST_LEGEND else 3
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)


def ratio_ticks(axis: Axis) -> None:
    """For a logarithmic axis: plain numbers, however narrow its range."""
    low, high = axis.get_view_interval()
    inside = ([tick for tick in ticks if low <= tick <= high] for ticks in _RATIO_TICKS)
    plain = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    ticks = next((each for each in inside if len(each) >= _FEWEST_TICKS), np.array(plain))
    axis.set_major_locator(FixedLocator([tick for tick in ticks if tick > 0]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, place: f"{value:g}"))
