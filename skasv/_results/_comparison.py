"""The result of explaining the same rows under several orderings."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from . import _tables
from ._comparison_values import TOLERANCE, ComparisonValues
from ._display import count, format_rounded, split_largest
from ._explanation import Explanation
from ._frames import require
from ._page import Chart, Page, Paged, PageTable

if TYPE_CHECKING:
    import pandas as pd

_HOLDS = (
    f"A conclusion holds if no ordering clearly changes the values by more than {TOLERANCE:.0%} of "
    "their size, or flips their sign in more than 5% of the rows. It is unclear if the mean sizes "
    "differ by that much, but the errors are too wide to be sure."
)


@dataclass(frozen=True, eq=False, repr=False)
class OrderingComparison(ComparisonValues, Paged):
    """The same rows under several orderings, with the same model, sampler and noise.

    ``result[rows]`` picks rows by position, slice or mask.

    Attributes
    ----------
    explanations : dict of name to Explanation
    paired_std_errors, paired_uncertainty : ndarray of shape (n_rows, n_pairs, n_features)
        The errors of each pair's difference, which :meth:`difference` hands out. They have a last
        axis for the classes, if a list of them was explained.
    """

    explanations: dict[Hashable, Explanation]

    def difference(self, a: Hashable, b: Hashable) -> Explanation:
        """Return the values under one ordering less those under another.

        Parameters
        ----------
        a, b : names of two of the orderings

        Returns
        -------
        Explanation
            Its errors are those of the paired difference, from which the noise that both share
            has cancelled. An ordering only moves credit between features, so a row's values add
            up to zero, and the base values and predictions are zero.
        """
        names = list(self.explanations)
        if a not in names or b not in names or a == b:
            raise ValueError(f"difference takes two of the names {names}; got {a!r} and {b!r}.")
        first, second = self.explanations[a], self.explanations[b]
        pair = [{*both} for both in combinations(names, 2)].index({a, b})
        orderings = (own.settings.get("causal_ordering") for own in (first, second))
        return replace(
            first,
            values=first.values - second.values,
            std_errors=self.paired_std_errors[:, pair].copy(),
            uncertainty=self.paired_uncertainty[:, pair].copy(),
            base_values=np.zeros_like(first.base_values),
            predictions=np.zeros_like(first.predictions),
            settings=first.settings | {"causal_ordering": "{} less {}".format(*orderings)},
            caveats=[f"These are the values under {a!r} less those under {b!r}.", *first.caveats],
        )

    def to_frame(self, *, level: float = 0.95, tolerance: float = TOLERANCE) -> "pd.DataFrame":
        """Return a table of what holds under all the orderings.

        Parameters
        ----------
        level : float, default=0.95
            The level of the intervals. A flip or a change counts only where it lies beyond them.
        tolerance : float, default=0.2
            The largest ``change`` with which a conclusion still holds.

        Returns
        -------
        pandas.DataFrame
            One line per feature, or per class and feature, with these columns:

            - ``mean_abs_{name}`` and ``rank_{name}``, for each ordering;
            - ``sign_flips``: the share of rows whose value is clearly positive under one ordering
              and clearly negative under another;
            - ``change``: the mean size of the clear part of the difference between two orderings,
              for the two that differ most, as a share of the feature's largest mean size;
            - ``holds``: ``change`` is at most ``tolerance``, and ``sign_flips`` at most
              ``1 - level``, and the mean sizes agree to within ``tolerance`` too. A rank can move
              even so, as other features overtake this one.
        """
        pandas, frames = require("pandas", "to_frame"), []
        for part in self._per_class():
            found = part._verdict(level, tolerance)
            columns: dict[str, np.ndarray] = {}
            for name, sizes, ranks in zip(self.explanations, found.sizes, found.ranks, strict=True):
                columns |= {f"mean_abs_{name}": sizes, f"rank_{name}": ranks}
            columns |= {
                "sign_flips": found.sign_flips,
                "change": found.change,
                "holds": found.holds,
            }
            frames.append(
                pandas.DataFrame(columns, pandas.Index(self.feature_names, name="feature"))
            )
        if self._labels.values.ndim == 2:
            return frames[0]
        labels = range(len(frames)) if self.targets is None else self.targets.tolist()
        return pandas.concat(frames, keys=labels, names=["target"])

    def __repr__(self) -> str:
        return _tables.as_text(self._shared(), self._table(_tables.PRINTED_FEATURES))

    def _repr_html_(self) -> str:
        return _tables.as_html(self._shared(), self._table(_tables.PRINTED_FEATURES))

    def _shared(self) -> Explanation:
        """Return the first explanation, with settings that list every ordering."""
        first = next(iter(self.explanations.values()))
        settings = {
            name: text for name, text in first.settings.items() if name != "causal_ordering"
        }
        for name, own in self.explanations.items():
            settings[f"ordering {name!r}"] = own.settings.get("causal_ordering", "")
        return replace(first, settings=settings)

    def _table(self, n_features: int) -> PageTable:
        """Show the only row's values, or the mean sizes of several, the largest first."""
        title, signed = f"OrderingComparison of {_tables.extent(self._labels)}", len(self) == 1
        classes = self._labels._classes() if self._labels.values.ndim == 3 else []
        header = ["value" if signed else "mean |value|", *["class"] * bool(classes)]
        header += [*map(str, self.explanations), "sign flips", "holds"]
        rows, n_others = [], 0
        for number, part in enumerate(self._per_class() if len(self) else []):
            found = part._verdict()
            values = (
                [own.values[0] for own in part.explanations.values()] if signed else found.sizes
            )
            kept, others = split_largest(found.sizes.max(axis=0), n_features)
            n_others = len(others)
            for j in kept:
                pairs = zip(values, found.errors, strict=True)
                cells = [format_rounded(own[j], error[j], signed=signed) for own, error in pairs]
                denial = "unclear" if found.unclear[j] else "no"
                verdict = [f"{found.sign_flips[j]:.0%}", "yes" if found.holds[j] else denial]
                rows.append(
                    [self.feature_names[j], *classes[number : number + 1], *cells, *verdict]
                )
        hidden = f" Use to_frame() to see {count(n_others, 'smaller feature')}." * bool(n_others)
        return PageTable(title, header, rows, _HOLDS + hidden)

    def _page(self) -> Page:
        summary = (
            "The data cannot tell which ordering of causes and effects is true. These are the same "
            f"predictions, explained under {len(self.explanations)} orderings. A conclusion that "
            "holds under all of them does not rest on that choice."
        )
        table = self._table(_tables.PAGE_FEATURES)._replace(heading="What holds")
        title = f"Orderings compared on {_tables.extent(self._labels)}"
        return _tables.as_page(self._shared(), title, summary, [table])

    def _charts(self) -> list[Chart]:
        from ..plot._orderings import comparison

        return self._charts_of(comparison, "The mean size of the values under each ordering.")
