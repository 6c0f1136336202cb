"""How far the values are from the truth, apart from the noise of the draws.

``fit`` explains a few training rows under other samplers that the data would equally have allowed.
Their disagreement gives each feature a typical variance, in two parts:

- *table*: the same form, fitted to two halves of the rows;
- *form*: the other forms, and the bias that the training rows showed.
"""

from typing import Any

import numpy as np

from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._solvers._designs import Replicates
from .._solvers._permutation import PermutationSolver
from .._table import Rows
from .._utils._batches import PIECE_EVALS, batches
from ..samplers import BlendedSampler
from ..samplers._learned import LearnedSampler
from ._engine import Engine
from ._rival import fit_rival

Doubt = dict[str, np.ndarray]
N_ROWS = 96  # explained under each sampler, which puts a mean square within about 20%
MIN_ROWS = 12  # on a wide table, whose many features steady the common level
CELLS = 2**22  # drawn for each sampler, which bounds the time
MAX_PATHS = 32  # for each row, twice over
BLENDED_SPREAD = 0.6  # of the variance among the members; their blend is closer than they are
NOISE_BESIDE_DOUBT = 0.65  # which adds at most a fifth to the whole error
NOISE_BESIDE_VALUES = 0.075  # more would show between two runs, however large the doubt
NEW_LEVEL = 0.2  # the novelty of a level that the sampler has to ignore
# Forms err together, and the two halves err alike where both smooth too much. Published networks
# showed errors about this many times the variance between the halves.
SHARED_ERROR = 1.6


