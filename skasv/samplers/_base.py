"""The sampler protocol, and the base class of the built-in samplers.

A sampler draws a row's hidden cells given its known ones. The explainer averages the model's
outputs over those draws, which gives the value of knowing those cells.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._statistics._groups import canonical_order, effective_rows, find_groups, groups_for_learning
from .._storage._tables import sampler_to_format_4
from .._storage._variances import without_old_halves
from .._storage._versioned import Versioned
from .._table import Rows, Table, check_container, check_weights
from ._tags import SamplerTags


class Sampler(Protocol):
    """What the explainer needs of a sampler.

    A sampler sees float64 codes and never frames. A numeric column holds its values, with NaN
    for missing ones and times as seconds. A categorical column holds 0 to ``n_levels - 1``,
    where missing is a level, and -1 for a level that training did not show.

    Attributes
    ----------
    n_noise_ : int
        How many uniform numbers one draw uses, at least one. Set by ``fit``.
    """

    n_noise_: int

    def fit(self, X: np.ndarray, *, n_levels: np.ndarray, sample_weight: np.ndarray) -> Any:
        """Learn from training codes.

        Parameters
        ----------
        X : ndarray of shape (n_rows, n_columns)
        n_levels : ndarray of shape (n_columns,)
            The number of levels of each column, or 0 for a numeric one.
        sample_weight : ndarray of shape (n_rows,)
            Positive weights.
        """

    def sample(self, X: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Draw the hidden columns, using no randomness but ``noise``.

        Parameters
        ----------
        X : ndarray of shape (n_rows, n_columns)
        known : bool ndarray of shape (n_rows, n_columns)
            The cells to condition on. The others hold NaN.
        noise : ndarray of shape (n_rows, n_draws, n_noise_)
            Uniform in (0, 1).

        Returns
        -------
        ndarray of shape (n_rows, n_draws, n_columns)
            Completed rows. The explainer ignores their known cells.
        """


