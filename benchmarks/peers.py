"""Error against time, beside shap, shapiq, Woodelf and sage, on jobs that they can do too.

The job is ordinary Shapley values with the same 100 background rows: no ordering, and no learned
sampler. The truth always comes from shap or sage. Every method gets one thread and three seeds.
Its time includes setting it up, but not what it compiles or caches once in a process.

This needs Python 3.12 or later, and `pip install -U shap shapiq woodelf-explainer`.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sage
import shap
import shapiq
from _cli import parser, save, timed
from _data import relative_error
from lightgbm import LGBMClassifier
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits
from woodelf import WoodelfExplainer

from skasv import AsymmetricShapleyExplainer

N_BACKGROUND = 100
SEEDS = (0, 1, 2)
N_ROWS = {12: 20, 50: 3}
TARGETS = {12: 0.02, 50: 0.05}
REFERENCE_COALITIONS = 8192  # in each of two runs, where there are too many to visit them all
MAX_SECONDS = 20  # a method that takes this long for one run is given no more effort
MODELS = {
    "MLP": MLPClassifier((100, 100), early_stopping=True, random_state=0),
    "boosting": LGBMClassifier(n_jobs=1, verbose=-1, random_state=0),
}
Curve = list[tuple[float, float]]  # seconds and relative error, by increasing effort
Method = Callable[[float, int], np.ndarray]  # from an effort and a seed to values


@dataclass(frozen=True)
class Job:
    model: Any
    background: np.ndarray
    rows: np.ndarray
    labels: np.ndarray

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(X)[:, 1]

    @property
    def masker(self) -> Any:
        return shap.maskers.Independent(self.background, max_samples=N_BACKGROUND)

    def explainer(self, **settings: Any) -> AsymmetricShapleyExplainer:
        explainer = AsymmetricShapleyExplainer(self.model, sampler="marginal", **settings)
        return explainer.fit(self.background)


def make_job(model: Any, n_features: int, n_rows: int) -> Job:
    X, y = make_classification(
        5000 + n_rows, n_features, n_informative=2 * n_features // 3, random_state=0
    )
    return Job(model.fit(X[:5000], y[:5000]), X[:N_BACKGROUND], X[5000:], y[5000:])


# An effort of one is about the cost of one order, forward and back, on the whole background.
def with_skasv(job: Job, effort: float, seed: int) -> np.ndarray:
    evals = int(effort * 2 * job.rows.shape[1] * N_BACKGROUND)
    return job.explainer(max_evals=evals, random_state=seed).transform(job.rows)


def with_shap_permutation(job: Job, effort: float, seed: int) -> np.ndarray:
    evals = int(effort * (2 * job.rows.shape[1] + 1))
    explainer = shap.PermutationExplainer(job.predict, job.masker, seed=seed)
    return explainer(job.rows, max_evals=evals, silent=True).values


def with_shap_kernel(job: Job, effort: float, seed: int) -> np.ndarray:
    np.random.seed(seed)  # noqa: NPY002  (shap draws from the global generator)
    explainer = shap.KernelExplainer(job.predict, job.background)
    n_samples = int(effort * 2 * job.rows.shape[1])
    return explainer.shap_values(job.rows, nsamples=n_samples, l1_reg=False, silent=True)


def with_shapiq(approximator: Any, job: Job, effort: float, seed: int) -> np.ndarray:
    """Give shapiq all of a row's coalitions in one call of the model, as its fastest use."""
    n_features = job.rows.shape[1]

    def worth(row: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        mixed = np.where(np.atleast_2d(coalitions)[:, None], row, job.background)
        return job.predict(mixed.reshape(-1, n_features)).reshape(-1, N_BACKGROUND).mean(axis=1)

    method, budget = approximator(n_features, random_state=seed), int(effort * 2 * n_features)
    found = [method.approximate(budget, partial(worth, row)) for row in job.rows]
    return np.array([[values[(k,)] for k in range(n_features)] for values in found])


METHODS = {
    "skasv": with_skasv,
    "shap Kernel": with_shap_kernel,
    "shapiq LeverageSHAP": partial(with_shapiq, shapiq.LeverageSHAP),
    "shapiq OddSHAP": partial(with_shapiq, shapiq.OddSHAP),
}
MORE_METHODS = {
    "shap Permutation": with_shap_permutation,
    "shapiq KernelSHAP": partial(with_shapiq, partial(shapiq.KernelSHAP, pairing_trick=True)),
}


def true_values(job: Job) -> np.ndarray:
    """Return shap's exact values where that is feasible, and otherwise its very long runs."""
    if job.rows.shape[1] <= 12:
        return shap.ExactExplainer(job.predict, job.masker)(job.rows, silent=True).values
    effort = REFERENCE_COALITIONS / (2 * job.rows.shape[1])
    first, second = (with_shap_kernel(job, effort, seed) for seed in (100, 101))
    print(f"  the reference has a relative error of {relative_error(first, second) / 2:.3f}")
    return (first + second) / 2


def trace(method: Method, truth: np.ndarray, effort: float, target: float) -> Curve:
    """Double the effort until the error over the seeds is below the target, or time runs out."""
    method(effort, 0)
    curve: Curve = []
    while not curve or (curve[-1][1] > target and curve[-1][0] < MAX_SECONDS):
        found, seconds = zip(*(timed(method, effort, seed) for seed in SEEDS), strict=True)
        errors = [relative_error(values, truth) for values in found]
        curve.append((float(np.median(seconds)), float(np.sqrt(np.mean(np.square(errors))))))
        effort *= 2
    return curve


def time_to(curve: Curve, target: float) -> float:
    """Interpolate on log scales; a method that starts below the target needs its first time."""
    if curve[-1][1] > target:
        return math.inf
    seconds, errors = np.log(curve[:-3:-1]).T
    return float(np.exp(np.interp(np.log(target), errors, seconds)))


def report(curves: dict[str, Curve], target: float) -> None:
    times = {name: time_to(curve, target) for name, curve in curves.items()}
    for name in curves:
        ratio = times[name] / times["skasv"]
        print(f"  {name:20} {times[name]:7.2f} s to {target:.0%}  {ratio:5.1f}x")


def draw(ax: Any, title: str, curves: dict[str, Curve], target: float) -> None:
    for name, curve in curves.items():
        ax.loglog(*zip(*curve, strict=True), marker="o", label=name)
    ax.axhline(target, color="grey", linestyle=":")
    ax.set(title=title, xlabel="seconds", ylabel="relative error")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set(major_formatter=PercentFormatter(1, decimals=0), minor_formatter=NullFormatter())


def compare_exact(n_rows: int) -> None:
    """Time the exact algorithms for trees on the log odds, and check them by brute force."""
    job = make_job(MODELS["boosting"], 12, n_rows)
    raw_score = partial(job.model.predict, raw_score=True)
    truth = shap.ExactExplainer(raw_score, job.masker)(job.rows[:2], silent=True).values
    background, rows = (
        pd.DataFrame(X, columns=job.model.feature_name_) for X in (job.background, job.rows)
    )
    methods = {
        "skasv": lambda: job.explainer(response_method="log_odds").transform(job.rows),
        "shap Tree": lambda: shap.TreeExplainer(job.model, job.masker).shap_values(job.rows),
        "Woodelf": lambda: WoodelfExplainer(job.model, background).shap_values(rows, verbose=False),
    }
    times = {}
    for name, method in methods.items():  # nothing is random; the least time leaves out compiling
        found, seconds = zip(*(timed(method) for _ in range(2)), strict=True)
        times[name], gap = min(seconds), np.abs(found[0][:2] - truth).max()
        ratio = times[name] / times["skasv"]
        print(f"  {name:20} {times[name]:7.2f} s, off by {gap:.0e}  {ratio:5.1f}x")


def compare_global(model_name: str) -> None:
    """Compare with sage on shares of the log loss. Effort is rows for us, and orders for sage."""
    job = make_job(MODELS[model_name], 12, 1000)
    imputer = sage.MarginalImputer(job.model.predict_proba, job.background)

    def with_sage(effort: float, seed: int) -> np.ndarray:
        estimator = sage.PermutationEstimator(imputer, "cross entropy", random_state=seed)
        settings = {"detect_convergence": False, "bar": False, "batch_size": 128}
        return estimator(job.rows, job.labels, n_permutations=int(effort), **settings).values

    def ours(effort: float, seed: int) -> np.ndarray:
        rows = np.resize(np.random.default_rng(seed).permutation(len(job.rows)), int(effort))
        explainer = job.explainer(random_state=seed)
        return explainer.explain_global(job.rows[rows], job.labels[rows], loss="log_loss").values

    truth = with_sage(2**16, 100)
    curves = {"skasv": trace(ours, truth, 250, 0.05), "sage": trace(with_sage, truth, 256, 0.05)}
    report(curves, 0.05)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--all", action="store_true", help="add two more methods, and sage")
    options.add_argument("--quick", action="store_true", help="few rows, to see that it runs")
    given = options.parse_args()
    methods = METHODS | MORE_METHODS if given.all else METHODS
    targets = {12: 0.05} if given.quick else TARGETS
    print(", ".join(f"{name} {version(name)}" for name in ("shap", "shapiq", "woodelf-explainer")))
    figure, axes = plt.subplots(
        2, len(targets), figsize=(9, 7), layout="constrained", squeeze=False
    )
    for row, (model_name, model) in zip(axes, MODELS.items(), strict=True):
        for ax, (n_features, target) in zip(row, targets.items(), strict=True):
            title = f"{model_name}, {n_features} features"
            print(title)
            job = make_job(model, n_features, 1 if given.quick else N_ROWS[n_features])
            truth = true_values(job)
            curves = {
                name: trace(partial(method, job), truth, 0.25 if name == "skasv" else 2, target)
                for name, method in methods.items()
            }
            report(curves, target)
            draw(ax, title, curves, target)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save(figure, given.out, "peers.png")
    n_rows = 20 if given.quick else 500
    print(f"boosting, 12 features, exact values of the log odds for {n_rows} rows")
    compare_exact(n_rows)
    for model_name in MODELS if given.all else ():
        print(f"{model_name}, global")
        compare_global(model_name)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
