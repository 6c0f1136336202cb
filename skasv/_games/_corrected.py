"""v(S) with a few coalitions corrected by what the training rows showed of them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypedDict

import numpy as np

from ._output import OutputGame, OutputPlay
from ._protocol import Cases


class Correction(Protocol):
    """For some coalitions, a draw of v(S) becomes ``kept * draw + added``."""

    @property
    def coalitions(self) -> np.ndarray:
        """Masks of shape (n_coalitions, n_features)."""

    @property
    def stays_in_range(self) -> bool:
        """Whether a corrected draw of a probability is one too."""

    def terms(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``kept`` (n_rows, n_coalitions) and ``added`` (the same, by n_outputs)."""


class LevelTable(TypedDict):
    """v({feature}) for the sorted ``levels`` of its only column, as (n_levels, n_outputs)."""

    feature: int
    column: int
    levels: np.ndarray
    worths: np.ndarray


class GroupMeans(NamedTuple):
    """Looks v(S) up where S is one categorical feature. Other levels are left to the sampler."""

    tables: list[LevelTable]
    n_features: int

    @property
    def stays_in_range(self) -> bool:
        return True

    @property
    def coalitions(self) -> np.ndarray:
        return np.array([table["feature"] for table in self.tables])[:, None] == np.arange(
            self.n_features
        )

    def terms(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept, added = [], []
        for table in self.tables:
            cells, levels = codes[:, table["column"]], table["levels"]
            place = np.searchsorted(levels, cells).clip(max=len(levels) - 1)
            listed = levels[place] == cells
            kept.append(~listed)
            added.append(table["worths"][place] * listed[:, None])
        return np.stack(kept, axis=1), np.stack(added, axis=1)


@dataclass(frozen=True, kw_only=True)
class CorrectedGame(OutputGame):
    correction: Correction

    def on(self, cases: Cases) -> "CorrectedPlay":
        return CorrectedPlay(self, cases)


def corrected(game: OutputGame, correction: Correction | None) -> OutputGame:
    return game if correction is None else CorrectedGame(**_parts(game), correction=correction)


def within_range(game: OutputGame) -> OutputGame:
    """Return the game without any correction that could take a probability past 0 or 1."""
    if isinstance(game, CorrectedGame) and not game.correction.stays_in_range:
        return OutputGame(**_parts(game))
    return game


def _parts(game: OutputGame) -> dict[str, Any]:
    return {field.name: getattr(game, field.name) for field in fields(OutputGame)}


class CorrectedPlay(OutputPlay):
    def __init__(self, game: CorrectedGame, cases: Cases):
        super().__init__(game, cases)
        self.correction, coalitions = game.correction, game.correction.coalitions
        # A coalition is identified by the sum of its members' tags.
        self.tags = np.asarray(np.random.default_rng(0).integers(2**50, size=coalitions.shape[1:]))
        self.by_id = np.argsort(coalitions @ self.tags)
        self.ids = (coalitions @ self.tags)[self.by_id]

    @cached_property
    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """``kept`` and ``added``, by id, and with the cases' targets in place of the outputs."""
        kept, added = (part[:, self.by_id] for part in self.correction.terms(self.rows.codes))
        if added.shape[2] < self.all_outputs.shape[1]:  # one probability, read as two classes
            both = 0.0 if self.game.model.method == "log_odds" else 1.0  # what the two add up to
            added = np.dstack([both * (1.0 - kept[..., None]) - added, added])
        return kept, np.take_along_axis(added, self.outputs[:, None], 2)

    def _correct(self, drawn: np.ndarray, index: np.ndarray, ids: np.ndarray) -> np.ndarray:
        place = self.ids[:-1].searchsorted(ids)
        hits: tuple[np.ndarray, ...] = np.nonzero(self.ids[place] == ids)
        if len(hits[0]):
            kept, added = (part[index[hits[0]], place[hits]] for part in self.terms)
            drawn[hits] = drawn[hits] * kept[:, None, None] + added[:, None]
        return drawn

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._correct(super().at(index, known, noise), index, known @ self.tags)

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        ids = np.cumsum(self.tags.take(np.argsort(positions, axis=1)), axis=1)[:, :-1]
        return self._correct(super().along(index, positions, noise), index, ids)
