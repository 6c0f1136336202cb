"""Asymmetric Shapley values: explanations that respect cause and effect among features."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from . import samplers
from ._analyses.audit import unresolved_discrimination
from ._analyses.gap import explain_gap
from ._explainer import AsymmetricShapleyExplainer
from ._fit._cautions import ReliabilityWarning
from ._results import (
    Bounds,
    Diagnosis,
    Explanation,
    FairnessReport,
    GlobalExplanation,
    InteractionExplanation,
    OrderingComparison,
    PathExplanation,
    pool,
    report,
)
from ._selection._selector import AsymmetricShapleySelector
from ._storage._paths import keep_old_paths
from .ordering import WeightedOrderings

__version__ = version("skasv")
__all__ = [
    "AsymmetricShapleyExplainer",
    "AsymmetricShapleySelector",
    "Bounds",
    "Diagnosis",
    "Explanation",
    "FairnessReport",
    "GlobalExplanation",
    "InteractionExplanation",
    "OrderingComparison",
    "PathExplanation",
    "ReliabilityWarning",
    "WeightedOrderings",
    "explain_gap",
    "pool",
    "report",
    "samplers",
    "unresolved_discrimination",
]
keep_old_paths(__name__)


def __getattr__(name: str) -> ModuleType:
    if name in ("datasets", "plot"):  # on first use, since plot imports matplotlib
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
