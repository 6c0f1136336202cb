"""Everything that ``fit`` learns, apart from the learned game, and the games that it gives.

An ``Engine`` joins the table's codes, the orders of the features, the model and the sampler. Every
analysis asks it for a game. It is stored as plain arrays (``EngineState``) and built again on use.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypedDict

import numpy as np

from .._games._corrected import Correction, GroupMeans, LevelTable, corrected
from .._games._intervention import Intervention, Stage, is_like_observing
from .._games._output import OutputGame
from .._models._model import Model
from .._statistics._range import Range
from .._table import Table
from .._table._features import Features
from .._trees._shortcut import Shortcut, ShortcutState
from .._utils._batches import BATCH_CELLS
from .._utils._noise import balanced_uniforms, derive
from ..ordering._orders import Orders, load_orders
from ..samplers._draw import draw
from ..samplers._mechanisms import Mechanisms
from ..samplers._tags import get_sampler_tags
from ._variance import ModelVariance

N_BACKGROUND = 4096  # drawn rows, whose mean is within 1.6% of a standard deviation


class TrainingSummary(TypedDict):
    """What is kept of the training rows. ``effective_rows`` is that of the weakest column."""

    n_rows: int
    effective_rows: float
    range: Range
    missing_edges: list[tuple[int, int]]


class EngineState(TypedDict):
    """Everything but the model and the samplers, as arrays and plain containers.

    ``table``, ``features``, ``model`` and ``game`` are the arguments that build those again.
    """

    table: dict[str, Any]
    features: dict[str, Any]
    model: dict[str, Any]
    game: dict[str, Any]
    shortcut: ShortcutState | None
    ordering: dict[str, np.ndarray]
    stages: list[Stage] | None
    model_path: tuple[str, str]
    summary: TrainingSummary
    correction: list[LevelTable] | Correction
    mechanisms: list[Mechanisms]
    variance: ModelVariance | None
    always_intervenes: bool


@dataclass(frozen=True)
class Engine:
    """A table, its features, their orders, and the game that is played on them.

    ``mechanisms`` holds those of a deep causal graph, or is empty.
    """

    table: Table
    features: Features
    ordering: dict[str, np.ndarray]
    stages: list[Stage] | None
    conditional_game: OutputGame  # with no correction and no intervention
    model_path: tuple[str, str]  # how the model is evaluated, and why
    summary: TrainingSummary
    correction: Correction | None = None
    mechanisms: list[Mechanisms] = field(default_factory=list)
    variance: ModelVariance | None = None
    always_intervenes: bool = False  # even where observing is the same in theory; see _storage

    @cached_property
    def orders(self) -> Orders:
        return load_orders(self.ordering)

    @property
    def edges(self) -> np.ndarray | None:
        """``edges[i, j]`` says that the user's graph has i -> j; None if there is no graph."""
        return self.ordering.get("edges")

    @property
    def model(self) -> Model:
        return self.conditional_game.model

    @property
    def sampler(self) -> Any:
        return self.conditional_game.sampler

    @cached_property
    def is_marginal(self) -> bool:
        return get_sampler_tags(self.sampler).marginal

    @cached_property
    def game(self) -> OutputGame:
        """The one source of v(S), for the coalitions that the ordering allows."""
        return self.observed_game if self.by_observing else self.uncorrected_game

    @cached_property
    def observed_game(self) -> OutputGame:
        """The game in which known features are observed, even if ``confounding`` is set."""
        return corrected(self.conditional_game, self.correction)

    @cached_property
    def game_of_any_coalition(self) -> OutputGame:
        """Setting features is like observing them only in the coalitions that orders visit."""
        return self.game_with(self.sampler, True, *self.mechanisms) if self.stages else self.game

    @property
    def uncorrected_game(self) -> OutputGame:
        return self.game_with(self.sampler, False, *self.mechanisms)

    @cached_property
    def by_observing(self) -> bool:
        """Whether the conditional game gives the values, as it may even with ``confounding``."""
        if not self.stages:
            return True
        return not self.always_intervenes and is_like_observing(
            self.stages, self.orders.before, self.features.of_column
        )

    def observed_with(self, sampler: Any) -> OutputGame:
        return replace(self.conditional_game, sampler=sampler)

    def game_with(
        self, sampler: Any, intervene: bool = False, mechanisms: Mechanisms | None = None
    ) -> OutputGame:
        """Return the game under any sampler, without the correction that belongs to our own."""
        if self.stages and (intervene or not self.by_observing):
            sampler = Intervention(sampler, self.table, self.stages, mechanisms)
        return self.observed_with(sampler)

    def draw_rows(self, n_rows: int, salt: int = 0) -> np.ndarray:
        """Return the codes of whole rows from the sampler, which stand in for training rows."""
        game = self.conditional_game
        nothing = np.zeros((1, len(self.table.columns)))
        size = min(n_rows, max(1, BATCH_CELLS // game.n_noise))
        keys = derive(derive(np.array([game.seed], np.uint64), salt), np.arange(-(-n_rows // size)))
        noises = (balanced_uniforms(key, size, game.n_noise) for key in keys[:, None])
        drawn = [draw(self.sampler, self.table, nothing, nothing > 0, noise)[0] for noise in noises]
        return self.table.clip(np.concatenate(drawn)[:n_rows])

    def background(self) -> tuple[np.ndarray, np.ndarray]:
        """Return codes and weights: the marginal sampler's own rows, or else drawn ones."""
        tags = get_sampler_tags(self.sampler)
        if tags.background is not None and tags.background_weights is not None:
            return tags.background, tags.background_weights
        return self.draw_rows(N_BACKGROUND), np.full(N_BACKGROUND, 1 / N_BACKGROUND)

    def state(self) -> EngineState:
        game, correction = self.conditional_game, self.correction
        return EngineState(
            table=self.table.state,
            features=dict(vars(self.features)),
            model={name: value for name, value in vars(game.model).items() if name != "estimator"},
            game={
                name: getattr(game, name) for name in ("base", "seed", "gap_shares", "reads_all")
            },
            shortcut=game.shortcut.state if game.shortcut else None,
            ordering=self.ordering,
            stages=self.stages,
            model_path=self.model_path,
            summary=self.summary,
            correction=correction.tables
            if isinstance(correction, GroupMeans)
            else correction or [],
            mechanisms=self.mechanisms,
            variance=self.variance,
            always_intervenes=self.always_intervenes,
        )

    @classmethod
    def restore(cls, state: EngineState, estimator: Any, sampler: Any) -> Self:
        features, stored = Features(**state["features"]), state["correction"]
        model, table = Model(estimator, **state["model"]), Table(**state["table"])
        shortcut = Shortcut(state["shortcut"], model, table) if state["shortcut"] else None
        correction = GroupMeans(stored, features.of_column) if isinstance(stored, list) else stored
        return cls(
            table,
            features,
            state["ordering"],
            state["stages"],
            OutputGame(model, sampler, features.of_column, **state["game"], shortcut=shortcut),
            state["model_path"],
            state["summary"],
            correction if stored else None,
            state["mechanisms"],
            state["variance"],
            state["always_intervenes"],
        )
