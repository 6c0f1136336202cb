"""One plain view of any model that was read, for code that sends probabilities down its trees.

Libraries differ in how they store trees, and in what lies between a table and a split: a
Pipeline's steps, codes of categories, rounding, CatBoost's target statistics. This view hides all
of that. A model is binary trees whose splits point at a list of distinct *tests*, or else a sum of
one *term* for each column, and both can be evaluated on rows of the table's codes.

*Codes* are the table's cells as floats, and *inputs* are what the splits compare or the
coefficients multiply. The learned game's mean-field pass (``_learned``) works on this view.
"""

import numpy as np

from .._table import Rows
from ._read import CALLED, Ensemble
from ._shortcut import Shortcut


def flatten(shortcut: Shortcut, codes: np.ndarray) -> "FlatTrees | FlatTerms | None":
    """Return the plain view of a model, or None if its final estimator is a black box.

    ``codes`` are a few thousand typical rows. They show which columns a test depends on where that
    cannot be traced, as after a step that mixes columns.
    """
    if shortcut.reading["link"] == CALLED:
        return None
    if shortcut.trees is None:
        return FlatTerms(shortcut)
    return FlatTrees(shortcut, _find_input_columns(shortcut, codes))


class FlatTrees:
    """Binary trees whose leaves add up to raw scores, which ``Shortcut.outputs_of`` takes.

    All of it follows from the two arguments, so only ``input_columns`` needs to be stored.

    Parameters
    ----------
    shortcut : Shortcut
    input_columns : bool ndarray of shape (n_inputs, n_columns)
        Marks the columns of the table that each input depends on.

    Attributes
    ----------
    roots : ndarray of shape (n_trees + 1,)
        Tree t has the nodes from ``roots[t]`` to ``roots[t + 1]``, in breadth-first order.
    left, right : ndarray of shape (n_nodes,)
        The children, which come after their parent and side by side. Both are -1 at a leaf.
    test : ndarray of shape (n_nodes,)
        The index of each split's test, and -1 at a leaf. Splits that ask the same share a test.
    values : ndarray of shape (n_nodes, width)
        What each leaf adds to the scores from its tree's ``first_score`` on; zero at a split.
    first_score : ndarray of shape (n_trees,)
        The first of the ``width`` scores that each tree adds to, such as that of its class.
    n_scores : int
        How many raw scores the model has.
    test_columns : ndarray of shape (n_tests, n_columns)
        Marks the columns of the table that each test depends on.
    """

    def __init__(self, shortcut: Shortcut, input_columns: np.ndarray):
        trees = shortcut.trees
        assert trees is not None
        self.shortcut = shortcut
        self.input_columns = input_columns
        self.first_score = trees["first_score"]
        self.n_scores = len(shortcut.reading["intercept"])

        order, self.roots = _breadth_first(trees)
        position = np.zeros(len(trees["nodes"]), dtype=np.int32)
        position[order] = np.arange(len(order))
        nodes = trees["nodes"][order]
        is_split = nodes["left"] != nodes["right"]  # in an Ensemble, a leaf is its own child
        self.left = np.where(is_split, position[nodes["left"]], -1)
        self.right = np.where(is_split, position[nodes["right"]], -1)
        self.values = np.where(is_split[:, None], 0.0, trees["values"][order].astype(float))

        self._members = trees["members"]  # the bitsets of the categorical splits
        self._tests, test_of_split = _distinct_tests(nodes[is_split], self._members)
        self.test = np.full(len(nodes), -1, dtype=np.int32)
        self.test[is_split] = test_of_split
        self.test_columns = input_columns[self._tests["input"]]

    def goes_right(self, rows: Rows | np.ndarray, tests: np.ndarray | None = None) -> np.ndarray:
        """Tell which way real rows, or rows of codes, go at all tests or at those listed.

        The result has shape (n_tests, n_rows).
        """
        from ._kernels import run_tests  # imports numba

        by_input = np.ascontiguousarray(_inputs(self.shortcut, rows).T, dtype=float)
        chosen = self._tests if tests is None else self._tests[tests]
        return run_tests(chosen, self._members, by_input)


