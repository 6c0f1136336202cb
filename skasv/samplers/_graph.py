"""A sampler that learns each column from a few others."""

from dataclasses import replace
from typing import Any

import numpy as np

from ._base import Training
from ._encoding import _redundancy
from ._graphical._columns import Column
from ._graphical._pack import pack
from ._graphical._regression import Regression, fit_regression
from ._graphical._structure import MAX_PARENTS, Associations
from ._graphical._table import Table, fit_table
from ._learned import LearnedSampler
from ._mixture import MixtureSampler
from ._tags import SamplerTags

MAX_ROWS = 30_000  # a column with few parents gains little from more
MAX_CELLS = 2**21  # so that wide tables fit in about a minute
N_SWEEPS = 3  # of refinement, after which a sparse graph has all but forgotten the start
# Table entries that a sweep reads for each column. A denser graph would need many times the model's
# own time, and held-out rows show no gain over the mixture's start there.
MAX_REFINING_WORK = 200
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
    blocks_: list[dict[str, Any]]

    def __init__(self, *, random_state: Any = None):
        self.random_state = random_state

    def __sampler_tags__(self) -> SamplerTags:
        return replace(super().__sampler_tags__(), smooth_along_paths=True)

    def _fit_columns(
        self, training: Training, starter: LearnedSampler | None = None
    ) -> dict[str, Any]:
        starter = starter or MixtureSampler()._fit_as_part(training)
        training = training.at_most(min(MAX_ROWS, MAX_CELLS // training.X.shape[1]))
        X, categorical = training.X.copy(), training.n_levels > 0
        blocks = _redundancy.learn_blocks(X, training.groups)
        _redundancy.merge_blocks(blocks, X, np.zeros(X.shape, dtype=np.int16))
        for block in blocks:
            categorical[block["columns"][0]], X[:, block["columns"][1:]] = True, 0
        columns = [
            Column.learn(x, training.weights, c) for x, c in zip(X.T, categorical, strict=True)
        ]
        associations = Associations(columns, training.weights, training.evidence)
        order, models = associations.order(training.before), {}
        for place, k in enumerate(order):
            models[k] = fit_column(columns, k, order[:place], associations, training)
        # A move reads the column itself, and each of its children.
        work = sum(model.work * (1 + len(model.parents)) for model in models.values()) / len(models)
        return {
            "graph_": pack(columns, models, order),
            "parents_": [sorted(models[k].parents) for k in range(len(columns))],
            "starter_": starter,
            "blocks_": blocks,
            "n_sweeps_": N_SWEEPS * (work <= MAX_REFINING_WORK),
            "n_noise_": len(columns) + starter.n_noise_,
        }

    def _draw_columns(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        from ._graphical._kernel import draw_paths, read_rows, working_space

        graph, order = read_graph(self.graph_)
        merged, own_steps = np.array(X, order="C"), np.array(steps, dtype=np.int16, order="C")
        _redundancy.merge_blocks(self.blocks_, merged, own_steps)
        rows = read_rows(graph, order, merged, own_steps, n_steps)
        needs_start, n_columns = (rows[2] < rows[1]).any(axis=1), X.shape[1]
        starts = np.zeros((0, n_steps, noise.shape[1], n_columns))
        if needs_start.any():
            given = X[needs_start], steps[needs_start], n_steps, noise[needs_start, :, n_columns:]
            starts = self.starter_.sample_path(*given)
            self._merge_starts(starts)
        out = np.empty((n_columns, len(X), n_steps, noise.shape[1]))
        own_noise = np.ascontiguousarray(noise[..., :n_columns])
        starts, start_of = (
            np.ascontiguousarray(np.moveaxis(starts, -1, 0)),
            np.cumsum(needs_start) - 1,
        )
        refining = starts, start_of, self.n_sweeps_
        draw_paths(graph, order, rows, own_noise, *refining, working_space(n_columns), out)
        _redundancy.split_blocks(self.blocks_, out)
        return np.moveaxis(out, 0, -1)

    def _merge_starts(self, starts: np.ndarray) -> None:
        if self.blocks_:
            flat = starts.reshape(-1, starts.shape[-1]).copy()
            _redundancy.merge_blocks(self.blocks_, flat, np.zeros(flat.shape, dtype=np.int16))
            starts[:] = flat.reshape(starts.shape)


def read_graph(packed: dict[str, np.ndarray]) -> tuple[Any, np.ndarray]:
    """Return the arrays that the kernels read, and the order of the columns."""
    views = [np.asarray(packed[name]).view() for name in ("layout", "numbers", "integers", "order")]
    for view in views:  # they may arrive read-only, and numba would compile again for each kind
        view.flags.writeable = False
    return tuple(views[:3]), views[3]


def fit_column(
    columns: list[Column],
    k: int,
    earlier: list[int],
    associations: Associations,
    training: Training,
) -> Table | Regression:
    """Learn a column from some of the ``earlier`` ones, which must be learned already."""
    model = _choose_model(columns, k, earlier, associations, training)
    if isinstance(model, Regression) and model.amounts:
        columns[k].scale = model.amounts.scale  # children are often linear in it too
    return model


def _choose_model(
    columns: list[Column],
    k: int,
    earlier: list[int],
    associations: Associations,
    training: Training,
) -> Table | Regression:
    edges = training.edges
    if edges is not None and (edges & ~training.before).any():
        edges = None  # a graph's parents suffice only if the columns are drawn in its direction

    entities = training.entities if np.bincount(training.entities).max() > 1 else None

    def best_model(parents: list[int]) -> Table | Regression:
        table = fit_table(columns, k, parents, weights, entities)
        within = [corner for corner in corners if {*corner.parents} <= {*parents}]
        regression = (
            fit_regression(columns, k, parents, within, weights, entities) if parents else None
        )
        if regression is None or not regression.parents:
            return table
        if regression.amounts:  # the scores are blind to the size of a miss, and a mean is not
            return table if is_clearly_better(table, regression) else regression
        return regression if regression.scores @ weights > table.scores @ weights else table

    def is_clearly_better(first: Table | Regression, second: Table | Regression) -> bool:
        gains = first.scores - second.scores
        noise = np.sqrt(weights @ (gains - np.average(gains, weights=weights)) ** 2)
        return bool(gains @ weights > CLEAR_GAIN * noise)

    stated = [] if edges is None else np.flatnonzero(edges[:, k]).tolist()
    stated = (
        [p for p in stated if p in earlier and columns[p].n_cells > 1]
        if len(stated) <= MAX_PARENTS
        else []
    )
    shortlist = associations.shortlist(k, stated, earlier, training.before[:, k])
    more, corners = associations.overlooked(k, shortlist, earlier)
    shortlist += more
    weights = training.weights_for(k, shortlist)
    if edges is None or shortlist == stated:
        return best_model(shortlist)
    plain, extended = best_model(stated), best_model(shortlist)
    return extended if is_clearly_better(extended, plain) else plain
