"""From a table to the numbers that a model reads, by running its real steps.

Libraries change a number before they compare it: some round it to float32, and some take a certain
value for missing. These *habits* decide on which side of a threshold a cell falls, so they are
repeated here exactly.
"""

from typing import Any

import numpy as np

from ._read import Member, Reading, Unreadable
from ._unwrap import Parts


def numbers_of(parts: list[Parts], reading: Reading, X: Any) -> np.ndarray:
    """Run a table through the real steps, and code and round it as each member's library does."""
    blocks = []
    for member_parts, member in zip(parts, reading["members"], strict=True):
        prepared = member_parts.prepare(X)
        numbers = member_parts.reader.numbers(member_parts.final, member, prepared)
        if numbers.shape != (X.shape[0], len(member["used"])):
            raise Unreadable("the steps give other rows or columns than expected")
        blocks.append(as_read(numbers, *habits_of(member_parts, member, prepared)))
    return np.hstack(blocks)


def habits_of(parts: Parts, member: Member, prepared: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each number, whether it is rounded to float32, and what stands for missing."""
    shape = member["used"].shape
    reader = parts.reader
    rounds = reader.rounds(parts.final, prepared)
    blank = reader.blank(parts.final, prepared)
    return np.broadcast_to(rounds, shape), np.full(shape, blank)


def as_read(numbers: np.ndarray, rounded: np.ndarray, blanks: np.ndarray) -> np.ndarray:
    """Turn each number that equals its blank into NaN, and round those marked to float32."""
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
    by_input = []
    sizes = [len(member["used"]) for member in reading["members"]]
    for member, of_number in zip(
        reading["members"], np.split(columns, np.cumsum(sizes)), strict=False
    ):
        if (lookups := member["lookups"]) is None:
            by_input.append(of_number)
            continue
        of_term = of_number[lookups["terms"]["number"]]
        starts = lookups["first_term"]
        if (of_term != np.repeat(of_term[starts[:-1]], np.diff(starts))).any():
            return None
        by_input += [
            of_number[lookups["passed"]],
            np.repeat(of_term[starts[:-1]], lookups["widths"]),
        ]
    return np.concatenate(by_input)
