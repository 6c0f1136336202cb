"""The tables and sentences with which explanations are printed and put on a page."""

import textwrap
from collections.abc import Sequence

import numpy as np

from ._display import (
    count,
    format_estimate,
    format_number,
    format_rounded,
    format_value,
    html_table,
    shorten,
    shorten_all,
    split_largest,
    text_table,
)
from ._page import Page, PageTable
from ._reasons import find_reasons
from ._uncertain import Uncertain, error_meaning, printed_notes, shown_errors
from ._values import GlobalValues, LocalValues

# A printed result fits one screen, and a page stays small enough to send by mail.
LINE_WIDTH = 100
PRINTED_FEATURES = 20
PRINTED_COLUMNS = 5
PAGE_FEATURES = 200
PAGE_ROWS = 200
PAGE_REASONS = 3
SEE_FRAME = "Use to_frame() to see all values."


def as_text(result: Uncertain, table: PageTable) -> str:
    notes = [textwrap.fill(line, LINE_WIDTH) for line in _notes(result, table)]
    return text_table(table.header, table.rows, title=table.heading, note="\n".join(notes))


def as_html(result: Uncertain, table: PageTable) -> str:
    note = "\n".join(_notes(result, table))
    return html_table(table.header, table.rows, title=table.heading, note=note)


def as_page(result: Uncertain, title: str, summary: str, tables: Sequence[PageTable]) -> Page:
    return Page(title, [summary, error_meaning(result)], tables, result.caveats, result.settings)


def _notes(result: Uncertain, table: PageTable) -> list[str]:
    return [note for note in (table.note, *printed_notes(result)) if note]


def row_labels(result: LocalValues, rows: np.ndarray) -> list[str]:
    return [format_value(label) for label in (rows if result.index is None else result.index[rows])]


def extent(result: LocalValues) -> str:
    """Return "2 rows and 5 features"."""
    text = f"{count(len(result), 'row')} and {count(len(result.feature_names), 'feature')}"
    several = result.values.ndim == 3
    return f"{text}, for {count(result.values.shape[2], 'target')}" if several else text


def local_table(result: LocalValues) -> PageTable:
    """Show as many of the first rows as fit a line."""
    for n_columns in range(PRINTED_COLUMNS, 0, -1):
        table = _sums(result, n_columns, PRINTED_FEATURES)
        columns = zip(table.header, *table.rows, strict=True)
        if sum(2 + max(len(shorten(cell)) for cell in column) for column in columns) <= LINE_WIDTH:
            break
    return table


def _sums(result: LocalValues, n_columns: int, n_features: int) -> PageTable:
    """Show the first rows as columns, each a sum from base value down to prediction."""
    # Each cell of `predictions` is one column: a row, or a row and a class.
    n_shown = min(result.predictions.size, n_columns)
    cells = np.unravel_index(np.arange(n_shown), result.predictions.shape)
    values = np.moveaxis(result.values, 1, -1)[cells]
    errors = np.moveaxis(shown_errors(result), 1, -1)[cells]
    kept, others = split_largest(np.abs(values).sum(axis=0), n_features)

    rows = [["base value", *map(format_number, result.base_values[cells])]]
    rows += [
        [result.feature_names[j], *map(format_estimate, values[:, j], errors[:, j])]
        for j in np.sort(kept)
    ]
    n_others, rest = result._rest(kept)
    if n_others:
        sums = (format_number(total, signed=True) for total in rest[cells])
        rows.append([count(n_others, "other feature"), *sums])
    rows.append(["prediction", *map(format_number, result.predictions[cells])])
    if result.targets is not None:
        rows.insert(0, ["class", *map(str, result.targets[cells[-1]])])
    hidden = result.predictions.size > n_shown or len(others)
    header = ["row", *row_labels(result, cells[0])]
    return PageTable(f"Explanation of {extent(result)}", header, rows, SEE_FRAME if hidden else "")


