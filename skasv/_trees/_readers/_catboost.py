"""Read a CatBoost model into arrays, from its export as JSON.

Its splits are numbered: the borders of the numeric features, then the one-hot levels, and then the
borders of the target statistics ("CTRs"). A statistic is looked up by the hash of one or more
categories, to which other features' splits can be added. What is hashed together is a *key*, and
each of its parts is a *term*. A *border* is CatBoost's word for a threshold.

Every split is rewritten as "an input exceeds a border". The inputs are the numeric features, and
then those that are looked up: 0 or 1 for a one-hot level, and the number of its bin for a
statistic. ``_read`` describes the arrays, and ``Reader`` the methods.
"""

import json
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import narwhals as nw
import numpy as np

from ..._models._inspect import classes_of
from .._read import (
    EQUALS,
    EXCEEDS,
    ITSELF,
    NODE,
    TERM,
    Arrays,
    Ensemble,
    Lookups,
    Member,
    Symmetric,
    Unreadable,
)
from .._sources import Source, library_name
from ._cityhash import category_hash
from ._protocol import Reader, floats_of

_MULTIPLIER = 0x4906BA494954CB65  # of CatBoost's hash of a combination
_EMPTY = 2**64 - 1  # marks a free place in its hash tables
_SEPARATE_PROBABILITIES = ("MultiClassOneVsAll", "MultiLogloss", "MultiCrossEntropy")
_SEVERAL_TARGETS = ("MultiRMSE", "MultiLogloss", "MultiCrossEntropy")
_COUNTS = ("Counter", "FeatureFreq")  # the statistics that do not read the target
_REGRESSION_LINKS = {
    "Poisson": "exponential",
    "Tweedie": "exponential",
    "RMSEWithUncertainty": "mean_and_variance",
}
Key = tuple[tuple[float, int, int], ...]  # terms, each as (value, index of a number, kind)


class CatBoostReader(Reader):
    names = frozenset(
        f"catboost.CatBoost{kind}" for kind in ("", "Classifier", "Regressor", "Ranker")
    )

    def read(self, model: Any) -> Arrays:
        if model.get_text_feature_indices() or model.get_embedding_feature_indices():
            raise Unreadable("skasv does not read CatBoost's text and embedding features.")
        with TemporaryDirectory() as folder:
            model.save_model(str(path := Path(folder, "model.json")), format="json")
            document = json.loads(path.read_bytes())
        features = document["features_info"]
        floats, categoricals = (
            features.get(f"{kind}_features", []) for kind in ("float", "categorical")
        )
        loss = _loss_of(model)
        statistics = {statistic["ctr_type"] for statistic in features.get("ctrs", ())}
        if loss.startswith(_SEVERAL_TARGETS) and statistics - set(_COUNTS):
            raise Unreadable(
                "CatBoost exports the statistics of categories for only one of several targets."
            )
        inputs, borders, lookups = _list_splits(floats, categoricals, document)
        if not len(inputs):
            raise Unreadable("The trees have no splits.")
        scale, bias = document["scale_and_bias"]
        arrays = Arrays(
            np.array([feature["flat_feature_index"] for feature in floats + categoricals]),
            np.array(bias, dtype=float),
            _link(model, loss, len(bias)),
            lookups=lookups if categoricals else None,
            coding=np.array([f["nan_value_treatment"] == "AsTrue" for f in floats], dtype=bool),
        )
        if "oblivious_trees" in document:
            symmetric = _symmetric(document["oblivious_trees"], inputs, borders, scale)
            return arrays._replace(symmetric=symmetric)
        return arrays._replace(trees=_ensemble(document["trees"], inputs, borders, scale))

    def numbers(self, model: Any, member: Member, X: Any) -> np.ndarray:
        """Return the numeric features, and then the hashes of the categorical ones.

        ``member["coding"]`` marks the numeric features in which NaN exceeds every border.
        """
        nan_is_high = member["coding"]
        used = member["used"]
        floats = floats_of(X, used[: len(nan_is_high)])
        floats[np.isnan(floats) & nan_is_high] = np.inf
        hashes = [_hashes(X, k) for k in used[len(nan_is_high) :].tolist()]
        return np.column_stack([floats, *hashes])

    def sources(self, model: Any, member: Member, X: Any, sources: list[Source]) -> list[Source]:
        """Return each number's source. A hash is no scaling of its column, hence the None."""
        floats, categoricals = np.split(member["used"], [len(member["coding"])])
        return [sources[k] for k in floats] + [
            Source(sources[k].column, None) for k in categoricals
        ]

    def rounds(self, model: Any, X: Any) -> np.ndarray:
        """Mark the numbers that are rounded to float32: all but the hashes, which come last."""
        n_categorical = len(model.get_cat_feature_indices())
        return np.arange(X.shape[1]) < X.shape[1] - n_categorical


