"""Tables of features by features, as heat maps: the paths, and the interactions.

Each plot says what its table holds, and ``_draw`` does the rest. A cell shows a value above its
error. Where a panel is too small for those to be legible, it gets a table of fewer features.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.text import Annotation

from .._results import InteractionExplanation, PathExplanation
from .._results._errors import error_meaning, noise_of, shown_errors
from .._results.display._names import count, shorten_all, split_largest
from .._results.display._numbers import format_estimates, format_number, resolution_of
from .._results.rows._means import mean_absolute, mean_signed
from . import _matplotlib
from ._fitting import DIGIT, LINE, SMALLEST_FONT, escape, panel_size, wrap
from ._input import for_class, one_class
from ._matplotlib import BLUE, GREY, INK, RED

_SIGNED = LinearSegmentedColormap.from_list("skasv_signed", [BLUE, "white", RED], N=255)
_DARK = 0.7  # past this share of the colour scale, white text is easier to read than black
_NAME_WIDTH = 30  # characters; longer names would crowd out the cells


class _Table(NamedTuple):
    """Square arrays, in which NaN ``values`` are blank. ``colored`` covers the first cells."""

    values: np.ndarray
    errors: np.ndarray
    colored: np.ndarray
    row_names: list[str]
    column_names: list[str]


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
    signed = signed or len(explanation) == 1
    title = f"Mean {'' if signed else 'size '}of the paths of {count(len(explanation), 'row')}"
    if len(explanation) == 1:
        title = f"Paths to a prediction of {_prediction(explanation)}"
    table_of = partial(_paths_with_totals, explanation, signed)
    ax, table = _draw(ax, table_of, max_features, signed, title + for_class(explanation._labels))
    ax.axhline(len(table.colored) - 0.5, color=INK, linewidth=0.8)
    ax.axvline(len(table.colored) - 0.5, color=INK, linewidth=0.8)
    _matplotlib.label_axes(ax, "Input through which it reaches the model", "Feature")
    if footnote:
        _matplotlib.footnote(ax, _on_errors(explanation))
    return ax


def interactions(
    result: InteractionExplanation,
    row: int | None = None,
    *,
    max_features: int | None = 10,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw what each pair of inputs does together, and in outlined cells what each does alone.

    Only the pairs are coloured, so that weak ones show beside strong main effects. Each number has
    its uncertainty under it, and is pale if it lies within two of those of zero.

    Parameters
    ----------
    result : InteractionExplanation
        Of several classes, the one with the highest prediction is drawn; ``for_target`` picks
        another.
    row : int, optional
        The position of one row. None draws the mean size over all rows.
    max_features : int or None, default=10
        How many features to draw, those of the strongest pairs first. A small panel draws only as
        many as leave its numbers legible.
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
    >>> ax = plot.interactions(explainer.explain_interactions(X[:5]))
    >>> ax.get_title()
    'Mean size of the interactions of 5 rows'
    """
    result = one_class(result, InteractionExplanation, "explain_interactions(X)", row)
    title = f"Mean size of the interactions of {count(len(result), 'row')}"
    if len(result) == 1:
        title = f"Interactions in a prediction of {_prediction(result)}"
    table_of = partial(_lower_half, result)
    ax, table = _draw(ax, table_of, max_features, False, title + for_class(result._labels))
    if footnote:
        left_out = _matplotlib.not_shown(len(result.feature_names) - len(table.values))
        _matplotlib.footnote(ax, "Outlined cells are main effects.", left_out, _on_errors(result))
    return ax


def _paths_with_totals(result: PathExplanation, signed: bool, max_features: int | None) -> _Table:
    """Return the paths, with the ASVs in a last column and the marginal values in a last line."""
    mean = mean_signed if signed else mean_absolute
    explanation = result.explanation
    cells, cell_errors = result._summary(signed)
    asvs, asv_errors = mean(explanation.values, noise_of(explanation), shown_errors(explanation))
    noise = result.marginal_std_errors
    marginal, marginal_errors = mean(result.marginal_values, noise, noise)
    values = np.block([[cells, asvs[:, None]], [marginal, 0]])
    errors = np.block([[cell_errors, asv_errors[:, None]], [marginal_errors, 0]])

    sizes = np.abs(cells).sum(axis=0) + np.abs(cells).sum(axis=1)
    kept, others = split_largest(sizes, max_features)
    groups = [[j] for j in np.sort(kept)] + [others] * bool(len(others)) + [[len(cells)]]
    merge = np.array([np.isin(np.arange(len(values)), group) for group in groups], dtype=float)
    values = merge @ values @ merge.T
    values[-1, -1] = np.nan  # the corner is no total
    first = [group[0] for group in groups]
    errors = errors[np.ix_(first, first)]
    names = shorten_all([result.feature_names[j] for j in np.sort(kept)], _NAME_WIDTH)
    if len(others):
        errors[-2] = errors[:, -2] = np.nan  # the errors of different paths are correlated
        names.append(count(len(others), "other"))
    return _Table(values, errors, values[:-1, :-1], [*names, "marginal value"], [*names, "ASV"])


