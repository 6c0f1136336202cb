"""Label rows with noisy but unbiased sampled values, and judge the network on held-out ones."""

from typing import NamedTuple

import numpy as np

from .._fit._engine import Engine
from .._fit._settings import Settings
from .._fit._trainer import SamplerTrainer
from .._fit._variance import allowed_noise, steadied
from .._games._goals import for_outputs
from .._games._protocol import Cases
from .._solvers import DEFAULT_EVALS, Solution, plan_global, solve
from .._statistics._groups import split_groups
from .._table import Rows
from .._utils._batches import batches
from ..samplers._draw import draw
from ..samplers._tags import get_sampler_tags
from ._inputs import most_inputs
from ._network import Network, NetworkState
from ._train import train

LABEL_EVALS = 15_000_000  # as many as sampling takes for one or two thousand rows
ROWS_PER_FEATURE = 8_000  # labelled; past that, more orders on each row teach as much for less
MAX_CELLS = 2**27  # of all the inputs, which then take half a gigabyte
MAX_PATHS = 16  # behind one row's labels; fewer on more rows teach more
# A few rows hold most of the error, so it takes many to measure it. Each gets two sets of orders,
# up to four times over.
N_HELD_OUT, HELD_PATHS, HELD_SHARE = 1000, 32, 0.2  # the last is of the labels' evaluations
MIN_ROWS_TO_REPAY = 10_000  # then learning costs a fifth of sampling the table, or less
LEAST_ERROR = 0.05  # of the sampler; a network would have to come closer than any has
MOST_WIDENING = 1.2  # of the whole uncertainty, under "auto"
# "auto" labels these shares of the rows in turn. The error falls as the fourth root of their
# number, so each round shows whether to go on. The first is only a trial.
ROUNDS = (1 / 8, 1 / 2, 1.0)


class Outcome(NamedTuple):
    """The network, if it is to be used; its relative error, if one was trained; and the reason."""

    network: NetworkState | None
    error: float | None
    reason: str


class _HeldOut(NamedTuple):
    """Real rows, with two independent estimates of their values."""

    rows: Rows
    first: Solution
    second: Solution
    n_paths: int


