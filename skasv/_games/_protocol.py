"""All that a solver knows of a game.

In Shapley's sense, a *game* is a function v(S): the value of knowing the *coalition* S, a set of
features. Here every explained row has a game of its own, such as the model's expected output given
the row's cells in S.

A ``Game`` holds what all rows share, and declares what solvers may rely on. ``Game.on`` binds it
to some rows, and returns a ``Play``, which evaluates v(S) for them. A new kind of v(S) implements
``Game.on`` and ``Play.at``; the rest has defaults, which it overrides only to be faster.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from .._table import Rows
from ..ordering._orders import Orders


@dataclass(frozen=True)
class Cases:
    """The rows to explain, each of which has a game of its own.

    ``outputs`` has shape (n_rows, n_targets) and says which of the model's outputs count for
    each row; None means the largest. ``truth`` is what a loss compares them with. ``salt``
    separates the noise of equal rows. ``predictions`` are all of the model's outputs, for a game
    that needs nothing else of the model.
    """

    rows: Rows
    outputs: np.ndarray | None
    truth: np.ndarray | None = None
    salt: np.ndarray | None = None
    predictions: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        fields = {name: array[index] for name, array in vars(self).items() if array is not None}
        return replace(self, **fields)

    @property
    def n_targets(self) -> int:
        return 1 if self.outputs is None else self.outputs.shape[1]

    def salted(self) -> Self:
        """Give equal rows different noise, so that their errors cancel in an average."""
        return replace(self, salt=np.arange(len(self)))


class Marginal(NamedTuple):
    """What a game declares if its known cells are *set*, and tell nothing about the hidden ones.

    That is the marginal game of Eq. 2. For a solver, a causal game is of the same kind, since its
    hidden cells follow only their causes. In both, hiding a feature without influence changes no
    draw. So solvers draw v(none) with the same noise as every other coalition, which gives such a
    feature exactly zero. Those draws miss the exact v(none) by a little, which is handed out.

    Attributes
    ----------
    influence : ndarray of shape (n_features,)
        The shares in which that miss is handed out. They are zero for features without influence.
    weights : ndarray of shape (n_background,) or None
        If each draw is one row of a background, the rows' weights. The first number of a draw's
        noise picks the row, so a solver can go through them all and leave nothing to chance.
    reads_all : bool
        Whether the model was seen to react to every feature.
    """

    influence: np.ndarray
    weights: np.ndarray | None = None
    reads_all: bool = False


class Play(Protocol):
    """The games of some cases. ``index`` arguments pick among those cases.

    Attributes
    ----------
    full, empty : ndarray of shape (n_cases, n_targets)
        v(all) and v(none), which are exact.
    outputs : ndarray of shape (n_cases, n_targets)
        Which of the model's outputs the targets are.
    n_noise : int
        That of the game.
    misread : ndarray of shape (n_cases,) or None
        Marks the cases for which the game's ``closed_form`` does not hold.
    """

    full: np.ndarray
    empty: np.ndarray
    outputs: np.ndarray
    n_noise: int
    misread: np.ndarray | None = None

    @property
    def keys(self) -> np.ndarray:
        """The seed of each case's noise, which is made from the row's contents."""

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return unbiased draws of v(S), of shape (n, n_draws, n_targets).

        ``known`` has shape (n, n_features) and ``noise`` (n, n_draws, n_noise).
        """

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return draws of v(S) for every proper prefix of orders, with the same noise along each.

        ``positions[k, i]`` is the place of feature i in the k-th order. The result has shape
        (n, n_features - 1, n_draws, n_targets).
        """
        n_draws = noise.shape[1]
        n_features = positions.shape[1]
        drawn = np.empty((len(index), n_features - 1, n_draws, self.full.shape[1]))
        for size in range(1, n_features):
            drawn[:, size - 1] = self.at(index, positions < size, noise)
        return drawn

    def shuffled(
        self, index: np.ndarray, coalitions: np.ndarray, role: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """Return one draw of v(S) for each coalition, with the features dealt to its places.

        In row k, feature i is known where ``coalitions[:, role[k, i]]`` is true. The result has
        shape (n, n_coalitions, n_targets).
        """
        return np.hstack([self.at(index, known[role], noise) for known in coalitions])


class StepPlay(Play):
    """A play that evaluates coalitions and orders in the same way, by its method ``by_steps``.

    Both are then given as *steps*: each feature is known from its step on. An order has a step for
    each proper prefix. A coalition has only one, with 0 for its members and 1 for the rest.
    """

    def by_steps(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """Return draws of v(S), of shape (n, n_steps, n_draws, n_targets)."""
        raise NotImplementedError

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.by_steps(index, (~known).astype(np.int16), 1, noise)[:, 0]

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        if positions.shape[1] == 1:  # a single feature has no proper prefix
            return super().along(index, positions, noise)
        return self.by_steps(index, positions.astype(np.int16), positions.shape[1] - 1, noise)


class ClosedForm(Protocol):
    """Values that a game can compute under one ordering, without evaluating any coalition.

    They are all of its values if ``is_complete``, and otherwise serve as a control variate.
    """

    @property
    def is_complete(self) -> bool: ...

    def values(self, play: Play, index: np.ndarray) -> np.ndarray:
        """Return the values, of shape (n, n_features, n_targets). Only if ``is_complete``."""

    def split(self, play: Play, mirrored: bool) -> tuple[np.ndarray, Play]:
        """Return the known part of every case's values, and the play whose values are the rest.

        ``mirrored`` says that the rest will be played along mirrored pairs of orders.
        """


class Game(Protocol):
    """Everything that defines v(S) but the rows. Only ``on`` has no default.

    Attributes
    ----------
    is_noisy : bool
        Whether a play returns random draws of v(S). If not, it returns v(S) itself and ignores its
        noise. Solvers then ask for one draw of a coalition, and give all rows the same orders.
        In each call, the rows that share a coalition or an order stand next to each other.
    seed : int
        For the random choices that all rows share, such as those orders.
    n_training_rows : int
        The length of the table, by which a game without noise gets its default budget.
    """

    is_noisy: bool = True
    seed: int = 0
    n_training_rows: int = 1

    def on(self, cases: Cases) -> Play:
        """Return the games of these cases."""

    @property
    def marginal(self) -> Marginal | None:
        """None for a conditional game, in which the hidden cells depend on the known ones."""
        return None

    @property
    def n_noise(self) -> int:
        """How many uniform numbers one draw of v(S) uses."""
        return 1

    @property
    def evals_per_draw(self) -> int:
        """How many model evaluations one draw of v(S) costs."""
        return 1

    @property
    def smooth_along_paths(self) -> bool:
        """Whether the same noise gives nearly the same draws when one more feature is known."""
        return False

    def closed_form(self, orders: Orders) -> ClosedForm | None:
        """Return what the game knows of its own values under these orders, if anything."""
        return None


def background_weights(game: Game, most_draws: float = np.inf) -> np.ndarray | None:
    """Return the weights of a list of draws whose mean is exactly v(S).

    They are those of a game's background rows, or a single one if it has no noise. The result is
    None if the game has no such list, or if it is longer than ``most_draws``.
    """
    if not game.is_noisy:
        return np.ones(1)
    weights = None if game.marginal is None else game.marginal.weights
    return weights if weights is not None and len(weights) <= most_draws else None


def draws_empty(game: Game) -> bool:
    """Tell whether v(none) is to be drawn like the other coalitions; ``Marginal`` says why."""
    return game.is_noisy and game.marginal is not None
