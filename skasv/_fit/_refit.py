"""Put another fitted model into a fitted engine.

Most of what ``fit`` learns describes the table: its codes, its orders and the sampler. That is
kept. Only what follows from the model is worked out again: its arrays, its mean output, and the
group means that correct the sampler.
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
    rows, weights = trainer.rows, trainer.weights
    if engine.is_marginal:
        codes, weights = engine.background()
        rows = Rows.from_codes(engine.table, codes)
    outputs = predict(model, rows)
    model = model.having_returned(outputs)
    path = learn_path(model, rows, outputs, engine.is_marginal)
    base = np.average(path.outputs, axis=0, weights=weights)
    game = replace(engine.conditional_game, model=model, base=base, shortcut=path.shortcut)
    of_column = engine.features.of_column
    if game.gap_shares is not None:
        shares, reads_all = influence_shares(model, rows, outputs, of_column)
        game = replace(game, gap_shares=shares, reads_all=reads_all)

    correction = None
    if not engine.is_marginal and engine.by_observing and tags_of(engine.sampler).may_be_refined:
        tables = learn_group_means(game, engine.orders, trainer, path.outputs)
        correction = GroupMeans(tables, of_column) if tables else None
    return replace(
        engine, conditional_game=game, model_path=(path.name, path.reason), correction=correction
    )
