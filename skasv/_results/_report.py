"""One page from several results, frames and figures."""

import os
import sys
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals as nw

from ._base import Result
from .display._html import as_document, as_section, check_path, tag, write
from .display._names import count, format_value
from .display._numbers import format_number
from .display._page import Chart, Page, PageTable

MOST_FRAME_ROWS = 1000  # a longer table is data to send beside the page, rather than to read in it
# In the results' own frames, these columns are rounded by the line's `uncertainty`.
_ESTIMATES = {"value", "mean", "strength", "difference", "low", "high", "base_value", "prediction"}
_ERRORS = {"std_error", "uncertainty"}


def report(
    path: str | os.PathLike[str] | None,
    *results: Any,
    title: str | None = None,
    notes: str | Sequence[str] | None = None,
) -> str | None:
    """Write one page with the plots, tables, caveats and settings of several results.

    The page is a single file that loads nothing and runs no script. It gives the versions of skasv
    and of the model's library. The page of an ``Explanation`` shows its rows' feature values, so
    share it as you would share those rows.

    Parameters
    ----------
    path : str, path or None
        The file to write, in UTF-8. None returns the page as text.
    *results : result, frame or figure, or dict from a heading to one
        Each gets a section, in the order given. A result is anything that has ``to_html``, such as
        an explanation, a diagnosis, a gap, an audit or a comparison. A frame, such as that of
        ``top``, may be of pandas, polars or pyarrow; its first 1,000 rows are shown. A figure is a
        matplotlib ``Figure``, or the ``Axes`` that a plot returns.
    title : str, optional
    notes : str or list of str, optional
        Paragraphs of plain text, which follow the title.

    Returns
    -------
    str or None
        The page, if ``path`` is None.

    Examples
    --------
    >>> import numpy as np
    >>> import skasv
    >>> X = np.array([[0.0, 0.0], [1.0, 1.0]])
    >>> explainer = skasv.AsymmetricShapleyExplainer(lambda X: X.sum(axis=1), sampler="marginal")
    >>> explanation = explainer.fit(X).explain(X[:1])
    >>> page = skasv.report(None, explanation, {"Reasons": explanation.top(1)}, title="Q1 & Q2")
    >>> "<h1>Q1 &amp; Q2</h1>" in page and "<h2>Reasons</h2>" in page
    True
    """
    check_path(path)
    paragraphs = [] if notes is None else [notes] if isinstance(notes, str) else notes
    if not (isinstance(paragraphs, Sequence) and all(isinstance(p, str) for p in paragraphs)):
        raise TypeError(f"notes must be text, or a list of paragraphs; got {notes!r}.")
    headed = [
        pair
        for given in results
        for pair in (given.items() if isinstance(given, Mapping) else [(None, given)])
    ]
    if not headed:
        raise ValueError("There is nothing to report. Pass at least one result after the path.")
    pages = [_page_of(item, heading) for heading, item in headed]

    title = "Model report" if title is None else title
    body = [tag("h1", title), *(tag("p", text) for text in paragraphs)]
    if len(pages) > 1:
        links = [
            f'<li><a href="#part-{number}">{tag("span", page.title)}</a></li>'
            for number, page in enumerate(pages, 1)
        ]
        body += ["<nav><ol>", *links, "</ol></nav>"]
    for number, page in enumerate(pages, 1):
        body += [f'<section id="part-{number}">', *as_section(page, depth=2), "</section>"]
    return write(as_document(title, body), path)


def _page_of(item: Any, heading: Any) -> Page:
    """Return the section for anything that ``report`` takes, under the user's heading if any."""
    if isinstance(item, Result):
        page = item._page(brief=False)
        if heading is not None:
            page = page._replace(introduction=f"{page.title}. {page.introduction}".strip())
    elif (figure := _figure_of(item)) is not None:
        page = Page("Figure", charts=[Chart("", figure)])
    elif (table := _table_of(item)) is not None:
        page = Page("Table", [table])
    else:
        raise TypeError(
            "report takes results such as that of explain(X), frames and matplotlib figures; got "
            f"a {type(item).__name__}. Pass a list of them as *results, and text as notes."
        )
    return page if heading is None else page._replace(title=str(heading))


def _figure_of(item: Any) -> Any:
    """Return the whole figure that ``item`` is or lies in, or None if it is not matplotlib's."""
    artists = sys.modules.get("matplotlib.artist")  # whoever holds a figure has imported this
    if artists is None or not isinstance(item, artists.Artist):
        return None
    while item is not None and item.figure is not item:  # from an Axes, through any subfigures
        item = item.figure
    return item


def _table_of(item: Any) -> PageTable | None:
    """Return a frame or a series as text, or None if ``item`` is neither."""
    if nw.dependencies.is_pandas_series(item):
        item = item.to_frame()
    if nw.dependencies.is_pandas_dataframe(item):
        # Its index may hold the labels, and its names may repeat, which narwhals does not allow.
        if item.index.names != [None] or item.index.dtype.kind not in "iu":
            names = ["" if name is None else name for name in item.index.names]
            item = item.reset_index(names=names, allow_duplicates=True)
        lines = list(item.iloc[:MOST_FRAME_ROWS].itertuples(index=False, name=None))
    else:
        item = nw.from_native(item, eager_only=True, allow_series=True, pass_through=True)
        item = item.to_frame() if isinstance(item, nw.Series) else item
        if not isinstance(item, nw.DataFrame):
            return None
        lines = item.head(MOST_FRAME_ROWS).rows()
    if not len(item.columns):
        raise ValueError("A frame for the report has no columns.")
    header = [
        " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
        for name in item.columns
    ]
    note = f"The first {len(lines):,} of {count(len(item), 'row')}."
    rows = [_format_line(header, line) for line in lines]
    return PageTable("", header, rows, note if len(lines) < len(item) else "")


def _format_line(header: list[str], cells: Sequence[Any]) -> list[str]:
    """Round estimates by their error, as a result does, and write other cells as they are."""
    error = dict(zip(header, cells, strict=True)).get("uncertainty")
    if not isinstance(error, Real):
        return list(map(format_value, cells))
    texts = []
    for name, cell in zip(header, cells, strict=True):
        if isinstance(cell, float) and name in _ESTIMATES:
            texts.append(format_number(cell, float(error)))
        elif isinstance(cell, float) and name in _ERRORS:
            texts.append(format_number(cell, cell))
        else:
            texts.append(format_value(cell))
    return texts
