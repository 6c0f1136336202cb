"""The module paths under which pickles name our classes."""

import sys
from types import ModuleType

# Format 1 named each class by the private module that then defined it.
_FORMAT_1_MODULES = {
    "Explanation": "skasv._explanation",
    "GlobalExplanation": "skasv._explanation",
    "FairnessReport": "skasv._fairness_report",
    "AsymmetricShapleySelector": "skasv._selector",
}


def publish(package: str) -> None:
    """Make the classes in a package's ``__all__`` pickle under its name, and load by old ones."""
    public = sys.modules[package]
    for name in public.__all__:
        if not isinstance(published := getattr(public, name), type):
            continue
        published.__module__ = package
        if old := _FORMAT_1_MODULES.get(name):
            setattr(sys.modules.setdefault(old, ModuleType(old)), name, published)
