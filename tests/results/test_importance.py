"""Mean absolute values, against signals of known size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skasv._results import mean_absolute

SIGNALS = {
    "none": lambda rng, shape: np.zeros(shape),
    "weak": lambda rng, shape: rng.normal(0, 0.6, shape),
    "heavy-tailed": lambda rng, shape: rng.laplace(0, 1, shape),
    "rare": lambda rng, shape: 30.0 * (rng.random(shape) < 0.02),
    "strong": lambda rng, shape: rng.normal(0, 20, shape),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_noise_is_taken_out_and_the_errors_hold_the_truth(name):
    rng, shape = np.random.default_rng(0), (300, 400)
    signal, errors = SIGNALS[name](rng, shape), rng.uniform(0.7, 1.3, shape)
    means, spread = mean_absolute(signal + rng.normal(0, errors), errors, errors)
    truth = np.abs(signal).mean()
    assert abs(means.mean() - truth) < 0.15  # the plain mean of pure noise is 0.8
    assert np.mean(np.abs(means - truth) < 1.96 * spread) > 0.9


@pytest.mark.parametrize("error", [0, np.nan, 1e-9])
def test_values_without_noise_keep_their_plain_mean(error):
    values = np.random.default_rng(0).normal(size=(50, 3, 2)) * [[1], [1], [0]]
    errors = np.full(values.shape, error)
    assert_allclose(mean_absolute(values, errors, errors)[0], np.abs(values).mean(axis=0))


def test_the_samplers_error_does_not_average_out():
    values = np.ones((10_000, 1))
    assert_allclose(mean_absolute(values, values * 0.03, values * 0.05), [[1], [0.04]])
