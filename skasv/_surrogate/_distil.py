"""Train the surrogate on noisy but unbiased sampled ASVs, and measure its error."""

from typing import Any

import numpy as np

from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._nn._dense import dense_weights
from .._solvers import plan_global, plan_local, solve
from .._table import Rows
from .._utils._batches import batches
from ..ordering._orders import Orders
from ..samplers._base import Training, hold_out
from ..samplers._draw import draw
from ..samplers._encoding._latent import learn_encoding
from ..samplers._tags import get_sampler_tags
from ._network import State, Surrogate, describe_rows, error_factors, values_adding_up

DEFAULT_ROWS = 100_000
LABEL_EVALS = 12_000_000
FEWEST_PATHS, MOST_PATHS = 4, 16  # behind one row's labels
N_EPOCHS = 30
BATCH_SIZE = 512
HIDDEN = [128, 128, 128]
N_HELD_OUT = 200
RANGE_MARGIN = 0.05
MIN_ROWS_OF_LEVEL = 30


def distil(
    game: OutputGame,
    orders: Orders,
    rows: Rows,
    weights: np.ndarray,
    n_rows: int | None,
    n_jobs: int | None,
    verbose: int,
) -> State:
    """Train the network, and measure its error on real rows that it has not seen."""
    rng, every_output = np.random.default_rng(game.seed), np.arange(game.model.n_outputs)
    train, held = hold_out(len(rows), 0.2, N_HELD_OUT, rng)
    n_pairs = LABEL_EVALS // (2 * DEFAULT_ROWS * orders.n_features)
    evals_per_row = min(max(2 * n_pairs, FEWEST_PATHS), MOST_PATHS) * orders.n_features
    n_rows = n_rows or min(DEFAULT_ROWS, LABEL_EVALS // evals_per_row)

    made = _lookalikes(game, rows[train], weights[train], n_rows, rng)
    solver = plan_global(game, orders, n_rows, n_rows * evals_per_row)
    examples = for_outputs(made, every_output).salted()
    labelled = solve(game, solver, examples, n_jobs=n_jobs, verbose=verbose)
    spreads = np.ptp(labelled.full, axis=0)
    cancel = len(spreads) > 1 and np.ptp(labelled.full.sum(axis=1)) < 1e-5 * spreads.max()
    learned = every_output[1:] if cancel and len(spreads) == 2 else every_output
    state = _train(made, labelled.full[:, learned], labelled.values[..., learned], rng, verbose)
    state |= {"learned": learned, "cancels": bool(cancel and len(learned) > 1)}
    state |= _familiar(rows, n_rows)

    solver = plan_local(game, orders, "auto", "auto", False)
    held_out = for_outputs(rows[held], every_output)
    sampled = solve(game, solver, held_out, n_jobs=n_jobs, verbose=verbose)
    values = Surrogate(state, game).network_values(held_out.rows.codes, sampled.full)
    return state | _measure(values, sampled.values[..., learned])


def _lookalikes(
    game: OutputGame, real: Rows, weights: np.ndarray, n_rows: int, rng: np.random.Generator
) -> Rows:
    """Make as many rows as wanted, by redrawing a random part of real ones."""
    made = real.drawable_codes()[rng.choice(len(real), n_rows, p=weights / weights.sum())]
    n_features = int(game.feature_of_column.max()) + 1
    for part in batches(n_rows, 256):
        kept = rng.random(n_features) < rng.random()
        if get_sampler_tags(game.sampler).prefixes_only:
            kept = np.sort(kept)[::-1]
        known = np.tile(kept[game.feature_of_column], (len(made[part]), 1))
        noise = rng.uniform(1e-9, 1 - 1e-9, (len(known), 1, game.n_noise))
        drawn = draw(game.sampler, real.table, made[part], known, noise)[:, 0]
        made[part] = real.table.clip(drawn)
    return Rows.from_codes(real.table, made)


def _train(
    rows: Rows, outputs: np.ndarray, labels: np.ndarray, rng: np.random.Generator, verbose: int
) -> State:
    from .._nn._training import train_network

    no_hints = np.zeros((0, 0), dtype=bool)
    weights, entities = np.ones(len(rows)), np.arange(len(rows))
    training = Training(rows.codes, rows.table.n_levels, weights, [], no_hints, rng, entities)
    scales = np.sqrt((labels**2).mean(axis=0))
    units = np.linalg.norm(scales, axis=0)  # so that every output counts alike
    varies, units = units > 0, np.where(units > 0, units, 1)
    state: State = {
        "encoding": learn_encoding(training, all_scores=False)[0],
        "output_mean": outputs.mean(axis=0),
        "output_spread": np.where(np.ptp(outputs, axis=0) > 0, outputs.std(axis=0), 1),
        "outputs_are_probabilities": bool(outputs.min() >= 0 and outputs.max() <= 1),
        "scales": scales,
        "shares": np.where(varies, (scales / units) ** 2, 1 / len(scales)),
    }
    inputs = np.concatenate(
        [
            describe_rows(state, rows.codes[part], outputs[part]).astype(np.float32)
            for part in batches(len(rows), 4096)
        ]
    )
    study, check = hold_out(len(rows), 0.05, 5000, rng)
    constants = {"scales": scales / units, "shares": state["shares"]}

    def batch(chosen: np.ndarray) -> dict[str, np.ndarray]:
        return constants | {"inputs": inputs[chosen], "labels": labels[chosen] / units}

    network = train_network(
        dense_weights("net", [inputs.shape[1], *HIDDEN, scales.size], rng),
        _loss,
        lambda: batch(rng.choice(study, BATCH_SIZE)),
        batch(check),
        n_steps=300 + N_EPOCHS * len(rows) // BATCH_SIZE,
        learning_rate=0.008,
        weight_decay=0.1,
        description="Distilling",
        verbose=verbose,
    )
    return state | {"network": network}


def _loss(weights: Any, batch: Any) -> Any:
    labels = batch["labels"]
    values = values_adding_up(
        weights, batch["inputs"], labels.sum(1), batch["scales"], batch["shares"]
    )
    return ((values - labels) ** 2).sum(1).mean()


def _familiar(rows: Rows, n_made: int) -> State:
    """Return the range of codes within which the network is trusted."""
    finite = np.ma.masked_invalid(rows.codes)
    margin = RANGE_MARGIN * np.ma.ptp(finite, axis=0)
    high = (finite.max(axis=0) + margin).filled(-np.inf)
    for k in np.flatnonzero(rows.table.n_levels):  # codes go from common levels to rare ones
        counts = np.bincount(rows.codes[:, k].clip(0).astype(np.intp)) * n_made / len(rows)
        high[k] = np.argmax(np.r_[counts, 0] < MIN_ROWS_OF_LEVEL) - 1
    return {
        "low": np.where(rows.table.n_levels > 0, 0, (finite.min(axis=0) - margin).filled(np.inf)),
        "high": high,
        "had_missing": np.isnan(rows.codes).any(axis=0),
    }


def _measure(values: np.ndarray, sampled: np.ndarray) -> State:
    """Turn held-out errors into standard errors that cover at least 95% of them."""
    errors = values - sampled
    typical = np.sqrt((sampled**2).mean(axis=(0, 1)))
    typical[typical == 0] = 1
    scaled = np.abs(errors) / error_factors(values, typical)
    spread = np.maximum(np.sqrt((scaled**2).mean(axis=0)), np.quantile(scaled, 0.95, axis=0) / 1.96)
    worst = (np.sqrt((errors**2).mean(axis=(0, 1))) / typical).max()
    return {"error": float(worst), "typical": typical, "spread": spread}
