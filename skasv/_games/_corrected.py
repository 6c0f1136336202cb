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
    def implied(self) -> np.ndarray:
        """For each coalition, the features that it fixes, whose being known changes nothing."""

    @property
    def stays_in_range(self) -> bool:
        """Whether a corrected draw of a probability is one too."""

    def terms(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``kept`` (n_rows, n_coalitions) and ``added`` (the same, by n_outputs)."""


class LevelTable(TypedDict):
    """v({feature}) for the sorted ``levels`` of its only column, as (n_levels, n_outputs).

    The level fixes the columns ``fixed``, to the ``cells`` of shape (n_levels, n_fixed).
    """

    feature: int
    column: int
    levels: np.ndarray
    worths: np.ndarray
    fixed: np.ndarray
    cells: np.ndarray


class GroupMeans(NamedTuple):
    """Looks v(S) up where S is one categorical feature. Other levels are left to the sampler."""

    tables: list[LevelTable]
    of_column: np.ndarray

    @property
    def stays_in_range(self) -> bool:
        return True

    @property
    def coalitions(self) -> np.ndarray:
        features = np.array([table["feature"] for table in self.tables])
        return features[:, None] == np.arange(self.of_column.max() + 1)

    @property
    def implied(self) -> np.ndarray:
        free = [np.delete(self.of_column, table["fixed"]) for table in self.tables]
        return np.array([~np.isin(np.arange(self.of_column.max() + 1), own) for own in free])

    def terms(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept, added = [], []
        for table in self.tables:
            cells, levels = codes[:, table["column"]], table["levels"]
            place = np.searchsorted(levels, cells).clip(max=len(levels) - 1)
            as_usual = np.isclose(codes[:, table["fixed"]], table["cells"][place], 0, 0, True)
            listed = (levels[place] == cells) & as_usual.all(axis=1)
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
        self.correction = game.correction
        self.members = game.correction.coalitions
        self.outsiders = ~self.members & ~game.correction.implied

    @cached_property
    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """``kept`` and ``added``, with the cases' targets in place of the outputs."""
        kept, added = self.correction.terms(self.rows.codes)
        if added.shape[2] < self.all_outputs.shape[1]:  # one probability, read as two classes
            both = 0.0 if self.game.model.method == "log_odds" else 1.0  # what the two add up to
            added = np.dstack([both * (1.0 - kept[..., None]) - added, added])
        return kept, np.take_along_axis(added, self.outputs[:, None], 2)

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        drawn = super().at(index, known, noise)[:, None]
        return self._correct(drawn, index, (~known).astype(np.int16))[:, 0]

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._correct(super().along(index, positions, noise), index, positions)

    def _correct(self, drawn: np.ndarray, index: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Correct the steps at which all of a coalition is known, and none of its outsiders."""
        step = np.arange(drawn.shape[1])
        for k, (members, outsiders) in enumerate(zip(self.members, self.outsiders, strict=True)):
            first = steps[:, members].max(axis=1)[:, None]
            end = steps[:, outsiders].min(axis=1, initial=len(step))[:, None]
            path, at = np.nonzero((first <= step) & (step < end))
            if len(path):
                kept, added = (part[index[path], k] for part in self.terms)
                drawn[path, at] = drawn[path, at] * kept[:, None, None] + added[:, None]
        return drawn