def local_page(result: LocalValues) -> Page:
    tables = []
    if len(result) > 1:
        tables += [_importances(result), *map(_reasons, result._per_class())]
    elif len(result):
        every_class = result.predictions.size
        tables += map(_reasons, result._per_class())
        tables.append(_sums(result, every_class, PAGE_FEATURES)._replace(heading="Values"))
    summary = (
        "A feature's Asymmetric Shapley value (ASV) is its share of the difference between a "
        "row's prediction and the base value, which is the model's average output."
    )
    return as_page(result, f"Explanation of {extent(result)}", summary, tables)


def _importances(result: LocalValues) -> PageTable:
    means, errors = (part.reshape(len(part), -1) for part in result.mean_absolute())
    kept, others = split_largest(means.sum(axis=1), PAGE_FEATURES)
    rows = [
        [result.feature_names[j]]
        + [format_rounded(*pair, signed=False) for pair in zip(means[j], errors[j], strict=True)]
        for j in kept
    ]
    several = result.values.ndim == 3
    header = [f"class {label}" for label in result._classes()] if several else ["mean |ASV|"]
    note = f"Not shown: {count(len(others), 'smaller feature')}." if len(others) else ""
    return PageTable("Mean absolute values", ["feature", *header], rows, note)


def _reasons(result: LocalValues) -> PageTable:
    """List the leading reasons of the first rows of an explanation with 2-D values."""
    shown, errors = np.arange(min(len(result), PAGE_ROWS)), shown_errors(result)
    names, reasons = shorten_all(result.feature_names), find_reasons(result, PAGE_REASONS)
    cells = np.full((len(shown), min(PAGE_REASONS, len(names))), "", dtype=object)
    for row, rank, j in zip(reasons.row, reasons.rank, reasons.feature, strict=True):
        if row >= len(shown):
            break
        cell = shorten(format_value(result.feature_values[row, j]), 30)
        estimate = format_rounded(result.values[row, j], errors[row, j]).replace(" ", "\xa0")
        cells[row, rank] = f"{names[j]} = {cell}: {estimate}"

    heading = "Leading reasons"
    header = ["row", "prediction", *(f"reason {k + 1}" for k in range(cells.shape[1]))]
    rows = [
        [label, format_number(result.predictions[row]), *cells[row]]
        for row, label in enumerate(row_labels(result, shown))
    ]
    if result.targets is not None and len(set(result.targets.tolist())) == 1:
        heading += f" for class {result.targets[0]}"
    elif result.targets is not None:
        header.insert(1, "class")
        for line, target in zip(rows, result.targets, strict=False):
            line.insert(1, str(target))
    note = f"The first {len(shown)} of {len(result):,} rows. " * (len(shown) < len(result))
    return PageTable(heading, header, rows, f"{note}Values that may well be zero are left out.")


def global_table(result: GlobalValues, n_features: int = PRINTED_FEATURES) -> PageTable:
    kept, others = split_largest(np.abs(result.values), n_features)
    errors = shown_errors(result)
    rows = [
        [
            result.feature_names[j],
            format_number(result.values[j], signed=True),
            format_number(errors[j]),
        ]
        for j in np.sort(kept)
    ]
    if len(others):
        # No error for the sum: the errors of different features are correlated.
        rest = format_number(result.values[others].sum(), signed=True)
        rows.append([count(len(others), "other feature"), rest, ""])
    title = f"GlobalExplanation of {result.measure}: {_ends(result)}"
    error = "std error" if np.isnan(result.uncertainty).all() else "uncertainty"
    return PageTable(title, ["feature", "value", error], rows, SEE_FRAME if len(others) else "")


def global_page(result: GlobalValues) -> Page:
    summary = (
        f"The measure is {_ends(result)}. A feature's global Asymmetric Shapley value (ASV) is its "
        f"share of the difference, {format_number(result.total - result.baseline, signed=True)}."
    )
    table = global_table(result, PAGE_FEATURES)._replace(heading="Values")
    return as_page(result, f"Global explanation of {result.measure}", summary, [table])


def _ends(result: GlobalValues) -> str:
    baseline, total = format_number(result.baseline), format_number(result.total)
    return f"{baseline} {result.end_labels[0]}, {total} {result.end_labels[1]}"
