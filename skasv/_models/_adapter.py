"""Decide what a model's outputs stand for, and check that conclusion on real rows.

What a model declares, such as its ``classes_``, is nearly always true. Where it is not, every value
would be attached to the wrong class or column without any sign of it. So ``read_model`` also calls
the model on a few rows, and refuses it if its answers contradict what it declares.
"""

import warnings
from dataclasses import replace
from itertools import combinations
from math import comb
from typing import Any

import narwhals as nw
import numpy as np

from .._table import Rows, as_frame, call_unlabelled, check_index_unread, is_record_batch
from ._compare import before_log_odds, departure
from ._inspect import (
    as_stored,
    classes_by_label,
    classes_of,
    cluster_ids,
    core,
    owner_of,
    task_of,
    trained_columns,
)
from ._model import SEVERAL_LABELS, Model, are_probabilities, sum_to_one
from ._objective import objective_of
from ._responses import resolve_method, responses_of, unbind

N_TRIAL_ROWS = 64  # a fault that touches one row in twenty shows in 96% of such samples
N_REORDERED_ROWS = 1024  # only a doubtful order pays for these, and a swap may rarely matter
PAIRWISE = (
    "The model scores pairs of classes, not classes. Set decision_function_shape='ovr' on the SVC "
    "inside it, or use response_method='predict'."
)


def take_rows(data: Any, positions: np.ndarray) -> Any:
    """Return a copy of some rows of the user's X or y, in its own container and shape."""
    if hasattr(data, "iloc"):
        return data.iloc[positions].copy()
    if is_record_batch(data):
        return data.take(positions)
    wrapped = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[positions].to_native()
    return (data if hasattr(data, "shape") else np.asarray(data))[positions]


def read_model(
    estimator: Any, response_method: str, X: Any, rows: Rows, weights: np.ndarray, target: Any
) -> Model:
    """Return a fitted estimator as a checked ``Model``.

    ``rows`` is our copy of the user's table ``X``. Rows without weight never reach the model.
    """
    estimator, response_method = unbind(estimator, response_method)
    method = resolve_method(estimator, response_method)
    _check_declarations(estimator, method)
    _warn_of_outside_inputs(estimator)
    _check_column_order(Model(estimator, method, None, False), rows, weights)
    positions = _spread(weights, N_TRIAL_ROWS)
    trial = rows[positions]
    model = _identify(estimator, method, trial)
    if model.is_classifier and classes_of(estimator) is not None:
        model = _check_against_predict(model, trial, target)
    _check_own_table(before_log_odds(model), trial, X, positions)
    return model


def _spread(weights: np.ndarray, most: int) -> np.ndarray:
    """Return positions from all over the table, which may be sorted by class."""
    usable = np.flatnonzero(weights)
    return usable[np.linspace(0, len(usable) - 1, min(most, len(usable))).round().astype(int)]


def _check_declarations(estimator: Any, method: str) -> None:
    """Refuse the models whose settings show that their outputs are not what they seem."""
    last = core(estimator)
    classes = classes_of(estimator)
    if any(len(of_label) != 2 for of_label in classes_by_label(estimator) or ()):
        raise ValueError(
            f"{SEVERAL_LABELS} Not all of them have two classes, so explain one at a time, by "
            "passing a function that returns that label's probabilities."
        )
    pairwise = getattr(last, "decision_function_shape", None) == "ovo"
    if pairwise and method == "decision_function" and len(classes) > 2:
        raise ValueError(PAIRWISE)
    is_lightgbm = hasattr(last, "booster_") and callable(getattr(last, "objective_", None))
    if is_lightgbm and classes is not None and method in ("predict_proba", "log_odds"):
        raise ValueError(
            "With a custom objective, LightGBM's predict_proba returns raw scores, not "
            "probabilities. Pass a function that turns them into probabilities, such as "
            "lambda X: expit(model.predict(X, raw_score=True))."
        )
    if all(hasattr(estimator, name) for name in ("endog", "exog", "fit")):
        raise TypeError("This statsmodels model is not fitted. Pass the result of its fit().")
    if classes is None and objective_of(estimator).name == "multi:softmax":
        raise ValueError(
            "With objective='multi:softmax' the booster returns class ids, which cannot be "
            "averaged. Use 'multi:softprob'."
        )


