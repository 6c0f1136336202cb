"""LightGBM's estimators and ``Booster``, through treelite.

Options under which a prediction is no plain sum of leaves, or which treelite misreads, are refused.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._read import Arrays, Unreadable
from ._protocol import CategoryReader
from ._treelite import read_treelite


class LightGBMReader(CategoryReader):
    names = frozenset(
        f"lightgbm.{name}"
        for name in ("LGBMClassifier", "LGBMRegressor", "LGBMRanker", "LGBMModel", "Booster")
    )

    def read(self, model: Any) -> Arrays:
        import treelite.frontend

        booster = getattr(model, "booster_", model)
        for option in ("linear_tree", "zero_as_missing", "pred_early_stop"):
            if booster.params.get(option):
                raise Unreadable(f"skasv does not read LightGBM models with {option}.")
        arrays = read_treelite(treelite.frontend.from_lightgbm(booster), truncates=True)
        return arrays._replace(coding=booster.pandas_categorical)

    def rounds(self, model: Any, X: Any) -> bool:
        """It makes float32 of any array that is not float64, even one of large integers."""
        if not (isinstance(X, np.ndarray) or sparse.issparse(X)):
            return False
        is_checked = hasattr(model, "booster_") and X.dtype == object  # scikit-learn makes float64
        return X.dtype != np.float64 and not is_checked
