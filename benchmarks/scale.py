"""What skasv adds to the model's own time, and how it grows with jobs, rows and columns.

    python benchmarks/scale.py --data FOLDER [PART ...]

Every process gets one thread. Each part runs in a fresh process, so that its memory is its own.
"""

import subprocess
import sys
import tracemalloc
from itertools import product
from pathlib import Path
from unittest.mock import patch

import dask
import joblib
import numpy as np
from _cli import PeakMemory, parser, timed
from _data import CENSUS_ORDERING, census_pipeline, load_census
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from skasv import AsymmetricShapleyExplainer
from skasv.datasets import make_known_problem

BATCH_SIZES = (3000, 10_000, 30_000)
N_ROWS, N_TURNS = 1000, 10


def count_evaluations(explainer: AsymmetricShapleyExplainer, rows) -> int:
    """Return how many completed rows reach the last step of the Pipeline."""
    kind = type(explainer.estimator_[-1])
    with patch.object(kind, "predict_proba", autospec=True, side_effect=kind.predict_proba) as spy:
        n_sent = 0
        for part in np.array_split(np.arange(len(rows)), len(rows) // 10):
            explainer.transform(rows.iloc[part])
            n_sent += sum(call.args[1].shape[0] for call in spy.call_args_list)
            spy.reset_mock()  # it holds on to every batch
    return n_sent


def on_census(folder: Path | None) -> None:
    X_train, X_test, y_train, _ = train_test_split(*load_census(folder), random_state=0)
    model = census_pipeline().fit(X_train, y_train)
    explainer = AsymmetricShapleyExplainer(
        model, causal_ordering=CENSUS_ORDERING, surrogate=False, random_state=0
    )
    explainer.fit(X_train)
    explainer.set_params(sampler=explainer.sampler_)  # so that clones reuse it

    rows = X_test[:N_ROWS]
    n_sent = count_evaluations(explainer, rows)
    # Behind a function, the Pipeline's encoders cannot be folded and must run on every draw.
    wrapped = clone(explainer).set_params(estimator=lambda X: model.predict_proba(X)).fit(X_train)

    # Timed in turns, so that a change in the machine's speed falls on all alike.
    bare, serial, opaque, parts = dict.fromkeys(BATCH_SIZES, 0.0), 0.0, 0.0, []
    for part in np.array_split(np.arange(N_ROWS), N_TURNS):
        for size in BATCH_SIZES:
            bare[size] += timed(model.predict_proba, X_train[:size])[1] / size / N_TURNS
        values, seconds = timed(explainer.transform, rows.iloc[part])
        serial += seconds
        opaque += timed(wrapped.transform, rows.iloc[part])[1]
        parts.append(values)
    values, best = np.concatenate(parts), min(bare, key=bare.get)
    print(
        f"transform: {N_ROWS / serial:.1f} rows a second. Beside the bare model in batches of "
        f"{best:,}, {serial / (n_sent * bare[best]):.2f} times as long as on the "
        f"{n_sent // N_ROWS:,} draws a row that it was given"
    )
    print(f"Behind a function: {opaque / (n_sent * bare[best]):.2f} times the bare model")

    shared, seconds = timed(explainer.set_params(n_jobs=2).transform, rows)
    print(f"n_jobs=2: {serial / seconds:.2f} times as fast on {serial:.0f} s of work, from cold")
    # As docs/speed.md advises.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    cluster = LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        on_dask, seconds = timed(explainer.transform, rows)
    print(f"Dask, two workers: {serial / seconds:.2f} times as fast")
    print(f"Largest difference from serial: {np.abs([shared - values, on_dask - values]).max():g}")


def correlated(n_rows: int, n_columns: int) -> tuple[AsymmetricShapleyExplainer, np.ndarray]:
    """Return an unfitted explainer of a logistic model, and rows in three correlated clusters."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, n_columns))
    X += rng.normal(size=X.shape)
    X += rng.normal(size=(3, n_columns))[rng.integers(3, size=n_rows)]
    model = LogisticRegression(max_iter=1000).fit(
        X[:5000], X[:5000, :5].sum(axis=1) > rng.logistic(size=5000)
    )
    ordering = [[0, 1, 2, 3], ...]
    return AsymmetricShapleyExplainer(model, causal_ordering=ordering, random_state=0), X


def more_rows(folder: Path | None) -> None:
    explainer, X = correlated(5000, 20)
    explainer.set_params(max_evals=2000).fit(X).transform(X[:10])
    few = many = 0.0
    for _ in range(3):
        few += sum(timed(explainer.transform, part)[1] for part in np.split(X, 10)) / 10
        many += timed(explainer.transform, X)[1]
    peaks = []
    for rows in (X[:500], X):
        tracemalloc.start()
        explainer.transform(rows)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    print(
        f"Ten times the rows: {many / few:.1f} times as long; {peaks[1]:.1f} MB at the peak "
        f"against {peaks[0]:.1f} MB, where the input and the output take {X.nbytes / 1e6} MB each"
    )


def small_tables(folder: Path | None) -> None:
    for kind in ("gaussian", "clusters", "graph"):
        problem = make_known_problem(
            kind, n_samples=1000, n_features=10, n_explain=1, random_state=0
        )
        explainer = AsymmetricShapleyExplainer(
            problem.model, causal_ordering=problem.causal_ordering
        )
        print(f"1,000 rows by 10, {kind}: fit {timed(explainer.fit, problem.X_train)[1]:.1f} s")


def causal_chain(folder: Path | None) -> None:
    rng = np.random.default_rng(0)
    X = np.cumsum(rng.normal(size=(3000, 40)), axis=1)
    weights = rng.normal(size=40) / 20
    chain = {"a graph": {k: [k + 1] for k in range(39)}, "layers": list(range(40))}
    for (form, ordering), direction in product(chain.items(), ("distal", "symmetric")):
        times = []
        for confounding in (None, False):
            explainer = AsymmetricShapleyExplainer(
                lambda X: np.tanh(X @ weights),
                causal_ordering=ordering,
                confounding=confounding,
                direction=direction,
                random_state=0,
            )
            explainer.fit(X).transform(X[:2])
            times.append(timed(explainer.transform, X[:50])[1])
        ratio = times[1] / times[0]
        print(f"A chain of 40 as {form}, {direction}: causal values take {ratio:.1f} times as long")


def large_table(n_rows: int, n_columns: int) -> None:
    explainer, X = correlated(n_rows, n_columns)
    with PeakMemory() as memory:
        _, fitting = timed(explainer.fit, X)
        _, seconds = timed(explainer.transform, X[:10])
    print(
        f"{n_rows:,} rows by {n_columns}: fit {fitting:.0f} s, "
        f"{seconds / 10:.2f} s a row, {memory.gb:.2f} GB"
    )


PARTS = {
    "census": on_census,
    "rows": more_rows,
    "small": small_tables,
    "causal": causal_chain,
    "wide": lambda folder: large_table(10_000, 500),
    "long": lambda folder: large_table(1_000_000, 20),
}

if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("parts", nargs="*", help=f"any of {list(PARTS)}; by default all")
    given = options.parse_args()
    if len(given.parts) == 1:
        with threadpool_limits(1):
            PARTS[given.parts[0]](given.data)
    else:
        data = ["--data", given.data] if given.data else []
        for part in given.parts or PARTS:
            subprocess.run([sys.executable, __file__, *data, part], check=True)
