"""One self-contained HTML page for any result.

A result inherits ``Paged``, returns its text and tables from ``_page``, and its plots from
``_charts``. Since a result thus imports its plots (inside ``_charts``, as matplotlib is optional),
a module of ``skasv.plot`` must not import a class that has ``to_html``. It takes a plain base
class or a protocol instead.
"""

import base64
import html
import os
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from ._display import Rows, html_table
from ._versions import own_version

# The browser is told to load and run nothing, whatever the page may hold.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 54rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.5rem; line-height: 1.25 }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #ddd }
section > h2 { font-size: 1.3rem; margin-top: 3rem; border-bottom: 2px solid #888 }
h3 { font-size: 1.05rem; margin-top: 1.6rem }
h2, h3 { break-after: avoid }
p { white-space: pre-line }
a { color: #1d5fa0 }
footer { margin-top: 3rem; color: #555; font-size: 0.9rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.7rem; border-bottom: 1px solid #eee; vertical-align: top }
thead th { border-bottom: 1px solid #888 }
tbody th { font-weight: normal }
figure { margin: 1.5rem 0; break-inside: avoid }
figcaption { color: #555; font-size: 0.9rem }
img { max-width: 100% }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: 0.2rem 1.5rem }
dt { color: #555 }
dd { margin: 0 }
"""
_NO_PLOTS = "This page has no plots, as matplotlib is missing: pip install 'skasv[plot]'."


class PageTable(NamedTuple):
    """A table under a heading: labels in the first column, and numbers as text in the others."""

    heading: str
    header: Sequence[str]
    rows: Rows
    note: str = ""


class Chart(NamedTuple):
    """A plot and what it shows. It is drawn by ``draw(ax=ax)``, as in ``partial(bar, result)``."""

    caption: str
    draw: Callable[..., Any]


class Page(NamedTuple):
    """What a page says. All of it is plain text, which is escaped when the page is made."""

    title: str
    summary: Sequence[str] = ()
    tables: Sequence[PageTable] = ()
    caveats: Sequence[str] = ()
    settings: Mapping[str, str] | None = None


class Paged:
    """Gives a result ``to_html``."""

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write one page with the plots, tables, caveats and settings of this result.

        The page is a single file that loads nothing and runs no script. Its plots need
        matplotlib; without it, the page says that they are left out.

        Parameters
        ----------
        path : str or path, optional
            The file to write, in UTF-8.

        Returns
        -------
        str or None
            The page, if no path was given.
        """
        check_path(path)
        page = self._page()
        return write(document(page.title, section(page, self, 1)), path)

    def _page(self) -> Page:
        raise NotImplementedError

    def _charts(self) -> list[Chart]:
        return []


def check_path(path: Any) -> None:
    if not (path is None or isinstance(path, str | os.PathLike)):
        raise TypeError(
            f"path must be a file name, or None to get the text; got a {type(path).__name__}."
        )


def write(text: str, path: str | os.PathLike[str] | None) -> str | None:
    if path is None:
        return text
    Path(path).write_text(text, encoding="utf-8", errors="replace")
    return None


def section(page: Page, result: Paged, depth: int) -> list[str]:
    """Return the HTML of a result's page and plots, under a heading of this depth."""
    heading = f"h{depth + 1}"
    body = [tag(f"h{depth}", page.title), *(tag("p", text) for text in page.summary)]
    if page.caveats:
        body += [tag(heading, "Caveats"), "<ul>", *(tag("li", c) for c in page.caveats), "</ul>"]
    if not find_spec("matplotlib"):
        body.append(tag("p", _NO_PLOTS))
    elif charts := result._charts():
        body += [tag(heading, "Plots"), *map(_figure, charts)]
    for table in page.tables:
        body += [tag(heading, table.heading), html_table(table.header, table.rows, note=table.note)]
    if page.settings:
        pairs = (tag("dt", name) + tag("dd", text) for name, text in page.settings.items())
        body += [tag(heading, "Settings"), "<dl>", *pairs, "</dl>"]
    return body


def document(title: str, body: Sequence[str]) -> str:
    """Return the whole page. ``title`` is plain text, and ``body`` is HTML."""
    body = [*body, tag("footer", f"This page was written by {own_version()}.")]
    head = [
        '<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        tag("title", title),
        f"<style>{_STYLE}</style>",
    ]
    return "\n".join(
        ['<!DOCTYPE html><html lang="en"><head>', *head, "</head><body>", *body, "</body></html>\n"]
    )


def tag(name: str, text: object) -> str:
    return f"<{name}>{html.escape(str(text))}</{name}>"


def _figure(chart: Chart) -> str:
    from ..plot._matplotlib import to_svg

    picture = base64.b64encode(to_svg(chart.draw).encode(errors="replace")).decode()
    return (
        f'<figure><img alt="{html.escape(chart.caption)}" '
        f'src="data:image/svg+xml;base64,{picture}">{tag("figcaption", chart.caption)}</figure>'
    )
