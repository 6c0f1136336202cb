"""What all the plots share: colours, their Axes, and labels in which text appears as typed."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from .._results import FIXED_BY
from .._results.display._names import count, shorten, shorten_all
from ._fitting import (
    DIGIT,
    LETTER,
    LINE,
    LONGEST_NAME,
    NAMES_SHARE,
    Footnote,
    Labels,
    LegendBelow,
    RoomyTicks,
    RowNames,
    escape,
    panel_size,
    room_below,
    wrap,
)

BLUE = "#2878c8"
RED = "#d93a4f"
GREY = "#a6a6a6"
INK = "#444444"
LOW_TO_HIGH = LinearSegmentedColormap.from_list("skasv", [BLUE, RED]).with_extremes(bad=GREY)


class PageFigure(Figure):
    """A figure that pyplot does not know of, and that takes the size its plot asks for."""


def given_or_new(ax: Axes | None, height: float, width: float = 7) -> Axes:
    """Return the user's Axes, or those of a new figure of this size in inches."""
    size = min(width, 60), min(height, 60)  # inches; matplotlib refuses huge pictures
    is_ours = True
    if ax is None:
        from matplotlib import pyplot  # Callers with their own Axes need no backend.

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    elif isinstance(ax.figure, PageFigure):
        ax.figure.set_size_inches(size)
    else:
        is_ours = False
    if is_ours:
        ax.spines[["top", "right"]].set_visible(False)
    if type(ax.xaxis.get_major_locator()) is ticker.AutoLocator:
        ax.xaxis.set_major_locator(RoomyTicks())
    return ax


def font_size(setting: str) -> float:
    """Return in points a size such as "small", or that of a setting such as "xtick.labelsize"."""
    settings: Any = mpl.rcParams
    return FontProperties(size=settings.get(setting, setting)).get_size_in_points()


def literal(text: str) -> str:
    """Make a user's text fit to be a label, in which it appears as typed."""
    return escape(shorten(text, LONGEST_NAME))


def label_axes(ax: Axes, x: str | None = None, y: str | None = None) -> None:
    """Label the axes with a user's text, on several lines where the panel is small."""
    width = panel_size(ax)[0]
    size = font_size("axes.labelsize")
    if x is not None:
        ax.set_xlabel(escape(wrap(shorten(x, LONGEST_NAME), max(0.56 * width, width - 144), size)))
    if y is not None:
        ax.set_ylabel(upright_label(ax, y))


def upright_label(ax: Axes, text: str) -> str:
    """Wrap a user's text to the height of the panel, for the y axis or a colour bar."""
    height = panel_size(ax)[1]
    room = height - 80 if height > 4 * 72 else 0.4 * height
    return escape(wrap(shorten(text, LONGEST_NAME), room, font_size("axes.labelsize")))


def name_rows(ax: Axes, names: list[str]) -> None:
    """Name the places 0, 1, 2, ... from the top down."""
    width = panel_size(ax)[0]
    size = font_size("ytick.labelsize")
    if width < 6 * 72 and LETTER * size * max(map(len, names)) > NAMES_SHARE * width:
        size *= 0.8  # a smaller font loses less than fewer letters would
    ax.set_yticks(range(len(names)))
    ax.yaxis.set_major_formatter(RowNames(names, LINE))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=6, labelsize=size)  # clear of a marker on the axis


def name_columns(ax: Axes, names: list[str]) -> None:
    """Name columns, aslant or upright where they are narrow."""
    width, height = panel_size(ax)
    size = font_size("xtick.labelsize")
    pitch = max(width / 2, width - 144) / len(names)  # at least; a neighbour's names take room too
    depth = DIGIT * (max(map(len, names)) + 1)
    n_letters = LONGEST_NAME
    style: dict[str, Any] = {}
    if depth * size > pitch:
        is_aslant = pitch > 2 * size
        style = {"rotation": 40, "va": "top"} if is_aslant else {"rotation": 90, "va": "center"}
        style |= {"ha": "right", "rotation_mode": "anchor"}
        depth = 1.6 * LINE if is_aslant else LINE
        n_letters = int(np.clip((min(width, height) - 144) / (LETTER * size), 12, 40))
    ax.set_xticks(range(len(names)), [""] * len(names), **style)
    ax.xaxis.set_major_formatter(Labels(shorten_all(names, n_letters), depth))


def legend(ax: Axes, handles: list[Any], labels: list[str], **options: Any) -> None:
    """Add a legend: under the x axis, in as many columns as fit, unless ``loc`` is given."""
    if not labels:
        return
    room = room_below(ax)
    size = font_size(options.setdefault("fontsize", "small" if room > 216 else "x-small"))
    labels = shorten_all(labels, int(np.clip(room / (LETTER * size) - 4, 12, LONGEST_NAME)))
    blanks = ["-"] * len(labels)  # matplotlib drops labels that start with "_"
    if "loc" in options:
        legend = ax.legend(handles, blanks, **options)
    else:
        column = size * (LETTER * max(map(len, labels)) + 2.6)
        options = {
            "ncols": int(np.clip(room // column, 1, len(labels))),
            "frameon": False,
            "title_fontsize": size,
            "handlelength": 1.2,
            "handletextpad": 0.4,
            "columnspacing": 1,
            "borderaxespad": 0,
        } | options
        legend = ax.legend_ = LegendBelow(ax, handles, blanks, loc="upper right", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(escape(label))


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, **colors: Any) -> Any:
    """Scatter points, smaller if they are many, and as one image if they would bloat a file."""
    size = 22 if len(x) <= 200 else 9
    return ax.scatter(
        x, y, s=size, linewidths=0, plotnonfinite=True, rasterized=len(x) > 1000, **colors
    )


def width_for(names: list[str]) -> float:
    """Return a figure width, in inches, that leaves room to draw beside these row names."""
    return max(7, 5.2 + 0.08 * max(len(literal(name)) for name in names))


def distinct_colors(n: int) -> list[Any]:
    """Return the style's colours, or if they are too few, that many from a colour map."""
    if n <= len(mpl.rcParams["axes.prop_cycle"]):
        return [f"C{k}" for k in range(n)]
    return list(mpl.colormaps["turbo"](np.linspace(0.05, 0.95, n)))


def footnote(ax: Axes, *sentences: str) -> None:
    """Write small print under the label of the x axis, and under a legend that stands there."""
    if text := " ".join(filter(None, sentences)):
        ax.add_artist(Footnote(text, color=INK))


def not_shown(n_features: int) -> str:
    """Return the footnote's sentence on the features for which there was no room, if any."""
    return f"Not shown: {count(n_features, 'other feature')}." if n_features else ""


def on_zeros(*results: Any) -> str:
    """Return the footnote's sentence on fixed features, since a picture may travel alone."""
    has_any = any(FIXED_BY in caveat for result in results for caveat in result.caveats)
    return "Features that earlier ones fix get zero; the caveats name them." if has_any else ""


def error_bars(
    ax: Axes, x: np.ndarray, y: np.ndarray, errors: np.ndarray, are_sizes: bool, color: Any = INK
) -> None:
    """Draw the errors that are known and not zero. Those of sizes stop at zero."""
    if (is_drawn := errors > 0).any():
        reach = np.array([np.minimum(errors, x) if are_sizes else errors, errors])[:, is_drawn]
        ax.errorbar(x[is_drawn], y[is_drawn], xerr=reach, fmt="none", color=color, elinewidth=1)
