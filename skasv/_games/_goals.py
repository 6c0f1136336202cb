"""Which of the model's outputs are explained, and what a global explanation shares out."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._models._inspect import classes_by_label
from .._models._model import SEVERAL_LABELS, Model
from .._table import Rows, check_labels
from ..ordering._parse import as_list
from ._corrected import within_range
from ._loss import LogLoss, Loss, LossGame, SquaredError, UserLoss
from ._output import OutputGame
from ._protocol import Cases, Game

SCALES = {
    "decision_function": "margin of the true class",
    "log_odds": "log-odds of the true class",
}


def is_list(target: Any) -> bool:
    """Tell whether ``target`` asks for a block of values for each of several classes."""
    return _is_all(target) or isinstance(target, list | tuple | range) or np.ndim(target) > 0


def _is_all(target: Any) -> bool:
    return isinstance(target, str) and target == "all"


def target_columns(model: Model, target: Any) -> np.ndarray | None:
    """Return the outputs that ``target`` names; None stands for each row's predicted class."""
    if _is_all(target):
        if model.classes is not None and "all" in model.classes.tolist():
            raise ValueError(
                "target='all' is ambiguous, since a class has that name. Pass target=['all'] for "
                "that class, or list every class."
            )
        return np.arange(model.n_outputs)
    if target is not None:
        columns = model.columns_of(as_list(target), "target")
        if not len(columns) or len(set(columns)) < len(columns):
            raise ValueError(f"target must list one or more different classes; got {target!r}.")
        return columns
    if model.n_outputs > 1 and not model.is_classifier:
        what = (
            SEVERAL_LABELS if model.is_multilabel else f"The model has {model.n_outputs} outputs."
        )
        raise ValueError(f"{what} Choose with `target`, by position, or pass a list of positions.")
    return None if model.n_outputs > 2 else np.array([model.n_outputs - 1])


def for_outputs(rows: Rows, columns: np.ndarray | None, truth: np.ndarray | None = None) -> Cases:
    outputs = None if columns is None else np.broadcast_to(columns, (len(rows), len(columns)))
    return Cases(rows, outputs, truth)


def as_classifier(game: OutputGame, y: Any) -> OutputGame:
    """Read a function's one probability as that of the greater label, if ``y`` holds labels."""
    classes = _two_classes(y) if game.model.gives_one_probability else None
    if classes is None:
        return game
    model = replace(game.model, classes=classes, is_classifier=True, gives_one_probability=False)
    other = -game.base if model.method == "log_odds" else 1 - game.base
    return replace(game, model=model, base=np.r_[other, game.base])


def _two_classes(y: Any) -> np.ndarray | None:
    """Return the two classes in ``y``; None if it could hold outcomes predicted within [0, 1]."""
    labels = set(np.ravel(y).tolist())
    for usual in ((0, 1), (-1, 1)):
        if labels <= set(usual):
            return np.array(usual)
    if len(labels) != 2 or not all(isinstance(v, int | float) and v % 1 == 0 for v in labels):
        return None
    low, high = sorted(labels)
    if low < 1:  # such as counts of 0 and 2
        return None
    warnings.warn(
        f"y holds only {low:g} and {high:g}, and the model's output lies in [0, 1], so it is read "
        f"as the probability of {high:g}. Pass labels of 0 and 1 to say which class it stands for.",
        UserWarning,
        stacklevel=2,
    )
    return np.array([low, high])


def for_own_class(model: Model, rows: Rows, y: Any) -> Cases:
    labels = check_labels(y, len(rows))
    return Cases(rows, model.columns_of(labels, "y")[:, None], labels)


def global_goal(
    game: OutputGame, rows: Rows, y: Any, loss: Any, target: Any
) -> tuple[Game, Cases, str]:
    """Return the game whose mean over rows is shared out, its cases, and that measure's name."""
    named = isinstance(loss, str) and loss in ("log_loss", "squared_error")
    if not (loss is None or named or callable(loss)):
        raise ValueError(
            f"loss must be None, 'log_loss', 'squared_error' or a function; got {loss!r}."
        )
    if loss in (None, "log_loss"):
        game = as_classifier(game, y)
    model = game.model
    if model.is_classifier and loss is None:
        return game, for_own_class(model, rows, y), SCALES.get(model.method, "accuracy")
    if model.is_classifier:
        cases = _for_class_loss(model, rows, y, loss)
    else:
        cases = _for_numeric_loss(model, rows, y, loss, target)
    chosen: Loss = LogLoss() if loss == "log_loss" else SquaredError()
    if callable(loss):
        chosen = UserLoss(loss)
    if not isinstance(chosen, SquaredError):
        game = within_range(game)
    return LossGame(game, chosen), cases, f"{chosen.name} reduction"


def _for_class_loss(model: Model, rows: Rows, y: Any, loss: Any) -> Cases:
    cases, every = for_own_class(model, rows, y), np.arange(model.n_outputs)
    if callable(loss):
        return for_outputs(rows, every, cases.truth)
    if model.method in SCALES or (model.gives_labels and loss == "log_loss"):
        raise ValueError(
            f"loss={loss!r} needs probabilities, but response_method is {model.method!r}. Use "
            "response_method='predict_proba', or pass a function as the loss."
        )
    if loss == "log_loss":
        return cases
    scored = every[1:] if len(every) == 2 else every  # the Brier score
    return for_outputs(rows, scored, np.asarray(cases.outputs == scored, dtype=float))


def _for_numeric_loss(model: Model, rows: Rows, y: Any, loss: Any, target: Any) -> Cases:
    if loss == "log_loss":
        raise ValueError(
            "loss='log_loss' needs a classifier, or probabilities and labels of 0 and 1."
        )
    columns = target_columns(model, target)
    truth = _outcomes(_as_indicators(model, y), len(rows), model.n_outputs)[:, columns]
    if callable(loss) and truth.shape[1] == 1:
        truth = truth[:, 0]
    return for_outputs(rows, columns, truth)


def _as_indicators(model: Model, y: Any) -> Any:
    pairs = classes_by_label(model.estimator)
    return np.asarray(y) == [pair[1] for pair in pairs] if pairs else y


def _outcomes(y: Any, n_rows: int, n_outputs: int) -> np.ndarray:
    columns = [y] if n_outputs == 1 or y is None else np.reshape(np.asarray(y), (len(y), -1)).T
    checked = np.column_stack([check_labels(column, n_rows) for column in columns])
    try:
        outcomes = checked.astype(float)
    except (TypeError, ValueError):
        raise ValueError(
            f"y holds {checked[0, 0]!r}, but the model's output is a number with no class labels. "
            "Pass numbers, with 0 and 1 for two classes."
        ) from None
    if outcomes.shape[1] not in (1, n_outputs) or not np.isfinite(outcomes).all():
        raise ValueError(
            f"y must hold {n_outputs} finite outcome(s) per row, as the model predicts."
        )
    return np.broadcast_to(outcomes, (n_rows, n_outputs))  # quantiles share their one outcome
