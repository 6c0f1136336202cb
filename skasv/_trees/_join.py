"""Read each of a model's members, and lay their arrays side by side as one ``Reading``.

Most models have one member. A calibrated classifier has one for each fold. Their inputs and scores
are simply concatenated, so the scorers need not know of members at all.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from ._bounds import check_bounds
from ._links import LINKS, read_calibration
from ._read import (
    CALLED,
    NODE,
    Arrays,
    Calibration,
    Ensemble,
    Member,
    Reading,
    Symmetric,
    Unreadable,
    count_inputs,
)
from ._unwrap import Parts


def read_members(parts: list[Parts], method: str, needs_sums: bool) -> tuple[Reading, bool]:
    """Return the reading of a response, and whether its library computes in float32.

    With ``needs_sums``, a response that is a sum of leaves is not rounded as the library rounds
    it, since exact values must add up to it.
    """
    members = [member.reader.read(member.final) for member in parts]
    for arrays in members:
        check_bounds(arrays)
    link = members[0].link
    if link not in (CALLED, *LINKS):
        raise Unreadable(f"skasv does not know the model's link function, {link}.")
    calibrations = None
    takes_scores = method == "decision_function"
    if parts[0].calibrated is not None:
        calibrations = [read_calibration(member.calibrated) for member in parts]
        takes_scores = not calibrations[0]["takes_probabilities"]
    if not takes_scores:
        members = [_scaled(arrays, arrays.slope) for arrays in members]
    is_sum = takes_scores or link == "identity" or (method, link) == ("log_odds", "sigmoid")
    if calibrations and len(parts) == 1 and takes_scores and len(members[0].intercept) == 1:
        kind = calibrations[0]["method"]
        curve = calibrations[0]["curves"][0]
        if kind != "isotonic":  # the log odds are then a sum of leaves once more
            slope, shift = (-curve[0], -curve[1]) if kind == "sigmoid" else (2 * curve[0], 0.0)
            members = [_scaled(members[0], slope, shift)]
            link = "sigmoid"
            calibrations = None
    if calibrations or not (needs_sums and is_sum):
        members = [_in_float32(m) if m.in_float32 and m.trees else m for m in members]
    return _join(members, link, calibrations), members[0].in_float32


def _scaled(arrays: Arrays, slope: float, shift: float = 0.0) -> Arrays:
    """Turn each score s into ``slope * s + shift``. Leaves are changed in place."""
    for terms in (arrays.trees, arrays.symmetric):
        if terms is not None:
            terms["values"] *= slope
    coefficients = None if arrays.coefficients is None else arrays.coefficients * slope
    return arrays._replace(coefficients=coefficients, intercept=arrays.intercept * slope + shift)


def _in_float32(arrays: Arrays) -> Arrays:
    """Make the sums run in float32 from the intercept on, which gives XGBoost's very digits."""
    trees = arrays.trees
    intercept = arrays.intercept.astype(np.float32)
    assert trees is not None
    if arrays.link == "sigmoid":  # it stores a probability, and takes the log odds in float32
        odds_against = 1 / expit(arrays.intercept).astype(np.float32) - 1
        intercept = -np.log(odds_against.astype(float)).astype(np.float32)
    values = trees["values"] = trees["values"].astype(np.float32)
    roots = trees["roots"]
    width = values.shape[1]
    for score, tree in zip(*np.unique(trees["first_score"], return_index=True), strict=True):
        values[roots[tree] : roots[tree + 1]] += intercept[score : score + width]
    return arrays._replace(intercept=np.zeros_like(intercept))


def _join(members: list[Arrays], link: str, calibrations: list[Calibration] | None) -> Reading:
    n_inputs = np.array([count_inputs(arrays.used, arrays.lookups) for arrays in members])
    first_input = (np.cumsum(n_inputs) - n_inputs).tolist()
    first = members[0]
    placed = list(zip(members, first_input, strict=True))
    coefficients = [arrays.coefficients for arrays in members]
    return Reading(
        members=[Member(used=m.used, coding=m.coding, lookups=m.lookups) for m in members],
        trees=None if first.trees is None else _join_trees(placed),
        symmetric=None if first.symmetric is None else _join_symmetric(placed),
        coefficients=None if first.coefficients is None else block_diag(*coefficients),
        levels={at + j: bounds for m, at in placed for j, bounds in (m.levels or {}).items()},
        intercept=np.concatenate([arrays.intercept for arrays in members]),
        link=link,
        calibrations=calibrations,
    )


def _join_trees(placed: list[tuple[Arrays, int]]) -> Ensemble:
    """Join members, each given with the position of its first input."""
    ensembles = []
    n_nodes = 0
    n_bits = 0
    for k, (arrays, first_input) in enumerate(placed):
        trees = arrays.trees
        assert trees is not None
        nodes = trees["nodes"]
        shifts = {"input": first_input, "left": n_nodes, "right": n_nodes, "set_start": n_bits}
        for field, shift in shifts.items():
            nodes[field] += shift
        trees["first_score"] += k * len(arrays.intercept)
        trees["roots"] = trees["roots"][:-1] + n_nodes
        ensembles.append(trees)
        n_nodes = n_nodes + len(nodes)
        n_bits = n_bits + 8 * len(trees["members"])
    if max(n_nodes, n_bits) >= 2**31:  # positions are int32
        raise Unreadable("The trees are too large.")
    return Ensemble(
        nodes=np.concatenate([trees["nodes"] for trees in ensembles], dtype=NODE),
        members=np.concatenate([trees["members"] for trees in ensembles]),
        values=np.concatenate([trees["values"] for trees in ensembles]),
        roots=np.concatenate([*(trees["roots"] for trees in ensembles), [n_nodes]]),
        first_score=np.concatenate([trees["first_score"] for trees in ensembles]),
    )


def _join_symmetric(placed: list[tuple[Arrays, int]]) -> Symmetric:
    """Join members, and pad their trees to one depth."""
    members = [(arrays.symmetric, at) for arrays, at in placed if arrays.symmetric]
    depth = max(trees["inputs"].shape[1] for trees, _ in members)
    width = len(placed[0][0].intercept)

    def padded(array: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
        widths = [(0, 0), (0, size - array.shape[1]), (0, 0)][: array.ndim]
        return np.pad(array, widths, constant_values=fill)

    return Symmetric(
        inputs=np.concatenate([padded(trees["inputs"], depth) + at for trees, at in members]),
        borders=np.concatenate([padded(trees["borders"], depth, np.inf) for trees, _ in members]),
        values=np.concatenate([padded(trees["values"], 2**depth) for trees, _ in members]),
        first_score=np.concatenate(
            [t["first_score"] + k * width for k, (t, _) in enumerate(members)]
        ),
    )
