"""From a table to the numbers that a model reads, and on to the inputs of its trees or terms."""

from typing import Any

import numpy as np

from ._read import Member, Reading, Unreadable
from ._unwrap import Parts


def numbers_of(parts: list[Parts], reading: Reading, X: Any) -> np.ndarray:
    """Run a table through the real steps, and code and round it as each member's library does."""
    blocks = []
    for part, member in zip(parts, reading["members"], strict=True):
        prepared = part.prepare(X)
        numbers = part.reader.numbers(part.final, member, prepared)
        if numbers.shape != (X.shape[0], len(member["used"])):
            raise Unreadable("the steps give other rows or columns than expected")
        blocks.append(as_read(numbers, *habits_of(part, member, prepared)))
    return np.hstack(blocks)


def habits_of(part: Parts, member: Member, prepared: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each number, whether it is rounded to float32, and what stands for missing."""
    shape, reader = member["used"].shape, part.reader
    rounds, blank = reader.rounds(part.final, prepared), reader.blank(part.final, prepared)
    return np.broadcast_to(rounds, shape), np.full(shape, blank)


def as_read(numbers: np.ndarray, rounded: np.ndarray, blanks: np.ndarray) -> np.ndarray:
    if not np.isnan(blanks).all():
        numbers = np.where(numbers == blanks, np.nan, numbers)
    if not rounded.any():
        return numbers
    with np.errstate(over="ignore"):
        return np.where(rounded, numbers.astype(np.float32), numbers)


def ranks_of(bounds: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return each number's rank among the levels that sets name: -1 for any other, or NaN."""
    place = np.searchsorted(bounds, numbers)
    return np.where(np.isnan(numbers), np.nan, np.where(place % 2, place // 2, -1))


def columns_of_inputs(reading: Reading, columns: np.ndarray) -> np.ndarray | None:
    """Return the table's column behind each input, given each number's; None if any has several."""
    found, sizes = [], [len(member["used"]) for member in reading["members"]]
    for member, own in zip(reading["members"], np.split(columns, np.cumsum(sizes)), strict=False):
        if (lookups := member["lookups"]) is None:
            found.append(own)
            continue
        of_term, starts = own[lookups["terms"]["number"]], lookups["first_term"]
        if (of_term != np.repeat(of_term[starts[:-1]], np.diff(starts))).any():
            return None
        found += [own[lookups["passed"]], np.repeat(of_term[starts[:-1]], lookups["widths"])]
    return np.concatenate(found)
