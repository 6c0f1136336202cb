"""One reader for each kind of model. docs/contributing.md says how to add one."""

from ._catboost import CatBoostReader
from ._lightgbm import LightGBMReader
from ._protocol import Reader
from ._sklearn import ForestReader, HistogramReader, LinearReader
from ._xgboost import XGBoostReader

__all__ = ["READERS", "Reader"]

READERS: list[Reader] = [
    ForestReader(),
    HistogramReader(),
    LinearReader(),
    LightGBMReader(),
    XGBoostReader(),
    CatBoostReader(),
]
