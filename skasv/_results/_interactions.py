"""The result of asking how a model combines its inputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ._base import TablesOfPairs
from ._errors import error_meaning, shown_errors
from ._explanation import Explanation
from ._frames import estimate_arrays, long_frame, require
from .display._names import check_count
from .display._page import Page
from .rows._means import mean_absolute

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class InteractionExplanation(TablesOfPairs):
    """For each row, a table of what each pair of inputs does together.

    If a list of classes was explained, every array has a last axis for them. ``result[rows]``
    picks rows by position, slice or mask.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features, n_features)
        Shapley interaction values, laid out as in shap. The table is symmetric, with half of a
        pair's index on each side, and the rest of a feature's value on the diagonal.
    std_errors : ndarray of the same shape as ``values``
        How far the values would move with unlimited draws, as standard errors.
    marginal : Explanation
        The marginal Shapley values, which are the sums of the tables' lines.
    uncertainty : ndarray of the same shape as ``values``
        The standard error of the distance from the true value.
    settings : dict of str to str
        How the values were computed.
    caveats : list of str
        What a reader of the values should know.

    Examples
    --------
    >>> import pandas as pd
    >>> from skasv import AsymmetricShapleyExplainer
    >>> X = pd.DataFrame({"price": [1, 3, 1, 3], "amount": [10, 10, 30, 30]})
    >>> model = lambda X: X["price"] * X["amount"]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    >>> interactions = explainer.explain_interactions(X[3:])

    This row is 50 above the mean. Each input adds 20 alone, and together they add another 10.

    >>> interactions.values[0]
    array([[20.,  5.],
           [ 5., 20.]])
    """

    values: np.ndarray
    std_errors: np.ndarray
    marginal: Explanation
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]

    _ROW_FIELDS = ("values", "std_errors", "uncertainty", "marginal")

    def mean_absolute(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean size of each cell over the rows, without the part that is noise.

        Returns
        -------
        means, errors : ndarray of shape (n_features, n_features)
            With a last axis for the classes, if there are several. The errors count the choice of
            rows too.
        """
        return mean_absolute(self.values, self.std_errors, shown_errors(self))

    def to_frame(self) -> "pd.DataFrame":
        """Return the tables as a pandas frame, with one line per row and cell.

        Returns
        -------
        pandas.DataFrame
            With the columns ``row`` (the label, or else the position), ``target`` (for a
            classifier), ``feature``, ``other``, ``value``, ``std_error`` and ``uncertainty``.
            A pair has two lines, so a row's values add up to its prediction less the base value.
        """
        return long_frame(self.marginal, estimate_arrays(self), "other")

    def top(self, k: int = 10) -> "pd.DataFrame":
        """Return the pairs that interact most over all the rows.

        Parameters
        ----------
        k : int, default=10
            The most pairs for one class. A pair that is zero in every row is never listed.

        Returns
        -------
        pandas.DataFrame
            One line per pair, the strongest first, with the columns ``target`` (if there are
            several), ``feature``, ``other``, ``strength`` and ``uncertainty``. The strength is the
            mean size of ``values[:, i, j]``, as :meth:`mean_absolute` gives it.
        """
        pandas = require("pandas", "top")
        check_count("k", k)
        names = np.array(self.feature_names, dtype=object)
        frames = []
        for number, one_class in enumerate(self._per_class()):
            first, second = one_class._ranked_pairs()[:k].T
            values, errors = one_class._summary()
            columns = {
                "feature": names[first],
                "other": names[second],
                "strength": np.abs(values[first, second]),
                "uncertainty": errors[first, second],
            }
            frames.append(pandas.DataFrame(columns))
            if self.values.ndim == 4:
                label = number if self.targets is None else self.targets[number]
                frames[-1].insert(0, "target", label)
        return pandas.concat(frames, ignore_index=True)

    @property
    def _labels(self) -> Explanation:
        return self.marginal

    def _ranked_pairs(self) -> np.ndarray:
        """Return the pairs of one class that interact in any row, the strongest first."""
        first, second = np.nonzero(np.triu(self.values.any(axis=0), 1))
        # The plain mean settles ties among pairs that are all noise.
        sizes = np.abs(self.values).mean(axis=0), np.abs(self._summary()[0])
        order = np.lexsort([-size[first, second] for size in sizes])
        return np.column_stack([first, second])[order]

    def _page(self, brief: bool) -> Page:
        table = self._table_of_pairs("pair", "&", "top", brief)
        caption = "The mean size of each pair's value over all rows."
        return Page(
            f"Interactions of {self.marginal._extent()}",
            [table if table.rows else table._replace(note="No pair interacts in these rows.")],
            introduction=(
                "Two inputs interact if the effect of one on the model depends on the other. Each "
                "input's marginal Shapley value is split here into what it does alone, and half of "
                "what it does with each other input. Dependence in the data is no interaction."
            ),
            notes=[error_meaning(self, averaged=len(self) > 1)],
            caveats=self.caveats,
            settings=self.settings,
            charts=[] if brief else self._charts("interactions", caption),
        )