def learn_values(settings: Settings, engine: Engine, trainer: SamplerTrainer) -> Outcome:
    """Learn the values if ``surrogate`` asks for it, or under "auto" if they are true enough."""
    by_choice = isinstance(settings.surrogate, str)
    if by_choice and (reason := _why_not_try(engine, len(trainer.rows))):
        return Outcome(None, None, reason)
    rng, n_features = np.random.default_rng(trainer.seed), len(engine.features)
    study, unseen = split_groups(trainer.groups, 0.2, N_HELD_OUT, rng)
    affordable = min(LABEL_EVALS // (2 * n_features), MAX_CELLS // most_inputs(engine))
    n_rows = min(ROWS_PER_FEATURE * n_features, affordable)
    if not (by_choice or isinstance(settings.surrogate, bool | np.bool_)):
        n_rows = int(settings.surrogate)
    n_paths = 2 * int(np.clip(LABEL_EVALS // (2 * n_rows * n_features), 1, MAX_PATHS // 2))
    judged = trainer.rows[rng.permutation(unseen)[:N_HELD_OUT]]
    held = _sample_held_out(settings, engine, judged, int(HELD_SHARE * n_rows * n_paths))
    rows = _lookalikes(engine, trainer[study], n_rows, rng)

    labelled: list[Solution] = []
    for share in ROUNDS if by_choice else ROUNDS[-1:]:
        done, stop = sum(len(part.values) for part in labelled), int(share * n_rows)
        labelled.append(_sample(settings, engine, rows[done:stop], n_paths, salt=done))
        labels = Solution(*map(np.concatenate, zip(*labelled, strict=True)))
        network = _judged(
            train(engine, rows[:stop], labels, n_paths, rng, settings.verbose), engine, held
        )
        error = float(np.sqrt(network["error"].sum(0) / network["size"].sum(0).clip(1e-300)).max())
        if not by_choice:
            break
        squared, tolerated = network["error"].sum(0), _tolerated(engine, held)[network["learned"]]
        if share > ROUNDS[0] and (squared <= tolerated).all():
            break
        if (squared * np.sqrt(share) > tolerated).any():
            reason = (
                f"Learned values were {error:.0%} off the sampled ones"
                f"{' in a trial' * (share < 1)}, which would add more than a fifth to the "
                "uncertainty. surrogate=True uses them all the same."
            )
            return Outcome(None, error, reason)
    return Outcome(network, error, f"On held-out rows, they are {error:.0%} off the sampled ones.")


def _why_not_try(engine: Engine, n_rows: int) -> str | None:
    if n_rows < MIN_ROWS_TO_REPAY:
        return f"Learning the values repays its time from {MIN_ROWS_TO_REPAY:,} training rows on."
    variance = engine.variance
    of_model = 0.0 if variance is None else (variance["rows"] + variance["bias"]).sum()
    if variance is None or of_model <= LEAST_ERROR**2 * variance["size"].sum():
        return "Sampled values are very near the true ones here. Learned ones would be further off."
    return None


def _sample(settings: Settings, engine: Engine, rows: Rows, n_paths: int, salt: int) -> Solution:
    """Return unbiased values of every output, from a few orders for each row."""
    every = for_outputs(rows, np.arange(engine.model.n_outputs))
    cases = Cases(rows, every.outputs, salt=salt + np.arange(len(rows)))
    path_cost = max(1, len(engine.features) - (engine.game.gap_shares is None))
    total = len(rows) * n_paths * path_cost
    solver = plan_global(engine.game, engine.orders, len(rows), total)
    return solve(
        engine.game,
        solver,
        cases,
        n_jobs=settings.n_jobs,
        verbose=settings.verbose,
        description="Sampling values to learn",
    )


def _sample_held_out(settings: Settings, engine: Engine, rows: Rows, n_paths: int) -> _HeldOut:
    """Share out about ``n_paths`` orders among the rows."""
    n_repeats = int(np.clip(n_paths // (2 * HELD_PATHS * len(rows)), 1, 4))
    found = [
        _sample(settings, engine, rows, HELD_PATHS, k * len(rows)) for k in range(2 * n_repeats)
    ]
    first, second = (
        own[0]._replace(values=np.mean([part.values for part in own], axis=0))
        for own in (found[::2], found[1::2])
    )
    return _HeldOut(rows, first, second, n_repeats * HELD_PATHS)


def _tolerated(engine: Engine, held: _HeldOut) -> np.ndarray:
    """Return, for each output, the squared error with which learned values may replace sampled."""
    assert engine.variance is not None
    of_model = (engine.variance["rows"] + engine.variance["bias"]).sum(axis=0)
    per_path = (
        ((held.first.values - held.second.values) ** 2).mean(axis=0).sum(axis=0) * held.n_paths / 2
    )
    at_most_evals = per_path * len(engine.features) / DEFAULT_EVALS
    noise = np.maximum(allowed_noise(of_model, engine.variance["size"].sum(axis=0)), at_most_evals)
    return MOST_WIDENING**2 * (of_model + noise) - of_model


def _lookalikes(
    engine: Engine, trainer: SamplerTrainer, n_rows: int, rng: np.random.Generator
) -> Rows:
    """Pick real rows at random. Where one comes up again, a random part of it is drawn anew."""
    chosen = rng.choice(len(trainer.rows), n_rows, p=trainer.weights / trainer.weights.sum())
    made, table, sampler = trainer.rows.drawable_codes()[chosen], engine.table, engine.sampler
    again = np.setdiff1d(np.arange(n_rows), np.unique(chosen, return_index=True)[1])
    for part in batches(len(again), 256):
        kept, own = rng.random(len(engine.features)) < rng.random(), again[part]
        if get_sampler_tags(sampler).prefixes_only:
            kept = np.sort(kept)[::-1]
        known = np.tile(kept[engine.features.of_column], (len(own), 1))
        noise = rng.uniform(1e-9, 1 - 1e-9, (len(own), 1, sampler.n_noise_))
        made[own] = table.clip(draw(sampler, table, made[own], known, noise)[:, 0])
    return Rows.from_codes(table, made)


def _judged(state: NetworkState, engine: Engine, held: _HeldOut) -> NetworkState:
    """Measure the error. The product of two independent misses leaves out the draws' noise."""
    network, learned = Network(state, engine), state["learned"]
    served = ~network.is_strange(held.rows.codes)
    served = served if served.any() else ~served
    values, leverage = (own[served] for own in network.predict(held.rows, held.first.full))
    first, second = (own.values[served][..., learned] for own in (held.first, held.second))
    size = (values**2).mean(axis=0)
    error = steadied((values - first) * (values - second), size)
    return state | {"size": size, "error": error, "leverage": float(leverage.mean())}
