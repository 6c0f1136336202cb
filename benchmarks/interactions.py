"""Interaction values beside shap's for trees, and beside shapiq's estimators on a black box.

    python benchmarks/interactions.py trees --data FOLDER
    python benchmarks/interactions.py black-box

shap's values follow the trees' own paths and ours a background, so only their times are compared.
On the black box all methods estimate the same index on the same 100 background rows, and the truth
is shapiq's exact computer. That part needs Python 3.12 or later, and shapiq.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from _cli import parser
from _data import load_census, relative_error
from lightgbm import LGBMClassifier
from sklearn.datasets import load_breast_cancer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skasv import AsymmetricShapleyExplainer

N_BACKGROUND, N_FEATURES, N_ROWS = 100, 13, 4
COALITIONS = (100, 200, 400, 800, 1600)  # each of which shapiq plays on the whole background
ESTIMATORS = ("KernelSHAPIQ", "SVARMIQ", "ProxySHAP")
TARGETS = (0.4, 0.2)  # relative errors of the pairs


def seconds(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*args), time.process_time() - start


def trees(X: pd.DataFrame, y: np.ndarray, n_rows: int) -> None:
    import shap

    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    training, rows = X[:36_000], X[-n_rows:]
    model = LGBMClassifier(n_estimators=300, n_jobs=1, verbose=-1).fit(training, y[:36_000])

    codes = rows.apply(lambda c: c.cat.codes.where(c.notna()) if c.dtype == "category" else c)
    _, theirs = seconds(shap.TreeExplainer(model).shap_interaction_values, codes.to_numpy(float))
    print(f"shap {version('shap')} takes {theirs:.1f} s for {n_rows} rows. Over skasv's time:")
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", response_method="log_odds")
    explainer.fit(training[:10]).explain_interactions(rows[:1])  # compiles
    for size in (100, 1000, len(training)):
        _, fitting = seconds(explainer.fit, training[:size])
        first, later = (seconds(explainer.explain_interactions, rows)[1] for _ in range(2))
        print(
            f"{size:,} background rows: {theirs / (fitting + first):.0f} with fit, "
            f"{theirs / first:.0f} in the first call, {theirs / later:.0f} in later calls"
        )


def black_box(n_seeds: int) -> None:
    import shapiq

    X, y = load_breast_cancer(return_X_y=True)
    X = np.random.default_rng(0).permutation(np.c_[X[:, :N_FEATURES], y])
    X, y, pairs = X[:, :-1], X[:, -1], np.transpose(np.triu_indices(N_FEATURES, 1)).tolist()
    network = make_pipeline(StandardScaler(), MLPClassifier((100, 100), random_state=0)).fit(X, y)
    background, rows = X[:N_BACKGROUND], X[-N_ROWS:]

    def model(X: np.ndarray) -> np.ndarray:
        return network.predict_proba(X)[:, 1]

    def worth(row: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        blocks = np.array_split(np.atleast_2d(coalitions), len(coalitions) // 64 + 1)
        mixed = (
            np.where(block[:, None], row, background).reshape(-1, N_FEATURES) for block in blocks
        )
        return np.concatenate(list(map(model, mixed))).reshape(-1, N_BACKGROUND).mean(axis=1)

    def theirs(name: str, n_coalitions: int, seed: int) -> list[list[float]]:
        estimator = getattr(shapiq.approximator, name)(
            n=N_FEATURES, max_order=2, index="SII", random_state=seed
        )
        found = (estimator.approximate(n_coalitions, partial(worth, row)) for row in rows)
        return [[own[tuple(pair)] for pair in pairs] for own in found]

    def ours(n_coalitions: int, seed: int) -> np.ndarray:
        budget = n_coalitions * N_BACKGROUND // 2  # as much again goes to the marginal values
        explainer = AsymmetricShapleyExplainer(
            model, sampler="marginal", max_evals=budget, random_state=seed
        )
        return (
            2 * explainer.fit(background).explain_interactions(rows).values[:, *np.transpose(pairs)]
        )

    exact = (
        shapiq.ExactComputer(game=partial(worth, row), n_players=N_FEATURES)("SII", 2)
        for row in rows
    )
    truth = [[own[tuple(pair)] for pair in pairs] for own in exact]
    print(
        f"shapiq {version('shapiq')}. Enumerated by skasv: off by",
        relative_error(ours(2**14, 0), truth),
    )
    for name, method in {
        "skasv": ours,
        **{name: partial(theirs, name) for name in ESTIMATORS},
    }.items():
        curve = []
        for n_coalitions in COALITIONS:
            runs = [seconds(method, n_coalitions, seed) for seed in range(n_seeds)]
            curve.append(
                np.mean([(relative_error(own, truth), spent) for own, spent in runs], axis=0)
            )
        errors, times = np.log(curve[::-1]).T
        needed = (
            np.exp(np.interp(np.log(TARGETS), errors, times, left=np.inf, right=np.nan)) / N_ROWS
        )
        print(
            name,
            "errors:",
            np.exp(errors[::-1]).round(3),
            f"seconds a row to reach {TARGETS}:",
            needed.round(2),
        )


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("part", choices=["trees", "black-box"])
    options.add_argument("--rows", type=int, default=1000, help="Census rows to explain")
    options.add_argument("--seeds", type=int, default=2)
    given = options.parse_args()
    warnings.simplefilter("ignore")
    if given.part == "trees":
        trees(*load_census(given.data), given.rows)
    else:
        black_box(given.seeds)


if __name__ == "__main__":
    main()
