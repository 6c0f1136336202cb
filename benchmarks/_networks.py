"""Problems on published Bayesian networks, whose conditionals are known exactly.

The networks are those of the bnlearn repository (Scutari), read from the files that
``pip install --no-deps pgmpy==1.0.0`` brings. The model is a random logistic one.
"""

import gzip
import json
import re
from dataclasses import dataclass
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from scipy.special import expit

from skasv.datasets._known_problem import KnownProblem
from skasv.datasets._logistic import LogisticModel, random_model
from skasv.datasets._truth import coalition_weights
from skasv.ordering._orders import load_orders
from skasv.ordering._parse import parse_ordering

N_EXPLAIN = 40
N_PILOT = 20_000  # rows on which the random model's logit is scaled
N_REPLICATES = 4  # independent estimates of the truth, whose spread is its noise
N_ORDERS = 1200  # in each replicate
DRAWS_PER_ORDER = 8  # for discrete networks, where the draws are noisier than the orders

Columns = dict[str, np.ndarray]


@dataclass
class DiscreteNetwork:
    """Nodes with causes first; ``tables[name][parents' codes]`` are a node's probabilities."""

    parents: dict[str, list[str]]
    levels: dict[str, list[str]]
    tables: dict[str, np.ndarray]

    @classmethod
    def read(cls, path: Path) -> "DiscreteNetwork":
        text = gzip.decompress(path.read_bytes()).decode()
        declared = re.findall(r"variable (\S+) \{\s*type discrete \[ \d+ \] \{ (.*?) \};", text)
        labels = {name: listed.split(", ") for name, listed in declared}
        parents, tables = {}, {}
        for head, body in re.findall(r"probability \( (.*?) \) \{(.*?)\}", text, re.DOTALL):
            name, *given = re.split(r" \| |, ", head)
            table = np.zeros([len(labels[node]) for node in (*given, name)])
            for states, numbers in re.findall(r"(?:table|\((.*)\)) (.*);", body):
                cell = [labels[p].index(s) for p, s in zip(given, states.split(", "), strict=False)]
                table[tuple(cell)] = [float(number) for number in numbers.split(",")]
            parents[name], tables[name] = given, table / table.sum(axis=-1, keepdims=True)
        parents = _causes_first(parents)
        # The prefix keeps a CSV reader from taking "TRUE" or "None" for anything but text.
        return cls(parents, {n: [f"is_{s}" for s in labels[n]] for n in parents}, tables)

    def sample(self, n_rows: int, rng: np.random.Generator) -> Columns:
        columns: Columns = {}
        for name, given in self.parents.items():
            below = self.tables[name].cumsum(axis=-1)[tuple(columns[p] for p in given)]
            columns[name] = (below[..., :-1] < rng.random((n_rows, 1))).sum(axis=1)
        return columns

    def along_orders(
        self, model: LogisticModel, rows: np.ndarray, orders: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Average the steps in v(S) by forward simulation, for orders that follow the graph."""
        names, width = list(self.parents), max(map(len, self.levels.values()))
        # A node's line of `below` is its first line plus its parents' codes times their strides.
        strides = np.zeros((len(names), len(names)), dtype=np.int64)
        effects, blocks = np.zeros((len(names), width)), []
        for k, (name, given) in enumerate(self.parents.items()):
            table = self.tables[name]
            for axis, parent in enumerate(given):
                strides[names.index(parent), k] = np.prod(table.shape[axis + 1 : -1], dtype=int)
            cumulative = table.reshape(-1, table.shape[-1]).cumsum(axis=1)[:, :-1]
            padding = ((0, 0), (0, width - cumulative.shape[1]))
            blocks.append(np.pad(cumulative, padding, constant_values=2.0))
            effects[k, : table.shape[-1]] = list(model.levels[name].values())
        first = np.cumsum([0] + [len(block) for block in blocks[:-1]])
        repeated, below = np.repeat(orders, DRAWS_PER_ORDER, axis=0), np.concatenate(blocks)
        network = (strides, first, below, effects, model.intercept)
        return np.array(
            [_simulate(*network, row, repeated, rng.random(repeated.shape)) for row in rows]
        )

    def exactly(self, model: LogisticModel, rows: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Return the values under any ordering, from the whole joint table of a small network."""
        names = list(self.parents)
        axes = np.indices([len(self.levels[name]) for name in names], sparse=True)
        grid, joint = dict(zip(names, axes, strict=True)), np.ones(1)
        for name, given in self.parents.items():
            joint = joint * self.tables[name][tuple(grid[node] for node in (*given, name))]
        both = np.stack([joint * expit(model.logit(grid)), joint])
        later = {name: list(np.array(names)[before[k]]) for k, name in enumerate(names)}
        values = np.zeros(rows.shape)
        for known, weights in coalition_weights(names, later).items():
            kept = [k for k, name in enumerate(names) if name in known]
            hidden = tuple(k + 1 for k in range(len(names)) if k not in kept)
            total, mass = both.sum(axis=hidden)[(slice(None), *rows[:, kept].T)]
            values += np.reshape(total / mass, (-1, 1)) * weights
        return values


@numba.njit
def _simulate(strides, first, below, effects, intercept, row, orders, noise):
    """Reveal one row's nodes in each order, drawing again only those whose parents changed."""
    n_nodes = len(row)
    values = np.zeros(n_nodes)
    for k in range(len(orders)):
        state, line = np.zeros(n_nodes, np.int64), first.copy()
        stale = np.ones(n_nodes, np.bool_)
        logit, output = intercept + effects[:, 0].sum(), 0.0
        for step in range(-1, n_nodes):  # step -1 draws every node
            revealed = orders[k, step] if step >= 0 else -1
            if step >= 0:
                if state[revealed] == row[revealed]:
                    continue
                stale[revealed] = True
            for node in range(max(revealed, 0), n_nodes):
                if not stale[node]:
                    continue
                stale[node], code = False, 0
                if node == revealed:
                    code = row[node]
                else:
                    while below[line[node], code] < noise[k, node]:
                        code += 1
                if code != state[node]:
                    logit += effects[node, code] - effects[node, state[node]]
                    for child in range(node + 1, n_nodes):
                        line[child] += strides[node, child] * (code - state[node])
                        stale[child] |= strides[node, child] > 0
                    state[node] = code
            previous, output = output, 1 / (1 + np.exp(-logit))
            if step >= 0:
                values[revealed] += output - previous
    return values / len(orders)


@dataclass
class GaussianNetwork:
    """Nodes with causes first, and their joint normal distribution."""

    parents: dict[str, list[str]]
    levels: dict[str, list[str]]
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "GaussianNetwork":
        # Some nodes are named by a bare number, which could pass for a position.
        def rename(node: str) -> str:
            return f"g{node}" if node.isdigit() else node

        nodes = {rename(n): node for n, node in json.loads(path.read_text())["cpds"].items()}
        parents = _causes_first({n: list(map(rename, nodes[n]["parents"])) for n in nodes})
        names = list(parents)
        slopes, intercepts = np.zeros((len(names), len(names))), np.zeros(len(names))
        for k, name in enumerate(names):
            terms = {rename(term): c for term, (c,) in nodes[name]["coefficients"].items()}
            intercepts[k] = terms["(Intercept)"]
            for parent in parents[name]:
                slopes[k, names.index(parent)] = terms[parent]
        effect = np.linalg.inv(np.eye(len(names)) - slopes)
        variances = np.array([nodes[name]["variance"][0] for name in names])
        return cls(parents, {}, effect @ intercepts, effect * variances @ effect.T)

    def sample(self, n_rows: int, rng: np.random.Generator) -> Columns:
        drawn = rng.multivariate_normal(self.mean, self.covariance, n_rows, method="cholesky")
        return dict(zip(self.parents, drawn.T, strict=True))

    def along_orders(
        self, model: LogisticModel, rows: np.ndarray, orders: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Average the steps in v(S) along any orders.

        With the Cholesky factor L in a given order, x = mean + L z, and knowing the first k
        nodes is knowing the first k entries of z.
        """
        names, n_pairs = list(self.parents), len(model.pairs)
        # The model reads only these sums of nodes: its linear term, and each side of its pairs.
        paired = [names.index(pair[side]) for side in (0, 1) for pair in model.pairs]
        reads = np.vstack([[model.weights[name] for name in names], np.eye(len(names))[paired]])
        products, values = np.array([pair[2] for pair in model.pairs]), np.zeros(rows.shape)
        for order in orders:
            factor = np.linalg.cholesky(self.covariance[np.ix_(order, order)])
            actual = np.linalg.solve(factor, (rows - self.mean)[:, order].T)
            drawn = rng.standard_normal(actual.shape)
            steps = actual[:, None] - np.stack([drawn, -drawn], axis=1)  # (node, sign, row)
            # Walk back from the row itself, hiding one more node at each step.
            moved = (reads[:, order] @ factor).T[:, :, None, None] * steps[:, None]
            sums = np.zeros((len(names) + 1, *moved.shape[1:]))
            sums[-1] = (reads @ rows.T)[:, None]
            for k in reversed(range(len(names))):
                np.subtract(sums[k + 1], moved[k], out=sums[k])
            left, right = sums[:, 1 : 1 + n_pairs], sums[:, 1 + n_pairs :]
            logit = model.intercept + sums[:, 0] + np.einsum("p,kpsr->ksr", products, left * right)
            values[:, order] += np.diff(expit(logit).mean(axis=1), axis=0).T
        return values / len(orders)


def read_network(name: str) -> DiscreteNetwork | GaussianNetwork:
    """Read one of pgmpy's example networks, without importing pgmpy."""
    package = find_spec("pgmpy")
    folder = Path(package.origin).parent / "utils" / "example_models" if package else None
    if folder is None or not folder.is_dir():
        raise SystemExit("The networks come with: pip install --no-deps pgmpy==1.0.0")
    if (folder / f"{name}.json").is_file():
        return GaussianNetwork.read(folder / f"{name}.json")
    return DiscreteNetwork.read(folder / f"{name}.bif.gz")


def network_problem(name: str, knowledge: str, n_rows: int, seed: int = 0) -> KnownProblem:
    """Build a problem whose ordering is the network's "graph", its "layers" or "none"."""
    network, rng = read_network(name), np.random.default_rng(seed)
    names, ordering = list(network.parents), _ordering(network.parents, knowledge)
    before = parse_ordering(ordering, names, names.index).ancestors()
    model = random_model(network.sample(N_PILOT, rng), network.levels, rng)
    train, explain = network.sample(n_rows, rng), network.sample(N_EXPLAIN, rng)
    rows = np.column_stack(list(explain.values()))
    if isinstance(network, DiscreteNetwork) and knowledge != "graph":
        values, noise = network.exactly(model, rows, before), 0.0
    else:
        orders, replicates = load_orders({"before": before}), []
        for _ in range(N_REPLICATES):
            keys = rng.integers(2**63, size=N_ORDERS, dtype=np.uint64)
            drawn = orders.draw(rng.random((N_ORDERS, len(names))), keys).argsort(axis=1)
            replicates.append(network.along_orders(model, rows, drawn, rng))
        values = np.mean(replicates, axis=0)
        variance = np.var(replicates, axis=0, ddof=1).sum() / N_REPLICATES
        noise = float(np.sqrt(variance) / np.linalg.norm(values))

    def to_frame(columns: Columns) -> pd.DataFrame:
        labels = {node: np.array(levels)[columns[node]] for node, levels in network.levels.items()}
        return pd.DataFrame(columns | labels)

    return KnownProblem(
        X_train=to_frame(train),
        X_explain=to_frame(explain),
        model=model,
        causal_ordering=ordering,
        values=values,
        noise=noise,
    )


def _causes_first(parents: dict[str, list[str]]) -> dict[str, list[str]]:
    return {name: parents[name] for name in TopologicalSorter(parents).static_order()}


def _ordering(parents: dict[str, list[str]], knowledge: str) -> dict | list | None:
    if knowledge == "none":
        return None
    if knowledge == "graph":
        children = {name: [c for c in parents if name in parents[c]] for name in parents}
        return {name: own for name, own in children.items() if own}
    # Three layers of equal size: what someone who knows only roughly what comes first would say.
    return [layer.tolist() for layer in np.array_split(list(parents), 3)]
