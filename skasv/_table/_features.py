"""Features, the players of the game: single columns, time steps, or declared groups of them.

Each feature gets one Shapley value, and its columns are always known or hidden together. This
module also finds the columns and features that users name in parameters.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._utils._arguments import as_list
from ._libraries import is_missing

MAX_FEATURES = 2000


def _positions(keys: list[Any], labels: list[Any], parameter: str, others: list[str]) -> list[int]:
    """Find columns by name, or by position unless the names are themselves integers."""
    position_of = dict(zip(labels, range(len(labels)), strict=True))
    by_position = not any(issubclass(kind, Integral) for kind in set(map(type, labels)))

    def find(key: Any) -> int:
        if isinstance(key, Hashable) and not isinstance(key, bool | np.bool_):
            if key in position_of:
                return position_of[key]
            if by_position and isinstance(key, Integral) and 0 <= int(key) < len(labels):
                return int(key)
        raise _unknown(key, labels, parameter, others)

    return [find(key) for key in keys]


def _unknown(key: Any, labels: list[Any], parameter: str, others: list[str]) -> ValueError:
    choices = {str(label).casefold(): label for label in [*labels, *others]}
    nearest = get_close_matches(str(key).casefold(), choices, n=1, cutoff=0.5)
    hint = f"Did you mean {choices[nearest[0]]!r}? " if nearest and isinstance(key, str) else ""
    shown = ", ".join(map(repr, labels[:20])) + (", ..." if len(labels) > 20 else "")
    return ValueError(
        f"{parameter} names {key!r}, which is not in X. {hint}"
        f"Its {len(labels)} columns are {shown}."
    )


@dataclass(frozen=True)
class Features:
    """Which feature each column belongs to.

    ``labels`` name the entries of X's second axis, each of which spans ``n_channels`` columns.
    ``of_label`` gives each entry's feature, and ``group_names`` the features that are groups.
    """

    labels: list[Any]
    n_channels: int
    names: list[str]
    of_label: np.ndarray
    group_names: dict[Any, int]

    @classmethod
    def learn(cls, column_names: list[Any] | None, shape: tuple[int, ...], groups: Any) -> Self:
        """Find the features, from the shape of one row and the user's groups of columns."""
        labels = column_names or [f"x{k}" for k in range(shape[0])]
        if groups is not None and not isinstance(groups, Mapping):
            raise ValueError(
                f"groups must be a dict from a name to its columns; got a {type(groups).__name__}. "
                "Labels of rows go to the selector's fit(X, y, groups=...)."
            )
        group_of: dict[int, Any] = {}
        for group, members in (groups or {}).items():
            keys = as_list(members)
            if not keys:
                raise ValueError(f"The group {group!r} has no columns.")
            for member, position in zip(keys, _positions(keys, labels, "groups", []), strict=True):
                if position in group_of:
                    raise ValueError(
                        f"groups repeats {member!r}, in {group_of[position]!r} and {group!r}. A "
                        "column belongs to one feature."
                    )
                group_of[position] = group
        players = [group_of.get(k, label) for k, label in enumerate(labels)]
        for k, label in enumerate(labels):
            if k not in group_of and label in (groups or {}):
                raise ValueError(f"The group {label!r} has the name of another column. Rename it.")
        number = {player: k for k, player in enumerate(dict.fromkeys(players))}
        if len(number) > MAX_FEATURES:
            raise ValueError(
                f"X has {len(number):,} features, and the limit is {MAX_FEATURES:,}. Merge "
                "columns with `groups`, or select fewer."
            )
        return cls(
            labels=labels,
            n_channels=int(np.prod(shape[1:])),
            names=[str(player) for player in number],
            of_label=np.array([number[player] for player in players]),
            group_names={group: number[group] for group in groups or {}},
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def of_column(self) -> np.ndarray:
        return np.repeat(self.of_label, self.n_channels)

    def locate(self, key: Any, parameter: str) -> int:
        """Return the position of the feature that the user's ``parameter`` calls ``key``."""
        if isinstance(key, Hashable) and key in self.group_names:
            return self.group_names[key]
        (position,) = _positions([key], self.labels, parameter, list(self.group_names))
        feature = int(self.of_label[position])
        if feature in self.group_names.values():
            raise ValueError(
                f"{parameter} names {key!r}, which is part of the group {self.names[feature]!r}. "
                "Name the group."
            )
        return feature

    def mask(self, keys: Any, parameter: str) -> np.ndarray:
        """Return a mask over the features from a name, or from a list of names or positions."""
        mask = np.zeros(len(self), dtype=bool)
        mask[[self.locate(key, parameter) for key in as_list(keys)]] = True
        return mask

    def categorical_columns(self, declared: Any) -> np.ndarray:
        """Read ``categorical_features`` as a mask over the columns."""
        mask = np.zeros(len(self.labels), dtype=bool)
        by_dtype = declared is None or (isinstance(declared, str) and declared == "from_dtype")
        keys = [] if by_dtype else as_list(declared)
        if keys and all(isinstance(key, bool | np.bool_) for key in keys):
            if len(keys) != len(mask):
                raise ValueError(
                    f"categorical_features is a mask of length {len(keys)}, but X has "
                    f"{len(mask)} columns."
                )
            mask[:] = keys
        else:
            mask[_positions(keys, self.labels, "categorical_features", [])] = True
        return np.repeat(mask, self.n_channels)

    def display_values(self, cells: np.ndarray) -> np.ndarray:
        """Return one value per row and feature; a feature of several columns becomes text."""
        of_column = self.of_column
        if len(of_column) == len(self):
            return cells
        shown = np.empty((len(cells), len(self)), dtype=object)
        for feature in range(len(self)):
            block = cells[:, of_column == feature]
            labels = [self.labels[k] for k in np.flatnonzero(self.of_label == feature)]
            shown[:, feature] = block[:, 0] if block.shape[1] == 1 else _describe(block, labels)
        return shown


def _describe(cells: np.ndarray, labels: list[Any]) -> list[str]:
    """Name the active column of a one-hot group; list the cells of any other."""
    active = cells == 1
    one_hot = (active | (cells == 0)).all() and (active.sum(axis=1) == 1).all()
    if one_hot and len(labels) == cells.shape[1]:
        return [str(labels[k]) for k in active.argmax(axis=1)]
    return [", ".join(map(_brief, row)) for row in cells]


def _brief(cell: Any) -> str:
    if is_missing(cell):
        return "missing"
    return f"{cell:.4g}" if isinstance(cell, float) else str(cell)
