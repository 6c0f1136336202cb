"""The part of ``fit`` that follows from the model.

Most of what ``fit`` learns describes the table: its codes, its orders and the sampler. Only the
model's arrays, its mean output and the group means that correct the sampler depend on the model. So
cross-fitting can put another model into a fitted engine by repeating these steps alone.
"""

from dataclasses import replace

import numpy as np

from .._games._corrected import GroupMeans
from .._games._output import predict
from .._models._model import Model
from .._table import Rows
from .._trees._learn import learn_path
from ._baseline import influence_shares
from ._choice import tags_of
from ._engine import Engine
from ._group_means import learn_group_means
from ._trainer import SamplerTrainer


def with_model(engine: Engine, trainer: SamplerTrainer, model: Model) -> Engine:
    """Return the engine with another model of the same table. ``trainer`` holds its rows.

    The model variance stays that of the first model. That is close enough to decide when sampling
    may stop, but it should not be reported as this model's uncertainty.
    """
    rows, _ = base_rows(engine, trainer)
    engine, outputs = with_outputs(engine, trainer, model, predict(model, rows))
    return with_group_means(engine, trainer, outputs)


def base_rows(engine: Engine, trainer: SamplerTrainer) -> tuple[Rows, np.ndarray]:
    """Return the rows whose mean output is v(none), and their weights."""
    if not engine.is_marginal:
        return trainer.rows, trainer.weights
    codes, weights = engine.background()
    return Rows.from_codes(engine.table, codes), weights


def with_outputs(
    engine: Engine, trainer: SamplerTrainer, model: Model, outputs: np.ndarray
) -> tuple[Engine, np.ndarray]:
    """Read a model that gave ``outputs`` on the base rows, and make it the game's.

    Also return the outputs as the game computes them, which may differ by rounding.
    """
    rows, weights = base_rows(engine, trainer)
    model = model.having_returned(outputs)
    path = learn_path(model, rows, outputs, engine.is_marginal)
    base = np.average(path.outputs, axis=0, weights=weights)
    game = replace(engine.conditional_game, model=model, base=base, shortcut=path.shortcut)
    if engine.stages or engine.is_marginal:
        shares, reads_all = influence_shares(model, rows, outputs, engine.features.of_column)
        game = replace(game, gap_shares=shares, reads_all=reads_all)
    engine = replace(engine, conditional_game=game, model_path=(path.name, path.reason))
    return engine, path.outputs


def with_group_means(engine: Engine, trainer: SamplerTrainer, outputs: np.ndarray) -> Engine:
    """Correct the sampler where it clearly misses a group-by of the model's ``outputs``."""
    tables = []
    if engine.by_observing and tags_of(engine.sampler).may_be_refined:
        tables = learn_group_means(engine.conditional_game, engine.orders, trainer, outputs)
    correction = GroupMeans(tables, engine.features.of_column) if tables else None
    return replace(engine, correction=correction)
