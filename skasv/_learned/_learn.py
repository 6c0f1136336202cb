"""Train the learned game in ``fit``: first the network for the table, then a head for the model."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from .._fit._engine import Engine
from .._games._output import predict
from .._table import Rows
from .._trees._flat import FlatTerms, FlatTrees, flatten
from .._utils._batches import BATCH_CELLS, batches
from ..samplers import get_sampler_tags
from ._bins import Bins, Places, learn_bins, locate, probe_rows
from ._evaluator import Evaluator, ScorerState
from ._examples import Examples
from ._game import LearnedState, Reach
from ._head import Moments, learn_head, learn_scales
from ._imitation import N_ROWS, Imitation, imitate
from ._mean_field import plan_terms, plan_trees
from ._network import BATCH_SIZE, Network, train_network

N_BINNED = 50_000  # rows, which give the thinnest bin several hundred
VIEWS_OF_A_DRAW = 4  # in training, each time with another coalition
FEWEST_STEPS = 300
ANY_SHARE = 0.2  # of the network's coalitions, so that it can also serve other orderings
HEAD_SPLITS = (
    2**31
)  # the splits that a head's examples may pass in all, which bounds a forest's time
HEAD_BATCH = 8192
SHARE_FOR_ANY_HEAD = 0.4  # of those examples; it serves the rarer questions
ROUNDING = 1e-3  # of the outputs' spread: far more than float32 loses, and too little to matter
MISSED_BY_IMITATION = 0.002  # the share of rows that it serves worst, which are sampled


class Conditionals(NamedTuple):
    """The part of a learned game that does not depend on the model."""

    bins: Bins
    network: Network


def learn_conditionals(engine: Engine, examples: Examples, verbose: int) -> Conditionals:
    rng = np.random.default_rng(engine.game.seed)
    typical = _typical_rows(examples)
    bins = learn_bins(typical, engine.table.n_levels > 0)
    places = locate(bins, examples.codes)
    counts = np.bincount(bins["bin_of_entry"][locate(bins, typical).entries].ravel())
    any_share = ANY_SHARE if "any" in reaches(engine) else 0.0

    def next_batch(size: int) -> tuple[Places, np.ndarray]:
        rows = examples.pick_rows(rng.integers(examples.n_drawn, size=size), rng)
        return places.take(rows), examples.pick_known(rows, any_share, rng)

    n_steps = max(FEWEST_STEPS, VIEWS_OF_A_DRAW * examples.n_drawn // BATCH_SIZE)
    network = train_network(bins, counts / len(typical), next_batch, n_steps, rng, verbose)
    return Conditionals(bins, network)


def reaches(engine: Engine) -> list[Reach]:
    """Other orderings need a sampler that can condition on any coalition, and no intervention."""
    is_bound = engine.is_marginal or engine.stages or get_sampler_tags(engine.sampler).prefixes_only
    return ["valid"] if is_bound else ["valid", "any"]


def learn_for_model(
    engine: Engine, examples: Examples, conditionals: Conditionals, wanted: list[Reach]
) -> LearnedState:
    """Plan the pass through the engine's model, and fit its heads. They have had no trial yet."""
    bins, network = conditionals
    rng = np.random.default_rng(engine.game.seed)
    outputs = _outputs(engine, examples.codes)
    scorer, are_probabilities = _plan_scorer(engine, examples, bins, outputs)
    evaluator = Evaluator(bins, network, scorer, engine.conditional_game.current_shortcut)
    listed = outputs[:, scorer["outputs"]]

    n_splits = len(scorer["trees"]["splits"]) if scorer["trees"] else 1
    n_examples = min(examples.n_drawn, HEAD_SPLITS // n_splits)
    batch_size = min(HEAD_BATCH, 64 * BATCH_CELLS // n_splits)
    last_rows = slice(-batch_size, None)  # which an imitation has not seen, if there are enough
    read = evaluator.read(examples.codes[last_rows])
    scores = evaluator.scores(read)
    nothing_known = np.zeros((1, examples.codes.shape[1]), dtype=bool)
    unknown = evaluator.moments(read, np.zeros(1, dtype=int), nothing_known)
    scales = learn_scales(unknown, scores, are_probabilities)
    misses = np.abs(evaluator.link(scores) - listed[last_rows])
    tolerance = np.quantile(misses, 1 - MISSED_BY_IMITATION, axis=0) + ROUNDING * listed.std(axis=0)

    def head_batches(reach: Reach) -> Iterator[tuple[Moments, np.ndarray]]:
        is_any = reach == "any"
        n_drawn = int(n_examples * (SHARE_FOR_ANY_HEAD if is_any else 1))
        for batch, half in product(batches(n_drawn, 2 * batch_size), (0, 1)):
            rows = examples.pick_rows(np.arange(batch.start, batch.stop), rng)
            rows = rows[rows % 2 == half]  # a real row comes often, but always in the same half
            if not len(rows):
                rows = np.array([half])
            known = examples.pick_known(rows, float(is_any), rng)
            read = evaluator.read(examples.codes[rows])
            yield evaluator.moments(read, np.arange(len(rows)), known), listed[rows]

    return LearnedState(
        bins=bins,
        network=network,
        rules=examples.closure.rules,
        ignored=examples.closure.ignored,
        order=examples.valid_orders[0].copy(),
        scorer=scorer,
        tolerance=tolerance,
        scales=scales,
        heads={reach: learn_head(scales, evaluator.link, head_batches(reach)) for reach in wanted},
        trials={},
    )


def _typical_rows(examples: Examples) -> np.ndarray:
    """Return some real rows and some draws, from which to take bins and what they hold."""
    real = examples.codes[: examples.n_real : 1 + examples.n_real // N_BINNED]
    return np.vstack([examples.codes[examples.n_real :][:N_BINNED], real])


def _outputs(engine: Engine, codes: np.ndarray) -> np.ndarray:
    shortcut = engine.conditional_game.current_shortcut
    outputs = []
    for batch in batches(len(codes), BATCH_CELLS // codes.shape[1]):
        rows = Rows.from_codes(engine.table, codes[batch])
        outputs.append(shortcut.outputs(rows) if shortcut else predict(engine.model, rows))
    return np.concatenate(outputs)


def read_structure(engine: Engine, codes: np.ndarray) -> FlatTrees | FlatTerms | None:
    """Return the model's own trees or terms, if each of their parts reads a single column."""
    shortcut = engine.conditional_game.current_shortcut
    model = flatten(shortcut, codes) if shortcut else None
    if isinstance(model, FlatTrees) and (model.test_columns.sum(axis=1) > 1).any():
        return None
    return model


def _plan_scorer(
    engine: Engine, examples: Examples, bins: Bins, outputs: np.ndarray
) -> tuple[ScorerState, bool]:
    """Return how the pass is to see the model, and whether its outputs are probabilities."""
    totals = outputs.sum(axis=1)
    adds_up = outputs.shape[1] > 1 and np.ptp(totals) <= 1e-5 * np.ptp(outputs)
    listed = np.arange(int(adds_up and outputs.shape[1] == 2), outputs.shape[1])
    are_probabilities = bool(outputs.min() >= 0 and outputs.max() <= 1)
    scorer = ScorerState(
        trees=None,
        terms=None,
        input_columns=None,
        imitation=None,
        outputs=listed,
        total=float(engine.game.base.sum()) if adds_up else None,
    )
    typical = _typical_rows(examples)
    probes = probe_rows(bins, typical)
    model = read_structure(engine, typical[:HEAD_BATCH])
    if isinstance(model, FlatTerms):
        scorer["terms"] = plan_terms(model, bins, probes)
    elif model is not None:
        scorer["trees"] = plan_trees(model, bins, probes, typical)
        scorer["input_columns"] = model.input_columns
    else:
        rows = np.r_[: min(examples.n_real, N_ROWS // 2), examples.n_real : len(outputs)][:N_ROWS]
        imitation = imitate(bins, examples.codes[rows], outputs[rows][:, listed], are_probabilities)
        scorer["trees"] = plan_trees(Imitation(imitation, bins), bins, probes, typical)
        scorer["imitation"] = imitation
    return scorer, are_probabilities
