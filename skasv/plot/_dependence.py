"""One feature's values against its cells, be those numbers, categories, dates or missing."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._results import Explanation
from .._results.display._names import count, split_largest
from .._results.rows._axis_values import AxisValues
from . import _matplotlib
from ._beeswarm import swarm_offsets
from ._fitting import LINE, RoomyTicks, Within, panel_size
from ._input import check_result, for_class, value_noun
from ._matplotlib import BLUE, GREY, INK, LOW_TO_HIGH, font_size, literal, name_columns


def dependence(
    explanation: Explanation,
    feature: str | int,
    *,
    color: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one feature's ASV against its value, one point per row.

    Parameters
    ----------
    explanation : Explanation
        Missing and infinite values get labelled places of their own on the axis. Several
        classes are told apart by colour.
    feature : str or int
        A name or, unless the table's names are integers, a position. Past 20 categories, the
        rarest share one place.
    color : str or int, optional
        A second feature to colour the points by. Its missing values are grey.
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
    >>> ax = plot.dependence(explainer.explain(X), "x0", color="x1")
    >>> ax.get_ylabel()
    'Shapley value of x0'
    """
    check_result(explanation)
    j = explanation._find(feature)
    k = None if color is None else explanation._find(color)
    several = explanation.values.ndim == 3
    if several and k is not None:
        raise ValueError(
            "Colour already shows the classes. Leave out `color`, or pick one class with "
            "for_target(label)."
        )
    name, column = _column(explanation, j, max_levels=20)
    y = explanation.values[:, j].ravel()  # row by row, so that no class covers the others
    n_classes = len(y) // len(explanation)
    column = column._replace(numbers=column.numbers.repeat(n_classes))
    ax = _matplotlib.given_or_new(ax, height=4.2)
    ax.axhline(0, color=INK, linewidth=0.8, zorder=0)
    x = _place_levels(ax, column, y) if column.levels else _place_numbers(ax, column)
    y_label = f"{value_noun(explanation)} of {explanation.feature_names[j]}{for_class(explanation)}"
    _matplotlib.label_axes(ax, name, y_label)
    if several:
        codes = np.tile(np.arange(n_classes, dtype=float), len(explanation))
        classes = AxisValues("category", codes, explanation._classes())
        _colored_dots(ax, x, y, explanation._target_noun, classes)
    elif k is None:
        _matplotlib.dots(ax, x, y, color=BLUE)
    else:
        _colored_dots(ax, x, y, *_column(explanation, k, max_levels=7))
    return ax


def _colored_dots(ax: Axes, x: np.ndarray, y: np.ndarray, name: str, shade: AxisValues) -> None:
    finite = np.isfinite(shade.numbers)
    if shade.levels or not finite.any():
        colors = [*_matplotlib.distinct_colors(len(shade.levels)), GREY]
        codes = np.where(finite, shade.numbers, len(shade.levels)).astype(int)
        _matplotlib.dots(ax, x, y, color=to_rgba_array(colors)[codes])
        levels = shade.levels + ["missing"] * int(not finite.all())
        keys = [Line2D([], [], color=c, marker="o", linestyle="") for c in colors]
        _matplotlib.legend(ax, keys[: len(levels)], levels, title=literal(name))
    else:
        shades = np.clip(shade.numbers, shade.numbers[finite].min(), shade.numbers[finite].max())
        points = _matplotlib.dots(ax, x, y, c=shades, cmap=LOW_TO_HIGH)
        scale = ax.figure.colorbar(points, ax=ax, aspect=40, pad=0.02)
        scale.set_label(_matplotlib.upright_label(ax, name))
        if shade.kind == "date":
            _date_ticks(scale.ax.yaxis)


def _column(explanation: Explanation, j: int, max_levels: int) -> tuple[str, AxisValues]:
    """Return a feature's axis label and its values in matplotlib's units."""
    column = _merge_rare_levels(explanation._axis_values(j), max_levels)
    if column.kind == "date":  # matplotlib's epoch is a setting.
        column = column._replace(numbers=column.numbers + dates.date2num(np.datetime64(0, "D")))
    return explanation.feature_names[j] + (" (days)" if column.kind == "duration" else ""), column


def _merge_rare_levels(column: AxisValues, limit: int) -> AxisValues:
    """Keep at most ``limit`` levels; the last then stands for all the rarer ones."""
    if len(column.levels) <= limit:
        return column
    present = ~np.isnan(column.numbers)
    codes = column.numbers[present].astype(int)
    kept, rare = split_largest(np.bincount(codes), limit - 1)
    kept = np.sort(kept)
    recode = np.full(len(column.levels), len(kept))
    recode[kept] = np.arange(len(kept))
    merged = column.numbers.copy()
    merged[present] = recode[codes]
    levels = [column.levels[code] for code in kept]
    return AxisValues("category", merged, [*levels, count(len(rare), "other value")])


def _place_levels(ax: Axes, column: AxisValues, y: np.ndarray) -> np.ndarray:
    """Name a place for each level, and spread the points of equal ``y`` within it."""
    missing = np.isnan(column.numbers)
    codes = np.where(missing, len(column.levels), column.numbers)
    name_columns(ax, column.levels + ["missing"] * int(missing.any()))
    ax.set_xlim(-0.6, codes.max() + 0.6)
    x = codes.copy()
    for code in np.unique(codes):
        x[codes == code] += swarm_offsets(y[codes == code], np.ptp(y), n_bins=50)
    return x


def _place_numbers(ax: Axes, column: AxisValues) -> np.ndarray:
    """Set up the axis, with places beyond the finite values for those that are not."""
    x = column.numbers.copy()
    finite = x[np.isfinite(x)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    if column.kind == "date":
        _date_ticks(ax.xaxis, most=int(np.clip(panel_size(ax)[0] // 60, 4, 8)))
    elif np.all(finite == np.round(finite)):
        ax.xaxis.set_major_locator(RoomyTicks(integer=True))
    if len(finite) == len(x):
        return x
    gap = 0.14 * ((high - low) or 1.0)
    places = [
        ("-inf", x == -np.inf, low - gap),
        ("inf", x == np.inf, high + gap),
        ("missing", np.isnan(x), high + gap * (1 + 2 * np.any(x == np.inf))),
    ]
    used = {label: place for label, rows, place in places if rows.any()}
    for _, rows, place in places:
        x[rows] = place
    if len(finite):
        ax.xaxis.set_major_locator(Within(ax.xaxis.get_major_locator(), low, high))
    else:
        ax.set_xticks([])
    ax.set_xticks(list(used.values()), list(used), minor=True, style="italic")
    # A long tick puts these labels on a line of their own, clear of the numbers at any width.
    length = mpl.rcParams["xtick.major.size"] + LINE * font_size("xtick.labelsize")
    ax.tick_params(axis="x", which="minor", length=length, color=GREY)
    ax.set_xlim(x.min() - gap / 2, x.max() + gap / 2)
    return x


def _date_ticks(axis: Any, most: int = 8) -> None:
    locator = dates.AutoDateLocator(minticks=most // 3, maxticks=most, tz="UTC")
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))
