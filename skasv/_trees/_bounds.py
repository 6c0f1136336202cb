"""Check that a model's arrays fit together, before compiled code gets them.

Compiled code checks no index. If a new release of a library changed its format, a kernel could
read astray or never end. Such a model is called as a black box instead.
"""

import numpy as np

from ._read import Arrays, Ensemble, Unreadable, count_inputs


def check_bounds(arrays: Arrays) -> None:
    """Refuse arrays with which a kernel could read astray, or never end."""
    n_inputs = count_inputs(arrays.used, arrays.lookups)
    n_scores = len(arrays.intercept)
    sound = []
    if (trees := arrays.trees) is not None:
        sound += _check_trees(trees, n_inputs, n_scores)
    if (symmetric := arrays.symmetric) is not None:
        n_trees, depth = symmetric["inputs"].shape
        sound += [
            symmetric["borders"].shape == (n_trees, depth),
            symmetric["values"].shape == (n_trees, 2**depth, n_scores),
            np.array_equal(symmetric["first_score"], np.zeros(n_trees)),
            _within(symmetric["inputs"], n_inputs),
        ]
    if arrays.coefficients is not None:
        sound.append(arrays.coefficients.shape == (n_inputs, n_scores))
    if (lookups := arrays.lookups) is not None:
        widths = lookups["widths"]
        sound += [
            _within(np.r_[lookups["passed"], lookups["terms"]["number"]], len(arrays.used)),
            _are_starts(lookups["first_term"], len(widths), len(lookups["terms"])),
            _are_starts(lookups["first_hash"], len(widths), len(lookups["hashes"])),
            len(lookups["values"]) == (np.diff(lookups["first_hash"]) + 1) @ widths,
        ]
    if not all(sound):
        raise Unreadable("The arrays that were read do not fit together.")


def _check_trees(trees: Ensemble, n_inputs: int, n_scores: int) -> list[bool]:
    nodes = trees["nodes"]
    roots = trees["roots"]
    first_score = trees["first_score"]
    if not _are_starts(roots, len(first_score), len(nodes)) or not np.diff(roots).all():
        return [False]
    positions = np.arange(len(nodes))
    tree_of = np.repeat(np.arange(len(roots) - 1), np.diff(roots))
    splits = (nodes["left"] != positions) | (nodes["right"] != positions)
    children = np.r_[nodes["left"][splits], nodes["right"][splits]]
    width = trees["values"].shape[1]
    return [
        # No node has two parents and no root has one, so a walk ends, and stays in its tree.
        _within(children, len(nodes))
        and np.bincount(np.r_[children, roots[:-1]]).max() == 1
        and np.array_equal(tree_of[children], np.tile(tree_of[splits], 2)),
        _within(nodes["input"], n_inputs),
        _within(nodes["set_start"], 2**31) and _within(nodes["set_size"], 2**31),
        _within(nodes["set_start"] + nodes["set_size"].astype(int), 8 * len(trees["members"]) + 1),
        len(trees["values"]) == len(nodes),
        np.array_equal(np.unique(first_score), np.arange(0, n_scores, width)),
        n_scores % width == 0 and bool((np.diff(first_score) >= 0).all()),
    ]


def _within(positions: np.ndarray, size: int) -> bool:
    return bool(((positions >= 0) & (positions < size)).all())


def _are_starts(starts: np.ndarray, n_parts: int, size: int) -> bool:
    ends_fit = len(starts) == n_parts + 1 and starts[0] == 0 and starts[-1] == size
    return bool(ends_fit and (np.diff(starts) >= 0).all())
