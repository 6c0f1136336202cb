"""The test for unresolved discrimination (Sec. 4.2)."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata
from scipy.stats import t as student

from .._fit._estimator import interrupts_get_through
from .._fit._learn import learn_engine
from .._fit._settings import Settings
from .._games._goals import as_classifier, for_outputs, global_goal, target_columns
from .._models._model import probability_method
from .._results._display import format_value
from .._results._fairness_report import FairnessReport
from .._solvers._coalitions import coalition_values
from .._solvers._global import mean_and_error, rough_values
from .._table import Rows, Table, check_container, check_labels
from .._table._features import Features
from ..ordering._parse import as_list

MIN_GROUP_ROWS = 20
MAX_VALUES_AS_GROUPS = 10
GROUP_EVALS, MAX_GROUP_DRAWS = 2**17, 256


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
    sees only bias that helps accuracy, so the mean local ASV of each group is tested too. For that,
    the other features are revealed last, so that proxies cannot take the sensitive ones' credit.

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
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}.")
    for name, threshold in {"min_effect": min_effect, "min_asv": min_asv}.items():
        if not (isinstance(threshold, Real) and threshold >= 0):
            raise ValueError(f"{name} must be a number of at least 0; got {threshold!r}.")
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
    table = Table.learn(X, features.categorical_columns(categorical_features))
    columns = [k for own in protected for k in np.flatnonzero(features.of_column == own)]
    members = _group_rows(Rows.read(table, X), columns)
    sizes = {group: len(own) for group, own in members.items()}
    tested = [group for group, size in sizes.items() if size >= MIN_GROUP_ROWS]
    if len(members) < 2 or not tested:
        raise ValueError(
            f"{sensitive} must split the rows into two or more groups, one of them with at least "
            f"{MIN_GROUP_ROWS} rows; the largest of {len(members)} has {max(sizes.values())}. "
            "Pass more rows, or merge rare values."
        )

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
    with interrupts_get_through():
        engine, rows, _, _ = learn_engine(settings, X, y)

    game = as_classifier(engine.game, y)
    goal, cases, measure = global_goal(game, rows, y, None, target)
    values = rough_values(goal, engine.orders, cases, n_jobs, verbose).values
    asv, std_error = mean_and_error(values[:, protected, 0].sum(axis=1))

    outputs = target_columns(game.model, target)
    outputs = np.arange(game.model.n_outputs) if outputs is None else outputs
    steps = [allowed, allowed + protected, range(len(features))]
    known = np.array([np.isin(range(len(features)), step) for step in steps])
    n_draws = min(max(2, GROUP_EVALS // len(rows)), MAX_GROUP_DRAWS)
    resolved, revealed, full = coalition_values(
        game, for_outputs(rows, outputs).salted(), known, n_draws, n_jobs
    )
    summary = {}
    for group, own in members.items():
        mean, error = mean_and_error((revealed - resolved)[own])
        # The sampler also learns how the group differs from the rest by chance, in other features.
        chance = mean_and_error((full - revealed)[own])[1] * np.sqrt(1 - len(own) / len(rows))
        summary[group] = mean, np.hypot(error, chance)
    if not game.model.is_classifier:
        spread = y.astype(float).std()
        min_effect, min_asv = min_effect * 2 * spread, min_asv * spread**2

    # Half of alpha goes to the global test, and half to the groups' two-sided ones.
    asv_flagged = bool(asv - min_asv > student.isf(alpha / 2, len(y) - 1) * std_error)
    level = alpha / (4 * len(tested) * len(outputs))
    excess = {}
    for group in tested:
        mean, error = summary[group]
        excess[group] = np.abs(mean) - min_effect - student.isf(level, sizes[group] - 1) * error
    worst = int(np.max(list(excess.values()), axis=0).argmax())
    flagged = [group for group in tested if excess[group][worst] > 0]
    targets = game.model.classes[outputs].tolist() if game.model.is_classifier else []
    return FairnessReport(
        discriminates=asv_flagged or bool(flagged),
        asv=float(asv),
        std_error=float(std_error),
        by_group={group: float(mean[worst]) for group, (mean, _) in summary.items()},
        group_std_errors={group: float(error[worst]) for group, (_, error) in summary.items()},
        group_sizes=sizes,
        asv_flagged=asv_flagged,
        flagged_groups=flagged,
        untested_groups=[group for group in members if group not in excess],
        sensitive=[features.names[k] for k in protected],
        resolving=[features.names[k] for k in allowed],
        target=targets[worst] if targets else None,
        tested_targets=targets,
        measure=measure,
        alpha=alpha,
        min_effect=float(min_effect),
        min_asv=float(min_asv),
    )


def _group_rows(rows: Rows, columns: list[int]) -> dict[Any, np.ndarray]:
    """Return the rows of each combination of the columns' values, in order of value."""
    bins, labels = zip(*(_bin_column(rows, k) for k in columns), strict=True)
    combinations, group_of_row = np.unique(np.column_stack(bins), axis=0, return_inverse=True)
    members = {}
    for number, combination in enumerate(combinations):
        group = tuple(names[k] for names, k in zip(labels, combination, strict=True))
        members[group if len(group) > 1 else group[0]] = np.flatnonzero(group_of_row == number)
    return members


def _bin_column(rows: Rows, column: int) -> tuple[np.ndarray, list[Any]]:
    """Return each row's bin, and each bin's label: a value, or a range of many numbers."""
    values, codes = rows.table.ops.values(rows.columns[column]), rows.codes[:, column]
    distinct = set(values)
    if rows.table.n_levels[column] or len(distinct - {None}) <= MAX_VALUES_AS_GROUPS:
        levels = sorted(distinct, key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)))
        number = {level: k for k, level in enumerate(levels)}
        return np.array([number[value] for value in values]), levels
    # Ties share their middle rank, so a very common value gets a quartile to itself.
    ranks = rankdata(codes, nan_policy="omit") - 0.5
    bins = np.nan_to_num(4 * ranks / (~np.isnan(codes)).sum(), nan=4).astype(int)
    labels: list[Any] = [None] * 5  # the last is for missing values
    for quartile in np.unique(bins[bins < 4]):
        own = np.flatnonzero(bins == quartile)
        ends = own[codes[own].argmin()], own[codes[own].argmax()]
        span = " to ".join(dict.fromkeys(format_value(values[row]) for row in ends))
        labels[quartile] = f"Q{quartile + 1}: {span}"
    return bins, labels
