"""Give the values of an explainer that was saved, in formats 1 to 3, with a network of values."""

from typing import Any, Protocol

import numpy as np

from .._fit._engine import Engine
from .._games._evaluation import credits
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._solvers import Solution, map_pieces
from .._statistics._held_out import draw_orders
from .._table import Rows
from .._utils._batches import BATCH_CELLS
from .._utils._noise import balanced_uniforms, derive
from ._saved_network import SavedNetwork


class NetworkOfValues(Protocol):
    @property
    def always_zero(self) -> np.ndarray:
        """The features that never had credit."""

    def is_strange(self, codes: np.ndarray) -> np.ndarray:
        """Mark the rows that are too unlike those that it learned from."""

    def __call__(self, rows: Rows, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return values and errors (n_rows, n_features, n_outputs). Two classes share one."""


def saved_values(
    saved: Any, engine: Engine, game: OutputGame, cases: Cases
) -> tuple[Solution, np.ndarray]:
    """Return the network's solution, and the mask of the rows on which it cannot be trusted."""
    network = SavedNetwork(saved, engine) if isinstance(saved, dict) else saved
    size = BATCH_CELLS // (64 * len(cases.rows.columns))
    *solution, strange = map_pieces(
        _serve, (network, engine, game), cases, size, n_jobs=1, verbose=0, description="Explaining"
    )
    return Solution(*solution), strange


def _serve(
    shared: tuple[NetworkOfValues, Engine, OutputGame], cases: Cases, workers: object = None
) -> tuple[np.ndarray, ...]:
    network, engine, game = shared
    play = game.on(cases)
    values, errors = network(play.rows, play.all_outputs[:, -engine.model.n_outputs :])
    if values.shape[2] < play.all_outputs.shape[1]:  # the first class mirrors the second
        values = np.dstack([0 - values, values])
        errors = np.dstack([errors, errors])
    values = np.take_along_axis(values, play.outputs[:, None], axis=2)
    errors = np.take_along_axis(errors, play.outputs[:, None], axis=2)
    strange = network.is_strange(play.rows.codes)
    if play.fast:  # the marginal values are those of the arrays
        strange |= play.misread
    if network.always_zero.any() and not engine.is_marginal:
        # A row breaks a rule if one sampled order credits a feature that the rule has always fixed.
        order = draw_orders(engine.orders, 1, np.random.default_rng(game.seed))
        noise = balanced_uniforms(derive(play.keys, 0), 1, game.n_noise)
        credit = np.abs(credits(play, order, noise)[:, 0, network.always_zero])
        strange |= (credit > 1e-3 * errors.max(axis=1, keepdims=True)).any(axis=(1, 2))
    return values, errors, play.empty, play.full, play.outputs, strange
