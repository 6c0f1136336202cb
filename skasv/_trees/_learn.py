"""Read a model in ``fit``, and keep the reading only if it predicts what the model does."""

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
from ._unwrap import unwrap

N_MIXED_ROWS = 512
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
    state = _read(model, rows, outputs, is_marginal)
    reading, final = state["reading"], type(parts[0].final).__name__
    name = "trees" if reading["coefficients"] is None else "linear"
    passed = f"The {final} was read, and gives the model's own predictions."
    if reading["link"] == CALLED:
        name = "black box"
        passed = f"The {final} is called, on inputs that skasv makes without the earlier steps."
    mixed = _mixed_rows(rows)
    theirs = model(mixed.native())

    def checked(candidate: ShortcutState, reason: str) -> ModelPath:
        shortcut = Shortcut(candidate, model, rows.table)
        ours, on_mixed = shortcut.outputs(rows), shortcut.outputs(mixed)
        if shortcut.differs(ours, outputs).any() or shortcut.differs(on_mixed, theirs).any():
            raise Unreadable("The arrays that were read do not give the model's own predictions.")
        return ModelPath(name, reason, ours, shortcut)

    try:
        shortcut = Shortcut(state, model, rows.table)
        sources, habits = _trace(shortcut, rows)
        of_number = np.array([source.column for source in sources])
        state["columns"] = columns_of_inputs(reading, of_number)
        if state["columns"] is None:
            state["combined"] = of_number
        return checked(
            state | {"cells": learn_cells(sources, habits, rows, shortcut.numbers_of)}, passed
        )
    except Exception as error:  # running the steps may still work
        if name == "black box" or (name == "linear" and state["columns"] is None):
            raise Unreadable(f"The {final} is called as it is: {_describe(error)}") from None
        passed += f" A table is built for every batch, because {_describe(error)}"
    return checked(state, passed.rstrip(".") + ".")


def _read(model: Model, rows: Rows, outputs: np.ndarray, is_marginal: bool) -> ShortcutState:
    reading, in_float32 = read_members(unwrap(model.estimator), model.method, is_marginal)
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


def _trace(shortcut: Shortcut, rows: Rows) -> tuple[list[Source], tuple[np.ndarray, np.ndarray]]:
    """Return the source of each number, and the library's habits in reading it."""
    sources, habits = [], []
    for part, member in zip(shortcut.parts, shortcut.reading["members"], strict=True):
        traced = trace_sources(part.steps, len(rows.columns), rows.table.names)
        prepared = part.prepare(rows[:1].native())
        if len(traced) != prepared.shape[1]:
            raise Unreadable("the steps give other columns than expected")
        is_plain = type(prepared) is np.ndarray and prepared.dtype == float
        if shortcut.reading["link"] == CALLED and not is_plain:
            raise Unreadable("the steps give something other than a dense array of float64")
        sources += part.reader.sources(part.final, member, prepared, traced)
        habits.append(habits_of(part, member, prepared))
    if any(source.column < 0 for source in sources):
        raise Unreadable("the steps read a column that the table lacks")
    rounded, blanks = (np.concatenate(arrays) for arrays in zip(*habits, strict=True))
    return sources, (rounded, blanks)
