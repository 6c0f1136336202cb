"""Rows explained a second for LightGBM with 300 trees on Census, beside shap and Woodelf.

Woodelf takes no categorical splits, so the model reads each category's code as a number. With
--categories, skasv explains a second model that splits on pandas categories. Everything runs on one
thread, and no time includes compiling. Woodelf is left out unless woodelf-explainer is installed.
"""

import warnings
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import shap
from _cli import parser, timed
from _data import CENSUS_ORDERING, load_census
from lightgbm import LGBMClassifier
from threadpoolctl import threadpool_limits

from skasv import AsymmetricShapleyExplainer

N_TRAIN = 36_000
N_BACKGROUND = 100


def fit_model(X: pd.DataFrame, y: np.ndarray, n_trees: int) -> LGBMClassifier:
    return LGBMClassifier(n_estimators=n_trees, n_jobs=1, verbose=-1, random_state=0).fit(X, y)


def rate(explain: Any, rows: pd.DataFrame) -> tuple[Any, float]:
    """Return the result and the rows a second, after a call that leaves compiling behind."""
    explain(rows[:2])
    result, seconds = timed(explain, rows)
    return result, len(rows) / seconds


def show(name: str, rows_a_second: float, note: str = "") -> None:
    print(f"  {name:34} {rows_a_second:9.1f} rows/s  {note}".rstrip())


def compare_conditional(
    model: Any, train: pd.DataFrame, rows: pd.DataFrame, labels: list[str], peers: dict[str, float]
) -> None:
    explainer = AsymmetricShapleyExplainer(
        model,
        causal_ordering=CENSUS_ORDERING,
        categorical_features=labels,
        surrogate=False,
        random_state=0,
    )
    _, seconds = timed(explainer.fit, train)
    found, ours = rate(explainer.explain, rows)
    print(f"Conditional ASVs of the probability, Eq. 19: {explainer.model_path_reason_}")
    ratios = (f"{ours / theirs:.2f}x shap {name}" for name, theirs in peers.items())
    show("skasv", ours, ", ".join(ratios))
    noise = np.linalg.norm(found.std_errors) / np.linalg.norm(found.values)
    print(f"  sampling noise {noise:.3f} of the values; fit took {seconds:.1f} s")


def marginal(model: Any, background: pd.DataFrame, **settings: Any) -> AsymmetricShapleyExplainer:
    settings |= {"sampler": "marginal", "response_method": "log_odds"}
    return AsymmetricShapleyExplainer(model, **settings).fit(background)


def compare_whole_background(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> None:
    print(f"Marginal values of the log odds, {len(train):,} background rows, set-up included")
    values, seconds = timed(lambda: marginal(model, train).transform(test))
    show(f"skasv, {len(test):,} rows", len(test) / seconds)
    if not find_spec("woodelf"):
        print("  Woodelf is not installed")
        return
    from woodelf import WoodelfExplainer

    theirs, slower = timed(lambda: WoodelfExplainer(model, train).shap_values(test, verbose=False))
    note = f"skasv is {slower / seconds:.1f}x, and differs by {np.abs(values - theirs).max():.0e}"
    show(f"Woodelf {version('woodelf-explainer')}", len(test) / slower, note)


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--categories", action="store_true", help="add categorical splits")
    options.add_argument("--quick", action="store_true", help="a small case, to see that it runs")
    given = options.parse_args()
    n_trees, n_train, n_rows = (20, 1000, 20) if given.quick else (300, N_TRAIN, 500)
    X, y = load_census(given.data)
    labels = list(X.select_dtypes(exclude="number"))
    X = X.astype(dict.fromkeys(labels, "category"))
    coded = X.assign(**{name: X[name].cat.codes for name in labels}).astype(float)
    train, test = coded[:n_train], coded[N_TRAIN:][: n_rows if given.quick else None]
    model, background = fit_model(train, y[:n_train], n_trees), train[:N_BACKGROUND]

    print(
        f"Marginal values of the log odds, {N_BACKGROUND} background rows, shap {version('shap')}"
    )
    masker = shap.maskers.Independent(background, max_samples=N_BACKGROUND)
    theirs, with_background = rate(shap.TreeExplainer(model, masker).shap_values, test[:n_rows])
    _, by_paths = rate(shap.TreeExplainer(model).shap_values, test[:n_rows])
    peers = {"with a background": with_background, "path-dependent": by_paths}
    for name, rows_a_second in peers.items():
        show(f"shap {name}", rows_a_second)
    values, ours = rate(marginal(model, background).transform, test[:n_rows])
    gap = np.abs(values - theirs).max()
    show("skasv", ours, f"{ours / with_background:.1f}x shap, and differs by {gap:.0e}")
    ordered = marginal(model, background, causal_ordering=CENSUS_ORDERING)
    show("skasv, Eq. 19", rate(ordered.transform, test[:n_rows])[1])

    compare_whole_background(model, train, test)
    compare_conditional(model, train, test[:n_rows], labels, peers)
    if given.categories:
        print("With categorical splits")
        model = fit_model(X[:n_train], y[:n_train], n_trees)
        compare_conditional(model, X[:n_train], X[N_TRAIN:][:n_rows], labels, peers)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
