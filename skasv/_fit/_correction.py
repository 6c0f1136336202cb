"""Learn the sampler's bias in v(S) from the training rows, for the coalitions that matter most."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.stats import t as student

from .._games._corrected import Correction, corrected
from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._table import Rows, Table
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms, derive
from ..ordering._orders import Orders
from ..samplers._graphical._additive import Design, candidate_terms
from ..samplers._graphical._columns import Column
from ._engine import Engine
from ._sample import Sample

CELLS = 2**22  # drawn in all, which bounds the time
N_DRAWS = 4  # their noise then adds at most a quarter to the variance of f(x) - v(S)
N_ORDERS = 1024  # sampled to find the coalitions that orders pass through most
LEAST_VISITS = 1 / 40  # a rarer coalition moves no value by much
CLEAR_EVIDENCE = 6.0  # in nats; many terms are tried, on misses that often have heavy tails
MAX_COALITIONS = 32  # each is evaluated on every explained row
ROWS_PER_COALITION = 100  # few rows show only large biases, which the first coalitions have
MAX_COLUMNS = 8  # of a coalition, that its bias may depend on
LEEWAY = 0.7  # standard errors; with the draws' noise, a level is then seldom off by two
LEAST_SPREAD = 0.3  # of the mean spread, so that no row counts as more than about ten
Bias = tuple[np.ndarray, dict[tuple[int, ...], np.ndarray]]


def game_for(engine: Engine, known: np.ndarray) -> OutputGame:
    """Return the engine's game, with the coalition ``known`` corrected if any coalition is."""
    if (
        engine.stages and engine.by_observing
    ):  # the coalition need not be one that the ordering allows
        return engine.game_with(engine.conditional_game.sampler, intervene=True)
    if engine.correction is None or engine.sample is None or known.all() or not known.any():
        return engine.game
    if (engine.correction["coalitions"] == known).all(axis=1).any():
        return engine.game
    game = engine.conditional_game
    return corrected(game, learn_correction(game, engine.table, engine.sample, known[None]))


