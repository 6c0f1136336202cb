"""Bars, waterfalls, swarms and curves of local and global values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.lines import Line2D

from .._results import _display
from .._results._display import Column, find_feature, fold_others, format_number, split_largest
from .._results._explanation import Explanation, GlobalExplanation
from . import _matplotlib
from ._matplotlib import literal

_Result = Explanation | GlobalExplanation

_BLUE, _RED, _GREY, _INK = "#2878c8", "#d93a4f", "#a6a6a6", "#444444"
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("skasv", [_BLUE, _RED]).with_extremes(bad=_GREY)


def bar(
    results: _Result | Sequence[_Result] | Mapping[Any, _Result],
    *,
    max_features: int | None = 15,
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature's importance, with error bars of one standard error.

    Parameters
    ----------
    results : GlobalExplanation or Explanation, or a list or {label: result} of one kind
        Several results stand side by side, matched by feature name. An Explanation shows the
        mean absolute ASV, with the standard error of that mean over its rows.
    max_features : int or None, default=15
        How many features to name. The others are summed in one bar, without an error bar.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    labels, items = _labelled(results)
    if len({isinstance(item, Explanation) for item in items}) > 1:
        raise TypeError("Local and global ASVs have different units. Call bar once for each kind.")
    names = list(dict.fromkeys(name for item in items for name in item.feature_names))
    values, errors = np.full((2, len(items), len(names)), np.nan)
    positions = {name: j for j, name in enumerate(names)}
    for i, item in enumerate(items):
        at = [positions[name] for name in item.feature_names]
        values[i, at], errors[i, at] = _importance(item)
    kept, others = split_largest(np.nan_to_num(np.abs(values)).max(axis=0), max_features)
    values, errors = fold_others(values, kept, others), fold_others(errors, kept, others)
    errors[:, len(kept) :] = np.nan  # Errors of different features are correlated.

    ax = _matplotlib.given_or_new(ax, height=1.2 + values.shape[1] * (0.18 + 0.12 * len(items)))
    thickness, handles = 0.76 / len(items), []
    for i, (value, error) in enumerate(zip(values, errors, strict=True)):
        y = np.arange(len(value)) + (i - (len(items) - 1) / 2) * thickness
        has = ~np.isnan(value)
        handles.append(ax.barh(y[has], value[has], height=thickness, color=f"C{i}"))
        has &= error > 0
        if has.any():
            ax.errorbar(value[has], y[has], xerr=error[has], fmt="none", color=_INK, elinewidth=1)
    ax.axvline(0, color=_INK, linewidth=0.8)
    _matplotlib.name_rows(ax, [names[j] for j in kept], others)
    local = isinstance(items[0], Explanation)
    ax.set_xlabel(literal("Mean |ASV|" if local else f"Global ASV ({_measure(items)})"))
    _matplotlib.legend(ax, handles[: len(labels)], labels)
    return ax


def waterfall(
    explanation: Explanation, row: int = 0, *, max_features: int | None = 10, ax: Axes | None = None
) -> Axes:
    """Draw how one row's ASVs lead from the base value (top) to the prediction (bottom).

    Parameters
    ----------
    explanation : Explanation
        Each bar is labelled with its ASV and, if it has one, its standard error.
    row : int, default=0
        The position of the row.
    max_features : int or None, default=10
        How many features to name. The others are summed in one bar.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _check_local(explanation)
    if not isinstance(row, int | np.integer) or not -len(explanation) <= row < len(explanation):
        raise ValueError(f"row must be a position from 0 to {len(explanation) - 1}; got {row!r}.")
    kept, others = split_largest(np.abs(explanation.values[row]), max_features)
    steps = fold_others(explanation.values[[row]], kept, others)[0]
    base, prediction = explanation.base_values[row], explanation.predictions[row]
    edges = base + np.append(0, np.cumsum(steps))

    ax = _matplotlib.given_or_new(ax, height=1.5 + 0.34 * len(steps))
    ax.use_sticky_edges = False
    y = np.arange(len(steps))
    ax.barh(y, steps, left=edges[:-1], height=0.66, color=[_RED if s > 0 else _BLUE for s in steps])
    joints = np.arange(len(edges))
    ax.vlines(edges, joints - 1.33, joints + 0.33, color=_GREY, linewidth=0.8, zorder=0)
    for i, step in enumerate(steps):
        text = format_number(step, signed=True)
        if i < len(kept) and (error := explanation.std_errors[row, kept[i]]) > 0:
            text += f" ± {format_number(error)}"
        _matplotlib.write(ax, text, (edges[i : i + 2].max(), i), size="small")
    _matplotlib.write(ax, f"base value {format_number(base)}", (base, -1))
    _matplotlib.write(ax, f"prediction {format_number(prediction)}", (edges[-1], len(steps)))
    cells = map(_display.format_value, explanation.feature_values[row, kept])
    names = [f"{explanation.feature_names[j]} = {c}" for j, c in zip(kept, cells, strict=True)]
    _matplotlib.name_rows(ax, names, others)
    span = np.ptp(edges) or abs(base) or 1.0
    ax.set_xlim(edges.min() - 0.05 * span, edges.max() + 0.45 * span)  # Room for the labels.
    ax.set_ylim(len(steps) + 0.5, -1.5)
    ax.set_xlabel(literal("Model output" + _for_class(explanation, [row])))
    return ax


