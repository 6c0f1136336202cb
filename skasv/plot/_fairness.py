"""The plot of an audit: each group's gap, and how much of it is resolved."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._results._fairness_report import TOO_FEW_ROWS, FairnessReport
from .._results.display._names import check_count, format_group
from . import _matplotlib
from ._input import check_result
from ._matplotlib import BLUE, GREY, INK, RED


def fairness(
    report: FairnessReport,
    *,
    max_groups: int | None = 12,
    footnote: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's raw gap, the part that is resolved, and the mean ASV that is left.

    The mean ASV has its 95% interval, and is red if the group was flagged. The shaded band holds
    the effects that are smaller than ``min_effect``. Flags allow for the number of groups that
    were tested, and the intervals do not, so one may clear the band without being red.

    Parameters
    ----------
    report : FairnessReport
    max_groups : int or None, default=12
        How many groups to draw. Flagged groups are kept first, and then the largest.
    footnote : bool, default=True
        Whether to say under the plot what the intervals cover.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> from skasv import plot, unresolved_discrimination
    >>> X = np.c_[np.arange(200) % 2, np.random.default_rng(0).normal(size=200)]  # sex and score
    >>> model = lambda X: 0.5 * X[:, 0] + X[:, 1]
    >>> report = unresolved_discrimination(
    ...     model, X, model(X), sensitive="x0", resolving="x1", sampler="marginal", random_state=0
    ... )
    >>> ax = plot.fairness(report)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['0 (100 rows)', '1 (100 rows)']
    """
    check_result(report, FairnessReport, "unresolved_discrimination")
    if max_groups is not None:
        check_count("max_groups", max_groups)
    flagged = report.flagged_groups
    sizes = report.group_sizes
    kept = sorted(sizes, key=lambda group: (group not in flagged, -sizes[group]))[:max_groups]
    groups = [group for group in sizes if group in kept]
    lowest, highest = np.array([report.group_intervals()[group] for group in groups]).T
    raw, resolved, asvs = (
        np.array([by_group[group] for group in groups])
        for by_group in (report.raw_gap, report.resolved, report.by_group)
    )
    is_flagged = np.array([group in flagged for group in groups])
    y = np.arange(len(groups))

    ax = _matplotlib.given_or_new(ax, height=1.9 + 0.62 * len(groups))
    bars = {
        "raw gap": (y - 0.25, raw, INK),
        "resolved part": (y, resolved, GREY),
        "mean ASV": (y[~is_flagged] + 0.25, asvs[~is_flagged], BLUE),
        "mean ASV, flagged": (y[is_flagged] + 0.25, asvs[is_flagged], RED),
    }
    drawn: dict[str, Any] = {
        label: ax.barh(places, values, height=0.23, color=colour)
        for label, (places, values, colour) in bars.items()
        if np.isfinite(values).any()
    }
    _matplotlib.error_bars(ax, asvs, y + 0.25, (highest - lowest) / 2, False, "black")
    limit = report.min_effect
    drawn["below min_effect"] = ax.axvspan(-limit, limit, color="0.92", zorder=0)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.use_sticky_edges = False

    extents = {group: f"{sizes[group]:,} rows" for group in groups}
    extents |= dict.fromkeys(report.untested_groups, TOO_FEW_ROWS)
    names = [f"{format_group(group)} ({extents[group]})" for group in groups]
    _matplotlib.name_rows(ax, names)
    shown = f" ({len(groups)} of {len(sizes)} groups)" if len(groups) < len(sizes) else ""
    output = "prediction" if report.target is None else f"probability of class {report.target}"
    _matplotlib.label_axes(
        ax, f"Mean {output}, less everyone's", ", ".join(report.sensitive) + shown
    )
    _matplotlib.legend(ax, list(drawn.values()), list(drawn))
    if footnote:
        _matplotlib.footnote(ax, "Lines are 95% intervals, and take the model as given.")
    return ax
