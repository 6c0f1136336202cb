"""XGBoost's estimators and ``Booster``, with trees or with ``booster="gblinear"``.

XGBoost computes in float32, takes the cells that a sparse table leaves out for missing, and from
version 3.1 on stores the levels of each categorical column. The reader repeats all three.
"""

import json
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._read import Arrays, Unreadable
from ._protocol import CategoryReader
from ._treelite import read_treelite

_CLASSES = "XGBClassifier XGBRegressor XGBRanker XGBRFClassifier XGBRFRegressor Booster"
_LINEAR_LINKS = {
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "sigmoid"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exponential"),
    "multi:softprob": "softmax",
}


class XGBoostReader(CategoryReader):
    names = frozenset(f"xgboost.{name}" for name in _CLASSES.split())

    def read(self, model: Any) -> Arrays:
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear":
            return _read_linear(booster)
        if booster is not model and hasattr(model, "best_iteration"):
            booster = booster[: model.best_iteration + 1]
        loaded, coding = _load(booster)
        return read_treelite(loaded)._replace(coding=coding, in_float32=True)

    def recode(self, levels: list[Any], trained: list[Any]) -> list[float]:
        if not isinstance(trained[0], bytes):
            return super().recode(levels, trained)
        # Version 3.2 cuts the levels' bytes at offsets that count characters, and matches those.
        text = "".join(levels).encode()
        ends = accumulate(map(len, levels), initial=0)
        spellings = [level.encode() for level in levels], [text[a:b] for a, b in pairwise(ends)]
        return super().recode(max(spellings, key=lambda s: len(set(s) & set(trained))), trained)

    def rounds(self, model: Any, X: Any) -> bool:
        return True

    def blank(self, model: Any, X: Any) -> float:
        missing = getattr(model, "missing", None)
        if not sparse.issparse(X):
            return np.nan if missing is None else float(missing)
        if missing is not None and not np.isnan(missing) and missing != 0:
            raise Unreadable("skasv does not read XGBoost with sparse input and its own `missing`.")
        return 0.0  # the cells that a sparse table leaves out


def _load(booster: Any) -> tuple[Any, list[list[Any]] | None]:
    import treelite.frontend

    if "c" not in (booster.feature_types or ()):
        return treelite.frontend.from_xgboost(booster), None
    # treelite refuses a model that stores its levels, so take them out.
    document = json.loads(booster.save_raw("json"))
    trees = document["learner"]["gradient_booster"]
    stored = trees.get("gbtree", trees)["model"].pop("cats", {}).get("enc")
    pairs = zip(stored, booster.feature_types, strict=True) if stored else ()
    coding = [_levels(levels) for levels, kind in pairs if kind == "c"]
    return treelite.frontend.from_xgboost_json(json.dumps(document)), coding or None


def _levels(stored: dict[str, Any]) -> list[Any]:
    if "offsets" not in stored:
        return stored["values"]
    text = bytes(byte % 256 for byte in stored["values"])
    return [text[start:stop] for start, stop in pairwise(stored["offsets"])]


def _read_linear(booster: Any) -> Arrays:
    import xgboost

    learner = json.loads(booster.save_raw("json"))["learner"]
    n_columns = booster.num_features()
    weights = np.array(learner["gradient_booster"]["model"]["weights"], dtype=np.float32)
    zeros = xgboost.DMatrix(np.zeros((1, n_columns)))
    return Arrays(
        np.arange(n_columns),
        booster.predict(zeros, output_margin=True, validate_features=False).astype(float).ravel(),
        _LINEAR_LINKS.get(learner["objective"]["name"], "identity"),
        coefficients=weights.reshape(n_columns + 1, -1)[:-1].astype(float),
        in_float32=True,
    )
