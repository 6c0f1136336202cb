"""The selector: choose features from one trained model, with no retraining (Sec. 4.4).

This module checks the input, and cuts the chain of features that ``_learn`` builds.
"""

from functools import partial
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.validation import check_is_fitted

from .._fit._estimator import KeepsFitted
from .._fit._settings import Settings
from .._fit._splits import (
    Split,
    cross_validation,
    groups_of_rows,
    needs_every_group,
    trains_on_classes,
)
from .._games._goals import check_outcomes, is_composite
from .._models._inspect import is_fitted
from .._table import Rows, Table, check_same_names, check_weights
from .._table._features import Features
from ..ordering._parse import parse_ordering
from ._cache import cached
from ._learn import Chain, Task, learn_chain
from ._scorer import check_scorer

MOST_FOLDS = 10  # each trains the model again, and more would hardly change the chain
# With the data, the splits and the scorer, these decide the chain.
_SETTINGS = (
    "estimator",
    "causal_ordering",
    "sampler",
    "groups",
    "categorical_features",
    "random_state",
)


class AsymmetricShapleySelector(SelectorMixin, KeepsFitted):
    """Select features by the accuracy that each adds to those before it, without retraining.

    A_f(S), the accuracy of the model averaged over the features outside S, estimates that of a
    model trained on S alone. The selector builds a chain by adding the feature that gains most,
    so a redundant copy of a chosen feature comes last. For a classifier with no ``scoring``, the
    gains in accuracy and in AUC count equally toward the order.

    Parameters
    ----------
    estimator : estimator or callable
        A fitted one is judged on all of X, so it should not have been trained on X. An unfitted
        one is trained once, and judged on held-out rows.
    n_features_to_select : "auto", int or float, default="auto"
        A number of features, or a share of them. With "auto", ``tol`` decides, and at least one
        is kept.
    tol : float or None, default=None
        None keeps the fewest features that leave at most 1% of the whole gain, or up to 4% if the
        held-out rows cannot tell that from noise. A number keeps the fewest that come within
        ``tol`` of the end of ``accuracy_curve_``. It is in the units of that curve, except that
        for a regressor with no ``scoring`` it is a share of the loss with no features.
    scoring : str, callable or None, default=None
        The name of a scikit-learn scorer, or a function ``scorer(estimator, X, y)``. It judges
        the model's mean prediction over the hidden features. None is the mean probability of the
        true class, or for a regressor minus the loss that it was trained on. An output that does
        not predict y, such as a hazard or a ranking score, needs a scorer, as do several outputs.
    cv : int, splitter, iterable of splits or None, default=None
        The model is trained and judged on each split, and all the test rows count toward one
        chain. None holds out ``validation_fraction`` once, or every such part in turn if a column
        is fixed within few groups of rows. A fitted model is never retrained.
    causal_ordering : list, dict, DiGraph, "sequential" or None, default=None
        No feature is chosen ahead of its ancestors.
    sampler, groups, categorical_features
        As in :class:`AsymmetricShapleyExplainer`. A group of columns is kept or dropped
        whole. The "auto" sampler is a small mixture, which is quick to fit.
    validation_fraction : float, default=0.25
        The share of rows held out when the selector trains the model and ``cv`` is None.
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
        The score that each feature, or group, adds in the chain: its global ASV.
    accuracy_curve_ : ndarray of shape (n_features + 1,)
        The score after 0, 1, ... features; see ``scoring``.
    n_features_to_select_ : int
    estimator_ : estimator or callable
        With ``cv``, that of the first split.
    sampler_ : sampler
        With ``cv``, that of the first split.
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
        tol: float | None = None,
        scoring: Any = None,
        cv: Any = None,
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
        self.scoring = scoring
        self.cv = cv
        self.causal_ordering = causal_ordering
        self.sampler = sampler
        self.groups = groups
        self.categorical_features = categorical_features
        self.validation_fraction = validation_fraction
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Build the chain and choose where to cut it.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
            With a ``scoring``, anything that the model and the scorer take, such as the structured
            array of a survival model.
        groups : array-like of shape (n_rows,), optional
            Labels of rows that belong together, such as a customer's. A group is held out whole,
            unless ``cv`` is a splitter, which is given the labels and decides for itself. None
            looks for such groups in the rows.
        sample_weight : array-like of shape (n_rows,), optional
            Used to train the model, to fit the sampler, and in every score.

        Returns
        -------
        self

        Examples
        --------
        Nine tenths of the weight lies on rows in which the second column decides:

        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> from skasv import AsymmetricShapleySelector
        >>> X = np.random.default_rng(0).normal(size=(160, 2))
        >>> y = np.r_[X[:80, 0], X[80:, 1]]
        >>> selector = AsymmetricShapleySelector(LinearRegression(), random_state=0)
        >>> selector.fit(X, y, sample_weight=np.repeat([1, 9], 80)).ranking_
        array([2, 1])
        """
        with self._fitting():
            X = self._check_table(X, reset=True)
            labels = check_outcomes(y, len(X))
            outcomes = np.asarray(y)
            weights = None if sample_weight is None else check_weights(sample_weight, len(X))
            scorer = check_scorer(self.scoring, weights is not None)
            self._names_ = Table.names_of(X)
            features = Features.learn(self._names_, X.shape[1:], self.groups)
            n_wanted = self._check_sizes(len(features))
            # Columns that the settings name wrongly are refused before any model is trained.
            locate = partial(features.locate, parameter="causal_ordering")
            parse_ordering(self.causal_ordering, features.names, locate)
            table = Table.learn(X, features.categorical_columns(self.categorical_features))
            rows = Rows.read(table, X)
            row_groups = groups_of_rows(groups, rows)
            by_class = trains_on_classes(self.estimator, labels)
            if by_class and is_composite(y):
                raise ValueError("y has several labels per row. Select for one label at a time.")
            splits: list[Split] | float = float(self.validation_fraction)
            if (cv := self._effective_cv(rows, row_groups)) is not None:
                splits = cross_validation(cv, X, labels, groups, row_groups, by_class)

            parameters = {name: getattr(self, name) for name in _SETTINGS}
            settings = Settings(**parameters, n_jobs=self.n_jobs, verbose=self.verbose)
            task = Task(X, outcomes, weights, row_groups, table.n_levels, splits, by_class, scorer)
            chain = cached(self.memory, (parameters, *task), partial(learn_chain, settings, task))

            self.estimator_ = self.estimator if chain.trained is None else chain.trained
            self.sampler_ = chain.sampler
            self.n_features_to_select_ = n_wanted or self._cut(chain)
            place = np.argsort(chain.order)
            self.accuracy_curve_ = chain.curve
            self.feature_importances_ = np.diff(chain.curve)[place]
            self.ranking_ = 1 + place[features.of_label]
            self.support_ = self.ranking_ <= self.n_features_to_select_
        return self

    def _effective_cv(self, rows: Rows, row_groups: np.ndarray) -> Any:
        """Return ``cv``, or a number of folds if one split would hold out too few groups."""
        share = self.validation_fraction
        splits_once = self.cv is None and not is_fitted(self.estimator)
        if splits_once and needs_every_group(rows, row_groups, share):
            return int(np.clip(round(1 / share), 2, MOST_FOLDS))
        return self.cv

    def _cut(self, chain: Chain) -> int:
        """Return how many features ``tol`` keeps."""
        if self.tol is None:
            return chain.n_enough
        margin = self.tol * abs(chain.curve[0]) if chain.is_loss else self.tol
        return 1 + int(np.argmax(chain.curve[1:] >= chain.curve[-1] - margin))

    def transform(self, X: Any) -> Any:
        """Return the selected columns, in their container and with their dtypes.

        Parameters
        ----------
        X : table with the columns seen in ``fit``

        Returns
        -------
        table of shape (n_rows, n_selected_columns)

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> from skasv import AsymmetricShapleySelector
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> selector = AsymmetricShapleySelector(LinearRegression()).fit(X, X[:, 1])
        >>> selector.transform([[10.0, 20.0, 30.0]])
        array([[20.]])
        """
        X = self._check_table(X)
        check_same_names(Table.names_of(X), self._names_)
        if self._names_ is None:  # later steps were fitted on an array too
            X = np.asarray(X)
        if not isinstance(X, np.ndarray):
            kept = np.flatnonzero(self.support_).tolist()
            return X.iloc[:, kept] if hasattr(X, "iloc") else self._as_output(X, kept)
        if X.dtype.kind == "f" and not get_tags(self).input_tags.allow_nan:
            check_array(X, allow_nd=True, input_name="X")
        return X[:, self.support_]

    def _as_output(self, X: Any, kept: list[int]) -> Any:
        """Convert for ``set_output`` here, since scikit-learn would misread an Arrow table."""
        frame = nw.from_native(X, eager_only=True)[:, kept]
        config = getattr(self, "_sklearn_output_config", {})
        wanted = config.get("transform", get_config()["transform_output"])
        if wanted == "pandas" and find_spec("pyarrow"):  # polars converts through it
            return frame.to_pandas()
        return frame.to_polars() if wanted == "polars" else frame.to_native()

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _check_sizes(self, n_features: int) -> int | None:
        """Return the number of features to keep, or None if ``tol`` decides."""
        if self.tol is not None and not (isinstance(self.tol, Real) and self.tol >= 0):
            raise ValueError(f"tol must be None or a number of at least 0; got {self.tol!r}.")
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