def _warn_of_outside_inputs(estimator: Any) -> None:
    """statsmodels drops an exposure or offset of training, without a word, when it predicts."""
    fitted = getattr(owner_of(estimator), "model", None)
    if not (hasattr(fitted, "endog") and hasattr(fitted, "exog")):
        return
    given = [name for name in ("exposure", "offset") if getattr(fitted, name, None) is not None]
    if given:
        arguments = ", ".join(f"{name}=X[{name + '_column'!r}]" for name in given)
        warnings.warn(
            f"The model was fitted with an {' and an '.join(given)}, which its predict leaves out, "
            "so these are not the predictions of training. To explain those, keep it as a column "
            f"of X, and pass the function lambda X: model.predict(X, {arguments}).",
            UserWarning,
            stacklevel=3,
        )


def _identify(estimator: Any, method: str, trial: Rows) -> Model:
    """Find the model's classes, or else the number of its outputs."""
    if by_label := classes_by_label(estimator):
        return Model(estimator, method, np.arange(len(by_label)), False, is_multilabel=True)
    if (classes := classes_of(estimator)) is not None:
        return Model(estimator, method, np.asarray(classes), True)
    if method == "predict" and (ids := cluster_ids(estimator)) is not None:
        return Model(estimator, method, ids, True, predicts_clusters=True)
    numeric = Model(estimator, method, None, False)
    output = call_unlabelled(numeric.raw, trial)
    if output.ndim == 2 and output.shape[1] > 1:
        return _with_several_outputs(numeric, output)
    task = task_of(estimator)
    if method == "predict" and task in ("classifier", "clusterer") and output.dtype.kind in "iuf":
        values = np.unique(output)
        if len(values) > 2 and not (values % 1).any():
            raise ValueError(
                f"The model is a {task} that predicts ids, which cannot be averaged, and it has "
                "no classes_. Give it one, or pass a function that returns a column per class."
            )
    return numeric


def _with_several_outputs(model: Model, outputs: np.ndarray) -> Model:
    """Read a model or a function that returns several columns and names no classes itself."""
    owner = owner_of(model.estimator)  # of a method such as predict_log_proba
    positions = np.arange(outputs.shape[1])
    classes = classes_of(owner)
    if classes is not None and len(classes) == len(positions) and not classes_by_label(owner):
        return replace(model, classes=np.asarray(classes), is_classifier=True)
    objective = objective_of(owner)
    if task_of(owner) == "regressor" or objective.rules_out_classes:
        return replace(model, classes=positions)
    is_distribution = (
        outputs.dtype.kind in "biuf" and are_probabilities(outputs) and sum_to_one(outputs)
    )
    is_declared = objective.name is not None or task_of(owner) == "classifier"
    is_bare = not (is_distribution or is_declared)
    return replace(model, classes=positions, is_classifier=True, gives_bare_scores=is_bare)


def _check_column_order(model: Model, rows: Rows, weights: np.ndarray) -> None:
    """Refuse columns in another order than in training, unless the model finds them by name."""
    names = rows.table.names
    trained_on = trained_columns(model.estimator)
    if not names or not trained_on:
        return
    place = {as_stored(name): k for k, name in enumerate(names)}
    # statsmodels adds names for its own parameters.
    order = [place[name] for name in map(as_stored, trained_on) if name in place]
    if sorted(order) != list(range(len(names))) or order == sorted(order):
        return
    trial = rows[_spread(weights, N_REORDERED_ROWS)]
    right_names = [names[k] for k in order]
    refusal = ValueError(
        f"The model was trained on the columns {right_names}, but X has them in the order "
        f"{names}. Put them in the same order."
    )

    def outputs(table: Any) -> np.ndarray:
        output = model.raw(table)
        if output.dtype.kind not in "biuf":  # labels, of which only equality matters
            output = np.array([hash(label) % 2**20 for label in output.ravel().tolist()])
        return output.reshape(len(trial), -1).astype(float)

    table = nw.from_native(as_frame(trial.native()), eager_only=True)
    expected = outputs(table[:, order].to_native())
    try:
        differs = departure(expected, lambda: outputs(trial.native()))
    except Exception as error:
        raise refusal from error
    if differs:
        raise refusal


def _check_against_predict(model: Model, trial: Rows, target: Any) -> Model:
    """Check that the outputs stand for ``classes_``, by the labels that the model predicts."""
    if not hasattr(model.estimator, "predict"):
        return model
    try:
        labels = replace(model, method="predict").raw(trial.native())
    except Exception:  # a method that is not the one explained need not work
        return model
    if labels.ndim == 2 and labels.shape[1] > 1:
        return _one_label_or_several(model, labels, trial)
    if model.method == "predict" or labels.size != len(trial):
        return model
    n_pairs = comb(model.n_outputs, 2)
    has_more_pairs = model.method == "decision_function" and n_pairs > model.n_outputs
    if has_more_pairs and model.raw(trial.native()).size == len(trial) * n_pairs:
        raise ValueError(PAIRWISE)
    _check_highest_is_predicted(model, before_log_odds(model)(trial.native()), labels, target)
    return model


