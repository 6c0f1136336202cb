"""Train the learned game in ``fit``: first the network for the table, then a head for the model."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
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
from ._examples import Examples, Reach
from ._game import LearnedState
from ._head import Moments, learn_head, learn_scales
from ._imitation import N_ROWS, Imitation, imitate
from ._mean_field import plan_terms, plan_trees
from ._network import BATCH_SIZE, Course, Network, train_networks

N_BINNED = 50_000  # rows, which give the thinnest bin several hundred
VIEWS_OF_A_DRAW = 4  # in training, each time with another coalition
FEWEST_STEPS = 300
# One network for all coalitions is 7% further from the truth on a wide table. So other orderings
# get a copy, and a head, which are trained on for this share of the effort.
EFFORT = {"valid": 1.0, "any": 0.3}
HEAD_SPLITS = 2**31  # that a head's examples may pass in all, which bounds a forest's time
HEAD_BATCH = 8192
ROUNDING = 1e-3  # of the outputs' spread: far more than float32 loses, and too little to matter
# An imitation misses every row a little. A miss past this fence, a multiple of the one that a row
# in ten exceeds, shows a part of the model that the imitation has not learned.
FENCE = 4.0


class Conditionals(NamedTuple):
    """The part of a learned game that does not depend on the model."""

    bins: Bins
    networks: dict[Reach, Network]


def learn_conditionals(engine: Engine, examples: Examples, verbose: int) -> Conditionals:
    """Train a network for the fitted ordering's coalitions and, if it can have any, for others."""
    rng = np.random.default_rng(engine.game.seed)
    typical = _typical_rows(examples)
    bins = learn_bins(typical, engine.table.n_levels > 0)
    places = locate(bins, examples.codes)
    counts = np.bincount(bins["bin_of_entry"][locate(bins, typical).entries].ravel())

    def next_batch(reach: Reach, size: int) -> tuple[Places, np.ndarray]:
        rows = examples.pick_rows(rng.integers(examples.n_drawn, size=size), rng)
        return places.take(rows), examples.pick_known(rows, reach, rng)

    # Other orderings need a sampler that can condition on any coalition, and no intervention.
    is_bound = engine.is_marginal or engine.stages or get_sampler_tags(engine.sampler).prefixes_only
    reaches: list[Reach] = ["valid"] if is_bound else ["valid", "any"]
    n_steps = max(FEWEST_STEPS, VIEWS_OF_A_DRAW * examples.n_drawn // BATCH_SIZE)
    courses = [Course(partial(next_batch, r), int(EFFORT[r] * n_steps)) for r in reaches]
    networks = train_networks(bins, counts / len(typical), courses, rng, verbose)
    return Conditionals(bins, dict(zip(reaches, networks, strict=True)))


def learn_for_model(engine: Engine, examples: Examples, conditionals: Conditionals) -> LearnedState:
    """Plan the pass through the engine's model, and fit a head to each network."""
    bins, networks = conditionals
    rng = np.random.default_rng(engine.game.seed)
    outputs = _outputs(engine, examples.codes)
    scorer, are_probabilities = _plan_scorer(engine, examples, bins, outputs)
    shortcut = engine.conditional_game.current_shortcut
    evaluators = {r: Evaluator(bins, network, scorer, shortcut) for r, network in networks.items()}
    evaluator = evaluators["valid"]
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
    tolerance = FENCE * np.quantile(misses, 0.9, axis=0) + ROUNDING * listed.std(axis=0)

    def head_batches(reach: Reach) -> Iterator[tuple[Moments, np.ndarray]]:
        picked = examples.pick_rows(np.arange(int(EFFORT[reach] * n_examples)), rng)
        # A real row comes often, but always in the same half.
        n_batches = -(-len(picked) // (2 * batch_size))
        halves = (np.array_split(picked[picked % 2 == half], n_batches) for half in (0, 1))
        for rows in chain.from_iterable(zip(*halves, strict=True)):
            known = examples.pick_known(rows, reach, rng)
            read = evaluator.read(examples.codes[rows])
            yield evaluators[reach].moments(read, np.arange(len(rows)), known), listed[rows]

    return LearnedState(
        bins=bins,
        networks=dict(networks),
        rules=examples.closure.rules,
        ignored=examples.closure.ignored,
        order=examples.valid_orders[0].copy(),
        scorer=scorer,
        tolerance=tolerance,
        scales=scales,
        heads={
            reach: learn_head(scales, evaluator.link, head_batches(reach)) for reach in networks
        },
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
        vars(rows)["codes"] = codes[batch]  # which take longer to work out again than the trees
        outputs.append(shortcut.outputs(rows) if shortcut else predict(engine.model, rows))
    return np.concatenate(outputs)


def _read_structure(engine: Engine, codes: np.ndarray) -> FlatTrees | FlatTerms | None:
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
    model = _read_structure(engine, typical[:HEAD_BATCH])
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
