"""Choose a mixture's size, shrinkage and column shapes on held-out rows."""

import copy
from dataclasses import replace

import numpy as np
from tqdm.auto import tqdm

from ..._statistics._groups import split_groups
from .._encoding import _warps
from .._encoding._buckets import main_axis
from .._encoding._latent import NEVER, Encoding, Latent
from . import _em
from ._conditioning import Mixture, log_density
from ._sparse import sparse_covariance

SPARSE_SHARES = [0.0, 0.25, 0.5, 0.75, 0.9, 1.0]
# Imagined rows of independent columns, in steps of about three.
SHRINKAGES = (0.01, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 10_000.0)
MIN_ROWS_PER_COMPONENT = 10  # fewer cannot place a mean and a spread
MAX_SEARCH_ROWS = 20_000  # enough to choose the size
MAX_FINAL_ROWS = 50_000  # past this, the form of the mixture limits it more than the rows do
MAX_STEP_FLOPS = 1e9  # bounds the number of components on wide tables
Intervals = dict[int, tuple[np.ndarray, np.ndarray]]


class _Fit:
    """A mixture in the making, with the scores and warps that it was fitted to."""

    def __init__(
        self, encoding: Encoding, latent: Latent, weights: np.ndarray, rng: np.random.Generator
    ):
        self.latent, self.warps = latent, [dict(warp) for warp in encoding["warps"]]
        self.present = latent.score_steps.T != NEVER
        self.spread = _warps.spread_ties(self.warps, latent.scores, rng).T.copy()
        scores = np.where(self.present, self.spread, rng.normal(size=self.spread.shape))
        sizes = encoding["sizes"]
        self.sample = _em.Sample(scores, _em.one_hot(latent.categories, sizes), sizes, weights)
        self.membership = np.ones((1, len(weights)))
        self.shrinkage, self.sparse_share = 1.0, 0.0
        self.order = np.argsort(encoding["depths"][encoding["score_columns"]], kind="stable")
        self.mixture: Mixture = {}

    def snapshot(self) -> "_Fit":
        twin = copy.copy(self)
        twin.warps, twin.spread = [dict(warp) for warp in self.warps], self.spread.copy()
        twin.sample = replace(self.sample, scores=self.sample.scores.copy())
        return twin

    def _intervals(self) -> Intervals:
        intervals = {}
        for k, (warp, present) in enumerate(zip(self.warps, self.present, strict=True)):
            if "edges" in warp or not present.all():
                z = self.spread[k]
                low, high = (
                    _warps.interval(warp, self.latent.scores[:, k]) if "edges" in warp else (z, z)
                )
                intervals[k] = np.where(present, low, -np.inf), np.where(present, high, np.inf)
        return intervals

    def improve(self, n_iterations: int, rng: np.random.Generator) -> None:
        intervals, history = self._intervals(), []
        for _ in range(n_iterations):
            self.mixture = _em.maximise(self.sample, self.membership, self.shrinkage)
            if len(self.membership) == 1 and not intervals:
                return
            history.append(self._expect(intervals, rng))
            if len(history) > 8 and history[-1] - history[-6] < 1e-3:
                return

    def reshape(self, rng: np.random.Generator) -> None:
        """Let each continuous column take the shape that suits the components best."""
        component = _em.draw_components(self.membership, rng)
        precisions = np.linalg.inv(self.mixture["covariances"])
        reshaped = {}
        for k, warp in enumerate(self.warps):
            rows = self.present[k] & (self.sample.weights > 0)
            if "edges" not in warp and rows.sum() > 10:
                predictor, _ = _em.given_the_rest(
                    self.sample, self.mixture, precisions, component, k
                )
                given = (self.spread[k], self.sample.weights, component, predictor)
                reshaped[k] = _warps.best_scores(warp, *(part[rows] for part in given))
        for k, scores in reshaped.items():
            self._rescore(k, scores)

    def _rescore(self, k: int, scores: np.ndarray) -> None:
        for z in (self.spread[k], self.sample.scores[k]):
            z[:] = np.interp(z, self.warps[k]["scores"], scores)
        self.warps[k]["scores"] = scores

    def start_from(self, other: "_Fit", rng: np.random.Generator) -> None:
        """Take over the mixture and the shapes that were fitted to other rows."""
        self.mixture, self.shrinkage = other.mixture, other.shrinkage
        self.sparse_share = other.sparse_share
        for k, warp in enumerate(other.warps):
            if "edges" not in warp:
                self._rescore(k, warp["scores"])
        intervals = self._intervals()
        for _ in range(3 if intervals else 1):
            self._expect(intervals, rng)

    def _expect(self, intervals: Intervals, rng: np.random.Generator) -> float:
        self.membership, likelihood = _em.expect(self.sample, self.mixture)
        if intervals:
            component = _em.draw_components(self.membership, rng)
            _em.redraw_unobserved(self.sample, self.mixture, component, intervals, rng)
        return likelihood / self.sample.weights.sum()

    def settle(self, n_iterations: int, rng: np.random.Generator) -> None:
        if len(self.membership) == 1:  # only the tied scores have to settle, which is quick
            n_iterations //= 3
        self.improve(n_iterations // 2, rng)
        self.reshape(rng)
        self.improve(n_iterations // 2, rng)

    def log_likelihood(self, rows: np.ndarray) -> np.ndarray:
        latent = Latent(self.spread.T[rows], *(part[rows] for part in self.latent[1:]))
        result = log_density(self.mixture, latent)
        for k, warp in enumerate(self.warps):
            if "edges" not in warp:
                result += self.present[k, rows] * _warps.log_slope(warp, latent.scores[:, k])
        return result


def _choose_shrinkage(fit: _Fit, held: np.ndarray, weights: np.ndarray) -> float:
    def quality(shrinkage: float) -> float:
        mixture = _em.maximise(fit.sample, fit.membership, shrinkage)
        return _em.expect(replace(fit.sample[held], weights=weights[held]), mixture)[1]

    if weights.sum() < MIN_ROWS_PER_COMPONENT:
        return float(len(fit.warps) + 1)
    # Held-out rows alone often pick too much, so stay near what suits the correlations.
    covariance = _em.maximise(fit.sample, fit.membership, 0.0)["covariances"][0]
    variances, (i, j) = np.diag(covariance), np.triu_indices_from(covariance, 1)
    squares = covariance[i, j] ** 2 / (variances[i] * variances[j])
    noise = ((1 - squares) ** 2).sum()
    most = 3 * noise / max(squares.sum() - noise / fit.sample.weights.sum(), 1e-12)
    return max([s for s in SHRINKAGES if s <= max(most, 1.0)], key=quality)


def fit_mixture(
    encoding: Encoding,
    latent: Latent,
    weights: np.ndarray,
    entities: np.ndarray,
    n_components: int | None,
    max_components: int,
    rng: np.random.Generator,
    verbose: int,
) -> Mixture:
    """Grow a mixture while held-out rows approve, refit it on all, and update the warps."""
    rows = rng.permutation(len(weights))

    def first(n_rows: int) -> tuple[Latent, np.ndarray, np.ndarray]:
        some = rows[:n_rows]
        return Latent(*(part[some] for part in latent)), weights[some], entities[some]

    fit = _search(encoding, *first(MAX_SEARCH_ROWS), n_components, max_components, rng, verbose)
    if len(rows) > MAX_SEARCH_ROWS:
        found, fit = fit, _Fit(encoding, *first(MAX_FINAL_ROWS)[:2], rng)
        fit.start_from(found, rng)
        fit.improve(15, rng)
    encoding["warps"] = fit.warps
    return _sorted(_toward_sparse(fit, [fit.sparse_share])[0] if fit.sparse_share else fit.mixture)


def _search(
    encoding: Encoding,
    latent: Latent,
    weights: np.ndarray,
    entities: np.ndarray,
    n_components: int | None,
    max_components: int,
    rng: np.random.Generator,
    verbose: int,
) -> _Fit:
    train, held = split_groups(entities, 0.2, 5000, rng)
    fit = _Fit(encoding, latent, weights * np.isin(np.arange(len(weights)), train), rng)
    fit.shrinkage = _choose_shrinkage(fit, held, weights)
    fit.settle(40, rng)

    affordable = int(MAX_STEP_FLOPS / (len(weights) * max(1, len(fit.warps)) ** 2))
    largest = n_components or min(
        max_components, int(weights[train].sum() / MIN_ROWS_PER_COMPONENT), affordable
    )
    best, misses = fit.snapshot(), 0
    best_likelihood = fit.log_likelihood(held) if largest > 1 and not n_components else np.zeros(0)
    with tqdm(
        desc="Growing the mixture", unit=" components", initial=1, disable=not verbose
    ) as progress:
        while (size := len(fit.membership)) < largest and misses < 3:
            # Small steps serve only to find the best size.
            n_new = min(
                1 if size < 6 and not n_components else max(1, size * 5 // 8), largest - size
            )
            fit.membership = _em.split(fit.sample, fit.membership, n_new, fit.shrinkage, rng)
            if len(fit.membership) == size:
                break
            fit.settle(24, rng)
            progress.update(len(fit.membership) - size)
            if n_components:
                best = fit
                continue
            likelihood = fit.log_likelihood(held)
            gain = (likelihood - best_likelihood) * weights[held] / weights[held].mean()
            if gain.mean() > gain.std() / np.sqrt(weights[held].sum()) + 1e-3:
                best, best_likelihood, misses = fit.snapshot(), likelihood, 0
            else:
                misses += 1 if size < 6 else 2

    if len(best.membership) == 1 and best.warps:
        best.sparse_share = _choose_sparse_share(best, held, weights)
    best.sample = replace(best.sample, weights=weights)
    best.settle(60, rng)
    return best


def _toward_sparse(fit: _Fit, shares: list[float]) -> list[Mixture]:
    """Return a single Gaussian, with each share of its covariance replaced by a sparse one."""
    plain = _em.maximise(fit.sample, fit.membership, 0.0)["covariances"][0]
    sparse = sparse_covariance(plain, fit.sample.weights.sum(), fit.order)
    dense = fit.mixture["covariances"]
    return [fit.mixture | {"covariances": dense + share * (sparse - dense)} for share in shares]


def _choose_sparse_share(fit: _Fit, held: np.ndarray, weights: np.ndarray) -> float:
    rows = replace(fit.sample[held], weights=weights[held])
    fits = [_em.expect(rows, mixture)[1] for mixture in _toward_sparse(fit, SPARSE_SHARES)]
    return SPARSE_SHARES[int(np.argmax(fits))]


def _sorted(mixture: Mixture) -> Mixture:
    """Put similar components side by side, so that similar noise gives similar draws."""
    cells = np.hstack([mixture["means"], *mixture["tables"]])
    order = np.argsort(main_axis(cells - cells.mean(axis=0)), kind="stable")
    arrays = {name: part[order] for name, part in mixture.items() if name != "tables"}
    return arrays | {"tables": [table[order] for table in mixture["tables"]]}