def common_coalitions(orders: Orders, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return the small and often visited coalitions, and the share of orders that visit each."""
    n_features, rng = orders.n_features, np.random.default_rng(0)
    keys = rng.integers(2**63, size=N_ORDERS).astype(np.uint64)
    positions = orders.draw(rng.random((N_ORDERS, n_features)), keys)
    found: list[tuple[float, np.ndarray]] = []
    for size in range(1, min(n_features, MAX_COALITIONS + 1)):
        packed, counts = np.unique(
            np.packbits(positions < size, axis=1), axis=0, return_counts=True
        )
        often = counts >= LEAST_VISITS * N_ORDERS
        masks = np.unpackbits(packed[often], axis=1, count=n_features).astype(bool)
        found += zip(counts[often] / N_ORDERS, masks, strict=True)
    found.sort(key=lambda item: -item[0] / item[1].sum())
    affordable = CELLS // (N_DRAWS * sample["codes"].size)
    most = np.clip(min(affordable, len(sample["codes"]) // ROWS_PER_COALITION), 2, MAX_COALITIONS)
    masks = np.array([mask for _, mask in found[:most]], dtype=bool).reshape(-1, n_features)
    return masks, np.array([visits for visits, _ in found[:most]])


def draws_on_rows(
    game: OutputGame, table: Table, codes: np.ndarray, coalitions: np.ndarray, n_sets: int = 1
) -> Iterator[np.ndarray]:
    """Yield ``n_sets`` independent arrays of (n_rows, N_DRAWS, n_outputs) for each coalition."""
    cases = for_outputs(Rows.from_codes(table, codes), np.arange(game.model.n_outputs))
    play = game.on(cases.salted())
    parts = [
        np.arange(len(codes))[part]
        for part in batches(len(codes), BATCH_CELLS // (N_DRAWS * game.n_noise))
    ]
    for known, salt in product(coalitions, range(n_sets)):
        drawn = []
        for rows in parts:
            noise = balanced_uniforms(derive(play.keys[rows], salt), N_DRAWS, game.n_noise)
            drawn.append(play.at(rows, np.tile(known, (len(rows), 1)), noise))
        yield np.concatenate(drawn)


def learn_correction(
    game: OutputGame, table: Table, sample: Sample, coalitions: np.ndarray
) -> Correction | None:
    codes, weights = sample["codes"], sample["weights"]
    if not len(coalitions):
        return None
    columns = [
        Column.learn(x, weights, n > 0) for x, n in zip(codes.T, table.n_levels, strict=True)
    ]
    biases = []
    for known, drawn in zip(coalitions, draws_on_rows(game, table, codes, coalitions), strict=True):
        given = [
            k
            for k in np.flatnonzero(known[game.feature_of_column]).tolist()
            if columns[k].n_cells > 1
        ]
        misses, spreads = (
            sample["outputs"] - drawn.mean(axis=1),
            np.sqrt(drawn.var(axis=1).sum(axis=1)),
        )
        biases.append(_regress(columns, given, misses, spreads, weights))
    used = {k for _, tables in biases for term in tables for k in term}
    cells = {k: (columns[k].values[: columns[k].n_labels], columns[k].knots) for k in used}
    return {"coalitions": coalitions, "biases": biases, "cells": cells}


def _regress(
    columns: list[Column],
    given: list[int],
    misses: np.ndarray,
    spreads: np.ndarray,
    weights: np.ndarray,
) -> Bias:
    """Fit an additive model, which is all zero unless the rows give evidence of a bias."""
    # Classes whose probabilities sum to one hold fewer independent targets than there are outputs.
    sizes, axes = np.linalg.eigh(misses.T @ misses)
    axes = axes[:, sizes > 1e-8 * sizes[-1]]
    if not axes.size or not given:
        return np.average(misses, axis=0, weights=weights), {}
    Y, every = misses @ axes, np.ones(len(misses), dtype=bool)
    given = sorted(given, key=lambda k: -_relevance(columns[k], Y, weights))[:MAX_COLUMNS]
    # Rows count by their precision, which the draws show without looking at f(x).
    main_effects = Design(columns, candidate_terms(columns, given, pairs=False), every, weights)
    spread = main_effects.regress(spreads / (spreads.mean() or 1.0)).fitted[:, 0]
    precise = weights / spread.clip(LEAST_SPREAD) ** 2
    precise *= weights.sum() / precise.sum()
    terms = candidate_terms(columns, given, pairs=True)
    fit = Design(columns, terms, every, precise).regress(Y, needed=CLEAR_EVIDENCE)
    if (excess := _design_effect(fit.fitted, Y, precise, weights)) > 1:
        fit = Design(columns, terms, every, precise / excess).regress(Y, needed=CLEAR_EVIDENCE)
    left, tables = Y - fit.fitted, dict(fit.tables)
    # The rows' mean of v(S) must be their mean of f(x), as the base value is.
    shift = np.average(left, axis=0, weights=weights)
    if (
        len(given) == 1
        and columns[given[0]].n_labels + len(columns[given[0]].amounts) == columns[given[0]].n_cells
    ):
        tables[(given[0],)] = tables.get((given[0],), 0) + _toward_group_means(
            columns[given[0]], left - shift, weights
        )
    return axes @ (fit.intercept + shift), {term: table @ axes.T for term, table in tables.items()}


def _design_effect(
    fitted: np.ndarray, Y: np.ndarray, precise: np.ndarray, weights: np.ndarray
) -> float:
    """Return how many times a fit's evidence is overstated if its noisiest rows carry it.

    This is the sandwich variance of the fit's score (White, 1980) over the one that it assumes.
    """
    effect, left = fitted - np.average(fitted, axis=0, weights=precise), Y - fitted
    assumed = (precise @ effect**2) @ np.average(left**2, axis=0, weights=precise)
    if not assumed > 1e-20 * (precise @ Y**2).sum() ** 2 / precise.sum():  # no term was kept
        return 1.0
    return float(precise**2 / weights @ (effect * left).sum(axis=1) ** 2 / assumed)


def _relevance(column: Column, Y: np.ndarray, weights: np.ndarray) -> float:
    """Return the variation among the column's cells, less what chance would give."""
    centred, mass = Y - np.average(Y, axis=0, weights=weights), np.bincount(column.cells, weights)
    sums = np.array([np.bincount(column.cells, weights * y) for y in centred.T])
    noise = np.average((centred**2).sum(axis=1), weights=weights)
    return float(((sums**2 / mass.clip(1e-300)).sum() - noise * len(mass)) / np.sqrt(len(mass)))


def _toward_group_means(column: Column, left: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the least shifts that bring each level close to its own rows' mean.

    This is the limited translation of Efron and Morris (1972): a prior may pull only so far.
    """
    mass = np.bincount(column.cells, weights, column.n_cells).clip(1e-300)[:, None]
    means, squares = (
        np.column_stack([np.bincount(column.cells, weights * y, column.n_cells) for y in part.T])
        / mass
        for part in (left, left**2)
    )
    # A level with few rows borrows one row's worth of the overall variance.
    variance = (squares - means**2).sum(axis=1, keepdims=True).clip(0) + np.average(
        (left**2).sum(axis=1), weights=weights
    ) / mass.clip(1)
    freedom = (mass - 1).clip(1e-3)
    allowed = LEEWAY * np.sqrt(variance / freedom) * student.ppf(0.975, freedom.clip(1)) / 1.96
    size = np.linalg.norm(means, axis=1, keepdims=True)
    return means * (1 - allowed / size.clip(1e-300)).clip(0)
