"""Error against time, beside shap, shapiq and sage, on the one job that all of them can do.

That job is ordinary Shapley values with the same 100 background rows. Every method gets one
thread. Its time includes setting it up, but not what it compiles or caches once in a process.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import sage
import shap
import shapiq
from _cli import parser, save, timed
from _data import relative_error
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from skasv import AsymmetricShapleyExplainer

N_BACKGROUND = 100
N_ROWS = {12: 20, 50: 5}
TARGETS = {12: 0.02, 50: 0.05}
MODELS = {
    "MLP": MLPClassifier((100, 100), early_stopping=True, random_state=0),
    "boosting": HistGradientBoostingClassifier(random_state=0),
}
Curve = list[tuple[float, float]]  # seconds and relative error, by increasing effort


@dataclass(frozen=True)
class Job:
    model: Any
    background: np.ndarray
    rows: np.ndarray
    labels: np.ndarray

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(X)[:, 1]

    def explainer(self, **settings: Any) -> AsymmetricShapleyExplainer:
        explainer = AsymmetricShapleyExplainer(self.model, sampler="marginal", **settings)
        return explainer.fit(self.background)


def make_job(model: Any, n_features: int, n_rows: int) -> Job:
    X, y = make_classification(
        5000 + n_rows, n_features, n_informative=2 * n_features // 3, random_state=0
    )
    return Job(model.fit(X[:5000], y[:5000]), X[:N_BACKGROUND], X[5000:], y[5000:])


# An effort of one is about the cost of one order, forward and back, on the whole background.
def with_skasv(job: Job, effort: float) -> np.ndarray:
    evals = int(effort * 2 * job.rows.shape[1] * N_BACKGROUND)
    return job.explainer(max_evals=evals, random_state=0).transform(job.rows)


def with_shap_permutation(job: Job, effort: float) -> np.ndarray:
    masker = shap.maskers.Independent(job.background, max_samples=N_BACKGROUND)
    evals = int(effort * (2 * job.rows.shape[1] + 1))
    explainer = shap.PermutationExplainer(job.predict, masker, seed=0)
    return explainer(job.rows, max_evals=evals, silent=True).values


def with_shap_kernel(job: Job, effort: float) -> np.ndarray:
    np.random.seed(0)  # noqa: NPY002  (shap draws from the global generator)
    explainer = shap.KernelExplainer(job.predict, job.background)
    n_samples = int(effort * 2 * job.rows.shape[1])
    return explainer.shap_values(job.rows, nsamples=n_samples, l1_reg=False, silent=True)


def with_shapiq(approximator: Any, job: Job, effort: float) -> np.ndarray:
    n_features = job.rows.shape[1]
    explainer = shapiq.TabularExplainer(
        job.predict,
        job.background,
        index="SV",
        max_order=1,
        approximator=approximator(n_features, pairing_trick=True, random_state=0),
        sample_size=N_BACKGROUND,
        random_state=0,
    )
    found = [explainer.explain(row, budget=int(effort * 2 * n_features)) for row in job.rows]
    return np.array([[values[(k,)] for k in range(n_features)] for values in found])


METHODS = {
    "skasv": with_skasv,
    "shap Permutation": with_shap_permutation,
    "shap Kernel": with_shap_kernel,
    "shapiq KernelSHAP": partial(with_shapiq, shapiq.KernelSHAP),
}
SLOWER_METHODS = {
    "shapiq SVARM": partial(with_shapiq, shapiq.SVARM),
    "shapiq permutation": partial(with_shapiq, shapiq.PermutationSamplingSV),
}


def true_values(job: Job) -> np.ndarray:
    """Return exact values where that is feasible, and otherwise those of a very long run."""
    if job.rows.shape[1] <= 12:
        masker = shap.maskers.Independent(job.background, max_samples=N_BACKGROUND)
        return shap.ExactExplainer(job.predict, masker)(job.rows, silent=True).values
    long_run = job.explainer(max_evals=400_000, random_state=1).explain(job.rows)
    noise = np.linalg.norm(long_run.std_errors) / np.linalg.norm(long_run.values)
    print(f"  the reference has a relative error of {noise:.3f}")
    return long_run.values


def trace(
    method: Callable[[float], np.ndarray], truth: np.ndarray, effort: float, target: float
) -> Curve:
    """Double the effort until the error is below the target, or the time is out of all reach."""
    method(effort)
    curve: Curve = []
    while not curve or (curve[-1][1] > target and curve[-1][0] < 60):
        values, seconds = timed(method, effort)
        if seconds < 1:
            seconds = min(seconds, *(timed(method, effort)[1] for _ in range(2)))
        curve.append((seconds, relative_error(values, truth)))
        effort *= 2
    return curve


def time_to(curve: Curve, target: float) -> float:
    """Interpolate on log scales; a method that starts below the target needs its first time."""
    if curve[-1][1] > target:
        return math.inf
    seconds, errors = np.log(curve[:-3:-1]).T
    return float(np.exp(np.interp(np.log(target), errors, seconds)))


def report(ax: Any, title: str, curves: dict[str, Curve], target: float) -> None:
    times = {name: time_to(curve, target) for name, curve in curves.items()}
    for name, curve in curves.items():
        ax.loglog(*zip(*curve, strict=True), marker="o", label=name)
        ratio = times[name] / times["skasv"]
        print(f"  {name:20} {times[name]:7.2f} s to {target:.0%}  {ratio:5.1f}x")
    ax.axhline(target, color="grey", linestyle=":")
    ax.set(title=title, xlabel="seconds", ylabel="relative error")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set(major_formatter=PercentFormatter(1, decimals=0), minor_formatter=NullFormatter())


def with_tree_explainer(job: Job) -> np.ndarray:
    explainer = shap.TreeExplainer(job.model, job.background, model_output="probability")
    return explainer.shap_values(job.rows, check_additivity=False)


def compare_global(ax: Any, model_name: str) -> None:
    """Compare with sage on shares of the log loss. Effort is rows for us, and orders for sage."""
    job = make_job(MODELS[model_name], 12, 1000)
    imputer = sage.MarginalImputer(job.model.predict_proba, job.background)

    def with_sage(effort: float) -> np.ndarray:
        estimator = sage.PermutationEstimator(imputer, "cross entropy", random_state=0)
        settings = {"detect_convergence": False, "bar": False, "batch_size": 128}
        return estimator(job.rows, job.labels, n_permutations=int(effort), **settings).values

    def ours(effort: float, seed: int = 0) -> np.ndarray:
        rows = np.random.default_rng(seed).permutation(len(job.rows))
        rows = np.resize(rows, int(effort))
        explainer = job.explainer(random_state=seed)
        return explainer.explain_global(job.rows[rows], job.labels[rows], loss="log_loss").values

    truth = ours(16_000, seed=1)
    curves = {"skasv": trace(ours, truth, 250, 0.05), "sage": trace(with_sage, truth, 256, 0.05)}
    report(ax, f"{model_name}, global, 12 features", curves, 0.05)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--all", action="store_true", help="add shapiq's slower approximators")
    given = options.parse_args()
    methods = METHODS | SLOWER_METHODS if given.all else METHODS
    figure, axes = plt.subplots(2, 3, figsize=(13, 7), layout="constrained")
    for row, (model_name, model) in zip(axes, MODELS.items(), strict=True):
        for ax, (n_features, target) in zip(row, TARGETS.items(), strict=False):
            title = f"{model_name}, {n_features} features"
            print(title)
            job = make_job(model, n_features, N_ROWS[n_features])
            truth = true_values(job)
            curves = {
                name: trace(partial(method, job), truth, 0.25 if name == "skasv" else 2, target)
                for name, method in methods.items()
            }
            report(ax, title, curves, target)
            if model_name == "boosting":
                values, seconds = timed(with_tree_explainer, job)
                error, ratio = (
                    relative_error(values, truth),
                    seconds / time_to(curves["skasv"], target),
                )
                ax.plot(seconds, error, "k*", label="shap Tree (trees only)")
                print(f"  shap Tree            {seconds:7.2f} s at {error:.1%} {ratio:5.1f}x")
        print(f"{model_name}, global")
        compare_global(row[2], model_name)
    axes[1, 2].legend()
    figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    save(figure, given.out, "peers.png")


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
