"""The explainer, which is the public face of a fitted ``Engine``.

It computes nothing itself. ``fit`` checks its input and has ``_fit`` assemble the engine: the
table's codes, the model, the sampler and the orders. Every other method checks its rows, calls a
function of ``_analyses`` with that engine, and labels the result.
"""

from collections.abc import Hashable, Mapping
from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from ._analyses import _local
from ._analyses._coalition import coalition_value
from ._analyses._cross_fitting import cross_fitted_values, needs_cross_fitting
from ._analyses._diagnose import diagnose
from ._analyses._global import explain_global_by_row, importances, subset_accuracy
from ._analyses._labelled import Labeller
from ._analyses._source import Source, describe_learned, values_of_saved_network
from ._analyses.interactions import explain_interactions
from ._analyses.orderings import compare_global_orderings, compare_orderings, explain_bounds
from ._analyses.paths import trace_paths
from ._fit import _cautions
from ._fit._engine import Engine
from ._fit._estimator import KeepsFitted
from ._fit._learn import Fitted, learn_engine, with_model_variance
from ._fit._scoring import score_rows
from ._fit._settings import Settings
from ._games._goals import (
    as_classifier,
    for_outputs,
    for_own_class,
    is_list,
    target_columns,
)
from ._games._measure import NoMeasureError
from ._games._output import OutputGame
from ._games._protocol import Cases
from ._learned import LearnedState, Outcome, learn_game
from ._models._changes import check_unchanged
from ._results import (
    Bounds,
    Diagnosis,
    Explanation,
    GlobalExplanation,
    InteractionExplanation,
    OrderingComparison,
    PathExplanation,
)
from ._solvers import Solution
from ._storage._explainers import upgrade_explainer
from ._storage._fitted_parameters import attributes_to_format_4
from ._table import Rows, check_index_unread, check_zones_unread
from .samplers import get_sampler_tags

# The settings that a fitted explainer reads afresh in each call, and which may be changed on it.
READ_AFTER_FIT = {"target", "algorithm", "max_evals", "tol", "surrogate", "n_jobs", "verbose"}


