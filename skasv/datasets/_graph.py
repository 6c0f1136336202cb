"""A random causal graph over mixed columns, with non-linear effects.

The numbers here are not fitted to anything: they define the problem, and changing one changes every
seeded table. They make a column's parents explain more of it than its noise does, but not all.
"""

from collections.abc import Callable, Iterator, Mapping
from string import ascii_lowercase

import numpy as np
from scipy.special import ndtr

from ._process import N_PILOT, Columns

_KINDS = ["category", "real", "count", "skewed", "spike"]

# None grows faster than a line, so that tails do not explode down a chain of causes.
_CURVES: list[Callable[[np.ndarray], np.ndarray]] = [
    lambda z: z,
    lambda z: np.tanh(1.5 * z),
    lambda z: np.sin(1.5 * z),
    lambda z: np.abs(z),
    lambda z: np.maximum(z, 0),
    lambda z: np.exp(-(z**2)),
]


class GraphProcess:
    """A random structural causal model. Its columns are in causal order."""

    def __init__(self, n_features: int, rng: np.random.Generator) -> None:
        # Dealing from shuffled decks puts every kind in even a small table.
        kinds = ["category", "real"]
        while len(kinds) < n_features:
            kinds += rng.permutation(_KINDS).tolist()
        self.names = [f"{kind}{i}" for i, kind in enumerate(kinds[:n_features])]
        self.n_noise = 2 * n_features
        self.levels: dict[str, list[str]] = {}
        self.nodes: dict[str, _Node] = {}

        pilot: Columns = {}
        for i, name in enumerate(self.names):
            n_parents = 0 if i < max(1, n_features // 4) else min(i, rng.choice([1, 2, 2, 3]))
            parents = [self.names[j] for j in sorted(rng.choice(i, n_parents, replace=False))]
            effects = {p: _Effect(pilot[p], len(self.levels.get(p, [])), rng) for p in parents}
            self.nodes[name] = node = _Node(kinds[i], effects, pilot, rng)
            if node.kind == "category":
                self.levels[name] = list(ascii_lowercase[: len(node.offsets)])
            pilot[name] = node.draw(pilot, *rng.standard_normal((2, N_PILOT)))

    def children(self) -> dict[str, list[str]]:
        """Map each parent to its children."""
        children: dict[str, list[str]] = {}
        for name, node in self.nodes.items():
            for parent in node.effects:
                children.setdefault(parent, []).append(name)
        return children

    def sample(self, n_samples: int, rng: np.random.Generator) -> Columns:
        return self._simulate({}, rng.standard_normal((self.n_noise, n_samples)))

    def complete(
        self, known: Mapping[str, np.ndarray], noise: np.ndarray
    ) -> Iterator[tuple[np.ndarray | float, Columns]]:
        # Running the graph forward is conditioning only if the known columns' parents are known
        # too. That holds for every coalition of a distal ASV.
        yield 1.0, self._simulate(known, noise)

    def _simulate(self, known: Mapping[str, np.ndarray], noise: np.ndarray) -> Columns:
        columns = dict(known)
        for i, (name, node) in enumerate(self.nodes.items()):
            if name not in known:
                columns[name] = node.draw(columns, noise[i], noise[len(self.nodes) + i])
        return columns


class _Effect:
    """A random function of one parent, with mean 0 and variance 1."""

    def __init__(self, pilot: np.ndarray, n_levels: int, rng: np.random.Generator) -> None:
        self.table = rng.standard_normal(n_levels) if n_levels else None
        self.curve = _CURVES[rng.integers(len(_CURVES))]
        self.input_mean = pilot.mean()
        self.input_scale = pilot.std()
        raw = self._raw(pilot)
        self.mean = raw.mean()
        self.scale = raw.std()

    def __call__(self, parent: np.ndarray) -> np.ndarray:
        return (self._raw(parent) - self.mean) / self.scale

    def _raw(self, parent: np.ndarray) -> np.ndarray:
        if self.table is not None:
            return self.table[parent]
        return self.curve((parent - self.input_mean) / self.input_scale)


class _Node:
    """One column as a function of its parents and of noise."""

    def __init__(
        self, kind: str, effects: dict[str, _Effect], pilot: Columns, rng: np.random.Generator
    ) -> None:
        self.kind = kind
        self.effects = effects
        self.interacts = len(effects) > 1 and rng.random() < 0.5
        self.noise_scale = rng.uniform(0.5, 0.8) if effects else 1.0

        # A category has one signal for each level, and other kinds have just one.
        n_signals = int(rng.integers(3, 6)) if kind == "category" else 1
        self.offsets = rng.normal(0, 0.4, n_signals)
        terms = self._terms(pilot)
        shape = (n_signals, len(terms))
        self.weights = rng.choice([-1, 1], shape) * rng.uniform(0.4, 1.0, shape)
        if terms:
            self.weights /= (self.weights @ np.stack(terms)).std(axis=1, keepdims=True)

    def draw(self, columns: Columns, noise: np.ndarray, size_noise: np.ndarray) -> np.ndarray:
        terms = self._terms(columns)
        signals = [sum(w * t for w, t in zip(row, terms, strict=True)) for row in self.weights]
        if self.kind == "category":
            # A multinomial logit, drawn by inverting its distribution function.
            odds = [np.exp(b + 1.3 * s) for b, s in zip(self.offsets, signals, strict=True)]
            remaining = ndtr(noise) * sum(odds)
            code = np.zeros(remaining.shape, dtype=np.int64)
            for level_odds in odds[:-1]:
                remaining -= level_odds
                code += remaining > 0
            return code

        latent = self.offsets[0] + signals[0] + self.noise_scale * noise
        if self.kind == "real":
            return latent
        if self.kind == "skewed":
            return np.exp(0.35 * latent)
        if self.kind == "count":
            return np.exp(1.2 + 0.4 * latent).astype(np.int64)
        # Mostly zero, and otherwise an amount of about a hundred, like a capital gain.
        size = np.ceil(np.exp(4.7 + 0.1 * signals[0] + 0.3 * size_noise)).astype(np.int64)
        return size * (latent > self.offsets[0] + 0.7)

    def _terms(self, columns: Columns) -> list[np.ndarray]:
        terms = [effect(columns[parent]) for parent, effect in self.effects.items()]
        if self.interacts:
            terms.append(2 * np.tanh(terms[0]) * np.tanh(terms[1]))
        return terms
