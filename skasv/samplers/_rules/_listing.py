"""A fitted sampler's rules as the rest of the library sees them: in the table's own columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._kinds import agrees, apply_rule, constant_values
from ._learn import Rules, helper_columns, table_columns
from ._rule import Rule, columns_read, is_covered


@dataclass(frozen=True)
class FixedColumn:
    """A ``column`` that its ``sources`` fix. In a row that obeys, it is known once they all are."""

    column: int
    sources: list[int]
    rule: Rule
    rules: Rules

    @property
    def is_exact(self) -> bool:
        """Whether the rule gives a cell to the last digit, where others interpolate or compute."""
        return not self.rule["tolerance"]

    def obeyed_by(self, codes: np.ndarray) -> np.ndarray:
        """Mark the rows, of shape (n_rows, n_columns), that the rule covers and is right about."""
        if self.column in columns_read(self.rule):  # it may be blank instead, which is news
            return np.zeros(len(codes), dtype=bool)
        value, applies = apply_rule(self.rule, self._columns(codes))
        return applies & agrees(self.rule, value, codes[:, self.column])

    def doubt(self, codes: np.ndarray, n_training_rows: float) -> np.ndarray:
        """Return, for each row, the chance that the rule is at fault where the two differ.

        A row that contradicts a rule is either a true exception, or shows that training left an
        edge open. About one row in ``n_training_rows`` does the latter for each of the rule's
        values. A table of keys has no edges, and can be wrong only about a key that was rare.
        """
        columns = self._columns(codes)
        exceptions = self.rule["exceptions"]
        actual = codes[:, self.column]
        value, applies = apply_rule(self.rule, columns)
        n_edges = max(1, len(constant_values(self.rule)))
        chance = n_edges / (n_edges + exceptions["rate"] * n_training_rows)
        rule: Any = self.rule
        if rule["kind"] == "lookup" and rule["between"] is None:
            chance = len(rule["keys"]) / (len(rule["keys"]) + n_training_rows)
        chances = np.where(agrees(self.rule, value, actual), not self.is_exact, chance)
        is_filled = ~np.isnan(columns[self.rule["sources"]]).any(axis=0)
        is_ruled = is_filled & is_covered(exceptions["unless"], columns)
        return np.where(applies, chances, 1.0) * is_ruled

    def _columns(self, codes: np.ndarray) -> np.ndarray:
        if max(columns_read(self.rule)) < codes.shape[1]:
            return codes.T
        return np.vstack([codes.T, *helper_columns(self.rules, codes)])


def list_rules(sampler: Any) -> list[FixedColumn]:
    """Return the columns that others fix under a fitted sampler, each after its own sources.

    A column may be listed with several sets of sources, and two columns may fix each other. Of two
    rules on the same columns, one that holds in all rows is kept.
    """
    rules: Any = getattr(sampler, "rules_", None)
    listed: dict[tuple[int, ...], FixedColumn] = {}
    for rule in rules["functions"] if rules else ():
        column = rule["column"]
        read = table_columns(rules, columns_read(rule))
        is_helper = column >= len(rules["limits"]["whole"])
        if not is_helper and column not in table_columns(rules, rule["sources"]):
            sources = [k for k in read if k != column]
            if (column, *sources) not in listed or not rule["exceptions"]["unless"]:
                listed[column, *sources] = FixedColumn(column, sources, rule, rules)
    return list(listed.values())


def ruled_columns(rules: Rules) -> set[int]:
    """Return the columns that some rule bears on."""
    ruled = {k for pair in rules["orders"] for k in pair}
    ruled |= {k for gap in rules["gaps"] for k in (gap["column"], gap["start"])}
    return ruled | {k for rule in rules["functions"] for k in (rule["column"], *rule["sources"])}
