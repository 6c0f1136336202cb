"""One row's values, as steps from the base value to the prediction.

When the ordering has layers, the ASVs of the first layers add up to v(those features) - v(none).
So the running sum after a layer is itself a prediction, made from the features above it, and the
plot marks it. Within a layer the running sum has no such meaning, and the steps go by size.

The labels find their size and their place each time that they are drawn. Only then is the size of
the Axes known, since a figure may be resized or laid out after plotting.
"""

from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from .._results import Explanation
from .._results._errors import error_meaning, shown_errors
from .._results.display._names import count, format_value, join_names, split_largest
from .._results.display._numbers import format_estimates, format_number, resolution_of
from . import _matplotlib
from ._fitting import LETTER, LINE, SMALLEST_FONT, escape, panel_size
from ._input import for_class, one_class
from ._matplotlib import BLUE, GREY, INK, RED

_BAR = 0.66  # of a line's height
_BAND = "#f1f3f6"  # behind a layer
_GAP = 4.0  # points between a label and its bar
_WIDEST_LABEL = 0.55  # of the Axes; the bars need the rest
_HOW_TO_READ = "Each box is what the model would expect, knowing only the features above it."


class _Step(NamedTuple):
    """A bar, in one of the bands that the plot is cut into."""

    band: int
    name: str
    value: float
    error: float


