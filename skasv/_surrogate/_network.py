"""Explain rows with a network that outputs ASVs directly. ``_distil`` trains it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from .._games._output import OutputGame
from .._games._protocol import Cases
from .._nn._dense import dense
from .._solvers import Solution
from .._utils._batches import BATCH_CELLS, batches
from ..samplers._encoding._latent import NEVER, encode
from ..samplers._neural._network import network_inputs

BATCH_ROWS = 8192  # bounds the memory of the hidden layers
LEAST_PROBABILITY = 1e-4  # keeps the log-odds of a certain model finite, within about 9 of zero
LOG_ODDS_SCALE = 3  # brings them near the range of the other inputs, which are standardised
State = dict[str, Any]


def describe_rows(state: State, codes: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Describe rows by their cells and by the model's own prediction, which ASVs must sum to."""
    encoding = state["encoding"]
    latent = encode(encoding, codes, np.zeros(codes.shape, dtype=np.int16))[0]
    present = latent.score_steps != NEVER, latent.category_steps != NEVER
    cells = network_inputs(
        encoding["sizes"], latent.scores, present[0], latent.categories, present[1]
    )
    scaled = (outputs - state["output_mean"]) / state["output_spread"]
    odds = logit(outputs.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)) / LOG_ODDS_SCALE
    return np.hstack([cells, scaled, odds * state["outputs_are_probabilities"]])


def values_adding_up(weights: Any, inputs: Any, totals: Any, scales: Any, shares: Any) -> Any:
    """Return (rows, features, outputs) values that add up to ``totals``, in numpy or torch.

    This is the additive normalisation of FastSHAP (Jethani et al., 2022), with unequal shares.
    """
    raw = dense(weights, "net", inputs).reshape(len(inputs), len(shares), -1) * scales
    return raw + shares * (totals - raw.sum(1))[:, None]


def error_factors(values: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Rows whose values are larger than is typical get larger errors, in proportion."""
    return np.maximum(1, np.sqrt((values**2).mean(axis=1, keepdims=True)) / typical)


@dataclass(frozen=True)
class Surrogate:
    state: State
    game: OutputGame

    def network_values(self, codes: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return the values of the learned outputs, given all of the model's outputs."""
        state, learned = self.state, self.state["learned"]
        inputs = describe_rows(state, codes, outputs[:, learned])
        totals = (outputs - self.game.base)[:, learned]
        values = values_adding_up(
            state["network"], inputs, totals, state["scales"], state["shares"]
        )
        if not state["cancels"]:
            return values
        # The sum over classes is error. Each class takes its part by the size of its values.
        parts = (state["scales"] ** 2).sum(axis=0)
        return values - values.sum(axis=2, keepdims=True) * parts / (parts.sum() or 1.0)

    def explain(self, cases: Cases) -> tuple[Solution, np.ndarray]:
        """Return the solution, and the rows too unlike the training data to trust it on."""
        n_targets = 1 if cases.outputs is None else cases.outputs.shape[1]
        ends = len(cases), n_targets
        values, errors = np.empty((2, len(cases), len(self.state["shares"]), n_targets))
        whole = Solution(values, errors, np.empty(ends), np.empty(ends), np.empty(ends, np.intp))
        strange = np.empty(len(cases), dtype=bool)
        size = min(BATCH_ROWS, BATCH_CELLS // len(cases.rows.columns))
        for part in batches(len(cases), size):
            some = cases[part]
            for array, filled in zip(whole, self._solve(some), strict=True):
                array[part] = filled
            strange[part] = self._is_strange(some.rows.codes)
        return whole, np.flatnonzero(strange)

    def _solve(self, cases: Cases) -> Solution:
        play = self.game.on(cases)
        values = self.network_values(play.rows.codes, play.all_outputs)
        errors = self.state["spread"] * error_factors(values, self.state["typical"])
        if self.state["learned"][0]:  # the first class mirrors the second
            values, errors = np.dstack([-values, values]), np.dstack([errors, errors])
        values, errors = (np.take_along_axis(a, play.outputs[:, None], 2) for a in (values, errors))
        return Solution(values, errors, play.empty, play.full, play.outputs)

    def _is_strange(self, codes: np.ndarray) -> np.ndarray:
        in_range = (codes >= self.state["low"]) & (codes <= self.state["high"])
        return ~(in_range | np.isnan(codes) & self.state["had_missing"]).all(axis=1)
