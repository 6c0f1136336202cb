"""Models that record their input, and quick ways to run every sampler and entry point."""

import numpy as np
import pandas as pd

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector, unresolved_discrimination
from skasv.samplers import (
    AutoregressiveSampler,
    BlendedSampler,
    GaussianSampler,
    GraphSampler,
    MarginalSampler,
    MixtureSampler,
    SequenceSampler,
    VAESampler,
)

SAMPLERS = {
    "auto": BlendedSampler(),
    "gaussian": GaussianSampler(),
    "mixture": MixtureSampler(2),
    "graph": GraphSampler(),
    "marginal": MarginalSampler(),
    "autoregressive": AutoregressiveSampler(hidden_size=8, max_steps=30),
    "vae": VAESampler(hidden_size=16, max_steps=30),
    "sequence": SequenceSampler(hidden_size=8, max_steps=30),
}


class Spy:
    """A function of a table that keeps every table it is given."""

    def __init__(self, function=lambda X: np.zeros(len(X))):
        self.function, self.calls = function, []

    def __call__(self, X):
        self.calls.append(X)
        return self.function(X)

    def seen(self):
        """Return all the rows of all calls, which must be pandas frames or arrays."""
        if isinstance(self.calls[0], np.ndarray):
            return np.concatenate(self.calls)
        return pd.concat(self.calls, ignore_index=True)


def explainer(model, sampler="gaussian", **settings):
    """Return a seeded explainer with a small budget, and an order that the sampler can follow."""
    defaults = {"max_evals": 200, "random_state": 0}
    if sampler == "sequence":
        defaults["causal_ordering"] = "sequential"
    return AsymmetricShapleyExplainer(model, sampler=SAMPLERS[sampler], **defaults | settings)


def _fitted(model, X, **settings):
    return explainer(model, **settings).fit(X)


def _selector(model, X, y):
    selector = AsymmetricShapleySelector(model, sampler="gaussian", random_state=0)
    return selector.fit(X, y).feature_importances_


def _fairness(model, X, y):
    sensitive, resolving = X.columns[:2]
    report = unresolved_discrimination(
        model, X, y, sensitive=sensitive, resolving=resolving, sampler="gaussian", random_state=0
    )
    return [report.asv, *report.by_group.values()]


def _confounding(model, X, y):
    layers = [X.columns[0], ...]
    return _fitted(model, X, causal_ordering=layers, confounding=True).transform(X[:3])


# Each takes a model, a frame whose first column has few values, and labels. It returns numbers.
ENTRY_POINTS = {
    "transform": lambda model, X, y: _fitted(model, X).transform(X[:3]),
    "auto": lambda model, X, y: _fitted(model, X, sampler="auto").transform(X[:3]),
    "explain": lambda model, X, y: _fitted(model, X).explain(X[:3], y[:3]).values,
    "explain_global": lambda model, X, y: _fitted(model, X).explain_global(X[:9], y[:9]).values,
    "coalition_value": lambda model, X, y: _fitted(model, X).coalition_value(X[:3], X.columns[0]),
    "subset_accuracy": lambda model, X, y: _fitted(model, X).subset_accuracy(X[:9], y[:9], [0]),
    "score": lambda model, X, y: _fitted(model, X).score(X[:9]),
    "surrogate": lambda model, X, y: _fitted(model, X, surrogate=200).transform(X[:3]),
    "confounding": _confounding,
    "selector": _selector,
    "fairness": _fairness,
}


def people(n_rows=60):
    """Return a mixed frame with a shuffled index, and labels that depend on it."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "member": np.arange(n_rows) % 2 == 0,
            "city": rng.choice(["Oslo", "Lima", "Pune"], n_rows),
            "income": rng.normal(50, 10, n_rows).round(2),
            "visits": rng.poisson(20, n_rows),
        },
        index=rng.permutation(n_rows) + 100,
    )
    return X, (person_score(X) > 0.5).astype(int)


def person_score(X):
    """A probability that reads all of `people` but its visits, from any kind of frame."""
    member, city, income = (np.asarray(X[name]) for name in ("member", "city", "income"))
    logit = member.astype(float) - 2 * (city == "Lima") + (income.astype(float) - 50) / 10
    return 1 / (1 + np.exp(-logit))
