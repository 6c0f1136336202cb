"""What the network reads of a row: its cells, the model's output, and its exact marginal values.

A small network cannot copy a rough model. The marginal values of trees carry that roughness, which
leaves the network to learn how credit moves between dependent features.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import logit

from .._fit._engine import Engine
from .._table import Rows
from .._trees._exact import ExactValues, learn_background, plan_values

N_BACKGROUND = 512  # any fixed background will do, since the values are only an input
MAX_KNOTS, MAX_WIDTH = 64, 400  # for one number, and for all of them together
MIN_ROWS_OF_LEVEL, MAX_LEVELS = 30, 512  # a row with a rarer level is sampled
LEAST_PROBABILITY = 1e-4  # keeps the log odds of a certain model within about 9 of zero


class Encoding(TypedDict):
    """For each column, its ``levels`` and the ``knots`` between which a number climbs from 0 to 1.

    ``background`` holds drawn rows, if the model has exact marginal values.
    """

    levels: list[np.ndarray]
    knots: list[np.ndarray]
    are_probabilities: bool
    background: np.ndarray | None


class Inputs(NamedTuple):
    """``marginal`` has shape (n_rows, n_features, n_outputs), and is zero for a black box."""

    cells: np.ndarray
    marginal: np.ndarray


def learn_encoding(engine: Engine, codes: np.ndarray, outputs: np.ndarray) -> Encoding:
    """Choose the levels and the knots, from the rows that the network will learn from."""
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
    return Encoding(
        levels=levels,
        knots=knots,
        are_probabilities=bool(outputs.min() >= 0 and outputs.max() <= 1),
        background=background if has_marginal else None,
    )


def _is_amount(cells: np.ndarray) -> np.ndarray:
    """Missing cells and marks too large to subtract are levels."""
    return np.abs(cells) < 1e150


def _matches(cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return (cells[:, None] == levels) | (np.isnan(cells)[:, None] & np.isnan(levels))


def has_rare_level(encoding: Encoding, codes: np.ndarray) -> np.ndarray:
    """Mark the rows with a cell that the network has too seldom seen."""
    rare = np.zeros(len(codes), dtype=bool)
    for cells, levels, knots in zip(codes.T, encoding["levels"], encoding["knots"], strict=True):
        rare |= ~(_matches(cells, levels).any(axis=1) | (_is_amount(cells) & bool(len(knots))))
    return rare


def inputs_of(
    encoding: Encoding, engine: Engine, rows: Rows, outputs: np.ndarray, learned: np.ndarray
) -> Inputs:
    """Describe rows, given the model's ``learned`` outputs on them.

    Numbers get the piecewise-linear encoding of Gorishniy, Rubachev and Babenko (2022).
    """
    parts = [outputs]
    if encoding["are_probabilities"]:
        parts.append(logit(outputs.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)))
    marginal = np.zeros((len(rows), len(engine.features), len(learned)))
    if (background := encoding["background"]) is not None:
        marginal, through_link = _marginal_inputs(engine, background, rows, learned)
        parts += [own.reshape(len(rows), -1) for own in (marginal, through_link)]
    for cells, levels, knots in zip(
        rows.codes.T, encoding["levels"], encoding["knots"], strict=True
    ):
        if len(levels):
            parts.append(_matches(cells, levels))
        if len(knots) > 1:
            amounts = np.where(_is_amount(cells), cells, knots[0]).clip(knots[0], knots[-1])
            climbs = ((amounts[:, None] - knots[:-1]) / (knots[1:] - knots[:-1])).clip(0, 1)
            parts.append(climbs * (2 / np.sqrt(len(knots))))  # so that more knots weigh no more
    return Inputs(np.hstack(parts), marginal)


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
    engine: Engine, background: np.ndarray, rows: Rows, learned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the marginal values of the raw scores, and what each adds to the outputs."""
    shortcut, exact = engine.conditional_game.current_shortcut, _marginal_values(engine, background)
    assert shortcut is not None and exact is not None
    values = exact(shortcut.inputs_of(rows))
    start = shortcut.remember(
        "mean score",
        (background,),
        lambda: shortcut.scores(Rows.from_codes(engine.table, background)).mean(axis=0),
    )
    scores = start + values.sum(axis=1, keepdims=True)
    ends = shortcut.outputs_of(np.hstack([scores, scores - values]))[..., learned]
    if values.shape[2] != len(learned):  # as for several calibrated models
        first = shortcut.outputs_of(start + np.hstack([0 * scores, values]))[..., learned]
        values = first[:, 1:] - first[:, :1]
    return values, ends[:, :1] - ends[:, 1:]
