"""A game given as a table of v(S), with no model and no sampler, goes through every solver."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import brute_force, valid_orders

from skasv._games._protocol import Cases, Game, Marginal, Play
from skasv._solvers import plan_global, plan_local, solve, solve_coalitions
from skasv._table import Rows, Table
from skasv._utils._noise import content_keys
from skasv.ordering._orders import ValidOrders
from skasv.ordering._parse import Causes

N_FEATURES, N_CASES = 7, 12
BITS = 2 ** np.arange(N_FEATURES)
MEMBERS = (np.arange(2**N_FEATURES)[:, None] & BITS) > 0
TANGLE = [(0, 2), (1, 2), (1, 3), (3, 4)]  # neither in series nor in parallel
CHAIN = [(k, k + 1) for k in range(N_FEATURES - 1)]


@dataclass(frozen=True)
class TableGame(Game):
    """``worth[case, S]`` is v(S), with S in binary. A draw adds noise of mean zero."""

    worth: np.ndarray
    noise_size: float = 0.0

    def on(self, cases):
        return TablePlay(self, cases)


class BackgroundGame(TableGame):
    """Declares what the regression solver asks for: its one draw is exact."""

    marginal = Marginal(np.full(N_FEATURES, 1 / N_FEATURES), np.ones(1), reads_all=True)


@dataclass(frozen=True)
class NoiselessGame(TableGame):
    """Also records each row and coalition that it is asked for."""

    is_noisy = False
    asked: list = field(default_factory=list)


class TablePlay(Play):
    keys, n_noise = None, 1

    def __init__(self, game, cases):
        self.game, self.worth = game, game.worth[cases.rows.codes[:, 0].astype(int)]
        self.empty, self.full = self.worth[:, :1], self.worth[:, -1:]
        self.outputs = np.zeros((len(cases), 1), dtype=int)
        self.keys = content_keys(cases.rows.codes, 0)

    def at(self, index, known, noise):
        if not self.game.is_noisy:
            self.game.asked.extend(
                np.repeat(np.c_[index, known @ BITS], noise.shape[1], 0).tolist()
            )
        # A square, since mirrored draws would cancel a linear term outright.
        error = (noise**2 - 1 / 3) * np.sin(known @ BITS)[:, None, None]
        return self.worth[index, known @ BITS, None, None] + self.game.noise_size * error


def random_tables(highest_order=N_FEATURES):
    """Return v(S) as the sum of a random dividend for each small enough subset of S."""
    sizes = MEMBERS.sum(axis=1)
    dividends = np.random.default_rng(0).normal(size=(N_CASES, len(sizes))) * 0.6**sizes
    is_subset = (MEMBERS[:, None] <= MEMBERS).all(axis=2)
    return (dividends * (sizes <= highest_order)) @ is_subset


def numbered_cases():
    X = np.arange(float(N_CASES))[:, None]
    return Cases(Rows.read(Table.learn(X), X), None)


def orders_of(edges):
    parents = np.zeros((N_FEATURES, N_FEATURES), dtype=bool)
    for edge in edges:
        parents[edge] = True
    return ValidOrders(Causes(parents).ancestors())


def truth(game, edges):
    return brute_force(lambda known: game.worth[:, known @ BITS], valid_orders(N_FEATURES, edges))


def solved(game, edges, name, max_evals):
    orders, algorithm = orders_of(edges), name
    if name == "regression":  # only "auto" takes it, and only where the exact solver does not fit
        orders.lattice, algorithm = lambda most: None, "auto"
    solver = plan_local(game, orders, algorithm, max_evals, stop_early=False)
    assert solver.name == name
    found = solve(game, solver, numbered_cases())
    assert_allclose(found.values.sum(axis=1), found.full - found.empty, atol=1e-10)
    return found.values[..., 0], found.std_errors[..., 0]


@pytest.mark.parametrize(
    ("kind", "name", "edges", "highest_order"),
    [
        (TableGame, "exact", [], N_FEATURES),
        (TableGame, "exact", TANGLE, N_FEATURES),
        (BackgroundGame, "exact", TANGLE, N_FEATURES),
        (NoiselessGame, "exact", TANGLE, N_FEATURES),
        (NoiselessGame, "permutation", [], 2),
        (TableGame, "permutation", CHAIN, N_FEATURES),  # there is only one order
        (TableGame, "permutation", [], 2),  # an order and its reverse share each pair evenly
        (BackgroundGame, "regression", [], 2),
    ],
)
def test_values_equal_brute_force_where_nothing_is_left_to_chance(kind, name, edges, highest_order):
    game = kind(random_tables(highest_order))
    assert_allclose(solved(game, edges, name, 400)[0], truth(game, edges), atol=1e-10)


@pytest.mark.parametrize(
    ("game", "name", "edges", "max_evals"),
    [
        (TableGame(random_tables(), noise_size=1.0), "exact", TANGLE, 8000),
        (TableGame(random_tables(), noise_size=1.0), "permutation", TANGLE, 16_000),
        (TableGame(random_tables()), "permutation", [], 8000),
        (BackgroundGame(random_tables()), "regression", [], 600),
    ],
)
def test_sampled_values_are_as_near_to_brute_force_as_they_claim(game, name, edges, max_evals):
    values, claimed = solved(game, edges, name, max_evals)
    expected = truth(game, edges)
    error = np.linalg.norm(values - expected)
    assert 0 < error < 0.05 * np.linalg.norm(expected)
    assert 0.7 < np.linalg.norm(claimed) / error < 1.6


def test_global_values_and_single_coalitions_need_no_sampler_either():
    game = BackgroundGame(random_tables())
    found = solve(game, plan_global(game, orders_of(TANGLE), N_CASES), numbered_cases())
    assert_allclose(found.values[..., 0], truth(game, TANGLE), atol=1e-10)
    assert_allclose(solve_coalitions(game, numbered_cases(), MEMBERS, 1)[..., 0].T, game.worth)


@pytest.mark.parametrize("algorithm", ["auto", "exact"])
@pytest.mark.parametrize(("n_features", "n_coalitions"), [(1, 0), (3, 6), (7, 126)])
def test_a_noiseless_game_gets_one_evaluation_of_each_coalition(
    algorithm, n_features, n_coalitions
):
    game = NoiselessGame(random_tables())
    order_of_rest = [(k, k + 1) for k in range(n_features, N_FEATURES - 1)]
    rest_follows = [(k, n_features) for k in range(n_features) if n_features < N_FEATURES]
    edges = order_of_rest + rest_follows
    solver = plan_local(game, orders_of(edges), algorithm, "auto", stop_early=300)
    found = solve(game, solver, numbered_cases())
    assert len(game.asked) == N_CASES * (n_coalitions + N_FEATURES - n_features)
    assert len(np.unique(game.asked, axis=0)) == len(game.asked)
    assert_allclose(found.values[..., 0], truth(game, edges), atol=1e-10)
    assert not found.std_errors.any()

    game.asked.clear()
    assert_allclose(solve_coalitions(game, numbered_cases(), MEMBERS, 500)[..., 0].T, game.worth)
    assert len(game.asked) == N_CASES * (len(MEMBERS) - 2)


def test_rows_of_a_noiseless_game_share_orders_whose_spread_gives_the_errors():
    expected, squared_errors, variances = truth(TableGame(random_tables()), TANGLE), [], []
    for seed in range(40):
        game = type("Seeded", (NoiselessGame,), {"seed": seed})(random_tables())
        values, claimed = solved(game, TANGLE, "permutation", 16 * (N_FEATURES - 1) + 1)
        squared_errors.append((values - expected) ** 2)
        variances.append(claimed**2)
    row, coalition = np.transpose(game.asked)
    assert len(row) == N_CASES * 16 * (N_FEATURES - 1)
    assert (coalition.reshape(-1, N_CASES) == coalition[::N_CASES, None]).all()
    # Student's factor for eight pairs of orders is 1.21.
    assert 1 < np.sqrt(np.mean(variances) / np.mean(squared_errors)) < 1.45
