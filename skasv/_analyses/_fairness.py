"""The test for unresolved discrimination (Sec. 4.2)."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import t as student

from .._fit._estimator import interrupts_get_through
from .._fit._learn import learn_engine
from .._fit._settings import Settings
from .._games._goals import as_classifier, global_goal, target_columns
from .._games._output import predict
from .._models._model import probability_method
from .._results._fairness_report import FairnessReport
from .._solvers._global import rough_values
from .._table import Rows, Table, check_container, check_labels
from .._table._features import Features
from ..ordering._parse import as_list
from ._adjust import Adjustment
from ._audit_asv import Regressions, corrected_asv, steps_of
from ._disparity import MIN_GROUP_ROWS, Contrast, Disparity, group_rows
from ._proxies import find_proxies, input_values, split_by_input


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
    labels = check_labels(y, len(X))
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
    real = Rows.read(table, X)  # a fitted sampler's table may lack some of these levels
    columns = [k for own in protected for k in np.flatnonzero(features.of_column == own)]
    members = group_rows(real, columns)
    sizes = {group: len(own) for group, own in members.items()}
    if len(members) < 2 or max(sizes.values()) < MIN_GROUP_ROWS:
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
        engine, rows = learn_engine(settings, X, y)[:2]  # a model trains on y in its own shape
    game = as_classifier(engine.game, labels)
    model, seed = game.model, game.seed
    outputs = predict(model, rows)
    if not model.is_classifier:
        spread = labels.astype(float).std()
        min_effect, min_asv = min_effect * 2 * spread, min_asv * spread**2

    goal, cases, measure = global_goal(game, rows, labels, None, target)
    values = rough_values(goal, engine.orders, cases, n_jobs, verbose).values[:, protected, 0]
    named = np.isin(features.of_column, allowed + protected)
    regressions = Regressions(real.codes, table.n_levels, named, outputs)
    steps = steps_of(engine.orders, protected, seed)
    asv, std_error, uncertainty = corrected_asv(
        game, cases, outputs, values.sum(axis=1), steps, regressions, n_jobs
    )
    # Half of alpha goes to the global test, and half to the groups' two-sided ones.
    asv_flagged = bool(asv - min_asv > student.isf(alpha / 2, len(rows) - 1) * uncertainty)

    chosen = target_columns(model, target)
    chosen = np.arange(model.n_outputs) if chosen is None else chosen
    outputs, given = outputs[:, chosen], np.isin(features.of_column, allowed)
    adjustment = Adjustment(real.codes[:, given], table.n_levels[given], seed)
    residuals = adjustment.residuals(outputs), adjustment.refined_residuals(outputs)
    contrasts = {group: Contrast(adjustment, own) for group, own in members.items()}
    found = {group: contrast.disparity(*residuals) for group, contrast in contrasts.items()}
    tested = {group: own for group, own in found.items() if own.n_compared >= MIN_GROUP_ROWS}
    worst, flagged = _test_groups(tested, min_effect, alpha / 2)
    by_group = {group: float(own.values[worst]) for group, own in found.items()}

    trained = replace(settings, estimator=model.estimator, random_state=seed)
    totals = {group: (contrasts[group], by_group[group]) for group in tested}
    parts = _split_groups(trained, X, labels, int(chosen[worst]), adjustment, totals)
    proxies = _name_proxies([parts[g] for g in flagged if parts], features, named, alpha)

    targets = model.classes[chosen].tolist() if model.is_classifier else []
    output = outputs[:, worst]
    return FairnessReport(
        discriminates=asv_flagged or bool(flagged),
        asv=asv,
        std_error=std_error,
        by_group=by_group,
        group_std_errors={group: float(own.std_errors[worst]) for group, own in found.items()},
        group_sizes=sizes,
        asv_flagged=asv_flagged,
        flagged_groups=flagged,
        untested_groups=[group for group in members if group not in tested],
        sensitive=[features.names[k] for k in protected],
        resolving=[features.names[k] for k in allowed],
        target=targets[worst] if targets else None,
        tested_targets=targets,
        measure=measure,
        alpha=alpha,
        min_effect=float(min_effect),
        min_asv=float(min_asv),
        uncertainty=uncertainty,
        group_uncertainty={group: float(own.uncertainty[worst]) for group, own in found.items()},
        raw_gap={g: float(output[own].mean() - output.mean()) for g, own in members.items()},
        overlap={group: own.overlap for group, own in found.items()},
        by_input={g: _by_name(features, own) for g, (own, _) in parts.items()},
        input_uncertainty={g: _by_name(features, own) for g, (_, own) in parts.items()},
        proxies=proxies,
        sampler=type(engine.conditional_game.sampler).__name__,
    )


def _test_groups(
    tested: dict[Any, Disparity], min_effect: float, alpha: float
) -> tuple[int, list[Any]]:
    """Return the output with the strongest evidence, and the groups that are flagged on it."""
    excess = {}
    for group, own in tested.items():
        reach = student.isf(alpha / (2 * len(tested) * len(own.values)), own.n_compared - 1)
        excess[group] = np.abs(own.values) - min_effect - reach * own.uncertainty
    worst = int(np.max(list(excess.values()), axis=0).argmax()) if excess else 0
    return worst, [group for group in tested if excess[group][worst] > 0]


def _split_groups(
    settings: Settings,
    X: Any,
    y: np.ndarray,
    output: int,
    adjustment: Adjustment,
    totals: dict[Any, tuple[Contrast, float]],
) -> dict[Any, tuple[np.ndarray, np.ndarray]]:
    """Return each input's part of each group's mean ASV, and its error."""
    try:
        with interrupts_get_through():
            residuals = adjustment.residuals(input_values(settings, X, y, output))
    except Exception as error:  # a model may refuse, in any way, rows that could not occur
        warnings.warn(
            "The report names no proxies, because the model failed on rows that mix the cells of "
            f"two real rows ({type(error).__name__}: {error}). Put columns that must agree with "
            "each other in one of `groups`. The verdict is not affected.",
            UserWarning,
            stacklevel=3,
        )
        return {}
    return {group: split_by_input(own, residuals, total) for group, (own, total) in totals.items()}


def _name_proxies(
    flagged: list[tuple[np.ndarray, np.ndarray]],
    features: Features,
    named: np.ndarray,
    alpha: float,
) -> list[str]:
    """Name the features that move a flagged group the way in which it was flagged."""
    others = np.unique(features.of_column[~named])
    parts = np.array([own[others] * np.sign(own.sum()) for own, _ in flagged])
    errors = np.array([own[others] for _, own in flagged])
    return [features.names[k] for k in others[find_proxies(parts, errors, alpha)]]


def _by_name(features: Features, values: np.ndarray) -> dict[str, float]:
    return dict(zip(features.names, values.tolist(), strict=True))
