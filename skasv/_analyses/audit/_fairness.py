"""The test for unresolved discrimination (Sec. 4.2)."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import t as student

from ..._fit._learn import learn_engine
from ..._fit._settings import Settings
from ..._games._goals import as_classifier, global_goal, target_columns
from ..._games._output import OutputGame, predict
from ..._models._model import probability_method
from ..._results import FairnessReport, versions_of
from ..._solvers._global import rough_values
from ..._statistics._basis import Column, read_columns
from ..._statistics._groups import check_row_groups, find_groups
from ..._statistics._regression import Partition
from ..._table import Rows, Table, check_container, check_labels
from ..._table._features import Features
from ...ordering._orders import Orders
from ...ordering._parse import as_list
from ._adjust import Adjustment
from ._audit_asv import Estimate, Regressions, corrected_asv, steps_of
from ._disparity import MIN_GROUP_ROWS, GroupTests, group_rows, judge_groups
from ._proxies import Split, find_proxies, input_values, split_by_input


class _Limits(NamedTuple):
    alpha: float
    min_effect: float
    min_asv: float


class _Audited(NamedTuple):
    """The table: its features' roles, the rows of each sensitive group, and its clusters."""

    features: Features
    sensitive: list[int]
    resolving: list[int]
    columns: list[Column]
    labels: np.ndarray
    members: dict[Any, np.ndarray]
    clusters: Partition


class _Fitted(NamedTuple):
    """The model's game, all its outputs on the rows, and the outputs that groups are tested on."""

    game: OutputGame
    orders: Orders
    rows: Rows
    outputs: np.ndarray
    chosen: np.ndarray


class _GlobalTest(NamedTuple):
    asv: Estimate
    measure: str
    flagged: bool


def unresolved_discrimination(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive: Any,
    resolving: Any,
    sampler: Any = "auto",
    groups: Any = None,
    row_groups: Any = None,
    categorical_features: Any = "from_dtype",
    target: Any = None,
    alpha: float = 0.05,
    min_effect: float = 0.015,
    min_asv: float = 0.001,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> FairnessReport:
    """Test whether sensitive features sway a model once the resolving features are known.

    The resolving features are revealed before the sensitive ones (Eq. 23). The paper's global ASV
    sees only bias that helps accuracy, so the mean local ASV of each group is tested too. For that,
    the other features are revealed last, so that proxies cannot take the sensitive ones' credit.

    The groups' means come from the model's outputs on the real rows, and use no sampler. The
    global ASV uses one, and is corrected for its errors on the real rows.

    Parameters
    ----------
    estimator : estimator or callable
        Best fitted on other rows than X. An unfitted one is cloned and trained on X, and then
        whatever it memorises of those rows counts toward the global ASV.
    X : table of shape (n_rows, n_columns)
        It holds the sensitive features, whether or not the model reads them.
    y : array-like of shape (n_rows,)
    sensitive : name or list of names
        Rows are grouped by their values; a number with more than ten values, by its quartiles.
    resolving : name or list of names
        The features through which the sensitive ones may legitimately act.
    sampler : str or sampler, default="auto"
        As in :class:`AsymmetricShapleyExplainer`. Only the global ASV depends on it.
    groups, categorical_features, n_jobs, random_state, verbose
        As in :class:`AsymmetricShapleyExplainer`.
    row_groups : array-like of shape (n_rows,), optional
        A label that rows which belong together share, such as a customer's number. Errors and
        tests then count each label as one piece of evidence. With None, such rows are looked for,
        and found if they are adjacent or repeat exact measurements.
    target : class label, optional
        The class for ``by_group``. None means ``classes_[1]`` for two classes; with more, all
        are tested and the one with the strongest evidence is reported.
    alpha : float, default=0.05
        The significance level, shared among all the tests.
    min_effect : float, default=0.015
        The smallest mean local ASV of a group that matters: a probability, or for a regressor a
        share of twice the standard deviation of y, which makes the two scales alike.
    min_asv : float, default=0.001
        The smallest global ASV that matters: an accuracy, or for a regressor a share of the
        variance of y.

    Returns
    -------
    FairnessReport

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skasv import unresolved_discrimination
    >>> from skasv.datasets import make_college_admissions
    >>> X, y = make_college_admissions(1400, fair=False, random_state=0)
    >>> report = unresolved_discrimination(
    ...     LogisticRegression(), X, y, sensitive="gender", resolving="department", random_state=0
    ... )
    >>> report.discriminates
    True
    """
    limits = _check_limits(alpha, min_effect, min_asv)
    X, sensitive = check_container(X), as_list(sensitive)
    resolving = [] if resolving is None else as_list(resolving)
    settings = Settings(
        estimator,
        causal_ordering=[resolving, sensitive] if resolving else None,
        sampler=sampler,
        groups=groups,
        categorical_features=categorical_features,
        target=target,
        response_method=probability_method(estimator),
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
    )
    audited = _read_table(settings, X, y, sensitive, resolving, row_groups)
    fitted = _fit(settings, X, y, audited)
    limits = _in_units_of_output(limits, audited, fitted)
    overall = _test_global_asv(settings, audited, fitted, limits)
    groups_tested = _test_groups(audited, fitted, limits)
    splits = _trace_inputs(settings, X, audited, fitted, groups_tested)
    return _report(audited, fitted, limits, overall, groups_tested, splits)


def _check_limits(alpha: float, min_effect: float, min_asv: float) -> _Limits:
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}.")
    for name, threshold in {"min_effect": min_effect, "min_asv": min_asv}.items():
        if not (isinstance(threshold, Real) and threshold >= 0):
            raise ValueError(f"{name} must be a number of at least 0; got {threshold!r}.")
    return _Limits(alpha, float(min_effect), float(min_asv))


