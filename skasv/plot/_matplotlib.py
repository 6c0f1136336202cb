"""Axes for the plots: ticks, places for missing values, and text that appears as typed."""

import io
import re
import warnings
from collections.abc import Callable, Sized
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from .._results._display import Column, count, shorten, swarm_offsets

BLUE, RED, GREY, INK = "#2878c8", "#d93a4f", "#a6a6a6", "#444444"
LOW_TO_HIGH = LinearSegmentedColormap.from_list("skasv", [BLUE, RED]).with_extremes(bad=GREY)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _PageFigure(Figure):
    """A figure that pyplot does not know of, and that takes the size its plot asks for."""


def place_levels(ax: Axes, column: Column, y: np.ndarray) -> np.ndarray:
    missing = np.isnan(column.numbers)
    codes = np.where(missing, len(column.levels), column.numbers)
    name_columns(ax, column.levels + ["missing"] * int(missing.any()))
    ax.set_xlim(-0.6, codes.max() + 0.6)
    x = codes.copy()
    for code in np.unique(codes):
        x[codes == code] += swarm_offsets(y[codes == code], np.ptp(y), n_bins=50)
    return x


def place_numbers(ax: Axes, column: Column) -> np.ndarray:
    """Set up the axis, with places beyond the finite values for those that are not."""
    x = column.numbers.copy()
    finite = x[np.isfinite(x)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    if column.kind == "date":
        date_ticks(ax.xaxis)
    elif np.all(finite == np.round(finite)):
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if len(finite) == len(x):
        return x
    ticks = [low] * bool(len(finite))
    if high > low:
        ax.set_xlim(low, high)
        ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    gap = 0.14 * ((high - low) or 1.0)
    places = [
        ("-inf", x == -np.inf, low - gap),
        ("inf", x == np.inf, high + gap),
        ("missing", np.isnan(x), high + gap * (1 + np.any(x == np.inf))),
    ]
    used = {label: place for label, rows, place in places if rows.any()}
    for _, rows, place in places:
        x[rows] = place
    ax.set_xticks(ticks)
    ax.set_xticks(list(used.values()), list(used), minor=True, style="italic")
    ax.tick_params(axis="x", which="minor", length=mpl.rcParams["xtick.major.size"])
    ax.set_xlim(x.min() - gap / 2, x.max() + gap / 2)
    return x


def date_ticks(axis: Any) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=8, tz="UTC")
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))


def given_or_new(ax: Axes | None, height: float, width: float = 7) -> Axes:
    size = min(width, 60), min(height, 60)  # inches; matplotlib refuses huge pictures
    if ax is None:
        from matplotlib import pyplot  # Callers with their own Axes need no backend.

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    elif isinstance(ax.figure, _PageFigure):
        ax.figure.set_size_inches(size)
    else:
        return ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def to_svg(draw: Callable[..., Any]) -> str:
    """Return the picture that ``draw(ax=ax)`` makes, with its text left for a browser to set."""
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "skasv", "svg.image_inline": True}
    picture = io.StringIO()
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing", UserWarning)  # Browsers have more.
        figure = _PageFigure(figsize=(7, 4.2), layout="constrained")
        draw(ax=figure.subplots())
        figure.savefig(picture, format="svg", dpi=150, metadata={"Date": None})
    return _NOT_XML.sub("\ufffd", picture.getvalue())


def literal(text: str) -> str:
    """Escape dollars, as ``parse_math=False`` is lost when matplotlib rebuilds its ticks."""
    text = shorten(text, 70)
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def name_rows(ax: Axes, names: list[str], others: Sized = ()) -> None:
    names = names + [count(len(others), "other feature")] * bool(len(others))
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def name_columns(ax: Axes, names: list[str]) -> None:
    crowded = len(names) * max(map(len, names)) > 55
    style: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(names)), [literal(name) for name in names], **style)


def legend(ax: Axes, handles: list[Any], labels: list[str], **options: Any) -> None:
    if labels:
        # Labels go in afterwards, since matplotlib drops those that start with "_".
        legend = ax.legend(handles, ["-"] * len(labels), **options)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(literal(label))


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, **colors: Any) -> Any:
    size = 22 if len(x) <= 200 else 9
    return ax.scatter(
        x, y, s=size, linewidths=0, plotnonfinite=True, rasterized=len(x) > 1000, **colors
    )


def write(ax: Axes, text: str, at: tuple[float, float], **style: Any) -> None:
    ax.annotate(text, at, (4, 0), textcoords="offset points", va="center", **style)


def width_for(names: list[str]) -> float:
    """Return a figure width, in inches, that leaves room to draw beside these row names."""
    return max(7, 5.2 + 0.08 * max(len(literal(name)) for name in names))


def distinct_colors(n: int) -> list[Any]:
    """Return the style's colours, or if they are too few, that many from a colour map."""
    if n <= len(mpl.rcParams["axes.prop_cycle"]):
        return [f"C{k}" for k in range(n)]
    return list(mpl.colormaps["turbo"](np.linspace(0.05, 0.95, n)))


def footnote(ax: Axes, text: str) -> None:
    """Write a small line under the label of the x axis."""
    below: Any = {"xycoords": ax.xaxis.label, "textcoords": "offset points"}
    ax.annotate(text, (0.5, 0), (0, -3), **below, ha="center", va="top", size="x-small", color=INK)
