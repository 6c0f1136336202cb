"""The numbers in each kind of result.

The plots are written for these classes. The public results add frames, text and pages to them,
and so can draw their own plots.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ._display import Column, declared_levels, read_column, shorten
from ._importance import mean_absolute, mean_signed
from ._own_rows import OwnRows, untrimmed_data
from ._uncertain import Uncertain, noise_of, shown_errors


@dataclass(frozen=True, eq=False, repr=False)
class LocalValues(Uncertain):
    """The fields of ``Explanation``."""

    values: np.ndarray
    std_errors: np.ndarray
    base_values: np.ndarray
    predictions: np.ndarray
    feature_names: list[str]
    data: Any
    feature_values: np.ndarray
    targets: np.ndarray | None = None
    index: Any = None
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]
    n_omitted: int = 0
    feature_of_column: np.ndarray | None = None
    layer_of_feature: np.ndarray | None = None
    is_categorical: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"data": self.data, "index": self.index}

    def __len__(self) -> int:
        return len(self.values)

    def for_target(self, label: Any) -> Self:
        """Pick one class out of an explanation of several.

        Parameters
        ----------
        label : object
            A class label from ``targets``, not a position.

        Returns
        -------
        Explanation
            With values of shape (n_rows, n_features).
        """
        if self.targets is None:
            raise ValueError("This explanation has no classes to pick from; use it as it is.")
        matches = [k for k, target in enumerate(self.targets.tolist()) if target == label]
        if self.values.ndim == 2:
            if len(matches) == len(self):
                return self
            raise ValueError(
                f"This explanation holds one class per row, and that is not always {label!r}. "
                f"Explain the rows with target={label!r}, or with a list of classes."
            )
        if not matches:
            raise ValueError(
                f"Class {label!r} was not explained. "
                f"Choose from {shorten(repr(self.targets.tolist()), 200)}."
            )
        k = matches[0]
        return replace(
            self,
            data=untrimmed_data(self),
            values=self.values[..., k],
            std_errors=self.std_errors[..., k],
            uncertainty=self.uncertainty[..., k],
            base_values=self.base_values[:, k],
            predictions=self.predictions[:, k],
            targets=self.targets[[k]].repeat(len(self)),
        )

    def mean_absolute(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's mean absolute ASV, without the part that is noise of the draws.

        ``abs(values).mean(axis=0)`` overstates a weak feature, since noise of either sign adds
        to it. Learned values have no such noise, and count as they are.

        Returns
        -------
        means, errors : ndarray of shape (n_features,) or (n_features, n_targets)
            The standard errors count the choice of rows, the doubt about how much was noise,
            and the part of ``uncertainty`` that does not average out over rows.
        """
        return mean_absolute(self.values, noise_of(self), shown_errors(self))

    def _classes(self) -> list[str]:
        labels = range(self.values.shape[2]) if self.targets is None else self.targets
        return [str(label) for label in labels]

    def _per_class(self) -> list[Self]:
        """Return one explanation with 2-D values for each class, or this one if it has them."""
        if self.values.ndim == 2:
            return [self]
        labels = np.arange(self.values.shape[2]) if self.targets is None else self.targets
        labelled = replace(self, targets=labels)
        return [labelled.for_target(label) for label in labels.tolist()]

    def _column(self, feature: int) -> Column:
        levels = declared_levels(untrimmed_data(self), self.feature_names[feature])
        return read_column(self.feature_values[:, feature], levels)

    def _rest(self, kept: np.ndarray) -> tuple[int, np.ndarray]:
        """Return how many features are not among ``kept``, and the sum of their ASVs."""
        others = np.delete(self.values, kept, axis=1)
        total = others.sum(axis=1)
        if self.n_omitted:
            total = total + self.predictions - self.base_values - self.values.sum(axis=1)
        return others.shape[1] + self.n_omitted, total


# Set here, since in the class the dataclass would take them for the fields' defaults.
LocalValues.data, LocalValues.index = OwnRows("data"), OwnRows("index")


@dataclass(frozen=True, eq=False, repr=False)
class GlobalValues(Uncertain):
    """The fields of ``GlobalExplanation``."""

    values: np.ndarray
    std_errors: np.ndarray
    feature_names: list[str]
    baseline: float
    total: float
    measure: str = "accuracy"
    order: np.ndarray | None = None
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]
    end_labels: tuple[str, str] = ("with no features", "with all")


@dataclass(frozen=True, eq=False, repr=False)
class PathValues(Uncertain):
    """The fields of ``PathExplanation``."""

    values: np.ndarray
    std_errors: np.ndarray
    explanation: LocalValues
    marginal_values: np.ndarray
    marginal_std_errors: np.ndarray
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]

    @property
    def feature_names(self) -> list[str]:
        """The names along both axes of a row's table."""
        return self.explanation.feature_names

    def __len__(self) -> int:
        return len(self.values)

    def for_target(self, label: Any) -> Self:
        """Pick one class out of the paths of several.

        Parameters
        ----------
        label : object
            A class label from ``explanation.targets``, not a position.

        Returns
        -------
        PathExplanation
            With values of shape (n_rows, n_features, n_features).
        """
        explanation = self.explanation.for_target(label)
        if self.values.ndim == 3:
            return self
        position = np.asarray(self.explanation.targets).tolist().index(label)
        return self._part((..., position), explanation)

    def _per_class(self) -> list[Self]:
        if self.values.ndim == 3:
            return [self]
        return [self._part((..., k), part) for k, part in enumerate(self.explanation._per_class())]

    def _part(self, key: Any, explanation: LocalValues) -> Self:
        arrays = ("values", "std_errors", "uncertainty", "marginal_values", "marginal_std_errors")
        parts = {name: getattr(self, name)[key] for name in arrays}
        return replace(self, explanation=explanation, **parts)

    def _summary(self, signed: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the means over rows, with errors, of the table, the ASVs and the marginal ones."""
        asvs, mean = self.explanation, mean_signed if signed else mean_absolute
        return [
            mean(self.values, self.std_errors, shown_errors(self)),
            mean(asvs.values, noise_of(asvs), shown_errors(asvs)),
            mean(self.marginal_values, self.marginal_std_errors, self.marginal_std_errors),
        ]
