"""Read the trees of every library into one array of nodes, through treelite."""

import json
from copy import copy
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np
from scipy.special import expit

from ._unwrap import CALLED, Parts, Unreadable

# A numeric split sends an input right if it exceeds the threshold. A split with ``set_size`` above
# zero sends it left if ``members[set_start + input]`` is set. A leaf is its own child.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("input", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("set_start", "i4"),
        ("set_size", "i4"),
        ("missing_right", "?"),
    ],
    align=True,
)
_CATEGORICAL_TEST, _LESS, _LESS_OR_EQUAL = 2, 2, 3  # treelite's TreeNodeType and Operator


class Ensemble(TypedDict):
    """Trees whose leaves add up to raw scores.

    Tree t has the nodes from ``roots[t]`` to ``roots[t + 1]``, and adds its leaf's row of
    ``values`` to the scores from ``first_score[t]`` on. Trees are sorted by ``first_score``.
    """

    nodes: np.ndarray
    members: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    first_score: np.ndarray


class Reading(TypedDict):
    """A model from its inputs on.

    It reads the columns ``used`` of what the earlier steps give it, and numbers them in that
    order. ``categories`` lists the levels of each pandas category column as the model coded them.
    Either ``trees`` or ``coefficients`` (n_used, n_scores) is set, unless the model is ``CALLED``.
    """

    trees: Ensemble | None
    coefficients: np.ndarray | None
    intercept: np.ndarray
    link: str
    used: np.ndarray
    categories: list[list[Any]] | None


def read_model(parts: Parts) -> Reading:
    """Return the arrays of the model at the end of the steps."""
    if parts.family == "linear":
        return _read_linear(parts.final)
    if parts.family == CALLED:
        return Reading(
            trees=None,
            coefficients=None,
            intercept=np.zeros(1),
            link=CALLED,
            used=np.arange(parts.final.n_features_in_),
            categories=None,
        )
    loaded, categories = _LOADERS[parts.family](parts.final)
    header = loaded.get_header_accessor().get_field
    trees = _read_trees(loaded)
    intercept, link = header("base_scores").astype(float), header("postprocessor")
    if link == "sigmoid":  # so that the raw score is the log odds
        slope = float(str(header("sigmoid_alpha")[0]))  # treelite holds the decimal as float32
        trees["values"] *= slope
        intercept = intercept * slope
    if link == "identity_multiclass" and trees["values"].shape[1] == 2:
        trees["values"], intercept = trees["values"][:, 1:].copy(), intercept[1:]
    nodes = trees["nodes"]
    splits = nodes["left"] != nodes["right"]
    if not splits.any():
        raise Unreadable("The trees have no splits.")
    used, nodes["input"][splits] = np.unique(nodes["input"][splits], return_inverse=True)
    return Reading(
        trees=trees,
        coefficients=None,
        intercept=intercept,
        link=link,
        used=used,
        categories=categories,
    )


def read_histogram_boosting(model: Any) -> tuple[Ensemble, float]:
    """Return the trees and the intercept of a regressor that the library trained itself."""
    loaded, _ = _load_histogram(model)
    return _read_trees(loaded), float(loaded.get_header_accessor().get_field("base_scores")[0])


def round_like_xgboost(reading: Reading) -> None:
    """Make the sums run in float32 from the intercept on, which gives XGBoost's very digits."""
    trees, intercept = reading["trees"], reading["intercept"].astype(np.float32)
    assert trees is not None
    if reading["link"] == "sigmoid":  # it stores a probability, and takes the log odds in float32
        odds_against = 1 / expit(reading["intercept"]).astype(np.float32) - 1
        intercept = -np.log(odds_against.astype(float)).astype(np.float32)
    values = trees["values"] = trees["values"].astype(np.float32)
    for score, tree in zip(*np.unique(trees["first_score"], return_index=True), strict=True):
        values[trees["roots"][tree] : trees["roots"][tree + 1]] += intercept[score:][
            : values.shape[1]
        ]
    reading["intercept"] = np.zeros_like(intercept)


def _read_linear(model: Any) -> Reading:
    coefficients = np.atleast_2d(np.asarray(model.coef_, dtype=float)).T
    n_scores, link = coefficients.shape[1], "identity"
    if hasattr(model, "predict_proba"):
        link = "sigmoid" if n_scores == 1 else "softmax"
    return Reading(
        trees=None,
        coefficients=coefficients,
        intercept=np.zeros(n_scores) + model.intercept_,
        link=link,
        used=np.arange(len(coefficients)),
        categories=None,
    )


def _read_trees(loaded: Any) -> Ensemble:
    header = loaded.get_header_accessor().get_field
    width = int(np.prod(header("leaf_vector_shape")))
    first_score = header("target_id").clip(0) * header("num_class").max()
    first_score = first_score + header("class_id").clip(0)
    order = np.argsort(first_score, kind="stable")
    nodes, values, roots = [], [], [0]
    members: list[np.ndarray] = []
    n_members = 0
    for tree in order.tolist():
        field = loaded.get_tree_accessor(tree).get_field
        own, sets = _read_nodes(field)
        own["left"] += roots[-1]
        own["right"] += roots[-1]
        own["set_start"] += n_members
        n_members += sum(map(len, sets))
        members += sets
        nodes.append(own)
        values.append(_read_values(field, width))
        roots.append(roots[-1] + len(own))
    every_value = np.concatenate(values)
    if header("average_tree_output")[0]:
        every_value /= len(order) / len(np.unique(first_score))
    return Ensemble(
        nodes=np.concatenate(nodes, dtype=NODE),
        members=np.concatenate([*members, np.zeros(1, dtype=bool)]),
        values=every_value,
        roots=np.array(roots),
        first_score=first_score[order].astype(np.int64),
    )


