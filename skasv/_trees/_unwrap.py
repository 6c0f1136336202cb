"""Find the models inside an estimator, and the steps that lead to them.

Wrappers are recognised by their exact class. A subclass may predict in its own way, so it is
called as a black box.
"""

from typing import Any, NamedTuple

import numpy as np

from ._read import CALLED, Arrays, Unreadable
from ._readers import READERS, Reader
from ._sources import library_name

SEARCHES = {"GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"}
THRESHOLDS = {"FixedThresholdClassifier", "TunedThresholdClassifierCV"}


class CalledReader(Reader):
    """Stands for any other model of scikit-learn after some steps, which can then be folded."""

    names = ()

    def read(self, model: Any) -> Arrays:
        return Arrays(np.arange(model.n_features_in_), np.zeros(1), CALLED)


class Parts(NamedTuple):
    """Fitted transformers, the model at their end, and the calibration of its response, if any."""

    steps: list[Any]
    final: Any
    reader: Reader
    calibrated: Any = None

    def prepare(self, X: Any) -> Any:
        """Run a table through the steps."""
        for step in self.steps:
            X = step.transform(X)
        return X


def unwrap(estimator: Any, steps: tuple[Any, ...] = ()) -> list[Parts]:
    """Return the parts of each member, looking through Pipelines, searches and other wrappers."""
    name = library_name(estimator)
    for reader in READERS:
        if name in reader.names:
            return [Parts(list(steps), estimator, reader)]
    if name == "sklearn.FrozenEstimator":
        return unwrap(estimator.estimator, steps)
    if name.removeprefix("sklearn.") in SEARCHES:
        return unwrap(estimator.best_estimator_, steps)
    if name.removeprefix("sklearn.") in THRESHOLDS:  # they change only labels, which are not read
        return unwrap(getattr(estimator, "estimator_", estimator.estimator), steps)
    if name == "sklearn.Pipeline":
        *earlier, last = (step for _, step in estimator.steps)
        earlier = [step for step in earlier if step is not None and not isinstance(step, str)]
        return unwrap(last, (*steps, *earlier))
    if name == "sklearn.CalibratedClassifierCV" and (members := _members(estimator, steps)):
        return members
    if steps and name.startswith("sklearn."):
        return [Parts(list(steps), estimator, CalledReader())]
    raise Unreadable(f"{name} is not a tree ensemble or linear model that skasv can read.")


def _members(estimator: Any, steps: tuple[Any, ...]) -> list[Parts]:
    """Return the models of a calibrated classifier, or nothing unless all can be read."""
    members = []
    for calibrated in estimator.calibrated_classifiers_:
        try:
            inner, *more = unwrap(calibrated.estimator, steps)
        except Unreadable:
            return []
        if more or inner.calibrated or isinstance(inner.reader, CalledReader):
            return []
        members.append(inner._replace(calibrated=calibrated))
    return members
