"""Time series: sequential orderings, and the recurrent sampler against true conditionals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skasv import AsymmetricShapleyExplainer
from skasv._nn._training import _tensor
from skasv.samplers import (
    BlendedSampler,
    GaussianSampler,
    SequenceSampler,
    _blend,
    _sequence,
    _stacking,
)
from skasv.samplers._neural import _series

DECAY = 0.8


def walks(n_rows, n_steps, seed=0):
    """A stationary autoregression of unit variance, and the news in each of its steps."""
    news = np.random.default_rng(seed).normal(size=(n_rows, n_steps))
    news[:, 1:] *= np.sqrt(1 - DECAY**2)
    age = np.arange(n_steps) - np.arange(n_steps)[:, None]
    return news @ np.triu(DECAY**age), news


def explainer(model, sampler, **settings):
    settings = {"causal_ordering": "sequential", "max_evals": 2000, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(model, sampler=sampler, **settings)


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("sampler", ["gaussian", SequenceSampler(hidden_size=8, max_steps=400)])
def test_each_step_is_credited_with_its_news(sampler):
    X, news = walks(4000, 8)
    values = explainer(lambda X: X[:, -1], sampler).fit(X).transform(X[:20])
    assert relative_error(values, news[:20] * DECAY ** np.arange(7, -1, -1)) < 0.1


def test_a_step_of_several_channels_is_one_feature():
    signal, news = walks(4000, 6)
    echo = 100 + 10 * np.roll(signal, 1, axis=1) + np.random.default_rng(1).normal(size=(4000, 6))
    echo[:, 0] = np.random.default_rng(2).normal(100, 10, 4000)
    X = np.stack([signal, echo], axis=2)
    sampler = SequenceSampler(hidden_size=12, max_steps=500)
    values = explainer(lambda X: (X[:, -1, 1] - 100) / 10, sampler).fit(X).transform(X[:20])
    expected = news[:20] * DECAY ** np.arange(4, -2, -1)
    expected[:, -1] = (echo[:20, -1] - 100) / 10 - signal[:20, -2]
    assert relative_error(values, expected) < 0.12


def test_auto_tries_the_recurrent_sampler_on_a_series_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 16))
    for t in range(1, 16):
        X[:, t] = 0.3 * X[:, t] + 2 * np.cos(X[:, t - 1]) * (-1) ** t
    fitted = explainer(lambda X: X[:, 1::2].sum(axis=1), "auto").fit(X)
    assert fitted.sampler_scores_["sequence"] > fitted.sampler_scores_["gaussian"]
    assert sum(fitted.sampler_.weights_.get(name, 0) for name in ("sequence", "graph")) > 0.8
    assert "sequence" not in fitted.set_params(causal_ordering=None).fit(X).sampler_scores_


def test_the_models_output_alone_sets_the_shares_on_a_series(monkeypatch):
    def cells_and_output_disagree(samplers, held):
        names = np.array([next(iter(sampler.weights_)) for sampler in samplers])
        noise = np.random.default_rng(0).normal(size=(2, len(held.X), len(names)))
        errors = np.array(
            [(names != "gaussian") + noise[0] / 100, (names != "sequence") + noise[1] / 5]
        )
        return errors[..., None] * errors[..., None, :]

    monkeypatch.setattr(_stacking, "judge", cells_and_output_disagree)
    brief = SequenceSampler(hidden_size=4, max_steps=5)
    monkeypatch.setattr(_blend, "TRIAL_STEPS", 5)
    blend = BlendedSampler(members={"gaussian": GaussianSampler(), "sequence": brief})
    fitted = explainer(lambda X: X[:, -1], blend).fit(walks(500, 16)[0])
    assert fitted.sampler_.weights_ == {"sequence": 1.0}


def test_a_calm_series_stays_calm():
    X = walks(2000, 40)[0] * np.resize([1, 4], 2000)[:, None]
    sampler = SequenceSampler(hidden_size=8, max_steps=400, random_state=0).fit(X)
    noise = np.random.default_rng(0).random((400, 1, sampler.n_noise_))
    drawn = sampler.sample(X[:400], np.tile(np.arange(40) < 10, (400, 1)), noise)[:, 0, 30:]
    assert (drawn[::2].std(), drawn[1::2].std()) == pytest.approx((1, 4), rel=0.2)


def test_a_series_that_ended_is_not_continued():
    X = walks(1500, 6)[0]
    X[np.arange(6) >= np.resize([3, 6, 6], 1500)[:, None]] = np.nan
    sampler = SequenceSampler(hidden_size=8, max_steps=400, random_state=0).fit(X)
    noise = np.random.default_rng(0).random((2, 500, sampler.n_noise_))
    drawn = sampler.sample(X[:2], np.tile(np.arange(6) < 4, (2, 1)), noise)
    assert np.isnan(drawn[:, :, 5]).mean(axis=1) == pytest.approx([1, 0], abs=0.05)


def test_a_later_step_without_the_earlier_ones_is_refused():
    X = walks(50, 4)[0]
    fitted = explainer(lambda X: X[:, 0], SequenceSampler(hidden_size=4, max_steps=30)).fit(X)
    with pytest.raises(ValueError, match="from its beginning"):
        fitted.coalition_value(X[:1], [2])


@given(st.lists(st.integers(0, 2), min_size=1, max_size=12))
def test_pasts_are_what_remembering_step_by_step_gives(channels):
    channels = np.unique(channels, return_inverse=True)[1]
    scores = np.random.default_rng(0).normal(size=(2, len(channels)))
    expected, kept = _series.pasts(scores, channels), np.zeros((3, _series.N_KEPT, 2))
    for t, channel in enumerate(channels):
        assert_allclose(kept[channel], expected[..., t], atol=1e-12)
        assert _series.n_earlier(channels)[t] == (channels[:t] == channel).sum()
        _series.remember(kept[channel], scores[:, t], channel not in channels[:t])


def test_numpy_draws_from_the_density_that_torch_trained():
    X, channels = walks(200, 8)[0], np.resize([0, 1], 8)
    before = np.arange(8)[:, None] // 2 < np.arange(8) // 2
    network = SequenceSampler(hidden_size=5, max_steps=30).fit(X, before=before).network_
    reader, losses = _sequence._Reader(network, channels, len(X)), []
    for t in range(8):
        logits, means, log_spreads = np.split(reader.predict(t), 3)
        terms = logits - log_spreads - ((X[:, t] - means) / np.exp(log_spreads)) ** 2 / 2
        losses.append(logsumexp(logits, axis=0) - logsumexp(terms, axis=0))
        if t < 7:
            reader.read(t, X[:, t], np.ones(len(X)))

    kept = _series.pasts(X, channels)
    previous = np.pad([X, np.ones_like(X)], ((0, 0), (0, 0), (1, 0)))[..., :-1]
    described = _series.describe(*previous, kept, _series.n_earlier(channels))
    batch = {"described": described, "lags": kept[:4], "channels": channels, "scores": X}
    weights, batch = ({name: _tensor(a) for name, a in part.items()} for part in (network, batch))
    loss = _sequence._loss(weights, batch | {"present": 1})
    assert np.mean(losses) == pytest.approx(loss.item(), abs=1e-5)
