"""The fitted parts behind an explainer, and how they are learned and stored."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ._baseline import (
    INCOMPLETE_GRAPH,
    OTHER_POPULATION,
    check_mean_output,
    check_repeatable,
    influence_shares,
)
from ._causal import Intervention, Stage, plan_interventions
from ._choice import SamplerTrainer, check_prefixes, table_for
from ._features import Features
from ._fitted import is_fitted, train
from ._game import Game, predict
from ._goals import for_outputs, target_columns
from ._model import Model
from ._scoring import CONTEST_CELLS, score_columns, score_rows
from ._solvers import check_feasible
from ._table import Rows, Table
from .ordering._orders import Orders, load_orders
from .ordering._parse import parse_ordering
from .samplers import MarginalSampler
from .samplers._base import draw_seed


@dataclass(frozen=True)
class Engine:
    """A table, its features, their orders, and the game that is played on them."""

    table: Table
    features: Features
    ordering: dict[str, np.ndarray]
    stages: list[Stage] | None
    conditional_game: Game

    @cached_property
    def orders(self) -> Orders:
        return load_orders(self.ordering)

    @cached_property
    def game(self) -> Game:
        game = self.conditional_game
        return (
            replace(game, sampler=Intervention(game.sampler, self.stages)) if self.stages else game
        )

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
        game = Game(
            Model(estimator, **state["model"]), sampler, features.of_column, **state["game"]
        )
        return cls(Table(**state["table"]), features, state["ordering"], state["stages"], game)


def learn_engine(
    settings: Any, X: Any, y: Any, weights: np.ndarray | None
) -> tuple[Engine, Rows, dict[str, float]]:
    """Fit by an explainer's ``settings``, with all cheap refusals ahead of any costly work.

    Also return the rows of X, and the scores of the samplers that "auto" compared.
    """
    features = Features.learn(Table.names_of(X), X.shape[1:], settings.groups)
    locate = partial(features.locate, parameter="causal_ordering")
    causes = parse_ordering(settings.causal_ordering, features.names, locate)
    ordering = causes.orders(settings.direction)
    stages = None
    if settings.confounding is not None:
        stages = plan_interventions(causes, settings.confounding, features)
    declared = features.categorical_columns(settings.categorical_features)
    table = table_for(settings.sampler, Table.learn(X, declared), declared)
    every_row = rows = Rows.read(table, X)

    is_marginal = _is_marginal(settings.sampler)
    if stages and is_marginal:
        raise ValueError(
            "confounding needs a sampler that learns how features depend on each other, which "
            "the marginal one does not. Use sampler='auto', or confounding=None."
        )
    orders = load_orders(ordering)
    check_feasible(orders, settings.algorithm, settings.max_evals, bool(stages) or is_marginal)

    if not stages:
        check_prefixes(settings.sampler, orders.before, features.of_column)

    estimator = settings.estimator
    if not is_fitted(estimator):
        estimator = train(estimator, rows.native(), y, weights)
    _check_column_order(estimator, table)
    if weights is None:
        weights = np.ones(len(rows))
    elif not weights.all():
        rows, weights = rows[np.flatnonzero(weights)], weights[weights > 0]
    model = Model.probe(estimator, settings.response_method, rows[:3].native())
    columns = target_columns(model, settings.target)

    seed = draw_seed(settings.random_state)
    trainer = SamplerTrainer(rows, weights, features, orders.before, seed, settings.verbose)
    if is_marginal:  # its own rows are the background, even if it was fitted on others
        sampler = trainer.fit(settings.sampler)
        rows, weights = Rows.from_codes(table, sampler.background_), sampler.background_weights_
    outputs = predict(model, rows)
    check_repeatable(model, rows, outputs)
    model = model.having_returned(outputs)
    game = Game(model, None, features.of_column, np.average(outputs, axis=0, weights=weights), seed)
    if stages or is_marginal:
        shares, reads_all = influence_shares(model, rows, outputs, features.of_column)
        game = replace(game, gap_shares=shares, reads_all=reads_all)

    def score(candidate: Any, held: np.ndarray) -> np.ndarray:
        players = for_outputs(rows[held], columns).salted()
        on_model = score_rows(replace(game, sampler=candidate), orders, players, CONTEST_CELLS)
        on_columns = score_columns(candidate, orders, players.rows, features.of_column)
        return np.array([on_model, on_columns])

    scores: dict[str, float] = {}
    if isinstance(settings.sampler, str) and settings.sampler == "auto":
        sampler, scores = trainer.choose(score, may_try_sequence=not stages)
    elif not is_marginal:
        sampler = trainer.fit(settings.sampler)
    engine = Engine(table, features, ordering, stages, replace(game, sampler=sampler))
    if sampler is settings.sampler and not is_marginal:
        check_mean_output(engine.conditional_game, rows, outputs, weights, OTHER_POPULATION)
    if stages and causes.layers is None:
        check_mean_output(engine.game, rows, outputs, weights, INCOMPLETE_GRAPH)
    return engine, every_row, scores


def _is_marginal(sampler: Any) -> bool:
    if isinstance(sampler, str):
        return sampler == "marginal"
    return isinstance(sampler, MarginalSampler) or hasattr(sampler, "background_weights_")


def _check_column_order(estimator: Any, table: Table) -> None:
    """Some models read columns by position, and would be silently wrong on reordered ones."""
    trained_on = list(getattr(estimator, "feature_names_in_", []))
    by_position = len(getattr(estimator, "steps", [])) < 2  # a Pipeline checks, or picks by name
    # LightGBM stores spaces as underscores.
    theirs, ours = (
        [str(n).replace(" ", "_") for n in names] for names in (trained_on, table.names or [])
    )
    if by_position and theirs != ours and set(theirs) == set(ours):
        raise ValueError(
            f"The model was trained on the columns {trained_on}, but X has them in the order "
            f"{table.names}. Put them in the same order."
        )
