"""How far the values depend on the ordering: a few orderings side by side, and bounds over all."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._results._bound_values import BoundValues
from .._results._comparison_values import ComparisonValues
from .._results._display import count, split_largest
from .._results._uncertain import error_meaning
from . import _matplotlib
from ._input import for_class
from ._matplotlib import BLUE, GREY, INK
from ._of_rows import one_class

_CHANGED = "#fbe3c4"  # pale enough to stand behind markers of any colour
_MARKERS = "osD^vP*X"  # so that the orderings can be told apart in print


def comparison(
    result: ComparisonValues,
    row: int | None = None,
    *,
    max_features: int | None = 12,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature's value under each ordering, and shade those whose conclusion changes.

    Parameters
    ----------
    result : OrderingComparison
        Of several classes, the one with the highest prediction is drawn; ``for_target`` picks
        another.
    row : int, optional
        The position of one row. None draws the mean absolute values of all rows.
    max_features : int or None, default=12
        How many features to draw, the largest first.
    footnote : bool, default=True
        Whether to say under the plot what the errors cover.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = one_class(result, ComparisonValues, "compare_orderings(X, orderings)", row)
    found, each = result._verdict(), list(result.explanations.values())
    values = np.array([own.values[0] for own in each]) if len(result) == 1 else found.sizes
    kept, others = split_largest(found.sizes.max(axis=0), max_features)
    ax, y = _rows(ax, result, kept, 0.16 + 0.08 * len(each)), np.arange(len(kept))

    handles: list[Any] = []
    styles = zip(_matplotlib.distinct_colors(len(each)), cycle(_MARKERS))
    for k, (color, marker) in enumerate(styles):
        place = y + 0.7 * ((k + 0.5) / len(each) - 0.5)
        ax.errorbar(values[k, kept], place, xerr=found.errors[k, kept], fmt="none", color=color)
        handles += ax.plot(values[k, kept], place, marker, color=color, markersize=4)
    shade: Any = {"color": _CHANGED, "linewidth": 0, "zorder": 0}
    bands = [ax.axhspan(at - 0.45, at + 0.45, **shade) for at in y[~found.holds[kept]]][:1]
    labels = [*map(str, result.explanations), *["does not hold"] * len(bands)]
    _matplotlib.legend(ax, handles + bands, labels)
    if footnote:
        _matplotlib.footnote(ax, _left_out(others) + error_meaning(*each))
    return ax


def bounds(
    result: BoundValues,
    row: int | None = None,
    *,
    max_features: int | None = 12,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the range of each feature's value over all valid orders, with its ASV as a dot.

    Parameters
    ----------
    result : Bounds
        Of several classes, the one with the highest prediction is drawn; ``for_target`` picks
        another.
    row : int, optional
        The position of one row, whose ends get error bars, and whose ranges are grey unless they
        keep their sign. None draws the least and the greatest absolute value, averaged over rows.
    max_features : int or None, default=12
        How many features to draw, the largest first.
    footnote : bool, default=True
        Whether to say under the plot what it leaves out.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = one_class(result, BoundValues, "explain_bounds(X)", row)
    ends = result._summary()
    kept, others = split_largest(np.abs(ends).max(axis=0), max_features)
    ax, y, (low, asvs, high) = _rows(ax, result, kept, 0.3), np.arange(len(kept)), ends[:, kept]

    one_row, notes = len(result) == 1, _left_out(others)
    is_clear = result._keeps_sign()[0, kept] | (not one_row)
    ax.barh(y, high - low, 0.56, low, color=np.where(is_clear, BLUE, GREY), alpha=0.55)
    ax.use_sticky_edges = False
    named: dict[str, Any] = {"ASV": ax.plot(asvs, y, "o", color=INK, markersize=4)[0]}
    ranges = {BLUE: "keeps its sign" if one_row else "any valid order", GREY: "sign in doubt"}
    for color in np.unique(np.where(is_clear, BLUE, GREY)).tolist():
        named[ranges[color]] = Line2D([], [], color=color, alpha=0.55, lw=7, solid_capstyle="butt")
    if one_row:
        for end, errors in ((low, result.low_uncertainty), (high, result.high_uncertainty)):
            ax.errorbar(end, y, xerr=errors[0, kept], fmt="none", color=INK, elinewidth=1)
        notes += error_meaning(result.explanation)
    _matplotlib.legend(ax, list(named.values()), list(named))
    notes += " Found by a search: the true bounds may be wider." * (not result.is_exhaustive)
    if footnote and notes:
        _matplotlib.footnote(ax, notes.strip())
    return ax


def _rows(ax: Axes | None, result: Any, kept: np.ndarray, inches_each: float) -> Axes:
    names = [result.feature_names[j] for j in kept]
    ax = _matplotlib.given_or_new(ax, 1.6 + inches_each * len(kept), _matplotlib.width_for(names))
    ax.axvline(0, color=INK, linewidth=0.8)
    _matplotlib.name_rows(ax, names)
    label = "Value" if len(result) == 1 else f"Mean |value| of {count(len(result), 'row')}"
    _matplotlib.label_axes(ax, label + for_class(result._labels))
    return ax


def _left_out(others: np.ndarray) -> str:
    return f"Not shown: {count(len(others), 'smaller feature')}. " * bool(len(others))
