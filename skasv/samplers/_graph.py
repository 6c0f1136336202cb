"""A sampler that is a Bayesian network: it learns each column from a few others, its parents.

In ``_graphical``, ``_structure`` and ``_hidden`` shortlist the parents, ``_table`` and
``_regression`` are the two models of a column, and ``_pack`` and ``_kernel`` make the draws.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ._base import Training
from ._encoding import _redundancy
from ._graphical._columns import learn_columns
from ._graphical._pack import pack
from ._graphical._regression import Regression, fit_regression
from ._graphical._structure import MAX_PARENTS, Associations
from ._graphical._table import ProbabilityTable, fit_table
from ._learned import LearnedSampler
from ._mixture import MixtureSampler
from ._tags import SamplerTags

MAX_ROWS = 30_000  # a column with few parents gains little from more
MAX_CELLS = 2**21  # so that wide tables fit in about a minute
MAX_SWEEPS = 3  # of refinement, after which a sparse graph has all but forgotten the start
# Table entries that all sweeps may read for each column, which takes about as long as the rest of a
# draw. So a denser graph gets fewer sweeps, and keeps more of the mixture's start.
REFINING_WORK = 900
CLEAR_GAIN = 2.0  # standard errors by which a model must beat the one that is preferred


class GraphSampler(LearnedSampler):
    """Learn each column from a few earlier ones, and draw them in turn.

    A graph's edges are the first guess at each column's parents, and the data add or drop some.
    With layers or no ordering, the data choose them all. Each column becomes a smoothed table or
    a sparse sum of lines, curves, pairwise surfaces and effects of single values, whichever
    predicts left-out rows better.

    A hidden column with a known descendant starts from a mixture's draw, and a few
    Metropolis-Hastings steps move it toward what the graph implies. That part is approximate.

    Parameters
    ----------
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    parents_ : list of list of int
        The positions of the columns that each column is drawn from. Positions past the table's
        own are calendar parts of dates, or gaps between columns.

    Examples
    --------
    >>> import numpy as np
    >>> chain = np.random.default_rng(0).normal(size=(500, 4)).cumsum(axis=1)
    >>> GraphSampler(random_state=0).fit(chain).parents_
    [[], [0], [1], [2]]
    """

    graph_: dict[str, np.ndarray]
    starter_: LearnedSampler
    n_sweeps_: int
    blocks_: list[_redundancy.Block]

    def __init__(self, *, random_state: Any = None):
        self.random_state = random_state

    def __sampler_tags__(self) -> SamplerTags:
        return replace(super().__sampler_tags__(), smooth_along_paths=True)

    def _fit_columns(
        self, training: Training, starter: LearnedSampler | None = None
    ) -> dict[str, Any]:
        starter = starter or MixtureSampler()._fit_as_part(training)
        training = training.at_most(min(MAX_ROWS, MAX_CELLS // training.X.shape[1]))
        X = training.X.copy()
        categorical = training.n_levels > 0
        blocks = _redundancy.learn_blocks(X, training.groups)
        _redundancy.merge_blocks(blocks, X, np.zeros(X.shape, dtype=np.int16))
        for block in blocks:
            categorical[block["columns"][0]] = True
            X[:, block["columns"][1:]] = 0
        columns = learn_columns(X, training.weights, categorical)
        associations = Associations(columns, training.weights, training.evidence)
        order = associations.order(training.before)
        models = {k: fit_column(k, order[:n], associations, training) for n, k in enumerate(order)}
        # A move reads the column itself, and each of its children.
        work = sum(model.work * (1 + len(model.parents)) for model in models.values()) / len(models)
        return {
            "graph_": pack(columns, models, order),
            "parents_": [sorted(models[k].parents) for k in range(len(columns))],
            "starter_": starter,
            "blocks_": blocks,
            "n_sweeps_": min(MAX_SWEEPS, int(REFINING_WORK / max(work, 1))),
            "n_noise_": len(columns) + starter.n_noise_,
        }

    def _draw_columns(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        from ._graphical._kernel import draw_paths, read_rows, working_space

        graph, order = read_graph(self.graph_)
        n_columns = X.shape[1]
        merged = np.array(X, order="C")
        _redundancy.merge_blocks(self.blocks_, merged, steps)
        rows = read_rows(graph, order, merged, np.array(steps, dtype=np.int16, order="C"), n_steps)

        # A row needs a start if, at some step, a hidden column has a known descendant.
        _, known_from, descendant_known_from = rows
        started = (descendant_known_from < known_from).any(axis=1)
        starts: np.ndarray = np.zeros((0, n_columns))
        if started.any():
            its_noise = noise[started, :, n_columns:]
            starts = self.starter_.sample_path(X[started], steps[started], n_steps, its_noise)
            starts = starts.reshape(-1, n_columns)
            _redundancy.merge_blocks(self.blocks_, starts, np.zeros((1, n_columns)))
        starts = np.ascontiguousarray(starts.T).reshape(n_columns, -1, n_steps, noise.shape[1])
        refining = starts, np.cumsum(started) - 1, self.n_sweeps_

        out = np.empty((n_columns, len(X), n_steps, noise.shape[1]))
        noise = np.ascontiguousarray(noise[..., :n_columns])
        draw_paths(graph, order, rows, noise, *refining, working_space(n_columns), out)
        _redundancy.split_blocks(self.blocks_, out)
        return np.moveaxis(out, 0, -1)


def read_graph(packed: dict[str, np.ndarray]) -> tuple[Any, np.ndarray]:
    """Return the arrays that the kernels read, and the order of the columns."""
    views = [np.asarray(packed[name]).view() for name in ("layout", "numbers", "integers", "order")]
    for view in views:  # they may arrive read-only, and numba would compile again for each kind
        view.flags.writeable = False
    return tuple(views[:3]), views[3]


def fit_column(
    k: int, earlier: list[int], associations: Associations, training: Training
) -> ProbabilityTable | Regression:
    """Learn a column from some of the ``earlier`` ones.

    The parents that the user's graph states are kept, unless more of them clearly predict better.
    """
    columns = associations.columns
    edges = training.edges
    # A graph's parents suffice only if the columns are drawn in its direction.
    has_graph = edges is not None and not (edges & ~training.before).any()
    stated = []
    if edges is not None and has_graph and edges[:, k].sum() <= MAX_PARENTS:
        stated = [p for p in sorted(earlier) if edges[p, k] and columns[p].n_cells > 1]
    shortlist = associations.shortlist(k, stated, earlier, training.before[:, k])
    overlooked, corners = associations.overlooked(k, shortlist, earlier)
    shortlist += overlooked
    weights = training.weights_for(k, shortlist)

    def best_model(parents: list[int]) -> ProbabilityTable | Regression:
        table = fit_table(columns, k, parents, weights, training.entities)
        within = [corner for corner in corners if {*corner.parents} <= {*parents}]
        regression = parents and fit_regression(
            columns, k, parents, within, weights, training.entities
        )
        if not (regression and regression.parents):
            return table
        if regression.amounts:  # the scores are blind to the size of a miss, and a mean is not
            return table if is_clearly_better(table, regression) else regression
        return regression if regression.scores @ weights > table.scores @ weights else table

    def is_clearly_better(
        first: ProbabilityTable | Regression, second: ProbabilityTable | Regression
    ) -> bool:
        gains = first.scores - second.scores
        noise = np.sqrt(weights @ (gains - np.average(gains, weights=weights)) ** 2)
        return bool(gains @ weights > CLEAR_GAIN * noise)

    extended = best_model(shortlist)
    if not has_graph or shortlist == stated:
        return extended
    plain = best_model(stated)
    return extended if is_clearly_better(extended, plain) else plain
