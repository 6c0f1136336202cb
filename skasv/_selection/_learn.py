"""All the work of the selector that does not depend on how many features are kept.

For each split, a model is trained and a sampler is fitted on the training rows. The features are
then put in a chain, and the chain is scored, on the held-out rows of all the splits together. The
result is what ``memory`` caches.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._fit._engine import Engine
from .._fit._learn import learn_engine
from .._fit._settings import Settings
from .._fit._splits import Split, hold_out, trains_on_classes
from .._games._goals import is_composite
from .._games._loss import SquaredError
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
from ._scorer import check_scorer, loss_scorer

# Ranking needs only the main dependences. A sampler of this size takes about as long to fit as
# the search takes, and on Census Income chooses features as well as retraining does.
SAMPLER_ROWS = 4096
SAMPLER_COMPONENTS = (16, 64)  # the limit on their number lies in this range
MIN_ROWS_FOR_MIXTURE = 200  # with fewer, held-out rows seldom approve of a second component


class Task(NamedTuple):
    """The selector's checked input.

    ``y`` has the user's shape, since a model may need a column. ``splits`` are row numbers, or else
    the share of rows to hold out.
    """

    X: Any
    y: np.ndarray
    sample_weight: np.ndarray | None
    row_groups: np.ndarray
    n_levels: np.ndarray
    splits: list[Split] | float
    scoring: Any

    @property
    def labels(self) -> np.ndarray:
        return self.y if is_composite(self.y) else self.y.ravel()

    @property
    def weights(self) -> np.ndarray:
        if self.sample_weight is None:
            return np.ones(len(self.y))
        return self.sample_weight / self.sample_weight.max()  # so that their sum cannot overflow


class Chain(NamedTuple):
    """The features in order, and the first split's model (None if it came fitted) and sampler."""

    order: list[int]
    curve: np.ndarray
    n_enough: int
    is_loss: bool  # whether the curve is minus a regressor's own loss
    trained: Any
    sampler: Any


def learn_chain(settings: Settings, task: Task) -> Chain:
    """Rank the features, score each prefix of the ranking, and find the default cut."""
    user_scorer = check_scorer(task.scoring, task.sample_weight is not None)
    seed = draw_seed(settings.random_state)
    settings = replace(settings, random_state=seed)
    splits = _list_splits(settings.estimator, task, seed)
    models = [_model_for(settings.estimator, task, training) for training, _ in splits]
    judge_by = partial(_hold_out, settings, task, splits, models)

    method = probability_method(models[0])
    by_margin = method == "predict" and _has_margins(models[0])
    engine, held = judge_by("decision_function" if by_margin else method)
    _check_outcomes_vary(held)
    scorer = user_scorer or _scorer_of_objective(held)
    order = build_chain(held, engine.orders.before, scorer, settings.verbose)
    curve, n_enough = measure_curve(held, order, scorer)
    if by_margin and scorer is None:  # margins rank better, but accuracy is that of the decisions
        curve = measure_curve(judge_by(method)[1], order, None).scores
    if user_scorer is not None and curve[-1] <= curve[0]:
        warnings.warn(
            f"By this scoring, all the features ({curve[-1]:.4g}) do no better than none "
            f"({curve[0]:.4g}), so it cannot tell how many to keep. With a rare class, use "
            "'roc_auc' or 'average_precision'.",
            UserWarning,
            stacklevel=2,
        )
    is_loss = user_scorer is None and not held.is_classifier
    trained = None if models[0] is settings.estimator else models[0]
    return Chain(order, curve, n_enough, is_loss, trained, engine.sampler)


def check_columns(settings: Settings, X: Any) -> Table:
    """Describe the table, and refuse settings that name its columns wrongly, ahead of training."""
    features = Features.learn(Table.names_of(X), X.shape[1:], settings.groups)
    locate = partial(features.locate, parameter="causal_ordering")
    parse_ordering(settings.causal_ordering, features.names, locate)
    return Table.learn(X, features.categorical_columns(settings.categorical_features))


