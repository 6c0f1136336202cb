"""The table of paths, as a heat map with its two sets of totals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.text import Annotation

from .._results._display import count, format_number, shorten_all, split_largest
from .._results._uncertain import error_meaning
from .._results._values import PathValues
from . import _matplotlib
from ._fitting import DIGIT, LINE, SMALLEST_FONT, escape, panel_size, wrap
from ._input import check_row, for_class
from ._matplotlib import BLUE, GREY, INK, RED

_SIGNED = LinearSegmentedColormap.from_list("skasv_signed", [BLUE, "white", RED], N=255)
_PALE = "#00000088"  # translucent, so that it can be read on any cell
_NAME_WIDTH = 30  # characters; longer names would crowd out the cells
_CELL = 8.5 * DIGIT, 2 * LINE  # the room for a value above its error, in font sizes


def paths(
    explanation: PathValues,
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
    """
    if not isinstance(explanation, PathValues):
        got = type(explanation).__name__
        raise TypeError(f"This plot needs the result of explain_paths(X); got {got}.")
    if not len(explanation):
        raise ValueError("There is nothing to draw. Explain at least one row.")
    if row is not None:
        check_row(row, len(explanation))
        explanation = explanation[row]  # type: ignore[index]
    highest = np.argmax(explanation.explanation.predictions.mean(axis=0))
    explanation, one_row = explanation._per_class()[highest], len(explanation) == 1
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
    limit = np.abs(values[:n, :n]).max() or 1.0
    ax.imshow(values[:n, :n], cmap=_SIGNED, vmin=-limit, vmax=limit, aspect="auto")
    _write_cells(
        ax, values, errors, limit, signed, min(size / (n + 1), _matplotlib.font_size("small"))
    )
    for k in range(n):
        ax.add_patch(Rectangle((k - 0.5, k - 0.5), 1, 1, fill=False, color=GREY, linewidth=0.8))
    ax.axhline(n - 0.5, color=INK, linewidth=0.8)
    ax.axvline(n - 0.5, color=INK, linewidth=0.8)
    _matplotlib.name_rows(ax, [*names, "marginal value"])
    _matplotlib.name_columns(ax, [*names, "ASV"])
    ax.set(xlim=(-0.5, n + 0.5), ylim=(n + 0.5, -0.5), ylabel="Feature")
    _matplotlib.label_axes(ax, "Input through which it reaches the model")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    title = f"Mean {'' if signed else 'size '}of the paths of {count(len(explanation), 'row')}"
    if one_row:
        title = f"Paths to a prediction of {format_number(explanation.explanation.predictions[0])}"
    title = wrap(
        title + for_class(explanation.explanation), room[0], _matplotlib.font_size("medium")
    )
    ax.set_title(escape(title), size="medium")
    if footnote:
        _matplotlib.footnote(ax, error_meaning(explanation))
    return ax


def _with_totals(
    explanation: PathValues, signed: bool, max_features: int | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the table with a last line and column of totals, its errors, and the names."""
    (table, table_errors), (asvs, asv_errors), (marginal, marginal_errors) = explanation._summary(
        signed
    )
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


def _write_cells(
    ax: Axes, values: np.ndarray, errors: np.ndarray, limit: float, signed: bool, size: float
) -> None:
    # One format for all cells, with three digits for the largest, so that sizes compare at a look.
    decimals = 2 - int(np.floor(np.log10(np.abs(values).max() or 1.0)))
    digits = f",.{max(decimals, 0)}f" if -4 < decimals < 6 else ".1e"
    for (i, j), value in np.ndenumerate(values):
        is_total = len(values) - 1 in (i, j)
        if i == j and is_total:
            continue
        rounds_to_zero = np.round([value, errors[i, j]], decimals) == 0
        color = "white" if abs(value) > 0.7 * limit and not is_total else "black"
        if color == "black" and (rounds_to_zero[0] or abs(value) < 2 * errors[i, j]):
            color = _PALE
        has_error = bool(errors[i, j] > 0 and not rounds_to_zero[1])
        text = "0" if rounds_to_zero[0] else format(value, f"{'+' if signed else ''}{digits}")
        ax.add_artist(_CellText(text, (j, i), 0.45 * size * has_error, size, color))
        if has_error:
            error = f"± {errors[i, j]:{digits}}"
            ax.add_artist(_CellText(error, (j, i), -0.7 * size, 0.8 * size, color))


class _CellText(Annotation):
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
