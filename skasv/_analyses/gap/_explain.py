"""Why a model's mean output differs between two tables."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..._fit._choice import tags_of
from ..._fit._engine import Engine
from ..._fit._estimator import is_fitted
from ..._fit._learn import learn_engine
from ..._fit._settings import Settings
from ..._games._goals import is_list, target_columns
from ..._games._output import OutputGame, predict
from ..._results import GlobalExplanation, count, format_number, versions_of
from ..._table import Rows, check_container, check_index_unread
from ..._utils._parallel import Workers
from ...ordering._orders import load_orders
from .._local import as_typed
from ._estimates import Gap, estimate_gap
from ._groups import MIN_ROWS, deal_folds, rank_rows, read_groups
from ._markers import credit_markers, marker_columns, novel_cells, without_features
from ._rounds import GapRounds, Tables
from ._support import describe_missing_support
from ._walks import Walker

# Each fold costs one fit of the sampler, and the weights make up for its having half the rows.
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
    max_evals: int | str = "auto",
    tol: float | None = None,
    row_groups: Any = None,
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

    A column that is constant in each table and differs between them gets the model's direct use of
    it, and the other features share the rest as if it were not there. In a row with a level that
    the reference lacks, the feature that holds it gets all that is left at its turn.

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
    max_evals : int or "auto", default="auto"
        The most model evaluations for one row, on average. "auto" draws until the noise is small
        beside the error that comes from the rows, or for about eight million evaluations in all.
    tol : float, optional
        Stop once the noise of the draws is below this for every feature, or at ``max_evals``.
    row_groups : pair of array-like, optional
        For each table, one label per row, such as a customer's number. Rows with one label count
        as one piece of evidence, even across the tables. None looks for repeats in the rows.
    response_method, n_jobs, random_state, verbose
        As in :class:`AsymmetricShapleyExplainer`.

    Returns
    -------
    GlobalExplanation
        ``baseline`` is the mean output on ``X_reference`` and ``total`` that on ``X_other``; the
        values add up to the difference. ``std_errors`` count the rows of both tables and the draws.
        ``uncertainty`` adds an allowance for what is left of the sampler's errors.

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
        max_evals=max_evals,
        tol=tol,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
    )
    # This is quick, so every refusal comes before a sampler is trained.
    engine, reference = learn_engine(replace(settings, sampler="marginal"), X_reference)[:2]
    given, column = _read_other(engine, X_other), _output_column(engine, target)
    group_of, seed = read_groups(row_groups, reference, given), engine.game.seed
    of_column, is_marker = engine.features.of_column, marker_columns(reference, given)

    walker = Walker(engine.orders, seed, Workers(n_jobs))
    other, direct = credit_markers(walker, engine.model, column[0], reference, given, of_column)
    only_marks = np.bincount(of_column, ~is_marker) == 0
    walker = replace(walker, orders=load_orders(without_features(engine.ordering, only_marks)))
    if problem := describe_missing_support(reference, other, seed):
        warnings.warn(problem, UserWarning, stacklevel=2)

    outputs = np.vstack([predict(engine.model, rows) for rows in (reference, other)])
    is_marginal, games = tags_of(sampler).marginal, [engine.game]
    is_given = not isinstance(sampler, str) and is_fitted(sampler)
    ranked = rank_rows(reference, other, outputs)
    n_folds = 1 if is_marginal or is_given else N_FOLDS
    fold_of = deal_folds(group_of, ranked, len(reference), n_folds)
    if not is_marginal:
        games, reference = _cross_fit(settings, X_reference, fold_of, group_of, seed)
        other = Rows.read(reference.table, other.native())  # a fitted sampler has its own codes
    novel = np.zeros(direct.shape, dtype=bool)
    if not is_marginal:
        np.logical_or.at(novel.T, of_column, novel_cells(reference, other).T)
    tables = Tables(reference, other, column, outputs[:, column[0]], ranked, group_of, novel)
    rounds = GapRounds(walker, tables, games, fold_of, None if is_marginal else of_column)
    gap = estimate_gap(rounds, direct, settings)

    classes, names = engine.model.classes, np.array(engine.features.names, dtype=object)
    return GlobalExplanation(
        values=gap.values,
        std_errors=gap.std_errors,
        uncertainty=gap.uncertainty,
        feature_names=list(names),
        baseline=float(tables.outputs[: len(reference)].mean()),
        total=float(tables.outputs[len(reference) :].mean() + direct.mean(axis=0).sum()),
        measure="mean output" + ("" if classes is None else f" for class {classes[column[0]]}"),
        order=np.argsort(engine.orders.before.sum(axis=0), kind="stable"),
        settings=_describe(settings, games, np.split(group_of, [len(reference)]), gap),
        caveats=([problem] if problem else []) + _caveats(names, of_column[is_marker], novel),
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


def _cross_fit(
    settings: Settings, X: Any, fold_of: np.ndarray, group_of: np.ndarray, seed: int
) -> tuple[list[OutputGame], Rows]:
    """Return for each fold a game that was fitted without it, and the reference's rows."""
    rng, games, ours = np.random.default_rng(seed), [], slice(X.shape[0])
    for fold in range(fold_of.max() + 1):
        weights = (fold_of[ours] != fold).astype(float) if fold_of.any() else None
        seeded = replace(settings, random_state=int(rng.integers(2**31)))
        engine, reference = learn_engine(seeded, X, None, weights, group_of[ours])[:2]
        games.append(engine.game)
    return games, reference


def _describe(
    settings: Settings, games: list[OutputGame], groups: list[np.ndarray], gap: Gap
) -> dict[str, str]:
    def extent(own: np.ndarray) -> str:
        n_groups = len(np.unique(own))
        return f"{len(own):,}" + f", in {n_groups:,} groups" * (n_groups < len(own))

    noise = format_number(gap.noise.max())
    return {
        "model": type(settings.estimator).__name__,
        "reference rows": extent(groups[0]),
        "other rows": extent(groups[1]),
        "causal ordering": as_typed(settings.causal_ordering),
        "direction": settings.direction,
        "sampler": " / ".join(dict.fromkeys(type(game.sampler).__name__ for game in games)),
        "response method": games[0].model.method,
        "values": f"sampled along {count(gap.n_orders, 'order')} a row, largest noise {noise}",
        "versions": versions_of(settings.estimator),
    }


def _caveats(names: np.ndarray, markers: np.ndarray, novel: np.ndarray) -> list[str]:
    caveats = []
    if len(markers):
        caveats.append(
            f"The tables are marked by {list(names[np.unique(markers)])}. That gets the model's "
            "direct use of it, and the other features share the rest as if it were not there."
        )
    if novel.any():
        caveats.append(
            f"In {count(novel.any(axis=1).sum(), 'row')}, {list(names[novel.any(axis=0)])} has a "
            "level that the reference lacks. It is credited with all that follows it in those rows."
        )
    return caveats
