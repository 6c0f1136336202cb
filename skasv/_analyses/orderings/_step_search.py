"""Find candidates for each feature's extreme steps: among all valid steps, or by a search.

Both also tell how much narrower the bounds would be if a pair of features were ordered.
"""

import numpy as np

from ..._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ..._utils._noise import balanced_uniforms, derive, uniforms
from ...ordering._lattice import Lattice
from ...ordering._orders import Orders
from ._steps import ROUNDING, SIDES, Shortlist, Steps

N_SHORTLISTED = 8  # of all the steps, for each contest
ORDERS_IN_A_GROUP = 8  # that share their noise, which then cancels between them
RIDGE = 1.0  # in orders; it only matters where there are fewer orders than features


def try_every_step(lattice: Lattice, pairs: np.ndarray, budget: float, steps: Steps) -> Shortlist:
    """Estimate every valid step roughly, and keep each feature's most extreme ones."""
    n_rows, n_coalitions = len(steps.play.full), len(lattice.coalitions)
    coalition, row = np.divmod(np.arange(n_coalitions * n_rows), n_rows)
    n_draws = steps.draws_within(budget, n_coalitions)
    worth = steps.worth(row, lattice.coalitions[coalition], steps.new_noise(n_draws))
    worth = worth.reshape(n_coalitions, n_rows, *worth.shape[1:]).transpose(1, 3, 0, 2)

    n_kept = min(N_SHORTLISTED, np.bincount(lattice.feature).max())
    candidates, scores, widths, narrowing = [], [], 0.0, 0.0
    for feature in range(lattice.coalitions.shape[1]):
        own = np.flatnonzero(lattice.feature == feature)
        known = lattice.coalitions[lattice.source[own]]
        drawn = worth[:, :, lattice.target[own]] - worth[:, :, lattice.source[own]]
        drawn[np.abs(drawn) <= ROUNDING * np.abs(worth[:, :, lattice.target[own]])] = 0
        sizes = drawn.mean(axis=3)
        ranks, places = (
            np.argsort(sizes, axis=2, kind="stable"),
            np.arange(n_kept).clip(max=len(own) - 1),
        )
        chosen = np.stack([ranks[..., places], ranks[..., ::-1][..., places]], axis=2)
        candidates.append(known[chosen])
        scores.append(np.take_along_axis(drawn[:, :, None], chosen[..., None], axis=3))
        widths, narrowing = (
            widths + np.ptp(sizes, axis=2),
            narrowing + _narrowing(feature, known, sizes, pairs),
        )
    shares = (narrowing / np.maximum(widths, 1e-300)).swapaxes(0, 1)
    return Shortlist(
        np.stack(candidates, 1), np.stack(scores, 1) * SIDES[:, None, None], n_draws, shares
    )