def _loss_of(model: Any) -> str:
    """Return the loss function's name without its parameters, or "" if it is unknown."""
    if "params" not in model.get_metadata():  # a result of ``sum_models``
        return ""
    return model.get_all_params()["loss_function"].partition(":")[0]


def _link(model: Any, loss: str, n_scores: int) -> str:
    """Name what turns raw scores into a classifier's probabilities, or into other predictions."""
    if hasattr(model, "predict_proba") or classes_of(model) is not None:
        return "sigmoid" if n_scores == 1 or loss in _SEPARATE_PROBABILITIES else "softmax"
    if library_name(model) == "catboost.CatBoostRegressor":  # the other classes predict raw scores
        return _REGRESSION_LINKS.get(loss, "identity")
    return "identity"


def _hashes(X: Any, k: int) -> np.ndarray:
    """Return the hash by which CatBoost knows each cell of column k."""
    if nw.dependencies.is_pandas_dataframe(X):
        cells = X.iloc[:, k].tolist()
    else:
        cells = X[:, k].tolist() if isinstance(X, np.ndarray) else nw.from_native(X)[:, k].to_list()
    hashes = {cell: category_hash(_spelled(cell)) for cell in set(cells)}
    return np.fromiter(map(hashes.__getitem__, cells), float, len(cells))


def _spelled(cell: Any) -> bytes:
    """Return the text that CatBoost hashes for a category. A number is written as an integer."""
    if isinstance(cell, bytes):
        return cell
    return (cell if isinstance(cell, str) else str(int(cell))).encode()


def _list_splits(
    floats: list[Any], categoricals: list[Any], document: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray, Lookups]:
    """Return the input and the border of each split, and the lookups that make the inputs."""
    # For each key, its inputs as maps from a hash to a value, with None for any other hash.
    tables: dict[Key, list[dict[int | None, int]]] = defaultdict(list)
    # For each split on such an input: the key, the input's place among the key's, and the border.
    # These inputs are integers, so their borders lie halfway between two.
    looked_up: list[tuple[Key, int, float]] = []
    for j, feature in enumerate(categoricals, start=len(floats)):
        key: Key = ((0.0, j, ITSELF),)
        for level in feature.get("values", ()):
            looked_up.append((key, len(tables[key]), 0.5))
            # Each term updates a hash to M * (hash + M * term), so a single one gives M**2 * term.
            tables[key].append({level * _MULTIPLIER**2 % 2**64: 1, None: 0})
    for statistic in document["features_info"].get("ctrs", ()):
        key = tuple(_term(element, len(floats)) for element in statistic["elements"])
        looked_up += [(key, len(tables[key]), k + 0.5) for k in range(len(statistic["borders"]))]
        tables[key].append(_bins(statistic, document["ctr_data"][statistic["identifier"]]))

    widths = np.array([len(maps) for maps in tables.values()], dtype=np.int64)
    first_input = dict(zip(tables, len(floats) + np.cumsum(widths) - widths, strict=True))
    splits = [(j, border) for j, f in enumerate(floats) for border in f.get("borders") or ()]
    splits += [(first_input[key] + place, border) for key, place, border in looked_up]
    hashes = [[h for h in set().union(*maps) if h is not None] for maps in tables.values()]
    values = [
        np.array([[table.get(h, table[None]) for h in [*known, None]] for table in maps]).T.ravel()
        for known, maps in zip(hashes, tables.values(), strict=True)
    ]
    lookups = Lookups(
        passed=np.arange(len(floats)),
        terms=np.array([term for key in tables for term in key], dtype=TERM),
        first_term=np.cumsum([0, *map(len, tables)]),
        hashes=np.array([h for known in hashes for h in known], dtype=np.uint64),
        first_hash=np.cumsum([0, *map(len, hashes)]),
        widths=widths,
        values=np.concatenate([[], *values]).astype(np.uint8),
    )
    inputs, borders = np.array(splits).reshape(-1, 2).T
    return inputs.astype(np.int32), borders.astype(np.float32), lookups


