"""One page from several results."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._page import Paged, check_path, document, section, tag, write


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
    *results : result, or dict from a heading to a result
        Anything that has ``to_html``, such as an explanation, a diagnosis, a gap, an audit or a
        comparison. Each gets a section, in the order given.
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
    >>> page = skasv.report(None, {"First row": explainer.fit(X).explain(X[:1])}, title="Q1 & Q2")
    >>> "<h1>Q1 &amp; Q2</h1>" in page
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
    for _, result in headed:
        if not isinstance(result, Paged):
            raise TypeError(
                "report takes results that have to_html, such as that of explain(X); got a "
                f"{type(result).__name__}. Pass a list of them as *results, and text as notes."
            )

    contents, sections = [], []
    for number, (heading, result) in enumerate(headed, 1):
        page = result._page()
        if heading is not None:
            page = page._replace(title=str(heading), summary=[f"{page.title}.", *page.summary])
        contents.append(f'<li><a href="#part-{number}">{tag("span", page.title)}</a></li>')
        sections += [f'<section id="part-{number}">', *section(page, result, 2), "</section>"]
    title = "Model report" if title is None else title
    body = [tag("h1", title), *(tag("p", text) for text in paragraphs)]
    if len(headed) > 1:
        body += ["<nav><ol>", *contents, "</ol></nav>"]
    return write(document(title, body + sections), path)
