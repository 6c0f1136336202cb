"""How results are shown: text and HTML tables, and feature values made fit for an axis."""

import datetime
import html
import numbers
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
from scipy.stats import rankdata

from .._table import is_missing

Rows = Sequence[Sequence[str]]

_EPOCH = np.datetime64(0, "us")
_DAY = np.timedelta64(1, "D")


def count(n: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def shorten(text: str, width: int = 40) -> str:
    """Fit text on one line. The middle goes, as long names tend to differ at their ends."""
    text = " ".join(text.splitlines())
    if len(text) <= width:
        return text
    tail = (width - 3) // 2
    return f"{text[: width - 3 - tail]}...{text[-tail:]}"


def shorten_all(texts: Sequence[str], width: int = 40) -> list[str]:
    """Shorten texts so that those which differ still do, even if that leaves some too long."""
    short = {text: shorten(text, width) for text in texts}
    for alike in _merged(short):
        short |= _around_difference(alike, width)
    for alike in _merged(short):
        short |= {text: shorten(text, len(text)) for text in alike}
    return [short[text] for text in texts]


def _merged(short: dict[str, str]) -> list[list[str]]:
    sources = defaultdict(list)
    for text, shown in short.items():
        sources[shown].append(text)
    return [texts for texts in sources.values() if len(texts) > 1]


def _shared_start(texts: list[str]) -> int:
    differs = (len(set(letters)) > 1 for letters in zip(*texts, strict=False))
    return [*differs, True].index(True)


def _around_difference(texts: list[str], width: int) -> dict[str, str]:
    """Keep the start that the texts share, and the stretch in which they differ."""
    start = _shared_start(texts)
    n_after = _shared_start([text[start:][::-1] for text in texts])
    head, shown = texts[0][: min(width // 3, start)], {}
    for text in texts:
        end = len(text) - n_after
        room = max(width - len(head) - 6, 8)
        context = max(room - (end - start), 0) // 2
        first, last = max(start - context, len(head)), end + context
        stretch = shorten(text[first:last], room)
        shown[text] = shorten(head, width) + "..." * (first > len(head)) + stretch
        shown[text] += "..." * (last < len(text))
    return shown


def format_number(value: float, *, signed: bool = False) -> str:
    """Write an estimate to four decimals, or to four digits if it is very large or small."""
    if np.isnan(value):
        return "unknown"
    style = ".4f" if value == 0 or 1e-4 <= abs(value) < 1e3 else ".3e"
    if 1e3 <= abs(value) < 1e9:
        style = ",.0f"
    return format(value, f"{'+' if signed else ''}z{style}")


def format_estimate(value: float, error: float, *, signed: bool = True) -> str:
    """Write a value with its error, unless that is zero or unknown."""
    text = format_number(value, signed=signed)
    # An error at the level of rounding says only that the value is exact.
    return f"{text} ± {format_number(error)}" if error > 1e-12 * abs(value) else text


def format_to_error(value: float, error: float, *, signed: bool = False) -> str:
    """Write a value as far as the second digit of its error, or as usual if it has none."""
    if not 1e-12 * abs(value) < error < np.inf:
        return format_number(value, signed=signed)
    sign, decimals = "+" if signed else "", 1 - int(f"{error:.1e}".partition("e")[2])
    if decimals <= 6 and max(abs(value), error) < 1e9:
        return f"{round(float(value), decimals):{sign}z,.{max(decimals, 0)}f}"
    digits = decimals + int(f"{abs(value) or error:e}".partition("e")[2])
    return f"{value:{sign}z.{min(max(digits, 0), 5)}e}"


def format_rounded(value: float, error: float, *, signed: bool = True) -> str:
    """As ``format_estimate``, but with no more digits than the error leaves any meaning."""
    text = format_to_error(value, error, signed=signed)
    return f"{text} ± {format_to_error(error, error)}" if error > 1e-12 * abs(value) else text


def format_value(value: Any) -> str:
    """Write one cell of the user's table."""
    if is_missing(value):
        return "missing"
    if isinstance(value, float | np.floating):
        whole = abs(float(value)) < 1e15 and value == np.round(value)
        return f"{value:z.0f}" if whole else f"{value:.6g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def shorten_table(header: Sequence[str], rows: Rows, width: int) -> list[list[str]]:
    """Return the header and the rows, with cells that are short and still distinct."""
    cells = iter(shorten_all([cell for row in [header, *rows] for cell in row], width))
    return [[next(cells) for _ in row] for row in [header, *rows]]


def text_table(header: Sequence[str], rows: Rows, *, title: str = "", note: str = "") -> str:
    """Lay out a table for a terminal: labels in the first column, numbers in the others."""
    cells = shorten_table(header, rows, 40)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([label.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for label, *rest in cells
    ]
    return "\n".join(filter(None, [title, *lines, note]))


def html_table(header: Sequence[str], rows: Rows, *, title: str = "", note: str = "") -> str:
    """Lay out the same table for a notebook. Every argument is plain text, escaped here."""

    def line(cells: Sequence[str], tag: str) -> str:
        label, *rest = map(html.escape, cells)
        others = "".join(f'<{tag} style="text-align: right">{cell}</{tag}>' for cell in rest)
        return f'<tr><th style="text-align: left">{label}</th>{others}</tr>'

    def paragraph(text: str) -> str:
        return f'<p style="white-space: pre-line">{html.escape(text)}</p>' if text else ""

    header, *rows = shorten_table(header, rows, 200)
    body = "".join(line(row, "td") for row in rows)
    # The classes stop a notebook from typesetting whatever lies between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{paragraph(title)}'
        f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"
        f"{paragraph(note)}</div>"
    )


def split_largest(sizes: np.ndarray, limit: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the ``limit`` largest sizes, largest first, and of the rest."""
    if limit is None:
        limit = len(sizes)
    elif not isinstance(limit, int | np.integer) or limit < 1:
        raise ValueError(f"max_features must be a positive integer or None; got {limit!r}.")
    order = np.argsort(-sizes, kind="stable")
    return order[:limit], order[limit:]


def fold_others(values: np.ndarray, kept: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the kept columns, followed by the sum of the others if there are any."""
    rest = [np.nansum(values[:, others], axis=1)] if len(others) else []
    return np.column_stack([values[:, kept], *rest])


def find_feature(names: list[str], feature: Any) -> int:
    """Return the position of a feature given by name or position."""
    if isinstance(feature, int | np.integer):
        if -len(names) <= feature < len(names):
            return int(feature)
        raise ValueError(f"No feature at position {feature}. Use 0 to {len(names) - 1}, or a name.")
    if feature not in names:
        nearest = get_close_matches(str(feature), names, n=1, cutoff=0)[0]
        raise ValueError(f"Unknown feature {feature!r}. The nearest name is {nearest!r}.")
    return names.index(feature)


class Column(NamedTuple):
    """A feature's values as floats, NaN where missing.

    Dates count days since 1970, durations days, and categories positions in ``levels``.
    """

    kind: Literal["number", "date", "duration", "category"]
    numbers: np.ndarray
    levels: list[str]
    ordered: bool = False


def declared_levels(table: Any, name: str) -> list[Any] | None:
    """Return the levels of a frame's column from low to high, if its dtype gives them an order."""
    if nw.dependencies.is_pandas_dataframe(table):
        dtype: Any = dict(zip(map(str, table.columns), table.dtypes, strict=True)).get(name)
        return list(dtype.categories) if getattr(dtype, "ordered", False) else None
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or name not in frame.columns:
        return None
    column = frame[name]
    if isinstance(column.dtype, nw.Enum):
        return list(column.dtype.categories)
    if not (frame.implementation.is_pyarrow() and nw.is_ordered_categorical(column)):
        return None
    return column.to_native().combine_chunks().dictionary.to_pylist()


def read_column(values: np.ndarray, order: list[Any] | None = None) -> Column:
    """Turn displayed values into numbers. A column of mixed kinds is read as categories.

    ``order`` lists the levels of an ordered category. Others are sorted by name.
    """
    if order is not None and (column := _read_ordered(values, order)) is not None:
        return column
    if values.dtype.kind in "fiu":
        return Column("number", values.astype(float), [])
    present = np.array([not is_missing(value) for value in values], dtype=bool)
    cells = values[present]
    types = set(map(type, cells))
    result = np.full(len(values), np.nan)

    def all_are(*kinds: type) -> bool:
        return all(issubclass(each, kinds) for each in types)

    # Python counts bools as numbers, and numpy its durations.
    if all_are(numbers.Real, Decimal) and not types & {bool, np.timedelta64}:
        result[present] = cells.astype(float)
        return Column("number", result, [])
    if all_are(datetime.date, np.datetime64):
        result[present] = [(_wall_clock(cell) - _EPOCH) / _DAY for cell in cells]
        return Column("date", result, [])
    if all_are(datetime.timedelta, np.timedelta64):
        result[present] = [np.timedelta64(cell, "us") / _DAY for cell in cells]
        return Column("duration", result, [])
    labels = [str(cell) for cell in cells]
    codes = {label: code for code, label in enumerate(sorted(set(labels)))}
    result[present] = [codes[label] for label in labels]
    return Column("category", result, list(codes))


def _read_ordered(values: np.ndarray, order: list[Any]) -> Column | None:
    """Return None if the levels are rising numbers, which need no help, or not those of values."""
    if all(isinstance(level, numbers.Real) for level in order) and order == sorted(order):
        return None
    seen = {value for value in values if not is_missing(value)}
    codes = {level: code for code, level in enumerate(level for level in order if level in seen)}
    if len(codes) < len(seen):
        return None
    positions = [np.nan if is_missing(value) else codes[value] for value in values]
    return Column("category", np.array(positions, dtype=float), list(map(str, codes)), True)


def merge_rare_levels(column: Column, limit: int) -> Column:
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
    return Column("category", merged, [*levels, count(len(rare), "other value")])


def rank_values(column: Column) -> np.ndarray:
    """Rank values from 0 to 1. Missing values, and three or more unordered levels, get NaN."""
    ranks = np.full(len(column.numbers), np.nan)
    present = ~np.isnan(column.numbers)
    if present.any() and (column.ordered or len(column.levels) <= 2):
        rank = rankdata(column.numbers[present])
        ranks[present] = (rank - rank.min()) / np.ptp(rank) if np.ptp(rank) else 0.5
    return ranks


def swarm_offsets(values: np.ndarray, span: float, n_bins: int = 100) -> np.ndarray:
    """Stack points of nearly equal value on alternate sides of a line, within +-0.4 of it."""
    bins = np.round(values / (span or 1.0) * n_bins)
    # Shuffled, so that a sorted table does not show up as a pattern in the stacks.
    order = np.lexsort((np.random.default_rng(0).random(len(values)), bins))
    depth = np.empty(len(values))
    depth[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(depth / 2) * np.where(depth % 2, 1, -1)
    return 0.4 * offsets / max(np.abs(offsets).max(initial=0), 5)


def _wall_clock(moment: Any) -> np.datetime64:
    """Show the time as the user wrote it, rather than moved to UTC."""
    if isinstance(moment, datetime.datetime):
        moment = moment.replace(tzinfo=None)
    return np.datetime64(moment, "us")
