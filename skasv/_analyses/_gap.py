"""Why a model's mean output differs between two tables."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._fit._choice import tags_of
from .._fit._engine import Engine
from .._fit._estimator import interrupts_get_through, is_fitted
from .._fit._learn import learn_engine
from .._fit._settings import Settings
from .._games._goals import for_outputs, is_list, target_columns
from .._games._output import predict
from .._results._explanation import GlobalExplanation
from .._table import Rows, check_container, check_index_unread
from ._gap_estimates import Fold, conditional_gap, marginal_gap
from ._gap_support import describe_missing_support
from ._gap_walks import Walker

MIN_ROWS = 10  # a spread measured on fewer rows says too little for an interval
# Each fold costs one fit of the sampler, and the correction makes up for its having half the rows.
N_FOLDS = 2


def explain_gap(
    estimator: Any,
    X_reference: Any,
    X_other: Any,
    *,
    causal_ordering: Any = None,
    direction: str = "distal",
    sampler: Any = "auto",
    groups: Any = None,
    categorical_features: Any = "from_dtype",
    target: Any = None,
    response_method: str = "auto",
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> GlobalExplanation:
    """Split the gap in a model's mean output between two groups or periods among the features.

    The values are the ASVs of the game whose worth u(S) is the mean, over the rows x of
    ``X_other``, of the reference's expected output given x_S. With causes first, a feature is
    credited if it depends on its causes differently in the two tables, and not if it only follows
    a cause that moved.

    The sampler's errors are measured on reference rows that it has not seen, and removed with
    weights that make those rows resemble the other table. So the values stay right when the
    sampler is somewhat wrong.

    Parameters
    ----------
    estimator : estimator or callable
        A fitted model, or a function from a table to predictions.
    X_reference : table of shape (n_reference_rows, n_columns)
        The rows to compare with. They should cover the range of the other table.
    X_other : table of shape (n_other_rows, n_columns)
    causal_ordering, direction, groups, categorical_features
        As in :class:`AsymmetricShapleyExplainer`.
    sampler : str or sampler, default="auto"
        Learned from ``X_reference``, unless it is already fitted. "marginal" credits only the
        inputs that the model reads, and always draws from ``X_reference``. For a linear model it
        gives the explained part of the Oaxaca-Blinder decomposition.
    target : class label, optional
        The class whose output is compared. None means ``classes_[1]`` for two classes.
    response_method, n_jobs, random_state, verbose
        As in :class:`AsymmetricShapleyExplainer`.

    Returns
    -------
    GlobalExplanation
        ``baseline`` is the mean output on ``X_reference`` and ``total`` that on ``X_other``; the
        values add up to the difference. ``std_errors`` count the rows of both tables and the draws.
        ``uncertainty`` adds the doubt about what is left of the sampler's errors.

    Warns
    -----
    UserWarning
        If many rows of ``X_other`` lie where ``X_reference`` has none.

    Examples
    --------
    The model reads only an effect, which has moved because its cause has:

    >>> import numpy as np
    >>> from skasv import explain_gap
    >>> cause, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> before = np.column_stack([cause, 2 * cause + noise])
    >>> after = before + [0.5, 1.0]
    >>> gap = explain_gap(
    ...     lambda X: X[:, 1], before, after, causal_ordering=[0, 1], sampler="gaussian",
    ...     random_state=0,
    ... )
    >>> gap.values.round(1) + 0
    array([1., 0.])
    """
    X_reference, X_other = check_container(X_reference), check_container(X_other)
    _check_inputs(estimator, X_reference, X_other, target)
    settings = Settings(
        estimator,
        causal_ordering=causal_ordering,
        direction=direction,
        sampler=sampler,
        groups=groups,
        categorical_features=categorical_features,
        target=target,
        response_method=response_method,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
    )
    with interrupts_get_through():
        # This is quick, so every refusal comes before a sampler is trained.
        engine, reference = learn_engine(replace(settings, sampler="marginal"), X_reference)[:2]
        other, column = _read_other(engine, X_other), _output_column(engine, target)
        baseline, total = (predict(engine.model, r)[:, column].mean() for r in (reference, other))
        if problem := describe_missing_support(reference, other, engine.game.seed):
            warnings.warn(problem, UserWarning, stacklevel=2)

        walker = Walker(engine.orders, engine.game.seed, n_jobs, verbose)
        if tags_of(sampler).marginal:
            gap = marginal_gap(walker, engine.game, len(reference), for_outputs(other, column))
            games = [engine.game]
        else:
            folds = _folds(settings, X_reference, X_other, column, engine.game.seed)
            gap = conditional_gap(walker, folds, reference, other, engine.features.of_column)
            games = [fold.game for fold in folds]

    classes = engine.model.classes
    return GlobalExplanation(
        values=gap.values,
        std_errors=gap.std_errors,
        uncertainty=gap.uncertainty,
        feature_names=list(engine.features.names),
        baseline=float(baseline),
        total=float(total),
        measure="mean output" + ("" if classes is None else f" for class {classes[column[0]]}"),
        order=np.argsort(engine.orders.before.sum(axis=0), kind="stable"),
        settings={
            "reference rows": f"{len(reference):,}",
            "other rows": f"{len(other):,}",
            "causal ordering": str(causal_ordering),
            "direction": direction,
            "sampler": " / ".join(dict.fromkeys(type(game.sampler).__name__ for game in games)),
            "response method": engine.model.method,
        },
        caveats=[problem] if problem else [],
        end_labels=("in the reference table", "in the other"),
    )


def _check_inputs(estimator: Any, X_reference: Any, X_other: Any, target: Any) -> None:
    if not is_fitted(estimator):
        raise ValueError(
            f"{type(estimator).__name__} is not fitted, and explain_gap has no y to train it on. "
            "Fit it first."
        )
    for name, X in {"X_reference": X_reference, "X_other": X_other}.items():
        if len(X) < MIN_ROWS:
            raise ValueError(
                f"{name} has {len(X)} rows, and a gap needs at least {MIN_ROWS} in each table. To "
                "compare single rows with the reference, use AsymmetricShapleyExplainer.explain."
            )
    if is_list(target):
        raise ValueError(f"target must be one class; got {target!r}. Call explain_gap for each.")


def _read_other(engine: Engine, X_other: Any) -> Rows:
    try:
        rows = Rows.read(engine.table, X_other)
    except ValueError as error:
        raise ValueError(
            f"X_other must have the columns of X_reference, which stands for fit here. {error}"
        ) from error
    check_index_unread(engine.model, rows)
    return rows


def _output_column(engine: Engine, target: Any) -> np.ndarray:
    column = target_columns(engine.model, target)
    if column is None:
        raise ValueError(
            f"The model has {engine.model.n_outputs} classes. Choose with `target` the one whose "
            "output is compared."
        )
    return column


def _folds(
    settings: Settings, X_reference: Any, X_other: Any, column: np.ndarray, seed: int
) -> list[Fold]:
    """Share out the rows of both tables among samplers that were fitted without them."""
    rng = np.random.default_rng(seed)
    is_given = not isinstance(settings.sampler, str) and is_fitted(settings.sampler)
    n_folds, folds = 1 if is_given else N_FOLDS, []
    of_reference, of_other = (rng.permutation(len(X)) % n_folds for X in (X_reference, X_other))
    for fold in range(n_folds):
        weights = None if is_given else (of_reference != fold).astype(float)
        seeded = replace(settings, random_state=int(rng.integers(2**31)))
        engine, reference = learn_engine(seeded, X_reference, None, weights)[:2]
        both = reference, _read_other(engine, X_other)
        ours, theirs = (for_outputs(rows, column).salted() for rows in both)
        folds.append(Fold(engine.game, ours, theirs, of_reference == fold, of_other == fold))
    return folds
