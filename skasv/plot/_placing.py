"""Where points go along an axis, be their cells categories, dates, missing or infinite."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from .._results.display._names import count, split_largest
from .._results.rows._axis_values import AxisValues
from ._fitting import LINE, RoomyTicks, Within, panel_size
from ._matplotlib import GREY, font_size, name_columns


def swarm_offsets(values: np.ndarray, span: float, n_bins: int = 100) -> np.ndarray:
    """Stack points of nearly equal value on alternate sides of a line, within +-0.4 of it."""
    bins = np.round(values / (span or 1.0) * n_bins)
    # Shuffled, so that a sorted table does not show up as a pattern in the stacks.
    order = np.lexsort((np.random.default_rng(0).random(len(values)), bins))
    depth = np.empty(len(values))
    depth[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(depth / 2) * np.where(depth % 2, 1, -1)
    return 0.4 * offsets / max(np.abs(offsets).max(initial=0), 5)


def merge_rare_levels(column: AxisValues, limit: int) -> AxisValues:
    """Keep at most ``limit`` levels; the last then stands for all the rarer ones."""
    if len(column.levels) <= limit:
        return column
    present = ~np.isnan(column.numbers)
    codes = column.numbers[present].astype(int)
    kept, rare = split_largest(np.bincount(codes), limit - 1)
    kept = np.sort(kept)
    recode = np.full(len(column.levels), len(kept))
    recode[kept] = np.arange(len(kept))
    merged = column.numbers.copy()
    merged[present] = recode[codes]
    levels = [column.levels[code] for code in kept]
    return AxisValues("category", merged, [*levels, count(len(rare), "other value")])


def place_levels(ax: Axes, column: AxisValues, y: np.ndarray) -> np.ndarray:
    """Name a place for each level, and spread the points of equal ``y`` within it."""
    missing = np.isnan(column.numbers)
    codes = np.where(missing, len(column.levels), column.numbers)
    name_columns(ax, column.levels + ["missing"] * int(missing.any()))
    ax.set_xlim(-0.6, codes.max() + 0.6)
    x = codes.copy()
    for code in np.unique(codes):
        x[codes == code] += swarm_offsets(y[codes == code], np.ptp(y), n_bins=50)
    return x


def place_numbers(ax: Axes, column: AxisValues) -> np.ndarray:
    """Set up the axis, with places beyond the finite values for those that are not."""
    x = column.numbers.copy()
    finite = x[np.isfinite(x)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    if column.kind == "date":
        date_ticks(ax.xaxis, most=int(np.clip(panel_size(ax)[0] // 60, 4, 8)))
    elif np.all(finite == np.round(finite)):
        ax.xaxis.set_major_locator(RoomyTicks(integer=True))
    if len(finite) == len(x):
        return x
    gap = 0.14 * ((high - low) or 1.0)
    places = [
        ("-inf", x == -np.inf, low - gap),
        ("inf", x == np.inf, high + gap),
        ("missing", np.isnan(x), high + gap * (1 + 2 * np.any(x == np.inf))),
    ]
    used = {label: place for label, rows, place in places if rows.any()}
    for _, rows, place in places:
        x[rows] = place
    if len(finite):
        ax.xaxis.set_major_locator(Within(ax.xaxis.get_major_locator(), low, high))
    else:
        ax.set_xticks([])
    ax.set_xticks(list(used.values()), list(used), minor=True, style="italic")
    # A long tick puts these labels on a line of their own, clear of the numbers at any width.
    length = mpl.rcParams["xtick.major.size"] + LINE * font_size("xtick.labelsize")
    ax.tick_params(axis="x", which="minor", length=length, color=GREY)
    ax.set_xlim(x.min() - gap / 2, x.max() + gap / 2)
    return x


def date_ticks(axis: Any, most: int = 8) -> None:
    locator = dates.AutoDateLocator(minticks=most // 3, maxticks=most, tz="UTC")
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))
