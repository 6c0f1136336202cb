"""What you pass in fitted stays fitted; what you pass in unfitted is cloned and trained."""

import copy
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from .._storage._versioned import Versioned
from .._table import check_container


def is_fitted(model: Any) -> bool:
    """Tell whether a model or sampler can be used as it is."""
    if isinstance(model, Pipeline):
        return is_fitted(model.steps[-1][1])
    can_be_cloned = hasattr(model, "get_params") or hasattr(model, "sample")
    if not (hasattr(model, "fit") and can_be_cloned):
        return True  # a function, or a model that we could not train anyway
    if hasattr(model, "initialized_"):  # skorch has such attributes before it is trained
        return bool(model.initialized_)
    if not hasattr(model, "__sklearn_tags__"):
        return any(name.endswith("_") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


class _Interrupted(BaseException):
    """Ctrl-C under another name."""


@contextmanager
def interrupts_get_through() -> Iterator[None]:
    """Carry Ctrl-C past skorch and MLPClassifier, which catch it and then pass for fitted."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.getsignal(signal.SIGINT)
    if not on_main_thread or not callable(previous):
        yield
        return

    def disguise(number: int, frame: Any) -> None:
        try:
            previous(number, frame)
        except KeyboardInterrupt:
            raise _Interrupted from None

    try:
        signal.signal(signal.SIGINT, disguise)
        yield
    except _Interrupted as interrupt:
        raise KeyboardInterrupt().with_traceback(interrupt.__traceback__) from None
    finally:
        signal.signal(signal.SIGINT, previous)


def _weight_parameter(model: Any) -> str:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    if not has_fit_parameter(model, "sample_weight"):
        raise ValueError(
            f"{type(model).__name__} is not fitted and its fit takes no sample_weight. Fit it "
            "yourself and pass it in fitted."
        )
    return "sample_weight"


def train(model: Any, X: Any, y: Any, sample_weight: np.ndarray | None) -> Any:
    """Return a trained clone of an unfitted model."""
    if y is None:
        raise ValueError(
            f"{type(model).__name__} is not fitted, so fit requires y to be passed, but the "
            "target y is None. Pass y, or pass a fitted model."
        )
    model = clone(model)
    weights = {} if sample_weight is None else {_weight_parameter(model): sample_weight}
    model.fit(X, y, **weights)
    return model


class KeepsFitted(Versioned, BaseEstimator):
    """Base of the estimators whose ``estimator`` and ``sampler`` may arrive fitted."""

    def _fitted_parameters(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in ("estimator", "sampler")}
        return {name: value for name, value in given.items() if is_fitted(value)}

    def __sklearn_clone__(self) -> Self:
        kept, rest = self._fitted_parameters(), copy.copy(self)
        for name in kept:
            setattr(rest, name, None)
        twin = BaseEstimator.__sklearn_clone__(rest)
        vars(twin).update(kept)
        return twin

    def set_params(self, **params: Any) -> Self:
        """Set parameters, but never those inside a model or sampler that was passed in fitted."""
        for owner in ("estimator", "sampler"):
            held = params.get(owner, getattr(self, owner))
            nested = [key for key in params if key.startswith(f"{owner}__")]
            if not (nested and hasattr(held, "get_params") and is_fitted(held)):
                continue
            current = {f"{owner}__{name}": value for name, value in held.get_params().items()}
            for key in nested:
                # What get_params returned may be set again, since that changes nothing.
                if key not in current or current[key] is not params.pop(key):
                    raise ValueError(
                        f"{key} would have no effect: the {owner} was passed in fitted and is "
                        f"never retrained. Pass an unfitted {owner} to tune it."
                    )
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        model = self.estimator
        inner = get_tags(model).input_tags if hasattr(model, "__sklearn_tags__") else None
        tags.input_tags.allow_nan = inner is None or inner.allow_nan or isinstance(model, Pipeline)
        tags.input_tags.string = inner is not None and inner.string
        tags.input_tags.three_d_array = True
        tags.target_tags.required = not is_fitted(model)
        return tags

    def _check_table(self, X: Any, reset: bool = False) -> Any:
        """The one gate for every table: its container, names and number of columns."""
        if not reset:
            check_is_fitted(self)
        return validate_data(self, check_container(X), reset=reset, skip_check_array=True)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Leave the estimator unfitted, not half fitted, if the block does not finish."""
        self._forget()
        try:
            with interrupts_get_through():
                yield
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
