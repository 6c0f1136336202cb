"""One row's values, as steps from the base value to the prediction."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from .._results._display import format_rounded, format_to_error, format_value, split_largest
from .._results._uncertain import error_meaning, shown_errors
from .._results._values import LocalValues
from . import _matplotlib
from ._fitting import LINE, SMALLEST_FONT, panel_size
from ._input import check_local, check_row, for_class
from ._matplotlib import BLUE, GREY, RED

_GAP = 4.0  # points between a label and its bar, or the edge


def waterfall(
    explanation: LocalValues,
    row: int = 0,
    *,
    max_features: int | None = 10,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw how one row's ASVs lead from the base value (top) to the prediction (bottom).

    Parameters
    ----------
    explanation : Explanation
        Each bar is labelled with its ASV and, if it has one, its uncertainty. Of several
        classes, the one with the row's highest prediction is drawn; ``for_target`` picks another.
    row : int, default=0
        The position of the row.
    max_features : int or None, default=10
        How many features to name. The others are summed in one bar.
    footnote : bool, default=True
        Whether to say under the plot what the errors cover.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_local(explanation)
    check_row(row, len(explanation))
    explanation = explanation._per_class()[np.argmax(explanation.predictions[row])]
    kept, _ = split_largest(np.abs(explanation.values[row]), max_features)
    steps, errors = explanation.values[row, kept], shown_errors(explanation)[row, kept]
    n_others, rest = explanation._rest(kept)
    if n_others:  # No error for the sum: the errors of different features are correlated.
        steps, errors = np.append(steps, rest[row]), np.append(errors, np.nan)
    base, prediction = explanation.base_values[row], explanation.predictions[row]
    edges = base + np.append(0, np.cumsum(steps))
    cells = map(format_value, explanation.feature_values[row, kept])
    names = [f"{explanation.feature_names[j]} = {c}" for j, c in zip(kept, cells, strict=True)]

    ax = _matplotlib.given_or_new(ax, 1.7 + 0.34 * len(steps), _matplotlib.width_for(names))
    ax.use_sticky_edges = False
    y = np.arange(len(steps))
    ax.barh(y, steps, left=edges[:-1], height=0.66, color=[RED if s > 0 else BLUE for s in steps])
    joints = np.arange(len(edges))
    tops, bottoms = (joints - 1.33).clip(-0.55), (joints + 0.33).clip(max=len(steps) - 0.45)
    ax.vlines(edges, tops, bottoms, color=GREY, linewidth=0.8, zorder=0)

    size = min(_matplotlib.font_size("small"), panel_size(ax)[0] / 36)
    size = max(min(size, _matplotlib.row_pitch(ax, len(steps) + 2) / LINE), SMALLEST_FONT)
    labels = [
        _Label(format_rounded(step, error), min(edges[i : i + 2]), max(edges[i : i + 2]), i, size)
        for i, (step, error) in enumerate(zip(steps, errors, strict=True))
    ]
    # The two ends are exact, and get the digits of the largest step.
    ends = [
        _Label(f"{name} {format_to_error(value, errors[0])}", edge, edge, place, size, centred=True)
        for name, value, edge, place in [
            ("base value", base, base, -1),
            ("prediction", prediction, edges[-1], len(steps)),
        ]
    ]
    for label in labels + ends:
        ax.add_artist(label)
    _matplotlib.name_rows(ax, names, range(n_others))
    ax.set_ylim(len(steps) + 0.5, -1.5)
    _matplotlib.label_axes(ax, "Model output" + for_class(explanation, [row]))
    if footnote:
        _matplotlib.footnote(ax, error_meaning(explanation))
    margin = 0.05 * (np.ptp(edges) or abs(base) or 1.0)
    ax.add_artist(_Room(labels, ax.set_xlim(edges.min() - margin, edges.max() + margin)))
    return ax


class _Label(Annotation):
    """Text on the side of a bar that has room for it, or else centred on the bar's place."""

    def __init__(
        self, text: str, low: float, high: float, y: float, size: float, centred: bool = False
    ):
        super().__init__(text, (high, y), (_GAP, 0), textcoords="offset points", va="center")
        self.set(in_layout=False, size=size, annotation_clip=False)
        self.low, self.centred = low, centred

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        point, width = renderer.points_to_pixels(1), self.get_window_extent(renderer).width
        (low, _), (high, _) = ax.transData.transform([(self.low, 0), (self.xy[0], 0)])
        first, last = ax.bbox.x0 + _GAP * point / 2, ax.bbox.x1 - _GAP * point / 2 - width
        start = high - width / 2
        if not self.centred:
            right, left = high + _GAP * point, low - _GAP * point - width
            start = right if last - right >= min(left - first, 0) else left
        self.xyann = (min(max(start, first), last) - high) / point, 0
        super().draw(renderer)


class _Room(Artist):
    """Widens the x axis until each label fits beside its bar, unless the user has set limits.

    It is drawn first, because only then is the width of the Axes known.
    """

    def __init__(self, labels: list[_Label], limits: tuple[float, float]):
        super().__init__()
        self.set(zorder=-np.inf, in_layout=False)
        self.labels, self.tight, self.last = labels, limits, limits

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        if ax.get_xlim() != self.last:
            return
        gaps = renderer.points_to_pixels(2 * _GAP)
        widths = np.array([label.get_window_extent(renderer).width for label in self.labels])
        needed = (widths + gaps) / ax.bbox.width
        lows, highs = np.array([(label.low, label.xy[0]) for label in self.labels]).T
        (left, right), span = self.tight, np.ptp(self.tight)
        # The least widening, to the right if possible, as multiples of the span.
        widenings = [
            (s * more, (1 - s) * more) for more in np.arange(0, 3, 0.05) for s in (0, 1, 0.5)
        ]
        for to_left, to_right in widenings:
            start, end = left - to_left * span, right + to_right * span
            if (np.maximum(lows - start, end - highs) >= needed * (end - start)).all():
                break
        self.last = ax.set_xlim(start, end)
