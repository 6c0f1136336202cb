"""Turn ``target``, ``y`` and ``loss`` into the game to play, and the cases to play it on.

A local explanation shares out some of the model's outputs, which ``target`` names. A global one
shares out how well the model predicts y: the probability of the true class (Eq. 5), or the fall in
a loss.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._models._inspect import classes_by_label
from .._models._model import SEVERAL_LABELS, Model
from .._table import Rows, check_labels
from .._utils._arguments import as_list
from ._corrected import within_range
from ._loss import LogLoss, Loss, LossGame, SquaredError, UserLoss
from ._measure import NoMeasureError, check_predicts, declared_objective, loss_of
from ._output import OutputGame, predict
from ._protocol import Cases, Game

# What the mean output for the true class is called, where it is no probability.
SCALES = {
    "decision_function": "margin of the true class",
    "log_odds": "log-odds of the true class",
}
N_CHECKED_ROWS = 100  # on which a user's loss is tried first
NAMED_LOSSES: dict[str, Loss] = {"log_loss": LogLoss(), "squared_error": SquaredError()}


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
    """Return cases that explain the same outputs in every row."""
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
    if is_composite(y):
        return None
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
    """Return cases that explain each row's true class."""
    labels = check_labels(y, len(rows))
    return Cases(rows, model.columns_of(labels, "y")[:, None], labels)


def global_goal(
    game: OutputGame, rows: Rows, y: Any, loss: Any, target: Any, weights: np.ndarray | None = None
) -> tuple[Game, Cases, str]:
    """Return the game whose mean over rows is shared out, its cases, and that measure's name.

    Raises ``NoMeasureError`` if ``loss`` is None and the model does not tell which one to use.
    """
    is_named = isinstance(loss, str) and loss in NAMED_LOSSES
    if not (loss is None or is_named or callable(loss)):
        raise ValueError(
            f"loss must be None, 'log_loss', 'squared_error' or a function; got {loss!r}."
        )
    if loss in (None, "log_loss"):
        game = as_classifier(game, y)
    model = game.model
    if model.gives_bare_scores and not _holds_classes(y, model):
        model = replace(model, is_classifier=False)

    if loss is None:
        if model.is_classifier:
            return game, for_own_class(model, rows, y), SCALES.get(model.method, "accuracy")
        chosen, cases = _by_objective(model, rows, y, target, weights)
    else:
        chosen = UserLoss(loss) if callable(loss) else NAMED_LOSSES[loss]
        if model.is_classifier:
            cases = _for_class_loss(model, rows, y, loss)
        else:
            cases = _for_numeric_loss(model, rows, y, loss, target)
        if callable(loss):
            _check_row_by_row(chosen, model, cases[:N_CHECKED_ROWS])
    if not isinstance(chosen, SquaredError):
        game = within_range(game)
    return LossGame(game, chosen), cases, f"{chosen.name} reduction"


def _check_row_by_row(loss: Loss, model: Model, cases: Cases) -> None:
    """Refuse a loss that reads other rows, since it is later called on batches of draws."""
    assert cases.outputs is not None and cases.truth is not None
    outputs = np.take_along_axis(predict(model, cases.rows), cases.outputs, axis=1)
    together = loss(cases.truth, outputs)
    if not np.allclose(loss(cases.truth[::2], outputs[::2]), together[::2], equal_nan=True):
        raise ValueError(
            "loss gives a row another value when the other rows change, as a partial likelihood "
            "or a ranking loss does. Pass a loss of each row alone. The selector's `scoring` may "
            "compare rows."
        )


def is_composite(y: Any) -> bool:
    """Tell whether each row's outcome has several parts, such as an event and its time."""
    outcomes = np.asarray(y)
    return outcomes.dtype.names is not None or (outcomes.ndim == 2 and outcomes.shape[1] > 1)


def _holds_classes(y: Any, model: Model) -> bool:
    return not is_composite(y) and set(np.ravel(y).tolist()) <= set(range(model.n_outputs))


def _by_objective(
    model: Model, rows: Rows, y: Any, target: Any, weights: np.ndarray | None
) -> tuple[Loss, Cases]:
    """Return the loss that the model was trained on, having checked that it suits ``y``."""
    objective = declared_objective(model)
    if model.gives_bare_scores and target is None:
        raise NoMeasureError.because(
            f"y does not hold the classes 0 to {model.n_outputs - 1}, and no `target` picks one of "
            "the model's outputs"
        )
    if is_composite(y) and np.shape(y)[1:] != (model.n_outputs,):
        raise NoMeasureError.because(
            "The model's output is not an estimate of a y of several parts"
        )
    columns = target_columns(model, target)
    assert columns is not None
    truth = _outcomes(model, y, len(rows))[:, columns]
    loss = loss_of(objective, columns)
    check_predicts(
        loss,
        truth,
        predict(model, rows)[:, columns],
        np.ones(len(rows)) if weights is None else weights,
        is_declared=objective.family is not None or model.is_multilabel,
    )
    return loss, for_outputs(rows, columns, truth)


def _for_class_loss(model: Model, rows: Rows, y: Any, loss: Any) -> Cases:
    cases = for_own_class(model, rows, y)
    every_class = np.arange(model.n_outputs)
    if callable(loss):
        return for_outputs(rows, every_class, cases.truth)
    if model.method in SCALES or (model.gives_labels and loss == "log_loss"):
        raise ValueError(
            f"loss={loss!r} needs probabilities, but response_method is {model.method!r}. Use "
            "response_method='predict_proba', or pass a function as the loss."
        )
    if loss == "log_loss":
        return cases
    scored = every_class[1:] if model.n_outputs == 2 else every_class  # the Brier score
    return for_outputs(rows, scored, np.asarray(cases.outputs == scored, dtype=float))


def _for_numeric_loss(model: Model, rows: Rows, y: Any, loss: Any, target: Any) -> Cases:
    if loss == "log_loss":
        raise ValueError(
            "loss='log_loss' needs a classifier, or probabilities and labels of 0 and 1."
        )
    columns = target_columns(model, target)
    if callable(loss) and is_composite(y) and np.shape(y)[1:] != (model.n_outputs,):
        return for_outputs(rows, columns, check_outcomes(y, len(rows)))  # only the loss can read it
    truth = _outcomes(model, y, len(rows))[:, columns]
    if callable(loss) and truth.shape[1] == 1:
        truth = truth[:, 0]
    return for_outputs(rows, columns, truth)


def check_outcomes(y: Any, n_rows: int) -> np.ndarray:
    """Return one label or outcome for each row. One of several parts is passed on as it is."""
    if not is_composite(y):
        return check_labels(y, n_rows)
    check_labels(np.arange(len(y)), n_rows)
    return np.asarray(y)


def _outcomes(model: Model, y: Any, n_rows: int) -> np.ndarray:
    """Return the number that each output should predict, of shape (n_rows, n_outputs)."""
    n_outputs = model.n_outputs
    columns = [y] if n_outputs == 1 or y is None else np.reshape(np.asarray(y), (len(y), -1)).T
    checked = np.column_stack([check_labels(column, n_rows) for column in columns])
    if (pairs := classes_by_label(model.estimator)) and len(pairs) == len(columns):
        checked = checked == [pair[1] for pair in pairs]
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
