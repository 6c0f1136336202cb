"""The test for unresolved discrimination (Sec. 4.2 of Frye, Rowat and Feige, 2020).

Two effects are tested, each with half of the significance level: the sensitive features' global
ASV, as in the paper, and each sensitive group's mean local ASV. Either one flags the model.
"""

from typing import Any

import numpy as np
from scipy.stats import t as student

from ..._fit._learn import learn_engine
from ..._fit._settings import Settings
from ..._games._goals import as_classifier, for_outputs, target_columns
from ..._games._output import OutputGame, predict
from ..._models._responses import probability_method
from ..._results import FairnessReport, name_sampler, versions_of
from ..._statistics._regression import Adjustment
from ..._table import check_container
from ..._utils._arguments import as_list
from ._global_asv import GlobalASV, global_asv
from ._group_asv import GroupTests, judge_groups
from ._inputs import AuditedTable, Thresholds, check_thresholds, read_table
from ._proxies import Split, find_proxies, split_by_input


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
    thresholds = check_thresholds(alpha, min_effect, min_asv)
    X = check_container(X)
    sensitive = as_list(sensitive)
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
    table = read_table(settings, X, y, sensitive, resolving, row_groups)

    # An unfitted model is trained on y in the shape that it was given.
    engine, rows = learn_engine(settings, X, y, groups=table.row_groups.labels)[:2]
    game = as_classifier(engine.game, table.labels)
    outputs = predict(game.model, rows)
    targets = target_columns(game.model, target)
    targets = np.arange(game.model.n_outputs) if targets is None else targets
    if not game.model.is_classifier:
        spread = float(table.labels.astype(float).std())
        thresholds = Thresholds(alpha, min_effect * 2 * spread, min_asv * spread**2)

    asv = global_asv(settings, table, game, engine.orders, rows, outputs)
    given = [table.covariates[k] for k in np.flatnonzero(table.columns_of(table.resolving))]
    adjustment = Adjustment(given, table.row_groups, game.seed)
    tests = judge_groups(
        adjustment, table.members, outputs[:, targets], thresholds.min_effect, alpha / 2
    )
    reported = targets[[tests.output]]
    splits = split_by_input(game, for_outputs(rows, reported), tests, n_jobs)
    return _report(table, game, outputs, targets, thresholds, asv, tests, splits)


def _report(
    table: AuditedTable,
    game: OutputGame,
    outputs: np.ndarray,
    targets: np.ndarray,
    thresholds: Thresholds,
    asv: GlobalASV,
    tests: GroupTests,
    splits: dict[Any, Split],
) -> FairnessReport:
    reach = student.isf(thresholds.alpha / 2, len(table.row_groups) - 1)
    asv_flagged = bool(asv.value - reach * asv.uncertainty > thresholds.min_asv)

    names = table.features.names
    others = np.setdiff1d(np.arange(len(names)), table.sensitive + table.resolving)
    flagged_splits = [splits[group] for group in tests.flagged if group in splits]
    proxies = find_proxies(flagged_splits, others, thresholds.alpha)

    output = outputs[:, targets[tests.output]]
    classes = [] if game.model.classes is None else game.model.classes[targets].tolist()

    def by_group(field: str) -> dict[Any, float]:
        disparities = tests.disparities.items()
        return {group: float(getattr(d, field)[tests.output]) for group, d in disparities}

    def by_name(values: np.ndarray) -> dict[str, float]:
        return dict(zip(names, values.tolist(), strict=True))

    return FairnessReport(
        discriminates=asv_flagged or bool(tests.flagged),
        asv=asv.value,
        std_error=asv.std_error,
        uncertainty=asv.uncertainty,
        asv_flagged=asv_flagged,
        measure=asv.measure,
        sampler=name_sampler(game.sampler),
        versions=versions_of(game.model.estimator),
        by_group=by_group("values"),
        group_std_errors=by_group("std_errors"),
        group_uncertainty=by_group("uncertainty"),
        overlap={group: disparity.overlap for group, disparity in tests.disparities.items()},
        raw_gap={
            group: float(output[rows].mean() - output.mean())
            for group, rows in table.members.items()
        },
        group_sizes={group: len(rows) for group, rows in table.members.items()},
        n_row_groups=len(table.row_groups),
        flagged_groups=tests.flagged,
        untested_groups=[group for group in table.members if group not in tests.tested],
        by_input={group: by_name(split.parts) for group, split in splits.items()},
        input_uncertainty={group: by_name(split.errors) for group, split in splits.items()},
        proxies=[names[k] for k in proxies],
        sensitive=[names[k] for k in table.sensitive],
        resolving=[names[k] for k in table.resolving],
        target=classes[tests.output] if classes else None,
        tested_targets=classes,
        alpha=thresholds.alpha,
        min_effect=thresholds.min_effect,
        min_asv=thresholds.min_asv,
    )
