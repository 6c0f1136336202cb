"""One result from those of several refitted models, so that it carries the model's uncertainty.

The variance of one model's value, as an estimate of the value that unlimited training data would
give, has two parts (the law of total variance): the mean of the variances that the results state,
and the variance between their values. Neither is divided by the number of results, since refitting
on the same rows adds no evidence.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ._errors import POOLED
from ._explanation import Explanation
from ._global_explanation import GlobalExplanation
from .display._names import format_value
from .rows._joining import check_comparable, join_settings, shared_array
from .rows._own_rows import untrimmed_data

Poolable = TypeVar("Poolable", Explanation, GlobalExplanation)


def pool(results: Iterable[Poolable]) -> Poolable:
    """Join the results of refitted models into one, whose uncertainty counts their spread.

    Every other result takes its model as given. To see how much a value owes to the luck of the
    training rows, refit the model on bootstrap samples of them, explain the same rows with each,
    and pool the results. Pass one fitted sampler to all the explainers, which spares fitting it
    again and keeps its error from being counted twice.

    Models fitted on the training parts of k folds share most of their rows. They differ less than
    models of fresh tables would, by a factor of about ``sqrt(k - 1)``, so the bootstrap is safer.

    Parameters
    ----------
    results : list of Explanation, or list of GlobalExplanation
        Two or more results of ``explain``, of ``explain_global`` or of ``explain_gap``, with the
        same features and classes. Explanations must be of the same rows.

    Returns
    -------
    Explanation or GlobalExplanation
        Its values and both ends of their sum are the means of the results'. The square of its
        ``uncertainty`` is the mean of their squares, plus the variance between their values. Its
        ``std_errors`` are the root mean square of theirs. ``settings["pooled"]`` says how many
        there were.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.utils import resample
    >>> import skasv
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 2))
    >>> y = 2 * X[:, 0] + rng.normal(size=50)
    >>> results = []
    >>> for seed in range(10):
    ...     model = LinearRegression().fit(*resample(X, y, random_state=seed))
    ...     explainer = skasv.AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    ...     results.append(explainer.explain(X[:1]))
    >>> results[0].uncertainty  # exact, for this one model
    array([[0., 0.]])
    >>> pooled = skasv.pool(results)
    >>> bool((pooled.uncertainty > 0).all()), pooled.settings["pooled"]
    (True, '10 results')
    """
    members = _check(results)
    first = members[0]

    def stacked(name: str) -> np.ndarray:
        return np.array([getattr(member, name) for member in members])

    def shared(name: str) -> np.ndarray | None:
        return shared_array(getattr(member, name) for member in members)

    values = stacked("values")
    variance = (stacked("uncertainty") ** 2).mean(axis=0) + values.var(axis=0, ddof=1)
    caveats = dict.fromkeys(caveat for member in members for caveat in member.caveats)
    settings = join_settings([member.settings for member in members])
    pooled: dict[str, Any] = {
        "values": values.mean(axis=0),
        # Explainers with one seed share their draws, so that noise need not average out.
        "std_errors": np.sqrt((stacked("std_errors") ** 2).mean(axis=0)),
        "uncertainty": np.sqrt(variance),
        "settings": settings | {POOLED: f"{len(members)} results"},
        "caveats": list(caveats),
    }
    if isinstance(first, Explanation):
        pooled |= {name: stacked(name).mean(axis=0) for name in ("base_values", "predictions")}
        pooled |= {"layer_of_feature": shared("layer_of_feature"), "data": untrimmed_data(first)}
    else:
        pooled |= {name: float(stacked(name).mean()) for name in ("baseline", "total")}
        pooled["order"] = shared("order")
    return replace(first, **pooled)


def _check(results: Any) -> list[Any]:
    """Return the results as a list, or refuse those whose mean would have no meaning."""
    if not isinstance(results, Iterable) or isinstance(results, Explanation | Mapping):
        raise TypeError(f"pool takes a list of results; got a {type(results).__name__}.")
    members = list(results)
    kinds = {type(member) for member in members}
    if len(kinds) > 1 or not kinds <= {Explanation, GlobalExplanation}:
        raise TypeError(
            "pool takes results of one kind: of explain, of explain_global or of explain_gap; got "
            f"{sorted(kind.__name__ for kind in kinds)}."
        )
    if len(members) < 2:
        raise ValueError(f"pool needs two or more results to see a spread; got {len(members)}.")
    if any(POOLED in member.settings for member in members):
        raise ValueError("Some results are pooled already. Pool all the single ones in one call.")
    check_comparable(members, "result")

    for k, member in enumerate(members):
        if mismatch := _mismatch(member, members[0]):
            aspect, remedy = mismatch
            raise ValueError(f"Result {k} has other {aspect} than result 0. {remedy}")
    return members


def _mismatch(result: Any, first: Any) -> tuple[str, str] | None:
    """Return what the two results differ in and the remedy, or None if they can be pooled."""
    if isinstance(result, GlobalExplanation):
        if (result.measure, *result.end_labels) != (first.measure, *first.end_labels):
            return "units", "Pool gaps apart from global ASVs, with the same `loss` and `target`."
    elif _cells(result) != _cells(first):
        return "rows", "Explain the same rows with each model, or join different ones with concat."
    elif result.values.shape != first.values.shape or not np.array_equal(
        result.targets, first.targets
    ):
        return "classes", "Explain the same class with each model, by setting `target`."
    return None


def _cells(explanation: Explanation) -> list[str]:
    """Return the cells as text, in which missing ones equal each other."""
    return list(map(format_value, explanation.feature_values.flat))
