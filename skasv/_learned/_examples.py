"""The rows and coalitions from which the network and the head learn.

An *example* is a whole row with some of its columns marked as known. The others must follow the
game's distribution given the known ones. In a conditional game that holds for any coalition of any
row from the joint distribution, so rows are drawn once, which is cheap, and get new coalitions
again and again. In a marginal or causal game the hidden cells are drawn for one coalition, which
the row then keeps.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._fit._engine import Engine
from .._fit._trainer import SamplerTrainer
from .._statistics._groups import split_groups
from .._table import Rows
from .._utils._batches import batches
from ..samplers._draw import draw
from ._coalitions import Closure

# ``surrogate=True`` is this effort, and a number is another. The error that more draws would
# remove is mostly the noise of the head.
FULL_EFFORT = 10_000
DRAWS_PER_EFFORT = 30
MOST_CELLS = 2**24  # of the draws, which then take 130 MB
# Real rows show what the sampler has smoothed over, but a network would learn a few by heart. So
# they make up this share of the examples, or their share of all the rows if that is larger.
REAL_SHARE = 0.12
HELD_OUT_SHARE = 0.1  # of the real rows, for the trial
MOST_HELD_OUT = 300
FREE_SHARE = 0.75  # of the orders for other orderings; people's rivals stay near the fitted one
N_ORDERS = 2048  # whose prefixes are the coalitions
ROWS_PER_COALITION = 128  # where rows keep theirs, since samplers are quicker on rows that share it


# The coalitions that a network has learned: the prefixes of valid orders, or of all orders.
Reach = Literal["valid", "any"]


@dataclass(frozen=True)
class Examples:
    """Real rows, followed by drawn ones, and what is needed to give them coalitions.

    ``valid_orders`` holds each column's position in orders that the ordering allows, and
    ``any_orders`` in orders of any kind. ``kept`` has the coalitions of rows that keep theirs.
    """

    codes: np.ndarray
    real_weights: np.ndarray  # cumulative, from 0 to 1
    held_out: Rows
    held_out_weights: np.ndarray
    closure: Closure
    valid_orders: np.ndarray
    any_orders: np.ndarray
    kept: np.ndarray | None

    @property
    def n_real(self) -> int:
        return len(self.real_weights)

    @property
    def n_drawn(self) -> int:
        return len(self.codes) - self.n_real

    def pick_rows(self, drawn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the row numbers of some draws, with the usual share replaced by real rows."""
        if not self.n_real:
            return drawn
        is_real = rng.random(len(drawn)) < max(REAL_SHARE, self.n_real / len(self.codes))
        rows = self.n_real + drawn
        rows[is_real] = np.searchsorted(self.real_weights[:-1], rng.random(is_real.sum()))
        return rows

    def pick_known(self, rows: np.ndarray, reach: Reach, rng: np.random.Generator) -> np.ndarray:
        """Give each row the prefix of a random order."""
        if self.kept is not None:
            return self.closure(self.kept[rows])
        positions = self.valid_orders[rng.integers(N_ORDERS, size=len(rows))]
        if reach == "any":
            n_free = int(FREE_SHARE * len(rows))
            positions[:n_free] = self.any_orders[rng.integers(N_ORDERS, size=n_free)]
        return self.closure(_prefixes(positions, rng))


def draw_examples(engine: Engine, trainer: SamplerTrainer, effort: int) -> Examples:
    """Hold some real rows out, and draw the others' companions from the sampler."""
    rng = np.random.default_rng(trainer.seed)
    of_column = engine.features.of_column
    n_features = len(engine.features)
    study, held_out = split_groups(trainer.groups, HELD_OUT_SHARE, MOST_HELD_OUT, rng)
    held_out = rng.permutation(held_out)[:MOST_HELD_OUT]
    real = trainer.rows.drawable_codes()[study]
    weights = np.cumsum(trainer.weights[study]) / trainer.weights[study].sum()
    keys = rng.integers(2**63, size=N_ORDERS).astype(np.uint64)
    valid_orders = engine.orders.draw(rng.random((N_ORDERS, n_features)), keys)[:, of_column]
    any_orders = rng.random((N_ORDERS, n_features)).argsort(axis=1)[:, of_column]

    n_draws = min(DRAWS_PER_EFFORT * effort, MOST_CELLS // len(of_column))
    kept = None
    if engine.game.marginal is None:
        codes = np.vstack([real, engine.draw_rows(n_draws)])
    else:
        starts = real[np.searchsorted(weights[:-1], rng.random(n_draws))]
        codes, kept = _complete(engine, starts, valid_orders, rng)
        weights = weights[:0]
    return Examples(
        codes=codes,
        real_weights=weights,
        held_out=trainer.rows[held_out],
        held_out_weights=trainer.weights[held_out],
        closure=Closure.learn(engine, real, codes),
        valid_orders=valid_orders.astype(np.int16),
        any_orders=any_orders.astype(np.int16),
        kept=kept,
    )


def _prefixes(positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cut each order at a random place, which leaves at least one feature hidden."""
    n_features = int(positions[0].max()) + 1
    return positions < rng.integers(n_features, size=(len(positions), 1), dtype=np.int16)


def _complete(
    engine: Engine, codes: np.ndarray, orders: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give each row a coalition, and have the game draw its other cells anew."""
    sampler = engine.game.sampler
    known = np.empty(codes.shape, dtype=bool)
    for batch in batches(len(codes), min(ROWS_PER_COALITION, len(codes) // N_ORDERS)):
        known[batch] = _prefixes(orders[rng.integers(N_ORDERS, size=1)], rng)
    for batch in batches(len(codes), 16 * ROWS_PER_COALITION):
        noise = rng.uniform(1e-9, 1 - 1e-9, (batch.stop - batch.start, 1, sampler.n_noise_))
        drawn = draw(sampler, engine.table, codes[batch], known[batch], noise)[:, 0]
        codes[batch] = engine.table.clip(drawn)
    shuffled = rng.permutation(len(codes))
    return codes[shuffled], known[shuffled]