def waterfall(
    explanation: Explanation,
    row: int = 0,
    *,
    order: Literal["auto", "causal", "size"] = "auto",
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
    order : {"auto", "causal", "size"}, default="auto"
        "causal" goes through the layers of the causal ordering, and marks after each what the
        model would expect from the features so far. Those marks are sums of the bars above them,
        and no surer than those. "size" puts the largest values first. "auto" is "causal" if the
        ordering has layers, of which each comes wholly before the next.
    max_features : int or None, default=10
        How many features to name. The others are summed, in one bar for each layer. About half as
        many layers are marked, the first and those that move the prediction most.
    footnote : bool, default=True
        Whether to say under the plot how to read it, and what the errors cover.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from skasv import AsymmetricShapleyExplainer, plot
    >>> X = pd.DataFrame({"age": [20, 40, 60], "income": [30, 50, 100]})
    >>> explainer = AsymmetricShapleyExplainer(
    ...     lambda X: X["age"] + X["income"], causal_ordering=["age", "income"], sampler="marginal"
    ... )
    >>> ax = plot.waterfall(explainer.fit(X).explain(X), row=2)
    >>> [text.get_text() for text in ax.texts if text.get_text().startswith("knowing only")]
    ['knowing only age: 120.00']
    """
    if order not in ("auto", "causal", "size"):
        raise ValueError(f"order must be 'auto', 'causal' or 'size'; got {order!r}.")
    if row is None:
        raise ValueError("A waterfall shows one row, so row must be a position. See bar for all.")
    explanation = one_class(explanation, Explanation, "explain(X)", row)
    band_of_feature = _bands(explanation, order, max_features)
    is_causal = bool(band_of_feature.any())
    steps = _steps(explanation, band_of_feature, max_features)
    bands, names, values, errors = map(np.array, zip(*steps, strict=True))

    # From the top: a mark for the base value, and then each band's steps and a mark after them.
    y = np.arange(len(steps)) + bands
    last_steps = np.flatnonzero(np.diff(bands, append=-1))
    y_of_marks = np.append(-1, y[last_steps] + 1)
    edges = explanation.base_values[0] + np.append(0, np.cumsum(values))
    x_of_marks = edges[np.append(0, last_steps + 1)]
    n_lines = len(y) + len(y_of_marks)

    ax = _matplotlib.given_or_new(ax, 1.1 + 0.32 * n_lines, _matplotlib.width_for(list(names)))
    ax.use_sticky_edges = False
    colors = [RED if value > 0 else BLUE for value in values]
    ax.barh(y, values, left=edges[:-1], height=_BAR, color=colors)
    tops = np.append(-1, y - _BAR / 2)
    bottoms = np.append(y + _BAR / 2, y_of_marks[-1])
    ax.vlines(edges, tops, bottoms, color=GREY, linewidth=0.8, zorder=0.9)
    if is_causal:
        across: Any = {"transform": ax.get_yaxis_transform(), "linewidth": 0, "zorder": 0}
        for above, below in pairwise(y_of_marks):
            ax.fill_between([0, 1], above + 0.5, below - 0.5, color=_BAND, **across)

    size = min(_matplotlib.font_size("small"), panel_size(ax)[0] / 36)
    labels = [
        BarLabel(text, min(edges[k : k + 2]), max(edges[k : k + 2]), y[k], size)
        for k, text in enumerate(format_estimates(values, errors))
    ]
    numbers = [
        format_number(edges[n_above], _resolution_of_mark(values, errors, n_above))
        for n_above in np.append(0, last_steps + 1)
    ]
    # The names of the rows take up to half of a narrow panel.
    n_letters = int(0.5 * panel_size(ax)[0] / (LETTER * size)) - max(map(len, numbers)) - 2
    captions = _captions(explanation.feature_names, band_of_feature, n_letters)
    marks = [
        Mark(f"{caption}: {number}", x, place, size, is_last=place == y_of_marks[-1])
        for caption, number, x, place in zip(captions, numbers, x_of_marks, y_of_marks, strict=True)
    ]
    for label in labels + marks:
        ax.add_artist(label)

    name_at = dict(zip(y, names.tolist(), strict=True))
    _matplotlib.name_rows(ax, [name_at.get(place, "") for place in range(y[-1] + 1)])
    ax.set_yticks(y)
    ax.set_ylim(y_of_marks[-1] + 0.75, -1.75)
    ax.spines["left"].set_visible(ax.spines["right"].get_visible())  # a user's frame stays whole
    _matplotlib.label_axes(ax, "Model output" + for_class(explanation))
    if footnote:
        notes = [_HOW_TO_READ if is_causal else "", _matplotlib.on_zeros(explanation)]
        _matplotlib.footnote(ax, *notes, error_meaning(explanation))
    margin = 0.05 * (np.ptp(edges) or abs(edges[0]) or 1.0)
    ax.add_artist(Room(labels, marks, ax.set_xlim(edges.min() - margin, edges.max() + margin)))
    return ax


def _bands(explanation: Explanation, order: str, max_features: int | None) -> np.ndarray:
    """Return each feature's band: its layer, or where those are many, a run of layers."""
    layers = explanation.layer_of_feature
    if layers is None or not layers.any() or order == "size":
        if order == "causal":
            raise ValueError(
                "order='causal' needs all the features of an ordering with layers, such as "
                "causal_ordering=[['age', 'sex'], ...]. This one has none; use order='size'."
            )
        return np.zeros(len(explanation.feature_names), dtype=int)
    moves = np.abs(np.bincount(layers, explanation.values[0]))[:-1]
    moves[0] = np.inf  # the root causes are marked even if they move nothing
    n_named = len(split_largest(np.ones(len(layers)), max_features)[0])
    n_marks = None if n_named == len(layers) else n_named // 2 + 1
    marked_layers = np.sort(split_largest(moves, n_marks)[0])
    return np.searchsorted(marked_layers, layers)


def _steps(
    explanation: Explanation, band_of_feature: np.ndarray, max_features: int | None
) -> list[_Step]:
    """Return the bars from the top down: in each band the named features, and then the others."""
    values = explanation.values[0]
    errors = shown_errors(explanation)[0]
    kept, others = split_largest(np.abs(values), max_features)
    if band_of_feature.any():
        # A feature that is left over alone would take a line anyway, and so gets its name.
        n_left_over = np.bincount(band_of_feature[others])
        kept = np.append(kept, others[n_left_over[band_of_feature[others]] == 1])
        kept = kept[np.argsort(np.asarray(explanation.layer_of_feature)[kept], kind="stable")]

    steps = []
    for band in range(band_of_feature.max() + 1):
        for j in kept[band_of_feature[kept] == band]:
            cell = format_value(explanation.feature_values[0, j])
            steps.append(
                _Step(band, f"{explanation.feature_names[j]} = {cell}", values[j], errors[j])
            )
        n_others, rest = explanation._rest(
            np.union1d(kept, np.flatnonzero(band_of_feature != band))
        )
        if n_others:  # No error for the sum: the errors of different features are correlated.
            steps.append(_Step(band, count(n_others, "other feature"), rest[0], np.nan))
    return steps


def _resolution_of_mark(values: np.ndarray, errors: np.ndarray, n_above: int) -> float:
    """Return the error by which to round the running sum of the first ``n_above`` bars.

    Both ends are exact, so the sum is about as rough as the bars on its surer side.
    """
    sides = np.split(errors, [n_above])
    return max(resolution_of(values, errors), min(np.nanmax(side, initial=0) for side in sides))


def _captions(names: list[str], band_of_feature: np.ndarray, n_letters: int) -> list[str]:
    """Say what is known at each mark, in the most telling words that take so many letters."""

    def fitting(*wordings: str) -> str:
        return next((text for text in wordings if len(text) <= n_letters), wordings[-1])

    if not band_of_feature.any():
        return ["base value", "prediction"]
    captions = [fitting("base value, knowing nothing", "base value")]
    for band in range(band_of_feature.max()):
        added = [names[j] for j in np.flatnonzero(band_of_feature == band)]
        start = "knowing also" if band else "knowing only"
        so_far = count(int((band_of_feature <= band).sum()), "feature")
        captions.append(fitting(f"{start} {join_names(added, 4)}", f"knowing {so_far}", so_far))
    return [*captions, fitting("prediction, knowing everything", "prediction")]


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
        by_height = pitch / (1.3 * LINE)  # more than a line, so that the marks' boxes hide no label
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
