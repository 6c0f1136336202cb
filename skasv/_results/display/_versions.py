"""The sampler and the versions of the software behind a result, as its settings name them."""

import sys
from functools import cache
from importlib.metadata import version
from typing import Any

_INNER_MODELS = ("__self__", "best_estimator_", "estimator_", "estimator", "regressor_", "module_")


@cache
def own_version() -> str:
    return f"skasv {version('skasv')}"


def name_sampler(sampler: Any) -> str:
    """Name a blend by its members and their shares, and any other sampler by its class."""
    shares = getattr(sampler, "weights_", None)
    if isinstance(shares, dict):
        return ", ".join(f"{member} {share:.0%}" for member, share in shares.items())
    return type(sampler).__name__


def versions_of(model: Any) -> str:
    """Name skasv and the libraries of a model and of those that it wraps, for its settings."""
    return ", ".join(dict.fromkeys([own_version(), *_libraries(model)]))


def _libraries(model: Any) -> list[str]:
    libraries = []
    for kind in type(model).__mro__:  # a user's own class is known by its bases
        package = kind.__module__.partition(".")[0]
        if release := getattr(sys.modules.get(package), "__version__", None):
            libraries.append(f"{'scikit-learn' if package == 'sklearn' else package} {release}")
            break
    fields = getattr(model, "__dict__", {}) | {"__self__": getattr(model, "__self__", None)}
    inner = [fields.get(name) for name in _INNER_MODELS]
    if hasattr(type(model), "named_steps"):
        inner.append(model.steps[-1][1])
    return libraries + [name for each in inner if each is not None for name in _libraries(each)]
