"""One row's values, as steps from the base value to the prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from .._results._display import format_estimate, format_number, format_value, split_largest
from .._results._uncertain import error_meaning, shown_errors
from .._results._values import LocalValues
from . import _matplotlib
from ._input import check_local, check_row, for_class
from ._matplotlib import BLUE, GREY, RED, literal

_GAP = 4.0  # points between a label and its bar, or the edge


def waterfall(
    explanation: LocalValues, row: int = 0, *, max_features: int | None = 10, ax: Axes | None = None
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
    ax.vlines(edges, joints - 1.33, joints + 0.33, color=GREY, linewidth=0.8, zorder=0)
    labels = [
        _Label(format_estimate(step, error), edges[i : i + 2].max(), i, size="small")
        for i, (step, error) in enumerate(zip(steps, errors, strict=True))
    ]
    labels.append(_Label(f"base value {format_number(base)}", base, -1))
    labels.append(_Label(f"prediction {format_number(prediction)}", edges[-1], len(steps)))
    for label in labels:
        ax.add_artist(label)
    _matplotlib.name_rows(ax, names, range(n_others))
    ax.set_ylim(len(steps) + 0.5, -1.5)
    ax.set_xlabel(literal("Model output" + for_class(explanation, [row])))
    _matplotlib.footnote(ax, error_meaning(explanation))
    margin = 0.05 * (np.ptp(edges) or abs(base) or 1.0)
    _make_room(ax, labels, edges.min() - margin, edges.max() + margin)
    return ax


class _Label(Annotation):
    """Text to the right of a point. It slides left if the Axes has since become too narrow."""

    def __init__(self, text: str, x: float, y: float, **style: Any):
        backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5}
        super().__init__(
            text, (x, y), (_GAP, 0), textcoords="offset points", va="center", bbox=backing, **style
        )
        self.set(in_layout=False, color="black")

    def draw(self, renderer: Any) -> None:
        assert self.axes is not None
        self.xyann = _GAP, 0
        overhang = self.get_window_extent(renderer).x1 - self.axes.bbox.x1
        slide = max(0, overhang / renderer.points_to_pixels(1) + _GAP)
        self.xyann = _GAP - slide, 0
        super().draw(renderer)


def _make_room(ax: Axes, labels: list[_Label], left: float, right: float) -> None:
    """Move the right limit out until every label fits beside its bar."""
    ax.set_xlim(left, right)
    figure = ax.figure.figure  # the whole figure, if this is a part of one
    if (layout := figure.get_layout_engine()) is not None:
        layout.execute(figure)
    for label in labels:
        needed = label.get_window_extent().width + 4 * _GAP * figure.dpi / 72
        # In a very narrow Axes the bars keep a third of it, and the labels slide over them.
        free = max(1 - needed / ax.bbox.width, 1 / 3)
        right = max(right, left + (label.xy[0] - left) / free)
    ax.set_xlim(left, right)
