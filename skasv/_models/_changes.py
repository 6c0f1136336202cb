"""Notice a model that has changed since ``fit``, from its outputs on a few stored rows.

The explainer refers to the user's model, and does not copy it. If that is trained further, the base
value and the arrays that ``fit`` learned belong to another model, and the values would be wrong
without a sign. So every method first has the model predict the stored rows again. They are drawn
rows, or rows of the marginal sampler's background, which is stored anyway.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.exceptions import NotFittedError

from .._table import Rows, Table
from ._compare import NEGLIGIBLE_SHARE, before_log_odds, departure
from ._inspect import classes_of
from ._model import Model

N_STORED_ROWS = 16  # so few cost about as much as one, since a call's overhead dominates


def with_stored_rows(model: Model, rows: Rows, outputs: np.ndarray) -> Model:
    """Store rows from the lowest output to the highest, so that a rare class is among them."""
    ranked = np.argsort(outputs @ np.arange(1, outputs.shape[1] + 1), kind="stable")
    places = np.linspace(0, len(rows) - 1, min(len(rows), N_STORED_ROWS)).round().astype(int)
    table = rows.table
    packed = {
        "layout": (table.library, table.shape, table.names),
        "columns": [table.ops.store(column) for column in rows[ranked[places]].columns],
    }
    # These rows get calls of their own, since an output may depend on the rest of the batch.
    first, second = (_outputs(model, packed) for _ in range(2))
    noise = np.abs(first - second).max(axis=0)
    stored = {"rows": packed, "outputs": first, "noise": noise, "classes": _classes(model)}
    return replace(model, stored=stored)


def check_unchanged(model: Model) -> None:
    """Refuse a model whose classes, or whose outputs on the stored rows, are no longer the same."""
    stored = model.stored
    if stored is None:  # saved by a version that stored none
        return
    if (classes := _classes(model)) != stored["classes"]:
        raise _changed(f"its classes were {stored['classes']}, and are now {classes}")
    calls: list[np.ndarray] = []

    def call() -> np.ndarray:
        calls.append(_outputs(model, stored["rows"]))
        return calls[-1]

    try:
        gap = departure(stored["outputs"], call, stored["noise"])
    except Exception as error:
        error.add_note(
            "The model took these rows in fit. If it has changed since, fit the explainer again."
        )
        raise
    if gap:
        raise _changed(f"its output on a stored row has moved by {gap:.3g}")
    if not stored["noise"].any() and not np.array_equal(calls[0], calls[-1]):
        warnings.warn(
            "The model's output for the same row changed between two calls, which it did not in "
            "fit. It has become random (is dropout on?), so its explanations will not be reliable.",
            UserWarning,
            stacklevel=2,
        )


def stored_rows(model: Model) -> Rows | None:
    """Return the rows for ``predict_unchanged``, which a caller does well to keep."""
    return None if model.stored is None else _restore(model.stored["rows"])


def predict_unchanged(model: Model, rows: Rows, stored: Rows | None) -> np.ndarray:
    """Return the outputs of some rows, and make ``check_unchanged`` part of the same call.

    This is only for a model whose output for a row does not depend on the rest of its batch.
    """
    if model.stored is None or stored is None:
        return model(rows.native())
    table = rows.table
    pairs = list(zip(rows.columns, stored.columns, strict=True))
    if not all(table.ops.same_dtype(*pair) for pair in pairs):
        check_unchanged(model)
        return model(rows.native())
    try:
        outputs = model(table.join([table.ops.append(*pair) for pair in pairs]))
    except Exception:
        check_unchanged(model)
        return model(rows.native())  # for an error that speaks of these rows alone
    expected = model.stored["outputs"]
    observed = outputs[len(rows) :, -expected.shape[1] :]  # one probability may now be two classes'
    observed = expit(observed) if model.method == "log_odds" else observed
    if np.abs(observed - expected).max() > NEGLIGIBLE_SHARE * np.ptp(expected, axis=0).min() or (
        _classes(model) != model.stored["classes"]
    ):
        check_unchanged(model)
    return outputs[: len(rows)]


def _restore(packed: dict[str, Any]) -> Rows:
    library, shape, names = packed["layout"]
    table = Table(library, shape, names, columns=[])
    return Rows(table, [table.ops.restore(column) for column in packed["columns"]])


def _outputs(model: Model, packed: dict[str, Any]) -> np.ndarray:
    """Call the model on a copy of the stored rows, which it may overwrite."""
    return before_log_odds(model)(_restore(packed).native())


def _classes(model: Model) -> list[str] | None:
    classes = classes_of(model.estimator)
    return None if classes is None else [str(label) for label in classes]


def _changed(evidence: str) -> NotFittedError:
    return NotFittedError(
        f"The model has changed since fit: {evidence}. Fit the explainer again, or give it a "
        "copy.deepcopy of a model that you go on training."
    )
