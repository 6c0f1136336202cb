"""The package as a whole: its imports, its types and docstrings, and how it is extended."""

import ast
import inspect
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.resources import files
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
import pytest
from oracles import brute_force, empirical_worth, valid_orders
from public import members, public_objects

import skasv
from skasv import AsymmetricShapleyExplainer

SOURCE = Path(skasv.__file__).parent


def import_graph():
    """Map each module to the modules of ours that it imports, inside functions too."""
    paths = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path
        for path in SOURCE.rglob("*.py")
    }
    graph = {name.removesuffix(".__init__"): set() for name in paths}
    for name, path in paths.items():
        imported = graph[name.removesuffix(".__init__")]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                wanted = [f"{base}.{alias.name}" for alias in node.names]
                imported.update(module if module in graph else base for module in wanted)
        imported.intersection_update(graph)
    return graph


def test_modules_import_each_other_without_cycles():
    graph = import_graph()
    assert {"skasv._explainer", "skasv.samplers"} <= graph["skasv"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the cycle


def test_top_level_parts_import_each_other_without_cycles():
    parts = {}
    for module, imported in import_graph().items():
        own = ".".join(module.split(".")[:2])
        parts.setdefault(own, set()).update({".".join(m.split(".")[:2]) for m in imported} - {own})
    assert "skasv.ordering" in parts["skasv._solvers"]
    TopologicalSorter(parts).prepare()


def test_the_source_of_every_public_object_can_be_inspected():
    for name, thing in public_objects().items():
        assert f" {thing.__name__}" in inspect.getsource(thing), name


def test_import_loads_neither_torch_nor_matplotlib():
    command = [sys.executable, "-c", "import sys, skasv; print(*sys.modules)"]
    imported = set(subprocess.check_output(command, text=True).split())
    assert "skasv.samplers" in imported
    assert not imported & {"torch", "skorch", "matplotlib"}


def test_package_declares_its_types():
    assert files("skasv").joinpath("py.typed").is_file()


def test_public_objects_and_their_methods_have_docstrings():
    bare = []
    for name, thing in public_objects().items():
        # A dataclass without a docstring is given its signature as one.
        if not thing.__doc__ or thing.__doc__.startswith(f"{name}("):
            bare.append(name)
        bare += [f"{name}.{key}" for key, f in members(thing).items() if not inspect.getdoc(f)]
    assert not bare


class MatchingRows:
    """A user's sampler, with no base class: it draws a training row that has the known cells."""

    def fit(self, X, *, n_levels, sample_weight):
        self.rows_, self.weights_, self.n_noise_ = X, sample_weight, 1

    def sample(self, X, known, noise):
        matches = ((self.rows_ == X[:, None]) | ~known[:, None]).all(axis=2)
        cumulative = (matches * self.weights_).cumsum(axis=1)
        shares = cumulative / cumulative[:, -1:]
        return self.rows_[(shares[:, None] < noise).sum(axis=2)]


@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
def test_sampler_written_by_a_user_gives_the_true_conditional_values(algorithm):
    population = np.random.default_rng(0).integers(2, size=(40, 3)).cumsum(axis=1)

    def model(X):
        return X[:, 0] * X[:, 1] + X[:, 2] ** 2.0

    sampler = MatchingRows()
    explainer = AsymmetricShapleyExplainer(
        model, causal_ordering={0: [1]}, sampler=sampler, algorithm=algorithm, random_state=0
    )
    explainer.set_params(max_evals=30_000)
    values = explainer.fit(population).transform(population[:5])

    worth = empirical_worth(model, population[:5], population)
    truth = brute_force(worth, valid_orders(3, [(0, 1)]))
    assert np.linalg.norm(values - truth) < 0.01 * np.linalg.norm(truth)
    assert not vars(sampler)  # a clone was trained
