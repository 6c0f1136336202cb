"""The cost of `explain_paths` against `explain`, and its error, with 12 features.

    python benchmarks/paths.py

Times are the CPU seconds of one process. The error is measured where there is a closed form: for
the linear model on the chain, a path is the input's weight times the step in its conditional mean.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from _cli import parser
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor

from skasv import AsymmetricShapleyExplainer

N_FEATURES, N_TRAIN, CORRELATION = 12, 2000, 0.6
ORDERINGS = {"chain": "sequential", "layers": [[0, 1, 2], [3, 4, 5, 6], ...], "none": None}


def cpu_timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*args), time.process_time() - start


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=50, help="how many rows to explain")
    n_rows = options.parse_args().rows

    rng, steps = np.random.default_rng(0), np.arange(N_FEATURES)
    factor = np.linalg.cholesky(CORRELATION ** np.abs(steps[:, None] - steps))
    shocks = rng.normal(size=(N_TRAIN + n_rows, N_FEATURES))
    X, rows = np.split(shocks @ factor.T, [N_TRAIN])
    weights = rng.normal(size=N_FEATURES)
    y = np.tanh(X @ weights / 2) + X[:, 0] * X[:, 5] / 2
    models = {
        "linear": LinearRegression().fit(X, X @ weights),
        "network": MLPRegressor(learning_rate_init=0.01, random_state=0).fit(X, y),
        "boosting": HistGradientBoostingRegressor(max_iter=50, random_state=0).fit(X, y),
    }
    # On the chain, revealing feature i moves the mean of input j by its own shock.
    truth = shocks[N_TRAIN:, :, None] * factor.T * weights

    lines = []
    for name, model in models.items():
        for ordering_name, ordering in ORDERINGS.items():
            explainer = AsymmetricShapleyExplainer(model, causal_ordering=ordering, random_state=0)
            explainer.fit(X).explain(rows[:1])  # compiles whatever needs it
            _, plain = cpu_timed(explainer.explain, rows)
            paths, seconds = cpu_timed(explainer.explain_paths, rows)
            size = np.linalg.norm(paths.values)
            line = {"model": name, "ordering": ordering_name, "explain": plain, "paths": seconds}
            line |= {"ratio": seconds / plain, "noise": np.linalg.norm(paths.std_errors) / size}
            if (name, ordering_name) == ("linear", "chain"):
                line["error"] = np.linalg.norm(paths.values - truth) / size
                line["uncertainty"] = np.linalg.norm(paths.uncertainty) / size
            lines.append(line)
    print(pd.DataFrame(lines).to_string(index=False, float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
