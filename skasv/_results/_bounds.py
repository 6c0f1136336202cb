"""The result of bounding each value over all the total orders that an ordering allows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ._base import AroundExplanation
from ._errors import error_meaning, normal_interval
from ._explanation import Explanation
from ._frames import long_frame, require
from .display._names import shorten_all, split_largest
from .display._numbers import NEGLIGIBLE, format_estimates, format_number, resolution_of
from .display._page import PRINTED_LINES, Page, PageTable, left_out, most_lines

if TYPE_CHECKING:
    import pandas as pd

# The verdicts, in the same words in tables and in the plot.
KEEPS_SIGN = "keeps its sign"
SIGN_IN_DOUBT = "sign in doubt"

_ENDS = [f"{end}{kind}" for end in ("low", "high") for kind in ("", "_std_errors", "_uncertainty")]


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(AroundExplanation):
    """The least and the greatest value of each feature, under any total order that is allowed.

    Each end has an order of its own, so a row's ends do not add up to its prediction. If a list of
    classes was explained, the arrays of numbers have a last axis for them. ``result[rows]`` picks
    rows by position, slice or mask.

    Attributes
    ----------
    low, high : ndarray of shape (n_rows, n_features)
        The extremes of v(S + i) - v(S), over the valid coalitions S that feature i can join.
    low_std_errors, high_std_errors : ndarray of the same shape
        How far the ends would move with unlimited draws, as standard errors.
    low_uncertainty, high_uncertainty : ndarray of the same shape
        The standard errors of their distance from the true ends, with the sampler's error too.
    explanation : Explanation
        The ASVs, which average over those orders and so lie between the ends.
    is_exhaustive : bool
        Whether every coalition was tried. If not, the true bounds may be wider.
    free_pairs : int ndarray of shape (n_pairs, 2)
        The positions of the features that the ordering leaves unordered.
    narrowing : ndarray of shape (n_rows, n_pairs)
        Roughly how much a row's ``high - low``, summed over the features, would fall if each of
        those pairs were ordered, on average over its two directions.
    caveats : list of str
        What a reader of the values should know.

    Examples
    --------
    >>> import pandas as pd
    >>> from skasv import AsymmetricShapleyExplainer
    >>> X = pd.DataFrame({"price": [1, 3, 1, 3], "amount": [10, 10, 30, 30]})
    >>> model = lambda X: X["price"] * X["amount"]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    >>> bounds = explainer.explain_bounds(X[3:])

    Whichever of the two comes second gets the credit for what they do together.

    >>> bounds.to_frame()[["feature", "low", "value", "high", "keeps_sign"]]
      feature   low  value  high  keeps_sign
    0   price  20.0   25.0  30.0        True
    1  amount  20.0   25.0  30.0        True
    >>> bounds.pair_to_order
    ('price', 'amount')
    """

    low: np.ndarray
    high: np.ndarray
    low_std_errors: np.ndarray
    high_std_errors: np.ndarray
    low_uncertainty: np.ndarray
    high_uncertainty: np.ndarray
    explanation: Explanation
    is_exhaustive: bool
    free_pairs: np.ndarray
    narrowing: np.ndarray
    caveats: list[str]

    _ROW_FIELDS = (*_ENDS, "narrowing", "explanation")

    @property
    def settings(self) -> dict[str, str]:
        """How the values were computed."""
        return self.explanation.settings

    @property
    def pair_to_order(self) -> tuple[str, str] | None:
        """The two features whose order would narrow the bounds most.

        None if the bounds are no wider than their errors.
        """
        shares = self._shares()
        noise = np.hypot(self.low_std_errors, self.high_std_errors).sum()
        rounding = NEGLIGIBLE * np.abs(self.explanation.values).sum()
        if not shares.any() or (self.high - self.low).sum() <= noise + rounding:
            return None
        first, second = self.free_pairs[shares.argmax()]
        return self.feature_names[first], self.feature_names[second]

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds, widened by their ``uncertainty``.

        Parameters
        ----------
        level : float, default=0.95
            The share of intervals that should hold both true bounds.

        Returns
        -------
        low, high : ndarray of the same shape as ``low``
        """
        return (
            normal_interval(self.low, self.low_uncertainty, level)[0],
            normal_interval(self.high, self.high_uncertainty, level)[1],
        )

    def pairs(self) -> "pd.DataFrame":
        """Return the unordered pairs, with the one that is most worth ordering first.

        Returns
        -------
        pandas.DataFrame
            With the columns ``feature``, ``other`` and ``narrowing``: roughly the share of the
            bounds' total width, over all rows, that would go if the pair were ordered.
        """
        pandas = require("pandas", "pairs")
        shares = self._shares()
        order = np.argsort(-shares, kind="stable")
        first, second = np.array(self.feature_names, dtype=object)[self.free_pairs[order]].T
        return pandas.DataFrame({"feature": first, "other": second, "narrowing": shares[order]})

    def to_frame(self) -> "pd.DataFrame":
        """Return the bounds as a pandas frame, with one line per row and feature.

        Returns
        -------
        pandas.DataFrame
            With the columns ``row`` (the label, or else the position), ``target`` (for a
            classifier), ``feature``, ``low``, ``value`` (the ASV), ``high``, ``low_uncertainty``,
            ``high_uncertainty`` and ``keeps_sign``: whether the 95% :meth:`interval` leaves out
            zero, so that the sign is the same under every order.
        """
        arrays = {
            "low": self.low,
            "value": self.explanation.values,
            "high": self.high,
            "low_uncertainty": self.low_uncertainty,
            "high_uncertainty": self.high_uncertainty,
            "keeps_sign": self._keeps_sign(),
        }
        return long_frame(self.explanation, arrays)

    @property
    def _labels(self) -> Explanation:
        return self.explanation

    def _shares(self) -> np.ndarray:
        """Return each pair's ``narrowing`` over all rows, as a share of the total width."""
        total_width = (self.high - self.low).sum()
        return np.atleast_3d(self.narrowing).sum(axis=(0, 2)) / (total_width or 1.0)

    def _keeps_sign(self) -> np.ndarray:
        low, high = self.interval()
        rounding = NEGLIGIBLE * np.maximum(-low, high).max(axis=1, keepdims=True)
        return (low > rounding) | (high < -rounding)

    def _summary(self) -> np.ndarray:
        """Return the low end, the ASV and the high end: of the only row, or of the mean size."""
        ends = np.array([self.low, self.explanation.values, self.high])
        if len(self) == 1:
            return ends[:, 0]
        least = np.abs(np.clip(0, self.low, self.high))
        return np.mean([least, np.abs(ends[1]), np.abs(ends).max(axis=0)], axis=1)

    def _lines(self, n_features: int) -> list[list[str]]:
        """Show the only row's bounds, or how small and how large the values of several can be."""
        ends = self._summary()
        keeps_sign = self._keeps_sign().mean(axis=0)
        if len(self) == 1:
            errors = [self.low_uncertainty, self.explanation.uncertainty, self.high_uncertainty]
            texts = format_estimates(ends.ravel(), np.ravel(errors))
            verdicts = [KEEPS_SIGN if keeps else SIGN_IN_DOUBT for keeps in keeps_sign]
        else:  # the errors of these means are unknown, but like that of the ASVs' mean size
            resolution = resolution_of(*self.explanation.mean_absolute())
            texts = [format_number(end, resolution) for end in ends.ravel()]
            verdicts = [f"{share:.0%}" for share in keeps_sign]
        cells = np.reshape(texts, ends.shape).T.tolist()
        kept, _ = split_largest(np.abs(ends).max(axis=0), n_features)
        return [[self.feature_names[j], *cells[j], verdicts[j]] for j in kept]

    def _page(self, brief: bool) -> Page:
        n_features = most_lines(brief)
        header = ["mean |value|", "least", "ASV", "greatest", KEEPS_SIGN]
        if len(self) == 1:
            header = ["value", "low", "ASV", "high", "verdict"]
        header, lines = self._lines_by_class(header, lambda one_class: one_class._lines(n_features))
        note = left_out(max(len(self.feature_names) - n_features, 0))
        tables = [PageTable("Bounds", header, lines, note)]
        notes = [error_meaning(self.explanation)] if len(self) == 1 or not brief else []

        pair = self.pair_to_order
        if pair and len(self.free_pairs) == 1:
            notes.insert(0, f"Only the order of {pair[0]!r} and {pair[1]!r} is left to decide.")
        elif pair:
            shares = self._shares()
            notes.insert(
                0,
                f"Ordering {pair[0]!r} and {pair[1]!r} would narrow the bounds most, by about "
                f"{shares.max():.0%}.",
            )
            if not brief:
                names = shorten_all(self.feature_names)
                pairs = [
                    [" & ".join(names[j] for j in self.free_pairs[k]), f"{shares[k]:.0%}"]
                    for k in split_largest(shares, PRINTED_LINES)[0]
                ]
                tables.append(PageTable("Pairs worth ordering", ["pair", "narrowing"], pairs))
        caption = "How small and how large the values can be, on average."
        return Page(
            f"Bounds of {self.explanation._extent()}",
            tables,
            introduction=(
                "A feature's Asymmetric Shapley value (ASV) is an average over all the orders of "
                "the features that the causal ordering allows. The bounds are the least and the "
                "greatest value under any one of those orders. A sign that they keep holds "
                "whichever is true."
            ),
            notes=notes,
            caveats=self.caveats,
            settings=self.settings,
            charts=[] if brief else self._charts("bounds", caption),
        )
