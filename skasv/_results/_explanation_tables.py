"""The tables of an ``Explanation``: each row as a sum, the features' sizes, and leading reasons.

Every ``result`` here is an ``Explanation``, which calls these functions to fill in its page.
"""

from typing import Any

import numpy as np

from ._errors import shown_errors
from .display._names import count, format_value, shorten, shorten_all, split_largest
from .display._numbers import format_estimates, format_number, resolution_of
from .display._page import LINE_WIDTH, PAGE_LINES, PRINTED_LINES, PageTable, left_out, table_lines
from .rows._reasons import find_reasons

PRINTED_COLUMNS = 5  # at most, of which each is one explained row
N_REASONS = 3  # for each row; more would not fit across a page


def printed_table(result: Any) -> PageTable:
    """Show as many of the first rows as fit across a terminal."""
    for n_columns in range(PRINTED_COLUMNS, 0, -1):
        table = _sums(result, n_columns, PRINTED_LINES)
        if max(map(len, table_lines(table))) <= LINE_WIDTH:
            break
    return table


def page_tables(result: Any) -> list[PageTable]:
    """Show a single row in full, and of several rows what matters most."""
    if not len(result):
        return []
    reasons = [_reasons(one_class) for one_class in result._per_class()]
    if len(result) == 1:
        return [*reasons, _sums(result, result.predictions.size, PAGE_LINES)]
    return [_importances(result), *reasons]


def _sums(result: Any, n_columns: int, n_features: int) -> PageTable:
    """Show the first rows as columns, each a sum from base value down to prediction."""
    # Each cell of `predictions` is one column: a row, or a row and a class.
    n_shown = min(result.predictions.size, n_columns)
    outputs = np.unravel_index(np.arange(n_shown), result.predictions.shape)
    values = np.moveaxis(result.values, 1, -1)[outputs]
    errors = np.moveaxis(shown_errors(result), 1, -1)[outputs]
    kept, others = split_largest(np.abs(values).sum(axis=0), n_features)
    kept = np.sort(kept)
    n_others, rest = result._rest(kept)

    labels = [result.feature_names[j] for j in kept]
    values = values[:, kept]
    errors = errors[:, kept]
    if n_others:  # No error for their sum: the errors of different features are correlated.
        labels.append(count(n_others, "other feature"))
        values = np.column_stack([values, rest[outputs]])
        errors = np.column_stack([errors, np.full(n_shown, np.nan)])

    columns = [["base value", *labels, "prediction"]]
    ends = zip(result.base_values[outputs], result.predictions[outputs], strict=True)
    for terms, term_errors, both_ends in zip(values, errors, ends, strict=True):
        resolution = resolution_of(terms, term_errors)
        base, prediction = (format_number(end, resolution) for end in both_ends)
        columns.append([base, *format_estimates(terms, term_errors), prediction])
    lines = [list(line) for line in zip(*columns, strict=True)]
    if result.targets is not None:
        lines.insert(0, [result._target_noun, *map(str, result.targets[outputs[-1]])])
    is_whole = result.predictions.size == n_shown and not len(others)
    note = "" if is_whole else "Use to_frame() to see all values."
    return PageTable("Values", ["row", *result._row_labels(outputs[0])], lines, note)


def _importances(result: Any) -> PageTable:
    means, errors = (array.reshape(len(array), -1) for array in result.mean_absolute())
    texts = format_estimates(means.ravel(), errors.ravel(), signed=False)
    cells = np.reshape(texts, means.shape).tolist()
    kept, others = split_largest(means.sum(axis=1), PAGE_LINES)
    lines = [[result.feature_names[j], *cells[j]] for j in kept]
    header = ["mean |ASV|"]
    if result.values.ndim == 3:
        header = [f"{result._target_noun} {label}" for label in result._classes()]
    return PageTable("Mean absolute values", ["feature", *header], lines, left_out(len(others)))


def _reasons(result: Any) -> PageTable:
    """List the leading reasons of the first rows of an explanation with 2-D values."""
    n_shown = min(len(result), PAGE_LINES)
    values = result.values[:n_shown]
    errors = shown_errors(result)[:n_shown]
    reasons = find_reasons(
        values, errors, result.base_values[:n_shown], N_REASONS, by="absolute", level=0.95
    )
    names = shorten_all(result.feature_names)
    n_ranks = min(N_REASONS, len(names))

    lines = []
    for row, label in enumerate(result._row_labels(np.arange(n_shown))):
        features = reasons.feature[reasons.row == row]
        estimates = format_estimates(values[row, features], errors[row, features])
        cells = [""] * n_ranks
        for rank, (j, estimate) in enumerate(zip(features, estimates, strict=True)):
            cell = shorten(format_value(result.feature_values[row, j]), 30)
            unbroken = estimate.replace(" ", "\N{NO-BREAK SPACE}")
            cells[rank] = f"{names[j]} = {cell}: {unbroken}"
        prediction = format_number(result.predictions[row], resolution_of(values[row], errors[row]))
        lines.append([label, prediction, *cells])

    heading = "Leading reasons"
    header = ["row", "prediction", *(f"reason {rank + 1}" for rank in range(n_ranks))]
    if result.targets is not None and len(set(result.targets.tolist())) == 1:
        heading += f" for {result._target_noun} {result.targets[0]}"
    elif result.targets is not None:
        header.insert(1, result._target_noun)
        for line, target in zip(lines, result.targets, strict=False):
            line.insert(1, str(target))
    note = "Values that may well be zero are left out."
    if n_shown < len(result):
        note = f"The first {n_shown} of {len(result):,} rows. {note}"
    return PageTable(heading, header, lines, note)
