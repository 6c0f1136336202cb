"""The values of all rows, as one swarm of points for each feature, coloured by its cells."""

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import rankdata

from .._results import Explanation
from .._results.display._names import fold_others, shorten_all, split_largest
from .._results.rows._axis_values import AxisValues
from .._results.rows._indexing import by_target
from . import _matplotlib
from ._input import check_result, for_class, value_noun
from ._matplotlib import GREY, INK, LOW_TO_HIGH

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
        own. Missing values are grey, and so is a group of columns that holds numbers, unless it
        is one-hot. With several classes, a feature has a swarm for each.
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
    kept, _ = split_largest(sizes.reshape(len(sizes), -1).sum(axis=1), max_features)
    values = by_target(explanation.values)
    names, values, _ = fold_others(explanation.feature_names, values, values, kept)
    values = values.swapaxes(1, 2)  # rows, swarms, classes
    ranks: np.ndarray = np.full(values.shape, np.nan)
    columns = {
        i: _in_color_order(column, values[:, i, 0])
        for i, j in enumerate(kept)
        if (column := _colored_cells(explanation, j)) is not None
    }
    for i, column in columns.items():
        ranks[:, i] = _ranks(column)[:, None]
    key = _color_key([names[i] for i in columns], list(columns.values()))
    if len(columns) < len(kept):
        key = f"{key} Groups of numbers are grey.".strip()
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
        y = i + swarm_offsets(x, np.ptp(values))
        points = _matplotlib.dots(ax, x, y, c=ranks[:, i], cmap=LOW_TO_HIGH, vmin=0, vmax=1)
        if n_classes > 1 and i and not i % n_classes:
            ax.axhline(i - 0.5, color=GREY, linewidth=0.5)
    if not np.isnan(ranks).all():
        scale = ax.figure.colorbar(points, ax=ax, aspect=40, pad=0.02)
        scale.set_ticks([0, 1], labels=["low", "high"])
        scale.set_label("Feature value", labelpad=-12)
    _matplotlib.name_rows(ax, names)
    _matplotlib.label_axes(ax, value_noun(explanation) + for_class(explanation))
    if footnote:
        _matplotlib.footnote(ax, key, _matplotlib.on_zeros(explanation))
    return ax


def swarm_offsets(values: np.ndarray, span: float, n_bins: int = 100) -> np.ndarray:
    """Stack points of nearly equal value on alternate sides of a line, within +-0.4 of it."""
    bins = np.round(values / (span or 1.0) * n_bins)
    # Shuffled, so that a sorted table does not show up as a pattern in the stacks.
    order = np.lexsort((np.random.default_rng(0).random(len(values)), bins))
    depth = np.empty(len(values))
    depth[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(depth / 2) * np.where(depth % 2, 1, -1)
    return 0.4 * offsets / max(np.abs(offsets).max(initial=0), 5)


def _colored_cells(explanation: Explanation, feature: int) -> AxisValues | None:
    """Return a feature's cells, or None if each lists several numbers, which have no one rank."""
    column = explanation._axis_values(feature)
    has_numbers = explanation.is_categorical is not None and not explanation.is_categorical[feature]
    are_lists = bool(column.levels) and all(", " in level for level in column.levels)
    return None if has_numbers and are_lists else column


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
    for name, column in zip(shorten_all(names, 30), columns, strict=True):
        levels = shorten_all(column.levels, 20)
        if len(levels) > MOST_NAMED_LEVELS:
            levels = [levels[0], "...", levels[-1]]
        if len(levels) > 1 and levels != ["False", "True"]:
            keys.append(f"{name} = {', '.join(levels)}")
    text = f"Blue to red: {'; '.join(keys)}." if keys else ""
    has_missing = any(np.isnan(column.numbers).any() for column in columns)
    return f"{text} Grey: missing.".strip() if has_missing else text
