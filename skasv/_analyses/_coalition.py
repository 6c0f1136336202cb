"""v(S) itself: the model's expected output when only some features are known."""

import numpy as np

from .._fit._settings import Settings
from .._games._protocol import Cases, Game, background_weights
from .._solvers import DEFAULT_EVALS, solve_coalitions

DEFAULT_DRAWS = 4096  # their noise is then 2% of the spread of the output, or less


def coalition_value(game: Game, settings: Settings, cases: Cases, known: np.ndarray) -> np.ndarray:
    """Return v(S) of shape (n_rows, n_targets), exactly if the whole background can be afforded."""
    if settings.max_evals != "auto":
        n_draws = max(1, int(settings.max_evals) - 1)  # one goes to the row's own prediction
    elif (weights := background_weights(game, DEFAULT_EVALS - 1)) is not None:
        n_draws = len(weights)
    else:
        n_draws = DEFAULT_DRAWS
    return solve_coalitions(game, cases, known[None], n_draws, settings.n_jobs)[0]
