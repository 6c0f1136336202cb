"""From a model that treelite has loaded to our arrays.

treelite parses the trees of scikit-learn, LightGBM and XGBoost into one format, which spares us
three parsers. Here its kinds of split become one: an input goes right if it exceeds a threshold, or
if it is not in a set.
"""

from typing import Any

import numpy as np

from .._read import NODE, Arrays, Ensemble, Unreadable, pack_sets

_CATEGORICAL_TEST = 2
_LESS = 2
_LESS_OR_EQUAL = 3  # treelite's TreeNodeType and Operator
_LINKS = {"multiclass_ova": "sigmoid", "identity_multiclass": "identity"}


def read_treelite(loaded: Any, truncates: bool = False) -> Arrays:
    """``truncates`` says that the library takes a category between -1 and 0 for 0."""
    header = loaded.get_header_accessor().get_field
    trees, sets = _read_trees(loaded)
    intercept = header("base_scores").astype(float)
    link = header("postprocessor")
    if link == "identity_multiclass" and trees["values"].shape[1] == 2:
        trees["values"] = trees["values"][:, 1:].copy()
        intercept = intercept[1:]
    nodes = trees["nodes"]
    splits = nodes["left"] != nodes["right"]
    if not splits.any():
        raise Unreadable("The trees have no splits.")
    used, nodes["input"][splits] = np.unique(nodes["input"][splits], return_inverse=True)
    levels = _rank_sets(nodes["input"][nodes["set_size"] > 0], sets, truncates)
    trees["members"] = pack_sets(nodes, sets)
    slope = float(str(header("sigmoid_alpha")[0]))  # treelite holds the decimal as float32
    return Arrays(used, intercept, _LINKS.get(link, link), trees, levels=levels, slope=slope)


def _rank_sets(
    inputs: np.ndarray, sets: list[np.ndarray], truncates: bool
) -> dict[int, np.ndarray]:
    """Replace each category by its rank, so that a code such as 98101 takes no more room than 1."""
    levels = {}
    for j in np.unique(inputs).tolist():
        of_input = np.flatnonzero(inputs == j)
        named = np.unique(np.concatenate([sets[k] for k in of_input]))
        for k in of_input:
            sets[k] = np.searchsorted(named, sets[k])
        bounds = np.nextafter(np.column_stack([named, named + 1]).astype(float), -np.inf)
        if truncates:
            bounds[named == 0, 0] = -1
        levels[j] = bounds.ravel()
    return levels


def _read_trees(loaded: Any) -> tuple[Ensemble, list[np.ndarray]]:
    header = loaded.get_header_accessor().get_field
    width = int(np.prod(header("leaf_vector_shape")))
    first_score = header("target_id").clip(0) * header("num_class").max()
    first_score = first_score + header("class_id").clip(0)
    order = np.argsort(first_score, kind="stable")
    nodes = []
    values = []
    sets = []
    roots = [0]
    for tree in order.tolist():
        field = loaded.get_tree_accessor(tree).get_field
        tree_nodes, tree_sets = _read_nodes(field)
        tree_nodes["left"] += roots[-1]
        tree_nodes["right"] += roots[-1]
        sets += tree_sets
        nodes.append(tree_nodes)
        values.append(_read_values(field, width))
        roots.append(roots[-1] + len(tree_nodes))
    every_value = np.concatenate(values)
    if header("average_tree_output")[0]:
        every_value /= len(order) / len(np.unique(first_score))
    trees = Ensemble(
        nodes=np.concatenate(nodes, dtype=NODE),
        members=np.zeros(1, dtype=np.uint8),
        values=every_value,
        roots=np.array(roots),
        first_score=first_score[order].astype(np.int64),
    )
    return trees, sets


def _read_nodes(field: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    left = field("cleft")
    right = field("cright")
    is_leaf = left < 0
    by_set = field("node_type") == _CATEGORICAL_TEST
    test = field("cmp")
    if not (is_leaf | by_set | (test == _LESS) | (test == _LESS_OR_EQUAL)).all():
        raise Unreadable("The trees have a kind of split that skasv does not know.")
    swapped = by_set & (field("category_list_right_child") > 0)
    nodes = np.zeros(len(left), dtype=NODE)
    nodes["left"] = np.where(is_leaf, np.arange(len(left)), np.where(swapped, right, left))
    nodes["right"] = np.where(is_leaf, np.arange(len(left)), np.where(swapped, left, right))
    nodes["missing_right"] = (field("default_left") > 0) == swapped
    nodes["input"] = np.where(is_leaf, 0, field("split_index"))
    nodes["set_size"] = by_set
    threshold = field("threshold").astype(float)
    nodes["threshold"] = np.where(test == _LESS, np.nextafter(threshold, -np.inf), threshold)
    if not by_set.any():
        return nodes, []
    listed, begin, end = (field(f"category_list{part}") for part in ("", "_begin", "_end"))
    return nodes, [listed[begin[k] : end[k]].astype(np.int64) for k in np.flatnonzero(by_set)]


def _read_values(field: Any, width: int) -> np.ndarray:
    vectors = field("leaf_vector")
    if not len(vectors):
        return field("leaf_value").astype(float)[:, None]
    first = field("leaf_vector_begin").astype(np.intp).clip(max=len(vectors) - width)
    return vectors[first[:, None] + np.arange(width)].astype(float)
