"""The kinds of figure. Each takes a tidy frame whose columns are named for their roles.

`facet` and `series` are optional, and are drawn in the order of their first rows.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from senesce.reports.page.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PINK,
    WASH,
    drawing,
    facets,
    legend,
    ratio_ticks,
)
from senesce.reports.page.published import THEIRS

_COLOURS = (BLUE, ORANGE, GREEN, PINK)
_MARKERS = "os^v"
_DASHES: tuple[Any, ...] = ("-", "--", "-.", ":")
_RULE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "zorder": 1}
_THEIR_STYLE = {"color": GREY, "marker": "D", "markerfacecolor": "white"}


def _style(place: int) -> dict[str, Any]:
    return {"color": _COLOURS[place], "marker": _MARKERS[place]}


def _estimates(frame: pl.DataFrame) -> np.ndarray:
    return frame.select("x", "y", "ci_low", "ci_high").cast(pl.Float64).to_numpy().T


def _parts(frame: pl.DataFrame, role: str) -> dict[str, pl.DataFrame]:
    if role not in frame.columns:
        return {"": frame}
    return {name: part for (name,), part in frame.group_by(role, maintain_order=True)}


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def _label_x(figure: Figure, label: str) -> None:
    if len(figure.axes) > 1:
        figure.supxlabel(label)
    else:
        figure.axes[0].set_xlabel(label)


def _rules(axes: Axes, rules: Mapping[str, float]) -> None:
    """One without a name marks no effect."""
    for place, (name, x) in enumerate(rules.items()):
        dash = _DASHES[place + 1] if name else "-"
        axes.axvline(x, label=name or None, linestyle=dash, **_RULE)


@drawing
def dots(
    frame: pl.DataFrame,
    xlabel: str,
    rules: Mapping[str, float] = {},
    ratios: bool | Collection[str] = False,
    across: int = 3,
) -> Figure:
    """A `label` a row, with its `x`, `ci_low` and `ci_high`.

    `ratios` is whether the axis is logarithmic, or else the facets whose own axes are.
    """
    labels = list(_parts(frame, "label"))
    ours = [name for name in _parts(frame, "series") if not name.endswith(THEIRS)]
    panels, is_shared = _parts(frame, "facet"), isinstance(ratios, bool)
    # Points that share a row are set apart, unless they have no intervals to overlap.
    crowds = [len(row) for panel in panels.values() for row in _parts(panel, "label").values()]
    crowd = max(crowds) if frame["ci_low"].count() else 1
    usual = min(crowd, np.mean(crowds) + 0.3)
    height = len(labels) * (0.11 + 0.085 * usual) + 0.45 * ("facet" in frame.columns)
    figure, grid = facets(list(panels), height, across, sharey=True, sharex=is_shared)
    rank = (pl.int_range(pl.len()) - (pl.len() - 1) / 2).over("label")
    y = (
        pl.col("label").replace_strict(labels, range(len(labels)))
        + (crowd > 1) * rank * 0.8 / crowd
    )
    for axes, (title, panel) in zip(grid, panels.items(), strict=True):
        is_ratio = ratios if isinstance(ratios, bool) else title in ratios
        if is_ratio:
            axes.set_xscale("log")
        for name, part in _parts(panel.with_columns(y=y), "series").items():
            style: Any = _style(ours.index(name)) if name in ours else _THEIR_STYLE
            x, place, low, high = _estimates(part)
            axes.hlines(place, low, high, color=style["color"], linewidth=1.2)
            axes.plot(x, place, linestyle="", markersize=4.5, label=name or None, **style)
        for row in range(0, len(labels), 2):
            axes.axhspan(row - 0.5, row + 0.5, color=WASH, linewidth=0, zorder=0)
        _rules(axes, rules if is_shared else {"": float(is_ratio)})
        _rows(axes, labels)
        axes.tick_params(labelbottom=True)
    for axes in grid:
        if axes.get_xscale() == "log":
            ratio_ticks(axes.xaxis)
    _label_x(figure, xlabel)
    legend(figure)
    return figure


@drawing
def bars(frame: pl.DataFrame, xlabel: str, rules: Mapping[str, float] = {}) -> Figure:
    """A `label` a row, with its `x`. The first series is coloured and any other is grey."""
    figure, (axes,) = facets([""], 0.175 * frame.height)
    frame = frame.with_row_index("y")
    for place, (name, part) in enumerate(_parts(frame, "series").items()):
        axes.barh(part["y"], part["x"], 0.7, color=PALE if place else BLUE, label=name or None)
    _rules(axes, rules)
    _rows(axes, frame["label"].to_list())
    axes.set_xlabel(xlabel)
    legend(figure)
    return figure


@drawing
def curves(
    frame: pl.DataFrame,
    xlabel: str,
    ylabel: str,
    ratios: bool | Collection[str] = False,
    *,
    rule: bool = True,
    marked: bool = False,
    diagonal: bool = False,
    across: int = 3,
) -> Figure:
    """Lines of `y` on `x`, in a band from `ci_low` to `ci_high`. `rule` marks no effect."""
    panels, series = _parts(frame, "facet"), list(_parts(frame, "series"))
    is_shared = isinstance(ratios, bool)
    height = 2.4 if len(panels) <= across else 1.75
    figure, grid = facets(list(panels), height, across, sharex=True, sharey=is_shared)
    for axes, (title, panel) in zip(grid, panels.items(), strict=True):
        is_ratio = ratios if isinstance(ratios, bool) else title in ratios
        if is_ratio:
            axes.set_yscale("log")
        for name, part in _parts(panel, "series").items():
            place, (x, y, low, high) = series.index(name), _estimates(part)
            axes.fill_between(x, low, high, color=_COLOURS[place], alpha=0.14, linewidth=0)
            style: Any = _style(place) | {"linestyle": _DASHES[place], "markersize": 3 * marked}
            if len(x) > 1:
                axes.plot(x, y, label=name or None, **style)
        if diagonal:
            axes.axline((x[0], x[0]), slope=1, **_RULE)
        elif rule:
            axes.axhline(float(is_ratio), **_RULE)
        axes.grid(axis="y")
        axes.tick_params(labelbottom=True)
    for axes in grid:
        if axes.get_yscale() == "log":
            ratio_ticks(axes.yaxis)
    _label_x(figure, xlabel)
    figure.supylabel(ylabel)
    legend(figure)
    return figure


@drawing
def histogram(frame: pl.DataFrame, xlabel: str) -> Figure:
    """Bins from `years_from` to `years_to`, blue below zero and orange above it."""
    panels = _parts(frame, "facet")
    figure, grid = facets(list(panels), 2.1, sharex=True, sharey=True)
    for axes, panel in zip(grid, panels.values(), strict=True):
        start, end, people = panel.select("years_from", "years_to", "people").to_numpy().T
        colours = np.where(start < 0, BLUE, ORANGE)
        axes.bar(
            start,
            people,
            end - start,
            align="edge",
            color=colours,
            edgecolor="white",
            linewidth=0.4,
        )
        axes.grid(axis="y")
    grid[0].set_ylabel("People")
    _label_x(figure, xlabel)
    return figure


@drawing
def scatter(frame: pl.DataFrame, kinds: Sequence[str], xlabel: str, ylabel: str) -> Figure:
    """Ratios `y` on effects `x`, named by any `label`. The last kind of series is grey."""
    figure, (axes,) = facets([""], 3.6)
    axes.set_yscale("log")
    for name, part in _parts(frame, "series").items():
        place = kinds.index(name)
        style: Any = _style(place) | ({"color": PALE} if name == kinds[-1] else {})
        axes.plot(part["x"], part["y"], linestyle="", markersize=4, label=name, **style)
    for label, x, y in frame.drop_nulls("label").select("label", "x", "y").rows():
        axes.annotate(label, (x, y), (4, 3), textcoords="offset points", fontsize=7.5)
    axes.margins(0.1)
    axes.axvline(0, **_RULE)
    axes.axhline(1, **_RULE)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    ratio_ticks(axes.yaxis)
    legend(figure)
    return figure


@drawing
def matrix(values: np.ndarray, labels: Sequence[str]) -> Figure:
    """The lower triangle of correlations, each written in its cell."""
    figure, (axes,) = facets([""], 0.3 * len(labels), extra=0.9)
    lower = np.where(np.tri(len(labels), k=-1, dtype=bool), values, np.nan)[1:, :-1]
    axes.pcolormesh(
        np.arange(len(lower)),
        np.arange(len(lower)),
        lower,
        cmap="Blues",
        vmin=0,
        vmax=1.1,
        edgecolor="white",
        shading="nearest",
    )
    for i, j in np.argwhere(np.isfinite(lower)):
        colour = "white" if lower[i, j] > 0.65 else INK
        axes.text(j, i, f"{lower[i, j]:.2f}", ha="center", va="center", color=colour, fontsize=7.5)
    _rows(axes, labels[1:])
    axes.grid(False)
    axes.set_xticks(range(len(lower)), labels[:-1], rotation=35, ha="right", rotation_mode="anchor")
    return figure


@drawing
def heatmap(values: np.ndarray, ages: np.ndarray, label: str) -> Figure:
    """A column for each metabolite and a row for each age, diverging from zero."""
    figure, (axes,) = facets([""], 2.3)
    reach, edges = np.abs(values).max(), (0.5, len(values) + 0.5, ages[0] - 0.5, ages[-1] + 0.5)
    image = axes.imshow(
        values.T,
        "RdBu_r",
        aspect="auto",
        interpolation="none",
        vmin=-reach,
        vmax=reach,
        origin="lower",
        extent=edges,
    )
    axes.set(xlabel="Metabolites, from the most falling to the most rising with age", ylabel="Age")
    figure.colorbar(image, label=label, pad=0.02).outline.set_linewidth(0)
    return figure
