"""The learned game: v(S) without sampling, from a small network and the model's own trees.

Three steps give v(S) for a row and a coalition, in a few microseconds and with no noise.

1. A *network of conditionals* reads the known cells, and gives each hidden column's distribution
   over its bins (``_bins``, ``_network``). It learns from the sampler's draws and from the real
   rows (``_examples``).
2. A *mean-field pass* sends those probabilities down the trees, or through a linear model's terms,
   which gives the mean and the spread of the raw scores (``_mean_field``). A model that cannot be
   read is stood in for by trees that imitate it (``_imitation``).
3. A *head* turns those into the mean output (``_head``).

``_game`` puts them together, and finds the rows on which they cannot be trusted. ``_learn`` trains
them in ``fit``, and ``_trial`` holds the result against sampling on real rows.
"""

from ._choice import Outcome, learn_game
from ._examples import Reach
from ._game import LearnedGame, LearnedState, learned_game
from ._saved_values import saved_values
from ._trial import learning_variance
from ._trust import check_rows

__all__ = [
    "LearnedGame",
    "LearnedState",
    "Outcome",
    "Reach",
    "check_rows",
    "learn_game",
    "learned_game",
    "learning_variance",
    "saved_values",
]
