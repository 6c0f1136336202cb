"""v(S) with a few coalitions corrected by what the training rows showed of them.

If only one categorical feature is known, v(S) is the model's mean output among the rows of that
level. ``fit`` can take that mean from the training rows, and it is then truer than any sampler's
draws. ``GroupMeans`` holds such means, and a ``CorrectedGame`` puts them in place of the draws.

Explainers that were saved in an early format have a correction of another kind, in ``_storage``.
"""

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
    """The means of one categorical ``feature``, for the sorted ``levels`` of its only ``column``.

    ``worths`` holds v({feature}), of shape (n_levels, n_outputs). The level fixes the columns
    ``fixed``, to the ``cells`` of shape (n_levels, n_fixed).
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
        features = np.arange(self.of_column.max() + 1)
        with_free_columns = [np.delete(self.of_column, table["fixed"]) for table in self.tables]
        return np.array([~np.isin(features, free) for free in with_free_columns])

    def terms(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = []
        added = []
        for table in self.tables:
            cells = codes[:, table["column"]]
            levels = table["levels"]
            place = np.searchsorted(levels, cells).clip(max=len(levels) - 1)
            # A row that breaks what its level fixes is not one of those that were averaged.
            as_usual = np.isclose(
                codes[:, table["fixed"]], table["cells"][place], rtol=0, atol=0, equal_nan=True
            )
            is_listed = (levels[place] == cells) & as_usual.all(axis=1)
            kept.append(~is_listed)
            added.append(table["worths"][place] * is_listed[:, None])
        return np.stack(kept, axis=1), np.stack(added, axis=1)


@dataclass(frozen=True, kw_only=True)
class CorrectedGame(OutputGame):
    """An ``OutputGame`` whose draws pass through a correction."""

    correction: Correction

    def on(self, cases: Cases) -> "CorrectedPlay":
        return CorrectedPlay(self, cases)


def corrected(game: OutputGame, correction: Correction | None) -> OutputGame:
    """Return the game with a correction, if there is one."""
    return game if correction is None else CorrectedGame(**_fields(game), correction=correction)


def within_range(game: OutputGame) -> OutputGame:
    """Return the game without any correction that could take a probability past 0 or 1."""
    if isinstance(game, CorrectedGame) and not game.correction.stays_in_range:
        return OutputGame(**_fields(game))
    return game


def _fields(game: OutputGame) -> dict[str, Any]:
    return {field.name: getattr(game, field.name) for field in fields(OutputGame)}


class CorrectedPlay(OutputPlay):
    """A coalition is corrected while all of its ``members`` are known, and no ``outsiders``."""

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

    def by_steps(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        drawn = super().by_steps(index, steps, n_steps, noise)
        every_step = np.arange(n_steps)
        for k, (members, outsiders) in enumerate(zip(self.members, self.outsiders, strict=True)):
            first = steps[:, members].max(axis=1)[:, None]
            end = steps[:, outsiders].min(axis=1, initial=n_steps)[:, None]
            path, step = np.nonzero((first <= every_step) & (every_step < end))
            if len(path):
                kept, added = (term[index[path], k] for term in self.terms)
                drawn[path, step] = drawn[path, step] * kept[:, None, None] + added[:, None]
        return drawn
