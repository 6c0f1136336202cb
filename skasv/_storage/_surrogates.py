"""The surrogate of formats 1 and 2: three dense layers on normal scores and one-hot levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from .._nn._dense import dense
from .._utils._noise import content_keys


@dataclass(frozen=True)
class DenseSurrogate:
    """An explainer that is saved again names this class, so it must not move."""

    stored: dict[str, Any]
    base: np.ndarray

    @property
    def always_zero(self) -> np.ndarray:
        return ~self.stored["scales"].any(axis=1)

    def is_strange(self, codes: np.ndarray) -> np.ndarray:
        in_range = (codes >= self.stored["low"]) & (codes <= self.stored["high"])
        return ~(in_range | np.isnan(codes) & self.stored["had_missing"]).all(axis=1)

    def __call__(self, rows: Any, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state, scales = self.stored, self.stored["scales"]
        totals, outputs = (outputs - self.base)[:, state["learned"]], outputs[:, state["learned"]]
        odds = logit(outputs.clip(1e-4, 1 - 1e-4)) / 3 * state["outputs_are_probabilities"]
        scaled = (outputs - state["output_mean"]) / state["output_spread"]
        inputs = np.hstack([_describe(state["encoding"], rows.codes), scaled, odds])
        values = dense(state["network"], "net", inputs).reshape(len(inputs), *scales.shape) * scales
        values += state["shares"] * (totals - values.sum(axis=1))[:, None]
        if state["cancels"]:
            parts = (scales**2).sum(axis=0)
            values -= values.sum(axis=2, keepdims=True) * parts / (parts.sum() or 1.0)
        sizes = np.sqrt((values**2).mean(axis=1, keepdims=True))
        return values, state["spread"] * np.maximum(1, sizes / state["typical"])


def _place(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return positions in sorted ``keys``, or -1. NaN equals NaN."""
    if not len(keys):
        return np.full(len(wanted), -1)
    at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where((keys[at] == wanted) | ((keys[at] != keys[at]) & (wanted != wanted)), at, -1)


@np.errstate(over="ignore", invalid="ignore")
def _describe(encoding: dict[str, Any], codes: np.ndarray) -> np.ndarray:
    """Lay out each number's score, a flag for each, and the one-hot categories."""
    codes, scores, flags, one_hot = codes.copy(), [], [], []
    for block in encoding["blocks"]:
        keys = content_keys(codes[:, block["columns"]], 0)
        codes[:, block["columns"][0]] = _place(block["keys"], keys)
    for column in encoding["columns"]:
        x = codes[:, column["position"]]
        if "buckets" in column:
            category = column["buckets"]["bucket_of"][x.astype(np.intp)]
        else:
            special = column["special"]
            category, finite = _place(special, x), np.flatnonzero(np.isfinite(special))
            new = (category < 0) & np.isfinite(x)
            if column["has_score"]:
                category[new] = len(special)
            elif len(finite):
                category[new] = finite[np.abs(x[new, None] - special[finite]).argmin(axis=1)]
        if "category" in column:
            one_hot.append(category[:, None] == np.arange(encoding["sizes"][column["category"]]))
        if "score" in column:
            knots, at_knots = (encoding["warps"][column["score"]][k] for k in ("values", "scores"))
            beyond = (x - x.clip(knots[0], knots[-1])) / np.ptp(knots) * np.ptp(at_knots)
            flags.append(category == len(column["special"]))
            scores.append(
                np.where(flags[-1], np.interp(x, knots, at_knots) + beyond.clip(-3, 3), 0)
            )
    return np.column_stack([np.empty((len(codes), 0)), *scores, *flags, *one_hot])
