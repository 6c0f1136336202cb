"""Trace each of the model's inputs back to the one column of the table that it comes from.

Only transformers that are known to treat each column alone are followed. No amount of trying
would prove that of an unknown one.
"""

from typing import Any, NamedTuple

import numpy as np

from ._read import Unreadable

# Two values of ``Source.scaling``. The second is a flag for missing cells, on any other cell.
UNSCALED = (0.0, 1.0, 1.0, 0.0)
CONSTANT = (0.0, 1.0, 0.0, 0.0)
_ONE_TO_ONE = {"OrdinalEncoder", "QuantileTransformer", "PowerTransformer", "Binarizer"}
_SCALERS = {"StandardScaler", "RobustScaler", "MaxAbsScaler", "MinMaxScaler"}
_SELECTORS = {"VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFromModel", "RFE"}


class Source(NamedTuple):
    """A column of the table, and what happens to a number in it that is not missing.

    With ``scaling = (a, b, c, d)``, x becomes ``(x - a) / b * c + d``. That repeats each scaler's
    own arithmetic, so that a value on a threshold stays there. None is any other function.
    """

    column: int
    scaling: tuple[float, ...] | None


def library_name(thing: Any) -> str:
    """Return a name such as "sklearn.Pipeline", if the object is just what its library made.

    A subclass has a name of its own, and so is never taken for its parent.
    """
    kind = type(thing)
    for name in ("predict", "predict_proba", "decision_function", "transform"):
        if name in getattr(thing, "__dict__", ()):
            return f"{kind.__name__} with its {name} replaced"
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def trace_sources(steps: list[Any], n_columns: int, names: list[Any] | None) -> list[Source]:
    """Return the source of every column that comes out of the steps."""
    sources = [Source(k, UNSCALED) for k in range(n_columns)]
    for position, step in enumerate(steps):
        sources = _through(step, sources, None if position else names)
    return sources


def _through(step: Any, sources: list[Source], names: list[Any] | None = None) -> list[Source]:
    """Return the sources of one step's output, given those of its input and any names of them."""
    if step is None or isinstance(step, str):
        return [] if step == "drop" else sources
    name = library_name(step).removeprefix("sklearn.")
    if name == "FrozenEstimator":
        return _through(step.estimator, sources, names)
    if name == "Pipeline":
        for _, inner in step.steps:
            sources = _through(inner, sources)
        return sources
    if name == "ColumnTransformer" and not step.transformer_weights:
        return _through_columns(step, sources, names)
    if name == "FunctionTransformer" and step.func is None:
        return sources
    if name in _SELECTORS:
        return [sources[k] for k in step.get_support(indices=True)]
    if name in _SCALERS:
        return [
            Source(source.column, _then(source.scaling, scaling))
            for source, scaling in zip(sources, _scalings(step, name), strict=True)
        ]
    if name == "SimpleImputer":
        return _through_imputer(step, sources)
    if name in _ONE_TO_ONE or (name == "TargetEncoder" and step.target_type_ != "multiclass"):
        return [Source(source.column, None) for source in sources]
    if name == "OneHotEncoder":
        widths = zip(sources, step._n_features_outs, strict=True)
        return [Source(source.column, None) for source, width in widths for _ in range(width)]
    raise Unreadable(f"{name} may mix columns")


def _through_columns(step: Any, sources: list[Source], names: list[Any] | None) -> list[Source]:
    fitted_on = getattr(step, "feature_names_in_", None)
    if names is not None and fitted_on is not None:  # it picks by name, from a frame in any order
        by_name = dict(zip(names, sources, strict=True))
        sources = [by_name.get(name, Source(-1, None)) for name in fitted_on]
    traced = []
    for name, inner, _ in step.transformers_:
        if picked := [sources[k] for k in step._transformer_to_input_indices[name]]:
            traced += _through(inner, picked)
    return traced


def _through_imputer(step: Any, sources: list[Source]) -> list[Source]:
    only_fills_nan = isinstance(step.missing_values, float) and np.isnan(step.missing_values)
    traced = [
        source if only_fills_nan else Source(source.column, None)
        for source, fill in zip(sources, step.statistics_, strict=True)
        if fill == fill  # it drops a column that was empty
    ]
    for k in step.indicator_.features_ if step.add_indicator else ():
        steady = only_fills_nan and sources[k].scaling is not None
        traced.append(Source(sources[k].column, CONSTANT if steady else None))
    return traced


def _then(first: Any, second: Any) -> tuple[float, ...] | None:
    """Return the scaling that does one after the other, if one can round just as they do."""
    if first == UNSCALED:
        return second
    if first is None or second is None or first[2] != 0:
        return None
    shift, divisor, factor, offset = second
    return (*CONSTANT[:3], (first[3] - shift) / divisor * factor + offset)


def _scalings(step: Any, name: str) -> list[tuple[float, ...] | None]:
    """Return what a fitted scaler does to each of its columns."""
    scalings = np.tile(UNSCALED, (step.n_features_in_, 1))
    if getattr(step, "clip", False):
        return [None] * len(scalings)
    if name == "MinMaxScaler":
        scalings[:, 2] = step.scale_
        scalings[:, 3] = step.min_
    elif step.scale_ is not None:
        scalings[:, 1] = step.scale_
    if name == "StandardScaler" and step.with_mean:
        scalings[:, 0] = step.mean_
    if name == "RobustScaler" and step.with_centering:
        scalings[:, 0] = step.center_
    return [tuple(scaling) for scaling in scalings.tolist()]
