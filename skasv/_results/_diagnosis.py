"""The result of ``diagnose``: its figures, and the sentences that say what they mean."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from ._base import Result
from ._frames import require
from .display._names import count, join_names, join_phrases, shorten, split_largest
from .display._numbers import format_number, format_share, resolution_of
from .display._page import PAGE_LINES, Chart, Page, PageTable, left_out

if TYPE_CHECKING:
    import pandas as pd

PRINTED_FEATURES = 8  # which leaves room on one screen for the findings and the advice
SMALL_ERROR = 0.05  # no remedy is worth its cost below this
LARGE_SHARE = 0.25  # a smaller share of the squared error is not worth removing: it saves 13%
MOST_NAMED = 3  # in one sentence

# What each source of error is called, and what lessens it.
SOURCES = {
    "draws": ("the random draws", "Raise max_evals: four times as many halve the draws' error."),
    "learning": (
        "the learned values",
        "Set surrogate=False, which samples the values: that is slower, and has no such error.",
    ),
    "rows": (
        "the limited number of training rows",
        "Fit on more rows, which need no labels: four times as many halve their error.",
    ),
    "form": (
        "the sampler's bias",
        "Merge closely related columns with the constructor's `groups`, to leave less to learn.",
    ),
    "sampler": (
        "the sampler",
        "Fit on more rows, which need no labels, or merge closely related columns with `groups`.",
    ),
}
MEANING_OF_A_MISSING_EDGE = {
    "complete": (
        "With confounding set, a missing edge means no effect, so the values may be further off."
    ),
    "order": "That is allowed, but a cause without a path to its effect shares the credit with it.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Result):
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
        As in the explainer's results. They name the features that earlier ones fix, and that
        therefore get no credit.

    Examples
    --------
    >>> import numpy as np
    >>> from skasv import AsymmetricShapleyExplainer
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> explainer = AsymmetricShapleyExplainer(lambda X: X.sum(axis=1), sampler="marginal").fit(X)
    >>> diagnosis = explainer.diagnose(np.array([[0.0, 0.0], [0.0, 99.0]]))
    >>> diagnosis.strange_rows, diagnosis.strange_features
    (array([1]), {'x1': 1})
    >>> diagnosis.advice
    ['Check the rows in strange_rows for slips, or fit on more like them.']
    """

    feature_names: list[str]
    error: float
    error_by_feature: np.ndarray
    error_shares: dict[str, float]
    missing_edges: list[tuple[str, str]]
    strange_rows: np.ndarray
    strange_features: dict[str, int]
    ordering_effect: np.ndarray
    n_rows: int
    n_explained: int
    few_rows: int | None = None
    graph: Literal["order", "complete"] | None = None
    has_training_rows: bool = True
    sampler_was_chosen: bool = False
    settings: dict[str, str] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)

    @property
    def advice(self) -> list[str]:
        """What would make the values more trustworthy, the most pressing first."""
        advice = []
        # An edge comes first: it costs nothing, and changes both the values and their errors.
        if self.missing_edges and self.graph == "complete":
            advice.append(
                f"Add an edge between {_pair(self.missing_edges[0])}, or put them in one layer "
                "if they have a hidden common cause. Then diagnose again."
            )
        elif self.missing_edges:
            advice.append(f"Add an edge between {_pair(self.missing_edges[0])}, if one is a cause.")
        if self.few_rows is not None:
            advice.append("Fit on more rows, which need no labels.")
        if self.error > SMALL_ERROR:
            sources = sorted(self.error_shares.items(), key=lambda item: -item[1])
            if self.few_rows is not None:
                sources = [item for item in sources if item[0] in ("draws", "learning")]
            remedies = {source: remedy for source, (_, remedy) in SOURCES.items()}
            if self.sampler_was_chosen:
                remedies["form"] = "Use sampler='auto', which blends forms to suit the table."
            advice += [remedies[source] for source, share in sources if share >= LARGE_SHARE]
        if len(self.strange_rows):
            advice.append("Check the rows in strange_rows for slips, or fit on more like them.")
        return advice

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

    def _page(self, brief: bool) -> Page:
        findings = {
            "Error": self._on_error(),
            "Graph": self._on_graph(),
            "Rows": self._on_rows(),
            "Ordering": self._on_ordering(),
        }
        tables = [self._features(PRINTED_FEATURES if brief else PAGE_LINES)]
        if self.missing_edges and not brief:
            pairs = [(second, first) for first, second in self.missing_edges]
            header = ["feature", "depends on"]
            tables.append(PageTable("Dependences that the graph denies", header, pairs))
        if len(self.strange_rows) and not brief:
            listed = ", ".join(map(str, self.strange_rows[:PAGE_LINES]))
            note = f"Positions: {listed}{', ...' if len(self.strange_rows) > PAGE_LINES else '.'}"
            lines = [[name, f"{n:,}"] for name, n in self.strange_features.items()][:PAGE_LINES]
            header = ["feature", "rows where it stands out"]
            tables.append(PageTable("Rows unlike the training rows", header, lines, note))

        title = f"Diagnosis of {count(self.n_rows, 'row')}"
        if self.n_explained < self.n_rows:
            title += f" ({self.n_explained} of them explained)"
        advice = [f"- {text}" for text in self.advice]
        caption = "Each feature's size, the likely error of one value, and the ordering's effect."
        return Page(
            title,
            tables,
            findings=[f"{topic}: {text}" for topic, text in findings.items() if text],
            notes=["What would help:", *advice] if advice else [],
            caveats=self.caveats,
            settings=None if brief else self.settings,
            charts=[Chart(caption, "diagnosis", (self,))],
        )

    def _features(self, limit: int) -> PageTable:
        sizes = self.ordering_effect
        if np.isnan(sizes[:, 1]).any() or (sizes == sizes[:, :1]).all():
            sizes = sizes[:, :1]
        resolution = resolution_of(sizes[:, 0], sizes[:, 0] * self.error_by_feature.clip(max=1))
        cells = [[format_number(size, resolution) for size in line] for line in sizes]
        kept, others = split_largest(sizes.max(axis=1), limit)
        lines = [
            [self.feature_names[k], format_share(self.error_by_feature[k]), *cells[k]] for k in kept
        ]
        header = ["feature", "error", "mean |ASV|", "no ordering", "reversed"][: len(lines[0])]
        return PageTable("Features", header, lines, left_out(len(others)))

    def _on_error(self) -> str:
        if np.isnan(self.error):
            text = "How far the values are from the true ones cannot be told for this explainer."
        elif self.error == 0:
            text = "The values are exact."
        else:
            amount = format_share(self.error)
            amount = f"about {amount}" if amount[0].isdigit() else amount
            text = f"With the model as given, the values are likely to be off by {amount}."
        if self.error >= 0.005 and self.error_shares:
            source = max(self.error_shares, key=self.error_shares.__getitem__)
            text += f" The largest part comes from {SOURCES[source][0]}."
        if self.few_rows is not None:
            text += (
                f" The training table is worth only {count(self.few_rows, 'row')}, which is too "
                "few to rely on the values or on their errors."
            )
        return text

    def _on_graph(self) -> str:
        if self.graph is None:
            return ""
        if not self.missing_edges:
            return "No dependence was found that the graph denies."
        pairs = join_phrases(list(map(_pair, self.missing_edges)), MOST_NAMED)
        return (
            f"These depend on each other although the graph implies otherwise: {pairs}. "
            + MEANING_OF_A_MISSING_EDGE[self.graph]
        )

    def _on_rows(self) -> str:
        unchecked = "" if self.has_training_rows else " Fit again to have them checked in full."
        if not len(self.strange_rows):
            return f"No row was found to be unlike the training rows.{unchecked}"
        names = join_names(list(map(_quoted, self.strange_features)), MOST_NAMED)
        return (
            f"{len(self.strange_rows):,} of {count(self.n_rows, 'row')} "
            f"{'is' if len(self.strange_rows) == 1 else 'are'} unlike the training rows"
            f"{f', above all in {names}' if names else ''}. Such values rest on extrapolation, and "
            f"may be further off.{unchecked}"
        )

    def _on_ordering(self) -> str:
        ordered, unordered, _ = self.ordering_effect.T
        if np.isnan(unordered).any():
            return "The sampler cannot draw for any other ordering, so none was compared."
        if np.array_equal(ordered, unordered) or not (ordered.any() and unordered.any()):
            return ""
        gain = ordered / ordered.sum() - unordered / unordered.sum()
        moved = np.abs(gain).sum() / 2
        text = f"Compared with no ordering, it moves {format_share(moved)} of the credit"
        if moved < SMALL_ERROR:
            return f"{text}."
        winner = _quoted(self.feature_names[gain.argmax()])
        loser = _quoted(self.feature_names[gain.argmin()])
        return f"{text}: {winner} gains most, and {loser} loses most."


def _quoted(name: str) -> str:
    return repr(shorten(name))


def _pair(names: tuple[str, str]) -> str:
    return " and ".join(map(_quoted, names))