def _check_highest_is_predicted(
    model: Model, outputs: np.ndarray, labels: np.ndarray, target: Any
) -> None:
    """Compare each row's highest output with its predicted label, and explain any mismatch."""
    assert model.classes is not None
    n_classes = model.n_outputs
    column_of = {label: k for k, label in enumerate(model.classes.tolist())}
    answers = labels.ravel().tolist()
    # Some models predict positions or names of their own, which say nothing of classes_.
    by_position = set(column_of) != set(range(n_classes)) and answers == outputs.argmax(1).tolist()
    if by_position or not set(answers) <= set(column_of):
        return
    untied = (outputs == outputs.max(axis=1, keepdims=True)).sum(axis=1) == 1
    outputs = outputs[untied]
    predicted = np.array([column_of[label] for label in answers])[untied]
    highest = outputs.argmax(axis=1)
    n_other = int((highest != predicted).sum())
    if not n_other:
        return
    # Three classes have three pairs, so the shape alone does not show pairwise scores.
    could_be_pairs = model.method == "decision_function" and n_classes == 3
    if could_be_pairs and (_winner_of_pairs(outputs) != predicted).sum() < n_other:
        raise ValueError(PAIRWISE)
    # A threshold or a cost moves some rows of a class; misordered columns move all of them.
    n_pairings = len(set(zip(highest, predicted, strict=True)))
    is_renaming = n_pairings == len(set(highest)) == len(set(predicted)) > 1
    # libsvm fits its probabilities apart from its labels, and on few rows can turn them round.
    if is_renaming and not hasattr(core(model.estimator), "support_vectors_"):
        raise ValueError(
            f"The model's outputs do not follow the order of its classes_, {model.classes}: the "
            "highest one stands for another class than predict returns. Correct classes_, or pass "
            "a function that returns the output to explain."
        )
    if n_classes > 2 and target is None:
        warnings.warn(
            f"Each row's class with the highest {model.method} is explained, but the model "
            f"predicts another for {n_other} of {len(labels)} rows tried. To explain the predicted "
            "class, use response_method='predict', or call explain(X, model.predict(X)).",
            UserWarning,
            stacklevel=2,
        )


def _winner_of_pairs(scores: np.ndarray) -> np.ndarray:
    """Return the class that wins most of three pairs, which are in libsvm's order."""
    first, second = np.array(list(combinations(range(3), 2))).T
    winners = np.asarray(np.where(scores > 0, first, second))
    return (winners[:, :, None] == np.arange(3)).sum(axis=1).argmax(axis=1)


def _one_label_or_several(model: Model, predicted: np.ndarray, trial: Rows) -> Model:
    """Read a classifier whose ``predict`` has several columns: one-hot, or one for each label."""
    if not np.isin(predicted, (0, 1)).all():  # probabilities, as Keras returns
        return model
    multilabel = replace(model, is_classifier=False, is_multilabel=True)
    if predicted.shape[1] != model.n_outputs:  # XGBoost's classes_ are those of one label
        return replace(multilabel, classes=np.arange(predicted.shape[1]))
    exclusive = (predicted.sum(axis=1) == 1).all()
    if exclusive and "predict_proba" in responses_of(model.estimator):
        exclusive = sum_to_one(replace(model, method="predict_proba")(trial.native()))
    return model if exclusive else multilabel


def _check_own_table(model: Model, trial: Rows, X: Any, positions: np.ndarray) -> None:
    """Refuse a model that reads something of the user's table which our copy of it lacks."""

    def own_rows() -> Any:
        taken = take_rows(X, positions)
        # A model may rely on an index that counts the rows, as that of the whole table does.
        is_counted = trial.labels is None and hasattr(X, "iloc")
        return taken.reset_index(drop=True) if is_counted else taken

    try:
        expected = model(own_rows())
    except Exception:  # if it fails on our copy too, the call on all rows says so
        return
    # A random model is told apart by calling it on the same rows twice.
    noise = np.abs(model(own_rows()) - expected).max(axis=0)
    if gap := departure(expected, lambda: model(trial.native()), noise):
        check_index_unread(model, trial)  # the commonest cause has a remedy of its own
        raise ValueError(
            f"The model's outputs on X and on a copy of its columns differ by {gap:.3g}, so it "
            "reads something else of X, such as its attrs or its class. Put what it needs in "
            "columns, or pass a function that adds it."
        )
