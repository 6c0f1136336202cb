"""The table of interactions, as a heat map of its lower half."""

import numpy as np
from matplotlib.axes import Axes

from .._results import InteractionExplanation
from .._results._base import error_meaning
from .._results.display._names import count, split_largest
from .._results.display._numbers import format_estimates, format_number
from . import _matplotlib
from ._cells import CellText, color_cells, text_color
from ._fitting import DIGIT, LINE, SMALLEST_FONT, escape, panel_size, wrap
from ._input import for_class, one_class

_CELL = 7 * DIGIT, 1.3 * LINE  # the room for a number, in font sizes


def interactions(
    result: InteractionExplanation,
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
    size = min(size / len(kept), _matplotlib.font_size("small"))

    is_dark = color_cells(ax, np.tril(pairs[np.ix_(kept, kept)]))
    lines, columns = np.tril_indices(len(kept))
    cells = kept[lines], kept[columns]
    texts = format_estimates(values[cells], errors[cells], signed=False)
    for i, j, value, error, text in zip(
        lines, columns, values[cells], errors[cells], texts, strict=True
    ):
        color = text_color(value, error, is_dark[i, j])
        ax.add_artist(CellText(text.partition(" ±")[0], (int(j), int(i)), 0, size, color))
    names = [result.feature_names[j] for j in kept]
    _matplotlib.name_rows(ax, names)
    _matplotlib.name_columns(ax, names)
    title = f"Mean size of the interactions of {count(len(result), 'row')}"
    if len(result) == 1:
        title = f"Interactions in a prediction of {format_number(result.predictions[0])}"
    title = wrap(title + for_class(result.marginal), room[0], _matplotlib.font_size("medium"))
    ax.set_title(escape(title), size="medium")
    if footnote:
        n_others = len(values) - len(kept)
        notes = ["Outlined cells are main effects."]
        if n_others:
            notes.append(f"Not shown: {count(n_others, 'feature')}.")
        if meaning := error_meaning(result, averaged=len(result) > 1):
            notes.append(f"Pale numbers may be zero. {meaning}")
        _matplotlib.footnote(ax, " ".join(notes))
    return ax
