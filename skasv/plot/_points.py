"""Plots with one point for each row."""

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from scipy.stats import rankdata

from .._results import Explanation
from .._results.display._names import count, shorten_all, split_largest
from .._results.rows._axis_values import AxisValues
from . import _matplotlib, _placing
from ._input import check_result, for_class
from ._matplotlib import BLUE, GREY, INK, LOW_TO_HIGH, fold_others, literal

MOST_NAMED_LEVELS = 6  # of one feature in a footnote; of more, only the two ends are named


def beeswarm(
    explanation: Explanation,
    *,
    max_features: int | None = 10,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ASVs of all rows, one swarm per feature.

    Parameters
    ----------
    explanation : Explanation
        Colour shows the rank of a number, date or ordered category within its feature. Of two
        levels, the first by name is blue. More levels without an order run from blue to red in the
        order of their mean ASV, and the footnote names them; :func:`dependence` shows each on its
        own. Missing values are grey. With several classes, a feature has a swarm for each.
    max_features : int or None, default=10
        How many features to name. The others are summed, row by row, in one swarm.
    footnote : bool, default=True
        Whether to say under the plot what the colours of categories mean.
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
    >>> ax = plot.beeswarm(explainer.explain(X))
    >>> sorted(label.get_text() for label in ax.get_yticklabels())
    ['x0', 'x1', 'x2']
    """
    check_result(explanation)
    sizes = explanation.mean_absolute()[0]
    kept, others = split_largest(sizes.reshape(len(sizes), -1).sum(axis=1), max_features)
    names = [explanation.feature_names[j] for j in kept]
    names += [count(len(others), "other feature")] * bool(len(others))
    values = np.stack([fold_others(e.values, kept, others) for e in explanation._per_class()], 2)
    ranks: np.ndarray = np.full(values.shape, np.nan)
    columns = [
        _in_color_order(explanation._axis_values(j), values[:, i, 0]) for i, j in enumerate(kept)
    ]
    for i, column in enumerate(columns):
        ranks[:, i] = _ranks(column)[:, None]
    key = _color_key(names, columns)
    n_classes = values.shape[2]
    swarm_height = 0.42
    if explanation.values.ndim == 3:
        noun = explanation._target_noun
        names = [f"{name}, {noun} {label}" for name in names for label in explanation._classes()]
        swarm_height = 0.26
    values = values.reshape(len(values), -1)
    ranks = ranks.reshape(len(values), -1)

    height = 1.4 + swarm_height * len(names)
    ax = _matplotlib.given_or_new(ax, height, _matplotlib.width_for(names))
    ax.axvline(0, color=INK, linewidth=0.8, zorder=0)
    for i, x in enumerate(values.T):
        y = i + _placing.swarm_offsets(x, np.ptp(values))
        points = _matplotlib.dots(ax, x, y, c=ranks[:, i], cmap=LOW_TO_HIGH, vmin=0, vmax=1)
        if n_classes > 1 and i and not i % n_classes:
            ax.axhline(i - 0.5, color=GREY, linewidth=0.5)
    if not np.isnan(ranks).all():
        scale = ax.figure.colorbar(points, ax=ax, aspect=40, pad=0.02)
        scale.set_ticks([0, 1], labels=["low", "high"])
        scale.set_label("Feature value", labelpad=-12)
    _matplotlib.name_rows(ax, names)
    _matplotlib.label_axes(ax, "ASV" + for_class(explanation))
    if footnote:
        _matplotlib.footnote(ax, key)
    return ax


def _in_color_order(column: AxisValues, asvs: np.ndarray) -> AxisValues:
    """Sort three or more levels that have no order of their own by their mean ASV."""
    if column.ordered or len(column.levels) <= 2:
        return column
    is_present = ~np.isnan(column.numbers)
    codes = column.numbers[is_present].astype(int)
    order = np.argsort(np.bincount(codes, asvs[is_present]) / np.bincount(codes), kind="stable")
    recoded = column.numbers.copy()
    recoded[is_present] = np.argsort(order)[codes]
    return column._replace(numbers=recoded, levels=[column.levels[code] for code in order])


def _ranks(column: AxisValues) -> np.ndarray:
    """Return each cell's place from 0 to 1, or NaN if it is missing. Levels are evenly spaced."""
    ranks = np.full(len(column.numbers), np.nan)
    is_present = ~np.isnan(column.numbers)
    if is_present.any():
        rank = rankdata(column.numbers[is_present], "dense" if column.levels else "average")
        ranks[is_present] = (rank - rank.min()) / np.ptp(rank) if np.ptp(rank) else 0.5
    return ranks


def _color_key(names: list[str], columns: list[AxisValues]) -> str:
    """Name each category's levels from blue to red, unless False and True make that plain."""
    keys = []
    for name, column in zip(shorten_all(names, 30), columns, strict=False):
        levels = shorten_all(column.levels, 20)
        if len(levels) > MOST_NAMED_LEVELS:
            levels = [levels[0], "...", levels[-1]]
        if len(levels) > 1 and levels != ["False", "True"]:
            keys.append(f"{name} = {', '.join(levels)}")
    text = f"Blue to red: {'; '.join(keys)}." if keys else ""
    has_missing = any(np.isnan(column.numbers).any() for column in columns)
    return f"{text} Grey: missing." if has_missing else text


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
    'ASV of x0'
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
    x = (
        _placing.place_levels(ax, column, y)
        if column.levels
        else _placing.place_numbers(ax, column)
    )
    _matplotlib.label_axes(
        ax, name, f"ASV of {explanation.feature_names[j]}{for_class(explanation)}"
    )
    if several:
        codes = np.tile(np.arange(n_classes, dtype=float), len(explanation))
        _colored_dots(
            ax,
            x,
            y,
            explanation._target_noun,
            AxisValues("category", codes, explanation._classes()),
        )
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
            _placing.date_ticks(scale.ax.yaxis)


def _column(explanation: Explanation, j: int, max_levels: int) -> tuple[str, AxisValues]:
    """Return a feature's axis label and its values in matplotlib's units."""
    column = _placing.merge_rare_levels(explanation._axis_values(j), max_levels)
    if column.kind == "date":  # matplotlib's epoch is a setting.
        column = column._replace(numbers=column.numbers + dates.date2num(np.datetime64(0, "D")))
    return explanation.feature_names[j] + (" (days)" if column.kind == "duration" else ""), column
