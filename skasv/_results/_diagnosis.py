"""The result of ``diagnose``, as text, a frame and a page."""

import html
import textwrap
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ._display import count, format_number, html_table, split_largest, text_table
from ._findings import Findings, paragraphs, percent
from ._frames import require
from ._page import Chart, Page, Paged, PageTable

if TYPE_CHECKING:
    import pandas as pd

PRINTED_FEATURES, PAGE_FEATURES, PAGE_ROWS = 8, 100, 200
LINE_WIDTH = 88


class Diagnosis(Findings, Paged):
    """How far an explainer's values can be trusted on some rows, and what would help.

    It is returned by :meth:`AsymmetricShapleyExplainer.diagnose`, and prints as a short report.

    Attributes
    ----------
    feature_names : list of str
    error : float
        The estimated ``norm(values - truth) / norm(truth)``, from the ``uncertainty`` of a sample
        of the rows. NaN if that is unknown.
    error_by_feature : ndarray of shape (n_features,)
        The same for each feature. It is near or above 1 where values cannot be told from zero.
    error_shares : dict of str to float
        The shares of the squared error that come from the "draws" or from "learning" the values,
        the finite number of training "rows" and the sampler's "form". Where the last two cannot be
        told apart, "sampler" is both.
    missing_edges : list of (str, str)
        Up to ten pairs of features that depend on each other although the graph implies that they
        do not, the clearest first. A pair that earlier ones explain is left out. The data do not
        say which of the two is the cause. Empty unless ``causal_ordering`` is a graph.
    strange_rows : ndarray of int
        Positions of the rows that are unlike the training rows, in one cell or in a combination.
    strange_features : dict of str to int
        In how many of those rows each feature stands out, the most frequent first.
    ordering_effect : ndarray of shape (n_features, 3)
        Each feature's mean absolute value with the ordering, without it, and with it reversed. The
        last two are NaN for a sampler that can only continue a series.
    advice : list of str
        What would help, the most pressing first.
    n_rows, n_explained : int
        The rows that were examined, and how many of them were explained.
    few_rows : int or None
        The effective number of training rows, if they are too few.
    graph : {"order", "complete", None}
        Whether a graph only orders the features, or with ``confounding`` claims every cause.
    has_training_rows : bool
        False if the explainer does not know the range of its training rows.
    sampler_was_chosen : bool
        Whether ``sampler`` is anything but "auto".
    settings : dict of str to str
    caveats : list of str
        As in the explainer's results.
    """

    def to_frame(self) -> "pd.DataFrame":
        """Return each feature's error, and its mean absolute value under the three orderings.

        Returns
        -------
        pandas.DataFrame
            With the columns "error", "ordered", "unordered" and "reversed".
        """
        pandas = require("pandas", "to_frame")
        return pandas.DataFrame(
            np.column_stack([self.error_by_feature, self.ordering_effect]),
            index=pandas.Index(self.feature_names, name="feature"),
            columns=["error", "ordered", "unordered", "reversed"],
        )

    def __repr__(self) -> str:
        def wrapped(label: str, text: str) -> str:
            return textwrap.fill(
                text, LINE_WIDTH, initial_indent=label, subsequent_indent=" " * len(label)
            )

        table = self._features(PRINTED_FEATURES)
        blocks = [
            self._title(),
            "\n".join(wrapped(f"{name:<10}", text) for name, text in paragraphs(self).items()),
            text_table(table.header, table.rows, note=table.note),
        ]
        if advice := self.advice:
            blocks.append("\n".join(["What would help", *(wrapped("- ", text) for text in advice)]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        table, advice = self._features(PRINTED_FEATURES), self.advice
        title = "\n".join([self._title(), *self._summary()])
        items = "".join(f"<li>{html.escape(text)}</li>" for text in advice)
        return html_table(table.header, table.rows, title=title, note=table.note) + (
            f'<div class="tex2jax_ignore mathjax_ignore">What would help<ul>{items}</ul></div>'
            * bool(advice)
        )

    def _title(self) -> str:
        sampled = f" ({self.n_explained} of them explained)" * (self.n_explained < self.n_rows)
        return f"Diagnosis of {count(self.n_rows, 'row')}{sampled}"

    def _summary(self) -> list[str]:
        return [f"{name}: {text}" for name, text in paragraphs(self).items()]

    def _features(self, limit: int) -> PageTable:
        sizes = self.ordering_effect
        if np.isnan(sizes[:, 1]).any() or (sizes == sizes[:, :1]).all():
            sizes = sizes[:, :1]
        kept, others = split_largest(sizes.max(axis=1), limit)
        rows = [
            [self.feature_names[k], percent(self.error_by_feature[k])]
            + [format_number(size) for size in sizes[k]]
            for k in kept
        ]
        header = ["feature", "error", "mean |ASV|", "no ordering", "reversed"][: len(rows[0])]
        note = f"Not shown: {count(len(others), 'smaller feature')}." if len(others) else ""
        return PageTable("Features", header, rows, note)

    def _page(self) -> Page:
        tables = [self._features(PAGE_FEATURES)]
        if self.missing_edges:
            header = ["feature", "depends on"]
            pairs = [(second, first) for first, second in self.missing_edges]
            tables.append(PageTable("Dependences that the graph denies", header, pairs))
        if n_strange := len(self.strange_rows):
            listed = ", ".join(map(str, self.strange_rows[:PAGE_ROWS]))
            note = f"Positions: {listed}{', ...' if n_strange > PAGE_ROWS else '.'}"
            rows = [[name, f"{n:,}"] for name, n in self.strange_features.items()][:PAGE_FEATURES]
            heading = "Rows unlike the training rows"
            tables.append(PageTable(heading, ["feature", "rows where it stands out"], rows, note))
        advice = [f"What would help: {' '.join(self.advice)}"] if self.advice else []
        return Page(self._title(), self._summary() + advice, tables, self.caveats, self.settings)

    def _charts(self) -> list[Chart]:
        from ..plot._diagnosis import diagnosis

        caption = "Each feature's size, the likely error of one value, and the ordering's effect."
        return [Chart(caption, partial(diagnosis, self))]
