"""Give coalitions that say the same thing the same form, so that exact zeros stay exact.

A network would give slightly different answers for two coalitions that differ only in a column
which tells nothing new, and that column would get a little credit. So a column that known ones fix
by a rule counts as known, and one that can tell nothing never does.
"""

from typing import NamedTuple, Self

import numpy as np

from .._fit._engine import Engine
from ..samplers._rules import list_rules

# A row that breaks a rule of the closure has to be sampled, which takes a few hundred times as
# long. So a rule that a larger share of rows break is left for the network to learn.
MOST_BREAKING = 0.005


class Closure(NamedTuple):
    """Calling it turns masks of known columns into their standard form.

    ``rules`` lists each fixed column with its sources. ``ignored`` marks the constant columns and,
    in a marginal or causal game, those without influence.
    """

    rules: list[tuple[int, list[int]]]
    ignored: np.ndarray

    @classmethod
    def learn(cls, engine: Engine, real: np.ndarray, codes: np.ndarray) -> Self:
        """Keep the rules that all ``real`` rows obey, but for a few stray ones.

        ``codes`` has the draws too, of which a few may join cells that no rule has met together.
        """
        ignored = ((codes == codes[0]) | (np.isnan(codes) & np.isnan(codes[0]))).all(axis=0)
        if (marginal := engine.game.marginal) is not None:
            return cls([], ignored | (marginal.influence == 0)[engine.features.of_column])
        rules = [
            (rule.column, list(rule.sources))
            for rule in list_rules(engine.sampler)
            if np.mean(~rule.obeyed_by(real)) <= MOST_BREAKING
        ]
        return cls(rules, ignored)

    def __call__(self, known: np.ndarray) -> np.ndarray:
        known = known | self.ignored
        n_known = -1
        while self.rules and n_known < (n_known := int(known.sum())):
            for column, sources in self.rules:
                known[:, column] |= known[:, sources].all(axis=1)
        return known & ~self.ignored

    def broken_by(self, sampler: object, codes: np.ndarray) -> np.ndarray:
        """Mark the rows that contradict one of the rules."""
        broken = np.zeros(len(codes), dtype=bool)
        for rule in list_rules(sampler) if self.rules else ():
            if (rule.column, list(rule.sources)) in self.rules:
                broken |= ~rule.obeyed_by(codes)
        return broken
