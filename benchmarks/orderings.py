"""What comparing orderings and bounding values cost, and whether their intervals hold.

    python benchmarks/orderings.py cost --data FOLDER
    python benchmarks/orderings.py coverage --seeds 10

`cost` times both against one sampled explanation of the same Census rows. `coverage` fits with the
true chain on generated tables, and checks other orderings against the true values.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from _cli import parser
from _data import CENSUS_ORDERING, load_census
from lightgbm import LGBMClassifier
from scipy.special import expit
from scipy.stats import bernoulli, expon, laplace, lognorm, norm, qmc

from skasv import AsymmetricShapleyExplainer

N_TRAINING, N_EXPLAINED = 2000, 30
N_POINTS = 2**13  # for the true v(S), by likelihood weighting
# Each column's distribution given the earlier ones, and then the model.
PROBLEMS: dict[str, list[Callable[[np.ndarray], Any]]] = {
    "Gaussian": [
        lambda X: norm(),
        lambda X: norm(0.8 * X[:, 0], 0.6),
        lambda X: norm(0.5 * X[:, 0] + 0.4 * X[:, 1], 0.7),
        lambda X: norm(-0.7 * X[:, 2], 0.7),
        lambda X: X @ [0.5, 1, -1, 1],
    ],
    "curved": [
        lambda X: norm(),
        lambda X: norm(X[:, 0] ** 2, 0.5),
        lambda X: norm(np.sin(2 * X[:, 0]) + 0.5 * X[:, 1], 0.4),
        lambda X: norm(np.tanh(X[:, 1] - 1) * X[:, 2], 0.5),
        lambda X: X[:, 0] * (1 + np.tanh(X[:, 2])) + 0.5 * X[:, 1] + X[:, 3],
    ],
    "skewed": [
        lambda X: expon(),
        lambda X: bernoulli(expit(2 * X[:, 0] - 2)),
        lambda X: lognorm(0.4, scale=np.exp(0.4 * np.sqrt(X[:, 0]) + 0.7 * X[:, 1])),
        lambda X: laplace(np.log(X[:, 2]) * (1 + X[:, 1]), 0.5),
        lambda X: expit(X @ [1, -1, 0.5, -1]),
    ],
    "binary": [
        lambda X: bernoulli(0.4),
        lambda X: bernoulli(0.5),
        lambda X: bernoulli(0.1 + 0.8 * (X[:, 0] != X[:, 1])),
        lambda X: bernoulli(0.1 + 0.5 * X[:, 2] + 0.3 * X[:, 0]),
        lambda X: X[:, 0] + 2 * X[:, 1] * X[:, 3] - X[:, 2],
    ],
}
CHAINS = {"fitted": (0, 1, 2, 3), "reverse": (3, 2, 1, 0), "one swap": (0, 2, 1, 3)}


def complete(columns: list[Any], X: np.ndarray, known: Any, noise: np.ndarray) -> tuple[Any, Any]:
    """Draw the hidden cells in turn, and return the rows with the likelihood of the known ones."""
    X, likelihood = X.copy(), np.ones(len(X))
    for k, column in enumerate(columns):
        given = column(X)
        if k in known:
            likelihood *= (given.pdf if hasattr(given.dist, "pdf") else given.pmf)(X[:, k])
        else:
            X[:, k] = given.ppf(noise[:, k])
    return X, likelihood


def draw(columns: list[Any], n_rows: int, seed: int) -> np.ndarray:
    noise = np.random.default_rng(seed).random((n_rows, len(columns)))
    return complete(columns, noise, (), noise)[0]


def true_values(columns: list[Any], model: Any, X: np.ndarray) -> dict[tuple[int, ...], np.ndarray]:
    """Return the values under each total order."""
    noise = np.tile(qmc.Sobol(len(columns), seed=0).random(N_POINTS), (len(X), 1))

    @cache
    def worth(known: frozenset[int]) -> np.ndarray:
        rows, likelihood = complete(columns, X.repeat(N_POINTS, axis=0), known, noise)
        return np.average(model(rows).reshape(len(X), -1), 1, likelihood.reshape(len(X), -1))

    def along(order: tuple[int, ...]) -> np.ndarray:
        path = [worth(frozenset(order[:size])) for size in range(len(order) + 1)]
        return np.diff(path, axis=0)[np.argsort(order)].T

    return {order: along(order) for order in permutations(range(len(columns)))}


def coverage(n_seeds: int) -> None:
    found = defaultdict(list)
    for problem, (*columns, model) in PROBLEMS.items():
        X = draw(columns, N_EXPLAINED, 10**6)
        by_order = true_values(columns, model, X)
        truth = {name: by_order[order] for name, order in CHAINS.items()}
        truth["none"] = np.mean(list(by_order.values()), axis=0)
        valid = [values for order, values in by_order.items() if order[0] == 0]
        ends, size = np.array([np.min(valid, 0), np.max(valid, 0)]), truth["fitted"].std()
        for seed in range(n_seeds):
            training = draw(columns, N_TRAINING, seed)
            explainer = AsymmetricShapleyExplainer(
                model, causal_ordering="sequential", surrogate=False, random_state=seed
            )
            compared = explainer.fit(training).compare_orderings(X, CHAINS | {"none": None})
            results = {name: (own, truth[name]) for name, own in compared.explanations.items()}
            for name in list(truth)[1:]:
                difference = compared.difference("fitted", name), truth["fitted"] - truth[name]
                results[f"fitted less {name}"] = difference
            misses = {k: (own.values - true, own.uncertainty) for k, (own, true) in results.items()}
            bounds = explainer.set_params(causal_ordering=[0, ...]).fit(training).explain_bounds(X)
            errors = np.array([bounds.low_uncertainty, bounds.high_uncertainty])
            misses["bounds"] = np.array([bounds.low, bounds.high]) - ends, errors
            for name, (miss, error) in misses.items():
                is_covered = (np.abs(miss) <= 1.96 * error)[error > 1e-9].mean()
                squares = [np.mean(part**2) / size**2 for part in (miss, error)]
                found[problem, name].append([*squares, is_covered])
    means = {key: np.mean(runs, axis=0) ** [0.5, 0.5, 1] for key, runs in found.items()}
    print(pd.DataFrame(means, ["error", "stated", "covered"]).T.round(3).to_string())


def seconds(function: Callable[..., Any], X: Any, *args: Any) -> tuple[Any, float]:
    function(X[:1], *args)  # compiles and caches
    start = time.process_time()
    return function(X, *args), time.process_time() - start


def cost(X: pd.DataFrame, y: np.ndarray, n_rows: int) -> None:
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = LGBMClassifier(n_estimators=300, n_jobs=1, verbose=-1).fit(X[:36_000], y[:36_000])
    explainer = AsymmetricShapleyExplainer(
        model, causal_ordering=CENSUS_ORDERING, surrogate=False, random_state=0
    ).fit(X[:36_000])
    orderings = {"paper": CENSUS_ORDERING, "reverse": CENSUS_ORDERING[::-1], "none": None}
    _, one = seconds(explainer.explain, X[-n_rows:])
    compared, comparing = seconds(explainer.compare_orderings, X[-n_rows:], orderings)
    bounds, bounding = seconds(explainer.explain_bounds, X[-n_rows:])
    print(compared, bounds, sep="\n\n")
    print(f"\nOne explanation of {n_rows} rows: {one:.1f} s")
    print(f"Three orderings: {comparing / one:.1f} times that; bounds: {bounding / one:.1f} times")


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("part", choices=["cost", "coverage"])
    options.add_argument("--rows", type=int, default=100, help="Census rows to explain")
    options.add_argument("--seeds", type=int, default=10, help="training tables for each problem")
    given = options.parse_args()
    if given.part == "cost":
        cost(*load_census(given.data), given.rows)
    else:
        coverage(given.seeds)


if __name__ == "__main__":
    main()
