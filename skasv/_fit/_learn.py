"""The one fitting function: settings and training rows in, an engine out."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._games._goals import target_columns
from .._games._intervention import plan_interventions
from .._games._output import OutputGame, predict
from .._models._adapter import read_model
from .._models._changes import with_stored_rows
from .._models._training import train
from .._solvers import check_feasible
from .._table import Rows, Table, check_training_index, check_weights
from .._table._features import Features
from .._trees._learn import learn_path
from ..ordering._orders import load_orders
from ..ordering._parse import parse_ordering
from ..samplers import BlendedSampler
from ..samplers._base import draw_seed
from ._baseline import (
    INCOMPLETE_GRAPH,
    OTHER_POPULATION,
    check_mean_output,
    check_repeatable,
    influence_shares,
)
from ._cautions import warn_of_refuted_graph
from ._choice import SamplerTrainer, check_prefixes, in_column_order, table_for, tags_of
from ._correction import common_coalitions, learn_correction
from ._deep_stages import learn_mechanisms
from ._direct import with_direct_regressions
from ._engine import Engine
from ._estimator import is_fitted
from ._sample import keep_sample
from ._settings import Settings


class Fitted(NamedTuple):
    """An engine, with all the rows of X, their weights, and the scores of the samplers compared."""

    engine: Engine
    rows: Rows
    weights: np.ndarray
    sampler_scores: dict[str, float]


def learn_engine(
    settings: Settings, X: Any, y: Any = None, sample_weight: Any = None, *, correct: bool = True
) -> Fitted:
    """Fit to a checked table, with all cheap refusals ahead of any costly work."""
    every_weight = check_weights(sample_weight, len(X))
    weights = None if sample_weight is None else every_weight
    if y is not None and len(y := y if hasattr(y, "__len__") else np.asarray(y)) != len(X):
        raise ValueError(f"X has {len(X)} rows but y has {len(y)}: their lengths are inconsistent.")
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

    is_marginal = tags_of(settings.sampler).marginal
    if stages and is_marginal:
        raise ValueError(
            "confounding needs a sampler that learns how features depend on each other, which "
            "the marginal one does not. Use sampler='auto', or confounding=None."
        )
    orders = load_orders(ordering)
    # A model that can be read is exact with no list of coalitions; ``plan_local`` checks others.
    may_be_read = is_marginal and is_fitted(settings.estimator) and not callable(settings.estimator)
    algorithm = "auto" if may_be_read else settings.algorithm
    check_feasible(orders, algorithm, settings.max_evals, bool(stages) or is_marginal)

    if not stages:
        check_prefixes(settings.sampler, orders.before, features.of_column)

    estimator = settings.estimator
    if not is_fitted(estimator):
        estimator = train(estimator, rows.native(), y, weights)
    model = read_model(estimator, settings.response_method, X, rows, every_weight, settings.target)
    if weights is None:
        weights = np.ones(len(rows))
    elif not weights.all():
        rows, weights = rows[np.flatnonzero(weights)], weights[weights > 0]
    weights = weights / weights.max()  # only their ratios matter, and their sum must not overflow
    columns = target_columns(model, settings.target)

    seed = draw_seed(settings.random_state)
    # Interventions draw each feature given its causes, whichever way the features are revealed.
    known_first = causes.ancestors() if stages else orders.before
    trainer = SamplerTrainer(
        rows, weights, features, known_first, ordering.get("edges"), seed, settings.verbose
    )
    if is_marginal:  # its own rows are the background, even if it was fitted on others
        sampler = trainer.fit(settings.sampler)
        tags = tags_of(sampler)
        assert tags.background is not None and tags.background_weights is not None
        rows, weights = Rows.from_codes(table, tags.background), tags.background_weights
    outputs = predict(model, rows)
    check_training_index(model, every_row, outputs if rows is every_row else None)
    check_repeatable(model, rows, outputs)
    model = with_stored_rows(model.having_returned(outputs), rows, outputs)
    path = learn_path(model, rows, outputs, features.of_column, weights if is_marginal else None)
    base = np.average(path.outputs, axis=0, weights=weights)
    game = OutputGame(model, None, features.of_column, base, seed, shortcut=path.shortcut)
    if stages or is_marginal:
        shares, reads_all = influence_shares(model, rows, outputs, features.of_column)
        game = replace(game, gap_shares=shares, reads_all=reads_all)

    def predict_codes(codes: np.ndarray) -> np.ndarray:
        drawn = Rows.from_codes(table, table.clip(codes))
        fast = game.current_shortcut and game.current_shortcut.on(drawn)
        found = fast.outputs if fast else predict(model, drawn)
        return found if columns is None else found[:, columns]

    if not is_marginal:
        wanted = settings.sampler
        if isinstance(wanted, str) and wanted == "auto":
            series = not stages and in_column_order(orders.before, features.of_column)
            wanted = BlendedSampler(series=series)
        sampler = trainer.fit(wanted, predict_codes)
    scores = dict(sampler.scores_) if isinstance(sampler, BlendedSampler) else {}
    game, sample = replace(game, sampler=sampler), keep_sample(rows, weights, path.outputs)
    engine = Engine(table, features, ordering, stages, game, path[:2], sample)
    if sampler is settings.sampler and not is_marginal:
        check_mean_output(engine.conditional_game, rows, outputs, weights, OTHER_POPULATION)
    if isinstance(sampler, BlendedSampler) and not engine.by_observing:
        engine = replace(engine, mechanisms=learn_mechanisms(engine, sample))
    if stages and causes.layers is None and not warn_of_refuted_graph(engine, rows, weights):
        check_mean_output(engine.game, rows, outputs, weights, INCOMPLETE_GRAPH)
    if isinstance(sampler, BlendedSampler) and engine.by_observing and correct:
        coalitions, visits = common_coalitions(orders, sample)
        if correction := learn_correction(game, table, sample, coalitions):
            correction = with_direct_regressions(correction, visits, game, table, sample)
        engine = replace(engine, correction=correction)
    return Fitted(engine, every_row, every_weight / every_weight.max(), scores)
