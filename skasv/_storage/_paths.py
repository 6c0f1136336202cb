"""The modules by which pickles name classes that have since moved.

A pickle stores a class as its module and name, so each earlier pair must still lead to it.
"""

import sys
from types import ModuleType

# When a stored class moves, add its last module here. Format 2 used the public ones.
_OLD_MODULES = {
    "skasv._explanation": ["Explanation", "GlobalExplanation"],  # format 1
    "skasv._fairness_report": ["FairnessReport"],  # format 1
    "skasv._selector": ["AsymmetricShapleySelector"],  # format 1
    "skasv._results._explanation": ["GlobalExplanation"],  # format 3
}


def keep_old_paths(package: str) -> None:
    """Let pickle find the package's classes in the modules that once defined them."""
    for path, names in _OLD_MODULES.items():
        module = sys.modules.setdefault(path, ModuleType(path))
        for name in names:
            setattr(module, name, getattr(sys.modules[package], name))