def _lower_half(result: InteractionExplanation, max_features: int | None) -> _Table:
    """Return each pair once, and the main effects, for the features of the strongest pairs."""
    values, errors = result._summary()
    pairs = values - np.diag(np.diag(values))
    by_main_effect = np.argsort(-np.abs(np.diag(values)), kind="stable")  # which settles ties
    strongest, _ = split_largest(np.abs(pairs).max(axis=1)[by_main_effect], max_features)
    kept = by_main_effect[strongest]
    cells = np.ix_(kept, kept)
    lower = np.where(np.tri(len(kept)), values[cells], np.nan)
    names = [result.feature_names[j] for j in kept]
    return _Table(lower, errors[cells], np.tril(pairs[cells]), names, names)


def _draw(
    ax: Axes | None,
    table_of: Callable[[int | None], _Table],
    max_features: int | None,
    signed: bool,
    title: str,
) -> tuple[Axes, _Table]:
    """Draw the table of ``max_features``, or of as many as are legible. Return that table too."""
    table = table_of(max_features)
    n = len(table.values)
    margin = 0.075 * min(max(map(len, table.row_names)), _NAME_WIDTH)  # inches, for the names
    ax = _matplotlib.given_or_new(ax, 1.6 + 0.46 * n + margin / 2, max(6, 1.2 + 0.66 * n + margin))
    width, height = panel_size(ax)
    # In a small panel, the names and the labels take about half of each side.
    width = max(0.55 * width, width - 72 * (1 + margin))
    height = max(0.5 * height, height - 72 * (1.4 + margin / 2))
    # The font that would fill the room with one cell: two lines of eight or nine digits.
    largest_font = min(width / (8.5 * DIGIT), height / (2 * LINE))
    n_legible = max(int(largest_font / SMALLEST_FONT), 3)
    for n_features in range(n_legible, 0, -1):
        if len(table.values) > n_legible:
            table = table_of(n_features)
    n = len(table.values)
    size = min(largest_font / n, _matplotlib.font_size("small"))

    _fill_cells(ax, table, signed, size)
    _matplotlib.name_rows(ax, table.row_names)
    _matplotlib.name_columns(ax, table.column_names)
    ax.tick_params(length=0, labelsize=min(1.3 * size, _matplotlib.font_size("ytick.labelsize")))
    ax.spines[:].set_visible(False)
    ax.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5))
    ax.set_title(escape(wrap(title, width, _matplotlib.font_size("medium"))), size="medium")
    return ax, table


def _fill_cells(ax: Axes, table: _Table, signed: bool, size: float) -> None:
    """Colour the cells, outline the diagonal, and write the numbers in a font of this size."""
    limit = np.abs(table.colored).max() or 1.0
    ax.imshow(table.colored, cmap=_SIGNED, vmin=-limit, vmax=limit, aspect="auto")
    for k in range(len(table.colored)):
        outline = {"fill": False, "color": GREY, "linewidth": 0.8, "clip_on": False}
        ax.add_patch(Rectangle((k - 0.5, k - 0.5), 1, 1, **outline))  # type: ignore[arg-type]
    is_dark = np.pad(np.abs(table.colored) > _DARK * limit, (0, 1))
    # An unknown error compares as false, so its number does not stand out as if it were sure.
    is_clear = np.abs(table.values) > 2 * table.errors
    cells = np.nonzero(~np.isnan(table.values))
    texts = format_estimates(table.values[cells], table.errors[cells], signed=signed)
    for i, j, text in zip(*np.array(cells).tolist(), texts, strict=True):
        strong, pale = ("white", "#ffffffd0") if is_dark[i, j] else ("black", "#00000090")
        color = strong if is_clear[i, j] else pale
        value, _, error = text.partition(" ")
        ax.add_artist(CellText(value, (j, i), 0.45 * size if error else 0, size, color))
        if error:
            ax.add_artist(CellText(error, (j, i), -0.7 * size, 0.8 * size, color))


def _prediction(result: PathExplanation | InteractionExplanation) -> str:
    """Write the only row's prediction with the digits that its explanation gives it."""
    explanation = result._labels
    resolution = resolution_of(explanation.values[0], shown_errors(explanation)[0])
    return format_number(explanation.predictions[0], resolution)


def _on_errors(result: PathExplanation | InteractionExplanation) -> str:
    meaning = error_meaning(result, averaged=len(result) > 1)
    return f"Pale numbers may be zero. {meaning}" if meaning else ""


class CellText(Annotation):
    """Text that shrinks if its cell turns out narrower than was planned."""

    def __init__(self, text: str, cell: tuple[int, int], rise: float, size: float, color: str):
        super().__init__(text, cell, (0, rise), textcoords="offset points", color=color)
        self.set(ha="center", va="center", size=size, in_layout=False)
        self.planned = size

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        width = ax.bbox.width / np.ptp(ax.get_xlim()) / renderer.points_to_pixels(1)
        self.set_fontsize(min(self.planned, width / (DIGIT * (len(self.get_text()) + 0.5))))
        super().draw(renderer)
