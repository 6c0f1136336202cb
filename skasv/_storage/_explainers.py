"""Bring the state of a stored explainer up to date, one format at a time.

Formats 1 and 2 are first rewritten as format 3. The other modules of this folder then each convert
their own part of that to format 4. A stored explainer must give the values that it gave, so what
later releases no longer learn, such as format 2's correction, is still evaluated here.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from . import _samplers, _tables, _variances
from ._readings import upgrade_shortcut
from ._samplers import upgrade_mechanisms
from ._surrogates import DenseSurrogate

State = dict[str, Any]
NOT_READ = ("black box", "The explainer was fitted by a version that did not read models.")
NOT_LEARNED = "Sampling was asked for when fit was called."


def upgrade_explainer(state: State, version: int, is_marginal: bool) -> State:
    """Return a fitted explainer's attributes in today's format, given those of an older one."""
    if version < 3:
        state = _to_format_3(state, is_marginal)
    # Format 1 drew every intervention stage by stage. Later ones draw all hidden cells at once
    # where that is the same in theory, but an imperfect sampler gives other values that way.
    engine = state["_state_"] | {"always_intervenes": version == 1}
    engine = _tables.engine_to_format_4(engine, state["sampler_"])
    for part in (_samplers, _variances):
        engine = part.engine_to_format_4(engine)
    state = state | {"_state_": engine, "_learned_": None}
    # Earlier formats learned the values themselves, with a network that only they have.
    state["_saved_network_"] = state.pop("_surrogate_", None)
    state["_learned_reason_"] = state.pop("_surrogate_reason_", NOT_LEARNED)
    return state


def _to_format_3(state: State, is_marginal: bool) -> State:
    """Return a fitted explainer's attributes in format 3. Its training rows are dropped."""
    old = state["_state_"]
    state = dict(state)
    mechanisms = old.get("mechanisms")
    correction = old.get("correction")
    state["_state_"] = {name: old[name] for name in ("features", "model", "game", "ordering")} | {
        "table": old["table"],
        "stages": old["stages"],
        "shortcut": upgrade_shortcut(old.get("shortcut")),
        "model_path": old.get("model_path", NOT_READ),
        "summary": _summary(state.pop("_summary_", None), old["table"]["columns"]),
        "correction": AdditiveCorrection(correction) if correction else [],
        "mechanisms": [upgrade_mechanisms(mechanisms["whole"])] if mechanisms else [],
        "samplers_of_halves": [],
        "variance": None if is_marginal else _variance(old),
    }
    if surrogate := state.get("_surrogate_"):
        state["_surrogate_"] = DenseSurrogate(surrogate, old["game"]["base"])
        state["_surrogate_reason_"] = f"They are {surrogate['error']:.0%} off the sampled ones."
    return state


def _summary(old: State | None, columns: list[State]) -> State:
    """Format 1 kept no range, so no number counts as outside it."""
    is_categorical = np.array([column["decoding"] == "levels" for column in columns])
    old = old or {
        "n_rows": 0,
        "effective_rows": np.inf,
        "ends": np.tile([[-np.inf], [np.inf]], len(columns)),
        "tails": np.ones((2, len(columns))),
        "has_missing": np.ones(len(columns), dtype=bool),
    }
    with np.errstate(invalid="ignore", over="ignore"):
        least = np.nan_to_num(old["ends"][1] - old["ends"][0], posinf=0) / 8
    seen = {"ends": old["ends"], "tails": np.maximum(old["tails"], least)}
    seen |= {"has_missing": old["has_missing"], "is_categorical": is_categorical}
    seen["logged"] = np.zeros(len(columns), dtype=bool)
    counts = {name: old[name] for name in ("n_rows", "effective_rows")}
    return counts | {"range": seen, "missing_edges": []}


def _variance(old: State) -> State | None:
    """Return the model variance: format 2's under its new names, or NaN for format 1."""
    if doubt := old.get("doubt"):
        return {"rows": doubt["table"], "bias": doubt["form"], "size": doubt["size"]}
    if "sample" in old:  # format 2 could not judge a user's own sampler
        return None
    unknown = np.full((len(old["features"]["names"]), len(old["game"]["base"])), np.nan)
    return {"rows": unknown, "bias": unknown, "size": unknown}


@dataclass(frozen=True)
class AdditiveCorrection:
    """Format 2 added a sum of curves to v(S), and could blend it with boosted trees.

    An explainer that is saved again names this class, so it must not move.
    """

    stored: State
    stays_in_range = False

    @property
    def coalitions(self) -> np.ndarray:
        return self.stored["coalitions"]

    @property
    def implied(self) -> np.ndarray:
        return np.zeros_like(self.coalitions)

    def terms(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``kept`` and ``added``, by which a draw becomes ``kept * draw + added``."""
        places = {k: _locate(codes[:, k], *cells) for k, cells in self.stored["cells"].items()}
        kept = np.ones((len(codes), len(self.coalitions)))
        added = []
        for intercept, tables in self.stored["biases"]:
            added.append(bias := np.tile(intercept, (len(codes), 1)))
            for columns, table in tables.items():
                for corner in product(*(places[k] for k in columns)):
                    cells, shares = zip(*corner, strict=True)
                    bias += table[cells] * np.prod(shares, axis=0)[:, None]
        # The trees predicted v(S) directly, and replace a share of the draw.
        direct = self.stored.get("direct", {"regressors": {}})
        for number, regressors in direct["regressors"].items():
            guess = np.mean([_regress(regressor, codes) for regressor in regressors], axis=0)
            outputs = direct["centre"] + guess[:, None] * direct["axis"]
            added[number] += direct["share"] * (outputs - added[number])
            kept[:, number] -= direct["share"]
        return kept, np.stack(added, axis=1)


def _locate(x: np.ndarray, labels: np.ndarray, knots: np.ndarray) -> list[tuple[np.ndarray, Any]]:
    """Return the cells that each code lies between, and its share of each; none if it is new."""
    label = np.searchsorted(labels, x).clip(max=max(0, len(labels) - 1))
    is_label = np.zeros(len(x), dtype=bool)
    if len(labels):
        is_label = (labels[label] == x) | np.isnan(labels[label]) & np.isnan(x)
    if not len(knots):
        return [(label, is_label)]
    is_amount = np.isfinite(x) & ~is_label
    position = np.interp(np.where(is_amount, x, knots[0]), knots, np.arange(len(knots)))
    below = position.astype(np.intp).clip(max=len(knots) - 2)
    share = (position - below) * is_amount
    below = below + len(labels)
    return [(np.where(is_label, label, below), is_label + is_amount - share), (below + 1, share)]


def _regress(regressor: State, codes: np.ndarray) -> np.ndarray:
    """Walk the trees, which only compare numbers. A level is its rows' mean output."""
    inputs = codes[:, regressor["columns"]]
    for place, means in regressor["level_means"].items():
        inputs[:, place] = np.r_[means, np.nan][inputs[:, place].astype(np.intp)]
    trees = regressor["trees"]
    row = np.arange(len(codes))[:, None]
    at = np.tile(trees["roots"][:-1], (len(codes), 1))
    while ((nodes := trees["nodes"][at])["left"] != at).any():
        cells = inputs[row, nodes["input"]]
        right = np.where(np.isfinite(cells), cells > nodes["threshold"], nodes["missing_right"])
        at = np.where(right, nodes["right"], nodes["left"])
    return regressor["intercept"] + trees["values"][at, 0].sum(axis=1)
