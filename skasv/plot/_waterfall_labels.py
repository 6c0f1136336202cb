"""The text of a waterfall, which finds its size and its place each time that it is drawn.

Only then is the size of the Axes known, since a figure may be resized or laid out after plotting.
"""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.text import Annotation

from ._fitting import LINE, SMALLEST_FONT, escape
from ._matplotlib import INK

_GAP = 4.0  # points between a label and its bar
_WIDEST_LABEL = 0.55  # of the Axes; the bars need the rest


class BarLabel(Annotation):
    """Text beside a bar from ``low`` to ``high``, on the side that has room for it."""

    margin = _GAP / 2  # from the edges of the Axes

    def __init__(self, text: str, low: float, high: float, y: float, size: float):
        super().__init__(escape(text), (high, y), (_GAP, 0), textcoords="offset points")
        self.set(va="center", in_layout=False, size=size, annotation_clip=False)
        self.low = low

    def draw(self, renderer: Any) -> None:
        """Move the text to its place, within the Axes."""
        ax: Any = self.axes
        point = renderer.points_to_pixels(1)
        width = self.get_window_extent(renderer).width
        (low, _), (high, _) = ax.transData.transform([(self.low, 0), (self.xy[0], 0)])
        first = ax.bbox.x0 + self.margin * point
        last = ax.bbox.x1 - self.margin * point - width
        start = self.start(low - _GAP * point - width, high + _GAP * point, first, last)
        self.xyann = (min(max(start, first), last) - high) / point, 0
        super().draw(renderer)

    def start(self, left: float, right: float, first: float, last: float) -> float:
        """Choose where the text starts, in pixels. It fits between ``first`` and ``last``."""
        return right if last - right >= min(left - first, 0) else left


class Mark(BarLabel):
    """A box on the line of the running sum, with what the model would expect at that point."""

    margin = 1.25 * _GAP  # with room for the box

    def __init__(self, text: str, x: float, y: float, size: float, is_last: bool):
        super().__init__(text, x, x, y, size)
        box = {"boxstyle": "round,pad=0.32,rounding_size=0.7", "edgecolor": INK, "linewidth": 0.7}
        self.set_bbox(box | {"facecolor": INK if is_last else "white"})
        self.set_color("white" if is_last else "black")

    def start(self, left: float, right: float, first: float, last: float) -> float:
        return (left + right) / 2


class Room(Artist):
    """Makes room for the labels, and so is drawn before them.

    It shrinks their font in a small panel. It then widens the x axis until each fits beside its
    bar, unless the user has set the limits.
    """

    def __init__(self, labels: list[BarLabel], marks: list[Mark], limits: tuple[float, float]):
        super().__init__()
        self.set(zorder=-np.inf, in_layout=False)
        self.labels = labels
        self.marks = marks
        self.largest_font = float(labels[0].get_fontsize())
        self.tight = limits
        self.last = limits

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        self._fit_font(ax, renderer)
        if ax.get_xlim() == self.last:
            self._widen(ax, renderer)

    def _fit_font(self, ax: Any, renderer: Any) -> None:
        pitch = ax.bbox.height / np.ptp(ax.get_ylim()) / renderer.points_to_pixels(1)
        widest = max(label.get_window_extent(renderer).width for label in self.labels)
        by_width = float(self.labels[0].get_fontsize()) * _WIDEST_LABEL * ax.bbox.width / widest
        by_height = pitch / (1.1 * LINE)  # a little more than a line, for the marks' boxes
        for text in [*self.labels, *self.marks]:
            text.set_fontsize(max(min(self.largest_font, by_width, by_height), SMALLEST_FONT))

    def _widen(self, ax: Any, renderer: Any) -> None:
        gaps = renderer.points_to_pixels(2 * _GAP)
        widths = np.array([label.get_window_extent(renderer).width for label in self.labels])
        needed = (widths + gaps) / ax.bbox.width
        lows, highs = np.array([(label.low, label.xy[0]) for label in self.labels]).T
        left, right = self.tight
        span = right - left
        # The least widening, to the right if possible, as multiples of the span.
        widenings = [
            (s * more, (1 - s) * more) for more in np.arange(0, 3, 0.05) for s in (0, 1, 0.5)
        ]
        for to_left, to_right in widenings:
            start = left - to_left * span
            end = right + to_right * span
            if (np.maximum(lows - start, end - highs) >= needed * (end - start)).all():
                break
        self.last = ax.set_xlim(start, end)