def _list_splits(estimator: Any, task: Task, seed: int) -> list[Split]:
    if isinstance(task.splits, list):
        return task.splits
    if is_fitted(estimator):  # it is taken to have seen none of these rows
        return [(np.arange(len(task.y)), np.arange(len(task.y)))]
    by_class = trains_on_classes(estimator, task.labels)
    return [hold_out(task.labels, task.row_groups, by_class, task.splits, seed)]


def _model_for(estimator: Any, task: Task, training: np.ndarray) -> Any:
    if is_fitted(estimator):
        return estimator
    weights = None if task.sample_weight is None else task.sample_weight[training]
    return train(estimator, take_rows(task.X, training), task.y[training], weights)


def _hold_out(
    settings: Settings, task: Task, splits: list[Split], models: list[Any], method: str
) -> tuple[Engine, HeldOut]:
    """Return the first split's engine, and all held-out rows with the game of their response."""
    labels = task.labels
    weights = task.weights
    engines = []
    folds = []
    for model, (training, held_out) in zip(models, splits, strict=True):
        engine = _quick_engine(
            replace(settings, estimator=model, response_method=method), task, training
        )
        engines.append(engine)
        held_out = held_out[weights[held_out] > 0]
        if model is not settings.estimator and engine.model.is_classifier:
            held_out = held_out[np.isin(labels[held_out], labels[training])]  # it knows no others
        if len(held_out):
            fold = Fold.read(
                engine.game,
                Rows.read(engine.table, take_rows(task.X, held_out)),
                labels[held_out],
                weights[held_out],
                task.row_groups[held_out],
                has_scorer=task.scoring is not None,
            )
            folds.append(fold)
    if not folds:
        raise ValueError(
            "No held-out row has weight and a class that the training rows have. Shuffle cv."
        )
    return engines[0], HeldOut(folds, settings.random_state, Workers(settings.n_jobs))


def _quick_engine(settings: Settings, task: Task, training: np.ndarray) -> Engine:
    """Fit an engine to some rows, with a sampler that is quick to fit in place of "auto"."""
    weights = task.weights[training]
    if isinstance(settings.sampler, str) and settings.sampler == "auto":
        weighted = np.flatnonzero(weights)
        places = np.random.default_rng(settings.random_state).permutation(len(weighted))
        weights[weighted[places >= SAMPLER_ROWS]] = 0
        sampler: Any = GaussianSampler()
        if len(weighted) >= MIN_ROWS_FOR_MIXTURE:
            # To learn that one categorical column copies another takes a component for each level.
            second_most = np.sort(np.r_[0, task.n_levels])[-2]
            sampler = MixtureSampler(max_components=int(np.clip(second_most, *SAMPLER_COMPONENTS)))
        settings = replace(settings, sampler=sampler)
    X = take_rows(task.X, training)
    return learn_engine(settings, X, None, weights, task.row_groups[training]).engine


def _scorer_of_objective(held: HeldOut) -> Callable[..., Any] | None:
    """Return None for accuracy and squared error, whose gains the search measures directly."""
    loss = held.folds[0].loss
    return None if loss is None or isinstance(loss, SquaredError) else loss_scorer(loss)


def _has_margins(model: Any) -> bool:
    """Tell whether a classifier has a score for each class, and not one for each pair."""
    classes = classes_of(model)
    if classes is None or not hasattr(model, "decision_function"):
        return False
    return len(classes) == 2 or getattr(core(model), "decision_function_shape", None) != "ovo"


def _check_outcomes_vary(held: HeldOut) -> None:
    if held.predicts_mean and len(held) > 1 and not np.ptp(held.truth, axis=0).any():
        warnings.warn(
            f"All {len(held)} held-out rows have the same y, so they cannot tell which features "
            "help. Pass more rows of the rare class, or set cv.",
            UserWarning,
            stacklevel=2,
        )
