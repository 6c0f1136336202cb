"""Fit a mixture: add components for as long as held-out rows become likelier.

The search starts from one Gaussian, and splits its components in turn. After each split it runs
expectation-maximisation, and lets each column choose its warp again.
"""

import copy
from dataclasses import replace

import numpy as np
from tqdm.auto import tqdm

from ..._statistics._groups import split_groups
from .._base import Training
from .._encoding import _warps
from .._encoding._buckets import main_axis
from .._encoding._latent import NEVER, Encoding, Latent
from . import _em
from ._conditioning import Mixture, log_density
from ._sparse import sparse_covariance

SPARSE_SHARES = (0.0, 0.25, 0.5, 0.75, 0.9, 1.0)  # that a single Gaussian chooses among
MIN_ROWS_PER_COMPONENT = 10  # fewer cannot place a mean and a spread
LEAST_GAIN = 1e-3  # in nats a row, for more iterations or components to be worth their time
MAX_SEARCH_ROWS = 20_000  # enough to choose the size
MAX_FINAL_ROWS = 50_000  # past this, the form of the mixture limits it more than the rows do
MAX_STEP_FLOPS = 1e9  # bounds the number of components on wide tables
STRAY_SHARE = 0.01  # see ``tables_of_known_cells``; a level's effect shrinks by about this share