def _narrowing(feature: int, known: np.ndarray, sizes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return how much of the range of a feature's steps goes with those that a pair rules out."""
    turn = 2 * ~known.T  # 0 for those before the feature, 1 for itself and 2 for those after
    turn[feature] = 1
    width, found = np.ptp(sizes, axis=2), np.zeros((len(pairs), *sizes.shape[:2]))
    for k, (i, j) in enumerate(pairs):
        for allowed in (turn[i] <= turn[j], turn[j] <= turn[i]):
            if allowed.any() and not allowed.all():
                found[k] += (width - np.ptp(sizes[:, :, allowed], axis=2)) / 2
    return found


def search(searches: list["Search"], pairs: np.ndarray, budget: float, steps: Steps) -> Shortlist:
    """Pool the candidates of each partial order's search, and score them within ``budget``."""
    found, narrowing = zip(*(own(steps, pairs) for own in searches), strict=True)
    candidates = np.concatenate(found, axis=4)
    n_draws = steps.draws_within(budget, 2 * candidates[0, ..., 0].size)
    scores = steps.scores(candidates, steps.new_noise(n_draws))
    return Shortlist(candidates, scores, n_draws, np.mean(narrowing, axis=0))


class Search:
    """Searches the steps of one partial order, whose lattice is too large to go through.

    Each feature's credit along random orders is regressed on which features came before it. The
    slopes point to a set of predecessors, from which a climb tries the other features one by one,
    the most influential first. All rows get the same orders, and so the same regression.
    """

    def __init__(self, orders: Orders, seed: int, budget: float, n_contests: int):
        self.before, n = orders.before, orders.n_features
        self.is_free = ~(self.before | self.before.T | np.eye(n, dtype=bool))
        n_groups = max(2, int(0.6 * budget) // (2 * ORDERS_IN_A_GROUP * (n + 1)))
        keys = derive(np.arange(n_groups * ORDERS_IN_A_GROUP, dtype=np.uint64), seed)
        self.positions = orders.draw(uniforms(keys, n), keys)
        self.climbing_budget, self.n_contests = 0.4 * budget, n_contests

        self.to_slopes = np.empty((n, n, len(keys)))
        for feature, place in enumerate(self.positions.T):
            earlier = (self.positions < place[:, None]).reshape(n_groups, ORDERS_IN_A_GROUP, n)
            centred = (earlier - earlier.mean(axis=1, keepdims=True)).reshape(-1, n)
            gram = centred.T @ centred + RIDGE * np.eye(n)
            self.to_slopes[feature] = np.linalg.solve(gram, centred.T)

    def __call__(self, steps: Steps, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return some candidates, and the ``narrowing`` that the slopes imply."""
        credits = self._credits(steps)
        slopes = np.stack([self.to_slopes @ own for own in credits])  # row, feature, other, target
        gains = slopes.swapaxes(2, 3)[:, :, :, None] * SIDES[:, None]
        guess = self._best_predecessors(gains)

        scores = credits.swapaxes(2, 3)[:, :, :, None] * SIDES[:, None]
        seen = self.positions[scores.argmax(axis=-1)]
        seen = seen < np.einsum("riabi->riab", seen)[..., None]
        ends = [self.before.T[:, None, None], (self.before.T | self.is_free)[:, None, None]]
        starts = np.stack(np.broadcast_arrays(guess, seen, *ends), axis=4)
        climbed = self._climb(steps, starts, np.abs(gains))

        sizes = np.abs(slopes)
        narrowing = sizes[:, pairs[:, 0], pairs[:, 1]] + sizes[:, pairs[:, 1], pairs[:, 0]]
        total = sizes.sum(axis=(1, 2))[:, None].clip(1e-300)
        return np.concatenate([climbed, starts], axis=4), narrowing / total

    def _credits(self, steps: Steps) -> np.ndarray:
        """Return each step along each order, as (n_rows, n_features, n_orders, n_targets)."""
        play, (n_orders, n) = steps.play, self.positions.shape
        n_rows, n_targets = play.full.shape
        row, order = np.divmod(np.arange(n_rows * n_orders), n_orders)
        worth = np.empty((len(row), n + 1, n_targets))
        worth[:, 0], worth[:, -1] = play.empty[row], play.full[row]
        for part in batches(len(row), min(PIECE_EVALS // n, BATCH_CELLS // play.n_noise) // 2):
            keys = derive(derive(~play.keys[row[part]], 0), order[part] // ORDERS_IN_A_GROUP)
            noise, positions = balanced_uniforms(keys, 2, play.n_noise), self.positions[order[part]]
            worth[part, 1:-1] = play.along(row[part], positions, noise).mean(axis=2)
            if steps.game.marginal is not None:
                worth[part, 0] = play.at(row[part], positions < 0, noise).mean(axis=1)
        credits = np.take_along_axis(np.diff(worth, axis=1), self.positions[order, :, None], axis=1)
        return credits.reshape(n_rows, n_orders, n, n_targets).swapaxes(1, 2)

    def _best_predecessors(self, gains: np.ndarray) -> np.ndarray:
        """Take each free feature whose gain pays for its harmful ancestors, and those with it."""
        before = self.before.astype(float)
        pays = (gains + gains.clip(max=0) @ before > 0) & self.is_free[:, None, None]
        return pays | (pays @ before.T > 0) | self.before.T[:, None, None]

    def _climb(self, steps: Steps, starts: np.ndarray, influence: np.ndarray) -> np.ndarray:
        """Move one feature at a time in or out of the best start, with all that must go along."""
        n_free, cost = self.is_free.sum(axis=1), 2 * self.n_contests
        n_moves = starts.shape[4] + 2 * int(n_free.max())
        n_draws = steps.draws_within(self.climbing_budget, cost * n_moves)
        n_moves = min(n_moves, int(self.climbing_budget // (cost * n_draws))) - starts.shape[4]
        if n_moves < 1:
            return starts[..., :0, :]
        noise = steps.new_noise(n_draws)
        scores = steps.scores(starts, noise).mean(axis=-1)
        best = np.take_along_axis(starts, scores.argmax(axis=-1)[..., None, None], axis=4)
        score = scores.max(axis=-1, keepdims=True)

        is_free = np.broadcast_to(self.is_free[:, None, None], influence.shape)
        ranking = np.argsort(np.where(is_free, -influence, np.inf), axis=-1, kind="stable")
        up_to = self.before.T | np.eye(len(n_free), dtype=bool)
        for move in range(n_moves):
            turn = np.broadcast_to((move % n_free.clip(1))[:, None, None, None], score.shape)
            other = np.take_along_axis(ranking, turn, axis=-1)
            is_in = np.take_along_axis(best, other[..., None], axis=-1)
            trial = np.where(is_in, best & ~up_to.T[other], best | up_to[other])
            trial = np.where((n_free > 0)[:, None, None, None, None], trial, best)
            found = steps.scores(trial, noise).mean(axis=-1)
            best, score = (
                np.where((found > score)[..., None], trial, best),
                np.maximum(found, score),
            )
        return best
