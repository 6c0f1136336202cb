"""What a data-generating process offers."""

from collections.abc import Iterator, Mapping
from typing import Protocol, TypeAlias

import numpy as np

# Arrays that broadcast together, so that a known cell is not repeated for every draw.
# Categories are integer codes.
Columns: TypeAlias = dict[str, np.ndarray]

N_PILOT = 20_000  # Rows that measure a column's mean and spread, to about 1% of that spread.


class Process(Protocol):
    """A distribution over rows whose conditionals are known exactly."""

    names: list[str]
    levels: dict[str, list[str]]  # The labels of each categorical column, in order of code.
    n_noise: int  # Standard normal variables that one draw consumes.

    def sample(self, n_samples: int, rng: np.random.Generator) -> Columns:
        """Draw independent rows, as columns of shape (n_samples,)."""

    def complete(
        self, known: Mapping[str, np.ndarray], noise: np.ndarray
    ) -> Iterator[tuple[np.ndarray | float, Columns]]:
        """Yield the parts of p(x | known), each as its probability and draws from it.

        Known columns and probabilities have shape (n_rows, 1), and `noise` has shape
        (n_noise, n_rows, n_draws).
        """
