"""The result of bounding each value over all the total orders that an ordering allows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from . import _tables
from ._bound_values import BoundValues
from ._display import count, format_number, format_rounded, shorten_all, split_largest
from ._explanation import Explanation
from ._frames import line_labels, require
from ._page import Chart, Page, Paged, PageTable

if TYPE_CHECKING:
    import pandas as pd

_PAGE_PAIRS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(BoundValues, Paged):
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
    """

    explanation: Explanation

    @property
    def pair_to_order(self) -> tuple[str, str] | None:
        """The two features whose order would narrow the bounds most.

        None if the bounds are no wider than their errors.
        """
        shares, errors = self._shares(), np.hypot(self.low_std_errors, self.high_std_errors)
        width, size = (self.high - self.low).sum(), np.abs(self.explanation.values).sum()
        if not shares.any() or width <= errors.sum() + 1e-9 * size:
            return None
        first, second = self.free_pairs[shares.argmax()]
        return self.feature_names[first], self.feature_names[second]

    def pairs(self) -> "pd.DataFrame":
        """Return the unordered pairs, with the one that is most worth ordering first.

        Returns
        -------
        pandas.DataFrame
            With the columns ``feature``, ``other`` and ``narrowing``: roughly the share of the
            bounds' total width, over all rows, that would go if the pair were ordered.
        """
        pandas, shares = require("pandas", "pairs"), self._shares()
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
        pandas = require("pandas", "to_frame")
        row, target, j = np.indices(np.atleast_3d(self.low).swapaxes(1, 2).shape).reshape(3, -1)
        arrays = {"low": self.low, "value": self.explanation.values, "high": self.high}
        arrays |= {
            "low_uncertainty": self.low_uncertainty,
            "high_uncertainty": self.high_uncertainty,
        }
        arrays["keeps_sign"] = self._keeps_sign()
        return pandas.DataFrame(
            line_labels(self.explanation, row, target)
            | {"feature": np.array(self.feature_names, dtype=object)[j]}
            | {name: np.atleast_3d(array)[row, j, target] for name, array in arrays.items()}
        )

    def _shares(self) -> np.ndarray:
        return np.atleast_3d(self.narrowing).sum(axis=(0, 2)) / (
            (self.high - self.low).sum() or 1.0
        )

    def __repr__(self) -> str:
        return _tables.as_text(self._noted(), self._table(_tables.PRINTED_FEATURES))

    def _repr_html_(self) -> str:
        return _tables.as_html(self._noted(), self._table(_tables.PRINTED_FEATURES))

    def _noted(self) -> Explanation:
        return replace(self.explanation, caveats=self.caveats)

    def _table(self, n_features: int) -> PageTable:
        """Show the only row's bounds, or how small and how large the values of several can be."""
        title, one_row = f"Bounds of {_tables.extent(self.explanation)}", len(self) == 1
        classes = self.explanation._classes() if self.low.ndim == 3 else []
        header = ["value" if one_row else "mean |value|", *["class"] * bool(classes)]
        header += ["low", "ASV", "high"] if one_row else ["least", "ASV", "greatest"]
        rows, notes, n_others = [], [], 0
        for number, part in enumerate(self._per_class() if len(self) else []):
            ends, kept_sign = part._summary(), part._keeps_sign().mean(axis=0)
            errors = (
                part.low_uncertainty[0],
                part.explanation.uncertainty[0],
                part.high_uncertainty[0],
            )
            kept, others = split_largest(np.abs(ends).max(axis=0), n_features)
            n_others = len(others)
            for j in kept:
                cells = [*map(format_number, ends[:, j]), f"{kept_sign[j]:.0%}"]
                if one_row:
                    cells = [
                        format_rounded(end[j], own[j])
                        for end, own in zip(ends, errors, strict=True)
                    ]
                    cells.append("yes" if kept_sign[j] else "no")
                rows.append([self.feature_names[j], *classes[number : number + 1], *cells])
        if pair := self.pair_to_order:
            share = f"by about {self._shares().max():.0%}"
            notes.append(
                f"Ordering {pair[0]!r} and {pair[1]!r} would narrow the bounds most, {share}."
            )
        if n_others:
            notes.append(f"Use to_frame() to see {count(n_others, 'smaller feature')}.")
        return PageTable(title, [*header, "keeps its sign"], rows, " ".join(notes))

    def _page(self) -> Page:
        summary = (
            "A feature's Asymmetric Shapley value (ASV) is an average over all the orders of the "
            "features that the causal ordering allows. The bounds are the least and the greatest "
            "value under any one of those orders. A sign that they keep holds whichever is true."
        )
        tables = [self._table(_tables.PAGE_FEATURES)._replace(heading="Bounds")]
        if self.pair_to_order:
            shares, names = self._shares(), shorten_all(self.feature_names)
            rows = [
                [" & ".join(names[j] for j in self.free_pairs[k]), f"{shares[k]:.0%}"]
                for k in split_largest(shares, _PAGE_PAIRS)[0]
            ]
            tables.append(PageTable("Pairs worth ordering", ["pair", "narrowing"], rows))
        title = f"Bounds of {_tables.extent(self.explanation)}"
        return _tables.as_page(self._noted(), title, summary, tables)

    def _charts(self) -> list[Chart]:
        from ..plot._orderings import bounds

        return self._charts_of(bounds, "How small and how large the values can be, on average.")
