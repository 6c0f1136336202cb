"""Bring the arrays of a read model up to date, in explainers that older releases saved.

Format 2 had a single model with no calibration, and its sets held categories where today's hold
their ranks. Formats 3 and 4 store the same arrays.
"""

from typing import Any

import numpy as np


def upgrade_shortcut(state: dict[str, Any] | None) -> dict[str, Any] | None:
    """Return today's ``ShortcutState``, given that of format 2; None stays None."""
    if state is None or "witness" not in state:
        return state
    old = state["reading"]
    cells = state["cells"]
    bins = state["bins"]
    trees = old["trees"]
    levels = {}
    coding = old["categories"]
    if trees is not None:
        trees = trees | {"members": np.packbits(trees["members"], bitorder="little")}
        nodes = trees["nodes"][trees["nodes"]["set_size"] > 0]
        for j in np.unique(nodes["input"]).tolist():  # its sets held the categories themselves
            wholes = np.arange(nodes["set_size"][nodes["input"] == j].max(), dtype=float)
            levels[j] = np.nextafter(np.column_stack([wholes, wholes + 1]), -np.inf).ravel()
    if cells is not None:
        rounded = bins is not None and bins["slots"]["read_as_float32"].any()
        shape = cells["columns"].shape
        cells = cells | {"rounded": np.full(shape, rounded), "blanks": np.full(shape, np.nan)}
    reading = {name: old[name] for name in ("coefficients", "intercept", "link")} | {
        "members": [{"used": old["used"], "coding": coding, "lookups": None}],
        "trees": trees,
        "symmetric": None,
        "levels": levels,
        "calibrations": None,
    }
    if reading["link"] == "identity_multiclass":
        reading["link"] = "identity"
    kept = {name: state[name] for name in ("columns", "tolerance", "size")}
    return kept | {"reading": reading, "cells": cells}
