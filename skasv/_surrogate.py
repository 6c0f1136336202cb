"""A network that outputs ASVs directly, distilled from noisy but unbiased sampled ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from ._game import BATCH_CELLS, Game, Players, batches
from ._goals import for_outputs
from ._layers import dense, dense_weights
from ._solvers import Solution, plan_global, plan_local, solve
from ._table import Rows
from .ordering._orders import Orders
from .samplers._base import Training, hold_out
from .samplers._encoding import NEVER, encode, learn_encoding
from .samplers._neural import network_inputs

DEFAULT_ROWS = 100_000
LABEL_EVALS = 12_000_000
FEWEST_PATHS, MOST_PATHS = 4, 16  # behind one row's labels
N_EPOCHS = 30
BATCH_SIZE = 512
HIDDEN = [128, 128, 128]
N_HELD_OUT = 200
RANGE_MARGIN = 0.25
State = dict[str, Any]


def _inputs(state: State, codes: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Describe rows by their cells and by the model's own prediction, which ASVs must sum to."""
    encoding = state["encoding"]
    latent = encode(encoding, codes, np.zeros(codes.shape, dtype=np.int16))[0]
    cells = network_inputs(
        encoding["sizes"],
        latent.scores,
        latent.score_steps != NEVER,
        latent.categories,
        latent.category_steps != NEVER,
    )
    scaled = (outputs - state["output_mean"]) / state["output_spread"]
    odds = logit(outputs.clip(1e-4, 1 - 1e-4)) / 3 * state["outputs_are_probabilities"]
    return np.hstack([cells, scaled, odds])


def _values(weights: Any, inputs: Any, totals: Any, scales: Any, shares: Any) -> Any:
    """Return (rows, features, outputs) values that add up to ``totals``, in numpy or torch."""
    raw = dense(weights, "net", inputs).reshape(len(inputs), len(shares), -1) * scales
    return raw + shares * (totals - raw.sum(1))[:, None]


def _loss(weights: Any, batch: Any) -> Any:
    values = _values(
        weights, batch["inputs"], batch["labels"].sum(1), batch["scales"], batch["shares"]
    )
    return ((values - batch["labels"]) ** 2).sum() / len(values)


def _lookalikes(
    game: Game, real: np.ndarray, weights: np.ndarray, n_rows: int, rng: np.random.Generator
) -> np.ndarray:
    """Make as many rows as wanted, by redrawing a random part of real ones."""
    made = real[rng.choice(len(real), n_rows, p=weights / weights.sum())]
    n_features = int(game.feature_of_column.max()) + 1
    for part in batches(n_rows, 256):
        known = np.tile(
            (rng.random(n_features) < rng.random())[game.feature_of_column], (len(made[part]), 1)
        )
        if getattr(game.sampler, "prefixes_only", False):
            known = np.sort(known)[:, ::-1]
        noise = rng.uniform(1e-9, 1 - 1e-9, (len(known), 1, game.n_noise))
        made[part] = np.where(
            known, made[part], game.sampler.sample(made[part], known, noise)[:, 0]
        )
    return made


