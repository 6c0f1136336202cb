"""Each row's leading reasons: the values that can be told from zero, in order of strength."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._errors import check_level, shown_errors
from .._frames import long_columns, require
from ..display._names import check_count, format_value
from ..display._numbers import ROUNDING
from ._indexing import by_target, find_name

Wording = Mapping[str, str | tuple[str, str]]

_RANKINGS = {"absolute": np.abs, "positive": np.positive, "negative": np.negative}


class Reasons(NamedTuple):
    """One entry for each reason, by row, class and rank. All but ``is_tied`` are positions."""

    row: np.ndarray
    target: np.ndarray
    rank: np.ndarray
    feature: np.ndarray
    is_tied: np.ndarray


def reasons_frame(result: Any, k: int, by: str, level: float, wording: Wording | None) -> Any:
    """Return the frame that ``top`` describes, for the explanation ``result``."""
    pandas = require("pandas", "top")
    errors = shown_errors(result)
    reasons = find_reasons(result.values, errors, result.base_values, k, by, check_level(level))
    arrays = result._long_arrays()
    lines = long_columns(result, arrays, reasons.row, reasons.target, feature=reasons.feature)
    if np.isnan(np.fmax(lines["std_error"], lines["uncertainty"])).any():
        warnings.warn(
            "Some of these reasons have unknown errors, and may be noise. Raise max_evals.",
            stacklevel=3,
        )
    if (cells := lines["feature_value"]).dtype == object:  # a column of floats stays one
        cells[pandas.isna(cells)] = format_value(None)
    ahead_of = {
        "feature": {"rank": reasons.rank + 1},
        "base_value": {"tied_with_next": reasons.is_tied},
    }
    if wording is not None:
        words = _words_for(result.feature_names, wording, has_all_features=not result.n_omitted)
        ahead_of["feature"]["reason"] = words[reasons.feature, (lines["value"] < 0).astype(int)]
    columns: dict[str, Any] = {}
    for name, cells in lines.items():  # inserting into a frame would take longer than the rest
        columns |= ahead_of.get(name, {}) | {name: cells}
    return pandas.DataFrame(columns, copy=False)


def find_reasons(
    values: np.ndarray, errors: np.ndarray, base_values: np.ndarray, k: int, by: str, level: float
) -> Reasons:
    """Return up to ``k`` reasons for each row and class, as ``Explanation.top`` describes them."""
    check_count("k", k)
    if by not in _RANKINGS:
        raise ValueError(f"by must be one of {list(_RANKINGS)}; got {by!r}.")
    tail = (1 - level) / 2
    values = by_target(values)
    errors = by_target(errors)
    sizes = np.abs(values)
    rounding = ROUNDING * (
        np.abs(base_values).reshape(*sizes.shape[:2], 1) + sizes.sum(axis=2, keepdims=True)
    )
    strength = _RANKINGS[by](values)
    strength = np.where(_clear_of_zero(sizes, errors, rounding, tail), strength, 0)

    order = np.argsort(-strength, axis=2, kind="stable")[..., : k + 1]
    row, target, rank = np.nonzero(np.sort(strength, axis=2)[..., : -k - 1 : -1] > 0)
    feature, following = order[row, target, [rank, (rank + 1) % order.shape[2]]]
    this = (row, target, feature)
    other = (row, target, following)
    error = _error_of_difference(
        errors[this] ** 2,
        errors[other] ** 2,
        (errors**2).sum(axis=2)[row, target],
        values[this] * values[other] > 0,
    )
    is_ahead = strength[this] - strength[other] > rounding[row, target, 0] - ndtri(tail) * error
    has_next = (rank + 1 < order.shape[2]) & (strength[other] > 0)
    return Reasons(row, target, rank, feature, has_next & ~is_ahead)


def _clear_of_zero(
    sizes: np.ndarray, errors: np.ndarray, rounding: np.ndarray, tail: float
) -> np.ndarray:
    """Test all of a row's values together (Holm, 1979). One whose error is unknown passes.

    Tested one by one, some of many features without any effect would pass in most rows.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.where(sizes > rounding, sizes / np.fmax(errors, 0), 0)
    n_tested = ((sizes > rounding) | (errors > rounding)).sum(axis=2, keepdims=True)
    ranked = -np.sort(-scores, axis=2)
    fails = ranked <= -ndtri(tail / np.maximum(n_tested - np.arange(sizes.shape[2]), 1))
    return scores > ranked.max(axis=2, keepdims=True, where=fails, initial=0)


def _error_of_difference(
    first: np.ndarray, second: np.ndarray, total: np.ndarray, same_sign: np.ndarray
) -> np.ndarray:
    """Return the standard error of the difference in size of two values, given their variances.

    A row's errors sum to zero, so what one value wrongly gains, the others lose in proportion to
    their variances. That gives a correlation of -1 between two features, and of -1 / (n - 1) among
    n like ones. Between values of opposite sign it would narrow the error, and is not relied on.
    """
    rest = np.sqrt((total - first) * (total - second))
    opposed = np.divide(first * second, rest, out=np.zeros(len(rest)), where=same_sign & (rest > 0))
    return np.sqrt(first + second + 2 * opposed)


def _words_for(names: list[str], wording: Wording, has_all_features: bool) -> np.ndarray:
    """Return each feature's words for raising and for lowering the output, of shape (n, 2)."""
    if not isinstance(wording, Mapping):
        raise TypeError(f"wording must be a dict from a feature's name to text; got {wording!r}.")
    words = np.array([names, names], dtype=object).T
    for name, text in wording.items():
        pair = (text, text) if isinstance(text, str) else text
        if not (
            isinstance(pair, tuple | list) and [isinstance(t, str) for t in pair] == [True] * 2
        ):
            raise TypeError(
                f"The wording of {name!r} must be text, or a pair of texts for when it raises and "
                f"lowers the prediction; got {text!r}."
            )
        if str(name) in names or has_all_features:  # it may be of a feature that was left out
            words[find_name(names, str(name))] = pair
    return words
