"""The pass through trees and the network's gradient, against slow and plain versions of each."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from skasv._learned._bins import learn_bins, locate, probe_rows
from skasv._learned._imitation import Imitation, imitate
from skasv._learned._mean_field import TreePass, plan_trees
from skasv._learned._network import _gradients, hidden_layer, hidden_mask

GRID = np.array(list(product(range(4), repeat=3)), dtype=float)


@pytest.fixture(scope="module")
def trees_on_a_grid():
    """On a full grid the columns are independent, so the pass must be exact."""
    codes = np.tile(GRID, (16, 1))
    bins = learn_bins(codes, np.array([True, False, False]))
    outputs = np.tile(np.random.default_rng(0).normal(size=(64, 1)), (16, 1))
    trees = Imitation(imitate(bins, codes, outputs, False), bins)
    return trees, TreePass(trees, plan_trees(trees, bins, probe_rows(bins, codes), codes))


def walk(trees, rows):
    """Add up the leaves that each row reaches."""
    goes_right = trees.goes_right(rows)
    nodes = np.tile(trees.roots[:-1, None], len(rows))
    while (is_split := trees.left[nodes] >= 0).any():
        right = goes_right[trees.test[nodes], np.arange(len(rows))]
        nodes = np.where(is_split, np.where(right, trees.right[nodes], trees.left[nodes]), nodes)
    return trees.values[nodes, 0].sum(axis=0)


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(0, 63), st.lists(st.booleans(), min_size=3, max_size=3))
def test_the_pass_gives_the_mean_score_of_independent_columns(trees_on_a_grid, seed, row, known):
    trees, mean_field = trees_on_a_grid
    chances = np.random.default_rng(seed).dirichlet(np.full(4, 5.0), size=3)
    cumulative = chances.cumsum(axis=1).reshape(-1, 1).astype(np.float32)
    hidden = hidden_mask(np.array([known]))
    mean, _ = mean_field.moments(mean_field.read(GRID[[row]]), hidden, cumulative)

    weights = chances[np.arange(3), GRID.astype(int)].prod(axis=1)
    assert mean.item() == pytest.approx(
        weights @ walk(trees, np.where(known, GRID[row], GRID)), abs=0.01
    )


def test_the_written_gradient_is_that_of_the_cross_entropy():
    rng = np.random.default_rng(0)
    codes = np.c_[rng.integers(3, size=200), rng.normal(size=(200, 2))]
    codes[:20, 2] = np.nan
    bins = learn_bins(codes, np.array([True, False, False]))
    places = locate(bins, codes)
    known = rng.random(codes.shape) < 0.5
    n_bins = bins["first_bin"][-1]
    shapes = {"embedding": (bins["first_entry"][-1], 8), "layers": (2, 8, 8), "biases": (2, 8)}
    shapes |= {"output": (n_bins, 8), "offsets": (n_bins,)}
    network = {name: rng.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}

    def loss(network):
        logits = hidden_layer(network, places, known).T.astype(float) @ network["output"].T
        by_column = np.split(logits + network["offsets"], bins["first_bin"][1:-1], axis=1)
        log_chances = np.hstack([log_softmax(logits, axis=1) for logits in by_column])
        true_bins = bins["bin_of_entry"][places.entries]
        return -np.take_along_axis(log_chances, true_bins, axis=1)[~known].sum()

    for name, gradient in zip(shapes, _gradients(network, bins, places, known), strict=False):
        step = (1e-3 * gradient / np.linalg.norm(gradient)).astype("f4")
        ahead, behind = (loss(network | {name: network[name] + s}) for s in (step, -step))
        assert_allclose((ahead - behind) / 2e-3, np.linalg.norm(gradient), rtol=0.02)