@dataclass(frozen=True)
class Training:
    """Checked training codes, and the explainer's hints.

    Attributes
    ----------
    X, n_levels, before, edges, dates, predict
        As in ``BaseSampler.fit``. ``X`` holds codes.
    weights : ndarray of shape (n_rows,)
        Positive weights, rescaled to sum to the least effective sample size in ``evidence``.
    groups : list of ndarray
        Groups of *columns*, which are always known or hidden together.
    rng : numpy.random.Generator
    entities : int ndarray of shape (n_rows,)
        Groups of *rows*, called ``row_groups`` in ``fit``. Rows that belong together, such as a
        customer's, share a number.
    """

    X: np.ndarray
    n_levels: np.ndarray
    weights: np.ndarray
    groups: list[np.ndarray]
    before: np.ndarray
    rng: np.random.Generator
    entities: np.ndarray
    edges: np.ndarray | None = None
    dates: dict[int, str | None] = field(default_factory=dict)
    predict: Callable[[np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        weights = self.weights / self.weights.max()
        object.__setattr__(self, "weights", weights * (self.evidence.min() / weights.sum()))

    @cached_property
    def evidence(self) -> np.ndarray:
        """The effective sample size for each pair of columns, of shape (n_columns, n_columns).

        Unequal weights lower it, and so do rows that are alike within their entity.
        """
        return effective_rows(self.X, self.n_levels, self.weights, self.entities)

    def weights_for(self, column: int, parents: list[int]) -> np.ndarray:
        """Return weights that sum to the largest effective sample size of a column and a parent.

        Without ``parents``, they sum to that of the column alone.
        """
        return self.weights * (self.evidence[column, parents or column].max() / self.weights.sum())

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(
            self, X=self.X[rows], weights=self.weights[rows], entities=self.entities[rows]
        )

    def at_most(self, n_rows: int) -> Self:
        """Return a random sample of the rows, if there are more than ``n_rows``."""
        if len(self.X) <= n_rows:
            return self
        return self[np.sort(self.rng.permutation(len(self.X))[:n_rows])]


class BaseSampler(Versioned, BaseEstimator):
    """Base of the built-in samplers, which implement ``_fit`` and ``sample_path``."""

    n_noise_: int

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        n_levels: np.ndarray | None = None,
        sample_weight: Any = None,
        row_groups: np.ndarray | None = None,
        groups: list[np.ndarray] | None = None,
        before: np.ndarray | None = None,
        edges: np.ndarray | None = None,
        dates: dict[int, str | None] | None = None,
        predict: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Self:
        """Learn from a table, or from its codes.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Codes as in :class:`Sampler` if ``n_levels`` is given, and otherwise any table.
        y : ignored
        n_levels : ndarray of shape (n_columns,), optional
            The number of levels of each column, or 0 for a numeric one.
        sample_weight : array-like of shape (n_rows,), optional
        row_groups : int ndarray of shape (n_rows,), optional
            Rows that belong together share a number. By default they are looked for in X.
        groups : list of arrays of column positions, optional
            Columns that are always known or hidden together.
        before : bool ndarray of shape (n_columns, n_columns), optional
            ``before[i, j]`` hints that column i is usually known whenever column j is.
        edges : bool ndarray of shape (n_columns, n_columns), optional
            ``edges[i, j]`` hints that column i is a direct cause of column j.
        dates : dict of int to str or None, optional
            The positions of the columns that hold dates, and their time zones.
        predict : callable, optional
            From codes of shape (n, n_columns) to the outputs, of shape (n, n_outputs), that the
            draws will be used to average.

        Returns
        -------
        self
        """
        # Forget any earlier fit.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        X = check_container(X)
        table = None
        weights = check_weights(sample_weight, len(X))
        if n_levels is None:
            table = Table.learn(X)
            X = Rows.read(table, X).codes
            n_levels = table.n_levels
            dates = table.dates
            if before is None and len(table.shape) == 2:  # time series: earlier steps come first
                step = np.arange(X.shape[1]) // table.shape[1]
                before = step[:, None] < step
        seed = draw_seed(getattr(self, "random_state", 0))
        X = np.asarray(X, dtype=float)
        n_levels = np.asarray(n_levels)
        entities = find_groups(X, n_levels) if row_groups is None else np.asarray(row_groups)
        if not weights.all():
            X, weights, entities = (array[weights > 0] for array in (X, weights, entities))
        # Sort by content, so that the fit does not depend on the order of the rows.
        order, entities = canonical_order(X, entities)
        entities = groups_for_learning(X[order], n_levels, entities)
        training = Training(
            X=X[order],
            n_levels=n_levels,
            weights=weights[order],
            groups=groups or [],
            before=np.zeros((X.shape[1],) * 2, dtype=bool) if before is None else before,
            rng=np.random.default_rng(seed),
            entities=entities,
            edges=edges,
            dates=dates or {},
            predict=predict,
        )
        # Set all at once, so that an interrupted fit leaves nothing behind.
        self.__dict__.update(self._fit(training), table_=table and table.state)
        return self

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert the attributes of a sampler that was pickled in an older format."""
        return sampler_to_format_4(without_old_halves(state))

    def __sampler_tags__(self) -> SamplerTags:
        return SamplerTags(draws_paths=True)

    def _fit(self, training: Training) -> dict[str, Any]:
        """Return the fitted attributes, as arrays and plain containers."""
        raise NotImplementedError

    def sample(self, X: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Draw the hidden columns; see :meth:`Sampler.sample`."""
        check_is_fitted(self)
        X = np.asarray(X, dtype=float)
        known = np.asarray(known, dtype=bool)
        # A path of one step, on which known cells have step 0 and hidden ones are never reached.
        drawn = self.sample_path(np.where(known, X, 0), (~known).astype(np.int16), 1, noise)[:, 0]
        return np.where(known[:, None], X[:, None], drawn)

    def sample_path(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """Draw for a growing set of known columns, with the same noise at every step.

        The steps reveal features along one order. With common random numbers, much of the noise
        cancels in the difference between two steps.

        Parameters
        ----------
        X : ndarray of shape (n_rows, n_columns)
        steps : int ndarray of shape (n_rows, n_columns)
            A cell is known from this step on; never, if it is ``n_steps`` or more.
        n_steps : int
        noise : ndarray of shape (n_rows, n_draws, n_noise_)

        Returns
        -------
        ndarray of shape (n_rows, n_steps, n_draws, n_columns)
            Completed rows. Their known cells are arbitrary, and the caller must not read them.
        """
        raise NotImplementedError


def draw_seed(random_state: Any) -> int:
    """Turn ``random_state`` into an integer, without advancing numpy's global generator."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))