class _Fit:
    """A mixture in the making, with the scores and warps that it was fitted to.

    A missing score could be anything, and a tied one could lie anywhere in its value's interval.
    ``sample`` holds the latest draws of those, and ``untied`` a fixed one, which judges fits.
    """

    def __init__(
        self, encoding: Encoding, latent: Latent, weights: np.ndarray, rng: np.random.Generator
    ):
        self.latent = latent
        self.rng = rng
        self.warps = [dict(warp) for warp in encoding["warps"]]
        self.order = np.argsort(encoding["depths"][encoding["score_columns"]], kind="stable")
        self.present = latent.score_steps.T != NEVER
        self.untied = _warps.spread_ties(self.warps, latent.scores, rng).T.copy()
        scores = np.where(self.present, self.untied, rng.normal(size=self.untied.shape))
        levels = _em.one_hot(latent.categories, encoding["sizes"])
        self.sample = _em.Sample(scores, levels, encoding["sizes"], weights)
        self.membership = np.ones((1, len(weights)))
        self.shrinkage = _em.choose_shrinkage(self.sample)
        self.mixture = _em.maximise(self.sample, self.membership, self.shrinkage)

    def snapshot(self) -> "_Fit":
        saved = copy.copy(self)
        saved.warps = [dict(warp) for warp in self.warps]
        saved.untied = self.untied.copy()
        saved.sample = replace(self.sample, scores=self.sample.scores.copy())
        return saved

    def settle(self, n_iterations: int) -> None:
        """Fit the components, then the warps to the components, and then the components again."""
        if len(self.membership) == 1:  # only the tied scores have to settle, which is quick
            n_iterations //= 3
        self.improve(n_iterations // 2)
        self._choose_warps()
        self.improve(n_iterations // 2)

    def improve(self, n_iterations: int) -> None:
        """Run stochastic EM, until five iterations together gain too little."""
        intervals = self._intervals()
        history = []
        for iteration in range(n_iterations):
            self.mixture = _em.maximise(self.sample, self.membership, self.shrinkage)
            if len(self.membership) == 1 and not intervals:
                return
            # Redrawing costs most, and several components have much else to settle in between.
            redraws = len(self.membership) == 1 or iteration % 2 == 0
            history.append(self._expect(intervals if redraws else {}))
            if len(history) > 8 and history[-1] - history[-6] < LEAST_GAIN:
                return

    def start_from(self, other: "_Fit") -> None:
        """Take over the mixture and the warps that were fitted to other rows."""
        self.mixture = other.mixture
        for k, warp in enumerate(other.warps):
            if "edges" not in warp:
                self._rescore(k, warp["scores"])
        for _ in range(3):  # the first memberships rest on scores that were drawn blindly
            self._expect(self._intervals())

    def log_likelihood(self, rows: np.ndarray, weights: np.ndarray) -> float:
        """Return the rows' mean, on the scale of the table, so that any two fits compare."""
        latent = self.latent.take(rows)._replace(scores=self.untied.T[rows])
        result = log_density(self.mixture, latent)
        for k, warp in enumerate(self.warps):
            if "edges" not in warp:
                result += self.present[k, rows] * _warps.log_slope(warp, latent.scores[:, k])
        return float(np.average(result, weights=weights))

    def toward_sparse(self, shares: tuple[float, ...]) -> list[Mixture]:
        """Return a single Gaussian, with each share of its covariance replaced by a sparse one."""
        plain = _em.maximise(self.sample, self.membership, 0.0)["covariances"][0]
        sparse = sparse_covariance(plain, self.sample.weights.sum(), self.order)
        dense = self.mixture["covariances"]
        return [self.mixture | {"covariances": dense + s * (sparse - dense)} for s in shares]

    def _intervals(self) -> _em.Intervals:
        intervals = {}
        for k, (warp, present) in enumerate(zip(self.warps, self.present, strict=True)):
            low = high = self.untied[k]
            if "edges" in warp:
                low, high = _warps.interval(warp, self.latent.scores[:, k])
            if "edges" in warp or not present.all():
                intervals[k] = np.where(present, low, -np.inf), np.where(present, high, np.inf)
        return intervals

    def _expect(self, intervals: _em.Intervals) -> float:
        self.membership, likelihood = _em.expect(self.sample, self.mixture)
        if intervals:
            component = _em.draw_components(self.membership, self.rng)
            _em.redraw_unobserved(self.sample, self.mixture, component, intervals, self.rng)
        return likelihood / self.sample.weights.sum()

    def _choose_warps(self) -> None:
        component = _em.draw_components(self.membership, self.rng)
        precisions = np.linalg.inv(self.mixture["covariances"])
        chosen = {}
        for k, warp in enumerate(self.warps):
            rows = self.present[k] & (self.sample.weights > 0)
            if "edges" not in warp and rows.sum() > MIN_ROWS_PER_COMPONENT:
                mean, _ = _em.given_the_rest(self.sample, self.mixture, precisions, component, k)
                by_row = self.untied[k], self.sample.weights, component, mean
                chosen[k] = _warps.best_scores(warp, *(array[rows] for array in by_row))
        for k, scores in chosen.items():
            self._rescore(k, scores)

    def _rescore(self, k: int, scores: np.ndarray) -> None:
        for z in (self.untied[k], self.sample.scores[k]):
            z[:] = np.interp(z, self.warps[k]["scores"], scores)
        self.warps[k]["scores"] = scores


def fit_mixture(
    encoding: Encoding, latent: Latent, training: Training, size: int, is_fixed: bool, verbose: int
) -> Mixture:
    """Return a mixture of at most ``size`` components, and update the warps in ``encoding``."""
    rng = training.rng
    rows = rng.permutation(len(training.X))[:MAX_FINAL_ROWS]
    searched = rows[:MAX_SEARCH_ROWS]
    weights = training.weights[searched]
    held = split_groups(training.entities[searched], 0.2, 5000, rng)[1]
    is_fitted = ~np.isin(np.arange(len(weights)), held) | (len(held) == len(weights))
    fit = _Fit(encoding, latent.take(searched), weights * is_fitted, rng)
    fit.settle(40)
    if not is_fixed:
        affordable = MAX_STEP_FLOPS / (len(weights) * max(1, len(fit.warps)) ** 2)
        size = int(min(size, fit.sample.weights.sum() / MIN_ROWS_PER_COMPONENT, affordable))
    if size > 1:
        fit = _grow(fit, size, None if is_fixed else held, weights[held], verbose)

    sparse_share = 0.0
    if len(fit.membership) == 1 and fit.warps:
        held_out = replace(fit.sample[held], weights=weights[held])
        likelihoods = [_em.expect(held_out, one)[1] for one in fit.toward_sparse(SPARSE_SHARES)]
        sparse_share = SPARSE_SHARES[np.argmax(likelihoods)]

    fit.sample = replace(fit.sample, weights=weights)
    fit.settle(60)
    if len(rows) > len(searched):
        on_searched = fit
        fit = _Fit(encoding, latent.take(rows), training.weights[rows], rng)
        fit.start_from(on_searched)
        fit.improve(15)
    encoding["warps"] = fit.warps
    mixture = fit.toward_sparse((sparse_share,))[0] if sparse_share else fit.mixture
    return _sorted(mixture) | {"stray_share": STRAY_SHARE}


def _grow(fit: _Fit, size: int, held: np.ndarray | None, weights: np.ndarray, verbose: int) -> _Fit:
    """Grow to ``size``, or with ``held`` rows, until two steps in a row fail to gain."""
    best = fit.snapshot()
    best_likelihood = 0 if held is None else fit.log_likelihood(held, weights)
    n_failures = 0
    with tqdm(desc="Growing the mixture", unit=" steps", disable=not verbose) as progress:
        while (n_now := len(fit.membership)) < size and n_failures < 2:
            n_new = min(max(1, n_now * 5 // 8), size - n_now)
            fit.membership = _em.split(fit.sample, fit.membership, n_new, fit.shrinkage, fit.rng)
            if len(fit.membership) == n_now:
                break
            fit.settle(24)
            progress.update()
            if held is None:
                continue
            likelihood = fit.log_likelihood(held, weights)
            n_failures += 1
            if likelihood > best_likelihood + LEAST_GAIN:
                best = fit.snapshot()
                best_likelihood = likelihood
                n_failures = 0
    return fit if held is None else best


def _sorted(mixture: Mixture) -> Mixture:
    """Put similar components side by side, so that similar noise gives similar draws."""
    cells = np.hstack([mixture["means"], *mixture["tables"]])
    order = np.argsort(main_axis(cells - cells.mean(axis=0)), kind="stable")
    arrays = {name: array[order] for name, array in mixture.items() if name != "tables"}
    return arrays | {"tables": [table[order] for table in mixture["tables"]]}