class FlatTerms:
    """A linear model, as one term for each column.

    That is always possible, since a linear model after a step that mixes columns is not read.
    """

    def __init__(self, shortcut: Shortcut):
        self.shortcut = shortcut
        self.n_scores = len(shortcut.reading["intercept"])

    def terms(self, rows: Rows | np.ndarray) -> np.ndarray:
        """Return the terms of real rows, or of rows of codes, as (n_rows, n_columns, n_scores).

        Their sum over the columns is the raw score that ``Shortcut.outputs_of`` takes.
        """
        columns = self.shortcut.state["columns"]
        coefficients = self.shortcut.reading["coefficients"]
        assert columns is not None and coefficients is not None
        inputs = _inputs(self.shortcut, rows)
        terms = np.zeros((len(inputs), len(self.shortcut.table.columns), self.n_scores))
        for column in np.unique(columns):
            terms[:, column] = inputs[:, columns == column] @ coefficients[columns == column]
        return terms


def _inputs(shortcut: Shortcut, rows: Rows | np.ndarray) -> np.ndarray:
    """Return what the trees compare or the coefficients multiply, as (n_rows, n_inputs)."""
    if isinstance(rows, Rows):
        return shortcut.inputs_from(shortcut.numbers_of(rows))
    return shortcut.inputs_from(shortcut.numbers_of_codes(rows))


def _find_input_columns(shortcut: Shortcut, codes: np.ndarray) -> np.ndarray:
    """Mark the columns that each input depends on, in an array of shape (n_inputs, n_columns)."""
    n_columns = codes.shape[1]
    if (columns := shortcut.state["columns"]) is not None:
        return columns[:, None] == np.arange(n_columns)
    # Shuffle one column at a time, and see which inputs change.
    inputs = _inputs(shortcut, codes)
    permutation = np.random.default_rng(0).permutation(len(codes))
    depends = np.empty((inputs.shape[1], n_columns), dtype=bool)
    for column in range(n_columns):
        shuffled = codes.copy()
        shuffled[:, column] = codes[permutation, column]
        after = _inputs(shortcut, shuffled)
        same = (after == inputs) | (np.isnan(after) & np.isnan(inputs))
        depends[:, column] = ~same.all(axis=0)
    return depends


def _breadth_first(trees: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    """List the nodes that can be reached, tree by tree, and say where each tree starts."""
    nodes = trees["nodes"]
    by_depth = [trees["roots"][:-1]]
    while len(by_depth[-1]):
        parents = nodes[by_depth[-1]]
        parents = parents[parents["left"] != parents["right"]]
        by_depth.append(np.column_stack([parents["left"], parents["right"]]).ravel())
    reached = np.concatenate(by_depth)
    tree_of_node = np.searchsorted(trees["roots"], reached, side="right") - 1
    roots = np.r_[0, np.cumsum(np.bincount(tree_of_node))]
    return reached[np.argsort(tree_of_node, kind="stable")], roots


def _distinct_tests(splits: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one split for each distinct test, sorted by input, and the test of each split.

    A test's criterion is its threshold or, at a categorical split, an id of its set of categories.
    """
    bits = np.unpackbits(members, bitorder="little")
    criterion = splits["threshold"].copy()
    set_ids: dict[bytes, int] = {}
    by_set = splits["set_size"] > 0
    for k in np.flatnonzero(by_set):
        bitset = bits[splits["set_start"][k] :][: splits["set_size"][k]].tobytes()
        criterion[k] = set_ids.setdefault(bitset, len(set_ids))
    keys = np.column_stack([splits["input"], by_set, splits["missing_right"], criterion])
    _, first, test_of_split = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return splits[first], test_of_split.ravel()
