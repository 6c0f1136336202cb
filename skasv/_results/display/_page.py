"""What a result has to say, as plain text in a ``Page``, and that page as it is printed.

A result only fills in a page. This module lays it out for a terminal and ``_html`` for a browser,
so every result looks alike, and says the same in both.
"""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._names import count, shorten, shorten_all

# A printed result fits one screen, and a whole page stays small enough to send by mail.
LINE_WIDTH = 88
PRINTED_LINES = 20
PAGE_LINES = 200
DRAWN_ROWS = 3  # get a plot each on a page, which is read rather than searched
LONGEST_CELL = 40
LONGEST_SETTING = 120
FIXED_BY = "fixed by"  # the words by which plots know a caveat that names the cause of a zero
_QUOTED_OR_COMMA = re.compile(r"""'[^']*'|"[^"]*"|,""")  # a comma inside quotes is part of a name


class PageTable(NamedTuple):
    """A table with labels in its first column. Only a whole page shows its ``heading``."""

    heading: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


class Chart(NamedTuple):
    """A plot and what it shows.

    ``plot`` is the name of the function in ``skasv.plot`` that draws it from the ``arguments``, or
    else a finished matplotlib figure.
    """

    caption: str
    plot: Any
    arguments: tuple[Any, ...] = ()


class Page(NamedTuple):
    """All that is shown of a result.

    ``findings`` are printed above the tables, and ``notes`` below them. The ``introduction``, for
    a reader who has not met this kind of result, and the ``charts`` are only on a whole page.
    """

    title: str
    tables: Sequence[PageTable] = ()
    introduction: str = ""
    findings: Sequence[str] = ()
    notes: Sequence[str] = ()
    caveats: Sequence[str] = ()
    settings: Mapping[str, str] | None = None
    charts: Sequence[Chart] = ()


def most_lines(brief: bool) -> int:
    """Return how many lines a table may have, in print or on a whole page."""
    return PRINTED_LINES if brief else PAGE_LINES


def left_out(n: int, noun: str = "smaller feature", method: str = "to_frame") -> str:
    """Return the note for a table that had no room for so many lines."""
    return f"Use {method}() to see {count(n, noun)}." if n else ""


def as_text(page: Page) -> str:
    """Lay out a page for a terminal."""

    def wrapped(paragraphs: Sequence[str], indent: str = "") -> list[str]:
        return [textwrap.fill(text, LINE_WIDTH, subsequent_indent=indent) for text in paragraphs]

    lines = [*wrapped([page.title]), *wrapped(page.findings, "  ")]
    for table in page.tables:
        lines += [*table_lines(table), *wrapped([table.note])]
    return "\n".join(filter(None, lines + wrapped(printed_notes(page))))


def table_lines(table: PageTable) -> list[str]:
    """Align the labels on the left, and the other columns on the right."""
    cells = short_cells(table, LONGEST_CELL)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([label.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for label, *rest in cells
    ]


def short_cells(table: PageTable, width: int) -> list[list[str]]:
    """Return the header and the rows, with cells that are short and still distinct."""
    lines = [table.header, *table.rows]
    cells = iter(shorten_all([cell for line in lines for cell in line], width))
    return [[next(cells) for _ in line] for line in lines]


def printed_notes(page: Page) -> list[str]:
    """Return the paragraphs that follow the tables."""
    notes = [*page.notes, *page.caveats]
    if page.settings:
        pairs = (f"{k}: {_short_setting(str(text))}" for k, text in page.settings.items())
        notes.append(f"Settings: {'; '.join(pairs)}")
    return notes


def _short_setting(text: str) -> str:
    """Cut a long list between two of its names, and without "...", which an ordering may hold."""
    commas = [match.start() for match in _QUOTED_OR_COMMA.finditer(text) if match[0] == ","]
    end = max((comma for comma in commas if comma <= LONGEST_SETTING), default=0)
    if len(text) <= LONGEST_SETTING or not end:
        return shorten(text, LONGEST_SETTING)
    return f"{text[:end]} (and more)"
