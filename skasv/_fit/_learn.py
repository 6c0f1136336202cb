"""The steps of ``fit``, from settings and training rows to an ``Engine``.

The explainer, the selector, gaps and the audit all fit through ``learn_engine``. It checks the
table and the ordering, reads the model, fits the sampler, and holds that against the real rows.
``with_model_variance`` then measures the sampler's error, for callers that report it.
"""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._games._goals import target_columns
from .._games._intervention import Stage, plan_interventions
from .._games._output import OutputGame, predict
from .._models._adapter import read_model
from .._models._changes import with_stored_rows
from .._models._model import Model
from .._models._training import train
from .._solvers import check_feasible
from .._statistics._groups import check_row_groups, effective_rows, find_groups, groups_for_learning
from .._statistics._range import learn_range
from .._table import Rows, Table, check_training_index, check_weights
from .._table._features import Features
from ..ordering._orders import load_orders
from ..ordering._parse import Causes, parse_ordering
from ..samplers import BlendedSampler
from ..samplers._base import draw_seed
from ._baseline import (
    INCOMPLETE_GRAPH,
    OTHER_POPULATION,
    check_mean_output,
    check_repeatable,
)
from ._cautions import warn_of_refuted_graph
from ._choice import check_prefixes, in_column_order, table_for, tags_of
from ._deep_stages import learn_mechanisms
from ._engine import Engine, TrainingSummary
from ._estimator import is_fitted
from ._missing_edges import MOST_EDGES, find_missing_edges
from ._refit import base_rows, with_group_means, with_outputs
from ._resampling import measure_variance
from ._settings import Settings
from ._trainer import SamplerTrainer

N_WITNESS_CANDIDATES = 2048  # drawn rows, among which a case of one in 500 is likely to be


class Fitted(NamedTuple):
    """An engine, with all the rows of X and their weights, and what fitted its sampler."""

    engine: Engine
    rows: Rows
    weights: np.ndarray
    trainer: SamplerTrainer


class _Question(NamedTuple):
    """The checked table and ordering. ``groups`` is None unless the user has named them."""

    rows: Rows
    weights: np.ndarray
    groups: np.ndarray | None
    features: Features
    causes: Causes
    ordering: dict[str, np.ndarray]
    stages: list[Stage] | None


def learn_engine(
    settings: Settings, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
) -> Fitted:
    """Fit to a checked table, with all cheap refusals ahead of any costly work."""
    question = _read_table(settings, X, y, sample_weight, groups)
    _check_solvable(settings, question)
    model = _read_model(settings, question, X, y, sample_weight is not None)
    trainer = _prepare_training(settings, question)
    engine, outputs = _start_engine(settings, question, model, trainer)
    if not engine.is_marginal:
        trainer = replace(trainer, predict=partial(_predict_codes, engine, settings.target))
        engine = _learn_sampler(settings, engine, trainer)
        engine = _test_graph(engine, trainer)
        _check_against_rows(settings, question, engine, trainer, outputs)
        engine = with_group_means(engine, trainer, outputs)
    return Fitted(_with_witnesses(engine), question.rows, question.weights, trainer)


def with_model_variance(settings: Settings, engine: Engine, trainer: SamplerTrainer) -> Engine:
    """Measure the sampler's error, with copies of it that are fitted to halves of the rows."""
    if engine.is_marginal:
        return engine
    copies = trainer.fit_to_halves(engine.sampler)
    if not copies:
        return engine
    if engine.sampler is not settings.sampler:  # a user's fitted sampler is left as it came
        engine.sampler.copies_on_halves_ = copies
    return replace(engine, variance=measure_variance(engine, trainer, copies))


def _read_table(settings: Settings, X: Any, y: Any, sample_weight: Any, groups: Any) -> _Question:
    weights = check_weights(sample_weight, len(X))
    if y is not None and (n_labels := len(y if hasattr(y, "__len__") else np.asarray(y))) != len(X):
        raise ValueError(
            f"X has {len(X)} rows but y has {n_labels}: their lengths are inconsistent."
        )
    named = None if groups is None else check_row_groups(groups, len(X), "the groups of fit")
    features = Features.learn(Table.names_of(X), X.shape[1:], settings.groups)
    locate = partial(features.locate, parameter="causal_ordering")
    causes = parse_ordering(settings.causal_ordering, features.names, locate)
    ordering = causes.orders(settings.direction)
    stages = None
    if settings.confounding is not None:
        stages = plan_interventions(causes, settings.confounding, features)
    declared = features.categorical_columns(settings.categorical_features)
    # The marginal sampler only copies cells, so it need not know what text spells.
    table = Table.learn(X, declared, read_text=not tags_of(settings.sampler).marginal)
    rows = Rows.read(table_for(settings.sampler, table, declared), X)
    return _Question(rows, weights, named, features, causes, ordering, stages)


def _check_solvable(settings: Settings, question: _Question) -> None:
    is_marginal = tags_of(settings.sampler).marginal
    orders = load_orders(question.ordering)
    if question.stages and is_marginal:
        raise ValueError(
            "confounding needs a sampler that learns how features depend on each other, which "
            "the marginal one does not. Use sampler='auto', or confounding=None."
        )
    # A model that can be read is exact with no list of coalitions; ``plan_local`` checks others.
    is_function = callable(settings.estimator) and not inspect.ismethod(settings.estimator)
    may_be_read = is_marginal and is_fitted(settings.estimator) and not is_function
    algorithm = "auto" if may_be_read else settings.algorithm
    check_feasible(orders, algorithm, settings.max_evals, bool(question.stages) or is_marginal)
    if not question.stages:
        check_prefixes(settings.sampler, orders.before, question.features.of_column)


