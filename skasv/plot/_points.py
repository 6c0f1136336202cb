"""Plots with one point for each row."""

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._results import _display
from .._results._display import Column, count, find_feature, fold_others, split_largest
from .._results._values import LocalValues
from . import _matplotlib
from ._input import check_local, for_class
from ._matplotlib import BLUE, GREY, INK, LOW_TO_HIGH, literal


def beeswarm(
    explanation: LocalValues,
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
        levels, the first by name is blue. Other categories are grey, as are missing values;
        :func:`dependence` tells them apart. With several classes, a feature has a swarm for each.
    max_features : int or None, default=10
        How many features to name. The others are summed, row by row, in one swarm.
    footnote : bool, default=True
        Whether to say under the plot what the colours of categories mean.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_local(explanation)
    sizes = explanation.mean_absolute()[0]
    kept, others = split_largest(sizes.reshape(len(sizes), -1).sum(axis=1), max_features)
    names = [explanation.feature_names[j] for j in kept]
    names += [count(len(others), "other feature")] * bool(len(others))
    values = np.stack([fold_others(e.values, kept, others) for e in explanation._per_class()], 2)
    ranks: np.ndarray = np.full(values.shape, np.nan)
    columns = [explanation._column(j) for j in kept]
    for i, column in enumerate(columns):
        ranks[:, i] = _display.rank_values(column)[:, None]
    key = _color_key(names, columns, np.isnan(ranks[:, : len(kept)]).any())
    n_classes, swarm_height = values.shape[2], 0.42
    if explanation.values.ndim == 3:
        names = [f"{name}, class {label}" for name in names for label in explanation._classes()]
        swarm_height = 0.26
    values, ranks = values.reshape(len(values), -1), ranks.reshape(len(values), -1)

    height = 1.4 + swarm_height * len(names)
    ax = _matplotlib.given_or_new(ax, height, _matplotlib.width_for(names))
    ax.axvline(0, color=INK, linewidth=0.8, zorder=0)
    for i, x in enumerate(values.T):
        y = i + _display.swarm_offsets(x, np.ptp(values))
        points = _matplotlib.dots(ax, x, y, c=ranks[:, i], cmap=LOW_TO_HIGH, vmin=0, vmax=1)
        if n_classes > 1 and i and not i % n_classes:
            ax.axhline(i - 0.5, color=GREY, linewidth=0.5)
    if not np.isnan(ranks).all():
        scale = ax.figure.colorbar(points, ax=ax, aspect=40, pad=0.02)
        scale.set_ticks([0, 1], labels=["low", "high"])
        scale.set_label("Feature value", labelpad=-12)
    _matplotlib.name_rows(ax, names)
    _matplotlib.label_axes(ax, "ASV" + for_class(explanation))
    if footnote and key:
        _matplotlib.footnote(ax, key)
    return ax


def _color_key(names: list[str], columns: list[Column], has_grey: bool) -> str:
    """Say which level is red, unless False and True make that plain."""
    red = [
        f"{name} = {_display.shorten_all(column.levels, 20)[1]}"
        for name, column in zip(_display.shorten_all(names, 30), columns, strict=False)
        if len(column.levels) == 2 and column.levels != ["False", "True"]
    ]
    sentences = [f"Red: {'; '.join(red)}."] * bool(red) + ["Grey: category or missing."] * int(
        has_grey
    )
    return " ".join(sentences)


def dependence(
    explanation: LocalValues,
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
        A name or position. Past 20 categories, the rarest share one place.
    color : str or int, optional
        A second feature to colour the points by. Its missing values are grey.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_local(explanation)
    j = find_feature(explanation.feature_names, feature)
    k = None if color is None else find_feature(explanation.feature_names, color)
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
        _matplotlib.place_levels(ax, column, y)
        if column.levels
        else _matplotlib.place_numbers(ax, column)
    )
    _matplotlib.label_axes(
        ax, name, f"ASV of {explanation.feature_names[j]}{for_class(explanation)}"
    )
    if several:
        codes = np.tile(np.arange(n_classes, dtype=float), len(explanation))
        _colored_dots(ax, x, y, "class", Column("category", codes, explanation._classes()))
    elif k is None:
        _matplotlib.dots(ax, x, y, color=BLUE)
    else:
        _colored_dots(ax, x, y, *_column(explanation, k, max_levels=7))
    return ax


def _colored_dots(ax: Axes, x: np.ndarray, y: np.ndarray, name: str, shade: Column) -> None:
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
            _matplotlib.date_ticks(scale.ax.yaxis)


def _column(explanation: LocalValues, j: int, max_levels: int) -> tuple[str, Column]:
    """Return a feature's axis label and its values in matplotlib's units."""
    column = _display.merge_rare_levels(explanation._column(j), max_levels)
    if column.kind == "date":  # matplotlib's epoch is a setting.
        column = column._replace(numbers=column.numbers + dates.date2num(np.datetime64(0, "D")))
    return explanation.feature_names[j] + (" (days)" if column.kind == "duration" else ""), column