def _term(element: dict[str, Any], n_floats: int) -> tuple[float, int, int]:
    """Return one element of a statistic's combination of features as a row of ``TERM``."""
    if element["combination_element"] == "float_feature":
        return float(np.float32(element["border"])), element["float_feature_index"], EXCEEDS
    kind = EQUALS if "value" in element else ITSELF
    return element.get("value", 0.0), n_floats + element["cat_feature_index"], kind


def _bins(statistic: dict[str, Any], table: dict[str, Any]) -> dict[int | None, int]:
    """Return how many of a statistic's borders it exceeds for each hash, in CatBoost's rounding."""
    # The flat ``hash_map`` has a hash and then its counts, ``stride`` items in all, for each entry.
    # An entry of zeros is appended for the hashes that training never met.
    stride = table["hash_stride"]
    kind = statistic["ctr_type"]
    hashes = [int(h) for h in table["hash_map"][::stride]]
    counts = np.array([[*table["hash_map"][k::stride], 0] for k in range(1, stride)], dtype=float)
    total = counts.sum(axis=0)
    target = statistic["target_border_idx"]
    if kind in _COUNTS:
        numerator = counts[0]
        total = np.r_[np.full(len(hashes), table["counter_denominator"]), 0]
    elif kind in ("Borders", "Buckets"):
        numerator = counts[target + 1 :].sum(axis=0) if kind == "Borders" else counts[target]
    else:  # a mean of the target
        numerator, total = counts
    numerator = numerator.astype(np.float32)
    total = total.astype(np.float32)
    # "denomerator" is CatBoost's own spelling.
    share = (numerator + statistic["prior_numerator"]) / (total + statistic["prior_denomerator"])
    value = (share + statistic["shift"]) * statistic["scale"]
    bins = np.searchsorted(np.array(statistic["borders"], dtype=np.float32), value).tolist()
    return {h: k for h, k in zip([*hashes, None], bins, strict=True) if h != _EMPTY}


def _symmetric(
    trees: list[Any], inputs: np.ndarray, borders: np.ndarray, scale: float
) -> Symmetric:
    """Read oblivious trees, which make one split at each depth. Shallow ones are padded."""
    splits = [[split["split_index"] for split in tree["splits"] or ()] for tree in trees]
    depth = max(1, *map(len, splits))
    width = len(trees[0]["leaf_values"]) >> len(splits[0])  # values per leaf
    symmetric = Symmetric(
        inputs=np.zeros((len(trees), depth), dtype=np.int32),
        borders=np.full((len(trees), depth), np.inf, dtype=np.float32),
        values=np.zeros((len(trees), 2**depth, width)),
        first_score=np.zeros(len(trees), dtype=np.int64),
    )
    for t, (tree, by_depth) in enumerate(zip(trees, splits, strict=True)):
        symmetric["inputs"][t, : len(by_depth)] = inputs[by_depth]
        symmetric["borders"][t, : len(by_depth)] = borders[by_depth]
        symmetric["values"][t, : 2 ** len(by_depth)] = scale * np.reshape(
            tree["leaf_values"], (-1, width)
        )
    return symmetric


def _ensemble(trees: list[Any], inputs: np.ndarray, borders: np.ndarray, scale: float) -> Ensemble:
    """Read the trees of the growing policies "Depthwise" and "Lossguide"."""
    # Rows of NODE: threshold, input, left, right, and three fields that CatBoost does not need.
    nodes: list[tuple[Any, ...]] = []
    leaves = {}
    roots = [0]
    for tree in trees:
        queue = [tree]
        for node in queue:  # breadth first: the queue grows during the loop
            if "split" in node:
                split = node["split"]["split_index"]
                left = roots[-1] + len(queue)
                nodes.append((borders[split], inputs[split], left, left + 1, 0, 0, False))
                queue += [node["left"], node["right"]]
            else:
                leaves[len(nodes)] = np.atleast_1d(node["value"])
                nodes.append((0.0, 0, len(nodes), len(nodes), 0, 0, False))
        roots.append(len(nodes))
    values = np.zeros((len(nodes), len(leaves[len(nodes) - 1])))
    values[list(leaves)] = scale * np.array(list(leaves.values()))
    return Ensemble(
        nodes=np.array(nodes, dtype=NODE),
        members=np.zeros(1, dtype=np.uint8),
        values=values,
        roots=np.array(roots),
        first_score=np.zeros(len(trees), dtype=np.int64),
    )
