"""``explain_gap``: the ASVs of the difference in a model's mean output between two tables."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..._fit._choice import tags_of
from ..._fit._estimator import is_fitted
from ..._fit._learn import learn_engine
from ..._fit._settings import Settings
from ..._games._output import OutputGame, predict
from ..._results import GlobalExplanation, count, format_number, name_sampler, versions_of
from ..._table import Rows, check_container
from .._local import as_typed
from ._draws import PairedDraws
from ._estimator import Gap, estimate_gap
from ._inputs import (
    Tables,
    check_inputs,
    deal_folds,
    rank_rows,
    read_other,
    read_row_groups,
    read_target,
)
from ._overlap import (
    credit_markers,
    describe_missing_support,
    marker_columns,
    novel_features,
    orders_without_markers,
    reset_markers,
)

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

    The values are the ASVs of the game whose value u(S) is the mean, over the rows x of
    ``X_other``, of the reference's expected output given x_S. With causes first, a feature is
    credited if it depends on its causes differently in the two tables, and not if it only follows
    a cause that moved.

    The sampler's errors are measured on reference rows that it has not seen, and removed with
    weights that make those rows resemble the other table. So the values stay right when the
    sampler is somewhat wrong.

    A column that is constant in each table and differs between them gets the effect of changing it
    alone, and the other features share the rest of the gap. In a row with a level that the
    reference lacks, the feature that holds it gets all that is left at its turn.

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
        The most model evaluations for one row, on average, but enough for two orders. "auto"
        draws until the noise is small beside the error that comes from the rows, or for about
        eight million evaluations in all.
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
        ``uncertainty`` adds an allowance for what is left of the sampler's errors. Both take the
        model as given; :func:`pool` adds the spread of refitted models.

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
    X_reference = check_container(X_reference)
    X_other = check_container(X_other)
    check_inputs(estimator, X_reference, X_other, target)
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
    # The marginal sampler learns nothing, so every refusal comes before any costly work.
    engine, reference = learn_engine(replace(settings, sampler="marginal"), X_reference)[:2]
    other = read_other(engine, X_other)
    output = read_target(engine, target)
    row_groups = read_row_groups(row_groups, reference, other)
    of_column = engine.features.of_column
    seed = engine.game.seed

    is_marker = marker_columns(reference, other)
    direct = credit_markers(engine, output, reference, other, is_marker)
    other = reset_markers(other, reference, is_marker)
    if missing_support := describe_missing_support(reference, other, seed):
        warnings.warn(missing_support, UserWarning, stacklevel=2)

    outputs = np.vstack([predict(engine.model, rows) for rows in (reference, other)])
    ranked = rank_rows(reference, other, outputs)
    if tags_of(sampler).marginal:
        games = [engine.game]
        fold_of_row = np.zeros(len(ranked), dtype=int)
        is_novel = np.zeros(direct.shape, dtype=bool)
    else:
        came_fitted = not isinstance(sampler, str) and is_fitted(sampler)
        fold_of_row = deal_folds(row_groups, ranked, len(reference), 1 if came_fitted else N_FOLDS)
        games, reference = _cross_fit(settings, X_reference, fold_of_row, row_groups, seed)
        other = Rows.read(reference.table, other.native())  # each kind of sampler has its own codes
        is_novel = novel_features(reference, other, of_column)
    tables = Tables(reference, other, output, outputs[:, output], row_groups, ranked, is_novel)

    orders = orders_without_markers(engine, is_marker)
    draws = PairedDraws(tables, games, fold_of_row, orders, seed, n_jobs)
    gap = estimate_gap(tables, draws, of_column, direct, settings)

    classes = engine.model.classes
    names = np.array(engine.features.names, dtype=object)
    of_reference, of_other = np.split(tables.outputs, [len(reference)])
    caveats = [missing_support] if missing_support else []
    caveats += _caveats(names, of_column[is_marker], is_novel)
    return GlobalExplanation(
        values=gap.values,
        std_errors=gap.std_errors,
        uncertainty=gap.uncertainty,
        feature_names=list(names),
        baseline=float(of_reference.mean()),
        total=float(of_other.mean() + direct.mean(axis=0).sum()),
        measure="mean output" + ("" if classes is None else f" for class {classes[output]}"),
        order=np.argsort(engine.orders.before.sum(axis=0), kind="stable"),
        settings=_describe(settings, games, tables, gap),
        caveats=caveats,
        end_labels=("in the reference table", "in the other"),
    )


def _cross_fit(
    settings: Settings, X: Any, fold_of_row: np.ndarray, row_groups: np.ndarray, seed: int
) -> tuple[list[OutputGame], Rows]:
    """Return for each fold a game that was fitted without it, and the reference's rows.

    A fold is left out by weights of zero, so that all games share the codes of the whole table.
    """
    rng = np.random.default_rng(seed)
    fold_of_row = fold_of_row[: X.shape[0]]
    games = []
    for fold in range(fold_of_row.max() + 1):
        weights = (fold_of_row != fold).astype(float) if fold_of_row.any() else None
        seeded = replace(settings, random_state=int(rng.integers(2**31)))
        engine, reference = learn_engine(seeded, X, None, weights, row_groups[: X.shape[0]])[:2]
        games.append(engine.game)
    return games, reference


def _describe(
    settings: Settings, games: list[OutputGame], tables: Tables, gap: Gap
) -> dict[str, str]:
    def extent(row_groups: np.ndarray) -> str:
        n_groups = len(np.unique(row_groups))
        return f"{len(row_groups):,}" + f", in {n_groups:,} groups" * (n_groups < len(row_groups))

    of_reference, of_other = np.split(tables.row_groups, [len(tables.reference)])
    orders = count(gap.n_orders, "order")
    return {
        "model": type(settings.estimator).__name__,
        "reference rows": extent(of_reference),
        "other rows": extent(of_other),
        "causal ordering": as_typed(settings.causal_ordering),
        "direction": settings.direction,
        "sampler": " / ".join(dict.fromkeys(name_sampler(game.sampler) for game in games)),
        "response method": games[0].model.method,
        "values": f"sampled along {orders} a row, largest noise {format_number(gap.noise.max())}",
        "versions": versions_of(settings.estimator),
    }


def _caveats(names: np.ndarray, markers: np.ndarray, is_novel: np.ndarray) -> list[str]:
    caveats = [
        f"{name!r} tells the two tables apart. Its value is the effect of changing that column "
        "alone, and the other features share the rest of the gap."
        for name in names[np.unique(markers)]
    ]
    if is_novel.any():
        rows = count(is_novel.any(axis=1).sum(), "row")
        caveats.append(
            f"In {rows}, {list(names[is_novel.any(axis=0)])} has a level that the reference "
            "lacks. It is credited with all that follows it in those rows."
        )
    return caveats
