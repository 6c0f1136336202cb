"""The test for unresolved discrimination (Sec. 4.2)."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import t as student

from ._display import format_value
from ._engine import Engine
from ._explainer import AsymmetricShapleyExplainer
from ._fairness_report import FairnessReport
from ._features import Features
from ._global import mean_and_error, rough_values
from ._goals import as_classifier, for_outputs, global_goal, target_columns
from ._model import probability_method
from ._table import Rows, Table, check_container, check_labels
from .ordering._parse import as_list

MIN_GROUP_ROWS = 20
MAX_VALUES_AS_GROUPS = 10


def unresolved_discrimination(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive: Any,
    resolving: Any,
    sampler: Any = "auto",
    groups: Any = None,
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
    sees only bias that helps accuracy, so the mean local ASV of each group is tested too.

    Parameters
    ----------
    estimator : estimator or callable
        An unfitted one is cloned and trained on X.
    X : table of shape (n_rows, n_columns)
        It holds the sensitive features, whether or not the model reads them.
    y : array-like of shape (n_rows,)
    sensitive : name or list of names
        Rows are grouped by their values; a number with more than ten values, by its quartiles.
    resolving : name or list of names
        The features through which the sensitive ones may legitimately act.
    sampler, groups, categorical_features, n_jobs, random_state, verbose
        As in :class:`AsymmetricShapleyExplainer`.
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
    if not (isinstance(alpha, Real) and 0 < alpha < 1) or not (min_effect >= 0 and min_asv >= 0):
        raise ValueError(
            "alpha must lie between 0 and 1, and min_effect and min_asv must not be negative."
        )
    X = check_container(X)
    y = check_labels(y, len(X))
    features = Features.learn(Table.names_of(X), X.shape[1:], groups)
    sensitive, resolving = as_list(sensitive), [] if resolving is None else as_list(resolving)
    protected = [features.locate(name, "sensitive") for name in sensitive]
    allowed = [features.locate(name, "resolving") for name in resolving]
    if not protected or len({*protected, *allowed}) < len(protected) + len(allowed):
        raise ValueError(
            "Name at least one sensitive feature, and none twice or as both sensitive and "
            f"resolving; got sensitive={sensitive} and resolving={resolving}."
        )
    explainer = AsymmetricShapleyExplainer(
        estimator,
        causal_ordering=[resolving, sensitive] if resolving else None,
        sampler=sampler,
        groups=groups,
        categorical_features=categorical_features,
        target=target,
        response_method=probability_method(estimator),
        random_state=random_state,
        verbose=verbose,
    )
    engine, rows, _ = explainer._learn(X, y)
    members = _group_rows(engine, rows, protected)
    tested = [group for group, own in members.items() if len(own) >= MIN_GROUP_ROWS]
    if len(members) < 2 or not tested:
        raise ValueError(
            f"{sensitive} must split the rows into two or more groups, one of them with at least "
            f"{MIN_GROUP_ROWS} rows; the largest of {len(members)} has "
            f"{max(map(len, members.values()))}. Pass more rows, or merge rare values."
        )

    def sensitive_share(game: Any, players: Any) -> np.ndarray:
        return (
            rough_values(game, engine.orders, players, n_jobs, verbose)
            .values[:, protected]
            .sum(axis=1)
        )

    game = as_classifier(engine.game, y)
    goal, players, measure = global_goal(game, rows, y, None, target)
    asv, std_error = mean_and_error(sensitive_share(goal, players)[:, 0])
    columns = target_columns(game.model, target)
    columns = np.arange(game.model.n_outputs) if columns is None else columns
    local = sensitive_share(game, for_outputs(rows, columns))
    if not game.model.is_classifier:
        min_effect, min_asv = (
            min_effect * 2 * y.astype(float).std(),
            min_asv * y.astype(float).var(),
        )

    # Half of alpha goes to the global test, and half to the groups' two-sided ones.
    summary = {group: mean_and_error(local[own]) for group, own in members.items()}
    level = alpha / (4 * len(tested) * len(columns))
    excess = {
        group: np.abs(summary[group][0])
        - min_effect
        - student.isf(level, len(members[group]) - 1) * summary[group][1]
        for group in tested
    }
    worst = int(np.max(list(excess.values()), axis=0).argmax())
    flagged = [group for group in tested if excess[group][worst] > 0]
    asv_flagged = bool(asv - min_asv > student.isf(alpha / 2, len(y) - 1) * std_error)
    return FairnessReport(
        discriminates=asv_flagged or bool(flagged),
        asv=float(asv),
        std_error=float(std_error),
        by_group={group: float(mean[worst]) for group, (mean, _) in summary.items()},
        group_std_errors={group: float(error[worst]) for group, (_, error) in summary.items()},
        group_sizes={group: len(own) for group, own in members.items()},
        asv_flagged=asv_flagged,
        flagged_groups=flagged,
        untested_groups=[group for group in members if group not in excess],
        sensitive=[features.names[k] for k in protected],
        resolving=[features.names[k] for k in allowed],
        target=None if game.model.classes is None else game.model.classes.tolist()[columns[worst]],
        measure=measure,
        alpha=alpha,
        min_effect=float(min_effect),
        min_asv=float(min_asv),
    )


def _group_rows(engine: Engine, rows: Rows, protected: list[int]) -> dict[Any, list[int]]:
    """Return the rows of each combination of sensitive values."""
    columns = [
        k for feature in protected for k in np.flatnonzero(engine.features.of_column == feature)
    ]
    labels = [_group_labels(rows, k) for k in columns]
    members: dict[Any, list[int]] = {}
    for row, group in enumerate(labels[0] if len(labels) == 1 else zip(*labels, strict=True)):
        members.setdefault(group, []).append(row)
    return dict(sorted(members.items(), key=lambda item: str(item[0])))


def _group_labels(rows: Rows, column: int) -> list[Any]:
    values, codes = rows.table.ops.values(rows.columns[column]), rows.codes[:, column]
    present = np.flatnonzero(~np.isnan(codes))
    if rows.table.n_levels[column] or len(np.unique(codes[present])) <= MAX_VALUES_AS_GROUPS:
        return values
    edges = np.quantile(codes[present], [0.25, 0.5, 0.75], method="lower")
    quartile = np.searchsorted(edges, codes[present])
    for own in (present[quartile == k] for k in np.unique(quartile)):
        label = " to ".join(
            format_value(values[own[end(codes[own])]]) for end in (np.argmin, np.argmax)
        )
        for row in own:
            values[row] = label
    return values
