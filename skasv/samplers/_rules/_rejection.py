"""Draw the sources of a column that is known before them, such as ``a`` and ``b`` given ``a > b``.

A sampler that is shown the flag only leans toward it, and many of its draws contradict it. So the
flag is hidden, the sampler draws freely, and the first draw whose flag comes out as it is known is
kept. That is rejection sampling, which is exact. Its sources then count as known, and the rest of
the row is drawn to suit them.

A value that one row in a hundred has takes a hundred draws, but only that one row pays for them. If
the attempts run out, or the value is one that hardly recurs, the sampler is shown the column, and
the first draw that obeys the rule is kept.
"""

from dataclasses import dataclass

import numpy as np

from ..._utils._batches import BATCH_CELLS, batches
from ..._utils._noise import content_keys, derive, uniforms
from ._apply import Draw, draw_and_mend, with_implied_cells
from ._evidence import same
from ._kinds import agrees, apply_rule, constant_values
from ._learn import Rules, helper_columns, table_columns
from ._rule import Rule

N_ROUNDS = 7  # of 2, 4, 8... attempts, which nearly always find a value that one row in 100 has


def draw_within_rules(
    rules: Rules, draw: Draw, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
) -> np.ndarray:
    """Return what ``sample_path`` does, from the draws of a sampler that knows no rules."""
    drawn = draw_and_mend(rules, draw, X, steps, n_steps, noise)
    backward = [rule for rule in rules["functions"][::-1] if rule["by_rejection"]]
    if not backward:
        return drawn
    implied, implied_steps, _ = with_implied_cells(rules, X, steps)
    known = implied_steps[:, None, : X.shape[1]] <= np.arange(n_steps)[:, None]
    rejection = _Rejection(rules, draw, backward, noise.shape[2])
    row, step = np.nonzero(np.any([rejection.awaits(rule, known) for rule in backward], axis=0))
    if not len(row):
        return drawn

    # From here on each draw is a row of its own, since each has its own sources.
    n_draws = noise.shape[1]
    draw_noise = noise[row].reshape(-1, noise.shape[2])
    keys = content_keys(draw_noise, 0)
    cells = np.where(steps[row] <= step[:, None], X[row], implied[row, : X.shape[1]])
    cells = np.where(known[row, step], cells, 0).repeat(n_draws, axis=0)
    known = known[row, step].repeat(n_draws, axis=0)
    for number, rule in enumerate(backward):
        rejection.draw_sources(rule, cells, known, derive(keys, number))
    redrawn = rejection.draw_given(cells, known, draw_noise[:, None])
    drawn[row, step] = redrawn.reshape(len(row), n_draws, -1)
    return drawn


@dataclass(frozen=True)
class _Rejection:
    """``backward`` lists the rules whose sources are drawn by rejection, effects before causes."""

    rules: Rules
    draw: Draw
    backward: list[Rule]
    n_noise: int

    def draw_given(self, X: np.ndarray, shown: np.ndarray, noise: np.ndarray) -> np.ndarray:
        steps = (~shown).astype(np.int16)
        return draw_and_mend(self.rules, self.draw, np.where(shown, X, 0), steps, 1, noise)[:, 0]

    def awaits(self, rule: Rule, known: np.ndarray) -> np.ndarray:
        """Mark the rows in which a rule's column is known, and some of its sources are not."""
        sources = table_columns(self.rules, rule["sources"])
        return known[..., rule["column"]] & ~known[..., sources].all(axis=-1)

    def draw_sources(self, rule: Rule, X: np.ndarray, known: np.ndarray, keys: np.ndarray) -> None:
        """Fill in a rule's sources, in place, and mark them as known, in the rows that await it."""
        if not len(rows := np.flatnonzero(self.awaits(rule, known))):
            return
        wanted = np.zeros_like(known)
        wanted[:, table_columns(self.rules, rule["sources"])] = True
        wanted = self._whole_blocks(wanted) & ~known
        # Every known column that these sources would fix has to come out right at once.
        hidden = np.zeros_like(known)
        for other in self.backward:
            is_settled = self.awaits(other, known) & ~self.awaits(other, known | wanted)
            recurs = np.isin(X[:, other["column"]], constant_values(other))
            hidden[:, other["column"]] |= is_settled & recurs
        hidden = self._whole_blocks(hidden) & known

        for hiding in (True, False):
            pending = rows[hidden[rows, rule["column"]]] if hiding else rows
            for n_attempts in (2 << n for n in range(N_ROUNDS)):
                salts = hiding + 2 * np.arange(n_attempts, 2 * n_attempts)
                size = BATCH_CELLS // (n_attempts * max(X.shape[1], self.n_noise))
                for some in (pending[batch] for batch in batches(len(pending), size)):
                    noise = uniforms(derive(keys[some, None], salts), self.n_noise)
                    withheld = hidden[some] & hiding
                    attempts = self.draw_given(X[some], known[some] & ~withheld, noise)
                    if hiding:
                        accepted = (same(attempts, X[some, None]) | ~withheld[:, None]).all(axis=2)
                    else:
                        accepted = self._obey(rule, attempts)
                    first = attempts[np.arange(len(some)), accepted.argmax(axis=1)]
                    filled = wanted[some] & accepted.any(axis=1, keepdims=True)
                    X[some] = np.where(filled, first, X[some])
                    known[some] |= filled
                pending = pending[self.awaits(rule, known[pending])]
            rows = rows[self.awaits(rule, known[rows])]

    def _obey(self, rule: Rule, attempts: np.ndarray) -> np.ndarray:
        flat = attempts.reshape(-1, attempts.shape[2])
        columns = np.vstack([flat.T, *helper_columns(self.rules, flat)])
        value, applies = apply_rule(rule, columns)
        obeys = ~applies | agrees(rule, value, columns[rule["column"]])
        return obeys.reshape(attempts.shape[:2])

    def _whole_blocks(self, marked: np.ndarray) -> np.ndarray:
        for block in self.rules["blocks"]:
            marked[:, block] = marked[:, block].any(axis=1, keepdims=True)
        return marked
