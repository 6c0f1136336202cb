"""The fitted parts behind an explainer, and how they are stored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._games._corrected import Correction, corrected
from .._games._intervention import Intervention, Stage, is_like_observing
from .._games._output import OutputGame
from .._models._model import Model
from .._table import Table
from .._table._features import Features
from .._trees._shortcut import Shortcut
from ..ordering._orders import Orders, load_orders
from ..samplers._mechanisms import Mechanisms
from ._sample import Sample

LEARNED = ("sample", "correction", "mechanisms", "doubt")
NOT_READ = ("black box", "The explainer was fitted by a version that did not read models.")


@dataclass(frozen=True)
class Engine:
    """A table, its features, their orders, and the game that is played on them."""

    table: Table
    features: Features
    ordering: dict[str, np.ndarray]
    stages: list[Stage] | None
    conditional_game: OutputGame
    model_path: tuple[str, str] = NOT_READ  # how the model is evaluated, and why
    # Explainers of format 1 have none of these.
    sample: Sample | None = None
    correction: Correction | None = None
    mechanisms: dict[str, Any] | None = None
    doubt: dict[str, np.ndarray] | None = None

    @cached_property
    def orders(self) -> Orders:
        return load_orders(self.ordering)

    @cached_property
    def game(self) -> OutputGame:
        if self.mechanisms:
            return self.game_by(self.mechanisms["whole"])
        return corrected(self.game_with(self.conditional_game.sampler), self.correction)

    @cached_property
    def by_observing(self) -> bool:
        """Whether the conditional game gives the values, as it may even with ``confounding``."""
        if not self.stages or self.sample is None:  # format 1 always drew stage by stage
            return not self.stages
        return is_like_observing(self.stages, self.orders.before, self.features.of_column)

    def game_with(self, sampler: Any, intervene: bool = False) -> OutputGame:
        """Return the game under any sampler, without the correction that belongs to our own."""
        if self.stages and (intervene or not self.by_observing):
            sampler = Intervention(sampler, self.table, self.stages)
        return replace(self.conditional_game, sampler=sampler)

    def game_by(self, mechanisms: Mechanisms) -> OutputGame:
        """Return the causal game, with most stages drawn by some mechanisms."""
        game = self.conditional_game
        staged = Intervention(game.sampler, self.table, self.stages or [], mechanisms)
        return replace(game, sampler=staged)

    @property
    def edges(self) -> np.ndarray | None:
        """``edges[i, j]`` says that the user's graph has i -> j; None if there is no graph."""
        return self.ordering.get("edges")

    @property
    def model(self) -> Model:
        return self.conditional_game.model

    def state(self) -> dict[str, Any]:
        """Return everything but the model and sampler, as arrays and plain containers."""
        game = self.conditional_game
        return {
            "table": self.table.state,
            "features": dict(vars(self.features)),
            "ordering": self.ordering,
            "stages": self.stages,
            "model_path": self.model_path,
            **{name: getattr(self, name) for name in LEARNED},
            "shortcut": game.shortcut and game.shortcut.state,
            "model": {
                name: value for name, value in vars(game.model).items() if name != "estimator"
            },
            "game": {
                name: getattr(game, name) for name in ("base", "seed", "gap_shares", "reads_all")
            },
        }

    @classmethod
    def restore(cls, state: dict[str, Any], estimator: Any, sampler: Any) -> Self:
        features = Features(**state["features"])
        model, table = Model(estimator, **state["model"]), Table(**state["table"])
        shortcut = Shortcut(state["shortcut"], model, table) if state.get("shortcut") else None
        game = OutputGame(model, sampler, features.of_column, **state["game"], shortcut=shortcut)
        learned = {name: state.get(name) for name in LEARNED}
        path = state.get("model_path", NOT_READ)
        return cls(table, features, state["ordering"], state["stages"], game, path, **learned)
