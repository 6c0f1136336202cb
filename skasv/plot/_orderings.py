"""How far the values depend on the ordering: a few orderings side by side, and bounds over all."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._results import GlobalExplanation
from .._results._bounds import KEEPS_SIGN, SIGN_IN_DOUBT, Bounds
from .._results._comparison import FAILS, UNCLEAR, OrderingComparison
from .._results._errors import error_meaning
from .._results.display._names import count, split_largest
from . import _matplotlib
from ._input import for_class, one_class, value_noun
from ._matplotlib import BLUE, GREY, INK

_SHADES = {FAILS: "#fbe3c4", UNCLEAR: "#e9e9e9"}  # pale, to stand behind markers of any colour
_MARKERS = "osD^vP*X"  # so that the orderings can be told apart in print


def comparison(
    result: OrderingComparison,
    row: int | None = None,
    *,
    max_features: int | None = 12,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature's value under each ordering, and shade those whose conclusion changes.

    Orange marks the verdict "does not hold", and grey "unclear".

    Parameters
    ----------
    result : OrderingComparison
        Of several classes, the one with the highest prediction is drawn; ``for_target`` picks
        another.
    row : int, optional
        The position of one row. None draws the mean absolute values of all rows, or the global
        ASVs if those were compared.
    max_features : int or None, default=12
        How many features to draw, the largest first.
    footnote : bool, default=True
        Whether to say under the plot what the errors cover.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> from skasv import AsymmetricShapleyExplainer, plot
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> model = lambda X: X[:, 0] * X[:, 1] + X[:, 2]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    >>> orderings = {"x0 first": ["x0", ...], "x0 last": [..., "x0"]}
    >>> ax = plot.comparison(explainer.compare_orderings(X, orderings))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['x0 first', 'x0 last', 'does not hold']
    """
    result = one_class(result, OrderingComparison, "compare_orderings(X, orderings)", row)
    conclusions = result._conclusions()
    n_orderings = len(result.explanations)
    kept, others = split_largest(np.abs(conclusions.values).max(axis=0), max_features)
    ax = _feature_rows(ax, result, kept, 0.16 + 0.08 * n_orderings)
    y = np.arange(len(kept))

    handles: list[Any] = []
    styles = zip(_matplotlib.distinct_colors(n_orderings), cycle(_MARKERS))
    for k, (color, marker) in enumerate(styles):
        place = y + 0.7 * ((k + 0.5) / n_orderings - 0.5)
        values = conclusions.values[k, kept]
        errors = conclusions.errors[k, kept]
        _matplotlib.error_bars(ax, values, place, errors, result._is_averaged, color)
        handles += ax.plot(values, place, marker, color=color, markersize=4)
    labels = list(map(str, result.explanations))
    for verdict, shade in _SHADES.items():
        style: Any = {"color": shade, "linewidth": 0, "zorder": 0}
        places = y[conclusions.verdicts[kept] == verdict]
        if bands := [ax.axhspan(at - 0.45, at + 0.45, **style) for at in places]:
            handles.append(bands[0])
            labels.append(verdict)
    _matplotlib.legend(ax, handles, labels)
    if footnote:
        meaning = error_meaning(*result.explanations.values(), averaged=result._is_averaged)
        _matplotlib.footnote(ax, _matplotlib.not_shown(len(others)), meaning)
    return ax


def bounds(
    result: Bounds,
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

    Examples
    --------
    >>> import numpy as np
    >>> from skasv import AsymmetricShapleyExplainer, plot
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> model = lambda X: X[:, 0] * X[:, 1] + X[:, 2]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    >>> ax = plot.bounds(explainer.explain_bounds(X[:5]))
    >>> ax.get_xlabel()
    'Mean |value| of 5 rows'
    """
    result = one_class(result, Bounds, "explain_bounds(X)", row)
    ends = result._summary()
    kept, others = split_largest(np.abs(ends).max(axis=0), max_features)
    low, asvs, high = ends[:, kept]
    ax = _feature_rows(ax, result, kept, 0.3)
    y = np.arange(len(kept))

    one_row = len(result) == 1
    notes = [_matplotlib.not_shown(len(others)), _matplotlib.on_zeros(result)]
    is_clear = result._keeps_sign()[0, kept] | (not one_row)
    ax.barh(y, high - low, 0.56, low, color=np.where(is_clear, BLUE, GREY), alpha=0.55)
    ax.use_sticky_edges = False
    dots = ax.plot(asvs, y, "o", color=INK, markersize=4)[0]
    named: dict[str, Any] = {value_noun(result): dots}
    ranges = {BLUE: KEEPS_SIGN if one_row else "any valid order", GREY: SIGN_IN_DOUBT}
    for color in np.unique(np.where(is_clear, BLUE, GREY)).tolist():
        named[ranges[color]] = Line2D([], [], color=color, alpha=0.55, lw=7, solid_capstyle="butt")
    if one_row:
        for end, errors in ((low, result.low_uncertainty), (high, result.high_uncertainty)):
            _matplotlib.error_bars(ax, end, y, errors[0, kept], are_sizes=False)
        notes.append(error_meaning(result.explanation))
    _matplotlib.legend(ax, list(named.values()), list(named))
    if not result.is_exhaustive:
        notes.append("Found by a search: the true bounds may be wider.")
    if footnote:
        _matplotlib.footnote(ax, *notes)
    return ax


def _feature_rows(ax: Axes | None, result: Any, kept: np.ndarray, inches_each: float) -> Axes:
    """Return Axes with a named row for each kept feature, and a line at zero."""
    names = [result.feature_names[j] for j in kept]
    ax = _matplotlib.given_or_new(ax, 1.6 + inches_each * len(kept), _matplotlib.width_for(names))
    ax.axvline(0, color=INK, linewidth=0.8)
    _matplotlib.name_rows(ax, names)
    explanation = result._labels
    if isinstance(explanation, GlobalExplanation):
        label = f"Global {value_noun(*result.explanations.values())} ({explanation.measure})"
    else:
        label = "Value" if len(result) == 1 else f"Mean |value| of {count(len(result), 'row')}"
        label += for_class(explanation)
    _matplotlib.label_axes(ax, label)
    return ax
