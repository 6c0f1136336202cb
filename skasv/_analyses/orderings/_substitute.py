"""Play another game than the engine's own, for those rows on which it can be trusted."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._fit._engine import Engine
from ..._games._protocol import Cases, Game
from ..._utils._batches import join_rows

GameFor = Callable[[Engine], Game]


def own_game(engine: Engine) -> Game:
    return engine.game


class Substitute(NamedTuple):
    """A quicker source of the same v(S), such as a learned game.

    Attributes
    ----------
    game_for : callable
        From an engine, which may have another ordering than the fitted one, to its game. Where the
        substitute does not hold for that ordering's coalitions, it returns ``engine.game``.
    serves : bool array of shape (n_rows,)
        The other rows always play ``engine.game``.
    shown : str
        What the result's settings say of the values, if the substitute served any.
    """

    game_for: GameFor
    serves: np.ndarray
    shown: str = "learned"


def by_game(
    substitute: Substitute | None,
    cases: Cases,
    compute: Callable[[GameFor, Cases], Sequence[np.ndarray]],
) -> list[np.ndarray]:
    """Compute arrays, whose first axis is the rows, with the game that each row is to play."""
    if substitute is None or not substitute.serves.any():
        return list(compute(own_game, cases))
    if substitute.serves.all():
        return list(compute(substitute.game_for, cases))
    served = np.flatnonzero(substitute.serves)
    others = np.flatnonzero(~substitute.serves)
    results = [compute(substitute.game_for, cases[served]), compute(own_game, cases[others])]
    return join_rows([served, others], results)


def describe_values(
    substitute: Substitute | None, engine: Engine, is_noisy: bool
) -> dict[str, str]:
    """Return the line of a result's settings that says how its values were found."""
    if substitute and substitute.serves.any() and substitute.game_for(engine) is not engine.game:
        return {"values": substitute.shown}
    return {"values": "sampled" if is_noisy else "exact"}
