"""Rows of ordinary cells are found when their combination is unlike the usual rows."""

import numpy as np
import pytest

from skasv._analyses._strange import unusual_combinations


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 16))
    x[:, 1] = x[:, 0] + 0.2 * x[:, 1]
    x[:, 3] = x[:, 2] ** 2 + 0.1 * x[:, 3]
    x[:, 7] = x[:, 4:7].sum(axis=1)
    x[:, 8] = rng.integers(30, size=n_rows)
    x[:, 9] = x[:, 8] % 5
    x[:, 10] += 40 * rng.integers(2, size=n_rows)
    x[:, 11] = np.where(x[:, 12] > 1, np.nan, np.exp(x[:, 11]))
    return x


N_LEVELS = np.array([0] * 8 + [30, 5] + [0] * 6)
CHANGES = {
    "opposite signs": {0: 1.5, 1: -1.5},
    "inside a parabola": {2: 0.0, 3: 3.0},
    "a wrong total": {4: 0.5, 5: 0.5, 6: 0.5, 7: 1.0},
    "a city in another state": {8: 7, 9: 3},
    "between two clusters": {10: 20.0},
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_unusual_combination_is_found_and_blamed(change):
    rows = table(1, seed=1)
    rows[0, list(CHANGES[change])] = list(CHANGES[change].values())
    strange, cells = unusual_combinations(rows, N_LEVELS, table(1000, seed=0))
    assert strange[0]
    assert cells[0, list(CHANGES[change])].any()


@pytest.mark.parametrize("copies", [1, 4])
def test_ordinary_rows_pass_even_if_the_training_rows_repeat(copies):
    training = table(1000 // copies, seed=0).repeat(copies, axis=0)
    training[:, 15] = np.random.default_rng(2).normal(size=1000)
    strange, _ = unusual_combinations(table(1000, seed=1), N_LEVELS, training)
    assert strange.mean() < 0.01 * copies


def test_a_constant_column_is_never_blamed():
    training = np.column_stack([np.arange(200.0), np.ones(200)])
    _, cells = unusual_combinations(np.array([[260.0, 1]]), np.zeros(2, dtype=int), training)
    assert not cells[0, 1]
