"""Text that fits the room of its Axes, be that a whole figure or a small panel of one.

Each class measures when it is drawn, since a figure may be resized or laid out after plotting.
All lengths are in points.
"""

import textwrap
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from .._results.display._names import shorten_all

# The width of a letter and of a digit, and the height of a line, as shares of the font's size.
LETTER = 0.55
DIGIT = 0.64
LINE = 1.2
LONGEST_NAME = 70  # characters
SMALLEST_FONT = 5  # the least that journals accept
NAMES_SHARE = 0.42  # of a narrow panel, at most
USUAL_SHARE = 0.775  # of a figure's side, which matplotlib's default margins leave to an Axes
PAD = 3


def panel_size(ax: Axes) -> tuple[float, float]:
    """Return the share of the figure that an Axes has for itself and its labels.

    Its own size will not do, as a layout engine makes that depend on the labels.
    """
    figure = ax.figure
    spec = ax.get_subplotspec()
    share = np.ones(2)
    if spec is None:
        share = np.minimum(np.divide(ax.get_position().size, USUAL_SHARE), 1)
    while spec is not None:  # grids may be nested
        grid: Any = spec.get_gridspec()
        widths = np.array(grid.get_width_ratios())
        heights = np.array(grid.get_height_ratios())
        share *= (
            widths[spec.colspan].sum() / widths.sum(),
            heights[spec.rowspan].sum() / heights.sum(),
        )
        spec = getattr(grid, "_subplot_spec", None)
    width, height = share * figure.bbox.size * 72 / figure.dpi
    return width, height


def escape(text: str) -> str:
    """Escape dollars, as ``parse_math=False`` is lost when matplotlib rebuilds its ticks."""
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def wrap(text: str, width: float, size: float) -> str:
    return textwrap.fill(text, max(int(width / (LETTER * size)), 8), break_on_hyphens=False)


class Labels(ticker.Formatter):
    """Labels for the places 0, 1, 2, ... of an axis, whose font shrinks before they would touch.

    ``depth`` is the room that a label needs along the axis, in font sizes.
    """

    def __init__(self, names: list[str], depth: float):
        self.names = names
        self.depth = depth

    def __call__(self, x: float, pos: int | None = None) -> str:
        return dict(enumerate(self.fitted())).get(round(x), "")

    def format_ticks(self, values: Any) -> list[str]:
        axis: Any = self.axis
        largest = max(self.pitch() / self.depth, SMALLEST_FONT)
        for tick in axis.get_major_ticks():
            tick.label1.set_fontsize(min(tick.label1.get_fontsize(), largest))
        fitted = dict(enumerate(self.fitted()))
        return [fitted.get(round(x), "") for x in values]

    def pitch(self) -> float:
        """Return the distance between two neighbouring labels."""
        axis: Any = self.axis
        return _length(axis) / abs(np.diff(axis.get_view_interval()).item())

    def fitted(self) -> list[str]:
        return list(map(escape, self.names))


class RowNames(Labels):
    """Names of rows, on more lines or with fewer letters where the panel is narrow."""

    def fitted(self) -> list[str]:
        axis: Any = self.axis
        width = panel_size(axis.axes)[0]
        size = axis.majorTicks[0].label1.get_fontsize()
        room = max(NAMES_SHARE * width, width - 5 * 72)  # five inches are plenty for the data
        n_letters = max(int(room / (LETTER * size)), 8)
        n_lines = int(np.clip(self.pitch() // (LINE * size), 1, 3))
        return [
            escape(_on_lines(name, n_letters, n_lines))
            for name in shorten_all(self.names, min(n_letters * n_lines, LONGEST_NAME))
        ]


def _length(axis: Any) -> float:
    box = axis.axes.bbox
    return (box.width if axis.axis_name == "x" else box.height) * 72 / axis.figure.dpi


def _on_lines(text: str, n_letters: int, n_lines: int) -> str:
    """Break at spaces if that takes no more than so many lines, and otherwise anywhere."""
    if len(text) <= n_letters or n_lines == 1:
        return text
    lines = textwrap.wrap(text, n_letters)
    if len(lines) > n_lines:
        step = -(-len(text) // n_lines)
        lines = [text[start : start + step] for start in range(0, len(text), step)]
    return "\n".join(lines)


class RoomyTicks(ticker.MaxNLocator):
    """As many ticks as their labels leave room for. matplotlib allows each only five digits."""

    def __init__(self, integer: bool = False):
        super().__init__(steps=[1, 2, 5, 10], integer=integer, min_n_ticks=1)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        length = _length(axis)
        size = axis.majorTicks[0].label1.get_size()
        for n_bins in range(8, 0, -1):
            self.set_params(nbins=n_bins)
            ticks = super().tick_values(vmin, vmax)
            step = abs(ticks[1] - ticks[0]) if len(ticks) > 1 else np.inf
            n_digits = min(max(len(f"{tick:.6g}") for tick in np.round(ticks, 12)), 7)
            if length * step >= (n_digits + 1) * DIGIT * size * abs(vmax - vmin):
                break
        return ticks


class Within(ticker.Locator):
    """Another locator's ticks between two ends."""

    def __init__(self, inner: ticker.Locator, low: float, high: float):
        self.inner = inner
        self.low = low
        self.high = high

    def __call__(self) -> Any:
        ticks = [tick for tick in self.inner() if self.low <= tick <= self.high]
        return ticks or [self.low]


def room_below(ax: Axes) -> float:
    """Return the width that a legend or a footnote may take under the x axis."""
    return 0.72 * panel_size(ax)[0]  # the rest is for margins and a colour bar


def _bottom(ax: Any, renderer: Any) -> float:
    """Return, in pixels, the lower edge of the x axis with its labels."""
    axis = ax.xaxis.get_tightbbox(renderer)
    return ax.bbox.y0 if axis is None else min(axis.y0, ax.bbox.y0)


class LegendBelow(Legend):
    """A legend under the x axis, where it hides neither the data nor a title."""

    def get_bbox_to_anchor(self) -> Bbox:
        ax: Any = self.axes
        return Bbox.from_bounds(ax.bbox.x1, _bottom(ax, None), 0, 0)

    def remove(self) -> None:
        self.axes.legend_ = None


class Footnote(Annotation):
    """Small print under the x axis and its legend, wrapped to the panel."""

    def __init__(self, text: str, **style: Any):
        super().__init__(
            escape(text), (0, 0), (0, -PAD), self._corner, "offset points", annotation_clip=False
        )
        self.set(ha="right", va="top", size="x-small", clip_on=False, **style)
        self.whole = text

    def update_positions(self, renderer: Any) -> None:
        ax: Any = self.axes
        self.set_text(escape(wrap(self.whole, room_below(ax), float(self.get_fontsize()))))
        super().update_positions(renderer)

    def _corner(self, renderer: Any) -> Bbox:
        ax: Any = self.axes
        bottom = _bottom(ax, renderer)
        if isinstance(legend := ax.get_legend(), LegendBelow) and legend.get_visible():
            bottom = legend.get_window_extent(renderer).y0
        return Bbox.from_bounds(ax.bbox.x1, bottom, 1, 1)