def _read_nodes(field: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    left, right = field("cleft"), field("cright")
    is_leaf, by_set = left < 0, field("node_type") == _CATEGORICAL_TEST
    test = field("cmp")
    if not (is_leaf | by_set | (test == _LESS) | (test == _LESS_OR_EQUAL)).all():
        raise Unreadable("The trees have a kind of split that skasv does not know.")
    swapped = by_set & (field("category_list_right_child") > 0)
    nodes = np.zeros(len(left), dtype=NODE)
    nodes["left"] = np.where(is_leaf, np.arange(len(left)), np.where(swapped, right, left))
    nodes["right"] = np.where(is_leaf, np.arange(len(left)), np.where(swapped, left, right))
    nodes["missing_right"] = (field("default_left") > 0) == swapped
    nodes["input"] = np.where(is_leaf, 0, field("split_index"))
    threshold = field("threshold").astype(float)
    nodes["threshold"] = np.where(test == _LESS, np.nextafter(threshold, -np.inf), threshold)
    if not by_set.any():
        return nodes, []
    listed, begin, end = (field(f"category_list{part}") for part in ("", "_begin", "_end"))
    sets = [np.bincount(listed[begin[k] : end[k]], minlength=1) > 0 for k in np.flatnonzero(by_set)]
    nodes["set_size"][by_set] = [len(members) for members in sets]
    nodes["set_start"] = np.cumsum(nodes["set_size"]) - nodes["set_size"]
    return nodes, sets


def _read_values(field: Any, width: int) -> np.ndarray:
    vectors = field("leaf_vector")
    if not len(vectors):
        return field("leaf_value").astype(float)[:, None]
    first = field("leaf_vector_begin").astype(np.intp).clip(max=len(vectors) - width)
    return vectors[first[:, None] + np.arange(width)].astype(float)


def _load_forest(model: Any) -> tuple[Any, None]:
    import treelite.sklearn

    loaded = treelite.sklearn.import_model(model)
    return loaded, None


def _load_tree(tree: Any) -> tuple[Any, None]:
    """treelite takes no single tree, so make it a forest of one."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = (RandomForestClassifier if hasattr(tree, "classes_") else RandomForestRegressor)(1)
    for name in ("n_features_in_", "n_outputs_", "n_classes_"):
        setattr(forest, name, getattr(tree, name, None))
    forest.estimators_ = [tree]
    return _load_forest(forest)


def _load_histogram(model: Any) -> tuple[Any, None]:
    """Leave out the model's encoder, which treelite refuses for text; ``_inputs`` applies it."""
    bare = copy(model)
    bare._preprocessor = None
    return _load_forest(bare)


def _load_lightgbm(model: Any) -> tuple[Any, Any]:
    import treelite.frontend

    booster = getattr(model, "booster_", model)
    for option in ("linear_tree", "zero_as_missing", "pred_early_stop"):
        if booster.params.get(option):
            raise Unreadable(f"skasv does not read LightGBM models with {option}.")
    return treelite.frontend.from_lightgbm(booster), booster.pandas_categorical


def _load_xgboost(model: Any) -> tuple[Any, Any]:
    import treelite.frontend

    booster = model
    if hasattr(model, "get_booster"):
        if model.missing is not None and not np.isnan(model.missing):
            raise Unreadable("skasv does not read XGBoost models with a number as `missing`.")
        booster = model.get_booster()
        if hasattr(model, "best_iteration"):
            booster = booster[: model.best_iteration + 1]
    if "c" not in (booster.feature_types or ()):
        return treelite.frontend.from_xgboost(booster), None
    # treelite refuses a model that stores its levels, so take them out; ``_inputs`` applies them.
    document = json.loads(booster.save_raw("json"))
    trees = document["learner"]["gradient_booster"]
    stored = trees.get("gbtree", trees)["model"].pop("cats", {}).get("enc")
    categories = stored and [
        _xgboost_levels(levels)
        for levels, kind in zip(stored, booster.feature_types, strict=True)
        if kind == "c"
    ]
    return treelite.frontend.from_xgboost_json(json.dumps(document)), categories or None


def _xgboost_levels(stored: dict[str, Any]) -> list[Any]:
    if "offsets" not in stored:
        return stored["values"]
    text = bytes(byte % 256 for byte in stored["values"])
    return [text[start:stop].decode() for start, stop in pairwise(stored["offsets"])]


_LOADERS: dict[str, Any] = {
    "tree": _load_tree,
    "forest": _load_forest,
    "histogram": _load_histogram,
    "lightgbm": _load_lightgbm,
    "xgboost": _load_xgboost,
}
