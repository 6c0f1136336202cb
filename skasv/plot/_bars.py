"""Bars of each feature's importance, and the running sum of global values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._results import Explanation, GlobalExplanation
from .._results._errors import error_meaning, shown_errors
from .._results.display._names import fold_others, shorten_all, split_largest
from . import _matplotlib
from ._fitting import LINE, escape, panel_size
from ._input import check_result, value_noun
from ._matplotlib import INK

_Result = Explanation | GlobalExplanation
SMALLEST_NAME = 7  # points; it is better to name fewer features than to use a smaller font


def bar(
    results: _Result | Sequence[_Result] | Mapping[Any, _Result],
    *,
    max_features: int | None = 15,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature's importance, with error bars of one standard error.

    Parameters
    ----------
    results : GlobalExplanation or Explanation, or a list or {label: result} of one kind
        Several results stand side by side, matched by feature name. An Explanation shows its
        :meth:`~skasv.Explanation.mean_absolute` values, with one bar for each class if it holds
        several. Error bars come from ``uncertainty``; the footnote says what they cover.
    max_features : int or None, default=15
        How many features to name. The others are summed in one bar, without an error bar.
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
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> model = lambda X: X[:, 0] * X[:, 1] + X[:, 2]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    >>> ax = plot.bar(explainer.explain(X))
    >>> ax.get_xlabel()
    'Mean |Shapley value|'
    """
    labels, items = _labelled(results)
    if len({isinstance(item, Explanation) for item in items}) > 1:
        raise TypeError("Local and global ASVs have different units. Call bar once for each kind.")
    is_local = isinstance(items[0], Explanation)
    if is_local:
        labels, items = _split_classes(labels, items)
    names = list(dict.fromkeys(name for item in items for name in item.feature_names))
    values, errors = np.full((2, len(items), len(names)), np.nan)
    positions = {name: j for j, name in enumerate(names)}
    for i, item in enumerate(items):
        at = [positions[name] for name in item.feature_names]
        values[i, at], errors[i, at] = (
            item.mean_absolute() if is_local else (item.values, shown_errors(item))
        )
    kept, _ = split_largest(np.nan_to_num(np.abs(values)).max(axis=0), max_features)
    names, values, errors = fold_others(names, values, errors, kept)

    height = 1.4 + values.shape[1] * (0.18 + 0.12 * len(items))
    ax = _matplotlib.given_or_new(ax, height, _matplotlib.width_for(names))
    colors = _matplotlib.distinct_colors(len(items))
    thickness = 0.76 / len(items)
    handles = []
    for i, (value, error) in enumerate(zip(values, errors, strict=True)):
        y = np.arange(len(value)) + (i - (len(items) - 1) / 2) * thickness
        is_listed = ~np.isnan(value)
        handles.append(ax.barh(y[is_listed], value[is_listed], height=thickness, color=colors[i]))
        _matplotlib.error_bars(ax, value, y, error, are_sizes=is_local)
    ax.axvline(0, color=INK, linewidth=0.8)
    _matplotlib.name_rows(ax, names)
    if footnote:
        meaning = error_meaning(*items, averaged=is_local and max(map(len, items)) > 1)
        _matplotlib.footnote(ax, _matplotlib.on_zeros(*items), meaning)
    noun = value_noun(*items)
    _matplotlib.label_axes(
        ax, f"Mean |{noun}|" if is_local else f"Global {noun} ({_measure(items)})"
    )
    _matplotlib.legend(ax, handles[: len(labels)], labels)
    return ax


def cumulative(
    results: GlobalExplanation | Sequence[GlobalExplanation] | Mapping[Any, GlobalExplanation],
    *,
    reference: Mapping[int, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the running sum of global ASVs, with causes ahead of their effects.

    There is no error band: errors of different features are correlated, so their standard
    errors do not determine that of a sum. If there is no room to name every feature, those with
    the largest steps are named.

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

    Examples
    --------
    >>> import numpy as np
    >>> from skasv import AsymmetricShapleyExplainer, plot
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> model = lambda X: X[:, 0] * X[:, 1] + X[:, 2]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    >>> ax = plot.cumulative(explainer.explain_global(X, model(X)))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['none', 'x0', 'x1', 'x2']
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
    most_names = int(0.7 * panel_size(ax)[0] / (LINE * SMALLEST_NAME))  # the rest is margin
    names_all = len(x) <= most_names
    running_sum = f"Cumulative {value_noun(*items)}"
    handles: list[Any] = []
    for item in items:
        sums = np.append(0, np.cumsum(item.values[order]))
        handles += ax.plot(x, sums, marker="." if names_all else "")
    if reference:
        handles.append(ax.scatter(list(reference), list(reference.values()), c=INK, zorder=3))
        labels = [*(labels or [running_sum]), "Retrained models"]
    if names_all:
        _matplotlib.name_columns(ax, ["none", *(names[k] for k in order)])
    else:
        steps = np.max([np.abs(item.values[order]) for item in items], axis=0)
        named = _largest_apart(steps, distance=len(x) / most_names)
        texts = map(escape, shorten_all([names[k] for k in order[named]], 14))
        ax.set_xticks(named + 1, list(texts), rotation=90, size=SMALLEST_NAME)
    summed = "Features summed, up to and including"
    _matplotlib.label_axes(ax, summed, f"{running_sum} ({_measure(items)})")
    _matplotlib.legend(ax, handles[: len(labels)], labels)
    return ax


def _largest_apart(sizes: np.ndarray, distance: float) -> np.ndarray:
    """Return the positions of the largest sizes, passing over any too near a larger one."""
    chosen: list[int] = []
    for position in np.argsort(-sizes, kind="stable"):
        if all(abs(position - other) >= distance for other in chosen):
            chosen.append(position)
    return np.sort(chosen)


def _labelled(results: Any) -> tuple[list[str], list[Any]]:
    """Return legend labels, of which a lone result has none, and the results."""
    if isinstance(results, Mapping):
        labels = [str(label) for label in results]
        items = list(results.values())
    else:
        items = list(results) if isinstance(results, list | tuple) else [results]
        labels = [f"Result {i + 1}" for i in range(len(items))] if len(items) > 1 else []
    if not items:
        raise ValueError("There is nothing to draw. Pass at least one result.")
    for item in items:
        if not isinstance(item, _Result):
            raise TypeError(
                f"Expected a result of explain or explain_global; got {type(item).__name__}."
            )
    return labels, items


def _split_classes(labels: list[str], items: list[Explanation]) -> tuple[list[str], list[Any]]:
    """Give each class of an explanation of several its own label and explanation."""
    named = []
    for label, item in zip(labels or [""], items, strict=True):
        check_result(item)
        classes = [""]
        if item.values.ndim == 3:
            classes = [f"{item._target_noun} {name}" for name in item._classes()]
        named += [", ".join(filter(None, [label, name])) for name in classes]
    return named if any(named) else [], [each for item in items for each in item._per_class()]


def _measure(results: list[GlobalExplanation]) -> str:
    return " / ".join(dict.fromkeys(result.measure for result in results))
