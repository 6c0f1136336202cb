"""Search for each feature's extreme steps, where there are too many to try them all.

The search has two stages. First, each feature's credit along random orders is regressed on which
features came before it, and the slopes point to a promising set of predecessors. Then a hill climb
moves the other features in or out of that set, one by one and the most influential first.

``_steps.py`` explains contests, candidates and scores.
"""

import numpy as np

from ..._games._evaluation import credits, empty_draws
from ..._games._protocol import Game, draws_empty
from ..._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ..._utils._noise import balanced_uniforms, derive, uniforms
from ...ordering._orders import Orders
from ._steps import SIDES, Steps, Winners, choose

ORDERS_IN_A_GROUP = 8  # that share their noise, which then cancels between them
RIDGE = 1.0  # in orders; it only matters where there are fewer orders than features


def search(searches: list["Search"], pairs: np.ndarray, budget: float, steps: Steps) -> Winners:
    """Pool the candidates of each partial order's search, and choose within ``budget``."""
    by_search, narrowing = zip(*(run(steps, pairs) for run in searches), strict=True)
    candidates = np.concatenate(by_search, axis=4)
    draws = steps.new_draws(budget / (2 * candidates[0, ..., 0].size))
    winner, scores, shortfall = choose(steps.scores(candidates, draws))
    masks = np.take_along_axis(candidates, winner[..., None, None], axis=4)[..., 0, :]
    return Winners(masks, scores, shortfall, np.mean(narrowing, axis=0), draws.weights is not None)


class Search:
    """Searches the steps of one partial order, with half of its budget for each stage.

    All rows get the same orders, and so the same regression, which is solved once.
    """

    def __init__(self, game: Game, orders: Orders, budget: float, n_contests: int):
        n_features = orders.n_features
        self.before = orders.before
        self.is_free = ~(self.before | self.before.T | np.eye(n_features, dtype=bool))
        self.climbing_budget = budget / 2
        self.n_contests = n_contests
        self.n_draws = 2 if game.is_noisy else 1  # along each order: a mirrored pair, if any

        group_cost = ORDERS_IN_A_GROUP * self.n_draws * n_features
        n_groups = max(2, int(budget / 2) // group_cost)
        keys = derive(np.arange(n_groups * ORDERS_IN_A_GROUP, dtype=np.uint64), game.seed)
        self.positions = orders.draw(uniforms(keys, n_features), keys)

        self.to_slopes = np.empty((n_features, n_features, len(keys)))
        for feature, place in enumerate(self.positions.T):
            earlier = (self.positions < place[:, None]).reshape(n_groups, -1, n_features)
            centred = (earlier - earlier.mean(axis=1, keepdims=True)).reshape(-1, n_features)
            gram = centred.T @ centred + RIDGE * np.eye(n_features)
            self.to_slopes[feature] = np.linalg.solve(gram, centred.T)

    def __call__(self, steps: Steps, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return some candidates, and the ``narrowing`` that the slopes imply."""
        by_order = self._credits(steps)
        # The axes are the row, the feature, the one that may precede it, and the target.
        slopes = np.stack([self.to_slopes @ of_row for of_row in by_order])
        gains = slopes.swapaxes(2, 3)[:, :, :, None] * SIDES[:, None]

        # The climb starts from the best of four sets of predecessors.
        predicted = self._best_predecessors(gains)
        scores = by_order.swapaxes(2, 3)[:, :, :, None] * SIDES[:, None]
        best_order = self.positions[scores.argmax(axis=-1)]
        best_seen = best_order < np.einsum("riabi->riab", best_order)[..., None]
        fewest = self.before.T[:, None, None]
        most = (self.before.T | self.is_free)[:, None, None]
        starts = np.stack(np.broadcast_arrays(predicted, best_seen, fewest, most), axis=4)
        climbed = self._climb(steps, starts, np.abs(gains))

        sizes = np.abs(slopes)
        narrowing = sizes[:, pairs[:, 0], pairs[:, 1]] + sizes[:, pairs[:, 1], pairs[:, 0]]
        total = sizes.sum(axis=(1, 2))[:, None].clip(1e-300)
        return np.concatenate([climbed, starts], axis=4), narrowing / total

    def _credits(self, steps: Steps) -> np.ndarray:
        """Return each step along each order, as (n_rows, n_features, n_orders, n_targets)."""
        play = steps.play
        n_orders, n_features = self.positions.shape
        n_rows = len(play.full)
        row_keys = derive(~play.keys, 0)[:, None]
        most_draws = min(PIECE_EVALS // n_features, BATCH_CELLS // play.n_noise)
        by_batch = []
        for batch in batches(n_orders, most_draws // (n_rows * self.n_draws)):
            keys = derive(row_keys, np.arange(n_orders)[batch] // ORDERS_IN_A_GROUP)
            noise = balanced_uniforms(keys, self.n_draws, play.n_noise)
            noise = noise.reshape(n_rows, -1, play.n_noise)
            empty = None
            if draws_empty(steps.game):
                empty = empty_draws(play, np.arange(n_rows), noise, n_features)
            drawn = credits(play, self.positions[batch].repeat(self.n_draws, 0), noise, empty=empty)
            by_batch.append(drawn.reshape(n_rows, -1, self.n_draws, *drawn.shape[2:]).mean(axis=2))
        return np.concatenate(by_batch, axis=1).swapaxes(1, 2)

    def _best_predecessors(self, gains: np.ndarray) -> np.ndarray:
        """Take each free feature whose gain pays for its harmful ancestors, and those with it."""
        before = self.before.astype(float)
        pays = (gains + gains.clip(max=0) @ before > 0) & self.is_free[:, None, None]
        return pays | (pays @ before.T > 0) | self.before.T[:, None, None]

    def _climb(self, steps: Steps, starts: np.ndarray, influence: np.ndarray) -> np.ndarray:
        """Move one feature at a time in or out of the best start, with all that must go along."""
        n_free = self.is_free.sum(axis=1)
        n_starts = starts.shape[4]
        per_step = self.climbing_budget / (2 * self.n_contests)  # draws, over all of its trials
        most_moves = 2 * int(n_free.max())  # each free feature is tried twice
        draws = steps.new_draws(per_step / (n_starts + most_moves))
        n_draws = draws.noise.shape[1] * draws.noise.shape[2]
        n_moves = min(most_moves, int(per_step // n_draws) - n_starts)
        if n_moves < 1:
            return starts[..., :0, :]
        scores = steps.scores(starts, draws).mean(axis=-1)
        best = np.take_along_axis(starts, scores.argmax(axis=-1)[..., None, None], axis=4)
        best_score = scores.max(axis=-1, keepdims=True)

        is_free = np.broadcast_to(self.is_free[:, None, None], influence.shape)
        ranking = np.argsort(np.where(is_free, -influence, np.inf), axis=-1, kind="stable")
        with_ancestors = self.before.T | np.eye(len(n_free), dtype=bool)
        with_descendants = with_ancestors.T
        can_move = (n_free > 0)[:, None, None, None, None]
        for move in range(n_moves):
            rank = np.broadcast_to((move % n_free.clip(1))[:, None, None, None], best_score.shape)
            other = np.take_along_axis(ranking, rank, axis=-1)
            is_in = np.take_along_axis(best, other[..., None], axis=-1)
            trial = np.where(is_in, best & ~with_descendants[other], best | with_ancestors[other])
            trial = np.where(can_move, trial, best)
            score = steps.scores(trial, draws).mean(axis=-1)
            best = np.where((score > best_score)[..., None], trial, best)
            best_score = np.maximum(score, best_score)
        return best
