"""What the training table looked like, and the check of every later table against it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ._columns import TIMES, Column, align_column, learn_column
from ._containers import ArrayColumns, library_of, operations
from ._gate import check_same_names
from ._times import TimeGrid, zone_name


@dataclass(frozen=True)
class Table:
    """The container, names, dtypes and levels of the training table.

    ``shape`` is that of one row. Estimators store ``state``, which holds no class of ours.
    """

    library: str
    shape: tuple[int, ...]
    names: list[Any] | None
    columns: list[Column]

    @classmethod
    def learn(cls, X: Any, categorical: np.ndarray | None = None) -> Self:
        """Describe a checked table; ``categorical`` marks columns of numbers that are labels."""
        library = library_of(X)
        ops = operations(library)
        names = ops.names(X)
        columns = []
        for k, column in enumerate(ops.split(X)):
            declared = categorical is not None and categorical[k]
            columns.append(learn_column(ops, column, names[k] if names else k, declared))
        return cls(library, tuple(X.shape[1:]), names, columns)

    @staticmethod
    def names_of(X: Any) -> list[Any] | None:
        """Return the column names of a checked table, or None for an array."""
        return operations(library_of(X)).names(X)

    @property
    def state(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in self.__dataclass_fields__}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.state.values())

    @cached_property
    def ops(self) -> ArrayColumns:
        return operations(self.library)

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each categorical column, and 0 for each numeric one."""
        return np.array([len(c["keys"]) if c["decoding"] == "levels" else 0 for c in self.columns])

    @cached_property
    def dates(self) -> dict[int, str | None]:
        """The position of each column whose codes are seconds since 1970, and its time zone.

        A zone has a name such as "Europe/Oslo" or "+02:00", and is None for naive dates.
        """
        return {
            k: zone_name(self.ops.values(self.ops.take(c["support"], np.array([0])))[0])
            for k, c in enumerate(self.columns)
            if c["decoding"] == "nearest" and c["holds"] in ("dates", "dates with a time zone")
        }

    @cached_property
    def time_grids(self) -> dict[int, TimeGrid]:
        """For each column of dates or durations, the resolution that training showed."""
        grids = {}
        for k, learned in enumerate(self.columns):
            if learned["decoding"] != "nearest" or learned["holds"] not in TIMES:
                continue
            present = ~np.isnan(learned["keys"])
            if self.ops.kind(learned["support"]) == "time":
                times = self.ops.times(learned["support"])[present]
            else:
                fraction, whole = np.modf(learned["keys"][present])
                ticks = whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
                times = ticks.view("M8[us]" if k in self.dates else "m8[us]")
            grids[k] = TimeGrid.learn(times, self.dates.get(k))
        return grids

    @cached_property
    def _codes_of_levels(self) -> dict[int, dict[Any, int]]:
        return {
            k: {key: code for code, key in enumerate(self.columns[k]["keys"])}
            for k in np.flatnonzero(self.n_levels).tolist()
        }

    def align(self, X: Any) -> list[Any]:
        """Return the columns of a checked table, in the training container and dtypes."""
        if tuple(X.shape[1:]) != self.shape:
            raise ValueError(f"Each row of X has shape {X.shape[1:]}, but had {self.shape} in fit.")
        library = library_of(X)
        check_same_names(operations(library).names(X), self.names)
        columns = operations(library).split(X)
        if library != self.library:
            columns = [self.ops.adopt(operations(library).export(column)) for column in columns]
        return [align_column(self.ops, *pair) for pair in zip(columns, self.columns, strict=True)]

    def encode(self, columns: list[Any]) -> np.ndarray:
        """Return aligned columns as float64 codes, with -1 for a level not seen in training."""
        codes = np.empty((len(columns[0]), len(columns)))
        for k, column in enumerate(columns):
            if self.n_levels[k]:
                code_of = self._codes_of_levels[k]
                codes[:, k] = [code_of.get(value, -1) for value in self.ops.values(column)]
            else:
                codes[:, k] = self.ops.numbers(column)
        return codes

    def check_draws(self, codes: np.ndarray) -> np.ndarray:
        """Refuse level codes from a user's sampler that mean nothing, and round its integers."""
        for k, learned in enumerate(self.columns):
            drawn = codes[..., k]
            if self.n_levels[k]:
                if not ((drawn >= 0) & (drawn < self.n_levels[k]) & (drawn % 1 == 0)).all():
                    raise ValueError(
                        f"The sampler drew a code for column {learned['name']!r} that is not one "
                        f"of 0 to {self.n_levels[k] - 1}."
                    )
            elif self.ops.kind(learned["support"]) == "integer":
                np.rint(drawn, out=drawn)
        return codes

    @cached_property
    def _limits(self) -> np.ndarray | None:
        """The least and greatest code of each column, if some column holds integers."""
        limits = np.tile([[-np.inf], [np.inf]], len(self.columns))
        for k, learned in enumerate(self.columns):
            like = learned["support"]
            if learned["decoding"] == "cast" and self.ops.kind(like) == "integer":
                dtype = getattr(like, "dtype", None)
                if not isinstance(dtype, np.dtype):
                    dtype = np.asarray(self.ops.from_numbers(np.zeros(1), like)).dtype
                # The greatest 64-bit integers are no floats, and would be rounded upwards.
                beyond = float(np.iinfo(dtype).max + 1)
                limits[:, k] = np.iinfo(dtype).min, np.floor(np.nextafter(beyond, 0))
        return limits if np.isfinite(limits).any() else None

    def clip(self, codes: np.ndarray) -> np.ndarray:
        """Keep drawn integers within their dtype, since a cast would wrap them around."""
        return codes if self._limits is None else codes.clip(*self._limits)

    def join(self, columns: list[Any]) -> Any:
        """Put columns together in the container that the model was trained on."""
        joined = self.ops.join(columns, self.names)
        return joined.reshape(-1, *self.shape) if self.library == "numpy" else joined

    def same_layout(self, other: "Table") -> bool:
        """Tell whether the two have the same container, names and dtypes."""
        if (self.library, self.shape, self.names) != (other.library, other.shape, other.names):
            return False
        pairs = zip(self.columns, other.columns, strict=True)
        return all(self.ops.same_dtype(own["support"], theirs["support"]) for own, theirs in pairs)
