"""Feature selection from one trained model (Sec. 4.4)."""

from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .._fit._estimator import KeepsFitted, is_fitted
from .._fit._learn import learn_engine
from .._fit._settings import Settings
from .._games._goals import global_goal
from .._models._model import probability_method
from .._table import Rows, Table, check_labels, check_same_names
from .._table._features import Features
from ..samplers._base import draw_seed
from ._cache import cached
from ._ranking import build_chain

# With the model and the data, these decide the chain.
_SETTINGS = (
    "causal_ordering",
    "sampler",
    "groups",
    "categorical_features",
    "validation_fraction",
    "random_state",
)


class AsymmetricShapleySelector(SelectorMixin, KeepsFitted):
    """Select features by the accuracy that each adds to those before it, without retraining.

    A_f(S), the accuracy of the model averaged over the features outside S, estimates that of a
    model trained on S alone. The selector builds a chain by adding the feature that raises A_f
    most, so a redundant copy of a chosen feature comes last.

    Parameters
    ----------
    estimator : estimator or callable
        A fitted one is judged on all of X, so it should not have been trained on X. An unfitted
        one is trained once, and judged on held-out rows.
    n_features_to_select : "auto", int or float, default="auto"
        A number of features, or a share of them. "auto" keeps the fewest that come within
        ``tol`` of the accuracy of all, and at least one.
    tol : float, default=0.005
        In units of accuracy; for a regressor, a share of the squared error with no features.
    causal_ordering : list, dict, DiGraph, "sequential" or None, default=None
        No feature is chosen ahead of its ancestors.
    sampler, groups, categorical_features
        As in :class:`AsymmetricShapleyExplainer`. A group is kept or dropped whole.
    validation_fraction : float, default=0.25
        The share of rows held out when the selector trains the model.
    memory : str or joblib.Memory, optional
        Caches the chain, which does not depend on ``n_features_to_select`` or ``tol``.
    n_jobs : int, optional
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        1 shows progress bars.

    Attributes
    ----------
    support_ : bool ndarray of shape (n_features_in_,)
    ranking_ : int ndarray of shape (n_features_in_,)
        Each column's place in the chain, from 1. The columns of a group share a place.
    feature_importances_ : ndarray of shape (n_features,)
        The accuracy that each feature, or group, adds in the chain: its global ASV.
    accuracy_curve_ : ndarray of shape (n_features + 1,)
        A_f after 0, 1, ... features; for a regressor, minus the squared error.
    n_features_to_select_ : int
    estimator_ : estimator or callable
    sampler_ : sampler
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Set if the columns have string names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skasv import AsymmetricShapleySelector
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = X[:, 0] + X[:, 2] > 0
    >>> AsymmetricShapleySelector(LogisticRegression(), random_state=0).fit(X, y).support_
    array([ True, False,  True])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_features_to_select: int | float | str = "auto",
        tol: float = 0.005,
        causal_ordering: Any = None,
        sampler: Any = "auto",
        groups: Any = None,
        categorical_features: Any = "from_dtype",
        validation_fraction: float = 0.25,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ):
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.causal_ordering = causal_ordering
        self.sampler = sampler
        self.groups = groups
        self.categorical_features = categorical_features
        self.validation_fraction = validation_fraction
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Build the chain and choose where to cut it.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        with self._fitting():
            X = self._check_table(X, reset=True)
            y = check_labels(y, len(X))
            names = Table.names_of(X)
            features = Features.learn(names, X.shape[1:], self.groups)
            n_wanted = self._check_sizes(len(features))
            settings = {name: getattr(self, name) for name in _SETTINGS}
            work = partial(_rank, self.estimator, settings, X, y, self.n_jobs, self.verbose)
            trained, self.sampler_, chain, curve, is_loss = cached(
                self.memory, (self.estimator, settings, X, y), work
            )
            self.estimator_ = self.estimator if trained is None else trained
            place = np.argsort(chain)
            margin = self.tol * abs(curve[0]) if is_loss else self.tol
            close_enough = curve[1:] >= curve[-1] - margin
            self.n_features_to_select_ = n_wanted or 1 + int(close_enough.argmax())
            self.accuracy_curve_, self.feature_importances_ = curve, np.diff(curve)[place]
            self.ranking_ = 1 + place[features.of_label]
            self.support_ = self.ranking_ <= self.n_features_to_select_
            self._names_ = names
        return self

    def transform(self, X: Any) -> Any:
        """Return the selected columns, in their container and with their dtypes.

        Parameters
        ----------
        X : table with the columns seen in ``fit``

        Returns
        -------
        table of shape (n_rows, n_selected_columns)
        """
        X = self._check_table(X)
        check_same_names(Table.names_of(X), self._names_)
        if self._names_ is None:  # later steps were fitted on an array too
            X = np.asarray(X)
        if not isinstance(X, np.ndarray):
            kept = np.flatnonzero(self.support_).tolist()
            return X.iloc[:, kept] if hasattr(X, "iloc") else nw.from_native(X)[:, kept].to_native()
        if X.dtype.kind == "f" and not get_tags(self).input_tags.allow_nan:
            check_array(X, allow_nd=True, input_name="X")
        return X[:, self.support_]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _check_sizes(self, n_features: int) -> int | None:
        """Return the number of features to keep, or None if ``tol`` decides."""
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise ValueError(f"tol must be a number of at least 0; got {self.tol!r}.")
        if not (isinstance(self.validation_fraction, Real) and 0 < self.validation_fraction < 1):
            raise ValueError(
                f"validation_fraction must lie between 0 and 1; got {self.validation_fraction!r}."
            )
        wanted: Any = self.n_features_to_select
        if wanted == "auto":
            return None
        if isinstance(wanted, Integral) and 1 <= int(wanted) <= n_features:
            return int(wanted)
        if isinstance(wanted, float | np.floating) and 0 < wanted <= 1:
            return max(1, int(wanted * n_features))
        raise ValueError(
            f"n_features_to_select must be 'auto', a share in (0, 1] or an integer from 1 to "
            f"n_features={n_features}; got {wanted!r}."
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _rank(
    estimator: Any,
    settings: dict[str, Any],
    X: Any,
    y: np.ndarray,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Any, Any, list[int], np.ndarray, bool]:
    """Do all the work that does not depend on how many features are kept.

    Return the model if it was trained here, the sampler, the chain, its curve, and whether that
    is minus a loss.
    """
    seed = draw_seed(settings["random_state"])
    settings = settings | {"random_state": seed, "n_jobs": n_jobs, "verbose": verbose}
    share, needs_training = settings.pop("validation_fraction"), not is_fitted(estimator)
    train = judge = np.random.default_rng(seed).permutation(len(y))
    if needs_training:
        held = _hold_out(estimator, y[train], share)
        train, judge = train[~held], train[held]
    rows = Rows.read(Table.learn(X), X)
    method = probability_method(estimator)
    checked = Settings(estimator, response_method=method, **settings)
    engine = learn_engine(checked, rows[train].native(), y[train]).engine
    judged = Rows.read(engine.table, rows[judge].native())
    game, cases, measure = global_goal(engine.game, judged, y[judge], None, None)
    chain, curve = build_chain(game, cases, engine.orders.before, n_jobs, verbose)
    trained = engine.model.estimator if needs_training else None
    return trained, engine.game.sampler, chain, curve, measure != "accuracy"


def _hold_out(estimator: Any, y: np.ndarray, share: float) -> np.ndarray:
    """Mark a share of each class, rounded down so that the model meets every class."""
    by_class = hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    if by_class:
        check_classification_targets(y)
    classes = np.unique(y, return_inverse=True)[1] if by_class else np.zeros(len(y), dtype=int)
    held = np.zeros(len(y), dtype=bool)
    for label in range(classes.max() + 1):
        members = np.flatnonzero(classes == label)
        held[members[: int(share * len(members))]] = True
    if not held.any():
        raise ValueError(
            f"With n_samples={len(y)}, there are too few rows{' of each class' * by_class} to "
            f"hold out {share:g} of them. Pass more rows, or a fitted model."
        )
    return held