def _read_table(
    settings: Settings, X: Any, y: Any, sensitive: list[Any], resolving: list[Any], row_groups: Any
) -> _Audited:
    """Read the table, and refuse one that cannot be tested before any costly work."""
    labels = check_labels(y, len(X))
    features = Features.learn(Table.names_of(X), X.shape[1:], settings.groups)
    protected = [features.locate(name, "sensitive") for name in sensitive]
    allowed = [features.locate(name, "resolving") for name in resolving]
    if not protected or len({*protected, *allowed}) < len(protected) + len(allowed):
        raise ValueError(
            "Name at least one sensitive feature, and none twice or as both sensitive and "
            f"resolving; got sensitive={sensitive} and resolving={resolving}."
        )
    # Not the engine's table: a fitted sampler's may lack some of these levels.
    table = Table.learn(X, features.categorical_columns(settings.categorical_features))
    rows = Rows.read(table, X)
    own_columns = [int(k) for own in protected for k in np.flatnonzero(features.of_column == own)]
    members = group_rows(rows, own_columns)
    largest = max(map(len, members.values()))
    if len(members) < 2 or largest < MIN_GROUP_ROWS:
        raise ValueError(
            f"{sensitive} must split the rows into two or more groups, one of them with at least "
            f"{MIN_GROUP_ROWS} rows; the largest of {len(members)} has {largest}. "
            "Pass more rows, or merge rare values."
        )
    if row_groups is None:
        clusters = Partition(find_groups(rows.codes, table.n_levels))
    else:
        clusters = Partition(check_row_groups(row_groups, len(X), "row_groups"))
    if len(clusters) < 2:
        raise ValueError("row_groups must hold two or more labels, or no error can be estimated.")
    columns = read_columns(rows.codes, table.n_levels, clusters.labels)
    return _Audited(features, protected, allowed, columns, labels, members, clusters)


def _fit(settings: Settings, X: Any, y: Any, audited: _Audited) -> _Fitted:
    # A model trains on y in its own shape.
    engine, rows = learn_engine(settings, X, y, groups=audited.clusters.labels)[:2]
    game = as_classifier(engine.game, audited.labels)
    chosen = target_columns(game.model, settings.target)
    chosen = np.arange(game.model.n_outputs) if chosen is None else chosen
    return _Fitted(game, engine.orders, rows, predict(game.model, rows), chosen)


def _in_units_of_output(limits: _Limits, audited: _Audited, fitted: _Fitted) -> _Limits:
    if fitted.game.model.is_classifier:
        return limits
    spread = float(audited.labels.astype(float).std())
    return _Limits(limits.alpha, limits.min_effect * 2 * spread, limits.min_asv * spread**2)


