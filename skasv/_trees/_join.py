"""Convert a fitted model into one set of arrays, a ``Reading``, that skasv can evaluate itself.

A *member* is one of the fitted models behind a prediction. Usually there is just one, but
``CalibratedClassifierCV`` has one for each fold. The members' inputs and raw scores are
concatenated, so the code that evaluates trees need not know of members at all.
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
    """Read each member into arrays, and join them. Raise ``Unreadable`` if that cannot be done.

    Parameters
    ----------
    parts : list of Parts
        For each member, its final estimator, its reader and any calibration.
    method : str
        The response that is explained, such as "predict_proba" or "log_odds".
    needs_sums : bool
        Whether to keep a response that is a sum of leaves in float64, since exact values must add
        up to it. Otherwise it is rounded as the model's library rounds it.

    Returns
    -------
    reading : Reading
    in_float32 : bool
        Whether the model's library computes in float32.
    """
    members = [member.reader.read(member.final) for member in parts]
    for arrays in members:
        check_bounds(arrays)
    link = members[0].link
    if link not in (CALLED, *LINKS):
        raise Unreadable(f"skasv does not know the model's link function, {link}.")

    calibrations = None
    skips_link = method == "decision_function"
    if parts[0].calibrated is not None:
        calibrations = [read_calibration(member.calibrated) for member in parts]
        skips_link = not calibrations[0]["takes_probabilities"]
    if not skips_link:
        members = [_scaled(arrays, arrays.slope) for arrays in members]
    is_sum = skips_link or link == "identity" or (method, link) == ("log_odds", "sigmoid")

    # Platt or temperature scaling of a single raw score is linear in the log odds. Folded into the
    # leaves, it leaves a plain logistic model, whose log odds have exact values.
    if calibrations and len(parts) == 1 and skips_link and len(members[0].intercept) == 1:
        kind = calibrations[0]["method"]
        curve = calibrations[0]["curves"][0]
        if kind != "isotonic":
            if kind == "sigmoid":  # expit(-(a * score + b))
                slope = -curve[0]
                shift = -curve[1]
            else:  # softmax(beta * [-score, score])[1] is expit(2 * beta * score)
                slope = 2 * curve[0]
                shift = 0.0
            members = [_scaled(members[0], slope, shift)]
            link = "sigmoid"
            calibrations = None

    if calibrations or not (needs_sums and is_sum):
        members = [
            _in_float32(arrays) if arrays.in_float32 and arrays.trees else arrays
            for arrays in members
        ]
    return _join(members, link, calibrations), members[0].in_float32


def _scaled(arrays: Arrays, slope: float, shift: float = 0.0) -> Arrays:
    """Return arrays whose raw scores are ``slope * score + shift``. Leaves change in place."""
    for terms in (arrays.trees, arrays.symmetric):
        if terms is not None:
            terms["values"] *= slope
    coefficients = None if arrays.coefficients is None else arrays.coefficients * slope
    return arrays._replace(coefficients=coefficients, intercept=arrays.intercept * slope + shift)


def _in_float32(arrays: Arrays) -> Arrays:
    """Return arrays that round exactly as XGBoost does. The trees change in place.

    XGBoost starts from the intercept and adds leaves in float32. So the intercept is moved into
    the first tree of each score.
    """
    trees = arrays.trees
    intercept = arrays.intercept.astype(np.float32)
    assert trees is not None
    if arrays.link == "sigmoid":  # XGBoost stores a probability, and takes its logit in float32
        odds_against = 1 / expit(arrays.intercept).astype(np.float32) - 1
        intercept = -np.log(odds_against.astype(float)).astype(np.float32)
    values = trees["values"] = trees["values"].astype(np.float32)
    roots = trees["roots"]
    width = values.shape[1]
    for score, tree in zip(*np.unique(trees["first_score"], return_index=True), strict=True):
        values[roots[tree] : roots[tree + 1]] += intercept[score : score + width]
    return arrays._replace(intercept=np.zeros_like(intercept))


def _join(members: list[Arrays], link: str, calibrations: list[Calibration] | None) -> Reading:
    """Return one reading of all the members, which are all of one kind."""
    n_inputs = np.array([count_inputs(arrays.used, arrays.lookups) for arrays in members])
    first_inputs = (np.cumsum(n_inputs) - n_inputs).tolist()
    first = members[0]
    placed = list(zip(members, first_inputs, strict=True))
    coefficients = [arrays.coefficients for arrays in members]
    return Reading(
        members=[Member(used=m.used, coding=m.coding, lookups=m.lookups) for m in members],
        trees=None if first.trees is None else _join_trees(placed),
        symmetric=None if first.symmetric is None else _join_symmetric(placed),
        coefficients=None if first.coefficients is None else block_diag(*coefficients),
        levels={
            first_input + j: bounds
            for arrays, first_input in placed
            for j, bounds in (arrays.levels or {}).items()
        },
        intercept=np.concatenate([arrays.intercept for arrays in members]),
        link=link,
        calibrations=calibrations,
    )


def _join_trees(placed: list[tuple[Arrays, int]]) -> Ensemble:
    """Return one ensemble, given each member and its first input. Members change in place."""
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
        n_bits = n_bits + 8 * len(trees["members"])  # bytes of packed sets of categories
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
    """Return all the members' symmetric trees, padded to one depth by splits that no row passes."""
    members = [(arrays.symmetric, offset) for arrays, offset in placed if arrays.symmetric]
    depth = max(trees["inputs"].shape[1] for trees, _ in members)
    n_scores = len(placed[0][0].intercept)  # of each member

    def padded(array: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
        """Return the array with its second axis extended to ``size``."""
        widths = [(0, 0), (0, size - array.shape[1]), (0, 0)][: array.ndim]
        return np.pad(array, widths, constant_values=fill)

    return Symmetric(
        inputs=np.concatenate(
            [padded(trees["inputs"], depth) + offset for trees, offset in members]
        ),
        borders=np.concatenate([padded(trees["borders"], depth, np.inf) for trees, _ in members]),
        values=np.concatenate([padded(trees["values"], 2**depth) for trees, _ in members]),
        first_score=np.concatenate(
            [trees["first_score"] + k * n_scores for k, (trees, _) in enumerate(members)]
        ),
    )
