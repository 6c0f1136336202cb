"""Fit the network's weights to labelled rows."""

from functools import partial
from typing import Any

import numpy as np

from .._fit._engine import Engine
from .._solvers import Solution
from .._statistics._groups import split_groups
from .._table import Rows
from .._utils._batches import BATCH_CELLS, batches
from ._inputs import inputs_of, layout_of, learn_encoding
from ._network import NetworkState, connections, initial_weights, last_hidden, values_adding_up

BATCH_SIZE = 512
STEPS_PER_ROOT = 9  # of the rows: 12 epochs of many rows, and more of few, whose labels are cleaner
LEARNING_RATE = 0.004
WEIGHT_DECAY = 1.4  # over a label's number of orders, in step with its noise
LEVERAGE_ROWS, RIDGE = 20_000, 1e-3  # the ridge is a share of the units' mean variance


def train(
    engine: Engine,
    rows: Rows,
    labels: Solution,
    n_paths: int,
    rng: np.random.Generator,
    verbose: int,
) -> NetworkState:
    """Return a network whose ``error`` is still to be measured."""
    from .._nn._training import train_network  # imports torch

    learned, cancels = _outputs_to_learn(labels.full)
    outputs, values = labels.full[:, learned], labels.values[..., learned]
    encoding = learn_encoding(engine, rows.codes, outputs)
    layout = layout_of(encoding, engine.features.of_column, len(learned))
    cells = np.empty((len(rows), len(layout.layers)), np.float32)
    marginal = np.empty(values.shape, np.float32)
    for part in batches(len(rows), BATCH_CELLS // cells.shape[1]):
        cells[part], marginal[part] = inputs_of(
            encoding, engine, rows[part], outputs[part], learned
        )
    centre, spread = _standardise(cells, layout.scaled_with)
    marginal_spread = float(np.sqrt((marginal**2).sum(axis=1).mean())) or 1.0

    units = np.where(np.ptp(outputs, axis=0) > 0, outputs.std(axis=0), 1)  # so that all count alike
    squares = (values**2).mean(axis=0)
    squares *= squares > 1e-12 * squares.max(axis=0)  # no credit but for rounding is exactly none
    shares = np.where(squares.any(axis=0), squares, 1)
    shares /= shares.sum(axis=0)
    scales = (shares / len(shares)) ** 0.25 * squares.any(axis=0)
    masks = connections(layout.layers, encoding["layers"], len(learned))
    arrays = {"cells": cells, "marginal": marginal / marginal_spread, "labels": values / units}

    def batch(chosen: np.ndarray) -> dict[str, np.ndarray]:
        fixed = masks | {"scales": scales, "shares": shares}
        return {name: own.take(chosen, axis=0) for name, own in arrays.items()} | fixed

    study, check = split_groups(np.arange(len(rows)), 0.03, len(rows), rng)
    weights = train_network(
        initial_weights(masks, rng),
        partial(_loss, list(masks)),
        lambda: batch(study[rng.integers(len(study), size=BATCH_SIZE)]),
        batch(check),
        n_steps=int(STEPS_PER_ROOT * np.sqrt(len(rows))),
        learning_rate=LEARNING_RATE,
        weight_decay=WEIGHT_DECAY / n_paths,
        description="Learning the values",
        verbose=verbose,
    )
    hidden = last_hidden(weights, cells[rng.choice(len(rows), LEVERAGE_ROWS)])
    return NetworkState(
        encoding=encoding,
        centre=centre,
        spread=spread,
        marginal_spread=marginal_spread,
        weights=weights,
        hidden_centre=hidden.mean(axis=0),
        whitening=_whitening(hidden),
        learned=learned,
        cancels=cancels,
        units=units,
        scales=scales,
        shares=shares,
        size=squares,
        error=0 * squares,
        leverage=1.0,
    )


def _outputs_to_learn(outputs: np.ndarray) -> tuple[np.ndarray, bool]:
    """Leave out the first of two classes. Also tell whether the others' values sum to zero."""
    spreads, every = np.ptp(outputs, axis=0), np.arange(outputs.shape[1])
    cancel = len(every) > 1 and bool(np.ptp(outputs.sum(axis=1)) < 1e-5 * spreads.max())
    return (every[1:], False) if cancel and len(every) == 2 else (every, cancel)


def _standardise(cells: np.ndarray, scaled_with: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centre the inputs in place, and scale those that have the model's units."""
    centre, spread = cells.mean(axis=0, dtype=float), np.ones(cells.shape[1])
    cells -= centre.astype(np.float32)
    for number in np.unique(scaled_with[scaled_with >= 0]):
        own = scaled_with == number
        spread[own] = cells[:, own].std() * min(2, own.sum()) or 1.0
    cells /= spread.astype(np.float32)
    return centre, spread


def _whitening(hidden: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.cov(hidden.T))
    return axes / np.sqrt(variances + (RIDGE * variances.mean() or 1.0))


def _loss(masked: list[str], weights: Any, batch: Any) -> Any:
    """Weights outside their masks start at zero, and stay there since they get no gradient."""
    weights = weights | {name: weights[name] * batch[name] for name in masked}
    labels, fixed = batch["labels"], (batch["scales"], batch["shares"])
    inputs = batch["cells"], last_hidden(weights, batch["cells"]), batch["marginal"]
    values = values_adding_up(weights, *inputs, labels.sum(1), *fixed)
    return ((values - labels) ** 2).sum(1).mean()
