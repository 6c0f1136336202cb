"""A page as HTML: a fragment for a notebook, or one file that loads nothing and runs no script.

Everything in a ``Page`` is plain text and is escaped here, so users' text stays text.
"""

import base64
import html
import os
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ._page import Chart, Page, PageTable, printed_notes, short_cells
from ._versions import own_version

LONGEST_CELL = 200  # characters; a browser wraps them, so this only guards against whole documents
# These classes stop a notebook from typesetting whatever lies between two dollar signs.
_NO_MATH = 'class="tex2jax_ignore mathjax_ignore"'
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


def as_fragment(page: Page) -> str:
    """Return for a notebook what ``as_text`` prints."""
    parts = [_paragraph([page.title, *page.findings])]
    parts += map(_table, page.tables)
    parts.append(_paragraph(printed_notes(page)))
    return f"<div {_NO_MATH}>{''.join(parts)}</div>"


def as_section(page: Page, depth: int) -> list[str]:
    """Return the whole of a page, with its plots, under a heading of this depth."""
    heading = f"h{depth + 1}"
    paragraphs = filter(None, [page.introduction, *page.findings, *page.notes])
    body = [tag(f"h{depth}", page.title), *(tag("p", text) for text in paragraphs)]
    if page.caveats:
        body += [tag(heading, "Caveats"), "<ul>", *(tag("li", c) for c in page.caveats), "</ul>"]
    if page.charts and not find_spec("matplotlib"):
        body.append(tag("p", _NO_PLOTS))
    elif page.charts:
        if page.tables:
            body.append(tag(heading, "Plots"))
        body += map(_figure, page.charts)
    for table in page.tables:
        if table.heading:
            body.append(tag(heading, table.heading))
        body.append(f"<div>{_table(table)}</div>")
    if page.settings:
        pairs = (tag("dt", name) + tag("dd", text) for name, text in page.settings.items())
        body += [tag(heading, "Settings"), "<dl>", *pairs, "</dl>"]
    return body


def as_document(title: str, body: Sequence[str]) -> str:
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


def _paragraph(lines: Sequence[str]) -> str:
    text = "\n".join(filter(None, lines))
    return f'<p style="white-space: pre-line">{html.escape(text)}</p>' if text else ""


def _table(table: PageTable) -> str:
    def line(cells: Sequence[str], kind: str) -> str:
        label, *rest = map(html.escape, cells)
        others = "".join(f'<{kind} style="text-align: right">{cell}</{kind}>' for cell in rest)
        return f'<tr><th style="text-align: left">{label}</th>{others}</tr>'

    header, *rows = short_cells(table, LONGEST_CELL)
    body = "".join(line(row, "td") for row in rows)
    note = _paragraph([table.note])
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>{note}"


def _figure(chart: Chart) -> str:
    """Embed a plot as an image, within which a browser runs nothing and follows no link."""
    # The plots are built on the results, and matplotlib is optional, so they are loaded on use.
    svg = import_module("skasv.plot._svg").to_svg(chart.plot, *chart.arguments)
    picture = base64.b64encode(svg.encode(errors="replace")).decode()
    caption = tag("figcaption", chart.caption) if chart.caption else ""
    return (
        f'<figure><img alt="{html.escape(chart.caption)}" '
        f'src="data:image/svg+xml;base64,{picture}">{caption}</figure>'
    )
