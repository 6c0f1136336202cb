"""Blend v(S) with a direct regression, for the few coalitions that most orders pass through.

Real tables have structure that no sampler here follows. Boosted trees of the model's output on the
known columns err in other ways, so a blend of the two is closer than either.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .._games._corrected import Correction
from .._games._output import OutputGame
from .._games._regressed import Regressor, regress, regressor_inputs
from .._table import Table
from .._trees._read import read_histogram_boosting
from ._correction import draws_on_rows
from ._sample import Sample

MIN_ROWS = 1000  # trees on half of fewer rows lose to any sampler
LEAST_VISITS = 0.25  # of the orders; a rarer coalition's error mostly averages out
MAX_COALITIONS = 12  # each costs two fits
MAX_CHECKS = 30_000  # rows times coalitions, which is plenty for the one share that they set
MIN_SHARE = 0.05  # less would gain a quarter of a percent of their squared distance
MAX_SHARE = 0.6  # the sampler keeps a part, since trees do not follow a row out of range
PRIOR_ROWS = 5  # that pull a level's mean output toward the overall one
# Small trees that stop early, since they see at most half of the stored rows.
BOOSTING = {
    "max_iter": 200,
    "max_leaf_nodes": 10,
    "early_stopping": True,
    "validation_fraction": 0.2,
    "n_iter_no_change": 8,
    "random_state": 0,
}


def with_direct_regressions(
    correction: Correction, visits: np.ndarray, game: OutputGame, table: Table, sample: Sample
) -> Correction:
    """Add the ``regressors`` and their ``share``, if they help on rows that neither has seen."""
    codes, weights, outputs = sample["codes"], sample["weights"], sample["outputs"]
    centre = np.average(outputs, axis=0, weights=weights)
    _, sizes, axes = np.linalg.svd(outputs - centre, full_matrices=False)
    chosen = np.flatnonzero(visits >= LEAST_VISITS)[:MAX_COALITIONS].tolist()
    # Two classes' probabilities are one number. More outputs would each need their own trees.
    if weights.sum() < MIN_ROWS or not chosen or (sizes > 1e-6 * sizes[0]).sum() != 1:
        return correction
    y, blend = (outputs - centre) @ axes[0], game.sampler
    in_second = blend.in_second_half(codes)
    if not 0.25 < in_second.mean() < 0.75:  # the blend was fitted on other rows than these
        return correction
    stride = -(-len(y) * len(chosen) // MAX_CHECKS)
    regressors: dict[int, list[Regressor]] = {}
    gain, size = np.zeros(len(y)), np.zeros(len(y))
    for number in chosen:
        known = correction["coalitions"][number]
        columns = np.flatnonzero(known[game.feature_of_column])
        for half, seen in zip(blend.halves_, (~in_second, in_second), strict=True):
            regressor = _boost(codes[seen], y[seen], weights[seen], columns, table.n_levels)
            if regressor is None:
                return correction
            regressors.setdefault(number, []).append(regressor)
            held = np.flatnonzero(~seen)[::stride]
            fitted_to_half = replace(game, sampler=blend.with_members(half, blend.weights_))
            drawn = draws_on_rows(fitted_to_half, table, codes[held], known[None], n_sets=2)
            first, second = ((next(drawn).mean(axis=1) - centre) @ axes[0] for _ in range(2))
            guess = regress(regressor, codes[held])
            # Products of independent draws leave out the draws' noise.
            gain[held] += (
                (y[held] - first) * (guess - second) + (y[held] - second) * (guess - first)
            ) / 2
            size[held] += (guess - first) * (guess - second)
    total = weights @ size
    if not total > 0:
        return correction
    share = weights @ gain / total
    doubt = np.sqrt(weights @ (gain - share * size) ** 2) / total
    if share < 2 * doubt or share < MIN_SHARE:
        return correction
    direct = {"share": min(float(share), MAX_SHARE), "centre": centre, "axis": axes[0]}
    return correction | {"direct": direct | {"regressors": regressors}}


def _boost(
    codes: np.ndarray, y: np.ndarray, weights: np.ndarray, columns: np.ndarray, n_levels: np.ndarray
) -> Regressor | None:
    """Fit trees and keep them as arrays; None if this scikit-learn's trees cannot be read."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    regressor: dict[str, Any] = {"columns": columns, "level_means": {}}
    for place in np.flatnonzero(n_levels[columns]).tolist():
        levels, size = codes[:, columns[place]].astype(np.intp), n_levels[columns[place]]
        mass = np.bincount(levels, weights, size) + PRIOR_ROWS
        regressor["level_means"][place] = np.bincount(levels, weights * y, size) / mass
    inputs = regressor_inputs(regressor, codes)
    inputs[:, np.isnan(inputs).all(axis=0)] = 0
    # Weighted binning is slow, and one thread is quickest on so few rows.
    given = None if np.ptp(weights) == 0 else weights / weights.mean()
    with threadpool_limits(1, user_api="openmp"):
        model = HistGradientBoostingRegressor(**BOOSTING).fit(inputs, y, sample_weight=given)
        expected = model.predict(inputs)
    try:
        regressor["trees"], regressor["intercept"] = read_histogram_boosting(model)
    except Exception:  # treelite reads private attributes, and the sampler alone is still right
        return None
    return regressor if np.allclose(regress(regressor, codes), expected) else None
