"""The table of interactions, as a heat map of its lower half."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from .._results._display import count, format_number, split_largest
from .._results._interaction_values import InteractionValues
from .._results._uncertain import error_meaning
from . import _matplotlib
from ._fitting import DIGIT, LINE, SMALLEST_FONT, escape, panel_size, wrap
from ._input import for_class
from ._matplotlib import GREY
from ._of_rows import one_class
from ._paths import _PALE, _SIGNED, _CellText

_CELL = 7 * DIGIT, 1.3 * LINE  # the room for a number, in font sizes


def interactions(
    result: InteractionValues,
    row: int | None = None,
    *,
    max_features: int | None = 10,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw what each pair of inputs does together, and in outlined cells what each does alone.

    Only the pairs are coloured, so that weak ones show beside strong main effects. A number is
    pale if it lies within two of its errors of zero.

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
    """
    result = one_class(result, InteractionValues, "explain_interactions(X)", row)
    values, errors = result._summary()
    pairs = values - np.diag(np.diag(values))
    by_own_size = np.argsort(-np.abs(np.diag(values)), kind="stable")  # which settles ties
    kept = by_own_size[split_largest(np.abs(pairs).max(axis=1)[by_own_size], max_features)[0]]
    margin = 0.075 * min(max(len(result.feature_names[j]) for j in kept), 30)
    ax = _matplotlib.given_or_new(
        ax, 1.8 + 0.36 * len(kept) + margin / 2, max(5, 1 + 0.6 * len(kept) + margin)
    )
    width, height = panel_size(ax)
    room = (
        max(0.58 * width, width - 72 * (0.6 + margin)),
        max(0.45 * height, height - 72 * (1.3 + margin / 2)),
    )
    size = min(room[0] / _CELL[0], room[1] / _CELL[1])  # of the font, if there were one cell
    kept = kept[: max(int(size / SMALLEST_FONT), 2)]
    size, shown = min(size / len(kept), _matplotlib.font_size("small")), np.ix_(kept, kept)

    limit = np.abs(pairs).max() or 1.0
    ax.imshow(np.tril(pairs[shown]), cmap=_SIGNED, vmin=-limit, vmax=limit, aspect="auto")
    _write_cells(ax, values[shown], errors[shown], limit, size)
    names = [result.feature_names[j] for j in kept]
    _matplotlib.name_rows(ax, names)
    _matplotlib.name_columns(ax, names)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    title = f"Mean size of the interactions of {count(len(result), 'row')}"
    if len(result) == 1:
        title = f"Interactions in a prediction of {format_number(result.predictions[0])}"
    title = wrap(title + for_class(result.marginal), room[0], _matplotlib.font_size("medium"))
    ax.set_title(escape(title), size="medium")
    if footnote:
        n_others = len(values) - len(kept)
        notes = ["Outlined cells are main effects."]
        notes += [f"Not shown: {count(n_others, 'feature')}."] * bool(n_others)
        notes += [f"Pale numbers may be zero. {error_meaning(result)}"] * bool(errors.any())
        _matplotlib.footnote(ax, " ".join(notes))
    return ax


def _write_cells(
    ax: Axes, values: np.ndarray, errors: np.ndarray, limit: float, size: float
) -> None:
    # One format for all cells, with two digits for the strongest pair, so that sizes compare.
    largest = np.abs(values).max() or 1.0
    decimals = 1 - int(np.floor(np.log10(np.clip(limit, largest / 100, largest))))
    digits = f".{max(decimals, 0)}f" if -3 < decimals < 5 else ".0e"
    for i, j in zip(*np.tril_indices(len(values)), strict=True):
        value, is_zero = values[i, j], np.round(values[i, j], decimals) == 0
        color = _PALE if is_zero or abs(value) < 2 * errors[i, j] else "black"
        if i == j:
            ax.add_patch(Rectangle((j - 0.5, i - 0.5), 1, 1, fill=False, color=GREY, linewidth=0.8))
        elif abs(value) > 0.7 * limit and color == "black":
            color = "white"
        text = "0" if is_zero else format(value, digits)
        ax.add_artist(_CellText(text, (int(j), int(i)), 0, size, color))
