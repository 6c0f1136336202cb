"""What the network reads of a row: its cells, the model's output, and its exact marginal values.

A small network cannot copy a rough model. The marginal values of trees carry that roughness, which
leaves the network to learn how credit moves between dependent features.

A true value depends on no cell of a later layer of the ordering. So each input belongs to a layer,
and is made from that layer's cells and earlier ones.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import logit

from .._fit._engine import Engine
from .._table import Rows
from .._trees._exact import ExactValues, learn_background, plan_values
from ..ordering._draw import layers_of

N_BACKGROUND = 512  # any fixed background will do, since the values are only an input
MAX_KNOTS, MAX_WIDTH = 64, 400  # for one number, and for all of them together
MIN_ROWS_OF_LEVEL, MAX_LEVELS = 30, 512  # a row with a rarer level is sampled
LEAST_PROBABILITY = 1e-4  # keeps the log odds of a certain model within about 9 of zero


class Encoding(TypedDict):
    """The ``levels`` that cells may equal, and the ``ramps`` on which numbers climb from 0 to 1.

    Each ramp has a start, an end and a height. ``layers`` numbers each feature's layer.
    ``background`` holds drawn rows, if the model has exact marginal values.
    """

    levels: np.ndarray
    column_of_level: np.ndarray
    ramps: np.ndarray
    column_of_ramp: np.ndarray
    has_amounts: np.ndarray
    layers: np.ndarray
    are_probabilities: bool
    background: np.ndarray | None


class Inputs(NamedTuple):
    """``marginal`` has shape (n_rows, n_features, n_outputs), and is zero for a black box."""

    cells: np.ndarray
    marginal: np.ndarray


class Layout(NamedTuple):
    """Each input's layer, and the set that it is scaled with, or -1 if it needs no scaling."""

    layers: np.ndarray
    scaled_with: np.ndarray


def learn_encoding(engine: Engine, codes: np.ndarray, outputs: np.ndarray) -> Encoding:
    """Choose the levels and the ramps, from the rows that the network will learn from."""
    background = engine.draw_rows(N_BACKGROUND, salt=1)
    has_marginal, n_levels = _marginal_values(engine, background) is not None, engine.table.n_levels
    # Without marginal values, the knots must also follow the model's own steps.
    n_knots = np.clip(
        MAX_WIDTH // max(1, (n_levels == 0).sum()), 4, MAX_KNOTS // (1 + 3 * has_marginal)
    )
    levels, knots = [], []
    for column, is_categorical in zip(codes.T, n_levels > 0, strict=True):
        values, counts = np.unique(column, return_counts=True)
        is_level = is_categorical | ~_is_amount(values)
        common = np.argsort(-counts * is_level, kind="stable")[:MAX_LEVELS]
        levels.append(values[np.sort(common[(is_level & (counts >= MIN_ROWS_OF_LEVEL))[common]])])
        # Quantiles of the distinct values reach a thin tail, which those of the rows pass over.
        shares, amounts = np.linspace(0, 1, n_knots // 2 + 1), values[~is_level]
        sets = (amounts, column[_is_amount(column)]) if len(amounts) else ()
        knots.append(np.unique([np.quantile(own, shares, method="nearest") for own in sets]))
    # A column with more ramps has lower ones, so that it weighs no more.
    ramps = [
        np.c_[own[:-1], own[1:], np.full_like(own[1:], 2 / np.sqrt(len(own) or 1))] for own in knots
    ]
    return Encoding(
        levels=np.concatenate(levels),
        column_of_level=np.repeat(np.arange(len(levels)), [len(own) for own in levels]),
        ramps=np.concatenate(ramps).T,
        column_of_ramp=np.repeat(np.arange(len(ramps)), [len(own) for own in ramps]),
        has_amounts=np.array([len(own) > 0 for own in knots]),
        layers=layers_of(engine.orders.before),
        are_probabilities=bool(outputs.min() >= 0 and outputs.max() <= 1),
        background=background if has_marginal else None,
    )


def most_inputs(engine: Engine) -> int:
    """Return about how many inputs a row can have at most."""
    per_feature = 4 * (1 + engine.model.n_outputs)
    levels = int(engine.table.n_levels.clip(max=MAX_LEVELS).sum())
    return levels + max(MAX_WIDTH, per_feature * len(engine.features))


def _is_amount(cells: np.ndarray) -> np.ndarray:
    """Missing cells and marks too large to subtract are levels."""
    return np.abs(cells) < 1e150


def _matches(encoding: Encoding, codes: np.ndarray) -> np.ndarray:
    cells, levels = codes[:, encoding["column_of_level"]], encoding["levels"]
    return (cells == levels) | (np.isnan(cells) & np.isnan(levels))


def has_rare_level(encoding: Encoding, codes: np.ndarray) -> np.ndarray:
    """Mark the rows with a cell that the network has too seldom seen."""
    n_amounts = (_is_amount(codes) & encoding["has_amounts"]).sum(axis=1)
    return np.asarray(n_amounts + _matches(encoding, codes).sum(axis=1) < codes.shape[1])


def inputs_of(
    encoding: Encoding, engine: Engine, rows: Rows, outputs: np.ndarray, learned: np.ndarray
) -> Inputs:
    """Describe rows, given the model's ``learned`` outputs on them.

    Numbers get the piecewise-linear encoding of Gorishniy, Rubachev and Babenko (2022).
    """
    so_far, parts = outputs[:, None], []
    marginal = np.zeros((len(rows), len(engine.features), len(learned)))
    if encoding["background"] is not None:
        marginal, through_link, of_layers = _marginal_inputs(encoding, engine, rows, learned)
        so_far, parts = np.hstack([of_layers[:, :-1], so_far]), [marginal, through_link]
    if encoding["are_probabilities"]:
        so_far = np.dstack([so_far, logit(so_far.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))])
    (start, end, height), codes = encoding["ramps"], rows.codes
    amounts = np.where(_is_amount(codes), codes, -np.inf)[:, encoding["column_of_ramp"]]
    climbs = (amounts.clip(start, end) - start) / (end - start) * height
    parts = [so_far, *parts, _matches(encoding, codes), climbs]
    return Inputs(np.hstack([own.reshape(len(rows), -1) for own in parts]), marginal)


