"""What the training table looked like, and the check of every later table against it.

``Table`` is the one bridge between the user's frame and the float64 codes that samplers and games
work on. It is learned once in ``fit``, and holds a schema for each column but no row.
"""

from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np

from ._alignment import align_column, check_sort
from ._columns import (
    TIMES,
    ColumnSchema,
    codes_of_cells,
    encode_labels,
    encode_numbers,
    holds_dates_as_text,
    learn_column,
    restore_column,
    store_column,
)
from ._gate import check_same_names
from ._libraries import library_of, operations
from ._text import check_convention
from ._times import TimeGrid, zone_name


class Table:
    """The container, names, dtypes and levels of the training table. It never changes.

    ``shape`` is that of one row. Estimators store ``state``, and get the table back with
    ``Table(**state)``.
    """

    def __init__(
        self, library: str, shape: tuple[int, ...], names: list[Any] | None, columns: Iterable[Any]
    ):
        self.library = library
        self.shape = shape
        self.names = names
        self.ops = operations(library)
        self.columns: list[ColumnSchema] = [restore_column(self.ops, state) for state in columns]

    @classmethod
    def learn(cls, X: Any, categorical: np.ndarray | None = None, read_text: bool = True) -> Self:
        """Describe a checked table; ``categorical`` marks columns of numbers that are labels.

        With ``read_text``, text that holds numbers or dates is ordered by them.
        """
        library = library_of(X)
        ops = operations(library)
        names = ops.names(X)
        columns = []
        for k, column in enumerate(ops.split(X)):
            declared = categorical is not None and categorical[k]
            schema = learn_column(ops, column, names[k] if names else k, declared, read_text)
            columns.append(store_column(ops, schema))
        return cls(library, tuple(X.shape[1:]), names, columns)

    @staticmethod
    def names_of(X: Any) -> list[Any] | None:
        """Return the column names of a checked table, or None for an array."""
        return operations(library_of(X)).names(X)

    def labels_of(self, X: Any) -> Any:
        """Return the index of a checked table, if it is one that the model could be given."""
        return self.ops.index(X) if library_of(X) == self.library else None

    @cached_property
    def state(self) -> dict[str, Any]:
        """Numpy arrays and plain containers, which outlive our classes and the library's."""
        columns = [store_column(self.ops, column) for column in self.columns]
        return {
            "library": self.library,
            "shape": self.shape,
            "names": self.names,
            "columns": columns,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.state.values())

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each categorical column, and 0 for each numeric one."""
        return np.array([len(c["keys"]) if c["decoding"] == "levels" else 0 for c in self.columns])

    @cached_property
    def dates(self) -> dict[int, str | None]:
        """The position of each column whose codes are seconds since 1970, and its time zone.

        A zone has a name such as "Europe/Oslo" or "+02:00", and is None for naive dates.
        """
        zones = {}
        for k, schema in enumerate(self.columns):
            if holds_dates_as_text(schema):
                zones[k] = schema["reading"]["zone"]
            elif schema["decoding"] == "nearest" and str(schema["holds"]).startswith("dates"):
                (earliest,) = self.ops.values(self.ops.take(schema["support"], np.array([0])))
                zones[k] = zone_name(earliest)
        return zones

    @cached_property
    def time_grids(self) -> dict[int, TimeGrid]:
        """For each column of dates or durations, the resolution that training showed."""
        grids = {}
        for k, schema in enumerate(self.columns):
            if schema["decoding"] != "nearest" or schema["holds"] not in TIMES:
                continue
            present = ~np.isnan(schema["keys"])
            if self.ops.kind(schema["support"]) == "time":
                times = self.ops.times(schema["support"])[present]
            else:
                fraction, whole = np.modf(schema["keys"][present])
                ticks = whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
                times = ticks.view("M8[us]" if k in self.dates else "m8[us]")
            grids[k] = TimeGrid.learn(times, self.dates.get(k))
        return grids

    @cached_property
    def decimal_places(self) -> dict[int, int | None]:
        """For each column of number objects, the digits after the point; None if any will do."""
        places: dict[int, int | None] = {}
        for k, schema in enumerate(self.columns):
            if schema["decoding"] == "nearest" and schema["holds"] == "numbers":
                cells = self.ops.distinct(schema["support"])
                exact = [cell for cell in cells if isinstance(cell, Decimal) and cell.is_finite()]
                whole = (np.rint(schema["keys"]) == schema["keys"]).sum() == len(cells)
                digits = [max(0, -int(cell.as_tuple().exponent)) for cell in exact]
                places[k] = max(digits, default=0 if whole else None)
        return places

    @cached_property
    def _codes_of_cells(self) -> dict[int, dict[Any, float]]:
        """For each column that is drawn only as its training cells, the code of each."""
        return {
            k: codes_of_cells(self.ops, schema)
            for k, schema in enumerate(self.columns)
            if schema["decoding"] in ("levels", "seen")
        }

    def split(self, X: Any) -> list[Any]:
        """Return the columns of a checked table, as objects of the training table's library."""
        if tuple(X.shape[1:]) != self.shape:
            raise ValueError(f"Each row of X has shape {X.shape[1:]}, but had {self.shape} in fit.")
        library = library_of(X)
        given_ops = operations(library)
        check_same_names(given_ops.names(X), self.names)
        columns = given_ops.split(X)
        if library != self.library:
            for k, schema in enumerate(self.columns):
                check_sort(given_ops, columns[k], schema, self.ops)
                columns[k] = self.ops.receive(given_ops.export(columns[k]), schema["support"])
        return columns

    def align(self, columns: list[Any]) -> list[Any]:
        """Give the columns from ``split`` the training dtypes, or refuse them."""
        columns = [
            align_column(self.ops, *pair) for pair in zip(columns, self.columns, strict=True)
        ]
        for k, schema in enumerate(self.columns):
            if "reading" in schema:
                seen = self._codes_of_cells[k]
                unseen = [str(cell) for cell in self.ops.distinct(columns[k]) if cell not in seen]
                check_convention(schema["reading"], unseen, schema["name"])
        return columns

    def encode(self, columns: list[Any]) -> np.ndarray:
        """Return aligned columns as float64 codes, with -1 for a level not seen in training."""
        codes = np.empty((len(columns[0]), len(columns)))
        for k, (column, schema) in enumerate(zip(columns, self.columns, strict=True)):
            if code_of := self._codes_of_cells.get(k):
                codes[:, k] = encode_labels(schema, code_of, self.ops.level_keys(column))
            else:
                codes[:, k] = encode_numbers(self.ops, schema, column)
        return codes

    def check_draws(self, codes: np.ndarray) -> np.ndarray:
        """Refuse level codes from a user's sampler that mean nothing, and round its integers."""
        for k, schema in enumerate(self.columns):
            drawn = codes[..., k]
            if self.n_levels[k]:
                if not ((drawn >= 0) & (drawn < self.n_levels[k]) & (drawn % 1 == 0)).all():
                    raise ValueError(
                        f"The sampler drew a code for column {schema['name']!r} that is not one "
                        f"of 0 to {self.n_levels[k] - 1}."
                    )
            elif schema["decoding"] == "cast" and self.ops.kind(schema["support"]) == "integer":
                np.rint(drawn, out=drawn)
        return codes

    @cached_property
    def limits(self) -> np.ndarray:
        """The least and the greatest code that each column's dtype can hold, in two rows."""
        limits = np.tile([[-np.inf], [np.inf]], len(self.columns))
        for k, schema in enumerate(self.columns):
            may_be_new = schema["decoding"] in ("cast", "nearest")
            if may_be_new and self.ops.kind(schema["support"]) in ("integer", "object"):
                limits[:, k] = self.ops.limits(schema["support"])
        return limits

    def clip(self, codes: np.ndarray) -> np.ndarray:
        """Keep drawn integers within their dtype, since a cast would wrap them around."""
        return codes.clip(*self.limits) if np.isfinite(self.limits).any() else codes

    def join(self, columns: list[Any]) -> Any:
        """Put columns together in the container that the model was trained on."""
        joined = self.ops.join(columns, self.names)
        return joined.reshape(-1, *self.shape) if self.library == "numpy" else joined

    def same_layout(self, other: "Table") -> bool:
        """Tell whether the two have the same container, names and dtypes."""
        if (self.library, self.shape, self.names) != (other.library, other.shape, other.names):
            return False
        pairs = zip(self.columns, other.columns, strict=True)
        return all(
            self.ops.same_dtype(first["support"], second["support"]) for first, second in pairs
        )
