"""Turn a solver's bare arrays into an ``Explanation``, with names, classes, cells and settings.

Every analysis of single rows ends here, so that all their explanations are labelled alike.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._fit._engine import Engine
from .._fit._settings import Settings
from .._games._goals import is_list
from .._results import Explanation
from .._solvers import Solution
from .._table import Rows
from ..ordering._draw import layers_of
from . import _local


@dataclass(frozen=True)
class Labeller:
    """Labels any values of some ``rows``, which were read from ``X``."""

    engine: Engine
    settings: Settings
    rows: Rows
    X: Any
    classes: np.ndarray | None = None  # if they are not the model's own

    def shaped(self, array: np.ndarray) -> np.ndarray:
        """Drop the axis of the targets, unless the user listed them."""
        return array if is_list(self.settings.target) else array[..., 0]

    def __call__(
        self, solution: Solution, uncertainty: np.ndarray, shown: dict[str, str], caveats: list[str]
    ) -> Explanation:
        """Return the explanation. ``shown`` replaces some of the settings that it lists."""
        features = self.engine.features
        X = self.X
        classes = self.engine.model.classes if self.classes is None else self.classes
        outputs = solution.outputs[0] if is_list(self.settings.target) else solution.outputs[:, 0]
        return Explanation(
            values=self.shaped(solution.values),
            std_errors=self.shaped(solution.std_errors),
            uncertainty=self.shaped(uncertainty),
            base_values=self.shaped(solution.empty),
            predictions=self.shaped(solution.full),
            feature_names=list(features.names),
            data=X,
            feature_of_column=features.of_label,
            feature_values=features.display_values(self.rows.plain_values()),
            targets=None if classes is None else classes[outputs],
            index=X.index if hasattr(X, "iloc") else None,
            settings=_local.describe(self.engine, self.settings) | shown,
            caveats=caveats,
            layer_of_feature=layers_of(self.engine.orders.before),
            is_categorical=np.bincount(features.of_column, self.engine.table.n_levels == 0) == 0,
        )