def beeswarm(
    explanation: Explanation, *, max_features: int | None = 10, ax: Axes | None = None
) -> Axes:
    """Draw the ASVs of all rows, one swarm per feature.

    Parameters
    ----------
    explanation : Explanation
        Colour shows the rank of a number or date within its feature. Categories have no order,
        so they are grey, as are missing values; :func:`dependence` tells them apart.
    max_features : int or None, default=10
        How many features to name. The others are summed, row by row, in one swarm.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _check_local(explanation)
    kept, others = split_largest(np.abs(explanation.values).mean(axis=0), max_features)
    values = fold_others(explanation.values, kept, others)
    ranks = np.full(values.shape, np.nan)
    for i, j in enumerate(kept):
        ranks[:, i] = _display.rank_values(explanation.feature_values[:, j])

    ax = _matplotlib.given_or_new(ax, height=1.4 + 0.42 * values.shape[1])
    ax.axvline(0, color=_INK, linewidth=0.8, zorder=0)
    for i, x in enumerate(values.T):
        y = i + _display.swarm_offsets(x, np.ptp(values))
        points = _matplotlib.dots(ax, x, y, c=ranks[:, i], cmap=_LOW_TO_HIGH, vmin=0, vmax=1)
    if not np.isnan(ranks).all():
        scale = ax.figure.colorbar(points, ax=ax, aspect=40, pad=0.02)
        scale.set_ticks([0, 1], labels=["low", "high"])
        grey = np.isnan(ranks[:, : len(kept)]).any()
        scale.set_label("Feature value" + "\n(grey: category or missing)" * int(grey), labelpad=-12)
    _matplotlib.name_rows(ax, [explanation.feature_names[j] for j in kept], others)
    ax.set_xlabel(literal("ASV" + _for_class(explanation)))
    return ax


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
        Missing and infinite values get labelled places of their own on the axis.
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
    _check_local(explanation)
    j = find_feature(explanation.feature_names, feature)
    k = None if color is None else find_feature(explanation.feature_names, color)
    name, column = _column(explanation, j, max_levels=20)
    y = explanation.values[:, j]
    ax = _matplotlib.given_or_new(ax, height=4.2)
    ax.axhline(0, color=_INK, linewidth=0.8, zorder=0)
    x = (
        _matplotlib.place_levels(ax, column, y)
        if column.levels
        else _matplotlib.place_numbers(ax, column)
    )
    ax.set_xlabel(literal(name))
    ax.set_ylabel(literal(f"ASV of {explanation.feature_names[j]}{_for_class(explanation)}"))
    if k is None:
        _matplotlib.dots(ax, x, y, color=_BLUE)
        return ax

    name, shade = _column(explanation, k, max_levels=7)
    finite = np.isfinite(shade.numbers)
    if shade.levels or not finite.any():
        colors = [f"C{code}" for code in range(len(shade.levels))] + [_GREY]
        codes = np.where(finite, shade.numbers, len(shade.levels)).astype(int)
        _matplotlib.dots(ax, x, y, color=to_rgba_array(colors)[codes])
        levels = shade.levels + ["missing"] * int(not finite.all())
        keys = [Line2D([], [], color=c, marker="o", linestyle="") for c in colors]
        _matplotlib.legend(ax, keys[: len(levels)], levels, title=literal(name))
    else:
        shades = np.clip(shade.numbers, shade.numbers[finite].min(), shade.numbers[finite].max())
        points = _matplotlib.dots(ax, x, y, c=shades, cmap=_LOW_TO_HIGH)
        scale = ax.figure.colorbar(points, ax=ax, aspect=40, pad=0.02, label=literal(name))
        if shade.kind == "date":
            _matplotlib.date_ticks(scale.ax.yaxis)
    return ax


def cumulative(
    results: GlobalExplanation | Sequence[GlobalExplanation] | Mapping[Any, GlobalExplanation],
    *,
    reference: Mapping[int, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the running sum of global ASVs, with causes ahead of their effects.

    There is no error band: errors of different features are correlated, so their standard
    errors do not determine that of a sum.

    Parameters
    ----------
    results : GlobalExplanation, or a list or {label: result} of them
        One curve each. All must list the same features, and all follow the first one's order.
    reference : dict, optional
        ``{number of leading features: gain over no features}`` of models retrained on just
        those features. With a sequential ordering the curve should pass near these points.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    labels, items = _labelled(results)
    if not all(isinstance(item, GlobalExplanation) for item in items):
        raise TypeError("cumulative draws global ASVs. Pass the result of explain_global(X, y).")
    names = list(items[0].feature_names)
    if any(list(item.feature_names) != names for item in items):
        raise ValueError("The results differ in their features or their order. Draw each alone.")
    x = np.arange(len(names) + 1)
    order = x[:-1] if items[0].order is None else items[0].order
    if reference is not None and not (isinstance(reference, Mapping) and set(reference) <= set(x)):
        raise ValueError(
            f"reference must be a dict of gains whose keys count leading features, 0 to {x[-1]}."
        )

    ax = _matplotlib.given_or_new(ax, height=4.2)
    few = len(names) <= 20
    handles: list[Any] = []
    for item in items:
        handles += ax.plot(
            x, np.append(0, np.cumsum(item.values[order])), marker="." if few else ""
        )
    if reference:
        handles.append(ax.scatter(list(reference), list(reference.values()), c=_INK, zorder=3))
        labels = [*(labels or ["Cumulative ASV"]), "Retrained models"]
    if few:
        _matplotlib.name_columns(ax, ["none", *(names[k] for k in order)])
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=[1, 2, 2.5, 5, 10]))
    ax.set_xlabel("Features summed, up to and including" if few else "Number of leading features")
    ax.set_ylabel(literal(f"Cumulative ASV ({_measure(items)})"))
    _matplotlib.legend(ax, handles[: len(labels)], labels)
    return ax


def _labelled(results: Any) -> tuple[list[str], list[Any]]:
    """Return legend labels, of which a lone result has none, and the results."""
    if isinstance(results, Mapping):
        labels, items = [str(label) for label in results], list(results.values())
    else:
        items = list(results) if isinstance(results, list | tuple) else [results]
        labels = [f"Result {i + 1}" for i in range(len(items))] if len(items) > 1 else []
    if not items:
        raise ValueError("There is nothing to draw. Pass at least one result.")
    for item in items:
        if not isinstance(item, Explanation | GlobalExplanation):
            raise TypeError(
                f"Expected a result of explain or explain_global; got {type(item).__name__}."
            )
    return labels, items


def _check_local(explanation: Any) -> None:
    if not isinstance(explanation, Explanation):
        got = f"{type(explanation).__module__.partition('.')[0]}.{type(explanation).__name__}"
        raise TypeError(f"This plot needs the result of the explainer's explain(X); got {got}.")
    if explanation.values.ndim == 3:
        raise ValueError("This explanation has several classes. Pick one with for_target(label).")
    if not len(explanation):
        raise ValueError("There is nothing to draw. Explain at least one row.")


def _column(explanation: Explanation, j: int, max_levels: int) -> tuple[str, Column]:
    """Return a feature's axis label and its values in matplotlib's units."""
    column = _display.read_column(explanation.feature_values[:, j])
    column = _display.merge_rare_levels(column, max_levels)
    if column.kind == "date":  # matplotlib's epoch is a setting.
        column = column._replace(numbers=column.numbers + dates.date2num(np.datetime64(0, "D")))
    return explanation.feature_names[j] + (" (days)" if column.kind == "duration" else ""), column


def _importance(result: Explanation | GlobalExplanation) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(result, GlobalExplanation):
        return result.values, result.std_errors
    _check_local(result)
    sizes = np.abs(result.values)
    if len(result) == 1:
        return sizes[0], result.std_errors[0]
    # Each row has its own noise, so the spread between rows already includes it.
    return sizes.mean(axis=0), sizes.std(axis=0, ddof=1) / np.sqrt(len(result))


def _measure(results: list[GlobalExplanation]) -> str:
    return " / ".join(dict.fromkeys(result.measure for result in results))


def _for_class(explanation: Explanation, rows: Any = slice(None)) -> str:
    if explanation.targets is None:
        return ""
    first, *more = set(map(str, explanation.targets[rows]))
    return " (class varies by row)" if more else f" (class {first})"
