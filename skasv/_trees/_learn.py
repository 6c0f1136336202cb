"""Read a model in ``fit``, and keep the reading only if it predicts what the model does.

There are three outcomes, from the quickest down. The model and its steps are both read, so that no
table is built. Or the model is read, and its steps run on every batch. Or it is a black box.
"""

from typing import NamedTuple

import numpy as np

from .._models._model import Model
from .._table import Rows
from ._cells import learn_cells
from ._inputs import columns_of_inputs, habits_of
from ._join import read_members
from ._read import CALLED, Unreadable
from ._shortcut import Shortcut, ShortcutState
from ._sources import Source, trace_sources
from ._unwrap import Parts, unwrap

N_MIXED_ROWS = 512  # a fault that touches one row in a hundred shows in 99% of such samples
# Relative to the size of the outputs: the rounding of a long sum, with room to spare.
TOLERANCES = {"float64": 1e-10, "float32": 1e-5}


class ModelPath(NamedTuple):
    """How a model is evaluated ("trees", "linear" or "black box"), and why."""

    name: str
    reason: str
    outputs: np.ndarray  # of the training rows, by this path
    shortcut: Shortcut | None = None


def learn_path(model: Model, rows: Rows, outputs: np.ndarray, is_marginal: bool) -> ModelPath:
    """Try to read the model, given its own ``outputs`` on the training rows.

    If ``is_marginal``, the rows are a background, on which values may be exact.
    """
    try:
        return _read_and_check(model, rows, outputs, is_marginal)
    except Unreadable as refusal:
        return ModelPath("black box", str(refusal), outputs)
    except Exception as error:  # the readers rest on other libraries, and the black box is right
        return ModelPath("black box", f"Reading the model failed: {_describe(error)}", outputs)


def _describe(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return first_line if isinstance(error, Unreadable) else f"{type(error).__name__}: {first_line}"


def _read_and_check(model: Model, rows: Rows, outputs: np.ndarray, is_marginal: bool) -> ModelPath:
    parts = unwrap(model.estimator)
    state = _read(model, parts, rows, outputs, is_marginal)
    reading = state["reading"]
    final = type(parts[0].final).__name__
    name = "trees" if reading["coefficients"] is None else "linear"
    reason = f"The {final} was read, and gives the model's own predictions."
    if reading["link"] == CALLED:
        name = "black box"
        reason = f"The {final} is called, on inputs that skasv makes without the earlier steps."
    mixed = _mixed_rows(rows)
    mixed_outputs = model(mixed.native())

    def checked(shortcut: Shortcut, reason: str) -> ModelPath:
        ours = shortcut.outputs(rows)
        if (
            shortcut.differs(ours, outputs).any()
            or shortcut.differs(shortcut.outputs(mixed), mixed_outputs).any()
        ):
            raise Unreadable("The arrays that were read do not give the model's own predictions.")
        return ModelPath(name, reason, ours, shortcut)

    with_steps = Shortcut(state, model, rows.table)
    try:
        sources, habits = _trace(with_steps, rows)
        column_of_number = np.array([source.column for source in sources])
        state["columns"] = columns_of_inputs(reading, column_of_number)
        if state["columns"] is None:
            state["combined"] = column_of_number
        cells = learn_cells(sources, habits, rows, with_steps.numbers_of)
        folded = Shortcut(state | {"cells": cells}, model, rows.table)
        if name != "linear":
            _check_last_digits(folded, mixed, column_of_number)
        return checked(folded, reason)
    except Exception as error:  # running the steps may still work, and be quicker than the model
        if name == "black box" or (name == "linear" and state["columns"] is None):
            raise Unreadable(f"The {final} is called as it is: {_describe(error)}") from None
        reason += f" A table is built for every batch, because {_describe(error).rstrip('.')}."
    return checked(with_steps, reason)


def _read(
    model: Model, parts: list[Parts], rows: Rows, outputs: np.ndarray, is_marginal: bool
) -> ShortcutState:
    reading, in_float32 = read_members(parts, model.method, is_marginal)
    if model.gives_labels and reading["link"] != CALLED:
        raise Unreadable("response_method='predict' gives labels, which rounding could change.")
    if reading["coefficients"] is not None:
        supports = [np.asarray(column["support"]) for column in rows.table.columns]
        in_float32 |= any(array.dtype == np.float32 for array in supports)
    size = max(np.abs(outputs).max(), np.abs(reading["intercept"]).max())
    return ShortcutState(
        reading=reading,
        columns=None,
        cells=None,
        tolerance=TOLERANCES["float32" if in_float32 else "float64"],
        size=1.0 if model.method in ("log_odds", "predict_proba") else float(size),
    )


def _mixed_rows(rows: Rows) -> Rows:
    """Return rows whose cells each come from a random training row."""
    codes = rows.drawable_codes()
    donors = np.random.default_rng(0).integers(len(codes), size=(N_MIXED_ROWS, codes.shape[1]))
    return Rows.from_codes(rows.table, np.take_along_axis(codes, donors, axis=0))


def _check_last_digits(folded: Shortcut, mixed: Rows, read_columns: np.ndarray) -> None:
    """Refuse folded steps unless they give the very numbers that the real ones do.

    Predictions cannot show this. A number that is off in its last digit matters only right on a
    threshold, and then only in the few mixed rows that reach that split. The numeric cells are
    moved a little, so that even a background of one row gives many different ones.
    """
    table = mixed.table
    codes = mixed.codes.copy()
    numeric = np.unique(read_columns[table.n_levels[read_columns] == 0])
    nudges = np.random.default_rng(0).random((len(codes), len(numeric)))
    codes[:, numeric] += nudges * (1 + np.abs(codes[:, numeric])) / 2
    probes = Rows.from_codes(table, table.clip(codes))
    ours = folded.numbers_of_codes(probes.codes)
    if not np.array_equal(ours, folded.numbers_of(probes), equal_nan=True):
        raise Unreadable("the steps round in their own way, as scalers do on float32")


def _trace(shortcut: Shortcut, rows: Rows) -> tuple[list[Source], tuple[np.ndarray, np.ndarray]]:
    """Return the source of each number, and the library's habits in reading it."""
    sources = []
    habits = []
    for parts, member in zip(shortcut.parts, shortcut.reading["members"], strict=True):
        traced = trace_sources(parts.steps, len(rows.columns), rows.table.names)
        prepared = parts.prepare(rows[:1].native())
        if len(traced) != prepared.shape[1]:
            raise Unreadable("the steps give other columns than expected")
        is_plain = type(prepared) is np.ndarray and prepared.dtype == float
        if shortcut.reading["link"] == CALLED and not is_plain:
            raise Unreadable("the steps give something other than a dense array of float64")
        sources += parts.reader.sources(parts.final, member, prepared, traced)
        habits.append(habits_of(parts, member, prepared))
    if any(source.column < 0 for source in sources):
        raise Unreadable("the steps read a column that the table lacks")
    rounded, blanks = (np.concatenate(arrays) for arrays in zip(*habits, strict=True))
    return sources, (rounded, blanks)
