"""The modules by which pickles name classes that have since moved."""

import sys
from types import ModuleType

# When a stored class moves, add its last module here. Format 2 used the public ones.
_OLD_MODULES = {
    "Explanation": "skasv._explanation",
    "GlobalExplanation": "skasv._explanation",
    "FairnessReport": "skasv._fairness_report",
    "AsymmetricShapleySelector": "skasv._selector",
}


def keep_old_paths(package: str) -> None:
    """Let pickle find the package's classes in the modules that once defined them."""
    for name, old in _OLD_MODULES.items():
        module = sys.modules.setdefault(old, ModuleType(old))
        setattr(module, name, getattr(sys.modules[package], name))
