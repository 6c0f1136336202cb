"""How often `Diagnosis.missing_edges` accuses a true graph, and finds an edge that was dropped.

    python benchmarks/missing_edges.py

Each seed draws 1,000 new rows. In the published networks a random edge is dropped, which may be
too weak to see. The others are named for the form of the dropped edge, among non-linear ones.
"""

import numpy as np
import pandas as pd
from _cli import parser
from _networks import read_network

from skasv._fit._missing_edges import find_missing_edges
from skasv._table import Rows, Table

N_ROWS = 1000
NETWORKS = ["alarm", "child", "magic-niab"]
FORMS = {
    "linear": lambda cause, other, noise: 0.3 * cause + noise,
    "square": lambda cause, other, noise: 0.3 * cause**2 + noise,
    "product": lambda cause, other, noise: 0.6 * cause * other + noise,
    "variance": lambda cause, other, noise: np.exp(cause / 2) * noise,
}
Edge = tuple[str, str]


def problem(name: str, rng: np.random.Generator) -> tuple[pd.DataFrame, list[Edge], Edge]:
    """Return rows, their true edges, and the edge to drop."""
    if name in NETWORKS:
        network = read_network(name)
        X = pd.DataFrame(network.sample(N_ROWS, rng))
        edges = [(parent, node) for node, parents in network.parents.items() for parent in parents]
        return (
            X.astype(dict.fromkeys(network.levels, "category")),
            edges,
            edges[rng.choice(len(edges))],
        )
    root, cause, *noise = rng.normal(size=(9, N_ROWS))
    X = pd.DataFrame({"root": root, "cause": cause, "wave": np.sin(2 * root) + 0.3 * noise[0]})
    X["kind"] = np.where(root + noise[1] > 0, "u", np.where(noise[2] > 0, "v", "w"))
    X["count"], X["flag"] = rng.poisson(np.exp(root / 2)), root > 0.4
    X["product"] = root * cause + 0.1 * noise[3]
    X["squashed"] = np.tanh(3 * root * cause) + 0.1 * noise[4]
    X["y"] = X.wave**2 + (X.kind == "u") * X.wave + FORMS[name](cause, X.wave, noise[5])
    X["later"] = np.exp(X.y / 2 + 0.3 * noise[6])
    edges = [("root", node) for node in ("wave", "kind", "count", "flag", "product", "squashed")]
    edges += [("cause", node) for node in ("product", "squashed", "y")]
    return X, [*edges, ("wave", "y"), ("kind", "y"), ("y", "later")], ("cause", "y")


def findings(X: pd.DataFrame, edges: list[Edge]) -> list[set[str]]:
    table, graph = Table.learn(X), np.zeros((X.shape[1],) * 2, dtype=bool)
    for edge in edges:
        graph[tuple(X.columns.get_indexer(edge))] = True
    codes, columns = Rows.read(table, X).codes, np.arange(X.shape[1])
    pairs = find_missing_edges(codes, np.ones(len(X)), table, columns, graph, most=10)
    return [set(X.columns[list(pair)]) for pair in pairs]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=15, help="for each problem")
    n_seeds, runs = options.parse_args().seeds, []
    for k, name in enumerate([*NETWORKS, *FORMS]):
        for seed in range(n_seeds):
            X, edges, dropped = problem(name, np.random.default_rng([k, seed]))
            found = findings(X, [edge for edge in edges if edge != dropped])
            runs.append((name, bool(findings(X, edges)), set(dropped) in found))
    table = pd.DataFrame(runs, columns=["problem", "false alarms", "found"])
    print(f"Of {n_seeds} seeds:\n{table.groupby('problem', sort=False).sum()}")


if __name__ == "__main__":
    main()