class AsymmetricShapleyExplainer(TransformerMixin, KeepsFitted):
    """Explain any model's predictions, respecting what is known of cause and effect.

    A feature's Asymmetric Shapley value (ASV) is the average change in the model's expected
    output when the feature becomes known, over the orders that put causes before their effects.

    Parameters
    ----------
    estimator : estimator or callable
        A classifier, regressor, Pipeline or skorch net, or a function from a table to
        predictions. A fitted one is never changed, even through ``clone``. An unfitted one is
        cloned and trained in ``fit``. A bound method, such as ``model.predict_proba``, stands for
        its model with that ``response_method``.
    causal_ordering : list, dict, DiGraph, "sequential", WeightedOrderings or None, default=None
        Layers with causes first, such as ``[["age", "sex"], "education", ...]``, where ``...``
        holds the rest; a dict from parent to children; or column order. Features that are not
        named are unconstrained. None gives ordinary Shapley values.
    direction : {"distal", "proximate", "symmetric"}, default="distal"
        Reveal causes first, effects first, or in any order.
    sampler : str or sampler, default="auto"
        What fills in hidden features: "graph", "gaussian", "mixture", "autoregressive", "vae",
        "sequence", "marginal", or an object (see :mod:`skasv.samplers`), which is reused if it
        is fitted. "auto" blends those that predict held-out rows best.
    groups : dict of name to list of columns, optional
        Each group is one feature, in the place of its first column.
    categorical_features : "from_dtype", or list of names, positions or bools, default="from_dtype"
        Columns of numbers to treat as labels. Text, bool and category columns always are.
    target : class label, list of labels or "all", optional
        The classes to explain. None means ``classes_[1]`` for two classes, and each row's
        predicted class for more.
    response_method : str, default="auto"
        "predict_proba", "decision_function", "predict" or "log_odds", which is taken before
        averaging. "auto" is the first of these that the model has.
    algorithm : {"auto", "exact", "permutation"}, default="auto"
        "exact" visits every valid coalition; "permutation" samples orders. "auto" is exact if
        ``max_evals`` leaves enough draws for each coalition. For ordinary Shapley values on a
        small marginal background it may use a regression, which needs fewer evaluations.
    max_evals : int or "auto", default="auto"
        The most model evaluations for one row; each call also spends 16 on checking that the
        model has not changed. With "auto", sampling stops once the noise is small beside the
        row's uncertainty, or else at 16,000 (up to 64,000 on more than 50 features, and more if
        ``algorithm="exact"`` needs it). With room for only one order, standard errors are NaN.
    tol : float, optional
        Stop early on a row once all its standard errors are below this, or at ``max_evals``.
    surrogate : "auto", bool or int, default="auto"
        Whether ``fit`` learns the model's expected outputs, so that later calls need no sampling.
        "auto" does so from 1,000 training rows on (10,000 for a black box), if held-out rows show
        that the learned values are about as accurate as sampled ones. It samples if there is a
        causal graph, or if ``max_evals``, ``tol`` or ``algorithm`` is set. An integer, at least
        100, sets the effort of learning, for which True is 10,000. Unusual rows are always sampled.
    confounding : bool or list of bool, optional
        If set, intervene rather than condition, which gives causal Shapley values. Says, for
        all layers or for each, whether a hidden common cause explains the dependence inside it.
        A graph is taken as complete: each feature depends on its parents alone.
    cv : int, splitter, iterable of splits or None, default=5
        When ``fit`` trains the model, ``fit_transform`` explains each row with a copy that was
        trained without it. A number of folds is shuffled, stratified for a classifier, and keeps
        groups of rows whole. None gives the values of the model that saw all the rows. A fitted
        model is never retrained, so this does nothing for it.
    n_jobs : int, optional
        Parallel jobs, started only when the work is long enough to repay them.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        1 shows progress bars.

    Attributes
    ----------
    estimator_ : estimator or callable
        The model that is explained: the one passed in, or its trained clone.
    sampler_ : sampler
    sampler_scores_ : dict of str to float
        The held-out ``score`` of each candidate that "auto" compared; otherwise empty. Their
        shares, in ``sampler_.weights_``, also weigh how well they predict the hidden columns.
    algorithm_ : {"exact", "permutation", "regression"}
    model_path_ : {"trees", "linear", "black box"}
        Whether the model was read into arrays, which is far faster, or is called as it is.
    model_path_reason_ : str
        Why, in a sentence.
    response_method_ : str
    expected_value_ : float or ndarray
        The weighted mean output on the training rows; one per class if several can be explained.
    feature_importances_ : ndarray of shape (n_features,)
        Global ASVs on the training rows, or on a sample of a large table, with their weights.
        Set if ``y`` is given and :meth:`explain_global` needs no ``loss`` for the model.
    value_path_ : {"exact", "learned", "sampled"}
        How ``transform`` and ``explain`` get their values.
    value_path_reason_ : str
        Why, in a sentence.
    surrogate_error_ : float
        The learned values' relative error against sampling, on held-out rows; of several outputs,
        the worst. Set if values were learned, even if "auto" then chose not to use them.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Set if the columns have string names.

    Examples
    --------
    The model reads only an effect, and the credit goes to its cause:

    >>> import numpy as np
    >>> from skasv import AsymmetricShapleyExplainer
    >>> cause = np.linspace(-1, 1, 101)
    >>> X = np.column_stack([cause, 2 * cause])
    >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 1], causal_ordering=[0, 1])
    >>> explainer.fit(X).transform([[0.5, 1.0]]).round(6) + 0
    array([[1., 0.]])
    """

    estimator_: Any
    sampler_: Any
    _importances_: np.ndarray | str  # or why there are none
    _learned_: LearnedState | None
    _learned_reason_: str
    _fixed_by_fit = frozenset(field.name for field in fields(Settings)) - READ_AFTER_FIT

    def __init__(
        self,
        estimator: Any,
        *,
        causal_ordering: Any = None,
        direction: str = "distal",
        sampler: Any = "auto",
        groups: Any = None,
        categorical_features: Any = "from_dtype",
        target: Any = None,
        response_method: str = "auto",
        algorithm: str = "auto",
        max_evals: int | str = "auto",
        tol: float | None = None,
        surrogate: bool | int | str = "auto",
        confounding: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ):
        self.estimator = estimator
        self.causal_ordering = causal_ordering
        self.direction = direction
        self.sampler = sampler
        self.groups = groups
        self.categorical_features = categorical_features
        self.target = target
        self.response_method = response_method
        self.algorithm = algorithm
        self.max_evals = max_evals
        self.tol = tol
        self.surrogate = surrogate
        self.confounding = confounding
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the sampler, and train the model if it is not fitted.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or array of shape (n_rows, n_steps, n_channels)
            Training rows, as the model takes them.
        y : array-like of shape (n_rows,), optional
            Needed to train an unfitted model, and for ``feature_importances_``.
        sample_weight : array-like of shape (n_rows,), optional
        groups : array-like of shape (n_rows,), optional
            Labels of rows that belong together, such as a customer's. Without them, ``fit`` looks
            for such rows in X.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(LinearRegression(), sampler="marginal")
        >>> explainer.fit(X, 4 * X[:, 0] + 2 * X[:, 1]).transform([[1.0, 0.0]]).round(6)
        array([[ 2., -1.]])
        """
        with self._fitting():
            self._fit(self._check_table(X, reset=True), y, sample_weight, groups)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> np.ndarray:
        """Fit, and return the training rows' ASVs, from which a later step can safely learn.

        If the model is trained here, each row is explained by a copy that was trained without it
        (see ``cv``). The result then differs from ``fit(X, y).transform(X)``, as it does for
        :class:`~sklearn.preprocessing.TargetEncoder`.

        Parameters
        ----------
        X, y, sample_weight, groups
            As in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_features * n_targets)
            If the other folds lack a class, a row's values for that class are zero.

        Examples
        --------
        A tree fits noise perfectly, and only its in-sample values give ``y`` away:

        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X, y = np.split(np.random.default_rng(0).normal(size=(200, 3)), [2], axis=1)
        >>> explainer = AsymmetricShapleyExplainer(DecisionTreeRegressor(), sampler="marginal")
        >>> cross_fitted = explainer.fit_transform(X, y.ravel()).sum(axis=1)
        >>> in_sample = explainer.transform(X).sum(axis=1)
        >>> [round(np.corrcoef(sums, y.ravel())[0, 1]) for sums in (cross_fitted, in_sample)]
        [0, 1]
        """
        if self.cv is None or not needs_cross_fitting(self.estimator):
            return self.fit(X, y, sample_weight, groups).transform(X)
        cv = self.cv if isinstance(self.cv, Integral) else check_cv(self.cv)
        with self._fitting():
            X = self._check_table(X, reset=True)
            fitted, learned = self._fit(X, y, sample_weight, groups)
            values = cross_fitted_values(
                self._settings(), fitted, learned, cv, X, y, groups, sample_weight is not None
            )
        return _as_columns(values)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Fitted, Outcome]:
        settings = self._settings()
        fitted = learn_engine(settings, X, y, sample_weight, groups)
        engine, rows, weights, trainer = fitted
        if engine.sampler is not self.sampler:  # a fitted one learned from other rows
            _cautions.warn_of_few_rows(engine)
        engine = with_model_variance(settings, engine, trainer)
        self._publish(engine, settings)
        learned = learn_game(settings, engine, trainer)
        self._learned_ = learned.state
        self._learned_reason_ = learned.reason
        if learned.error is not None:
            self.surrogate_error_ = learned.error
        if y is not None:
            try:
                self._importances_ = importances(engine, learned.state, settings, rows, y, weights)
            except NoMeasureError as refusal:  # local values need no measure
                self._importances_ = str(refusal)
        return fitted._replace(engine=engine), learned

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        if not hasattr(self, "_importances_"):
            raise AttributeError("feature_importances_ needs y to be passed to fit.")
        if isinstance(self._importances_, str):
            raise NoMeasureError(self._importances_)
        return self._importances_

    @property
    def model_path_(self) -> str:
        return self._engine().model_path[0]

    @property
    def model_path_reason_(self) -> str:
        return self._engine().model_path[1]

    @property
    def value_path_(self) -> str:
        engine = self._engine()
        settings = self._settings()
        if self._learned_state() or self._saved_network():
            return "learned"
        return "exact" if _local.is_exact(engine, settings) else "sampled"

    @property
    def value_path_reason_(self) -> str:
        if self.value_path_ == "exact":
            return "The values are computed in full on the marginal background."
        engine = self._engine()
        settings = self._settings()
        reason = self._learned_reason_
        if settings.against_learning:
            reason = f"{settings.against_learning} rules out learned values."
        return (
            f"{_local.why_not_exact(engine, settings)} {reason}" if engine.is_marginal else reason
        )

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's ASVs.

        Parameters
        ----------
        X : table with the columns seen in ``fit``

        Returns
        -------
        ndarray of shape (n_rows, n_features * n_targets)
            With a list of targets, one block of columns per class.

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> explainer.fit(X).transform([[1.0, 1.0]])
        array([[0.375, 0.375]])
        """
        engine, rows = self._read(X)
        solution, _, _ = self._solve(engine, engine.game, self._targeted(engine, rows))
        return _as_columns(solution.values)

    def explain(self, X: Any, y: Any = None) -> Explanation:
        """Return each row's ASVs with their errors, ready to print and plot.

        Parameters
        ----------
        X : table with the columns seen in ``fit``
        y : array-like of shape (n_rows,), optional
            If given, each row's own class is explained in place of ``target``.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> result = explainer.fit(X).explain([[1.0, 1.0]])
        >>> result.base_values, result.values, result.predictions
        (array([0.25]), array([[0.375, 0.375]]), array([1.]))
        """
        engine, rows = self._read(X)
        game = engine.game if y is None else as_classifier(engine.game, y)
        cases = self._targeted(engine, rows) if y is None else for_own_class(game.model, rows, y)
        solution, source, shown = self._solve(engine, game, cases)
        settings = self._settings() if y is None else replace(self._settings(), target=None)
        label = Labeller(engine, settings, rows, X, game.model.classes)
        solution, uncertainty = source.with_errors(engine, cases, solution)
        return label(solution, uncertainty, shown, _local.caveats_on(engine, rows))

    def explain_paths(self, X: Any) -> PathExplanation:
        """Split each row's ASVs by the input through which they reach the model.

        It costs several times as much as ``explain``, and more beyond about 40 features.

        Parameters
        ----------
        X : table with the columns seen in ``fit``

        Returns
        -------
        PathExplanation

        Examples
        --------
        The cause earns all the credit, and earns it through the one input that the model reads:

        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> cause = np.linspace(-1, 1, 101)
        >>> X = np.column_stack([cause, 2 * cause])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 1], causal_ordering=[0, 1])
        >>> paths = explainer.fit(X).explain_paths([[0.5, 1.0]])
        >>> paths.values[0].round(1) + 0
        array([[0., 1.],
               [0., 0.]])
        """
        engine, rows = self._read(X)
        cases = self._targeted(engine, rows)
        return trace_paths(
            engine, cases, lambda: self.explain(X), self.max_evals, self.n_jobs, self.verbose
        )

    def compare_orderings(
        self, X: Any, orderings: Mapping[Hashable, Any], y: Any = None
    ) -> OrderingComparison:
        """Explain the same rows under several orderings, to see which conclusions hold under all.

        Nothing is fitted again, and the orderings share their random draws. Each costs at most
        the draws of one sampled ``explain``.

        Parameters
        ----------
        X : table with the columns seen in ``fit``
        orderings : dict of name to ordering
            From 2 to 16, each in any form that ``causal_ordering`` takes.
        y : array-like of shape (n_rows,), optional
            If given, the orderings' global values are compared, as :meth:`explain_global` gives
            them.

        Returns
        -------
        OrderingComparison

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> orderings = {"forward": [0, 1], "backward": [1, 0]}
        >>> comparison = explainer.fit(X).compare_orderings([[1.0, 1.0]], orderings)
        >>> [comparison.explanations[name].values for name in orderings]
        [array([[0.25, 0.5 ]]), array([[0.5 , 0.25]])]
        """
        engine, rows = self._read(X)
        _cautions.warn_of_far_rows(engine, rows)
        if y is not None:
            return compare_global_orderings(
                engine, self._settings(), rows, y, orderings, self._learned_state()
            )
        cases = self._targeted(engine, rows)
        return compare_orderings(
            engine, self._settings(), cases, X, orderings, self._learned_state()
        )

    def explain_bounds(self, X: Any) -> Bounds:
        """Return each value's least and greatest size under any order that the ordering allows.

        A row spends up to six times ``max_evals``. Every valid coalition is tried if that leaves
        enough draws for each, or if ``algorithm="exact"``. Otherwise the extremes are searched for.

        Parameters
        ----------
        X : table with the columns seen in ``fit``

        Returns
        -------
        Bounds

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> bounds = explainer.fit(X).explain_bounds([[1.0, 1.0]])
        >>> bounds.low, bounds.high
        (array([[0.25, 0.25]]), array([[0.5, 0.5]]))
        """
        engine, rows = self._read(X)
        _cautions.warn_of_far_rows(engine, rows)
        cases = self._targeted(engine, rows)
        return explain_bounds(engine, self._settings(), cases, X, self._learned_state())

    def explain_interactions(self, X: Any) -> InteractionExplanation:
        """Split each row's marginal Shapley values into main effects and pairs of inputs.

        The ordering plays no part. Trees and linear models are exact on their raw score. For other
        models a row spends up to twice ``max_evals``, and by default more beyond 30 features.

        Parameters
        ----------
        X : table with the columns seen in ``fit``

        Returns
        -------
        InteractionExplanation

        Examples
        --------
        Main effects lie on the diagonal, and each pair's effect is split between its two cells:

        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> explainer.fit(X).explain_interactions([[1.0, 1.0]]).values[0].round(6)
        array([[0.25 , 0.125],
               [0.125, 0.25 ]])
        """
        engine, rows = self._read(X)
        return explain_interactions(engine, self._settings(), self._targeted(engine, rows), X)

    def explain_global(
        self, X: Any, y: Any, loss: Any = None, sample_weight: Any = None
    ) -> GlobalExplanation:
        """Return each feature's share of the model's accuracy (Eq. 5), or of a fall in a loss.

        Parameters
        ----------
        X : table with the columns seen in ``fit``
        y : array-like of shape (n_rows,)
        loss : {"log_loss", "squared_error"}, callable or None, default=None
            None means the mean probability of the true class for a classifier. For a regressor it
            is the loss that the model was trained on, or else squared error. It is refused for an
            output that does not predict y on that measure, such as a hazard or a ranking score.
            A function takes ``(y_true, y_pred)``, with one column per class for a classifier, and
            returns one loss per row.
        sample_weight : array-like of shape (n_rows,), optional
            Weights of these rows. They should describe the same population as those of ``fit``.

        Returns
        -------
        GlobalExplanation
            With a loss, ``baseline`` and ``total`` are minus the loss with no and all features.

        Examples
        --------
        Two features share the accuracy gained over a guess:

        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> result = explainer.fit(X).explain_global(X, [0, 0, 0, 1])
        >>> result.baseline, result.values, result.total
        (0.625, array([0.1875, 0.1875]), 1.0)
        """
        engine, rows = self._read(X)
        settings = self._settings()
        learned = self._learned_state()
        return explain_global_by_row(engine, learned, settings, rows, y, loss, sample_weight)[0]

    def diagnose(self, X: Any) -> Diagnosis:
        """Say how far the values can be trusted on these rows, and what would help.

        It explains up to 50 of the rows, with the ordering, without it, and with it reversed.

        Parameters
        ----------
        X : table with the columns seen in ``fit``
            Held-out rows. A thousand are enough to test a graph.

        Returns
        -------
        Diagnosis
            It prints as a short report.

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(400, 1)) + 0.5 * rng.normal(size=(400, 2))
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 1], sampler="gaussian")
        >>> diagnosis = explainer.fit(X[:380]).diagnose(X[380:])
        >>> bool(diagnosis.error < 0.25)
        True
        """
        engine, rows = self._read(X)
        return diagnose(engine, self._settings(), rows, self.explain)

    def coalition_value(self, X: Any, features: Any) -> np.ndarray:
        """Return v(S): the model's expected output when only ``features`` are known.

        Parameters
        ----------
        X : table with the columns seen in ``fit``
        features : list of names or positions

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_targets) with a list of targets

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> explainer.fit(X).coalition_value(X, [0])
        array([0. , 0. , 0.5, 0.5])
        """
        engine, rows = self._read(X)
        known = engine.features.mask(features, "features")
        cases = self._targeted(engine, rows)
        values = coalition_value(engine.game_of_any_coalition, self._settings(), cases, known)
        return values if is_list(self.target) else values[:, 0]

    def subset_accuracy(self, X: Any, y: Any, features: Any, sample_weight: Any = None) -> float:
        """Return A_f(S) of Eq. 31: the model's accuracy when only ``features`` are known.

        Parameters
        ----------
        X : table with the columns seen in ``fit``
        y : array-like of shape (n_rows,)
        features : list of names or positions
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
            The mean probability of the true class. For a regressor, minus the loss that
            :meth:`explain_global` takes by default.

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> explainer.fit(X).subset_accuracy(X, [0, 0, 0, 1], [0])
        0.75
        """
        engine, rows = self._read(X)
        known = engine.features.mask(features, "features")
        game = engine.game_of_any_coalition
        return subset_accuracy(game, self._settings(), rows, y, known, sample_weight)

    def score(self, X: Any, y: Any = None) -> float:
        """Judge the sampler on held-out rows; higher means truer conditional values.

        Parameters
        ----------
        X : table with the columns seen in ``fit``
        y : ignored

        Returns
        -------
        float
            Minus the mean of (f(x) - v(S))^2 over the rows and the ordering's coalitions.

        Examples
        --------
        The columns depend on each other, which the marginal sampler ignores:

        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(400, 1)) + 0.5 * rng.normal(size=(400, 2))
        >>> gaussian, marginal = (
        ...     AsymmetricShapleyExplainer(lambda X: X[:, 1], sampler=name).fit(X[:300])
        ...     for name in ("gaussian", "marginal")
        ... )
        >>> gaussian.score(X[300:]) > marginal.score(X[300:])
        True
        """
        engine, rows = self._read(X)
        cases = self._targeted(engine, rows).salted()
        return float(score_rows(engine.observed_game, engine.orders, cases).mean())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns of ``transform``.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names for the input columns; if ``fit`` saw names, they must be the same.

        Returns
        -------
        ndarray of str objects
            With a list of targets, ``"{feature}_{class}"``.

        Examples
        --------
        >>> import numpy as np
        >>> from skasv import AsymmetricShapleyExplainer
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        >>> explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0] * X[:, 1], sampler="marginal")
        >>> explainer.fit(X).get_feature_names_out(["rain", "cold"])
        array(['rain', 'cold'], dtype=object)
        """
        features = self._engine().features
        names = np.array(features.names, dtype=object)
        if input_features is not None:
            is_ungrouped = ~np.isin(features.of_label, list(features.group_names.values()))
            given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
            names[features.of_label[is_ungrouped]] = given[is_ungrouped]
        if not is_list(self.target):
            return names
        labels = self.target
        if isinstance(labels, str):  # "all"
            classes = self._engine().model.classes
            labels = [0] if classes is None else classes
        return np.array([f"{name}_{label}" for label in labels for name in names], dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if engine := state.pop("_engine_", None):
            state["_state_"] = engine.state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if stored := self.__dict__.pop("_state_", None):
            self._engine_ = Engine.restore(stored, self.estimator_, self.sampler_)

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if "_state_" not in state:
            return state
        state = attributes_to_format_4(state)
        return upgrade_explainer(state, version, get_sampler_tags(state["sampler_"]).marginal)

    def _settings(self) -> Settings:
        """Return the parameters, having checked them."""
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def _publish(self, engine: Engine, settings: Settings) -> None:
        """Set the fitted attributes."""
        self._engine_ = engine
        self.estimator_ = engine.model.estimator
        self.sampler_ = engine.sampler
        self.sampler_scores_ = dict(getattr(engine.sampler, "scores_", {}))
        self.response_method_ = engine.model.method
        self.algorithm_ = _local.plan(engine, settings).name
        columns = target_columns(engine.model, self.target)
        base = engine.game.base
        if columns is None:
            self.expected_value_: Any = base.copy()
        else:
            self.expected_value_ = base[columns] if is_list(self.target) else base[columns].item()

    def _engine(self) -> Engine:
        """Return the engine, with ``estimator_`` and ``sampler_`` even if they were reassigned."""
        check_is_fitted(self)
        engine = self._engine_
        if engine.model.estimator is self.estimator_ and engine.sampler is self.sampler_:
            return engine
        return Engine.restore(engine.state(), self.estimator_, self.sampler_)

    def _read(self, X: Any) -> tuple[Engine, Rows]:
        """Check the parameters, the table and the model, and return the table's rows."""
        self._settings()
        X = self._check_table(X)
        engine = self._engine()
        rows = Rows.read(engine.table, X)
        check_zones_unread(engine.model, rows)
        if engine.conditional_game.shortcut is None:  # or else each play checks the model itself
            check_unchanged(engine.model)
            check_index_unread(engine.model, rows)
        return engine, rows

    def _targeted(self, engine: Engine, rows: Rows) -> Cases:
        return for_outputs(rows, target_columns(engine.model, self.target))

    def _learned_state(self) -> LearnedState | None:
        """Return the learned game, unless today's parameters or fitted parts rule it out."""
        settings = self._settings()
        if not settings.wants_learned_values:
            return None
        if settings.surrogate != "auto" and not (self._learned_ or self._saved_network()):
            raise NotFittedError("surrogate was set after fit. Fit again.")
        return self._learned_ if self._engine() is self._engine_ else None

    def _saved_network(self) -> Any:
        """Return the network of values that an explainer from an earlier format may hold."""
        wanted = self._settings().wants_learned_values
        return getattr(self, "_saved_network_", None) if wanted else None

    def _solve(
        self, engine: Engine, game: OutputGame, cases: Cases
    ) -> tuple[Solution, Source, dict[str, str]]:
        """Return the values, their source, and what a result's settings say of learned ones."""
        settings = self._settings()
        _cautions.warn_of_far_rows(engine, cases.rows)
        source = Source.choose(self._learned_state(), engine, settings, cases)
        if saved := self._saved_network():
            solution, served = values_of_saved_network(saved, engine, settings, game, cases)
            return solution, source, describe_learned(self.surrogate_error_, served)
        return source.local_values(engine, settings, game, cases), source, source.shown


def _as_columns(values: np.ndarray) -> np.ndarray:
    """Lay values of shape (n_rows, n_features, n_targets) out as one block for each target."""
    return values.swapaxes(1, 2).reshape(len(values), -1)
