"""Run the network of values that explainers hold if they were saved in format 3.

Nothing trains such a network any more. It outputs a row's ASVs directly, from the row's cells, the
model's output and, for a model that was read, its exact marginal values on a stored background.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from .._fit._engine import Engine
from .._nn._dense import activate, dense
from .._statistics._range import outside_range
from .._table import Rows
from .._trees._exact import ExactValues, learn_background, plan_values

LEAST_PROBABILITY = 1e-4
LARGEST_NUMBER = 1e150  # larger codes, like missing cells, were read as levels


@dataclass(frozen=True)
class SavedNetwork:
    """``stored`` is the network's state as it was saved."""

    stored: dict[str, Any]
    engine: Engine

    @property
    def always_zero(self) -> np.ndarray:
        return self.stored["scales"].max(axis=1) == 0

    def is_strange(self, codes: np.ndarray) -> np.ndarray:
        """Mark the rows outside the training range, or with a level that the network lacks."""
        is_number = (np.abs(codes) < LARGEST_NUMBER) & self.stored["encoding"]["has_amounts"]
        n_read = is_number.sum(axis=1) + self._one_hot(codes).sum(axis=1)
        outside = outside_range(self.engine.summary["range"], codes, tails=0).any(axis=1)
        return np.asarray(outside | (n_read < codes.shape[1]))

    def __call__(self, rows: Rows, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stored = self.stored
        weights = stored["weights"]
        scales = stored["scales"]
        units = stored["units"]
        inputs, marginal = self._inputs(rows, outputs[:, stored["learned"]])
        inputs = (inputs - stored["centre"]) / stored["spread"]
        hidden = dense(weights, "first", inputs)
        for name in ("second", "third"):
            hidden = hidden + dense(weights, name, activate(hidden))
        hidden = activate(hidden)

        free = dense(weights, "last", hidden) + dense(weights, "skip", inputs)
        gates = dense(weights, "gate", hidden).reshape(marginal.shape) * (scales > 0)
        values = free.reshape(marginal.shape) * scales
        values += gates * marginal / stored["marginal_spread"]
        # What is missing from the prediction is handed out by fixed shares.
        totals = (outputs - self.engine.game.base)[:, stored["learned"]] / units
        values = units * (values + stored["shares"] * (totals - values.sum(axis=1))[:, None])
        if stored["cancels"]:  # the values of all classes must sum to zero
            values -= values.sum(axis=2, keepdims=True) * units**2 / (units**2).sum()

        # As in a regression, a row's squared error is in proportion to its leverage.
        whitened = (hidden - stored["hidden_centre"]) @ stored["whitening"]
        leverage = (1 + (whitened**2).sum(axis=1)) / stored["leverage"]
        return values, np.sqrt(stored["error"] * leverage[:, None, None])

    def _one_hot(self, codes: np.ndarray) -> np.ndarray:
        levels = self.stored["encoding"]["levels"]
        cells = codes[:, self.stored["encoding"]["column_of_level"]]
        return (cells == levels) | (np.isnan(cells) & np.isnan(levels))

    def _inputs(self, rows: Rows, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what the network reads, and the marginal values, which a black box lacks."""
        encoding = self.stored["encoding"]
        running = outputs[:, None]
        marginal = np.zeros((len(rows), len(self.engine.features), outputs.shape[1]))
        of_model = []
        if encoding["background"] is not None:
            marginal, through_link, after_layers = self._marginal_values(rows)
            running = np.hstack([after_layers[:, :-1], running])
            of_model = [marginal, through_link]
        if encoding["are_probabilities"]:
            log_odds = logit(running.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
            running = np.dstack([running, log_odds])
        start, end, height = encoding["ramps"]
        numbers = np.where(np.abs(rows.codes) < LARGEST_NUMBER, rows.codes, -np.inf)
        numbers = numbers[:, encoding["column_of_ramp"]]
        ramps = (numbers.clip(start, end) - start) / (end - start) * height
        parts = [running, *of_model, self._one_hot(rows.codes), ramps]
        return np.hstack([part.reshape(len(rows), -1) for part in parts]), marginal

    def _marginal_values(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the raw scores' values, what each adds to the outputs, and their running sums."""
        engine = self.engine
        codes = self.stored["encoding"]["background"]
        layers = self.stored["encoding"]["layers"]
        learned = self.stored["learned"]
        shortcut = engine.conditional_game.current_shortcut
        assert shortcut is not None

        def plan() -> tuple[ExactValues | None, np.ndarray]:
            background = Rows.from_codes(engine.table, codes)
            of_column = engine.features.of_column
            counts = learn_background(shortcut, background, np.ones(len(codes)), of_column)
            exact = plan_values(shortcut, of_column, engine.orders, counts)
            return exact, shortcut.scores(background).mean(axis=0)

        exact, start = shortcut.remember("inputs of a saved network", (codes,), plan)
        assert exact is not None
        values = exact(shortcut.inputs_of(rows))
        ends = np.cumsum(np.bincount(layers)) - 1
        scores = start + values[:, np.argsort(layers)].cumsum(axis=1)[:, ends]
        after_layers = shortcut.outputs_of(scores)[..., learned]
        without = shortcut.outputs_of(scores[:, layers] - values)[..., learned]
        if values.shape[2] != len(learned):  # as for several calibrated models
            alone = shortcut.outputs_of(start + np.hstack([0 * values[:, :1], values]))
            values = (alone[:, 1:] - alone[:, :1])[..., learned]
        return values, after_layers[:, layers] - without, after_layers
