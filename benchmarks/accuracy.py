"""Each sampler's error against true ASVs, and its time.

    python benchmarks/accuracy.py                 # problems from skasv.datasets
    python benchmarks/accuracy.py --data FOLDER   # stored problems, one in each subfolder

On stored problems a seed changes only the explainer. Generated ones get a new process, model and
size with every seed. Those without an ordering also go to shapiq's conditional imputers.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import shapiq
from _cli import parser, timed
from _data import load_truth, relative_error
from shapiq.imputer import GaussianCopulaImputer, GaussianImputer
from sklearn.utils import Bunch

from skasv import AsymmetricShapleyExplainer
from skasv.datasets import make_known_problem

SAMPLERS = ["auto", "gaussian", "mixture", "autoregressive", "vae", "marginal", "surrogate"]
IMPUTERS = {"shapiq Gaussian": GaussianImputer, "shapiq copula": GaussianCopulaImputer}
# Rows and columns, one pair for each seed in turn.
SIZES = {
    "gaussian": [(2000, 8), (3000, 12), (1500, 10)],
    "clusters": [(5000, 8), (8000, 12), (4000, 10)],
    "graph": [(10_000, 10), (15_000, 14), (8000, 12)],
}
N_UNORDERED = 6  # few enough columns that shapiq can visit every coalition
EVALS = 16_000


def problems(folder: Path | None, kinds: list[str], seed: int) -> Iterator[tuple[str, Bunch]]:
    for kind in kinds:
        if folder:
            yield kind, load_truth(folder / kind)
            continue
        n_rows, n_columns = SIZES[kind][seed % 3]
        settings = {"n_samples": n_rows, "n_explain": 50, "random_state": seed}
        yield kind, make_known_problem(kind, n_features=n_columns, **settings)
        if kind != "graph":
            unordered = make_known_problem(kind, n_features=N_UNORDERED, ordered=False, **settings)
            yield f"{kind}, no ordering", unordered


def with_skasv(problem: Bunch, name: str, seed: int) -> dict:
    explainer = AsymmetricShapleyExplainer(
        problem.model, causal_ordering=problem.causal_ordering, random_state=seed
    ).set_params(**{"surrogate": True} if name == "surrogate" else {"sampler": name})
    _, fitting = timed(explainer.fit, problem.X_train)
    result, explaining = timed(explainer.explain, problem.X_explain)
    return {
        "error": relative_error(result.values, problem.values),
        "noise": np.linalg.norm(result.std_errors) / np.linalg.norm(problem.values),
        "score": explainer.score(problem.X_explain),
        "fit s": fitting,
        "ms a row": 1000 * explaining / len(problem.values),
        "used": type(explainer.sampler_).__name__.removesuffix("Sampler"),
    }


def with_shapiq(problem: Bunch, name: str, seed: int) -> dict:
    """Give it every coalition, and as many model evaluations as skasv may use."""
    columns, n_coalitions = problem.X_train.columns, 2**N_UNORDERED
    imputer, fitting = timed(
        IMPUTERS[name],
        lambda X: problem.model(pd.DataFrame(X, columns=columns)),
        problem.X_train.to_numpy(),
        sample_size=EVALS // n_coalitions,
        random_state=seed,
    )

    def explain(row: np.ndarray) -> list[float]:
        found = shapiq.ExactComputer(game=imputer.fit(row), n_players=N_UNORDERED)("SV", order=1)
        return [found[(k,)] for k in range(N_UNORDERED)]

    values, explaining = timed(lambda: [explain(row) for row in problem.X_explain.to_numpy()])
    return {
        "error": relative_error(values, problem.values),
        "fit s": fitting,
        "ms a row": 1000 * explaining / len(values),
    }


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--kinds", nargs="+", default=list(SIZES), choices=list(SIZES))
    options.add_argument("--samplers", nargs="+", default=SAMPLERS, choices=SAMPLERS)
    options.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    given, runs = options.parse_args(), []
    for seed in given.seeds:
        for kind, problem in problems(given.data, given.kinds, seed):
            peers = [] if problem.causal_ordering else list(IMPUTERS)
            for name in given.samplers + peers:
                run = (with_shapiq if name in IMPUTERS else with_skasv)(problem, name, seed)
                print(f"{kind}, seed {seed}, {name}: {run['error']:.3f}", flush=True)
                runs.append({"problem": kind, "sampler": name} | run)
    groups = pd.DataFrame(runs).groupby(["problem", "sampler"], sort=False)
    table = groups.mean(numeric_only=True).assign(worst=groups["error"].max())
    table["used"] = groups["used"].agg(lambda names: ", ".join(names.dropna().unique()))
    print(table.to_string(float_format="{:.4g}".format, na_rep=""))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        main()
