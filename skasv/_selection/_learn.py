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
from .._fit._splits import Split, hold_out
from .._games._goals import is_composite
from .._games._loss import SquaredError
from .._models._adapter import take_rows
from .._models._inspect import classes_of, core, is_fitted, task_of
from .._models._responses import probability_method
from .._models._training import train
from .._table import Rows
from .._utils._parallel import Workers
from ..samplers import MixtureSampler
from ..samplers._base import draw_seed
from ._curve import measure_curve
from ._held_out import Fold, HeldOut
from ._ranking import build_chain
from ._scorer import loss_scorer

# Ranking needs only the main dependences. A sampler of this size takes about as long to fit as
# the search takes, and on Census Income chooses features as well as retraining does.
SAMPLER_ROWS = 4096
SAMPLER_COMPONENTS = (16, 64)  # the limit on their number lies in this range


class Task(NamedTuple):
    """The selector's checked input.

    ``y`` has the user's shape, since a model may need a column. ``splits`` are row numbers, or else
    the share of rows to hold out, which is taken from each class if ``by_class``.
    """

    X: Any
    y: np.ndarray
    sample_weight: np.ndarray | None
    row_groups: np.ndarray
    n_levels: np.ndarray
    splits: list[Split] | float
    by_class: bool
    scorer: Callable[..., Any] | None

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
    seed = draw_seed(settings.random_state)
    settings = replace(settings, random_state=seed)
    splits = _list_splits(settings.estimator, task, seed)
    models = [_model_for(settings.estimator, task, training) for training, _ in splits]
    judge_by = partial(_hold_out, settings, task, splits, models)

    # A classifier without probabilities is ranked by its margins, which say more than its labels.
    method = probability_method(models[0])
    by_margin = method == "predict" and _has_margins(models[0])
    engine, held = judge_by("decision_function" if by_margin else method)
    scorer = task.scorer or _scorer_of_objective(held)
    order = build_chain(held, engine.orders.before, scorer, settings.verbose)
    curve, n_enough = measure_curve(held, order, scorer)
    if by_margin and scorer is None:  # its accuracy is still that of its labels
        curve = measure_curve(judge_by(method)[1], order, None).scores
    _warn_if_uninformative(held, curve)
    is_loss = task.scorer is None and not held.is_classifier
    trained = None if models[0] is settings.estimator else models[0]
    return Chain(order, curve, n_enough, is_loss, trained, engine.sampler)


def _list_splits(estimator: Any, task: Task, seed: int) -> list[Split]:
    if isinstance(task.splits, list):
        return task.splits
    if is_fitted(estimator):  # it is taken to have seen none of these rows
        return [(np.arange(len(task.y)), np.arange(len(task.y)))]
    return [hold_out(task.labels, task.row_groups, task.by_class, task.splits, seed)]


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
        # All of a model's outputs count. An explainer would ask which of several is meant.
        target = "all" if is_composite(labels) or task_of(model) == "regressor" else None
        of_split = replace(settings, estimator=model, response_method=method, target=target)
        engine = _quick_engine(of_split, task, training)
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
                has_scorer=task.scorer is not None,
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
        # To learn that one categorical column copies another takes a component for each level.
        second_most = np.sort(np.r_[0, task.n_levels])[-2]
        n_components = int(np.clip(second_most, *SAMPLER_COMPONENTS))
        settings = replace(settings, sampler=MixtureSampler(max_components=n_components))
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


def _warn_if_uninformative(held: HeldOut, curve: np.ndarray) -> None:
    """Warn if the held-out rows do not show that any feature helps."""
    if held.predicts_mean and len(held) > 1 and not np.ptp(held.truth, axis=0).any():
        message = (
            f"All {len(held)} held-out rows have the same y, so they cannot tell which features "
            "help. Pass more rows of the rare class, or set cv."
        )
    elif curve[-1] <= curve[0]:
        message = (
            f"On the held-out rows, all the features (score {curve[-1]:.4g}) do no better than "
            f"none ({curve[0]:.4g}), so the choice among them is doubtful. The model may have "
            "overfitted. With a rare class, use scoring='roc_auc' or 'average_precision'."
        )
    else:
        return
    warnings.warn(message, UserWarning, stacklevel=2)