def _test_global_asv(
    settings: Settings, audited: _Audited, fitted: _Fitted, limits: _Limits
) -> _GlobalTest:
    """Test, with half of alpha, whether the sensitive features help to predict the labels."""
    game, orders, n_jobs = fitted.game, fitted.orders, settings.n_jobs
    loss = None if game.model.is_classifier else "squared_error"
    goal, cases, measure = global_goal(game, fitted.rows, audited.labels, loss, settings.target)
    values = rough_values(goal, orders, cases, n_jobs, settings.verbose).values
    own = values[:, audited.sensitive, 0].sum(axis=1)
    named = np.isin(audited.features.of_column, audited.resolving + audited.sensitive)
    regressions = Regressions(audited.columns, named, fitted.outputs, audited.clusters)
    steps = steps_of(orders, audited.sensitive, game.seed)
    asv = corrected_asv(game, cases, fitted.outputs, own, steps, regressions, n_jobs)
    reach = student.isf(limits.alpha / 2, len(audited.clusters) - 1)
    return _GlobalTest(asv, measure, bool(asv.value - limits.min_asv > reach * asv.uncertainty))


def _test_groups(audited: _Audited, fitted: _Fitted, limits: _Limits) -> GroupTests:
    """Test, with the other half of alpha, whether some group's mean ASV is past the threshold."""
    given = np.flatnonzero(np.isin(audited.features.of_column, audited.resolving))
    adjustment = Adjustment([audited.columns[k] for k in given], audited.clusters, fitted.game.seed)
    outputs = fitted.outputs[:, fitted.chosen]
    return judge_groups(adjustment, audited.members, outputs, limits.min_effect, limits.alpha / 2)


def _trace_inputs(
    settings: Settings, X: Any, audited: _Audited, fitted: _Fitted, tests: GroupTests
) -> dict[Any, Split]:
    """Split each tested group's mean ASV among the model's inputs."""
    trained = replace(
        settings, estimator=fitted.game.model.estimator, random_state=fitted.game.seed
    )
    try:
        values = input_values(trained, X, audited.labels, int(fitted.chosen[tests.output]))
    except Exception as error:  # a model may refuse, in any way, rows that could not occur
        warnings.warn(
            "The report names no proxies, because the model failed on rows that mix the cells of "
            f"two real rows ({type(error).__name__}: {error}). Put columns that must agree with "
            "each other in one of `groups`. The verdict is not affected.",
            UserWarning,
            stacklevel=3,
        )
        return {}
    residuals = tests.adjustment.residuals(values)
    return {
        group: split_by_input(contrast, residuals, tests.found[group].values[tests.output])
        for group, contrast in tests.tested.items()
    }


def _report(
    audited: _Audited,
    fitted: _Fitted,
    limits: _Limits,
    overall: _GlobalTest,
    tests: GroupTests,
    splits: dict[Any, Split],
) -> FairnessReport:
    names, members, model = audited.features.names, audited.members, fitted.game.model
    found, worst = tests.found.items(), tests.output
    output = fitted.outputs[:, fitted.chosen[worst]]
    targets = [] if model.classes is None else model.classes[fitted.chosen].tolist()
    others = np.setdiff1d(np.arange(len(names)), audited.sensitive + audited.resolving)
    proxies = find_proxies([splits[g] for g in tests.flagged if splits], others, limits.alpha)

    def by_name(values: np.ndarray) -> dict[str, float]:
        return dict(zip(names, values.tolist(), strict=True))

    return FairnessReport(
        discriminates=overall.flagged or bool(tests.flagged),
        asv=overall.asv.value,
        std_error=overall.asv.std_error,
        uncertainty=overall.asv.uncertainty,
        asv_flagged=overall.flagged,
        measure=overall.measure,
        sampler=type(fitted.game.sampler).__name__,
        versions=versions_of(model.estimator),
        by_group={group: float(own.values[worst]) for group, own in found},
        group_std_errors={group: float(own.std_errors[worst]) for group, own in found},
        group_uncertainty={group: float(own.uncertainty[worst]) for group, own in found},
        overlap={group: own.overlap for group, own in found},
        raw_gap={g: float(output[own].mean() - output.mean()) for g, own in members.items()},
        group_sizes={group: len(own) for group, own in members.items()},
        n_row_groups=len(audited.clusters),
        flagged_groups=tests.flagged,
        untested_groups=[group for group in members if group not in tests.tested],
        by_input={group: by_name(own.parts) for group, own in splits.items()},
        input_uncertainty={group: by_name(own.errors) for group, own in splits.items()},
        proxies=[names[k] for k in proxies],
        sensitive=[names[k] for k in audited.sensitive],
        resolving=[names[k] for k in audited.resolving],
        target=targets[worst] if targets else None,
        tested_targets=targets,
        alpha=limits.alpha,
        min_effect=limits.min_effect,
        min_asv=limits.min_asv,
    )
