"""The result of ``compare_orderings``: the same rows, explained under several causal orderings.

The data cannot tell which ordering is true, so each feature gets a verdict on whether its value
depends on the choice. Here a *size* is an absolute value, and a difference is *clear* as far as it
exceeds its confidence interval's half-width.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from ._base import AroundExplanation
from ._errors import error_meaning, normal_interval, shown_errors
from ._frames import require
from ._global_explanation import GlobalExplanation
from .display._names import split_largest
from .display._numbers import NEGLIGIBLE, format_estimates
from .display._page import Chart, Page, PageTable, left_out, most_lines

if TYPE_CHECKING:
    import pandas as pd

# A share of a feature's mean absolute value. A smaller change would alter few conclusions.
TOLERANCE = 0.2
# The verdicts, in the same words in print, in the frame and in the plot.
HOLDS = "holds"
UNCLEAR = "unclear"
FAILS = "does not hold"
_MEANING = (
    f"A conclusion holds if no ordering clearly changes the values by more than {TOLERANCE:.0%} of "
    "their size, or flips their sign{rows}. It is unclear if the values differ by that much, but "
    "the errors are too wide to be sure."
)


class Conclusions(NamedTuple):
    """How each feature's value depends on the ordering, for one class.

    Attributes
    ----------
    values, errors, ranks : ndarray of shape (n_orderings, n_features)
        The values are signed for one row or for global ASVs, and otherwise mean absolute values.
        Rank 1 is the most important feature.
    sign_flips, change, verdicts : ndarray of shape (n_features,)
        As in ``OrderingComparison.to_frame``.
    """

    values: np.ndarray
    errors: np.ndarray
    ranks: np.ndarray
    sign_flips: np.ndarray
    change: np.ndarray
    verdicts: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class OrderingComparison(AroundExplanation):
    """The same rows under several orderings, with the same model, sampler and noise.

    It compares each row's ASVs or, if outcomes were given, the global ASVs. In the first case
    ``result[rows]`` picks rows by position, slice or mask.

    All orderings use the same random numbers, so much of the Monte Carlo error cancels in their
    differences. The ``paired_`` arrays hold what is left, for each pair of orderings in
    ``itertools.combinations(explanations, 2)``. Those of global ASVs have shape
    (n_pairs, n_features).

    Attributes
    ----------
    explanations : dict of name to Explanation, or to GlobalExplanation
    paired_std_errors, paired_uncertainty : ndarray of shape (n_rows, n_pairs, n_features)
        The errors of each pair's difference, which :meth:`difference` hands out. They have a last
        axis for the classes, if a list of them was explained, and none for rows if they are global.

    Examples
    --------
    >>> import pandas as pd
    >>> from skasv import AsymmetricShapleyExplainer
    >>> X = pd.DataFrame({"price": [1, 3, 1, 3], "amount": [10, 10, 30, 30]})
    >>> model = lambda X: X["price"] * X["amount"]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    >>> orderings = {"price first": ["price", ...], "amount first": ["amount", ...]}
    >>> comparison = explainer.compare_orderings(X[3:], orderings)
    >>> comparison.difference("price first", "amount first").values
    array([[-10.,  10.]])
    >>> comparison.to_frame()["verdict"].to_dict()
    {'price': 'does not hold', 'amount': 'does not hold'}
    """

    explanations: dict[Hashable, Any]
    paired_std_errors: np.ndarray
    paired_uncertainty: np.ndarray

    _ROW_FIELDS = ("explanations", "paired_std_errors", "paired_uncertainty")

    def __len__(self) -> int:
        if self._is_global:
            raise TypeError("A comparison of global ASVs has no rows. Leave out y to compare rows.")
        return super().__len__()

    def __bool__(self) -> bool:
        return self._is_global or len(self) > 0

    def difference(self, a: Hashable, b: Hashable) -> Any:
        """Return the values under one ordering less those under another.

        Parameters
        ----------
        a, b : names of two of the orderings

        Returns
        -------
        Explanation or GlobalExplanation
            Its errors are those of the paired difference, from which the noise that both share
            has cancelled. An ordering only moves credit between features, so the values add up to
            zero. So ``base_values`` and ``predictions``, or ``baseline`` and ``total``, are zero.
        """
        names = list(self.explanations)
        if a not in names or b not in names or a == b:
            raise ValueError(f"difference takes two of the names {names}; got {a!r} and {b!r}.")
        first = self.explanations[a]
        second = self.explanations[b]
        pair = [{*both} for both in combinations(names, 2)].index({a, b})
        if self._is_global:
            reset: dict[str, Any] = {"baseline": 0.0, "total": 0.0}
        else:
            reset = {
                name: np.zeros_like(first.predictions) for name in ("base_values", "predictions")
            }
            reset["layer_of_feature"] = None
        axis_of_pairs = 0 if self._is_global else 1
        orderings = (each.settings.get("causal_ordering") for each in (first, second))
        # What is said of one ordering alone, such as the cause of a zero, is not true here.
        shared_caveats = [text for text in first.caveats if text in second.caveats]
        return replace(
            first,
            **reset,
            values=first.values - second.values,
            std_errors=self.paired_std_errors.take(pair, axis_of_pairs),
            uncertainty=self.paired_uncertainty.take(pair, axis_of_pairs),
            settings=first.settings | {"causal_ordering": "{} less {}".format(*orderings)},
            caveats=[f"These are the values under {a!r} less those under {b!r}.", *shared_caveats],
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

            - ``mean_abs_{name}`` and ``rank_{name}``, for each ordering. Global ASVs keep their
              sign, in ``value_{name}``;
            - ``sign_flips``: the share of rows whose value is clearly positive under one ordering
              and clearly negative under another;
            - ``change``: the mean absolute difference between the two orderings that differ most,
              as a share of the feature's largest mean absolute value. Only the part of a
              difference that lies beyond its interval's half-width counts;
            - ``verdict``: "does not hold" if ``change`` is above ``tolerance`` or ``sign_flips``
              above ``1 - level``. Otherwise "unclear" if the whole difference is above
              ``tolerance``, which the errors are then too wide to confirm. Otherwise "holds".
              A rank can move even so, as other features overtake this one;
            - ``holds``: whether the verdict is "holds".
        """
        pandas = require("pandas", "to_frame")
        index = pandas.Index(self.feature_names, name="feature")
        frames = []
        for one_class in self._per_class():
            conclusions = one_class._conclusions(level, tolerance)
            columns: dict[str, np.ndarray] = {}
            for k, name in enumerate(self.explanations):
                if self._is_global:
                    columns[f"value_{name}"] = conclusions.values[k]
                else:
                    columns[f"mean_abs_{name}"] = one_class.explanations[name].mean_absolute()[0]
                columns[f"rank_{name}"] = conclusions.ranks[k]
            columns |= {
                "sign_flips": conclusions.sign_flips,
                "change": conclusions.change,
                "holds": conclusions.verdicts == HOLDS,
                "verdict": conclusions.verdicts,
            }
            frames.append(pandas.DataFrame(columns, index))
        if self._labels.values.ndim < 3:
            return frames[0]
        labels = range(len(frames)) if self.targets is None else self.targets.tolist()
        return pandas.concat(frames, keys=labels, names=["target"])

    @property
    def _labels(self) -> Any:
        """The first explanation, whose rows, features and classes all the others share."""
        return next(iter(self.explanations.values()))

    @property
    def _is_global(self) -> bool:
        return isinstance(self._labels, GlobalExplanation)

    @property
    def _is_averaged(self) -> bool:
        """Whether mean absolute values over rows are shown, rather than signed values."""
        return not self._is_global and len(self) != 1

    def _conclusions(self, level: float = 0.95, tolerance: float = TOLERANCE) -> Conclusions:
        """Judge each feature, for one class. Global ASVs are judged as one row would be."""
        if not (isinstance(tolerance, Real) and tolerance >= 0):
            raise ValueError(f"tolerance must be a share, such as 0.2; got {tolerance!r}.")
        explanations = list(self.explanations.values())
        # Of shape (n_orderings, n_rows, n_features).
        values = np.array([np.atleast_2d(each.values) for each in explanations])
        errors = np.array([np.atleast_2d(shown_errors(each)) for each in explanations])
        if self._is_global:
            sizes = np.abs(values[:, 0])
            size_errors = errors[:, 0]
        else:
            sizes, size_errors = np.stack([each.mean_absolute() for each in explanations], axis=1)

        # For each row, the size below which a value is floating-point error and has no sign.
        rounding = NEGLIGIBLE * np.abs(values).max(axis=(0, 2))[:, None]
        low, high = normal_interval(values, errors, level)
        sign_flips = ((low > rounding).any(axis=0) & (high < -rounding).any(axis=0)).mean(axis=0)

        distances = np.stack([np.abs(a - b) for a, b in combinations(values, 2)], axis=1)
        is_unknown = np.isnan(self.paired_uncertainty)
        paired_errors = np.where(is_unknown, self.paired_std_errors, self.paired_uncertainty)
        least_distances, _ = normal_interval(distances - rounding[:, None], paired_errors, level)
        largest_size = np.abs(values).mean(axis=1).max(axis=0)
        clear_distance = least_distances.clip(0).mean(axis=0).max(axis=0)
        change = clear_distance / np.where(largest_size > 0, largest_size, 1)

        fails = (change > tolerance) | (sign_flips > 1 - level)
        # Values that differ within wide errors neither refute nor confirm a conclusion. The floor
        # on the scale keeps a tiny feature from being called unclear.
        scale = np.maximum(largest_size, tolerance * largest_size.max())
        values_differ = distances.mean(axis=0).max(axis=0) > tolerance * scale
        # A negative global ASV is no importance: the feature makes the model worse.
        importance = values[:, 0] if self._is_global else sizes
        return Conclusions(
            values=sizes if self._is_averaged else values[:, 0],
            errors=size_errors,
            ranks=rankdata(-importance, method="min", axis=1).astype(int),
            sign_flips=sign_flips,
            change=change,
            verdicts=np.select([fails, values_differ], [FAILS, UNCLEAR], HOLDS).astype(object),
        )

    def _lines(self, n_features: int) -> list[list[str]]:
        """Return the printed cells of the ``n_features`` largest features, for one class."""
        conclusions = self._conclusions()
        values = conclusions.values
        texts = format_estimates(
            values.ravel(), conclusions.errors.ravel(), signed=not self._is_averaged
        )
        cells = np.reshape(texts, values.shape).T.tolist()
        lines = []
        for j in split_largest(np.abs(values).max(axis=0), n_features)[0]:
            flips = [f"{conclusions.sign_flips[j]:.0%}"] if self._is_averaged else []
            lines.append([self.feature_names[j], *cells[j], *flips, conclusions.verdicts[j]])
        return lines

    def _page(self, brief: bool) -> Page:
        first = self._labels
        n_features = most_lines(brief)
        names = list(map(str, self.explanations))
        header = ["value", *names, "verdict"]
        if self._is_averaged:
            header = ["mean |value|", *names, "sign flips", "verdict"]
        if self._is_global:
            title = f"Orderings compared on the global ASVs of {first.measure}"
            lines = self._lines(n_features)
            charts = [Chart("The global ASVs under each ordering.", "comparison", (self,))]
        else:
            title = f"Orderings compared on {first._extent()}"
            header, lines = self._lines_by_class(
                header, lambda one_class: one_class._lines(n_features)
            )
            caption = "The mean size of the values under each ordering."
            charts = [] if brief else self._charts("comparison", caption)

        explanations = self.explanations.values()
        settings = {key: text for key, text in first.settings.items() if key != "causal_ordering"}
        for name, explanation in self.explanations.items():
            settings[f"ordering {name!r}"] = explanation.settings.get("causal_ordering", "")
        # A caveat, such as that a feature is fixed by earlier ones, may hold under one ordering.
        caveats = [text for text in first.caveats if all(text in e.caveats for e in explanations)]
        caveats += [
            f"Under {name!r}: {text}"
            for name, explanation in self.explanations.items()
            for text in explanation.caveats
            if text not in caveats
        ]
        note = left_out(max(len(self.feature_names) - n_features, 0))
        return Page(
            title,
            [PageTable("What holds", header, lines, note)],
            introduction=(
                "The data cannot tell which ordering of causes and effects is true. These are the "
                f"same predictions, explained under {len(names)} orderings. A conclusion that "
                "holds under all of them does not rest on that choice."
            ),
            notes=[
                _MEANING.format(rows=" in more than 5% of the rows" if self._is_averaged else ""),
                error_meaning(*explanations, averaged=self._is_averaged),
            ],
            caveats=caveats,
            settings=settings,
            charts=charts,
        )