def learn_doubt(engine: Engine, n_rows: int) -> Doubt | None:
    """Measure the doubt about an engine's values; give None for a sampler that we cannot judge.

    A named sampler is compared with a blend that is fitted for the purpose.
    """
    game, table, orders, sample = engine.game, engine.table, engine.orders, engine.sample
    sampler, share_of_rows = engine.conditional_game.sampler, 1.0
    if sample is None or not isinstance(sampler, LearnedSampler):
        return None
    blend = sampler
    if not isinstance(blend, BlendedSampler):
        blend, n_kept = fit_rival(engine, sample)
        share_of_rows = n_kept / n_rows
    weights, rng = sample["weights"], np.random.default_rng(game.seed)
    path_cells = orders.n_features * len(table.columns)
    n_cases = int(np.clip(CELLS // (2 * path_cells), MIN_ROWS, N_ROWS))
    chosen = rng.choice(len(weights), min(n_cases, len(weights)), replace=False)
    cases = for_outputs(
        Rows.from_codes(table, sample["codes"][chosen]), np.arange(game.model.n_outputs)
    )
    cost = 8 * len(cases) * path_cells
    n_paths = 2 * int(np.clip(min(CELLS // cost, len(weights) // 32), 1, MAX_PATHS // 2))
    solver = PermutationSolver(orders, Replicates(2, None), n_paths, False)

    def values(some_game: OutputGame) -> np.ndarray:
        """Return two independent estimates, of shape (n_rows, 2, n_features, n_outputs)."""
        play = some_game.on(cases)
        parts = batches(len(cases), PIECE_EVALS // (2 * solver.unit_cost))
        index = np.arange(len(cases))
        return np.concatenate(
            [solver.estimate(play, index[part], np.arange(2))[0] for part in parts]
        )

    def square(estimates: np.ndarray) -> np.ndarray:
        """Return the mean square over rows, which the product frees of the draws' noise."""
        return (estimates[:, 0] * estimates[:, 1]).mean(axis=0)

    def under(members: Any, shares: dict[str, float]) -> np.ndarray:
        return values(engine.game_with(blend.with_members(members, shares)))

    shares, own = blend.weights_, values(game)
    size = (own.mean(axis=1) ** 2).mean(axis=0)
    if engine.mechanisms:
        first, second = (values(engine.game_by(half)) for half in engine.mechanisms["halves"])
        of_table = SHARED_ERROR * square(first - second) / 4
        of_form = BLENDED_SPREAD * square(own - under(blend.members_, shares))
        return {"table": _pooled(of_table, size), "form": _pooled(of_form, size), "size": size}
    first, second = (under(half, shares) for half in blend.halves_)
    of_table = square(first - second) * blend.half_share_ / 2
    alone = {name: under(blend.members_, {name: 1.0}) for name in shares}
    mean = sum(share * alone[name] for name, share in shares.items())
    of_form = sum(share * square(alone[name] - mean) for name, share in shares.items())
    if blend is sampler:
        plain = alone[next(iter(shares))] if len(shares) == 1 else under(blend.members_, shares)
        of_bias = square(own - plain)
        if direct := (engine.correction or {}).get("direct"):
            # That is share^2 of their squared distance, and their variance share * (1 - share).
            of_bias *= max(1.0, BLENDED_SPREAD * (1 - direct["share"]) / direct["share"])
    else:
        # The blend's own luck with its rows is no fault of the named sampler.
        of_bias = square(own - mean) - of_table * (1 - share_of_rows)
    of_table, of_form = (
        SHARED_ERROR * of_table * share_of_rows,
        BLENDED_SPREAD * np.maximum(of_form, 0) + of_bias.clip(0),
    )
    return {"table": _pooled(of_table, size), "form": _pooled(of_form, size), "size": size}


def _pooled(variances: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Steady the features' variances, each of which rests on one comparison, by a common level."""
    total, own = variances.sum(axis=0).clip(0), variances.clip(0)
    typical = np.sqrt(size)
    return (
        total
        * (own / own.sum(axis=0).clip(1e-300) + typical / typical.sum(axis=0).clip(1e-300))
        / 2
    )


def doubt_level(doubt: Doubt) -> np.ndarray:
    """Return the typical variance, of shape (n_features, n_outputs)."""
    return doubt["table"] + doubt["form"]


def doubt_variance(doubt: Doubt, values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return each value's variance, given (n_rows, n_features, n_targets) and their outputs.

    Errors grow with the value itself and with the rest of its row, and also have a common floor.
    """
    # One probability may be read as two classes, which then share its doubt.
    column = outputs.clip(max=doubt["size"].shape[1] - 1)
    level, size = (part.T[column].swapaxes(1, 2) for part in (doubt_level(doubt), doubt["size"]))
    typical = size.mean(axis=1, keepdims=True) + 1e-300
    of_row = (values**2).mean(axis=1, keepdims=True) / typical
    of_value = (values**2 + typical / 10) / (size + typical / 10)
    return level * (1 + of_row + of_value) / 3


def is_settled(
    doubt: Doubt, values: np.ndarray, errors: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    """Mark the rows whose noise is small beside their doubt, and beside their values."""
    noise, of_doubt = (errors**2).sum(axis=1), doubt_variance(doubt, values, outputs).sum(axis=1)
    typical = doubt["size"].sum(axis=0)[outputs.clip(max=doubt["size"].shape[1] - 1)]
    size = ((values**2).sum(axis=1) + typical) / 2
    allowed = np.minimum(NOISE_BESIDE_DOUBT**2 * of_doubt, NOISE_BESIDE_VALUES**2 * size)
    return (noise - allowed).max(axis=1) <= 0


@np.errstate(invalid="ignore", over="ignore")
def novelty(engine: Engine, codes: np.ndarray) -> np.ndarray:
    """Return, from 0 to 1, how far each row's strangest cell lies from all training cells."""
    rules = getattr(engine.conditional_game.sampler, "rules_", None)
    unseen = ((codes < 0) & (engine.table.n_levels > 0)).any(axis=1) * NEW_LEVEL
    if not rules:
        return np.asarray(unseen)
    limits, amounts = rules["limits"], rules["limits"]["amounts"]
    x, low, high = codes[:, amounts], limits["low"][amounts], limits["high"][amounts]
    beyond = np.nan_to_num(np.maximum(low - x, x - high) / (high - low), posinf=0).clip(0)
    for place, k in enumerate(amounts.tolist()):
        beyond[np.isin(x[:, place], limits["codes"][k]), place] = 0
    farthest = beyond.max(axis=1, initial=0)
    return np.maximum(unseen, farthest / (1 + farthest))
