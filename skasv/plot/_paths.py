"""The table of paths, as a heat map with its two sets of totals."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes

from .._results import PathExplanation
from .._results._base import error_meaning
from .._results.display._names import count, shorten_all, split_largest
from .._results.display._numbers import format_estimates, format_number
from . import _matplotlib
from ._cells import CellText, color_cells, text_color
from ._fitting import DIGIT, LINE, SMALLEST_FONT, escape, panel_size, wrap
from ._input import for_class, one_class
from ._matplotlib import INK

_NAME_WIDTH = 30  # characters; longer names would crowd out the cells
_CELL = 8.5 * DIGIT, 2 * LINE  # the room for a value above its error, in font sizes


def paths(
    explanation: PathExplanation,
    row: int | None = None,
    *,
    signed: bool = False,
    max_features: int | None = 10,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw how much of each feature's ASV reaches the model through each of its inputs.

    A line is a feature and a column an input. Outlined cells are what a feature does directly.
    The ASVs stand on the right and the marginal Shapley values below. Each number has its
    uncertainty under it, and is pale if it lies within two of those of zero.

    Parameters
    ----------
    explanation : PathExplanation
        Of several classes, the one with the highest prediction is drawn; ``for_target`` picks
        another.
    row : int, optional
        The position of one row. None draws the mean over all rows.
    signed : bool, default=False
        Whether that mean keeps the signs, which suits a group of similar rows. Over typical rows
        the signs cancel, so the default is the mean size. Sizes do not add up to the totals.
    max_features : int or None, default=10
        How many features to name. The others share one line and one column, without errors.
        A small panel names only as many as leave its numbers legible.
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
    >>> X = np.random.default_rng(0).normal(size=(200, 2)).cumsum(axis=1)  # x0 causes x1
    >>> explainer = AsymmetricShapleyExplainer(
    ...     lambda X: X[:, 1], causal_ordering=["x0", "x1"], sampler="gaussian", random_state=0
    ... ).fit(X)
    >>> ax = plot.paths(explainer.explain_paths(X[:5]))
    >>> ax.get_title()
    'Mean size of the paths of 5 rows'
    """
    explanation = one_class(explanation, PathExplanation, "explain_paths(X)", row)
    one_row = len(explanation) == 1
    signed = signed or one_row
    values, errors, names = _with_totals(explanation, signed, max_features)

    n = len(names)
    margin = 0.075 * max(map(len, names))
    ax = _matplotlib.given_or_new(ax, 2 + 0.46 * n + margin / 2, max(6, 1.8 + 0.66 * n + margin))
    width, height = panel_size(ax)
    # Names and labels take about two fifths of a small panel.
    room = (
        max(0.55 * width, width - 72 * (1 + margin)),
        max(0.5 * height, height - 72 * (1.4 + margin / 2)),
    )
    size = min(room[0] / _CELL[0], room[1] / _CELL[1])  # of the font, if there were one cell
    if (most := max(int(size / SMALLEST_FONT) - 1, 2)) < n:
        values, errors, names = _with_totals(explanation, signed, most - 1)
        n = len(names)
    is_dark = np.pad(color_cells(ax, values[:n, :n]), (0, 1))  # the totals are not coloured
    size = min(size / (n + 1), _matplotlib.font_size("small"))
    texts = np.reshape(
        format_estimates(values.ravel(), errors.ravel(), signed=signed), values.shape
    )
    for i, j in list(product(range(n + 1), repeat=2))[:-1]:  # the corner is no total
        color = text_color(values[i, j], errors[i, j], is_dark[i, j])
        value, _, error = str(texts[i, j]).partition(" ")
        ax.add_artist(CellText(value, (j, i), 0.45 * size if error else 0, size, color))
        if error:
            ax.add_artist(CellText(error, (j, i), -0.7 * size, 0.8 * size, color))
    ax.axhline(n - 0.5, color=INK, linewidth=0.8)
    ax.axvline(n - 0.5, color=INK, linewidth=0.8)
    _matplotlib.name_rows(ax, [*names, "marginal value"])
    _matplotlib.name_columns(ax, [*names, "ASV"])
    ax.set(xlim=(-0.5, n + 0.5), ylim=(n + 0.5, -0.5), ylabel="Feature")
    _matplotlib.label_axes(ax, "Input through which it reaches the model")
    title = f"Mean {'' if signed else 'size '}of the paths of {count(len(explanation), 'row')}"
    if one_row:
        title = f"Paths to a prediction of {format_number(explanation.predictions[0])}"
    title = wrap(
        title + for_class(explanation.explanation), room[0], _matplotlib.font_size("medium")
    )
    ax.set_title(escape(title), size="medium")
    if footnote:
        _matplotlib.footnote(ax, error_meaning(explanation, averaged=not one_row))
    return ax


def _with_totals(
    explanation: PathExplanation, signed: bool, max_features: int | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the table with a last line and column of totals, its errors, and the names."""
    cells, by_feature, by_input = explanation._summary(signed)
    table, table_errors = cells
    asvs, asv_errors = by_feature
    marginal, marginal_errors = by_input
    sizes = np.abs(table).sum(axis=0) + np.abs(table).sum(axis=1)
    kept, others = split_largest(sizes, max_features)
    groups = [[j] for j in np.sort(kept)] + [others] * bool(len(others)) + [[len(table)]]
    merge = np.array([np.isin(np.arange(len(table) + 1), group) for group in groups], dtype=float)

    values = merge @ np.block([[table, asvs[:, None]], [marginal, 0]]) @ merge.T
    errors = np.block([[table_errors, asv_errors[:, None]], [marginal_errors, np.nan]])
    first = [group[0] for group in groups]
    errors = errors[np.ix_(first, first)]
    names = shorten_all([explanation.feature_names[j] for j in np.sort(kept)], _NAME_WIDTH)
    if len(others):
        errors[-2], errors[:, -2] = np.nan, np.nan  # Errors of different paths are correlated.
        names.append(count(len(others), "other"))
    return values, errors, names
