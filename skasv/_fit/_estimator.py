"""The base class of the explainer and the selector.

It departs from scikit-learn's ``BaseEstimator`` in two ways:

- A model or sampler that is passed in fitted stays fitted, even through ``clone``. One that is
  passed in unfitted is cloned and trained, as usual.
- A parameter that ``fit`` has used cannot be changed without a new fit. The old values would
  otherwise be reported under the new settings.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._models._inspect import is_fitted
from .._storage._fitted_parameters import restore_fitted_parameters
from .._storage._versioned import Versioned
from .._table import as_frame, check_container

MAY_BE_FITTED = ("estimator", "sampler")
_ABSENT = object()


class KeepsFitted(Versioned, BaseEstimator):
    """Base of the estimators whose ``estimator`` and ``sampler`` may arrive fitted.

    While a parameter in ``_fixed_by_fit`` is not what ``fit`` used, every table is refused.
    """

    _fixed_by_fit: ClassVar[frozenset[str]] = frozenset()
    _fitted_with_: dict[str, Any]

    def __sklearn_clone__(self) -> Self:
        """Clone the other parameters, and share those that are fitted."""
        fitted = {name: getattr(self, name) for name in MAY_BE_FITTED}
        fitted = {name: value for name, value in fitted.items() if is_fitted(value)}
        without_fitted = copy.copy(self)
        for name in fitted:
            setattr(without_fitted, name, None)
        return BaseEstimator.__sklearn_clone__(without_fitted).set_params(**fitted)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, but never those inside a model or sampler that was passed in fitted.

        After a change to a parameter that ``fit`` has used, fit again, or change it back.

        Parameters
        ----------
        **params : dict

        Returns
        -------
        self
        """
        for owner in MAY_BE_FITTED:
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
        # A nested parameter changes its owner in place, so note the value that fit used.
        nested = [key for key in params if "__" in key and key.split("__")[0] in self._fixed_by_fit]
        if nested and hasattr(self, "_fitted_with_"):
            before = self.get_params()
            used = {key: before[key] for key in nested if key in before}
            self._fitted_with_ = used | self._fitted_with_
        return super().set_params(**params)

    def _remember_parameters(self) -> None:
        """Keep what ``fit`` used, unless an attribute such as ``estimator_`` holds it."""
        if self._fixed_by_fit:
            given = {name: getattr(self, name) for name in sorted(self._fixed_by_fit)}
            self._fitted_with_ = {
                name: value
                for name, value in given.items()
                if value is not getattr(self, f"{name}_", _ABSENT)
            }

    def _check_parameters(self) -> None:
        """Refuse to answer with parameters that were set or assigned after ``fit``."""
        used = getattr(self, "_fitted_with_", None)
        if used is None:
            return
        now = {name: getattr(self, name) for name in sorted(self._fixed_by_fit)}
        if nested := used.keys() - now.keys():
            now |= {key: value for key, value in self.get_params().items() if key in nested}
        for name, value in now.items():
            accepted = used.get(name, _ABSENT), getattr(self, f"{name}_", _ABSENT)
            if not any(_is_same(value, other) for other in accepted):
                raise NotFittedError(f"{name} was set after fit. Fit again, or set it back.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        restore_fitted_parameters(self)

    def __sklearn_tags__(self) -> Tags:
        """Accept the input that the model accepts. A Pipeline may impute, whatever its tags say."""
        tags = super().__sklearn_tags__()
        model = self.estimator
        inner = get_tags(model).input_tags if hasattr(model, "__sklearn_tags__") else None
        tags.input_tags.allow_nan = inner is None or inner.allow_nan or isinstance(model, Pipeline)
        tags.input_tags.string = inner is not None and inner.string
        tags.input_tags.sparse = inner is None or inner.sparse
        tags.input_tags.three_d_array = True
        tags.target_tags.required = not is_fitted(model)
        return tags

    def _check_table(self, X: Any, reset: bool = False) -> Any:
        """The one gate for every table: its container, names and number of columns."""
        if not reset:
            check_is_fitted(self)
            self._check_parameters()
        X = check_container(X)
        validate_data(self, as_frame(X), reset=reset, skip_check_array=True)
        return X

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Leave the estimator unfitted, not half fitted, if the block does not finish."""
        self._forget()
        try:
            yield
            self._remember_parameters()
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        """Delete every fitted attribute."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)


def _is_same(new: Any, old: Any) -> bool:
    """Compare parameters: containers and numbers by value, and estimators by identity."""
    if new is old:
        return True
    if isinstance(new, dict) and isinstance(old, dict):
        return _is_same(list(new.items()), list(old.items()))
    if isinstance(new, list | tuple) and type(new) is type(old):
        return len(new) == len(old) and all(map(_is_same, new, old))
    if hasattr(new, "__array__") or hasattr(old, "__array__"):
        return np.array_equal(new, old)
    try:
        return bool(new == old)
    except ValueError:  # objects that hold arrays
        return False
