"""The model that the known problems explain: a logistic one, with random coefficients.

It takes frames, as an explainer passes them, and also bare arrays, on which the true values' many
draws are quick.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from ._process import Columns

if TYPE_CHECKING:
    import pandas as pd

_N_PAIRS = 6  # Enough products that v(S) needs more than the conditional means.


@dataclass(frozen=True)
class LogisticModel:
    """The sigmoid of linear terms, products of pairs and level effects.

    Parameters
    ----------
    intercept : float
        The logit's constant term.
    weights : dict of str to float
        The coefficient of each numeric column.
    pairs : list of (str, str, float)
        Two numeric columns and the coefficient of their product.
    levels : dict of str to dict
        For each categorical column, the effect of each label.
    """

    intercept: float
    weights: dict[str, float]
    pairs: list[tuple[str, str, float]]
    levels: dict[str, dict[str, float]]

    def __call__(self, X: pd.DataFrame) -> np.ndarray:
        """Return one probability for each row of a pandas frame."""
        numeric = {*self.weights, *(name for a, b, _ in self.pairs for name in (a, b))}
        columns = {name: np.asarray(X[name], dtype=float) for name in numeric}
        for name, effects in self.levels.items():
            # Hashing the column once is much faster than comparing it with each label.
            codes, labels = X[name].factorize(use_na_sentinel=False)
            known = list(effects)
            if unknown := [label for label in labels if label not in effects]:
                raise ValueError(f"Column {name!r} holds {unknown[0]!r}; its levels are {known}.")
            columns[name] = np.array([known.index(label) for label in labels], dtype=int)[codes]
        return expit(self.logit(columns))

    def logit(self, columns: Columns) -> np.ndarray:
        """Return the logit of columns that broadcast together, with categories as codes."""
        terms = [weight * columns[name] for name, weight in self.weights.items()]
        terms += [weight * columns[a] * columns[b] for a, b, weight in self.pairs]
        terms += [np.array(list(e.values()))[columns[name]] for name, e in self.levels.items()]
        # Known columns are one value a row, so adding them first saves passes over the draws.
        total: Any = self.intercept
        for term in sorted(terms, key=np.size):
            total = total + term
        return total


def random_model(
    pilot: Columns, levels: Mapping[str, Sequence[str]], rng: np.random.Generator
) -> LogisticModel:
    """Draw a model whose logit on the `pilot` rows has mean 0 and a spread of 1.3 to 2.2."""
    numeric = [name for name in pilot if name not in levels]
    mean = {name: float(pilot[name].mean()) for name in numeric}
    scale = {name: float(pilot[name].std()) for name in numeric}
    weights = {name: rng.normal() / scale[name] for name in numeric}
    effects = {name: {label: rng.normal() for label in levels[name]} for name in levels}

    pairs = []
    candidates = list(combinations(numeric, 2))
    for index in rng.permutation(len(candidates))[:_N_PAIRS]:
        a, b = candidates[index]
        weight = rng.normal(0, 0.4) / (scale[a] * scale[b])
        pairs.append((a, b, weight))
        # Centre the product, or columns far from zero would swamp the linear terms.
        weights[a] -= weight * mean[b]
        weights[b] -= weight * mean[a]

    logit = LogisticModel(0.0, weights, pairs, effects).logit(pilot)
    # At this spread the sigmoid bends, but few probabilities are stuck at 0 or 1.
    gain = float(rng.uniform(1.3, 2.2) / logit.std())
    return LogisticModel(
        -gain * float(logit.mean()),
        {name: gain * weight for name, weight in weights.items()},
        [(a, b, gain * weight) for a, b, weight in pairs],
        {name: {label: gain * w for label, w in e.items()} for name, e in effects.items()},
    )
