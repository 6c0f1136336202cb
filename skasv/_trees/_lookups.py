"""CatBoost's target statistics, which it looks up by a hash of one or more categories.

``Lookups`` stores the known hashes and their values. Here they are spread over hash tables with
linear probing, one for each key, so that a row's inputs take a few steps to find.
"""

import numpy as np

from .._utils._compiled import compiled, inlined
from ._read import EXCEEDS, ITSELF, Lookups

MULTIPLIER = np.uint64(0x4906BA494954CB65)  # of CatBoost's hash of a combination


class LookUp:
    """Makes a member's inputs from its numbers."""

    def __init__(self, lookups: Lookups):
        self.lookups = lookups
        sizes = np.diff(lookups["first_hash"])
        self.n_bits = np.ceil(np.log2(4 * sizes + 2)).astype(np.int64)  # mostly empty
        self.first_place = np.r_[0, np.cumsum(2**self.n_bits)]
        self.places = np.full(self.first_place[-1], -1, dtype=np.int32)
        _spread(
            lookups["hashes"], lookups["first_hash"], self.n_bits, self.first_place, self.places
        )

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        lookups = self.lookups
        by_number = np.ascontiguousarray(numbers.T)
        n_passed = len(lookups["passed"])
        inputs = np.empty((n_passed + lookups["widths"].sum(), len(numbers)), dtype=np.float32)
        inputs[:n_passed] = by_number[lookups["passed"]]
        keys = lookups["terms"], lookups["first_term"], lookups["hashes"], lookups["first_hash"]
        tables = self.n_bits, self.first_place, self.places, lookups["widths"], lookups["values"]
        _look_up(by_number, *keys, *tables, inputs[n_passed:])
        return inputs.T


@compiled
def _spread(
    hashes: np.ndarray,
    first_hash: np.ndarray,
    n_bits: np.ndarray,
    first_place: np.ndarray,
    places: np.ndarray,
) -> None:
    """Note in ``places`` where each hash is stored. Its leading bits choose the place."""
    for key in range(len(n_bits)):
        for k in range(first_hash[key], first_hash[key + 1]):
            place = np.int64(hashes[k] >> np.uint64(64 - n_bits[key]))
            while places[first_place[key] + place] >= 0:
                place = (place + 1) & ((1 << n_bits[key]) - 1)
            places[first_place[key] + place] = k


@inlined
def part_of_hash(kind: int, value: float, cell: float) -> np.uint64:
    """Return what a term makes of a number."""
    test = cell > value if kind == EXCEEDS else cell == value
    return np.uint64(np.int64(cell) if kind == ITSELF else np.int64(test))


@compiled
def _look_up(
    numbers: np.ndarray,
    terms: np.ndarray,
    first_term: np.ndarray,
    hashes: np.ndarray,
    first_hash: np.ndarray,
    n_bits: np.ndarray,
    first_place: np.ndarray,
    places: np.ndarray,
    widths: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out`` (n_inputs, n_rows) from ``numbers`` (n_numbers, n_rows), key by key."""
    n_rows = numbers.shape[1]
    first_input = 0
    first_value = 0
    hashed = np.empty(n_rows, dtype=np.uint64)
    lines = np.empty(n_rows, dtype=np.uint64)
    for key in range(len(widths)):
        hashed[:] = 0
        for t in range(first_term[key], first_term[key + 1]):
            kind = terms[t].kind
            value = terms[t].value
            cells = numbers[terms[t].number]
            for row in range(n_rows):
                term = part_of_hash(kind, value, cells[row])
                hashed[row] = MULTIPLIER * (hashed[row] + MULTIPLIER * term)
        width = widths[key]
        n_known = first_hash[key + 1] - first_hash[key]
        for row in range(n_rows):
            place = np.int64(hashed[row] >> np.uint64(64 - n_bits[key]))
            k = places[np.uint64(first_place[key] + place)]
            while k >= 0 and hashes[np.uint64(k)] != hashed[row]:
                place = (place + 1) & ((1 << n_bits[key]) - 1)
                k = places[np.uint64(first_place[key] + place)]
            lines[row] = first_value + width * (n_known if k < 0 else k - first_hash[key])
        for j in range(width):
            for row in range(n_rows):
                out[first_input + j, row] = values[lines[row] + np.uint64(j)]
        first_input = first_input + width
        first_value = first_value + width * (n_known + 1)