def distil(
    game: Game,
    orders: Orders,
    rows: Rows,
    weights: np.ndarray,
    n_rows: int | None,
    n_jobs: int | None,
    verbose: int,
) -> State:
    """Train the network, and measure its error on real rows that it has not seen."""
    from ._training import train_network

    rng, model = np.random.default_rng(game.seed), game.model
    train, held = hold_out(len(rows), 0.2, N_HELD_OUT, rng)
    n_pairs = LABEL_EVALS // (2 * DEFAULT_ROWS * orders.n_features)
    evals_per_row = min(max(2 * n_pairs, FEWEST_PATHS), MOST_PATHS) * orders.n_features
    n_rows = n_rows or min(DEFAULT_ROWS, LABEL_EVALS // evals_per_row)
    # With two classes, one is the other's mirror image.
    mirrored = model.is_classifier and model.n_outputs == 2
    learned = np.arange(mirrored, model.n_outputs)

    made = Rows.from_codes(
        rows.table,
        _lookalikes(
            game,
            rows.codes[train].clip(np.where(rows.table.n_levels > 0, 0, -np.inf)),
            weights[train],
            n_rows,
            rng,
        ),
    )
    solver = plan_global(game, orders, n_rows, n_rows * evals_per_row)
    taught = solve(
        game, solver, for_outputs(made, learned).salted(), n_jobs=n_jobs, verbose=verbose
    )

    no_hints = np.zeros((0, 0), dtype=bool)
    training = Training(made.codes, rows.table.n_levels, np.ones(n_rows), [], no_hints, rng)
    finite = np.ma.masked_invalid(rows.codes)
    margin = RANGE_MARGIN * np.ma.ptp(finite, axis=0)
    scales = np.sqrt((taught.values**2).mean(axis=(0, 2)))[:, None]
    state: State = {
        "encoding": learn_encoding(training, all_scores=False)[0],
        "learned": learned,
        "output_mean": taught.full.mean(axis=0),
        "output_spread": taught.full.std(axis=0) + 1e-12,
        "outputs_are_probabilities": bool(taught.full.min() >= 0 and taught.full.max() <= 1),
        "scales": scales,
        "shares": scales**2 / (scales**2).sum()
        if scales.any()
        else np.full_like(scales, 1 / len(scales)),
        "low": np.where(rows.table.n_levels > 0, 0, (finite.min(axis=0) - margin).filled(np.inf)),
        "high": (finite.max(axis=0) + margin).filled(-np.inf),
        "had_missing": np.isnan(rows.codes).any(axis=0),
        "cancels": model.is_classifier
        and not mirrored
        and bool(np.allclose(taught.full.sum(axis=1), 1, atol=1e-5)),
    }
    parts = batches(n_rows, 4096)
    inputs = np.concatenate(
        [_inputs(state, made.codes[p], taught.full[p]).astype(np.float32) for p in parts]
    )
    unit = np.linalg.norm(scales) or 1.0
    study, check = hold_out(n_rows, 0.05, 5000, rng)

    def batch(chosen: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "inputs": inputs[chosen],
            "labels": taught.values[chosen] / unit,
            "scales": scales / unit,
            "shares": state["shares"],
        }

    state["network"] = train_network(
        dense_weights("net", [inputs.shape[1], *HIDDEN, taught.values[0].size], rng),
        _loss,
        lambda: batch(rng.choice(study, BATCH_SIZE)),
        batch(check),
        n_steps=300 + N_EPOCHS * n_rows // BATCH_SIZE,
        learning_rate=0.008,
        weight_decay=0.1,
        description="Distilling",
        verbose=verbose,
    )
    players = for_outputs(rows[held], learned)
    reference = solve(
        game,
        plan_local(game, orders, "auto", "auto", False),
        players,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return state | _measure(
        Surrogate(state, game).network_values(players.rows.codes, reference.full), reference.values
    )


def _row_sizes(values: np.ndarray) -> np.ndarray:
    return np.sqrt((values**2).mean(axis=(1, 2), keepdims=True))


def _measure(values: np.ndarray, reference: np.ndarray) -> State:
    """Turn held-out errors into standard errors that cover at least 95% of them."""
    errors = values - reference
    typical = np.sqrt((values**2).mean()) or 1.0
    scaled = np.abs(errors) / np.maximum(1, _row_sizes(values) / typical)
    spread = np.maximum(
        np.sqrt((scaled**2).mean(axis=(0, 2))), np.quantile(scaled, 0.95, axis=(0, 2)) / 1.96
    )
    return {
        "error": float(np.linalg.norm(errors) / (np.linalg.norm(reference) or 1.0)),
        "typical": typical,
        "spread": spread[:, None],
    }


@dataclass(frozen=True)
class Surrogate:
    state: State
    game: Game

    def network_values(self, codes: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        state = self.state
        totals = outputs - self.game.base[state["learned"]]
        values = _values(
            state["network"],
            _inputs(state, codes, outputs),
            totals,
            state["scales"],
            state["shares"],
        )
        return values - values.mean(axis=2, keepdims=True) if state["cancels"] else values

    def explain(self, players: Players) -> tuple[Solution, np.ndarray]:
        """Return the solution, and the rows too unlike the training data to trust it on."""
        shape = (
            len(players),
            len(self.state["shares"]),
            1 if players.outputs is None else players.outputs.shape[1],
        )
        ends = (shape[0], shape[2])
        solution = Solution(
            np.empty(shape),
            np.empty(shape),
            np.empty(ends),
            np.empty(ends),
            np.empty(ends, dtype=np.intp),
        )
        strange, state = np.empty(len(players), dtype=bool), self.state
        for part in batches(len(players), min(8192, BATCH_CELLS // len(players.rows.columns))):
            play = self.game.on(players[part])
            codes = play.rows.codes
            values = self.network_values(codes, play.all_outputs[:, state["learned"]])
            errors = state["spread"] * np.maximum(1, _row_sizes(values) / state["typical"])
            if state["learned"][0]:
                values = np.concatenate([-values, values], axis=2)
            values = np.take_along_axis(values, play.outputs[:, None], axis=2)
            for array, filled in zip(
                solution, (values, errors, play.empty, play.full, play.outputs), strict=True
            ):
                array[part] = filled
            familiar = (codes >= state["low"]) & (codes <= state["high"]) | (
                np.isnan(codes) & state["had_missing"]
            )
            strange[part] = ~familiar.all(axis=1)
        return solution, np.flatnonzero(strange)
