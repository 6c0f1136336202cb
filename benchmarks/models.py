"""CatBoost beside shap and a plain function, the noise of a probability, and one served row.

All are marginal values on Census, on one thread, and no time includes compiling.
"""

import pickle
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import shap
from _cli import parser
from _data import load_census
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from threadpoolctl import threadpool_limits

from skasv import AsymmetricShapleyExplainer

N_BACKGROUND = 100  # for shap, whose time grows with it


def seconds(call: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return float(np.median(times))


def a_row(explain: Callable[[Any], Any], rows: pd.DataFrame) -> float:
    """Return the seconds for each row, after a call that leaves compiling and planning behind."""
    explain(rows[:2])
    return seconds(lambda: explain(rows)) / len(rows)


def marginal(model: Any, X: pd.DataFrame, **settings: Any) -> AsymmetricShapleyExplainer:
    return AsymmetricShapleyExplainer(model, sampler="marginal", random_state=0, **settings).fit(X)


def compare_catboost(title: str, model: CatBoostClassifier, X: pd.DataFrame) -> None:
    def function(rows: pd.DataFrame) -> np.ndarray:
        return model.predict(rows, prediction_type="RawFormulaVal", thread_count=1)

    explainer = marginal(model, X, response_method="log_odds")
    ours = a_row(explainer.transform, X if explainer.algorithm_ == "exact" else X[:16])
    print(f"CatBoost, {title}: {explainer.algorithm_}, {1 / ours:,.0f} rows/s")
    print(f"  {a_row(marginal(function, X).transform, X[:8]) / ours:,.1f}x a function")
    by_paths = a_row(shap.TreeExplainer(model).shap_values, X)
    print(f"  {by_paths / ours:.3g}x shap's path-dependent values")
    if not model.get_cat_feature_indices():  # shap takes no background for categories
        masker = shap.maskers.Independent(X[:N_BACKGROUND], max_samples=N_BACKGROUND)
        theirs = a_row(shap.TreeExplainer(model, masker).shap_values, X[:50])
        print(f"  {theirs / ours:,.0f}x shap with {N_BACKGROUND} background rows")
    print_size(explainer)


def print_size(explainer: AsymmetricShapleyExplainer) -> None:
    parts = len(pickle.dumps((explainer.estimator_, explainer.sampler_)))
    print(f"  saved, it is {len(pickle.dumps(explainer)) / parts:.1f}x its model and sampler")


def compare_lightgbm(model: LGBMClassifier, X: pd.DataFrame, rows: pd.DataFrame) -> None:
    def cost(explainer: AsymmetricShapleyExplainer) -> float:
        """The time to reach a given noise goes as the time times the variance."""
        return a_row(explainer.explain, rows) * (explainer.explain(rows).std_errors ** 2).sum()

    gain = cost(marginal(model, X, algorithm="permutation")) / cost(marginal(model, X))
    print(f"LightGBM: the control variate reaches a given noise {gain:.1f}x as fast as plain draws")
    exact, row = marginal(model, X, response_method="log_odds"), rows[:1]
    served = seconds(lambda: exact.explain(row).top(4), 25)
    print(f"  one row's reasons take {served / seconds(lambda: model.predict_proba(row), 25):.1f}x "
          "its prediction")  # fmt: skip
    print_size(exact)


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--quick", action="store_true", help="a small case, to see that it runs")
    options.add_argument("--rows", type=int, default=36_000, help="to train on and explain")
    given = options.parse_args()
    n_rows, share = (500, 0.02) if given.quick else (given.rows, 1)
    X, y = load_census(given.data)
    labels = list(X.select_dtypes(exclude="number"))
    X = X.assign(**{name: X[name].fillna("unknown").astype("category") for name in labels})
    X, y, new_rows = X[:n_rows], y[:n_rows], X[-32:]
    coded = X.assign(**{name: X[name].cat.codes for name in labels}).astype(float)
    usual = {"iterations": int(1000 * share), "verbose": 0, "allow_writing_files": False}
    for title, table, settings in [
        ("numbers", coded, {}),
        ("categories", X, {"cat_features": labels, "max_ctr_complexity": 1}),
        ("combined categories", X, {"cat_features": labels, "max_ctr_complexity": 4}),
    ]:
        model = CatBoostClassifier(thread_count=1, **usual | settings).fit(table, y)
        compare_catboost(title, model, table)
    model = LGBMClassifier(n_estimators=int(300 * share), n_jobs=1, verbose=-1).fit(X, y)
    compare_lightgbm(model, X, new_rows)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
