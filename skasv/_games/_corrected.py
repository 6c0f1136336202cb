"""v(S) plus the sampler's bias, as the training rows show it.

On a real row, f(x) - v(S) has conditional mean zero if the sampler is right, and otherwise its
conditional mean is exactly the bias. ``_fit/_correction.py`` regresses it on the known columns.
"""

from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ._output import OutputGame, OutputPlay
from ._protocol import Cases
from ._regressed import regress

Correction = dict[str, Any]


@dataclass(frozen=True)
class CorrectedGame(OutputGame):
    """``correction`` has each column's ``cells``, and the ``biases`` of some ``coalitions``."""

    correction: Correction = field(default_factory=dict)

    def on(self, cases: Cases) -> "CorrectedPlay":
        return CorrectedPlay(self, cases)


def corrected(game: OutputGame, correction: Correction | None) -> OutputGame:
    if correction is None:
        return game
    return CorrectedGame(**_parts(game), correction=correction)


def uncorrected(game: OutputGame) -> OutputGame:
    return OutputGame(**_parts(game)) if isinstance(game, CorrectedGame) else game


def _parts(game: OutputGame) -> dict[str, Any]:
    return {field.name: getattr(game, field.name) for field in fields(OutputGame)}


class CorrectedPlay(OutputPlay):
    def __init__(self, game: CorrectedGame, cases: Cases):
        super().__init__(game, cases)
        self.correction, coalitions = game.correction, game.correction["coalitions"]
        # A coalition is identified by the sum of its members' tags.
        self.tags = np.random.default_rng(0).integers(2**50, size=coalitions.shape[1])
        self.by_id = np.argsort(coalitions @ self.tags)
        self.ids = np.r_[(coalitions @ self.tags)[self.by_id], -1]
        self.kept = np.r_[shares_kept(self.correction)[self.by_id], 1.0]

    @cached_property
    def biases(self) -> np.ndarray:
        """Shape (n_cases, n_coalitions + 1, n_targets), by id; the last is for all others."""
        found = biases_of(self.correction, self.rows.codes)[:, self.by_id]
        if found.shape[2] < self.all_outputs.shape[1]:  # one probability, read as two classes
            both = 0.0 if self.game.model.method == "log_odds" else 1.0  # what the two add up to
            found = np.dstack([both * (1 - self.kept[:-1, None]) - found, found])
        return np.pad(np.take_along_axis(found, self.outputs[:, None], 2), [(0, 0), (0, 1), (0, 0)])

    def _correct(self, drawn: np.ndarray, index: np.ndarray, ids: np.ndarray) -> np.ndarray:
        place = np.searchsorted(self.ids[:-1], ids)
        place = np.where(self.ids[place] == ids, place, -1)
        return drawn * self.kept[place][..., None, None] + self.biases[index, place][..., None, :]

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._correct(super().at(index, known, noise), index, known @ self.tags)

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        ids = self.tags[np.argsort(positions, axis=1)].cumsum(axis=1)[:, :-1]
        return self._correct(super().along(index, positions, noise), index[:, None], ids)


def shares_kept(correction: Correction) -> np.ndarray:
    """Return the sampler's share of each coalition's v(S); a direct regression has the rest."""
    kept = np.ones(len(correction["coalitions"]))
    if direct := correction.get("direct"):
        kept[list(direct["regressors"])] -= direct["share"]
    return kept


def biases_of(correction: Correction, X: np.ndarray) -> np.ndarray:
    """Return what is added to the sampler's share, of shape (n_rows, n_coalitions, n_outputs)."""
    places = {k: _locate(X[:, k], *cells) for k, cells in correction["cells"].items()}
    found = []
    for intercept, tables in correction["biases"]:
        found.append(bias := np.tile(intercept, (len(X), 1)))
        for columns, table in tables.items():
            for corner in product(*(places[k] for k in columns)):
                cells, shares = zip(*corner, strict=True)
                bias += table[cells] * np.prod(shares, axis=0)[:, None]
    if direct := correction.get("direct"):
        for number, regressors in direct["regressors"].items():
            guess = np.mean([regress(regressor, X) for regressor in regressors], axis=0)
            outputs = direct["centre"] + guess[:, None] * direct["axis"]
            found[number] += direct["share"] * (outputs - found[number])
    return np.stack(found, axis=1)


def _locate(x: np.ndarray, labels: np.ndarray, knots: np.ndarray) -> list[tuple[np.ndarray, Any]]:
    """Return the cells that each code lies between, and its share of each; none if it is new."""
    label = np.searchsorted(labels, x).clip(max=max(0, len(labels) - 1))
    is_label = np.zeros(len(x), dtype=bool)
    if len(labels):
        is_label = (labels[label] == x) | np.isnan(labels[label]) & np.isnan(x)
    if not len(knots):
        return [(label, is_label)]
    is_amount = np.isfinite(x) & ~is_label
    position = np.interp(np.where(is_amount, x, knots[0]), knots, np.arange(len(knots)))
    below = position.astype(np.intp).clip(max=len(knots) - 2)
    share, below = (position - below) * is_amount, below + len(labels)
    return [(np.where(is_label, label, below), is_label + is_amount - share), (below + 1, share)]
