"""The picture of a diagnosis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._results import Diagnosis
from .._results.display._names import split_largest
from .._results.display._numbers import format_share
from . import _matplotlib
from ._input import check_result, value_noun
from ._matplotlib import BLUE, INK, RED


def diagnosis(
    result: Diagnosis,
    *,
    max_features: int | None = 15,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature's mean absolute ASV, its likely error, and how the ordering changes it.

    Parameters
    ----------
    result : Diagnosis
        The red part of a bar is the feature's ``error_by_feature``, as a share of the bar.
    max_features : int or None, default=15
        How many features to show, the largest under any of the orderings first.
    footnote : bool, default=True
        Whether to say under the plot what the overall error is.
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
    >>> ax = plot.diagnosis(explainer.diagnose(X))
    >>> ax.get_xlabel()
    'Mean |Shapley value|'
    """
    check_result(result, Diagnosis, "diagnose(X)")
    kept, others = split_largest(np.nanmax(result.ordering_effect, axis=1), max_features)
    names = [result.feature_names[k] for k in kept]
    sizes = result.ordering_effect[kept]
    errors = result.error_by_feature[kept]
    y = np.arange(len(kept))
    ax = _matplotlib.given_or_new(ax, 1.8 + 0.32 * len(kept), _matplotlib.width_for(names) + 0.8)

    drawn: dict[str, Any] = {"as explained": ax.barh(y, sizes[:, 0], 0.66, color=BLUE, alpha=0.45)}
    if (errors > 0).any():
        widths = sizes[:, 0] * np.nan_to_num(errors).clip(max=1)
        drawn["likely error"] = ax.barh(y, widths, 0.66, color=RED)
    if np.isfinite(sizes).all() and (sizes != sizes[:, :1]).any():
        style: Any = {"color": INK, "linestyle": "none", "markersize": 6, "clip_on": False}
        (drawn["no ordering"],) = ax.plot(sizes[:, 1], y, "o", markerfacecolor="white", **style)
        (drawn["reversed"],) = ax.plot(sizes[:, 2], y, "x", **style)
    _matplotlib.name_rows(ax, names)
    beside: Any = {"xycoords": ax.get_yaxis_transform(), "color": INK, "va": "center"}
    beside |= {"xytext": (4, 0), "textcoords": "offset points"}
    beside["size"] = min(_matplotlib.font_size("small"), ax.get_yticklabels()[0].get_fontsize())
    for place, error in enumerate(errors):
        ax.annotate(format_share(error), (1, place), **beside)
    ax.annotate("error", (1, -0.9), weight="bold", annotation_clip=False, **beside)
    ax.set_ylim(top=-1.3)
    ax.set_xlim(left=0)
    ax.set_xlabel(f"Mean |{value_noun(result)}|")
    _matplotlib.legend(ax, [*drawn.values()], [*drawn])
    if footnote:
        overall = f"Overall error, with the model as given: {format_share(result.error)}."
        notes = [_matplotlib.not_shown(len(others)), _matplotlib.on_zeros(result), overall]
        _matplotlib.footnote(ax, *notes)
    return ax
