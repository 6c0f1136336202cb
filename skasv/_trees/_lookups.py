"""CatBoost's target statistics, which it looks up by a hash of one or more categories.

``Lookups`` stores the known hashes and their values. Here they are spread over hash tables with
linear probing, one for each key, so that a row's inputs take a few steps to find.
"""

from typing import NamedTuple, Self

import numpy as np

from .._utils._compiled import compiled
from ._kernels import bare_inlined
from ._read import EXCEEDS, ITSELF, Lookups

MULTIPLIER = np.uint64(0x4906BA494954CB65)  # of CatBoost's hash of a combination


class HashTables(NamedTuple):
    """The arrays of ``Lookups``, and then each key's table of 2**n_bits ``places``.

    A place has the position of one of the ``hashes``, or -1. A hash's leading bits choose it.
    """

    passed: np.ndarray
    terms: np.ndarray
    first_term: np.ndarray
    hashes: np.ndarray
    first_hash: np.ndarray
    widths: np.ndarray
    values: np.ndarray
    first_value: np.ndarray
    n_bits: np.ndarray
    first_place: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, lookups: Lookups) -> Self:
        sizes = np.diff(lookups["first_hash"])
        n_bits = np.ceil(np.log2(4 * sizes + 2)).astype(np.int64)  # mostly empty
        tables = cls(
            **lookups,
            first_value=np.r_[0, np.cumsum(lookups["widths"] * (sizes + 1))],
            n_bits=n_bits,
            first_place=np.r_[0, np.cumsum(2**n_bits)],
            places=np.full((2**n_bits).sum(), -1, dtype=np.int32),
        )
        _fill_places(tables)
        return tables

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        """Make a member's inputs from its numbers."""
        by_number = np.ascontiguousarray(numbers.T)
        n_passed = len(self.passed)
        inputs = np.empty((n_passed + self.widths.sum(), len(numbers)), dtype=np.float32)
        inputs[:n_passed] = by_number[self.passed]
        _look_up(self, by_number, inputs[n_passed:])
        return inputs.T


@bare_inlined
def part_of_hash(kind: int, value: float, cell: float) -> np.uint64:
    """Return what a term makes of a number."""
    test = cell > value if kind == EXCEEDS else cell == value
    return np.uint64(np.int64(cell) if kind == ITSELF else np.int64(test))


@bare_inlined
def _find_place(
    hashes: np.ndarray, places: np.ndarray, n_bits: int, hashed: np.uint64
) -> np.uint64:
    """Return the place of a hash in one key's table, or the empty one where it would go."""
    place = hashed >> np.uint64(64 - n_bits)
    while places[place] >= 0 and hashes[np.uint32(places[place])] != hashed:
        place = (place + np.uint64(1)) & np.uint64((1 << n_bits) - 1)
    return place


@bare_inlined
def find_values(
    tables: HashTables, key: int, hashes: np.ndarray, offset: np.uint64, out: np.ndarray
) -> None:
    """Write where the key's values start for each hash, which is one of ``hashes`` + ``offset``."""
    places = tables.places[tables.first_place[key] :]
    n_bits = tables.n_bits[key]
    width = tables.widths[key]
    origin = tables.first_value[key] - width * tables.first_hash[key]
    unknown = tables.first_hash[key + 1]
    for k in range(len(hashes)):
        position = places[_find_place(tables.hashes, places, n_bits, hashes[k] + offset)]
        out[k] = origin + width * (unknown if position < 0 else position)


@compiled
def _fill_places(tables: HashTables) -> None:
    for key, n_bits in enumerate(tables.n_bits):
        places = tables.places[tables.first_place[key] :]
        for k in range(tables.first_hash[key], tables.first_hash[key + 1]):
            places[_find_place(tables.hashes, places, n_bits, tables.hashes[k])] = k


@compiled
def _look_up(tables: HashTables, numbers: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` (n_inputs, n_rows) from ``numbers`` (n_numbers, n_rows), key by key."""
    n_rows = numbers.shape[1]
    values = tables.values
    first_input = 0
    hashed, starts = np.empty((2, n_rows), dtype=np.uint64)
    for key, width in enumerate(tables.widths):
        hashed[:] = 0
        for term in tables.terms[tables.first_term[key] : tables.first_term[key + 1]]:
            kind = term.kind
            value = term.value
            cells = numbers[term.number]
            for row in range(n_rows):
                part = part_of_hash(kind, value, cells[row])
                hashed[row] = MULTIPLIER * (hashed[row] + MULTIPLIER * part)
        find_values(tables, key, hashed, np.uint64(0), starts)
        for j in range(width):
            for row in range(n_rows):
                out[first_input + j, row] = values[starts[row] + np.uint64(j)]
        first_input += width
