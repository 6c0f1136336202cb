"""All that a solver knows of a game. A new kind of v(S) implements ``Game`` and ``Play``."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from .._table import Rows


@dataclass(frozen=True)
class Cases:
    """The rows to explain, each of which has a game of its own.

    ``outputs`` has shape (n_rows, n_targets) and says which of the model's outputs count for
    each row; None means the largest. ``truth`` is what a loss compares them with. ``salt``
    separates the noise of equal rows.
    """

    rows: Rows
    outputs: np.ndarray | None
    truth: np.ndarray | None = None
    salt: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        return replace(
            self, **{k: part[index] for k, part in vars(self).items() if part is not None}
        )

    def salted(self) -> Self:
        """Give equal rows different noise, so that their errors cancel in an average."""
        return replace(self, salt=np.arange(len(self)))


class Play(Protocol):
    """The games of some cases. ``index`` arguments pick among those cases.

    ``full`` is v(all) and ``empty`` v(none), and ``outputs`` says which of the model's outputs
    they are; all have shape (n_cases, n_targets). ``keys`` seed each case's noise, and
    ``n_noise`` is the game's.
    """

    full: np.ndarray
    empty: np.ndarray
    outputs: np.ndarray
    n_noise: int

    @property
    def keys(self) -> np.ndarray: ...

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return unbiased draws of v(S), of shape (n, n_draws, n_targets).

        ``known`` has shape (n, n_features) and ``noise`` (n, n_draws, n_noise).
        """

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return draws of v(S) for every proper prefix of orders, with the same noise along each.

        The result has shape (n, n_features - 1, n_draws, n_targets).
        """
        n_draws, n_features = noise.shape[1], positions.shape[1]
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


class Game(Protocol):
    """Everything that defines v(S) but the rows. Only ``on`` has no default."""

    def on(self, cases: Cases) -> Play:
        """Return the games of these cases."""

    @property
    def n_noise(self) -> int:
        """How many uniform numbers one draw of v(S) uses."""
        return 1

    @property
    def evals_per_draw(self) -> int:
        """How many model evaluations one draw of v(S) costs."""
        return 1

    @property
    def background_weights(self) -> np.ndarray | None:
        """The weights of the background rows, if the draws are nothing but those rows."""
        return None

    @property
    def smooth_along_paths(self) -> bool:
        """Whether the same noise gives nearly the same draws when one more feature is known."""
        return False

    @property
    def gap_shares(self) -> np.ndarray | None:
        """Set when hiding a feature that has no influence leaves every prediction as it is.

        Solvers then take v(none) from the same draws as the other coalitions, so that such a
        feature gets exactly zero, and use these shares (zero for such features) to hand out the
        difference from ``Play.empty``.
        """
        return None

    @property
    def reads_all(self) -> bool:
        """Whether the model was seen to react to every feature."""
        return False