def _read_model(settings: Settings, question: _Question, X: Any, y: Any, weighted: bool) -> Model:
    estimator = settings.estimator
    rows = question.rows
    weights = question.weights
    if not is_fitted(estimator):
        y = y if y is None or hasattr(y, "__len__") else np.asarray(y)
        estimator = train(estimator, rows.native(), y, weights if weighted else None)
    model = read_model(estimator, settings.response_method, X, rows, weights, settings.target)
    target_columns(model, settings.target)  # which refuses a class that the model lacks
    return model


def _prepare_training(settings: Settings, question: _Question) -> SamplerTrainer:
    rows = question.rows
    groups = question.groups
    ordering = question.ordering
    if groups is None:
        groups = find_groups(rows.codes, rows.table.n_levels)
    groups = groups_for_learning(rows.codes, rows.table.n_levels, groups)
    # Interventions draw each feature given its causes, whichever way the features are revealed.
    before = question.causes.ancestors() if question.stages else load_orders(ordering).before
    weights = question.weights / question.weights.max()  # so that their sum cannot overflow
    seed = draw_seed(settings.random_state)
    trainer = SamplerTrainer(
        rows,
        weights,
        groups,
        question.features,
        before,
        ordering.get("edges"),
        seed,
        settings.verbose,
    )
    return trainer if weights.all() else trainer[np.flatnonzero(weights)]


def _start_engine(
    settings: Settings, question: _Question, model: Model, trainer: SamplerTrainer
) -> tuple[Engine, np.ndarray]:
    """Run the model on the rows that set the base value, and return its outputs on them too.

    The engine has no sampler yet, but for a marginal one, whose own rows those are.
    """
    table = trainer.rows.table
    codes = trainer.rows.codes
    evidence = effective_rows(codes, table.n_levels, trainer.weights, trainer.groups)
    summary = TrainingSummary(
        n_rows=len(codes),
        effective_rows=float(evidence.min()),
        range=learn_range(codes, table.n_levels),
        missing_edges=[],
    )
    sampler = trainer.fit(settings.sampler) if tags_of(settings.sampler).marginal else None
    # The base value and the model's path are placeholders, until the model has been run.
    game = OutputGame(model, sampler, question.features.of_column, np.zeros(0), trainer.seed)
    engine = Engine(
        table, question.features, question.ordering, question.stages, game, ("", ""), summary
    )
    rows, _ = base_rows(engine, trainer)
    outputs = predict(model, rows)
    check_training_index(model, question.rows, outputs if rows is question.rows else None)
    check_repeatable(model, rows, outputs)
    return with_outputs(engine, trainer, model, outputs)


def _predict_codes(engine: Engine, target: Any, codes: np.ndarray) -> np.ndarray:
    """Return the model's outputs on drawn rows, by which a blend judges its members."""
    drawn = Rows.from_codes(engine.table, engine.table.clip(codes))
    columns = target_columns(engine.model, target)
    shortcut = engine.conditional_game.current_shortcut
    outputs = shortcut.outputs(drawn) if shortcut else predict(engine.model, drawn)
    return outputs if columns is None else outputs[:, columns]


def _learn_sampler(settings: Settings, engine: Engine, trainer: SamplerTrainer) -> Engine:
    wanted = settings.sampler
    if isinstance(wanted, str) and wanted == "auto":
        in_order = in_column_order(engine.orders.before, engine.features.of_column)
        wanted = BlendedSampler(series=in_order and not engine.stages)
    engine = replace(engine, conditional_game=engine.observed_with(trainer.fit(wanted)))
    return replace(engine, mechanisms=learn_mechanisms(engine, trainer))


def _test_graph(engine: Engine, trainer: SamplerTrainer) -> Engine:
    """Note the dependences that the user's graph denies, while the rows are at hand."""
    if engine.edges is None:
        return engine
    graph = engine.table, engine.features.of_column, engine.edges, MOST_EDGES
    pairs = find_missing_edges(trainer.rows.codes, trainer.weights, *graph, trainer.groups)
    return replace(engine, summary=engine.summary | {"missing_edges": pairs})


def _check_against_rows(
    settings: Settings,
    question: _Question,
    engine: Engine,
    trainer: SamplerTrainer,
    outputs: np.ndarray,
) -> None:
    """Warn if the rows refute a sampler that came fitted, or a graph that is taken as complete."""
    real = trainer.rows, outputs, trainer.weights
    if engine.sampler is settings.sampler:
        check_mean_output(engine.conditional_game, *real, OTHER_POPULATION)
    is_graph = engine.stages and question.causes.layers is None
    if is_graph and not warn_of_refuted_graph(engine):
        check_mean_output(engine.game, *real, INCOMPLETE_GRAPH)


def _with_witnesses(engine: Engine) -> Engine:
    """Keep the model's outputs on a few drawn rows, which will show if it changes."""
    n_rows = min(N_WITNESS_CANDIDATES, 4 * engine.summary["n_rows"])
    codes = engine.background()[0] if engine.is_marginal else engine.draw_rows(n_rows)
    rows = Rows.from_codes(engine.table, codes[:N_WITNESS_CANDIDATES])
    model = with_stored_rows(engine.model, rows, predict(engine.model, rows))
    return replace(engine, conditional_game=replace(engine.conditional_game, model=model))
