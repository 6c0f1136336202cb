"""All the work of the selector that does not depend on how many features are kept."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._fit._engine import Engine
from .._fit._learn import learn_engine
from .._fit._settings import Settings
from .._fit._splits import Split, hold_out, trains_on_classes
from .._models._adapter import take_rows
from .._models._inspect import classes_of, core, is_fitted
from .._models._responses import probability_method
from .._models._training import train
from .._table import Rows, Table
from .._table._features import Features
from .._utils._parallel import Workers
from ..ordering._parse import parse_ordering
from ..samplers import GaussianSampler, MixtureSampler
from ..samplers._base import draw_seed
from ._curve import measure_curve
from ._held_out import Fold, HeldOut
from ._ranking import build_chain
from ._scorer import check_scorer

# Ranking needs only the main dependences. A sampler of this size takes about as long to fit as
# the search takes, and on Census Income chooses features as well as retraining does.
SAMPLER_ROWS, SAMPLER_COMPONENTS = 4096, (16, 64)
MIN_ROWS_FOR_MIXTURE = 200  # with fewer, held-out rows seldom approve of a second component


class Chain(NamedTuple):
    """The features in order, and the first split's model (None if it came fitted) and sampler."""

    order: list[int]
    curve: np.ndarray
    n_enough: int
    is_squared_error: bool
    trained: Any
    sampler: Any


def learn_chain(
    settings: Settings,
    X: Any,
    y: np.ndarray,
    group_of: np.ndarray,
    n_levels: np.ndarray,
    splits: list[Split] | float,
    scoring: Any,
) -> Chain:
    """Rank the features. ``splits`` are row numbers, or else the share of rows to hold out.

    ``y`` has the user's shape, since a model may need a column.
    """
    seed, labels, scorer = draw_seed(settings.random_state), y.ravel(), check_scorer(scoring)
    settings, needs_training = (
        replace(settings, random_state=seed),
        not is_fitted(settings.estimator),
    )
    if not isinstance(splits, list):
        if needs_training:
            by_class = trains_on_classes(settings.estimator, labels)
            splits = [hold_out(labels, group_of, by_class, splits, seed)]
        else:
            splits = [(np.arange(len(y)), np.arange(len(y)))]
    models = [
        train(settings.estimator, take_rows(X, own), y[own], None)
        if needs_training
        else settings.estimator
        for own, _ in splits
    ]
    workers = Workers(settings.n_jobs)

    def judged_by(method: str) -> tuple[Engine, HeldOut]:
        engines, folds = [], []
        for model, (own, held) in zip(models, splits, strict=True):
            chosen = replace(settings, estimator=model, response_method=method)
            engines.append(
                engine := _lean_engine(chosen, take_rows(X, own), group_of[own], n_levels)
            )
            if needs_training and engine.model.is_classifier:  # it knows no other classes
                held = held[np.isin(labels[held], labels[own])]
            if len(held):
                judged = Rows.read(engine.table, take_rows(X, held))
                folds.append(Fold.read(engine.game, judged, labels[held], group_of[held]))
        if not folds:
            raise ValueError("No held-out row has a class that the training rows have. Shuffle cv.")
        return engines[0], HeldOut(folds, seed, workers)

    method = probability_method(models[0])
    by_margin = method == "predict" and _has_margins(models[0])
    engine, held = judged_by("decision_function" if by_margin else method)
    _check_outcomes_vary(held)
    order = build_chain(held, engine.orders.before, scorer, settings.verbose)
    curve, n_enough = measure_curve(held, order, scorer)
    if by_margin and scorer is None:  # margins rank better, but accuracy is that of the decisions
        curve = measure_curve(judged_by(method)[1], order, None).scores
    if scorer is not None and curve[-1] <= curve[0]:
        warnings.warn(
            f"By this scoring, all the features ({curve[-1]:.4g}) do no better than none "
            f"({curve[0]:.4g}), so it cannot tell how many to keep. With a rare class, use "
            "'roc_auc' or 'average_precision'.",
            UserWarning,
            stacklevel=2,
        )
    is_squared_error = scorer is None and not held.is_classifier
    trained = models[0] if needs_training else None
    return Chain(order, curve, n_enough, is_squared_error, trained, engine.game.sampler)


def check_columns(settings: Settings, X: Any) -> Table:
    """Describe the table, and refuse settings that name its columns wrongly, ahead of training."""
    features = Features.learn(Table.names_of(X), X.shape[1:], settings.groups)
    locate = partial(features.locate, parameter="causal_ordering")
    parse_ordering(settings.causal_ordering, features.names, locate)
    return Table.learn(X, features.categorical_columns(settings.categorical_features))


def _has_margins(model: Any) -> bool:
    """Tell whether a classifier has a score for each class, and not one for each pair."""
    classes = classes_of(model)
    if classes is None or not hasattr(model, "decision_function"):
        return False
    return len(classes) == 2 or getattr(core(model), "decision_function_shape", None) != "ovo"


def _lean_engine(settings: Settings, X: Any, groups: np.ndarray, n_levels: np.ndarray) -> Engine:
    """Fit an engine, with a sampler that is quick to fit in place of "auto"."""
    if not (isinstance(settings.sampler, str) and settings.sampler == "auto"):
        return learn_engine(settings, X, groups=groups).engine
    sampler: Any = GaussianSampler()
    if len(X) >= MIN_ROWS_FOR_MIXTURE:
        # To learn that one categorical column copies another takes a component for each level.
        second_most = np.sort(np.r_[0, n_levels])[-2]
        sampler = MixtureSampler(max_components=int(np.clip(second_most, *SAMPLER_COMPONENTS)))
    used = np.random.default_rng(settings.random_state).permutation(len(X)) < SAMPLER_ROWS
    return learn_engine(replace(settings, sampler=sampler), X, None, used, groups).engine


def _check_outcomes_vary(held: HeldOut) -> None:
    if len(held) > 1 and not np.ptp(held.truth, axis=0).any():
        warnings.warn(
            f"All {len(held)} held-out rows have the same y, so they cannot tell which features "
            "help. Pass more rows of the rare class, or set cv.",
            UserWarning,
            stacklevel=2,
        )