def layout_of(encoding: Encoding, of_column: np.ndarray, n_learned: int) -> Layout:
    """Describe the columns of ``Inputs.cells``.

    Each set of marginal values shares one scale, so that a feature without influence stays small.
    """
    layers, n_sets = encoding["layers"], 2 * (encoding["background"] is not None)
    with_outputs = np.unique(layers)[0 if n_sets else -1 :]
    of_outputs = with_outputs.repeat(n_learned * (1 + encoding["are_probabilities"]))
    of_cells = layers[of_column[np.r_[encoding["column_of_level"], encoding["column_of_ramp"]]]]
    sets = np.arange(n_sets).repeat(len(layers) * n_learned)
    return Layout(
        np.r_[of_outputs, np.tile(layers.repeat(n_learned), n_sets), of_cells],
        np.r_[n_sets + np.arange(len(of_outputs)), sets, np.full(len(of_cells), -1)],
    )


def _marginal_values(engine: Engine, background: np.ndarray) -> ExactValues | None:
    shortcut, of_column = engine.conditional_game.current_shortcut, engine.features.of_column
    if shortcut is None:
        return None

    def plan() -> ExactValues | None:
        rows, weights = Rows.from_codes(engine.table, background), np.ones(len(background))
        counted = learn_background(shortcut, rows, weights, of_column)
        return plan_values(shortcut, of_column, engine.orders, counted)

    return shortcut.remember("inputs of the network", (background,), plan)


def _marginal_inputs(
    encoding: Encoding, engine: Engine, rows: Rows, learned: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the marginal values of the raw scores, and what each adds to the outputs.

    Last come the outputs that the values add up to at the end of each layer.
    """
    background, layers = encoding["background"], encoding["layers"]
    assert background is not None
    shortcut, exact = engine.conditional_game.current_shortcut, _marginal_values(engine, background)
    assert shortcut is not None and exact is not None
    values = exact(shortcut.inputs_of(rows))
    start = shortcut.remember(
        "mean score",
        (background,),
        lambda: shortcut.scores(Rows.from_codes(engine.table, background)).mean(axis=0),
    )
    ends = np.cumsum(np.bincount(layers)) - 1
    scores = start + values[:, np.argsort(layers)].cumsum(axis=1)[:, ends]
    outputs = shortcut.outputs_of(np.hstack([scores, scores[:, layers] - values]))[..., learned]
    if values.shape[2] != len(learned):  # as for several calibrated models
        first = shortcut.outputs_of(start + np.hstack([0 * values[:, :1], values]))[..., learned]
        values = first[:, 1:] - first[:, :1]
    return values, outputs[:, layers] - outputs[:, len(ends) :], outputs[:, : len(ends)]
