"""Read a model in ``fit``, and keep the reading only if it predicts what the model does."""

from typing import Any, NamedTuple

import numpy as np

from .._models._model import Model
from .._table import Rows
from .._utils._batches import batches
from ._cells import learn_cells
from ._exact import learn_background
from ._inputs import ROUNDS_TO_FLOAT32, coded_columns, prepare
from ._links import check_response, is_raw
from ._read import Reading, read_model, round_like_xgboost
from ._shortcut import Shortcut, ShortcutRows, ShortcutState
from ._sources import Source, trace_sources
from ._unwrap import CALLED, Unreadable, unwrap

N_MIXED_ROWS = 512
N_WITNESSES = 32
# Relative to the size of the outputs: the rounding of a long sum, with room to spare.
TOLERANCES = {"float64": 1e-10, "float32": 1e-5}


class ModelPath(NamedTuple):
    """How a model is evaluated ("trees", "linear" or "black box"), and why."""

    name: str
    reason: str
    outputs: np.ndarray  # of the training rows, by this path
    shortcut: Shortcut | None = None


def learn_path(
    model: Model,
    rows: Rows,
    outputs: np.ndarray,
    feature_of_column: np.ndarray,
    background_weights: np.ndarray | None,
) -> ModelPath:
    """Try to read the model, given its own ``outputs`` on the training rows.

    With ``background_weights`` the rows are a marginal background, and are summed up for exact
    values.
    """
    try:
        path = _read_and_check(model, rows, outputs, background_weights is not None)
    except Unreadable as refusal:
        return ModelPath("black box", str(refusal), outputs)
    except Exception as error:  # the readers rest on other libraries, and the black box is right
        return ModelPath("black box", f"Reading the model failed: {_describe(error)}", outputs)
    if path.shortcut and background_weights is not None:
        background = learn_background(path.shortcut, rows, background_weights, feature_of_column)
        path.shortcut.state["background"] = background
    return path


def _describe(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return first_line if isinstance(error, Unreadable) else f"{type(error).__name__}: {first_line}"


def _read_and_check(model: Model, rows: Rows, outputs: np.ndarray, is_marginal: bool) -> ModelPath:
    parts = unwrap(model.estimator)
    reading = read_model(parts)
    check_response(model, reading["link"])
    name = {CALLED: "black box", "linear": "linear"}.get(parts.family, "trees")
    single = parts.family == "xgboost" or (name == "linear" and _has_float32(parts, rows))
    size = max(np.abs(outputs).max(), np.abs(reading["intercept"]).max())
    if model.method in ("log_odds", "predict_proba"):
        size = 1.0
    # Exact values add up to the unrounded sum of the leaves, so that has to be the prediction.
    if parts.family == "xgboost" and not (is_marginal and is_raw(model, reading["link"])):
        round_like_xgboost(reading)
    mixed = _mixed_rows(rows)
    theirs = model(mixed.native())
    state = ShortcutState(
        reading=reading,
        columns=None,
        cells=None,
        bins=None,
        background=None,
        witness=mixed.codes[:N_WITNESSES].copy(),
        tolerance=TOLERANCES["float32" if single else "float64"],
        size=float(size),
    )

    def checked(candidate: ShortcutState, reason: str) -> ModelPath:
        shortcut = Shortcut(candidate, model, rows.table)
        ours = np.concatenate(
            [
                ShortcutRows(shortcut, rows[part]).outputs
                for part in batches(len(rows), shortcut.batch_rows)
            ]
        )
        on_mixed = ShortcutRows(shortcut, mixed).outputs
        if not (shortcut.agrees(ours, outputs) and shortcut.agrees(on_mixed, theirs)):
            raise Unreadable("The arrays that were read do not give the model's own predictions.")
        return ModelPath(name, reason, ours, shortcut)

    final = type(parts.final).__name__
    passed = f"The {final} was read, and gives the model's own predictions."
    if parts.family == CALLED:
        passed = f"The {final} is called, on inputs that skasv makes without the earlier steps."
    try:
        sources = _sources(parts, reading, rows)
        state["columns"] = np.array([source.column for source in sources])
        direct = _from_codes(Shortcut(state, model, rows.table), sources, rows)
        return checked(direct, passed)
    except Exception as error:  # running the steps may still work
        if parts.family == CALLED or (name == "linear" and state["columns"] is None):
            raise Unreadable(f"The {final} is called as it is: {_describe(error)}") from None
        passed += f" A table is built for every batch, because {_describe(error)}"
    return checked(state, passed.rstrip(".") + ".")


def _has_float32(parts: Any, rows: Rows) -> bool:
    supports = [np.asarray(column["support"]) for column in rows.table.columns]
    return any(array.dtype == np.float32 for array in (parts.final.coef_, *supports))


def _mixed_rows(rows: Rows) -> Rows:
    """Return rows whose cells each come from a random training row."""
    codes = rows.drawable_codes()
    donors = np.random.default_rng(0).integers(len(codes), size=(N_MIXED_ROWS, codes.shape[1]))
    return Rows.from_codes(rows.table, np.take_along_axis(codes, donors, axis=0))


def _sources(parts: Any, reading: Reading, rows: Rows) -> list[Source]:
    sources = trace_sources(parts, len(rows.columns), rows.table.names)
    prepared = prepare(parts, rows[:1].native())
    if len(sources) != prepared.shape[1]:
        raise Unreadable("the steps give other columns than expected")
    if parts.family == CALLED and not (type(prepared) is np.ndarray and prepared.dtype == float):
        raise Unreadable("the steps give something other than a dense array of float64")
    for k in coded_columns(prepared, parts.family):
        sources[k] = Source(sources[k].column, None)
    return [sources[k] for k in reading["used"]]


def _from_codes(shortcut: Shortcut, sources: list[Source], rows: Rows) -> ShortcutState:
    state, trees = shortcut.state.copy(), shortcut.reading["trees"]
    cells = state["cells"] = learn_cells(sources, rows, shortcut.inputs_of)
    if trees is not None:
        from ._bins import learn_bins  # imports numba

        as_float32 = shortcut.parts.family in ROUNDS_TO_FLOAT32
        state["bins"] = learn_bins(trees, cells, rows.table, as_float32)
    return state
