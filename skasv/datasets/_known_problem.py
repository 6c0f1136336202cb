"""Explanation problems whose true ASVs are known.

A problem is a random process (``_mixture`` or ``_graph``) and a random model of its rows
(``_logistic``). Since the process can draw from its own conditionals, ``_truth`` computes the
values that an explainer with a perfect sampler would give.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from sklearn.utils import Bunch

from ._graph import GraphProcess
from ._inputs import Seed, check_count, import_pandas, make_generator
from ._logistic import random_model
from ._mixture import MixtureProcess
from ._process import N_PILOT, Columns, Process
from ._truth import N_REPLICATES, coalition_weights, true_values

if TYPE_CHECKING:
    import pandas as pd

# n_samples, n_features, n_draws. A harder process gets more rows to be learned from. A mixture
# needs fewer draws, since it repeats them for each cluster.
_DEFAULTS = {
    "gaussian": (2_000, 10, 2_048),
    "clusters": (5_000, 10, 1_024),
    "graph": (10_000, 12, 4_096),
}
_MAX_FEATURES = 32  # Refuses a hopeless size before a process is built for it.
_MAX_DRAWS = 2**22  # One row's draws are held in memory together.
_MAX_TOTAL_DRAWS = 4 * 10**9  # Past this, the caller would wait for minutes.


class KnownProblem(Bunch):
    """A Bunch whose `values` attribute is the entry of that name, not the dict method."""

    @property
    def values(self) -> np.ndarray:
        return self["values"]


def make_known_problem(
    kind: Literal["gaussian", "clusters", "graph"],
    *,
    n_samples: int | None = None,
    n_features: int | None = None,
    n_explain: int = 100,
    ordered: bool = True,
    n_draws: int | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Generate data, a model and the true distal ASVs of that model.

    The data come from a random process whose conditionals are known exactly, so `values` is
    what an explainer with a perfect sampler would return. Default sizes take a few seconds.

    Parameters
    ----------
    kind : {"gaussian", "clusters", "graph"}
        - "gaussian": correlated standard normals, in two layers.
        - "clusters": a mixture of four Gaussians with every other column skewed, in two layers.
        - "graph": a causal graph with non-linear effects over string categories, reals, counts,
          skewed positives and integers that are mostly zero.
    n_samples : int, default=None
        Training rows. By default 2,000 ("gaussian"), 5,000 ("clusters") or 10,000 ("graph").
    n_features : int, default=None
        Columns, at least 2. By default 10, or 12 for "graph". The cost grows exponentially, and
        a size with more than 16,384 valid coalitions is refused.
    n_explain : int, default=100
        Rows to explain, drawn apart from the training rows.
    ordered : bool, default=True
        If False, there is no ordering and `values` are ordinary conditional Shapley values.
        Not available for "graph", where causes cannot be drawn exactly given their effects.
    n_draws : int, default=None
        Sobol draws for each row and coalition (and cluster): a power of two, at least 4. By
        default 2,048 ("gaussian"), 1,024 ("clusters") or 4,096 ("graph"), and a quarter of
        that without an ordering. More draws lower `noise`.
    random_state : int, Generator, RandomState or None, default=None
        Pass an int for a reproducible problem. The process and the model then depend only on
        `kind` and `n_features`, and the rows to explain also on `n_explain`.

    Returns
    -------
    problem : sklearn.utils.Bunch
        X_train : pandas.DataFrame of shape (n_samples, n_features)
            Rows to fit an explainer on.
        X_explain : pandas.DataFrame of shape (n_explain, n_features)
            Rows to explain.
        model : callable
            From a pandas frame to one probability for each row: the sigmoid of linear terms,
            a few products of pairs and level effects. It can be pickled.
        causal_ordering : list of lists, dict or None
            Layers, or for "graph" a dict from parent to children. None unless `ordered`.
        values : ndarray of shape (n_explain, n_features)
            The true ASVs. A row sums to its prediction minus the population's mean prediction.
        noise : float
            The measured sampling error of `values`, as ``norm(error) / norm(values)``.

    Examples
    --------
    >>> from skasv.datasets import make_known_problem
    >>> problem = make_known_problem("gaussian", n_features=4, n_explain=5, random_state=0)
    >>> problem.causal_ordering
    [['x0'], ['x1', 'x2', 'x3']]
    >>> problem.values.shape
    (5, 4)
    >>> problem.noise < 0.01
    True
    """
    pandas = import_pandas("make_known_problem")
    if kind not in _DEFAULTS:
        raise ValueError(f"kind must be one of {list(_DEFAULTS)}, got {kind!r}.")
    if kind == "graph" and not ordered:
        raise ValueError(
            "kind='graph' has true values only under its own ordering. "
            "Use 'gaussian' or 'clusters' with ordered=False."
        )
    samples, features, draws = _DEFAULTS[kind]
    if not ordered:
        draws //= 4  # There are many more coalitions to pay for, and to average the noise over.
    n_samples = check_count("n_samples", samples if n_samples is None else n_samples)
    n_features = check_count("n_features", features if n_features is None else n_features, 2)
    n_draws = check_count("n_draws", draws if n_draws is None else n_draws, N_REPLICATES)
    n_explain = check_count("n_explain", n_explain)
    if n_features > _MAX_FEATURES:
        raise ValueError(f"n_features={n_features} has too many coalitions. Lower n_features.")
    if n_draws.bit_count() != 1 or n_draws > _MAX_DRAWS:
        raise ValueError(f"n_draws must be a power of two up to {_MAX_DRAWS:,}, got {n_draws}.")

    # Separate streams, so that changing one size leaves the rest of the problem as it was.
    seed = make_generator(random_state).integers(2**63)
    design_rng, train_rng, explain_rng, draw_rng = np.random.default_rng(seed).spawn(4)

    process, ordering, children = _make_process(kind, n_features, design_rng)
    weights = coalition_weights(process.names, children if ordered else {})
    if len(weights) * n_explain * n_draws > _MAX_TOTAL_DRAWS:
        raise ValueError(
            f"{len(weights):,} coalitions for {n_explain:,} rows at {n_draws:,} draws each would "
            "take too long. Lower n_features, n_explain or n_draws."
        )
    model = random_model(process.sample(N_PILOT, design_rng), process.levels, design_rng)
    rows = process.sample(n_explain, explain_rng)
    values, noise = true_values(process, model, rows, weights, n_draws, draw_rng)

    def to_frame(columns: Columns) -> pd.DataFrame:
        labels = {name: np.array(levels)[columns[name]] for name, levels in process.levels.items()}
        return pandas.DataFrame(columns | labels)

    return KnownProblem(
        X_train=to_frame(process.sample(n_samples, train_rng)),
        X_explain=to_frame(rows),
        model=model,
        causal_ordering=ordering if ordered else None,
        values=values,
        noise=noise,
    )


def _make_process(
    kind: str, n_features: int, rng: np.random.Generator
) -> tuple[Process, list[list[str]] | dict[str, list[str]], dict[str, list[str]]]:
    """Return a process, its ordering as users write it, and the same as parent to children."""
    if kind == "graph":
        graph = GraphProcess(n_features, rng)
        return graph, graph.children(), graph.children()
    n_clusters = 1 if kind == "gaussian" else 4
    share_of_causes = 0.3 if kind == "gaussian" else 0.4
    mixture = MixtureProcess(n_features, n_clusters, rng)
    split = round(share_of_causes * n_features)
    causes = mixture.names[:split]
    effects = mixture.names[split:]
    return mixture, [causes, effects], dict.fromkeys(causes, effects)
